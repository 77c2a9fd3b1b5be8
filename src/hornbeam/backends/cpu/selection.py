"""Choosing a round's rows. An empty `eligible` or `positive` stands for every row."""

import numpy as np

from hornbeam.backends.protocol import IMPORTANCE_DIGIT_BITS, IMPORTANCE_SHIFT
from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.team import Part, span_of, team_kernel

SPARE_COUNTS = 8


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
    selected: Array,
    stream: np.uint64,
    positive_fraction: float,
    negative_fraction: float,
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
    selected: Array,
    amplification: float,
    least_importance: int,
) -> None:
    """Add the important rows to those drawn, and amplify the drawn rows that are not important."""
    start, stop = span_of(part, len(selected))
    own, chosen = importance[start:stop], selected[start:stop]
    least = np.int32(least_importance)
    for output in range(len(grad)):
        own_grad, own_hess = grad[output, start:stop], hess[output, start:stop]
        for i in range(len(own)):
            factor = amplification if chosen[i] & (own[i] < least) else 1.0
            own_grad[i], own_hess[i] = own_grad[i] * factor, own_hess[i] * factor
    for i in range(len(own)):
        chosen[i] |= own[i] >= least
