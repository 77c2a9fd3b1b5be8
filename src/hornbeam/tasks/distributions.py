"""The distributions of the logarithm of a time under `aft`, each at location 0 and scale 1.

All is worked out in logarithms, which keep their precision far into the tails, and with portable
arithmetic.
"""

import math

from hornbeam.runtime.kernel import Array, Scalar, inline, kernel, subkernel
from hornbeam.runtime.portable_math import exp, expm1, log, log1p, softplus

# A time is then log-normal, log-logistic or Weibull. Kernels take the position in this tuple.
DISTRIBUTIONS = ("normal", "logistic", "extreme")
NORMAL, LOGISTIC, EXTREME = range(3)

LOG_SQRT_TWO_PI = 0.9189385332046728
_SQRT_TWO_PI = 2.5066282746310007
_SQRT_HALF = 0.7071067811865476
_EXP_OF_MINUS_HALF = 0.6065306597126334
_EXP_OF_MINUS_SIXTEENTH = 0.9394130628134758


@inline
def _scaled_erfc(x: Scalar) -> Scalar:
    """exp(x²) erfc(x) for x ≥ 0, which is x / π times the integral of exp(-t²) / (t² + x²).

    The midpoint rule at a step of 1/2 gives that to the last bits, but for one term from the poles.
    """
    total, height, ratio = 0.0, _EXP_OF_MINUS_SIXTEENTH, 1.0
    for step in range(13):
        t = 0.5 * step + 0.25
        total += height / (t * t + x * x)
        ratio *= _EXP_OF_MINUS_HALF
        height *= ratio
    poles = 2.0 * exp(x * x) / (1.0 + exp(4.0 * math.pi * x))
    return x * total / math.pi + (poles if x < 2.0 * math.pi else 0.0)


@inline
def normal_hazard(z: Scalar) -> Scalar:
    """The density over the probability of exceeding a finite `z`. It has no branches either."""
    tail, bell = 0.5 * _scaled_erfc(abs(z) * _SQRT_HALF), exp(-0.5 * z * z)
    return (1.0 if z > 0.0 else bell) / (_SQRT_TWO_PI * (tail if z > 0.0 else 1.0 - tail * bell))


@inline
def normal_log_survival(z: Scalar) -> Scalar:
    """For a finite `z`. It has no branches, so a loop over it vectorises."""
    tail = 0.5 * _scaled_erfc(abs(z) * _SQRT_HALF)
    above, below = log(tail) - 0.5 * z * z, log1p(-tail * exp(-0.5 * z * z))
    return above if z > 0.0 else below


@subkernel
def log_survival(z: Scalar, distribution: int) -> Scalar:
    """The logarithm of the probability of exceeding `z`."""
    if distribution == LOGISTIC:
        return -softplus(z)
    if distribution == EXTREME:
        return -exp(z)
    return min(-z, 0.0) if abs(z) == math.inf else normal_log_survival(z)


@inline
def _log_cumulative(z: Scalar, distribution: int) -> Scalar:
    if distribution == EXTREME:
        return z if z < -40.0 else log(-expm1(-exp(z)))
    return log_survival(-z, distribution)


@subkernel
def log_between(lower: Scalar, upper: Scalar, distribution: int) -> Scalar:
    """The logarithm of the probability of an interval, of which either end may be infinite."""
    if upper == math.inf:
        return log_survival(lower, distribution)
    if lower > 0.0:
        whole, part = log_survival(lower, distribution), log_survival(upper, distribution)
    else:
        whole, part = _log_cumulative(upper, distribution), _log_cumulative(lower, distribution)
    return whole + log(-expm1(part - whole)) if part > -math.inf else whole


@subkernel
def log_density(z: Scalar, distribution: int) -> tuple[float, float, float]:
    """The logarithm of the density, and its first and second derivatives."""
    if distribution == LOGISTIC:
        power = exp(-abs(z))
        small = power / (1.0 + power)
        slope = math.copysign(1.0 - 2.0 * small, -z)
        return -abs(z) - 2.0 * log1p(power), slope, -2.0 * small * (1.0 - small)
    if distribution == EXTREME:
        power = exp(z)
        return z - power, 1.0 - power, -power
    return -0.5 * z * z - LOG_SQRT_TWO_PI, -z, -1.0


@kernel
def replace_with_survival(values: Array, distribution: int) -> None:
    for i in range(len(values)):
        values[i] = exp(log_survival(values[i], distribution))
