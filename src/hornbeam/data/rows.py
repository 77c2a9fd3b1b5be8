"""Rows whose values have been replaced by bin numbers."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.bins import Bins
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges

# How a feature is stored. It differs between ranks and inputs, and never affects a model.
NARROW, WIDE, SPARSE = 0, 1, 2
# One process numbers its rows in 31 bits.
MAX_ROWS = 2**31 - 1
# Above this share of non-zero values, a byte for every row is faster than a list of entries.
_SPARSE_DENSITY = 0.12


class BinnedRows(NamedTuple):
    """The last four arrays are NumPy's or, if the rows were binned on a GPU, CuPy's."""

    storage: Array  # int8 per feature: NARROW, WIDE or SPARSE
    column: Array  # int64 per feature: its place among the features stored the same way
    narrow: Array  # uint8 (narrow features, rows)
    wide: Array  # uint16 (wide features, rows)
    # Sparse features, row by row. An entry is `Bins.offsets[feature] + bin`, ascending in a row;
    # a feature that has none is in its zero bin.
    row_starts: Array  # int64 (rows + 1), or empty if no feature is sparse
    entries: Array  # uint32

    @property
    def num_rows(self) -> int:
        return int(self.narrow.shape[1])

    @property
    def num_values(self) -> int:
        """How many are stored."""
        return int(self.narrow.size + self.wide.size + self.entries.size)

    def on_host(self) -> "BinnedRows":
        return BinnedRows(*(to_host(array) for array in self))


def to_host(array: Any) -> Array:
    return array if isinstance(array, np.ndarray) else np.asarray(array.get())


def choose_storage(bins: Bins, given_sparse: Array) -> Array:
    dense = np.where(bins.counts <= 256, NARROW, WIDE)
    return np.where(given_sparse & (bins.density < _SPARSE_DENSITY), SPARSE, dense).astype(np.int8)


@kernel
def _count(entries: Array, counts: Array) -> None:
    for i in range(len(entries)):
        counts[entries[i]] += 1


def count_entries(entries: Array, total_bins: int, threads: int) -> Array:
    """How many there are of each bin. `np.bincount` would first copy them all as int64."""

    def count_range(start: int, stop: int) -> Array:
        counts = np.zeros(total_bins, np.int64)
        _count(entries[start:stop], counts)
        return counts

    # Ranges are long enough for their counts to take far less memory than the entries do.
    by_range = run_ranges(count_range, len(entries), threads, max(1 << 18, 16 * total_bins))
    return sum(by_range[1:], by_range[0])


def number_columns(storage: Array) -> Array:
    column = np.empty(len(storage), np.int64)
    for kind in (NARROW, WIDE, SPARSE):
        column[storage == kind] = np.arange(np.count_nonzero(storage == kind))
    return column
