"""Rows whose values have been replaced by bin numbers."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.bins import Bins
from hornbeam.runtime.kernel import Array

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

    def on_host(self) -> "BinnedRows":
        return BinnedRows(*(to_host(array) for array in self))


def to_host(array: Any) -> Array:
    return array if isinstance(array, np.ndarray) else np.asarray(array.get())


def choose_storage(bins: Bins, given_sparse: Array) -> Array:
    dense = np.where(bins.counts <= 256, NARROW, WIDE)
    return np.where(given_sparse & (bins.density < _SPARSE_DENSITY), SPARSE, dense).astype(np.int8)


def number_columns(storage: Array) -> Array:
    column = np.empty(len(storage), np.int64)
    for kind in (NARROW, WIDE, SPARSE):
        column[storage == kind] = np.arange(np.count_nonzero(storage == kind))
    return column
