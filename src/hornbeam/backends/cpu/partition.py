"""Sending ascending rows left or right by a split, without a branch that depends on the row."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.vectors import CAN_COMPRESS, LANES, place_lanes
from hornbeam.data.rows import NARROW, SPARSE, WIDE
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, subkernel

# A sparse column is searched row by row once it has this many entries for each of the rows.
_ENTRIES_PER_SEARCH = 24
# Rows are looked up a tile at a time, so that their cache misses overlap, and then placed.
_TILE = 512


def allocate_marks(columns: Columns, threads: int) -> Array:
    """Each thread's scratch for `divide`: a tile of flags, then a zero bit for every row."""
    bits = columns.narrow.shape[1] // 8 + 1 if (columns.storage == SPARSE).any() else 0
    return np.zeros((threads, _TILE + bits), np.uint8)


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
def _in_set(number: Scalar, categories: Array) -> Scalar:
    return (categories[number >> np.uint32(5)] >> (number & np.uint32(31))) & np.uint32(1)


@inline
def _goes_left(number: Scalar, rule: Rule, categories: Array) -> Scalar:
    if rule.categorical:
        return _in_set(np.uint32(number), categories) != 0
    return np.uint32(number - rule.first_right) >= rule.num_right


@inline
def _flag_dense(rows: Array, column: Array, rule: Rule, categories: Array, flags: Array) -> None:
    for i in range(len(rows)):
        flags[i] = _goes_left(np.uint32(column[rows[i]]), rule, categories)


@subkernel
def _mark_unusual(
    rows: Array, columns: Columns, rule: Rule, categories: Array, marks: Array
) -> None:
    """Set the bits of those `rows` that a sparse feature sends the other way than a zero."""
    start, stop = columns.starts[rule.feature], columns.starts[rule.feature + 1]
    start = first_not_below(columns.rows, start, stop, np.int64(rows[0]))
    stop = first_not_below(columns.rows, start, stop, rows[len(rows) - 1] + 1)
    usual = _goes_left(np.uint32(rule.zero_bin), rule, categories)
    searching = stop - start > _ENTRIES_PER_SEARCH * len(rows)
    for i in range(len(rows) if searching else stop - start):
        at = (
            first_not_below(columns.rows, start, stop - 1, np.int64(rows[i]))
            if searching
            else start + i
        )
        row, number = columns.rows[np.uint64(at)], np.uint32(columns.bins[np.uint64(at)])
        unusual = _goes_left(number, rule, categories) != usual
        marks[np.uint64(_TILE + (row >> 3))] |= unusual << (row & 7)


@subkernel
def divide(
    rows: Array, columns: Columns, rule: Rule, categories: Array, marks: Array, out: Array
) -> int:
    """Write to `out` the left rows, then the right rows backwards. Return how many go left.

    Each row is written at both ends of the gap between the two, and only its own end moves on.
    """
    storage, column = columns.storage[rule.feature], columns.column[rule.feature]
    if storage == SPARSE and len(rows):
        _mark_unusual(rows, columns, rule, categories, marks)
    usual = np.uint8(_goes_left(np.uint32(rule.zero_bin), rule, categories))
    lefts = np.uint64(0)
    for first in range(0, len(rows), _TILE):
        tile = rows[first : first + _TILE]
        if storage == NARROW:
            _flag_dense(tile, columns.narrow[column], rule, categories, marks)
        elif storage == WIDE:
            _flag_dense(tile, columns.wide[column], rule, categories, marks)
        else:
            for i in range(len(tile)):
                marks[i] = (marks[np.uint64(_TILE + (tile[i] >> 3))] >> (tile[i] & 7) & 1) ^ usual
        gap, i = len(rows) - first, 0
        while CAN_COMPRESS and i + LANES <= len(tile) and gap - i >= 2 * LANES:
            right = lefts + np.uint64(gap - i - LANES)
            lefts += place_lanes((tile, i), (marks, i), (out, lefts), (out, right))
            i += LANES
        for rest in range(np.uint64(i), np.uint64(len(tile))):
            out[lefts] = out[lefts + np.uint64(gap - 1) - rest] = tile[rest]
            lefts += marks[rest]
    if storage == SPARSE and len(rows):
        for at in range(np.uint64(rows[0] >> 3), np.uint64((rows[len(rows) - 1] >> 3) + 1)):
            marks[np.uint64(_TILE) + at] = 0
    return np.int64(lefts)  # type: ignore[return-value]


@inline
def put_back(divided: Array, lefts: int, left_out: Array, right_out: Array) -> None:
    """Copy what `divide` wrote, so that both sides ascend."""
    for i in range(lefts):
        left_out[i] = divided[i]
    rights = divided[lefts:]
    for i in range(len(rights)):
        right_out[i] = rights[np.uint64(len(rights) - 1 - i)]
