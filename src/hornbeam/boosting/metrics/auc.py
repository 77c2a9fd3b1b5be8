"""Metrics of how well scores separate two classes: AUC, average precision and AUC-mu.

Each class is sorted by itself, and one merge finds the weight of negatives below each positive.
Ranks first trade rows so that each holds one range of scores. Weights are whole numbers of about
2^-60 of the total, which makes every running sum exact.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.objectives.labels import require_classes
from hornbeam.boosting.statistics.sums import Terms, Total, sum_terms, total_weight
from hornbeam.comm import LOR, SUM, Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_tasks

_SAMPLES_PER_RANK = 64


@kernel
def _count_lower(scores: Array, others: Array, start: int, below: Array, up_to: Array) -> None:
    """How many of `others` are below each score, and at or below it. Both are sorted."""
    j = k = np.uint64(start)
    end, one = np.uint64(len(others)), np.uint64(1)
    for i in range(len(scores)):
        while j < end and others[j] < scores[i]:
            j += one
        k = max(j, k)
        while k < end and others[k] == scores[i]:
            k += one
        below[i], up_to[i] = j, k


@dataclass
class _Side:
    """This rank's part of one class, sorted by score."""

    scores: Array
    units: Array | None  # None: every row weighs one unit
    running: Array | None = None  # the units before each row
    on_lower_ranks: int = 0

    @classmethod
    def sort(cls, scores: Array, units: Array | None) -> "_Side":
        if units is None:
            scores.sort()
            return cls(scores, None)
        order = scores.argsort()
        units, running = units.take(order), np.zeros(len(units) + 1, np.int64)
        units.cumsum(out=running[1:])
        return cls(scores.take(order), units, running)

    def trade(self, borders: Array, comm: Communicator) -> "_Side":
        """The rows of all ranks whose scores lie in this rank's range."""
        cuts = self.scores.searchsorted(borders)

        def swap(values: Array) -> Array:
            return np.concatenate(comm.alltoall(np.split(values, cuts)))

        side = _Side.sort(swap(self.scores), None if self.units is None else swap(self.units))
        held = len(side.scores) if side.running is None else int(side.running[-1])
        side.on_lower_ranks = sum(comm.allgather_json(held)[: comm.rank])
        return side

    def units_lower(self, scores: Array) -> Array:
        """The units of all ranks below each of the sorted `scores`, and at or below: (2, n)."""
        counts = np.empty((2, len(scores)), np.int64)
        start = int(self.scores.searchsorted(scores[0]))
        _count_lower(scores, self.scores, start, counts[0], counts[1])
        units = counts if self.running is None else self.running.take(counts)
        return units + self.on_lower_ranks if self.on_lower_ranks else units


class _Class:
    """The rows of one class that have weight."""

    def __init__(self, member: Array, weight: Array | None, comm: Communicator, scale: int | None):
        self.rows = np.flatnonzero(member if weight is None else member & (weight > 0))
        self.units, held = None, len(self.rows)
        if scale is not None:
            own = np.ones(held) if weight is None else weight[self.rows]
            self.units = np.maximum(np.rint(np.ldexp(own, scale)), 1).astype(np.int64)
            held = int(self.units.sum())
        self.total, self.count = comm.allreduce(np.array([held, len(self.rows)]), SUM).tolist()


