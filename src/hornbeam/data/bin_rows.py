"""Replacing every value by its bin's number, batch by batch, on the CPU."""

from typing import Any

import numpy as np

from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.data.bin_values import bin_sparse, bin_tile, make_lookup
from hornbeam.data.bins import Bins
from hornbeam.data.rows import (
    NARROW,
    SPARSE,
    WIDE,
    BinnedRows,
    choose_storage,
    number_columns,
    to_host,
)
from hornbeam.data.tiles import tiles
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges

# Values that go through the levels of a search together.
_SEARCHED_AT_ONCE = 1024


def sparse_features(batch: Batch) -> Array:
    """For each feature, whether the batch holds it in a sparse part."""
    sparse = [hasattr(part, "indptr") for part in batch.parts]
    return np.repeat(sparse, [part.shape[1] for part in batch.parts])


class _Binner:
    def __init__(self, bins: Bins, num_rows: int, given_sparse: Array) -> None:
        storage = choose_storage(bins, given_sparse)
        self.given_sparse = given_sparse
        self.rows = BinnedRows(
            storage,
            number_columns(storage),
            np.empty((np.count_nonzero(storage == NARROW), num_rows), np.uint8),
            np.empty((np.count_nonzero(storage == WIDE), num_rows), np.uint16),
            np.zeros(num_rows + 1 if (storage == SPARSE).any() else 0, np.int64),
            np.empty(0, np.uint32),
        )
        self.lookup = make_lookup(bins, np.flatnonzero(~given_sparse))
        self.entries = [self.rows.entries]

    def add(self, batch: Batch, row: int, threads: int) -> None:
        firsts = np.cumsum([0] + [part.shape[1] for part in batch.parts]).tolist()
        dense, sparse = [], []
        for part, first in zip(batch.parts, firsts, strict=False):
            # Batches of one source may differ in form; the first has settled the storage.
            if hasattr(part, "indptr") or self.given_sparse[first : first + part.shape[1]].any():
                sparse.append((part, first))
            else:
                dense.append((part, first))
        matrix = _side_by_side(sparse, firsts[-1]) if sparse else None
        if sparse:
            self._fill_with_zeros(slice(row, row + batch.num_rows))

        def add_range(start: int, stop: int) -> list[Array]:
            found = np.empty(_SEARCHED_AT_ONCE, np.uint32)
            for part, first in dense:
                for across, down in tiles(start, stop, part.shape[1]):
                    tile = np.array(to_host(part[across, down]).T, np.float64, order="C")
                    corner = first + down.start, row + across.start
                    bin_tile(tile, *corner, self.lookup, self.rows, found)
            if matrix is None:
                return []
            steps = range(start, stop, grain)
            return [self._add_sparse(matrix, at, min(at + grain, stop), row) for at in steps]

        width = sum(part.shape[1] for part, _ in dense)
        width += 0 if matrix is None else 4 * matrix.nnz // max(batch.num_rows, 1)
        grain = max(2048, (1 << 17) // max(width, 1))
        for entries in run_ranges(add_range, batch.num_rows, threads, grain):
            self.entries += entries

    def _add_sparse(self, matrix: Any, start: int, stop: int, first_row: int) -> Array:
        starts = matrix.indptr[start : stop + 1].astype(np.int64)
        stored = slice(starts[0], starts[-1])
        features: Array = matrix.indices[stored].astype(np.uint32)
        csr = starts - starts[0], features, matrix.data[stored].astype(np.float64)
        return features[: bin_sparse(*csr, first_row + start, self.lookup, self.rows)]

    def _fill_with_zeros(self, rows: slice) -> None:
        for kind, columns in ((NARROW, self.rows.narrow), (WIDE, self.rows.wide)):
            columns[:, rows] = self.lookup.zero_bins[self.rows.storage == kind, None]

    def finish(self) -> BinnedRows:
        np.cumsum(self.rows.row_starts, out=self.rows.row_starts)
        return self.rows._replace(entries=np.concatenate(self.entries))


def _side_by_side(parts: list[tuple[Any, int]], num_features: int) -> Any:
    """One CSR matrix of all features, holding only these parts, each from its first feature on."""
    import scipy.sparse

    if parts[0][0].shape[1] == num_features:
        return scipy.sparse.csr_array(parts[0][0])
    blocks, width = [], 0
    for part, first in parts:
        blocks += [
            scipy.sparse.csr_array((part.shape[0], first - width)),
            scipy.sparse.csr_array(part),
        ]
        width = first + part.shape[1]
    return scipy.sparse.hstack(blocks, format="csr")


def bin_rows(source: FeatureSource, bins: Bins, threads: int) -> tuple[BinnedRows, Array]:
    """The binned rows, and for each numeric feature whether any of them lacks a value."""
    binner, row = None, 0
    for batch in source.batches():
        binner = binner or _Binner(bins, source.num_rows, sparse_features(batch))
        row += batch.num_rows
        if row > source.num_rows:
            break
        binner.add(batch, row - batch.num_rows, threads)
    if row != source.num_rows:
        raise DataError(f"The data changed while it was read: it had {source.num_rows:,} rows.")
    binner = binner or _Binner(bins, 0, np.zeros(bins.num_features, bool))
    return binner.finish(), binner.lookup.has_missing
