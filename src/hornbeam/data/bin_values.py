"""Finding the bin of each value.

Dense values go down a 16-way search tree, one vector comparison a level. Its lowest level is the
feature's edges, and each level above holds the greatest of every 16 below. With very few edges,
each is compared with a vector of values instead.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.data.bins import ZERO_TOLERANCE, Bins
from hornbeam.data.rows import NARROW, WIDE, BinnedRows
from hornbeam.runtime.intrinsics import count_below
from hornbeam.runtime.kernel import Array, inline, kernel

_FAN = 16
_MAX_LEVELS = 4
_FEW_EDGES = 6


class Lookup(NamedTuple):
    offsets: Array
    values: Array
    categorical: Array
    zero_bins: Array
    levels: Array  # (features, _MAX_LEVELS): where each level begins in `trees`, top first; or -1
    trees: Array
    use_missing: bool
    zero_as_missing: bool
    has_missing: Array  # written: whether any value of the feature was missing


def make_lookup(bins: Bins, dense_features: Array) -> Lookup:
    levels = np.full((bins.num_features, _MAX_LEVELS), -1)
    trees, size = [np.empty(0)], 0
    for feature in dense_features.tolist():
        keys = bins.of(feature)
        for level in reversed(range(_MAX_LEVELS)):
            # The lowest level has room for the missing bin, so every search ends at an infinity.
            used = len(keys) + (level == _MAX_LEVELS - 1)
            trees.append(np.full(-(-used // _FAN) * _FAN, np.inf))
            trees[-1][: len(keys)] = keys
            levels[feature, level], size = size, size + len(trees[-1])
            keys = trees[-1][_FAN - 1 :: _FAN]
            if len(keys) == 1:
                break
    tables = bins.offsets, bins.values, bins.categorical, bins.zero_bins, levels
    rules = bins.use_missing, bins.zero_as_missing
    return Lookup(*tables, np.concatenate(trees), *rules, np.zeros(bins.num_features, bool))


@inline
def _search_key(value: float, categorical: bool) -> float:
    """What to look for among the edges. Like the predictor, it truncates a category code."""
    if categorical:
        return np.trunc(value)  # type: ignore[no-any-return]
    return 0.0 if abs(value) <= ZERO_TOLERANCE else value


@inline
def _find_bins(keys: Array, feature: int, lookup: Lookup, found: Array) -> None:
    categorical, trees = lookup.categorical[feature], lookup.trees
    missing_bin = np.uint32(lookup.offsets[feature + 1] - lookup.offsets[feature] - 1)
    for i in range(len(keys)):
        keys[i], found[i] = _search_key(keys[i], categorical), 0
    edges = trees[lookup.levels[feature, _MAX_LEVELS - 1] :]
    if missing_bin <= _FEW_EDGES:
        for edge in edges[:missing_bin]:
            for i in range(len(keys) if edge < np.inf else 0):
                found[i] += edge < keys[i]
    else:
        for start in lookup.levels[feature]:
            for i in range(len(keys) if start >= 0 else 0):
                first = _FAN * found[i]
                found[i] = first + count_below(trees, start + first, keys[i])
    if categorical:
        for i in range(len(keys)):
            found[i] = found[i] if edges[found[i]] == keys[i] else missing_bin
        return
    nan_bin = missing_bin if lookup.use_missing else np.uint32(lookup.zero_bins[feature])
    missing_key, greatest = 0.0 if lookup.zero_as_missing else np.nan, np.uint32(0)
    for i in range(len(keys)):
        number = nan_bin if np.isnan(keys[i]) else found[i]
        found[i] = missing_bin if keys[i] == missing_key else number
        greatest = max(greatest, found[i])
    if greatest == missing_bin:
        lookup.has_missing[feature] = True


@kernel
def bin_tile(
    tile: Array, first: int, row: int, lookup: Lookup, rows: BinnedRows, found: Array
) -> None:
    """Bin `tile`, a scratch copy (features, rows) whose corner is feature `first` of `row`."""
    for line in range(len(tile)):
        feature = first + line
        column = np.uint64(rows.column[feature])
        for start in range(0, tile.shape[1], len(found)):
            keys = tile[line, start : start + len(found)]
            _find_bins(keys, feature, lookup, found)
            if rows.storage[feature] == NARROW:
                for i in range(len(keys)):
                    rows.narrow[column, np.uint64(row + start + i)] = found[i]
            else:
                for i in range(len(keys)):
                    rows.wide[column, np.uint64(row + start + i)] = found[i]


@inline
def _bin_value(value: float, feature: int, lookup: Lookup) -> int:
    low: int = lookup.offsets[feature]
    missing_bin: int = lookup.offsets[np.uint64(feature + 1)] - low - 1
    key = _search_key(value, lookup.categorical[feature])
    number, span = 0, missing_bin
    while span > 1:
        half = span // 2
        number += half * (lookup.values[np.uint64(low + number + half - 1)] < key)
        span -= half
    if lookup.categorical[feature]:
        return number if lookup.values[low + number] == key else missing_bin
    if np.isnan(key) and lookup.use_missing:
        lookup.has_missing[feature] = True
        return missing_bin
    return lookup.zero_bins[feature] if key == 0 or np.isnan(key) else number


@kernel
def bin_sparse(
    starts: Array, features: Array, values: Array, row: int, lookup: Lookup, rows: BinnedRows
) -> int:
    """Bin CSR rows from `row` on, and return the number of sparse entries.

    The entries replace `features`, and each row's number of them goes to `rows.row_starts`.
    """
    size = 0
    for i in range(len(starts) - 1):
        before = size
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            feature = features[at]
            number = _bin_value(values[at], feature, lookup)
            if rows.storage[feature] == NARROW:
                rows.narrow[np.uint64(rows.column[feature]), np.uint64(row + i)] = number
            elif rows.storage[feature] == WIDE:
                rows.wide[np.uint64(rows.column[feature]), np.uint64(row + i)] = number
            elif number != lookup.zero_bins[feature]:
                features[np.uint64(size)] = lookup.offsets[feature] + number
                size += 1
        if len(rows.row_starts):
            rows.row_starts[row + i + 1] = size - before
    return size