class _SeparationMetric(Metric):
    higher_is_better = True

    def _make_class(self, member: Array, within: Array | None = None) -> _Class:
        """Units are a share of the weight of the rows `within`, by default the class itself."""
        scale = None
        if self.comm.allreduce(np.array(self.weight is not None), LOR):
            within = member if within is None else within
            weight = None if self.weight is None else self.weight[within]
            total = total_weight(weight, int(np.count_nonzero(within)), self.comm)
            scale = 60 - math.frexp(float(total))[1]
        return _Class(member, self.weight, self.comm, scale)

    def _sort(self, classes: list[_Class], scores: list[Array], threads: int) -> list[_Side] | None:
        """The classes in score order, given their rows' scores to keep. None if any is NaN."""
        comm = self.comm
        threads = threads if min(map(len, scores)) > 1 << 13 else 1
        sides = run_tasks(lambda i: _Side.sort(scores[i], classes[i].units), 2, threads)
        broken = any(len(side.scores) and math.isnan(side.scores[-1]) for side in sides)
        if comm.size == 1:
            return None if broken else sides
        if comm.allreduce(np.array(broken), LOR):
            return None
        # Any borders give the same result; these share the rows out about evenly.
        stride = max(sum(c.count for c in classes) // (_SAMPLES_PER_RANK * comm.size), 1)
        own = np.concatenate([side.scores[::stride] for side in sides])
        sample = np.sort(np.concatenate(comm.allgather(own)))
        borders = sample[np.arange(1, comm.size) * len(sample) // comm.size]
        return [side.trade(borders, comm) for side in sides]

    def _area(self, classes: list[_Class], scores: list[Array], threads: int) -> float:
        """The chance that a row of the first class outscores one of the second; a tie is half."""
        sides = self._sort(classes, scores, threads)
        if sides is None:
            return math.nan
        positives, negatives = sides

        def terms(start: int, stop: int) -> Array:
            below, up_to = negatives.units_lower(positives.scores[start:stop])
            twice_beaten: Array = (below + up_to).astype(np.float64)
            return twice_beaten

        wins = self._sum_over(positives, terms, threads)
        return wins / Total.of_integer(2 * classes[0].total * classes[1].total)

    def _sum_over(self, side: _Side, terms: Terms, threads: int) -> Total:
        weight = None if side.units is None else side.units.astype(np.float64)
        return sum_terms(terms, len(side.scores), weight, self.comm, threads)


class Auc(_SeparationMetric):
    """A label above 0 is positive. With only one class the value is 1, as in LightGBM."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._classes = [self._make_class(self.label > 0), self._make_class(self.label <= 0)]

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        if not all(c.count for c in self._classes):
            return [1.0]
        scores = [raw_scores[0].take(c.rows) for c in self._classes]
        return [self._area(self._classes, scores, threads)]


class AveragePrecision(_SeparationMetric):
    """The mean, over the positives, of the precision among the rows that score at least as high."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        positive, everything = self.label > 0, np.ones(len(self.label), bool)
        self._classes = [self._make_class(member, everything) for member in (positive, ~positive)]

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        if not all(c.count for c in self._classes):
            return [1.0]
        scores = [raw_scores[0].take(c.rows) for c in self._classes]
        sides = self._sort(self._classes, scores, threads)
        if sides is None:
            return [math.nan]

        def terms(start: int, stop: int) -> Array:
            right, wrong = (
                c.total - side.units_lower(sides[0].scores[start:stop])[0]
                for c, side in zip(self._classes, sides, strict=True)
            )
            precision: Array = right / (right + wrong)
            return precision

        return [self._sum_over(sides[0], terms, threads) / Total.of_integer(self._classes[0].total)]


class AucMu(_SeparationMetric):
    """The mean AUC over the pairs of classes that are present (Kleiman and Page, 2019)."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        count = config.num_class
        require_classes(self.label, count, f"metric {name}", comm)
        self._classes = [self._make_class(self.label == k) for k in range(count)]
        self._costs = np.ones((count, count))
        if config.auc_mu_weights:
            self._costs = np.array(config.auc_mu_weights, np.float64).reshape(count, count)
        np.fill_diagonal(self._costs, 0.0)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        present = [k for k, c in enumerate(self._classes) if c.count]
        own_scores = [raw_scores.take(c.rows, axis=1) for c in self._classes]
        areas = []
        for i, j in itertools.combinations(present, 2):
            direction = self._costs[i] - self._costs[j]
            scores = [
                _project(own_scores[k], direction, direction[i] - direction[j]) for k in (i, j)
            ]
            areas.append(self._area([self._classes[i], self._classes[j]], scores, threads))
        return [math.fsum(areas) / len(areas) if areas else 1.0]


def _project(scores: Array, direction: Array, length: float) -> Array:
    """A matrix product, but with one fixed order of additions."""
    total = np.zeros(scores.shape[1])
    for k in np.flatnonzero(direction):
        total += direction[k] * scores[k]
    return length * total
