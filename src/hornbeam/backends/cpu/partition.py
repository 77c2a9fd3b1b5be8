"""Sending ascending rows left or right by a split, without a branch that depends on the row."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.vectors import HAS_AVX2, LANES, place_lanes
from hornbeam.data.rows import SPARSE, WIDE
from hornbeam.runtime.intrinsics import count_below, prefetch
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, subkernel

# Rows are looked up a tile at a time, so that their cache misses overlap, and then placed.
_TILE = 2 * LANES * LANES
# Rows further apart than this are fetched ahead, as the processor no longer sees a pattern.
_FAR_APART = 24
# A flag for each row of a tile, and then every sixteenth row's number.
SCRATCH_BYTES = _TILE + 4 * _TILE // LANES


@inline
def first_not_below(ascending: Array, low: int, high: int, value: Scalar) -> int:
    """The first place in low:high that holds at least `value`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if ascending[np.uint64(middle)] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _first_ahead(ascending: Array, low: int, high: int, value: Scalar) -> int:
    """`first_not_below` for a place that is likely to be near `low`."""
    reach = LANES
    while low + reach <= high and ascending[np.uint64(low + reach - 1)] < value:
        low, reach = low + reach, 2 * reach
    if reach == LANES and low + reach <= high:
        return low + count_below(ascending, low, value)  # type: ignore[no-any-return]
    return first_not_below(ascending, low, min(low + reach, high), value)


class Rule(NamedTuple):
    """A split, as the question that it asks of a bin."""

    feature: int
    categorical: bool
    # The numeric bins that go right are one range, so one unsigned comparison decides.
    first_right: Scalar
    num_right: Scalar
    zero_bin: int


@inline
def rule_of(split: Record, features: Array) -> Rule:
    feature, first_right = features[split.feature], split.threshold + 1
    num_right = feature.num_bins - split.missing_left - first_right
    bounds = np.uint32(first_right), np.uint32(num_right)
    return Rule(split.feature, feature.categorical != 0, bounds[0], bounds[1], feature.zero_bin)


@inline
def in_set(number: Scalar, categories: Array) -> Scalar:
    return (categories[number >> np.uint32(5)] >> (number & np.uint32(31))) & np.uint32(1)


@inline
def goes_left(number: Scalar, rule: Rule, categories: Array) -> Scalar:
    if rule.categorical:
        return in_set(np.uint32(number), categories) != 0
    return np.uint32(number - rule.first_right) >= rule.num_right


@inline
def _flag_dense(rows: Array, column: Array, rule: Rule, categories: Array, flags: Array) -> None:
    for i in range(len(rows)):
        flags[i] = goes_left(np.uint32(column[rows[i]]), rule, categories)


@inline
def _flag_narrow(rows: Array, column: Array, rule: Rule, flags: Array) -> None:
    """For a numeric split. The second loop vectorises, and leaves the first little to do."""
    if rows[len(rows) - 1] - rows[0] > _FAR_APART * len(rows):
        for i in range(len(rows)):
            prefetch(column, rows[i])
    for i in range(len(rows)):
        flags[i] = column[rows[i]]
    for i in range(len(rows)):
        flags[i] = np.uint32(flags[i] - rule.first_right) >= rule.num_right


@subkernel
def _flag_sparse(
    rows: Array, columns: Columns, at: int, rule: Rule, categories: Array, scratch: Array
) -> int:
    """Match `rows` with the feature's entries from `at` on; return where later rows' begin."""
    holders, end = columns.rows, columns.starts[rule.feature + 1]
    usual = goes_left(np.uint32(rule.zero_bin), rule, categories)
    first, last = rows[0], rows[len(rows) - 1]
    at = _first_ahead(holders, at, end, first)
    stop = _first_ahead(holders, at, end, last + np.uint32(1))
    flags, pivots = scratch[:_TILE], scratch[_TILE:].view(np.uint32)
    for i in range(len(rows)):
        flags[i] = usual
    if len(rows) < _TILE or stop - at > 4 * len(rows):
        for i in range(len(rows) if stop > at else 0):
            at = _first_ahead(holders, at, stop - 1, rows[i])
            if holders[np.uint64(at)] == rows[i]:
                flags[i] = goes_left(np.uint32(columns.bins[np.uint64(at)]), rule, categories)
        return stop
    # Two vector comparisons with every sixteenth row, and one with sixteen rows, find any row.
    for i in range(_TILE // LANES):
        pivots[i] = rows[LANES * i + LANES - 1]
    for entry in range(np.uint64(at), np.uint64(stop)):
        row = holders[entry]
        near = LANES * (count_below(pivots, 0, row) + count_below(pivots, LANES, row))
        place = np.uint64(near + count_below(rows, near, row))
        unusual = goes_left(np.uint32(columns.bins[entry]), rule, categories) != usual
        flags[place] ^= unusual & (rows[place] == row)
    return stop


@subkernel
def divide(
    rows: Array, columns: Columns, rule: Rule, categories: Array, flags: Array, out: Array
) -> int:
    """Write to `out` the left rows, then the right rows backwards. Return how many go left.

    Each row is written at both ends of the gap between the two, and only its own end moves on.
    `flags` is scratch, of SCRATCH_BYTES.
    """
    storage, column = columns.storage[rule.feature], columns.column[rule.feature]
    lefts, entry = np.uint64(0), columns.starts[rule.feature]
    for first in range(0, len(rows), _TILE):
        tile = rows[first : first + _TILE]
        if storage == SPARSE:
            entry = _flag_sparse(tile, columns, entry, rule, categories, flags)
        elif storage == WIDE:
            _flag_dense(tile, columns.wide[column], rule, categories, flags)
        elif rule.categorical:
            _flag_dense(tile, columns.narrow[column], rule, categories, flags)
        else:
            _flag_narrow(tile, columns.narrow[column], rule, flags)
        gap, i = len(rows) - first, 0
        while HAS_AVX2 and i + LANES <= len(tile) and gap - i >= 2 * LANES:
            right = lefts + np.uint64(gap - i - LANES)
            lefts += place_lanes((tile, i), (flags, i), (out, lefts), (out, right))
            i += LANES
        for rest in range(np.uint64(i), np.uint64(len(tile))):
            out[lefts] = out[lefts + np.uint64(gap - 1) - rest] = tile[rest]
            lefts += flags[rest]
    return np.int64(lefts)  # type: ignore[return-value]


@inline
def put_back(divided: Array, lefts: int, left_out: Array, right_out: Array) -> None:
    """Copy what `divide` wrote, so that both sides ascend."""
    for i in range(lefts):
        left_out[i] = divided[i]
    rights = divided[lefts:]
    for i in range(len(rights)):
        right_out[i] = rights[np.uint64(len(rights) - 1 - i)]
