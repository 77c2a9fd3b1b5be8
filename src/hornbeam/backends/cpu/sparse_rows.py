"""The sparse features' entries as the histogram kernel reads them: row by row, block by block."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.rows import BinnedRows, count_entries
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges


class SparseRows(NamedTuple):
    starts: Array  # int64 (sparse blocks, rows + 1): where each row's entries begin
    entries: Array  # uint32: bins
    # If few enough bins occur, the entries are also here as uint16, which halves the reading.
    short_entries: Array
    # The bins that occur, if they are at most half of all and 2^16; else empty. A short entry is
    # then a place among them, which keeps the cells close together.
    short_bins: Array
    first_places: Array  # int64 per block and one more: where its bins begin in `short_bins`


@kernel
def _select_entries(rows: BinnedRows, bins: tuple[int, int], starts: Array, out: Array) -> None:
    """Write those in a range of bins from `starts[0]` on. `out` has a place to spare."""
    size = starts[0]
    for row in range(len(starts) - 1):
        for entry in rows.entries[rows.row_starts[row] : rows.row_starts[row + 1]]:
            out[np.uint64(size)] = entry
            size += (bins[0] <= entry) & (entry < bins[1])
        starts[row + 1] = size


@kernel
def _look_up(entries: Array, places: Array, out: Array) -> None:
    for i in range(len(entries)):
        out[i] = places[entries[i]]


def _shorten(entries: Array, total_bins: int, threads: int) -> tuple[Array, Array]:
    seen = count_entries(entries, total_bins, threads) > 0 if len(entries) else np.empty(0, bool)
    occurring = np.flatnonzero(seen).astype(np.uint32)
    if 2 * len(occurring) > total_bins or not 0 < len(occurring) <= 2**16:
        return entries[: None if total_bins <= 2**16 else 0].astype(np.uint16), occurring[:0]
    places, short = (np.cumsum(seen) - 1).astype(np.uint16), np.empty(len(entries), np.uint16)
    run_ranges(
        lambda a, b: _look_up(entries[a:b], places, short[a:b]), len(short), threads, 1 << 18
    )
    return short, occurring


def sparse_rows(rows: BinnedRows, bounds: list[int], threads: int, low_memory: bool) -> SparseRows:
    """Block i has the bins from `bounds[i]` to `bounds[i + 1]`. One block needs no copy."""
    starts, entries = rows.row_starts[None], rows.entries
    if len(bounds) > 2:
        starts = np.zeros((len(bounds) - 1, len(rows.row_starts)), np.int64)
        entries = np.empty(len(entries) + 1, np.uint32)
        for block, own in enumerate(starts):
            own[0] = starts[block - 1, -1]
            _select_entries(rows, (bounds[block], bounds[block + 1]), own, entries)
        entries = entries[:-1]
    short, short_bins = _shorten(entries[: 0 if low_memory else None], bounds[-1], threads)
    return SparseRows(starts, entries, short, short_bins, short_bins.searchsorted(bounds))
