"""Choosing a table's bins from a sample that is the same however the rows are divided."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.comm import SUM, Communicator
from hornbeam.data.bins import MAX_TOTAL_BINS, MAX_VALUE_BINS, Bins
from hornbeam.data.edges import Cuts, Settings, common_categories, cut_features
from hornbeam.data.forced_edges import edges_around, read_forced_edges
from hornbeam.data.sample import Sample, join, sample_features, sample_sizes, share
from hornbeam.data.sorting import sort_features
from hornbeam.data.targets import Targets, row_keys
from hornbeam.errors import DataError, ParameterError
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges, run_tasks, thread_count

# The model file spends one bit on every code below a split's greatest.
MAX_CATEGORY_CODE = 2**24 - 1
# Ranks swap their samples this many values at a time.
_VALUES_PER_EXCHANGE = 1 << 23
# Fewer are not worth a task of their own.
_VALUES_PER_TASK = 1 << 15
_MISSING_BIN = np.array([np.nan])


class Summary(NamedTuple):
    """What a device makes of one feature's sample."""

    low: float
    high: float
    not_zero: int
    has_missing: bool
    values: Array  # the edges or, with `counts`, the distinct values
    counts: Array | None


# Given a table, the rows of its sample and each feature's `max_bin` (0 to leave it uncut), a
# Summary of each feature; or None to leave the work to the host.
Surveyor = Callable[[FeatureSource, Array, Array], list[Summary] | None]


