"""Choosing one feature's bins from its sorted sample."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.bins import MAX_VALUE_BINS, ZERO_TOLERANCE
from hornbeam.runtime.kernel import Array, inline, kernel, subkernel

_LARGEST = float(np.finfo(np.float64).max)
# Categories beyond `max_bin` still get bins until this share of the rows is covered.
_CATEGORY_COVERAGE = 0.99


class Settings(NamedTuple):
    max_bins: Array  # per feature; 0 to only count its values
    categorical: Array
    sample_size: int
    min_rows: int
    use_missing: bool
    zero_as_missing: bool


class Cuts(NamedTuple):
    """What cutting learns of each feature's sample, besides its edges."""

    ranges: Array  # as in `Bins`
    density: Array
    has_missing: Array


@inline
def _count_values(ordered: Array, zeros: int, keep_zero: bool, values: Array, counts: Array) -> int:
    """Write the distinct values of `ordered` and `zeros` more zeros; return how many there are."""
    size = 0
    for value in ordered:
        if abs(value) <= ZERO_TOLERANCE:
            zeros += 1
            continue
        if value > 0 and zeros > 0 and keep_zero:
            values[size], counts[size] = 0.0, zeros
            size, zeros = size + 1, 0
        if size > 0 and values[size - 1] == value:
            counts[size - 1] += 1
        else:
            values[size], counts[size] = value, 1
            size += 1
    if zeros > 0 and keep_zero:
        values[size], counts[size] = 0.0, zeros
        size += 1
    return size


@inline
def _edge_between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    # Neighbouring floats have nothing between them, and an infinity has no useful middle.
    edge = middle if low <= middle < high else low
    return max(edge, -_LARGEST) if high > -_LARGEST else edge


@subkernel
def _cut_evenly(values: Array, counts: Array, max_bins: int, min_rows: int, edges: Array) -> int:
    """Write the upper edges of bins with about equal numbers of rows; return how many.

    A heavy value, one that would fill a bin alone, gets its own, and the light ones share the rest.
    Where there is a bin for every value, zero and the two signs are parted however few their rows.
    """
    total = 0
    for count in counts:
        total += count
    one_each = len(values) <= max_bins
    max_bins = max_bins if one_each else max(1, min(max_bins, total // min_rows))
    heavy = total / max_bins
    light_rows, light_bins = total, max_bins
    for count in counts:
        if count >= heavy:
            light_rows, light_bins = light_rows - count, light_bins - 1

    size = in_bin = 0
    for i in range(len(values) - 1):
        in_bin += counts[i]
        if one_each:
            full = in_bin >= min_rows or values[i] <= 0 <= values[i + 1]
        elif counts[i] >= heavy:
            full, light_rows = True, light_rows - (in_bin - counts[i])
        else:
            due = light_rows / 2 if counts[i + 1] >= heavy else light_rows / 1
            full = in_bin * max(light_bins, 1) >= due
            if full:
                light_rows, light_bins = light_rows - in_bin, light_bins - 1
        if full and size < max_bins - 1:
            edges[size] = _edge_between(values[i], values[i + 1])
            size, in_bin = size + 1, 0
    edges[size] = np.inf
    return size + 1


@kernel
def _cut_one(values: Array, counts: Array, max_bins: int, min_rows: int, edges: Array) -> int:
    return _cut_evenly(values, counts, max_bins, min_rows, edges)


def even_edges(values: Array, counts: Array, max_bins: int, min_rows: int) -> Array:
    """The upper edges for distinct values with these counts. The last is infinite."""
    edges = np.empty(min(max_bins, len(values)) + 1)
    return edges[: _cut_one(values, counts, max_bins, min_rows, edges)]


@inline
def _summarise(
    ordered: Array, feature: int, settings: Settings, cuts: Cuts, values: Array, counts: Array
) -> int:
    """Fill in `cuts`, and write the distinct values with their counts; return how many."""
    known = not_zero = 0
    for i in range(len(ordered)):
        known += 0 if np.isnan(ordered[i]) else 1
        not_zero += 1 if ordered[i] != 0 else 0
    categorical = settings.categorical[feature]
    keeps_missing = categorical or settings.use_missing
    zeros = settings.sample_size - (len(ordered) if keeps_missing else known)
    keep_zero = categorical or not settings.zero_as_missing
    size = _count_values(ordered[:known], zeros, keep_zero, values, counts)
    if size:
        cuts.ranges[feature, 0], cuts.ranges[feature, 1] = values[0], values[size - 1]
    cuts.density[feature] = not_zero / max(settings.sample_size, 1)
    cuts.has_missing[feature] = keeps_missing and known < len(ordered)
    return size


@kernel
def cut_features(
    ordered: Array,
    starts: Array,
    first: int,
    settings: Settings,
    cuts: Cuts,
    distinct: tuple[Array, Array],
    edges: Array,
) -> tuple[int, int, int]:
    """Write the edges of the features from `first` on, each one's followed by NaN.

    It stops at a feature that is only to be counted, with its values and counts in `distinct`.
    Return the feature that it reached, the number of edges and the number of those values.
    """
    values, counts = distinct
    written = 0
    for i in range(len(starts) - 1):
        feature = first + i
        size = _summarise(
            ordered[starts[i] : starts[i + 1]], feature, settings, cuts, values, counts
        )
        if settings.max_bins[feature] == 0:
            return feature, written, size
        missing_bins = 1 if cuts.has_missing[feature] or settings.zero_as_missing else 0
        max_bins, out = settings.max_bins[feature] - missing_bins, edges[written:]
        written += _cut_evenly(values[:size], counts[:size], max_bins, settings.min_rows, out) + 1
        edges[written - 1] = np.nan
    return first + len(starts) - 1, written, 0


def common_categories(codes: Array, counts: Array, max_bins: int, min_rows: int) -> Array:
    """The categories that get a bin, in ascending order."""
    order = np.argsort(-counts, kind="stable")
    ranked = counts[order]
    covered_before = np.cumsum(ranked) - ranked
    rank = np.arange(len(ranked))
    wanted = (covered_before < _CATEGORY_COVERAGE * ranked.sum()) | (rank < max_bins - 1)
    frequent = (ranked >= min_rows) | (rank < 2)
    return np.sort(codes[order[wanted & frequent][:MAX_VALUE_BINS]])
