"""Target statistics: each category's mean label, without letting a row see its own.

A hash of each row's key puts it in one of a few blocks, and the row is trained on the means of the
other blocks. Sums are of integers, so they are the same however the rows are ordered or shared.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.comm import MAX, SUM, Communicator
from hornbeam.data.targets import Targets
from hornbeam.features.stage import ColumnReader
from hornbeam.features.statistics import Lookup, StatisticsStage, keys_of
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array

_BLOCKS = 10
# A category's mean is pulled towards that of all rows, as if by this many rows.
_PRIOR_ROWS = 5.0
# With more classes or targets than this, the first or the commonest get statistics.
_MOST_COLUMNS = 8
# A label is far from 0 if it is over this many times its range.
_FAR = 256


class Group(NamedTuple):
    """The categories whose combinations get statistics: of the label, or else of `number`."""

    positions: tuple[int, ...]
    number: int | None = None


@dataclass(frozen=True)
class Outcomes:
    """What statistics are taken of: numbers that stand for the label, whatever its kind."""

    values: Array  # (rows, columns), with NaN where unknown
    names: tuple[str, ...]
    weight: Array | None
    keys: Array  # rows of one key stay in one block

    def take(self, rows: Array) -> "Outcomes":
        weight = None if self.weight is None else self.weight[rows]
        return Outcomes(self.values[rows], self.names, weight, self.keys[rows])


def outcomes_of(targets: Targets, num_classes: int, keys: Array, comm: Communicator) -> Outcomes:
    """`num_classes` is more than 2 if the labels number that many classes."""
    label = targets.label
    if num_classes > 2:
        counts = np.array([np.count_nonzero(label == number) for number in range(num_classes)])
        chosen = np.sort(np.argsort(-comm.allreduce(counts, SUM), kind="stable")[:_MOST_COLUMNS])
        values = (label[:, np.newaxis] == chosen).astype(np.float64)
        names = tuple(f"share_{number}" for number in chosen)
    else:
        values = label[:, :_MOST_COLUMNS] if label.ndim == 2 else label[:, np.newaxis]
        names = (
            tuple(f"mean_{at}" for at in range(values.shape[1])) if label.ndim == 2 else ("mean",)
        )
    values = np.where(np.isfinite(values), values, np.nan)
    counted = values if targets.weight is None else values[targets.weight > 0]
    return Outcomes(values - _offsets(counted, comm), names, targets.weight, keys)


def _offsets(values: Array, comm: Communicator) -> Array:
    """The least of each column that lies so far from 0 that float32 would blur its means; or 0."""
    own = np.fmax.reduce(np.stack([values, -values]), axis=1, initial=-np.inf)
    highest, minus_lowest = comm.allreduce(own, MAX)
    is_far = np.abs(highest / _FAR) > np.abs(highest + minus_lowest)
    offsets: Array = np.where(is_far, -minus_lowest, 0.0)
    return offsets


@dataclass(frozen=True)
class StatisticsRecipe:
    groups: tuple[Group, ...]

    @staticmethod
    def of(stage: StatisticsStage) -> "StatisticsRecipe":
        return StatisticsRecipe(tuple(Group(x.positions, x.subtracted_from) for x in stage.lookups))

    def fit(
        self, read: ColumnReader, outcomes: Outcomes, comm: Communicator
    ) -> tuple[StatisticsStage, list[Array]]:
        """The stage, and the columns to train on, which are not what the stage gives these rows."""
        draws = uniforms(stream(0, "target statistics"), outcomes.keys)
        blocks = (draws * _BLOCKS).astype(np.int64)
        weight = np.ones(len(blocks)) if outcomes.weight is None else outcomes.weight
        labels = [_Terms(column, weight, comm) for column in outcomes.values.T]
        lookups, columns = [], []
        for group in self.groups:
            own = keys_of([read(position) for position in group.positions])
            keys = np.unique(np.concatenate(comm.allgather(np.unique(own))))
            places = keys.searchsorted(own)
            if group.number is None:
                tables, views = _label_statistics(
                    labels, weight > 0, places, blocks, len(keys), comm
                )
                names = (*outcomes.names, "count")
                lookup = Lookup(group.positions, names, keys, _as_table(tables))
            else:
                terms = _Terms(read(group.number), weight, comm)
                table = terms.means(*terms.sums(places, len(keys) + 1, comm))
                lookup = Lookup(group.positions, ("mean",), keys, _as_table([table]), group.number)
                views = lookup.columns(read)
            lookups.append(lookup)
            columns += views
        return StatisticsStage(tuple(lookups)), columns


def _as_table(columns: Sequence[Array]) -> Array:
    return _narrowed(np.column_stack(columns))


def _narrowed(values: Array) -> Array:
    largest = float(np.finfo(np.float32).max)
    narrowed: Array = np.clip(values, -largest, largest).astype(np.float32)
    return narrowed


def _label_statistics(
    labels: Sequence["_Terms"],
    counts_row: Array,
    places: Array,
    blocks: Array,
    size: int,
    comm: Communicator,
) -> tuple[list[Array], list[Array]]:
    """For each outcome and then the count: its value for each key, and for each training row."""
    tables, views, cells = [], [], places * _BLOCKS + blocks
    for terms in labels:
        by_cell = terms.sums(cells, (size + 1) * _BLOCKS, comm)
        by_key = by_cell.reshape(2, size + 1, _BLOCKS).sum(axis=2)
        tables.append(terms.means(*by_key))
        others = by_key[:, places] - by_cell[:, cells]
        views.append(_narrowed(terms.means(*others)).astype(np.float64))
    # A new row is not among the rows counted, so a training row does not count itself either.
    counts = comm.allreduce(np.bincount(places[counts_row], minlength=size + 1), SUM)
    return [*tables, counts], [*views, (counts[places] - counts_row).astype(np.float64)]


class _Terms:
    """Weighted values as whole numbers, so small that float64 adds all of them exactly."""

    def __init__(self, values: Array, weight: Array, comm: Communicator) -> None:
        weight = np.where(np.isfinite(values), weight, 0.0)
        values = np.where(weight > 0, values, 0.0)
        rows = int(comm.allreduce(np.int64(np.count_nonzero(weight)), SUM))
        peaks = comm.allreduce(
            np.array([weight.max(initial=0), np.abs(values).max(initial=0)]), MAX
        )
        weight_exponent, self._exponent = (math.frexp(peak)[1] for peak in peaks.tolist())
        weight = np.ldexp(weight, 52 - rows.bit_length() - weight_exponent)
        self._terms = np.rint([weight * np.ldexp(values, -self._exponent), weight])
        total, total_weight = comm.allreduce(self._terms.sum(axis=1), SUM).tolist()
        self._prior_weight = _PRIOR_ROWS * total_weight / rows if rows else 1.0
        self._prior = total / total_weight * self._prior_weight if total_weight else 0.0

    def sums(self, places: Array, size: int, comm: Communicator) -> Array:
        """The sum of the values, and that of the weights, at each place."""
        sums = np.array([np.bincount(places, terms, size) for terms in self._terms], np.float64)
        return comm.allreduce(sums, SUM)

    def means(self, sums: Array, weights: Array) -> Array:
        means: Array = np.ldexp(
            (sums + self._prior) / (weights + self._prior_weight), self._exponent
        )
        return means