def find_bins(
    source: FeatureSource,
    targets: Targets,
    config: Config,
    comm: Communicator,
    surveyor: Surveyor | None = None,
) -> Bins:
    threads = thread_count(config.num_threads)
    chosen = _choose_rows(source.num_rows, targets, config, comm)
    finder = _BinFinder(source, config, _total(len(chosen), comm))
    if surveyor and comm.size == 1 and (found := surveyor(source, chosen, finder.plain_max_bins)):
        return finder.bins_from_summaries(found)
    pieces = sample_features(source, chosen, threads)
    sizes = comm.allreduce(sample_sizes(pieces, 0, len(source.schema.features)), SUM)
    found_by_range = []
    for first, stop in _ranges(sizes, 0, _VALUES_PER_EXCHANGE):
        shared = share(pieces, first, stop, comm)
        per_task = max(_VALUES_PER_TASK, int(sizes[first:stop].sum()) // (8 * threads))
        tasks = _ranges(sizes[first:stop], first, per_task)
        found_by_range += finder.cut_ranges(shared, tasks, threads)
    return finder.bins(np.concatenate(found_by_range))


def _ranges(sizes: Array, first: int, budget: int) -> list[tuple[int, int]]:
    """The features from `first` on, in ranges of about `budget` values."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // budget)) + first + 1
    return list(pairwise([first, *cuts.tolist(), first + len(sizes)]))


def _total(count: int, comm: Communicator) -> int:
    return int(comm.allreduce(np.array([count], np.int64), SUM)[0])


def _choose_rows(num_rows: int, targets: Targets, config: Config, comm: Communicator) -> Array:
    keep = np.ones(num_rows, bool) if targets.weight is None else targets.weight > 0
    candidates = _total(int(np.count_nonzero(keep)), comm)
    if candidates == 0:
        raise DataError("The training data has no rows, or none with a weight above zero.")
    if candidates > config.bin_construct_sample_cnt:
        draws, keys = stream(config.data_random_seed, "bins"), row_keys(targets, comm)
        chance = config.bin_construct_sample_cnt / candidates

        def draw(start: int, stop: int) -> None:
            keep[start:stop] &= uniforms(draws, keys[start:stop]) < chance

        run_ranges(draw, num_rows, thread_count(config.num_threads))
    return np.flatnonzero(keep)


class _BinFinder:
    """A plain feature is numeric and has no forced edges. A kernel cuts many of those at once."""

    def __init__(self, source: FeatureSource, config: Config, sample_size: int) -> None:
        self._features, self._config = source.schema.features, config
        count = len(self._features)
        self._categorical = np.array([each.is_categorical for each in self._features], bool)
        self._max_bins = _max_bins(config, count)
        self._forced = read_forced_edges(config.forcedbins_filename, count)
        self.plain_max_bins = np.where(self._categorical, 0, self._max_bins)
        self.plain_max_bins[list(self._forced)] = 0
        self._settings = Settings(
            self.plain_max_bins,
            self._categorical,
            sample_size,
            config.min_data_in_bin,
            config.use_missing,
            config.zero_as_missing and config.use_missing,
        )
        self._cuts = Cuts(np.zeros((count, 2)), np.zeros(count), np.zeros(count, bool))

    def cut_ranges(
        self, pieces: list[Sample], ranges: list[tuple[int, int]], threads: int
    ) -> list[Array]:
        """For each range, its features' values as `Bins` holds them."""
        return run_tasks(lambda i: self._cut_range(join(pieces, *ranges[i])), len(ranges), threads)

    def _cut_range(self, sample: Sample) -> Array:
        ordered, found = sort_features(sample.starts, sample.values), []
        first, longest = sample.first, int(np.diff(sample.starts).max())
        values, counts = np.empty(longest + 1), np.empty(longest + 1, np.int64)
        edges = np.empty(len(ordered) + 2 * len(sample.starts))
        while first < sample.stop:
            starts = sample.starts[first - sample.first :]
            first, written, distinct = cut_features(
                ordered, starts, first, self._settings, self._cuts, (values, counts), edges
            )
            found.append(edges[:written].copy())
            if first < sample.stop:
                found += [self._cut(first, values[:distinct], counts[:distinct]), _MISSING_BIN]
                first += 1
        return np.concatenate(found)

    def bins_from_summaries(self, summaries: list[Summary]) -> Bins:
        cuts, found = self._cuts, []
        for feature, (low, high, not_zero, missing, values, counts) in enumerate(summaries):
            cuts.ranges[feature], cuts.has_missing[feature] = (low, high), missing
            cuts.density[feature] = not_zero / max(self._settings.sample_size, 1)
            found += [
                values if counts is None else self._cut(feature, values, counts),
                _MISSING_BIN,
            ]
        return self.bins(np.concatenate(found))

    def _cut(self, feature: int, values: Array, counts: Array) -> Array:
        """The categories or edges of a feature that is not plain."""
        if self._categorical[feature]:
            return self._categories(feature, values, counts)
        max_bins = int(self._max_bins[feature])
        max_bins -= bool(self._cuts.has_missing[feature] or self._settings.zero_as_missing)
        forced = self._forced[feature]
        return edges_around(forced, values, counts, max_bins, self._config.min_data_in_bin)

    def _categories(self, feature: int, codes: Array, counts: Array) -> Array:
        codes, counts = codes[codes >= 0], counts[codes >= 0]
        unfit = codes[(codes != np.floor(codes)) | (codes > MAX_CATEGORY_CODE)]
        if len(unfit):
            raise DataError(
                f"Categorical column {self._features[feature].name!r} holds {unfit[0]:.15g}, but "
                f"category codes are whole numbers up to {MAX_CATEGORY_CODE:,}. Pass a frame in "
                "which the column has a categorical or string type, or leave it numeric."
            )
        limits = self._max_bins[feature], self._config.min_data_in_bin
        return common_categories(codes, counts, *limits)

    def bins(self, values: Array) -> Bins:
        if len(values) > MAX_TOTAL_BINS:
            raise DataError(
                f"The features need {len(values):,} bins and the limit is {MAX_TOTAL_BINS:,}. "
                "Lower max_bin."
            )
        offsets = np.concatenate([[0], np.flatnonzero(np.isnan(values)) + 1]).astype(np.int64)
        rules = self._settings.use_missing, self._settings.zero_as_missing
        return Bins(
            offsets, values, self._categorical, self._cuts.ranges, self._cuts.density, *rules
        )


def _max_bins(config: Config, num_features: int) -> Array:
    max_bins = config.max_bin_by_feature or (config.max_bin,)
    if config.max_bin_by_feature and len(max_bins) != num_features:
        raise ParameterError(
            f"max_bin_by_feature has {len(max_bins)} values for {num_features} features."
        )
    if not 2 <= min(max_bins) <= max(max_bins) <= MAX_VALUE_BINS:
        raise ParameterError(
            f"max_bin and max_bin_by_feature must be from 2 to {MAX_VALUE_BINS:,}; "
            f"got {min(max_bins) if min(max_bins) < 2 else max(max_bins)}."
        )
    return np.full(num_features, max_bins, np.int64)
