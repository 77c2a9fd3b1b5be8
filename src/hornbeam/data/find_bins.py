"""Choosing a table's bins from a sample that is the same however the rows are divided."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.comm import SUM, Communicator
from hornbeam.data.bins import MAX_TOTAL_BINS, MAX_VALUE_BINS, Bins
from hornbeam.data.edges import common_categories, count_values, cut_evenly
from hornbeam.data.sample import sample_features
from hornbeam.data.sorting import sorted_floats
from hornbeam.data.targets import Targets, row_keys
from hornbeam.errors import DataError, ParameterError
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges, thread_count

# The model file spends one bit on every code below a split's greatest.
MAX_CATEGORY_CODE = 2**24 - 1
# Ranks swap their samples this many values at a time.
_VALUES_PER_EXCHANGE = 1 << 23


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
    if surveyor and comm.size == 1 and (found := surveyor(source, chosen, finder.plain_max_bins())):
        finder.add_summaries(found)
        return finder.bins()
    samples = sample_features(source, chosen, threads)
    sizes = np.array([sum(map(len, pieces)) for pieces in samples], np.int64)
    sizes = comm.allreduce(sizes, SUM)
    exchange = np.cumsum(sizes) // _VALUES_PER_EXCHANGE
    for features in np.split(np.arange(len(samples)), np.flatnonzero(np.diff(exchange)) + 1):
        group = _share([samples[feature] for feature in features], comm)
        # Short samples are all Python's work, which threads only slow down.
        busy = sizes[features].sum() > 5000 * len(features)
        finder.add_all(features.tolist(), group, threads if busy else 1)
    return finder.bins()


def _total(count: int, comm: Communicator) -> int:
    return int(comm.allreduce(np.array([count], np.int64), SUM)[0])


def _choose_rows(num_rows: int, targets: Targets, config: Config, comm: Communicator) -> Array:
    keep = np.ones(num_rows, bool) if targets.weight is None else targets.weight > 0
    candidates = _total(int(np.count_nonzero(keep)), comm)
    if candidates == 0:
        raise DataError("The training data has no rows, or none with a weight above zero.")
    if candidates > config.bin_construct_sample_cnt:
        draws, keys = stream(config.data_random_seed, "bins"), row_keys(targets, comm)
        share = config.bin_construct_sample_cnt / candidates

        def draw(start: int, stop: int) -> None:
            keep[start:stop] &= uniforms(draws, keys[start:stop]) < share

        run_ranges(draw, num_rows, thread_count(config.num_threads))
    return np.flatnonzero(keep)


def _share(samples: list[list[Array]], comm: Communicator) -> list[list[Array]]:
    if comm.size == 1:
        return samples
    lengths = comm.allgather(np.array([sum(map(len, pieces)) for pieces in samples], np.int64))
    mine = [piece for pieces in samples for piece in pieces]
    values = comm.allgather(np.concatenate([np.empty(0), *mine], dtype=np.float64))
    by_rank = [np.split(v, np.cumsum(n)[:-1]) for v, n in zip(values, lengths, strict=True)]
    return [list(pieces) for pieces in zip(*by_rank, strict=True)]


class _BinFinder:
    def __init__(self, source: FeatureSource, config: Config, sample_size: int) -> None:
        self._features = source.schema.features
        self._config = config
        self._sample_size = sample_size
        self._zero_as_missing = config.zero_as_missing and config.use_missing
        count = len(self._features)
        self._max_bins = _max_bins(config, count)
        self._forced = _forced_edges(config.forcedbins_filename, count)
        self._found: list[Array] = [np.empty(0)] * count
        self._ranges = np.zeros((count, 2))
        self._density = np.zeros(count)

    def add_all(self, features: list[int], samples: list[list[Array]], threads: int) -> None:
        def add_range(start: int, stop: int) -> None:
            scratch = np.empty(self._sample_size + 1), np.empty(self._sample_size + 1, np.int64)
            for index in range(start, stop):
                self._add(features[index], samples[index], *scratch)

        run_ranges(add_range, len(features), threads, grain=1)

    def _add(self, feature: int, pieces: list[Array], values: Array, counts: Array) -> None:
        ordered = sorted_floats(pieces)
        known = int(ordered.searchsorted(np.nan))
        missing, zeros = len(ordered) - known, self._sample_size - len(ordered)
        categorical = self._features[feature].is_categorical
        if not (categorical or self._config.use_missing):
            missing, zeros = 0, zeros + missing
        keep_zero = categorical or not self._zero_as_missing
        size = count_values(ordered[:known], zeros, keep_zero, values, counts)
        values, counts = values[:size], counts[:size]
        if size:
            self._ranges[feature] = values[0], values[-1]
        stored_zeros = ordered.searchsorted(0.0, "right") - ordered.searchsorted(0.0)
        self._density[feature] = (len(ordered) - stored_zeros) / max(self._sample_size, 1)
        self._found[feature] = self._cut(feature, values, counts, missing > 0)

    def plain_max_bins(self) -> Array:
        """Each feature's `max_bin`, or 0 if there is more to its bins than `cut_evenly`."""
        plain = [
            not f.is_categorical and i not in self._forced for i, f in enumerate(self._features)
        ]
        return np.where(plain, self._max_bins, 0)

    def add_summaries(self, summaries: list[Summary]) -> None:
        for feature, (low, high, not_zero, missing, values, counts) in enumerate(summaries):
            self._ranges[feature] = low, high
            self._density[feature] = not_zero / max(self._sample_size, 1)
            self._found[feature] = (
                values if counts is None else self._cut(feature, values, counts, missing)
            )

    def _cut(self, feature: int, values: Array, counts: Array, has_missing: bool) -> Array:
        if self._features[feature].is_categorical:
            return self._categories(feature, values, counts)
        return self._edges(feature, values, counts, has_missing)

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

    def _edges(self, feature: int, values: Array, counts: Array, has_missing: bool) -> Array:
        max_bins = self._max_bins[feature] - (has_missing or self._zero_as_missing)
        forced = self._forced.get(feature, [])[: max_bins - 1]
        edges = np.empty(min(max_bins, len(values)) + 1)
        min_rows = self._config.min_data_in_bin
        size = cut_evenly(values, counts, max_bins - len(forced), min_rows, edges)
        return np.union1d(edges[:size], forced) if forced else edges[:size]

    def bins(self) -> Bins:
        offsets = np.cumsum([0] + [len(found) + 1 for found in self._found], dtype=np.int64)
        if offsets[-1] > MAX_TOTAL_BINS:
            raise DataError(
                f"The features need {offsets[-1]:,} bins and the limit is {MAX_TOTAL_BINS:,}. "
                "Lower max_bin."
            )
        missing_bin = np.array([np.nan])
        return Bins(
            offsets,
            np.concatenate([piece for found in self._found for piece in (found, missing_bin)]),
            np.array([feature.is_categorical for feature in self._features], bool),
            self._ranges,
            self._density,
            self._config.use_missing,
            self._zero_as_missing,
        )


