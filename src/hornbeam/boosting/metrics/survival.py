"""Metrics of times to an event, some of which are censored."""

from functools import partial

import numpy as np

from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.objectives.aft import LogTimes, losses_of
from hornbeam.boosting.objectives.cox import RiskSets
from hornbeam.boosting.objectives.durations import read_durations, require_events
from hornbeam.boosting.statistics.sums import exact_sum, sum_terms, total_weight
from hornbeam.comm import Communicator, single
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, inline, kernel


class CoxLoss(Metric):
    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._risk_sets = RiskSets(config, targets, comm)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        return [self._risk_sets.mean_loss(raw_scores[0])]


class AftLoss(Metric):
    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._times = LogTimes.of(read_durations(self.label, True, comm), config)
        self._total_weight = total_weight(self.weight, len(self.label), comm)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        terms = partial(losses_of, raw_scores[0], self._times)
        total = sum_terms(terms, len(self.label), self.weight, self.comm, threads, 1 << 13)
        return [total / self._total_weight]


@inline
def _units_below(fenwick: Array, place: int) -> int:
    total = 0
    while place > 0:
        total += fenwick[place]
        place &= place - 1
    return total


@kernel
def _count_pairs(
    places: Array,
    units: Array,
    survivors: Array,
    ended: Array,
    outlived_by: Array,
    fenwick: Array,
    out: Array,
) -> None:
    """For each row of `ended`, the units of those who outlive it and have a lower risk.

    They are the first `outlived_by` of `survivors`. Equal risks, which share a place, count half.
    """
    added = 0
    for i in range(len(ended)):
        while added < outlived_by[i]:
            place, share = places[survivors[added]] + 1, units[survivors[added]]
            while place < len(fenwick):
                fenwick[place] += share
                place += place & -place
            added += 1
        place = places[ended[i]]
        out[i] = 0.5 * (_units_below(fenwick, place) + _units_below(fenwick, place + 1))


class Concordance(Metric):
    """Harrell's index: of the pairs whose order is known, the share that the scores order rightly.

    A pair weighs the product of its rows' weights. A row censored at the time of an event outlives
    it. Every rank gathers all rows, whose weights become whole numbers so that sums are exact.
    """

    higher_is_better = True

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        is_time = config.objective == "aft"
        self._sign = -1.0 if is_time else 1.0
        durations = read_durations(self.label, is_time, comm)
        require_events(durations, targets, f"metric {name}", comm)
        weight = np.ones(len(self.label)) if self.weight is None else self.weight
        exponent = np.frexp(float(exact_sum(weight, comm)))[1]
        self._units = np.rint(np.ldexp(self._gather(weight), 60 - exponent)).astype(np.int64)
        lower, upper = self._gather(durations.lower), self._gather(durations.upper)
        # Times as even numbers, with the odd number after a time for "later than that".
        steps = 2 * np.unique(np.concatenate([lower, upper]), return_inverse=True)[1]
        earliest, latest = steps[: len(lower)] + (lower < upper), steps[len(lower) :]
        self._survivors = np.argsort(-earliest)
        ended = np.flatnonzero(upper < np.inf)
        self._ended = ended[np.argsort(-latest[ended])]
        self._outlived_by = np.searchsorted(-earliest[self._survivors], -latest[self._ended])
        running = np.append(0, np.cumsum(self._units[self._survivors]))
        self._ended_units = self._units[self._ended].astype(np.float64)
        self._pairs = exact_sum(running[self._outlived_by], single(), self._ended_units)

    def _gather(self, values: Array) -> Array:
        return np.concatenate(self.comm.allgather(values))

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        if not self._pairs.units:
            return [0.5]
        risks, places = np.unique(self._gather(self._sign * raw_scores[0]), return_inverse=True)
        fenwick, right = np.zeros(len(risks) + 1, np.int64), np.empty(len(self._ended))
        pairs = self._survivors, self._ended, self._outlived_by
        _count_pairs(places, self._units, *pairs, fenwick, right)
        return [exact_sum(right, single(), self._ended_units) / self._pairs]
