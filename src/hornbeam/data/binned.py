"""A table ready for training: its schema, its bins and its binned rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hornbeam.columns.schema import Schema
from hornbeam.data.bins import MAX_TOTAL_BINS, MAX_VALUE_BINS, Bins
from hornbeam.data.rows import NARROW, SPARSE, WIDE, BinnedRows, number_columns, to_host
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array

# The dtype and number of dimensions of each stored array.
_STORED = {
    "bin_offsets": (np.int64, 1),
    "bin_values": (np.float64, 1),
    "ranges": (np.float64, 2),
    "density": (np.float64, 1),
    "missing_rules": (np.bool_, 1),
    "has_missing": (np.bool_, 1),
    "storage": (np.int8, 1),
    "narrow": (np.uint8, 2),
    "wide": (np.uint16, 2),
    "row_starts": (np.int64, 1),
    "entries": (np.uint32, 1),
}


@dataclass(frozen=True)
class FeatureSubset:
    """How some features, numbered from 0, stand in the table that they were taken from."""

    numbers: Array  # each one's number in the table, ascending
    table_width: int
    left_out: Array  # the numbers of the others that have more than one bin in use


@dataclass(frozen=True)
class BinnedData:
    schema: Schema
    bins: Bins
    rows: BinnedRows
    has_missing: Array  # bool per numeric feature: whether a training row, on any rank, lacks it
    taken_from: FeatureSubset | None = None

    @property
    def num_rows(self) -> int:
        return self.rows.num_rows

    @property
    def num_features(self) -> int:
        return self.bins.num_features

    @cached_property
    def bins_in_use(self) -> Array:
        """Per feature, the bins that rows can be in, or 0 if that leaves nothing to split."""
        bins = self.bins
        used = bins.counts - ~(bins.categorical | bins.zero_as_missing | self.has_missing)
        return np.where(used > 1, used, 0)

    @cached_property
    def subset(self) -> FeatureSubset:
        numbers = np.arange(self.num_features)
        return self.taken_from or FeatureSubset(numbers, self.num_features, numbers[:0])

    def num_bins(self, feature: int) -> int:
        return int(self.bins_in_use[feature])

    def same_bins(self, other: "BinnedData") -> bool:
        ours, theirs = self.bins, other.bins
        return ours is theirs or (
            _missing_rules(ours) == _missing_rules(theirs)
            and np.array_equal(ours.categorical, theirs.categorical)
            and np.array_equal(ours.values, theirs.values, equal_nan=True)
        )

    def with_schema(self, schema: Schema) -> "BinnedData":
        return replace(self, schema=schema)

    def column(self, feature: int) -> Array:
        """One feature's bin for every row."""
        rows = self.rows
        if rows.storage[feature] != SPARSE:
            columns = rows.narrow if rows.storage[feature] == NARROW else rows.wide
            return to_host(columns[int(rows.column[feature])])
        first, stop = self.bins.offsets[feature : feature + 2]
        entries = to_host(rows.entries)
        own = np.flatnonzero((entries >= first) & (entries < stop))
        column = np.full(self.num_rows, self.bins.zero_bins[feature], np.uint16)
        column[to_host(rows.row_starts).searchsorted(own, "right") - 1] = entries[own] - first
        return column

    def take(self, row_indices: Array) -> "BinnedData":
        rows = self.rows.on_host()
        starts, entries = rows.row_starts, rows.entries
        if len(starts):
            lengths = np.diff(starts)[row_indices]
            old_starts = starts[:-1][row_indices]
            starts = np.concatenate([[0], np.cumsum(lengths)])
            entries = entries[np.arange(starts[-1]) + np.repeat(old_starts - starts[:-1], lengths)]
        narrow, wide = (columns.take(row_indices, axis=1) for columns in (rows.narrow, rows.wide))
        return replace(self, rows=BinnedRows(*rows[:2], narrow, wide, starts, entries))

    def only_features(self, kept: Array | None) -> "BinnedData":
        """The same rows with the features marked in `kept`, or with all."""
        if kept is None:
            return self
        numbers, kept_bins = np.flatnonzero(kept), np.repeat(kept, self.bins.counts)
        rows = self.rows.on_host()
        storage, starts, entries = rows.storage[kept], rows.row_starts[:0], rows.entries[:0]
        if (storage == SPARSE).any():
            places = np.flatnonzero(kept_bins[rows.entries])
            starts = places.searchsorted(rows.row_starts).astype(np.int64)
            entries = (np.cumsum(kept_bins) - 1).astype(np.uint32)[rows.entries[places]]
        narrow, wide = (
            columns if (own := kept[rows.storage == kind]).all() else columns[own]
            for kind, columns in ((NARROW, rows.narrow), (WIDE, rows.wide))
        )
        return BinnedData(
            replace(self.schema, features=tuple(self.schema.features[i] for i in numbers.tolist())),
            self.bins.only_features(kept),
            BinnedRows(storage, number_columns(storage), narrow, wide, starts, entries),
            self.has_missing[kept],
            FeatureSubset(numbers, len(kept), np.flatnonzero(~kept & (self.bins_in_use > 0))),
        )

    def beside(self, other: "BinnedData") -> "BinnedData":
        """The same rows with the features of `other` after these."""
        if self.num_rows != other.num_rows:
            raise DataError(
                f"Cannot add features of {other.num_rows} rows to {self.num_rows} rows."
            )
        if _missing_rules(self.bins) != _missing_rules(other.bins):
            raise DataError("Both datasets must have the same use_missing and zero_as_missing.")
        if (total := self.bins.total + other.bins.total) > MAX_TOTAL_BINS:
            raise DataError(
                f"Together the features have {total:,} bins and the limit is {MAX_TOTAL_BINS:,}. "
                "Lower max_bin."
            )
        left, right = self.rows.on_host(), other.rows.on_host()
        storage = np.concatenate([left.storage, right.storage])
        sparse = [side.row_starts for side in (left, right) if len(side.row_starts)]
        starts = np.sum(sparse, axis=0) if sparse else left.row_starts
        entries = np.concatenate([left.entries, right.entries + np.uint32(self.bins.total)])
        if len(sparse) == 2:
            owners = [np.repeat(np.arange(self.num_rows), np.diff(side)) for side in sparse]
            entries = entries[np.argsort(np.concatenate(owners), kind="stable")]
        narrow = np.concatenate([left.narrow, right.narrow])
        wide = np.concatenate([left.wide, right.wide])
        return BinnedData(
            replace(self.schema, features=self.schema.features + other.schema.features),
            self.bins.beside(other.bins),
            BinnedRows(storage, number_columns(storage), narrow, wide, starts, entries),
            np.concatenate([self.has_missing, other.has_missing]),
        )

    def to_arrays(self) -> dict[str, Array]:
        bins, rows = self.bins, self.rows.on_host()
        arrays = [bins.offsets, bins.values, bins.ranges, bins.density]
        arrays += [np.array(_missing_rules(bins)), self.has_missing, rows.storage, *rows[2:]]
        return dict(zip(_STORED, arrays, strict=True))

    @staticmethod
    def from_arrays(schema: Schema, arrays: Mapping[str, Array]) -> "BinnedData":
        """The inverse of `to_arrays`. Kernels trust their indices, so everything is checked."""
        for name, (dtype, ndim) in _STORED.items():
            _require(
                name in arrays and arrays[name].dtype == dtype and arrays[name].ndim == ndim, name
            )
        offsets, values, ranges, density, rules, has_missing, storage, *stored = (
            np.require(arrays[name], requirements=["C", "W", "A"]) for name in _STORED
        )
        categorical = np.array([feature.is_categorical for feature in schema.features], bool)
        per_feature = (offsets[1:], ranges, density, has_missing, storage)
        _require(all(len(array) == len(categorical) for array in per_feature), "feature count")
        _require(len(rules) == 2 and ranges.shape[1] == 2, "missing_rules or ranges")
        bins = Bins(offsets, values, categorical, ranges, density, *rules.tolist())
        _check_bins(bins)
        _require(bool(np.isin(storage, (NARROW, WIDE, SPARSE)).all()), "storage")
        rows = BinnedRows(storage, number_columns(storage), *stored)
        _check_rows(rows, bins)
        return BinnedData(schema, bins, rows, has_missing)


