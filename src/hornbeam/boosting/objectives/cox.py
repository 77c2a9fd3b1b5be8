"""Cox's proportional hazards: the partial likelihood of the order in which the events came.

The rows at risk at a time may be on any rank. Each rank therefore sums its rows' risks by the last
event time that they reach, in integers, and all ranks go on from the same totals.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.boosting.objectives.base import Objective
from hornbeam.boosting.objectives.durations import read_durations, require_events
from hornbeam.boosting.statistics.sums import exact_sum
from hornbeam.comm import MAX, SUM, Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import exp, log, log_of
from hornbeam.tasks.survival import BaselineHazard

# Two limbs of this many values hold a term to 58 bits, with room for 2^33 terms.
_LIMB = 2.0**29
# A score further below the highest counts as this, so that the square of a risk is a float.
_LOWEST_SCORE = -250.0


@kernel
def _find_peaks(values: Array, groups: Array, peaks: Array) -> None:
    for i in range(len(values)):
        peaks[groups[i]] = max(peaks[groups[i]], values[i])


@kernel
def _add_shares(values: Array, groups: Array, peaks: Array, limbs: Array) -> None:
    for i in range(len(values)):
        group = groups[i]
        share = values[i] / peaks[group] * _LIMB if values[i] > 0.0 else 0.0
        high = np.int64(share)
        limbs[0, group] += high
        limbs[1, group] += np.int64((share - high) * _LIMB)


@kernel
def _join_limbs(limbs: Array, peaks: Array) -> None:
    for group in range(len(peaks)):
        peaks[group] *= (limbs[0, group] + limbs[1, group] / _LIMB) / _LIMB


@kernel
def _find_highest(scores: Array, weight: Array) -> float:
    highest = -np.inf
    for i in range(len(scores)):
        highest = max(highest, scores[i] if weight[i] > 0.0 else -np.inf)
    return highest


@kernel
def _fill_risks(scores: Array, peak: float, weight: Array, relative: Array, risk: Array) -> None:
    for i in range(len(scores)):
        relative[i] = own = min(max(scores[i] - peak, _LOWEST_SCORE), 0.0)
        risk[i] = exp(own) * weight[i]


def _sum_by_group(values: Array, groups: Array, count: int, comm: Communicator) -> Array:
    """Sums of values from 0 up, each on its own group's scale and the same in any order."""
    peaks, limbs = np.zeros(count), np.zeros((2, count), np.int64)
    _find_peaks(values, groups, peaks)
    peaks = comm.allreduce(peaks, MAX)
    _add_shares(values, groups, peaks, limbs)
    _join_limbs(comm.allreduce(limbs, SUM), peaks)
    return peaks


@kernel
def _integrate(
    risks: Array, events: Array, weights: Array, efron: bool, with_loss: bool, out: Array
) -> float:
    """Fill in each group's cumulative hazard and its curvature; return the denominators' loss.

    `risks` and `out[0]`, `out[1]` are (times + 1, 2), for those censored and for the events.
    By Efron's rule, tied events leave the risk set evenly while they happen.
    """
    at_risk = loss = 0.0
    for time in range(len(risks) - 1, 0, -1):
        at_risk += risks[time, 0]
        steps = events[time] if efron else 1
        weight = weights[time] / steps
        for step in range(steps):
            left = (steps - step) / steps
            inverse = 1.0 / (at_risk + left * risks[time, 1])
            hazard = weight * inverse
            out[0, time, 0] += hazard
            out[0, time, 1] += hazard * left
            out[1, time, 0] += hazard * inverse
            out[1, time, 1] += hazard * inverse * left * left
            if with_loss:
                loss -= weight * log(inverse)
        at_risk += risks[time, 1]
    for moment in range(2):
        for time in range(1, len(risks)):
            out[moment, time, 0] += out[moment, time - 1, 0]
            out[moment, time, 1] += out[moment, time - 1, 0]
    return loss


@kernel
def _fill_gradients(
    risk: Array, event_weight: Array, groups: Array, moments: Array, grad: Array, hess: Array
) -> None:
    for i in range(len(risk)):
        expected = risk[i] * moments[0, groups[i]]
        grad[i] = expected - event_weight[i]
        hess[i] = max(expected - risk[i] * (risk[i] * moments[1, groups[i]]), 0.0)


class _Hazards(NamedTuple):
    peak: float  # the highest score, which is taken off every score
    relative: Array  # those differences
    risk: Array  # each row's weight times the exponential of its difference
    moments: Array  # (2, groups), from `_integrate`
    loss: float


class RiskSets:
    """Who is at risk at each event time of all ranks. Every method is collective.

    A row's group is twice the number of event times that it reaches, plus 1 if it is an event.
    """

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        durations = read_durations(targets.label, False, comm)
        require_events(durations, targets, "objective cox", comm)
        self._comm, self._efron = comm, config.cox_ties == "efron"
        self._weight = np.ones(targets.num_rows) if targets.weight is None else targets.weight
        is_event = durations.observed & (self._weight > 0)
        self._event_weight = self._weight * is_event
        own_times = np.unique(durations.lower[is_event] + 0.0)
        self.times = np.unique(np.concatenate(comm.allgather(own_times)))
        reached, size = np.searchsorted(self.times, durations.lower, "right"), len(self.times) + 1
        self._groups = (2 * reached + is_event).astype(np.uint64)
        self._events = comm.allreduce(np.bincount(reached[is_event], minlength=size), SUM)
        self._event_weights = self._sums(self._event_weight)[:, 1].copy()
        self._total_event_weight = float(exact_sum(self._event_weight, comm))

    def _sums(self, values: Array) -> Array:
        count = 2 * len(self.times) + 2
        return _sum_by_group(values, self._groups, count, self._comm).reshape(-1, 2)

    def _hazards(self, scores: Array, with_loss: bool = False) -> _Hazards:
        peak = float(self._comm.allreduce(np.float64(_find_highest(scores, self._weight)), MAX))
        relative, risk = np.empty((2, len(scores)))
        _fill_risks(scores, peak, self._weight, relative, risk)
        moments = np.zeros((2, len(self.times) + 1, 2))
        events = self._events, self._event_weights
        loss = _integrate(self._sums(risk), *events, self._efron, with_loss, moments)
        return _Hazards(peak, relative, risk, moments.reshape(2, -1), loss)

    def gradients(self, scores: Array, grad: Array, hess: Array) -> None:
        hazards = self._hazards(scores)
        _fill_gradients(hazards.risk, self._event_weight, self._groups, hazards.moments, grad, hess)

    def mean_loss(self, scores: Array) -> float:
        """The negative partial log likelihood, for each unit of the events' weight."""
        hazards = self._hazards(scores, with_loss=True)
        own = float(exact_sum(hazards.relative, self._comm, self._event_weight))
        return (hazards.loss - own) / self._total_event_weight

    def baseline(self, scores: Array, rounds: int) -> BaselineHazard:
        """Breslow's estimate, with the same rule for ties, from the scores of `rounds` rounds."""
        hazards = self._hazards(scores)
        log_hazard = np.maximum.accumulate(log_of(hazards.moments[0, 2::2]) - hazards.peak)
        return BaselineHazard(rounds, self.times, log_hazard).thinned()


class Cox(Objective):
    """The score is the logarithm of a row's hazard, over that of the baseline."""

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self.risk_sets = RiskSets(config, targets, comm)

    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        self.risk_sets.gradients(scores[0], grad[0], hess[0])
