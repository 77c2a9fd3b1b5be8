"""Sending ascending rows left or right by a split, without a branch that depends on the row."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.bins import Bins
from hornbeam.data.rows import NARROW, SPARSE, WIDE, BinnedRows
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, kernel, subkernel

# A sparse column is searched row by row once it has this many entries for each of the rows.
_ENTRIES_PER_SEARCH = 24


class Columns(NamedTuple):
    """`BinnedRows` with the sparse features stored column by column too."""

    storage: Array
    column: Array
    narrow: Array
    wide: Array
    starts: Array  # int64 per feature: its sparse entries are starts[f]:starts[f + 1]
    rows: Array  # uint32 per entry, ascending in a feature
    bins: Array  # uint16 per entry


@kernel
def _transpose(
    row_starts: Array, entries: Array, owners: Array, offsets: Array, columns: Columns
) -> None:
    ends = columns.starts[1:]
    for entry in entries:
        ends[owners[entry]] += 1
    total = 0
    for feature in range(len(ends)):
        ends[feature], total = total, total + ends[feature]
    for row in range(len(row_starts) - 1):
        for entry in entries[row_starts[row] : row_starts[row + 1]]:
            feature = owners[entry]
            at = np.uint64(ends[feature])
            columns.rows[at], columns.bins[at] = row, entry - offsets[feature]
            ends[feature] += 1


def by_column(rows: BinnedRows, bins: Bins) -> Columns:
    size = len(rows.entries)
    sparse = (
        np.zeros(bins.num_features + 1, np.int64),
        np.empty(size, np.uint32),
        np.empty(size, np.uint16),
    )
    columns = Columns(rows.storage, rows.column, rows.narrow, rows.wide, *sparse)
    if size:
        owners = np.repeat(np.arange(bins.num_features, dtype=np.uint32), bins.counts)
        _transpose(rows.row_starts, rows.entries, owners, bins.offsets, columns)
    return columns


def allocate_marks(columns: Columns, threads: int) -> Array:
    """For each thread, the zeroed bit per row that `divide` needs for sparse features."""
    words = columns.narrow.shape[1] // 32 + 1 if (columns.storage == SPARSE).any() else 0
    return np.zeros((threads, words), np.uint32)


@inline
def first_not_below(ascending: Array, value: Scalar) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[np.uint64(middle)] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _bit(words: Array, index: Scalar) -> Scalar:
    return (
        words[np.uint32(index) >> np.uint32(5)] >> (np.uint32(index) & np.uint32(31))
    ) & np.uint32(1)


@inline
def _place(row: Scalar, left: Scalar, done: int, lefts: Scalar, out: Array) -> Scalar:
    """Write `row` at both ends of the gap; only the end that it belongs to moves on."""
    out[lefts] = out[np.uint64(len(out) - 1 - done) + lefts] = row
    return lefts + np.uint64(left)


@inline
def _divide_dense(
    rows: Array, column: Array, split: Record, feature: Record, categories: Array, out: Array
) -> Scalar:
    lefts = np.uint64(0)
    if feature.categorical:
        for i in range(len(rows)):
            lefts = _place(rows[i], _bit(categories, column[rows[i]]), i, lefts, out)
        return lefts
    # The bins that go right are one range, so one unsigned comparison decides.
    first_right = np.uint32(split.threshold + 1)
    num_right = np.uint32(feature.num_bins - split.missing_left - first_right)
    for i in range(len(rows)):
        lefts = _place(
            rows[i], np.uint32(column[rows[i]] - first_right) >= num_right, i, lefts, out
        )
    return lefts


@inline
def _goes_left(number: Scalar, split: Record, feature: Record, categories: Array) -> Scalar:
    if feature.categorical:
        return _bit(categories, number) != 0
    return split.missing_left != 0 if number == feature.num_bins - 1 else number <= split.threshold


@inline
def _divide_sparse(
    rows: Array,
    columns: Columns,
    split: Record,
    feature: Record,
    categories: Array,
    marks: Array,
    out: Array,
) -> Scalar:
    held = slice(columns.starts[split.feature], columns.starts[split.feature + 1])
    owners, bins = columns.rows[held], columns.bins[held]
    held = slice(first_not_below(owners, rows[0]), first_not_below(owners, rows[-1] + 1))
    owners, bins = owners[held], bins[held]
    usual = _goes_left(feature.zero_bin, split, feature, categories)
    searching = len(owners) > _ENTRIES_PER_SEARCH * len(rows)
    for i in range(len(rows) if searching else len(owners)):
        at = min(first_not_below(owners, rows[i]), len(owners) - 1) if searching else i
        unusual = _goes_left(bins[at], split, feature, categories) != usual
        marks[owners[at] >> 5] |= np.uint32(unusual) << (owners[at] & 31)
    lefts = np.uint64(0)
    for i in range(len(rows)):
        lefts = _place(rows[i], _bit(marks, rows[i]) ^ np.uint32(usual), i, lefts, out)
    touched = marks[rows[0] >> 5 : (rows[-1] >> 5) + 1]
    for i in range(len(touched)):
        touched[i] = 0
    return lefts


@subkernel
def divide(
    rows: Array,
    columns: Columns,
    split: Record,
    feature: Record,
    categories: Array,
    marks: Array,
    out: Array,
) -> int:
    """Write to `out` the left rows, then the right rows backwards. Return how many go left."""
    storage, column = columns.storage[split.feature], columns.column[split.feature]
    lefts = np.uint64(0)
    if storage == NARROW:
        lefts = _divide_dense(rows, columns.narrow[column], split, feature, categories, out)
    elif storage == WIDE:
        lefts = _divide_dense(rows, columns.wide[column], split, feature, categories, out)
    elif len(rows):
        lefts = _divide_sparse(rows, columns, split, feature, categories, marks, out)
    return np.int64(lefts)  # type: ignore[return-value]


@inline
def put_back(divided: Array, lefts: int, left_out: Array, right_out: Array) -> None:
    """Copy what `divide` wrote, so that both sides ascend."""
    for i in range(lefts):
        left_out[i] = divided[i]
    rights = divided[lefts:]
    for i in range(len(rights)):
        right_out[i] = rights[np.uint64(len(rights) - 1 - i)]