def _max_bins(config: Config, num_features: int) -> list[int]:
    max_bins = list(config.max_bin_by_feature) or [config.max_bin] * num_features
    if len(max_bins) != num_features:
        raise ParameterError(
            f"max_bin_by_feature has {len(max_bins)} values for {num_features} features."
        )
    if not 2 <= min(max_bins) <= max(max_bins) <= MAX_VALUE_BINS:
        raise ParameterError(
            f"max_bin and max_bin_by_feature must be from 2 to {MAX_VALUE_BINS:,}; "
            f"got {min(max_bins) if min(max_bins) < 2 else max(max_bins)}."
        )
    return max_bins


def _forced_edges(path: str, num_features: int) -> dict[int, list[float]]:
    if not path:
        return {}
    try:
        forced = {
            int(entry["feature"]): sorted({float(edge) for edge in entry["bin_upper_bound"]})
            for entry in json.loads(Path(path).read_bytes())
        }
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ParameterError(
            f"forcedbins_filename={path!r} must be a JSON file like "
            f'[{{"feature": 0, "bin_upper_bound": [0.5]}}]: {error!r}'
        ) from error
    for feature, edges in forced.items():
        if not 0 <= feature < num_features or not np.isfinite(edges).all():
            raise ParameterError(
                f"{path} gives feature {feature} the edges {edges}; features are numbered from 0 "
                f"to {num_features - 1}, and edges are finite."
            )
    return forced
