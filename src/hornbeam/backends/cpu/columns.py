"""Binned rows as the partition reads them: one feature at a time."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.bins import Bins
from hornbeam.data.rows import BinnedRows
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges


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
def _count(entries: Array, owners: Array, counts: Array) -> None:
    for entry in entries:
        counts[owners[entry]] += 1


@kernel
def _scatter(
    rows: BinnedRows,
    start: int,
    stop: int,
    owners: Array,
    offsets: Array,
    ends: Array,
    columns: Columns,
) -> None:
    for row in range(start, stop):
        for entry in rows.entries[rows.row_starts[row] : rows.row_starts[row + 1]]:
            feature = owners[entry]
            at = np.uint64(ends[feature])
            columns.rows[at], columns.bins[at] = row, entry - offsets[feature]
            ends[feature] += 1


def by_column(rows: BinnedRows, bins: Bins, threads: int) -> Columns:
    size, starts = len(rows.entries), np.zeros(bins.num_features + 1, np.int64)
    columns = Columns(*rows[:4], starts, np.empty(size, np.uint32), np.empty(size, np.uint16))
    if size == 0:
        return columns
    owners = np.repeat(np.arange(bins.num_features, dtype=np.uint32), bins.counts)
    # Each range of rows counts every feature, so few ranges keep that memory below the entries'.
    grain = max(1 << 15, rows.num_rows * bins.num_features // size)

    def count_range(start: int, stop: int) -> tuple[int, Array]:
        counts = np.zeros(bins.num_features, np.int64)
        _count(rows.entries[rows.row_starts[start] : rows.row_starts[stop]], owners, counts)
        return start, counts

    counts = dict(run_ranges(count_range, rows.num_rows, threads, grain))
    np.cumsum(sum(counts.values()), out=starts[1:])
    firsts = np.cumsum([starts[:-1], *counts.values()], axis=0)
    ends = dict(zip(counts, firsts, strict=False))
    run_ranges(
        lambda a, b: _scatter(rows, a, b, owners, bins.offsets, ends[a], columns),
        rows.num_rows,
        threads,
        grain,
    )
    return columns
