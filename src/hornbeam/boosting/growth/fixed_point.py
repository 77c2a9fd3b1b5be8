"""The scale at which a round's gradients and hessians become integers."""

import functools
import math

import numpy as np

from hornbeam.backends.protocol import FIXED_POINT_BITS, Rounding
from hornbeam.errors import DataError
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream
from hornbeam.runtime.kernel import Array

# A gain squares a sum of gradients, which must stay finite.
_LARGEST_GRADIENT = 1e140
_SMALLEST_PEAK = 1e-280
_NO_STREAM = np.uint64(0)


def check_peaks(grad_peak: float, hess_peak: float, round: int) -> None:
    if not (grad_peak <= _LARGEST_GRADIENT and hess_peak <= _LARGEST_GRADIENT):
        raise DataError(
            f"In round {round + 1} the gradients reach {grad_peak:g} and the hessians "
            f"{hess_peak:g}; both must be numbers below {_LARGEST_GRADIENT:g}. Rescale the labels "
            "or weights, lower learning_rate, or mend the custom objective."
        )


def may_repeat(grad_peak: float, hess_peak: float, config: Config) -> bool:
    """Whether all peaks with the same exponents as these would be allowed, and rounded alike."""
    return not config.use_quantized_grad and 2 * max(grad_peak, hess_peak) <= _LARGEST_GRADIENT


def fixed_point_factors(peaks: Array) -> Array:
    """For each peak, the power of two that turns values up to that size into fixed point."""
    exponents = np.frexp(np.maximum(peaks, _SMALLEST_PEAK))[1]
    factors: Array = np.ldexp(1.0, FIXED_POINT_BITS - exponents)
    return factors


def rounding_limit(config: Config) -> int:
    return config.num_grad_quant_bins + 1 if config.use_quantized_grad else 1 << FIXED_POINT_BITS


def choose_rounding(
    grad_peak: float, hess_peak: float, config: Config, round: int, output: int
) -> Rounding:
    """`grad_peak` and `hess_peak` are the greatest sizes on any rank."""
    check_peaks(grad_peak, hess_peak, round)
    grad_peak, hess_peak = max(grad_peak, _SMALLEST_PEAK), max(hess_peak, _SMALLEST_PEAK)
    if config.use_quantized_grad:
        levels = config.num_grad_quant_bins
        noise = stream(config.seed, "rounding", round, output)
        factors = (levels // 2) / grad_peak, levels / hess_peak
        return Rounding(*factors, config.stochastic_rounding, noise, rounding_limit(config))
    return _by_powers_of_two(math.frexp(grad_peak)[1], math.frexp(hess_peak)[1])


@functools.lru_cache(maxsize=256)
def _by_powers_of_two(grad_exponent: int, hess_exponent: int) -> Rounding:
    grad_factor = math.ldexp(1.0, FIXED_POINT_BITS - grad_exponent)
    hess_factor = math.ldexp(1.0, FIXED_POINT_BITS - hess_exponent)
    return Rounding(grad_factor, hess_factor, False, _NO_STREAM, 1 << FIXED_POINT_BITS)