def _missing_rules(bins: Bins) -> tuple[bool, bool]:
    return bins.use_missing, bins.zero_as_missing


def _require(condition: bool | np.bool_, what: str) -> None:
    if not condition:
        raise DataError(f"The saved dataset is damaged ({what}). Build it again from the table.")


def _check_bins(bins: Bins) -> None:
    _require(
        bins.offsets[0] == 0 and bins.total == len(bins.values) <= MAX_TOTAL_BINS, "bin_offsets"
    )
    in_range = (bins.counts >= 2 - bins.categorical) & (bins.counts <= MAX_VALUE_BINS + 1)
    _require(in_range.all(), "bin_offsets")
    _require(np.array_equal(np.flatnonzero(np.isnan(bins.values)), bins.offsets[1:] - 1), "bins")
    _require(not (bins.values[1:] <= bins.values[:-1]).any(), "bins out of order")
    _require(np.isposinf(bins.values[bins.offsets[1:][~bins.categorical] - 2]).all(), "last edges")
    codes = bins.values[np.repeat(bins.categorical, bins.counts)]
    _require(not ((codes < 0) | (codes >= 2**24)).any(), "categories")


def _check_rows(rows: BinnedRows, bins: Bins) -> None:
    for kind, columns, most_bins in ((NARROW, rows.narrow, 2**8), (WIDE, rows.wide, 2**16)):
        counts = bins.counts[rows.storage == kind]
        _require(columns.shape == (len(counts), rows.num_rows), "shape of the columns")
        fits = (columns.max(axis=1, initial=0) < counts) & (counts <= most_bins)
        _require(fits.all(), "bin numbers")
    starts, entries = rows.row_starts, rows.entries
    if not (rows.storage == SPARSE).any():
        _require(len(starts) == len(entries) == 0, "sparse entries")
        return
    _require(len(starts) == rows.num_rows + 1, "row_starts")
    _require(starts[0] == 0 and starts[-1] == len(entries), "row_starts")
    _require((starts[1:] >= starts[:-1]).all(), "row_starts")
    _require(entries.max(initial=0) < bins.total, "sparse entries")
    features = np.repeat(np.arange(bins.num_features, dtype=np.int32), bins.counts)[entries]
    _require((rows.storage[features] == SPARSE).all(), "sparse entries")
    descents = np.flatnonzero(features[1:] <= features[:-1]) + 1
    _require(np.isin(descents, starts).all(), "order of the sparse entries")
