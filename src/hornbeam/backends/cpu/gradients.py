"""Rounding the selected rows' gradients to fixed point."""

import functools

import numpy as np

from hornbeam.backends.cpu.packing import PAIR, pack
from hornbeam.backends.protocol import Constants, GradientLoop
from hornbeam.backends.records import record
from hornbeam.runtime.hashing import draw_uniform
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array, Record, Scalar, inline
from hornbeam.runtime.simd import BIAS, BIAS_BITS
from hornbeam.runtime.team import Part, TeamKernel, span_of, team_kernel

ROUNDING = record(grad_factor="f8", hess_factor="f8", stochastic="?", stream="u8", limit="i8")


@inline
def _peak_bits(grad: Array, hess: Array) -> tuple[int, int]:
    """The bits of the greatest sizes. As integers they order like the floats, with NaN on top."""
    grad_peak = hess_peak = 0
    for i in range(len(grad)):
        grad_peak = max(grad_peak, float_bits(abs(grad[i])))
        hess_peak = max(hess_peak, float_bits(abs(hess[i])))
    return grad_peak, hess_peak


@inline
def _round(value: float, factor: float, offset: float) -> Scalar:
    """Through a float's bits, as most processors cannot convert a vector to int64."""
    return float_bits(np.floor(value * factor + offset) + BIAS) - BIAS_BITS


@inline
def _round_pairs(
    grad: Array, hess: Array, offsets: Array, rounding: Record, form: int, out: Array
) -> tuple[int, int]:
    """Fill `out` as `histogram` reads it for cells of this form, and return the two sums."""
    grad_factor, hess_factor = rounding.grad_factor, rounding.hess_factor
    grad_sum = hess_sum = 0
    for i in range(len(grad)):
        fixed_grad = _round(grad[i], grad_factor, offsets[i])
        fixed_hess = _round(hess[i], hess_factor, offsets[i])
        halves = (fixed_hess << 32) | (fixed_grad & 0xFFFFFFFF)
        out[i] = halves if form == PAIR else pack((fixed_grad, fixed_hess, 1), form)[0]
        grad_sum, hess_sum = grad_sum + fixed_grad, hess_sum + fixed_hess
    return grad_sum, hess_sum


@inline
def copy_stored(
    grad: Array,
    hess: Array,
    weight: Array | None,
    constants: Constants,
    out: Array,
    out_hess: Array,
) -> None:
    """The GradientLoop of gradients that have been worked out already."""
    for i in range(len(grad)):
        out[i], out_hess[i] = grad[i], hess[i]


@functools.cache
def rounding_kernel(loop: GradientLoop) -> TeamKernel:
    @team_kernel
    def round_gradients(
        part: Part,
        inputs: Array,
        label: Array,
        weight: Array | None,
        constants: Constants,
        keys: Array,
        tiles: Array,
        out: Array,
        summaries: Array,
        selected: Array,
        roundings: Array,
        packing: Array,
    ) -> None:
        """A part's summary is its two peaks, and its two sums: junk unless `roundings[0]` suits.

        An empty `selected` stands for every row.
        """
        rounding, form = roundings[0], packing[0].form
        grad_peak = hess_peak = grad_sum = hess_sum = 0
        (start, stop), tile = span_of(part, len(out)), tiles[part.thread]
        offsets = tile[2]
        for i in range(len(offsets)):
            offsets[i] = 0.5
        for first in range(start, stop, tile.shape[1]):
            last = min(first + tile.shape[1], stop)
            rows, grad, hess = slice(first, last), tile[0, : last - first], tile[1, : last - first]
            if weight is None:
                loop(inputs[rows], label[rows], None, constants, grad, hess)
            else:
                loop(inputs[rows], label[rows], weight[rows], constants, grad, hess)
            chosen, own_keys = selected[rows], keys[rows]
            for i in range(len(chosen)):
                grad[i], hess[i] = grad[i] if chosen[i] else 0.0, hess[i] if chosen[i] else 0.0
            peaks = _peak_bits(grad, hess)
            grad_peak, hess_peak = max(grad_peak, peaks[0]), max(hess_peak, peaks[1])
            if rounding.limit:
                stream = rounding.stream
                for i in range(len(own_keys) if rounding.stochastic else 0):
                    offsets[i] = draw_uniform(stream, own_keys[i])
                sums = _round_pairs(grad, hess, offsets, rounding, form, out[first:])
                grad_sum, hess_sum = grad_sum + sums[0], hess_sum + sums[1]
        summary = summaries[part.number]
        summary[0], summary[1], summary[2], summary[3] = grad_peak, hess_peak, grad_sum, hess_sum

    return round_gradients
