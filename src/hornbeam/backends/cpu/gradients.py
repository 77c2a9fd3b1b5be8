"""Choosing a round's rows, and rounding their gradients to fixed point."""

import functools

import numpy as np

from hornbeam.backends.cpu.packing import PAIR, pack
from hornbeam.backends.protocol import (
    IMPORTANCE_DIGIT_BITS,
    IMPORTANCE_SHIFT,
    Constants,
    GradientLoop,
    RowDraw,
)
from hornbeam.backends.records import record
from hornbeam.runtime.hashing import draw_bits, draw_uniform
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array, Record, Scalar, inline
from hornbeam.runtime.simd import BIAS, BIAS_BITS
from hornbeam.runtime.team import Part, TeamKernel, span_of, team_kernel

ROUNDING = record(grad_factor="f8", hess_factor="f8", stochastic="?", stream="u8", limit="i8")
SPARE_COUNTS = 8

# Below, an empty `selected`, `eligible` or `positive` stands for "every row".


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
        """A part's summary is its two peaks, and its two sums: junk unless `roundings[0]` suits."""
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


@team_kernel
def find_importance(
    part: Part, grad: Array, hess: Array, eligible: Array, tiles: Array, out: Array
) -> None:
    """A row that is not eligible gets -1."""
    (start, stop), tile = span_of(part, len(out)), tiles[part.thread, 0]
    for first in range(start, stop, len(tile)):
        rows = slice(first, min(first + len(tile), stop))
        own, own_eligible = out[rows], eligible[rows]
        for output in range(len(grad)):
            own_grad, own_hess = grad[output, rows], hess[output, rows]
            for i in range(len(own)):
                tile[i] = (tile[i] if output else 0.0) + abs(own_grad[i] * own_hess[i])
        for i in range(len(own)):
            own[i] = float_bits(abs(tile[i])) >> IMPORTANCE_SHIFT
        for i in range(len(own_eligible)):
            own[i] = own[i] if own_eligible[i] else -1


@team_kernel
def count_importance(part: Part, of_rows: Array, high_digit: int, of_parts: Array) -> None:
    """A part's counts end with places for the rows that do not count, which spares a branch."""
    start, stop = span_of(part, len(of_rows))
    importance, counts = of_rows[start:stop], of_parts[part.number]
    digits = 1 << IMPORTANCE_DIGIT_BITS
    for i in range(len(importance)):
        high, low = importance[i] >> IMPORTANCE_DIGIT_BITS, importance[i] & (digits - 1)
        digit, counted = (high, high >= 0) if high_digit < 0 else (low, high == high_digit)
        counts[np.uint64(digit if counted else digits + (i & (SPARE_COUNTS - 1)))] += 1


@team_kernel
def draw_rows(
    part: Part,
    keys: Array,
    eligible: Array,
    positive: Array,
    stream: np.uint64,
    positive_fraction: float,
    negative_fraction: float,
    selected: Array,
) -> None:
    """Make the draw of a RowDraw."""
    rows = slice(*span_of(part, len(selected)))
    keys, eligible, positive, selected = keys[rows], eligible[rows], positive[rows], selected[rows]
    # `draw_uniform` is below a fraction if its 53 bits are below this, which vectorises.
    positive_limit = np.int64(np.ceil(positive_fraction * 2.0**53))
    negative_limit = np.int64(np.ceil(negative_fraction * 2.0**53))
    for i in range(len(keys)):
        limit = positive_limit if len(positive) == 0 or positive[i] else negative_limit
        selected[i] = np.int64(draw_bits(stream, keys[i]) >> np.uint64(11)) < limit
    for i in range(len(eligible)):
        selected[i] &= eligible[i]


@team_kernel
def keep_important(
    part: Part,
    grad: Array,
    hess: Array,
    importance: Array,
    draw: RowDraw,
    selected: Array,
) -> None:
    """Add the important rows to those drawn, and amplify the drawn rows that are not important."""
    start, stop = span_of(part, len(selected))
    own, chosen = importance[start:stop], selected[start:stop]
    least, amplification = np.int32(draw.importance), draw.amplification
    for output in range(len(grad)):
        own_grad, own_hess = grad[output, start:stop], hess[output, start:stop]
        for i in range(len(own)):
            factor = amplification if chosen[i] & (own[i] < least) else 1.0
            own_grad[i], own_hess[i] = own_grad[i] * factor, own_hess[i] * factor
    for i in range(len(own)):
        chosen[i] |= own[i] >= least
