"""Replacing every value by its bin's number, batch by batch, on the CPU."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.data.bins import ZERO_TOLERANCE, Bins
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
from hornbeam.runtime.kernel import Array, inline, kernel
from hornbeam.runtime.pool import run_ranges

# Values searched side by side, so that the processor overlaps their chains of loads.
_LANES = 256


class _Lookup(NamedTuple):
    offsets: Array
    values: Array
    categorical: Array
    zero_bins: Array
    use_missing: bool
    zero_as_missing: bool
    has_missing: Array  # written: whether any value of the feature was missing


@inline
def _search_key(value: float, categorical: bool) -> float:
    """What to look for among the edges. Like the predictor, it truncates a category code."""
    if categorical:
        return np.trunc(value)  # type: ignore[no-any-return]
    return 0.0 if abs(value) <= ZERO_TOLERANCE else value


@kernel
def _bin_tile(
    tile: Array, first: int, row: int, lookup: _Lookup, rows: BinnedRows, found: Array
) -> None:
    """Bin `tile`, a scratch copy (features, rows) whose corner is feature `first` of `row`."""
    for line in range(len(tile)):
        feature = first + line
        edges = lookup.values[lookup.offsets[feature] : lookup.offsets[feature + 1]]
        missing_bin = np.uint32(len(edges) - 1)
        categorical = lookup.categorical[feature]
        nan_bin = missing_bin if lookup.use_missing else np.uint32(lookup.zero_bins[feature])
        missing_key = 0.0 if lookup.zero_as_missing else np.nan
        missing = False
        for start in range(0, tile.shape[1], _LANES):
            keys = tile[line][start : start + _LANES]
            for i in range(len(keys)):
                keys[i] = _search_key(keys[i], categorical)
                found[i] = 0
            span = len(edges) - 1
            while span > 1:
                half = span // 2
                probes = edges[half - 1 :]
                for i in range(len(keys)):
                    found[i] += np.uint32(half * (probes[found[i]] < keys[i]))
                span -= half
            if categorical:
                for i in range(len(keys)):
                    found[i] = found[i] if edges[found[i]] == keys[i] else missing_bin
            else:
                for i in range(len(keys)):
                    number = nan_bin if np.isnan(keys[i]) else found[i]
                    found[i] = missing_bin if keys[i] == missing_key else number
                    missing |= found[i] == missing_bin
            if rows.storage[feature] == NARROW:
                narrow = rows.narrow[rows.column[feature]][row + start :]
                for i in range(len(keys)):
                    narrow[i] = found[i]
            else:
                wide = rows.wide[rows.column[feature]][row + start :]
                for i in range(len(keys)):
                    wide[i] = found[i]
        if missing:
            lookup.has_missing[feature] = True


@inline
def _bin_value(value: float, feature: int, lookup: _Lookup) -> int:
    low: int = lookup.offsets[feature]
    missing_bin: int = lookup.offsets[feature + 1] - low - 1
    key = _search_key(value, lookup.categorical[feature])
    number, span = 0, missing_bin
    while span > 1:
        half = span // 2
        number += half * (lookup.values[low + number + half - 1] < key)
        span -= half
    if lookup.categorical[feature]:
        return number if lookup.values[low + number] == key else missing_bin
    if np.isnan(key) and lookup.use_missing:
        lookup.has_missing[feature] = True
        return missing_bin
    return lookup.zero_bins[feature] if key == 0 or np.isnan(key) else number


@kernel
def _bin_sparse(
    starts: Array, features: Array, values: Array, row: int, lookup: _Lookup, rows: BinnedRows
) -> int:
    """Bin CSR rows from `row` on, and return the number of sparse entries.

    The entries replace `features`, and each row's number of them goes to `rows.row_starts`.
    """
    size = 0
    for i in range(len(starts) - 1):
        before = size
        for at in range(starts[i], starts[i + 1]):
            feature = features[np.uint64(at)]
            number = _bin_value(values[np.uint64(at)], feature, lookup)
            if rows.storage[feature] == NARROW:
                rows.narrow[rows.column[feature], row + i] = number
            elif rows.storage[feature] == WIDE:
                rows.wide[rows.column[feature], row + i] = number
            elif number != lookup.zero_bins[feature]:
                features[np.uint64(size)] = lookup.offsets[feature] + number
                size += 1
        if len(rows.row_starts):
            rows.row_starts[row + i + 1] = size - before
    return size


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
        self.lookup = _Lookup(
            bins.offsets,
            bins.values,
            bins.categorical,
            bins.zero_bins,
            bins.use_missing,
            bins.zero_as_missing,
            np.zeros(bins.num_features, bool),
        )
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

        def add_range(start: int, stop: int) -> Array:
            found = np.empty(_LANES, np.uint32)
            for part, first in dense:
                for across, down in tiles(start, stop, part.shape[1]):
                    tile = np.array(to_host(part[across, down]).T, np.float64, order="C")
                    corner = first + down.start, row + across.start
                    _bin_tile(tile, *corner, self.lookup, self.rows, found)
            if matrix is None:
                return self.rows.entries
            starts = matrix.indptr[start : stop + 1].astype(np.int64)
            held = slice(starts[0], starts[-1])
            features, values = matrix.indices[held].astype(np.uint32), matrix.data[held]
            values = values.astype(np.float64)
            size = _bin_sparse(
                starts - starts[0], features, values, row + start, self.lookup, self.rows
            )
            return features[:size]

        width = sum(part.shape[1] for part, _ in dense)
        width += 0 if matrix is None else 4 * matrix.nnz // max(batch.num_rows, 1)
        grain = max(2048, (1 << 17) // max(width, 1))
        self.entries += run_ranges(add_range, batch.num_rows, threads, grain)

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
