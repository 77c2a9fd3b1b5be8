"""Accelerated failure time: the logarithm of the time is the score plus noise of a known kind."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbeam.boosting.objectives.base import Objective
from hornbeam.boosting.objectives.durations import Durations, read_durations, require_events
from hornbeam.boosting.statistics.sums import exact_mean, exact_sum
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.params.config import as_text
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.pool import run_ranges
from hornbeam.runtime.portable_math import exp, log, log_of
from hornbeam.tasks.distributions import (
    DISTRIBUTIONS,
    EXTREME,
    LOG_SQRT_TWO_PI,
    NORMAL,
    log_between,
    log_density,
    normal_hazard,
    normal_log_survival,
)

# A narrower interval, in units of the scale, is a point: its probability would be mostly rounding.
_NARROW = 1e-5
# A row further from its interval pulls as if it were this far, which keeps its gradient accurate.
_FURTHEST, _FURTHEST_EXTREME = 1000.0, 10.0
_NEWTON_STEPS, _CLOSE_ENOUGH = 12, 1e-3
_GRAIN = 1 << 13


class LogTimes(NamedTuple):
    """The logarithms of each row's bounds, and the noise that is assumed of them."""

    lower: Array
    upper: Array
    distribution: int
    scale: float
    is_usual: bool  # normal noise and a label of (time, event), for which there are vector loops

    @staticmethod
    def of(durations: Durations, config: Config) -> "LogTimes":
        noise = DISTRIBUTIONS.index(config.aft_distribution), float(config.aft_scale)
        is_usual = noise[0] == NORMAL and not durations.given_as_bounds
        return LogTimes(log_of(durations.lower), log_of(durations.upper), *noise, is_usual)


@inline
def _end_terms(z: Scalar, log_probability: Scalar, distribution: int) -> tuple[float, float]:
    """The density at one end of an interval and its slope, over the interval's probability."""
    if abs(z) == math.inf:
        return 0.0, 0.0
    logarithm, slope, _ = log_density(z, distribution)
    ratio = exp(logarithm - log_probability)
    return ratio, ratio * slope if ratio > 0.0 else 0.0


@kernel
def _fill_gradients(
    scores: Array, times: LogTimes, weight: Array, grad: Array, hess: Array, start: int, stop: int
) -> None:
    distribution, scale = times.distribution, times.scale
    highest = _FURTHEST_EXTREME if distribution == EXTREME else _FURTHEST
    for i in range(start, stop):
        lower, upper = (times.lower[i] - scores[i]) / scale, (times.upper[i] - scores[i]) / scale
        excess = max(lower - highest, 0.0) + min(upper + _FURTHEST, 0.0)
        lower, upper = lower - excess, upper - excess
        if upper - lower < _NARROW:
            _, slope, bend = log_density(0.5 * (lower + upper), distribution)
        else:
            log_probability = log_between(lower, upper, distribution)
            at_lower = _end_terms(lower, log_probability, distribution)
            at_upper = _end_terms(upper, log_probability, distribution)
            slope = at_upper[0] - at_lower[0]
            bend = at_upper[1] - at_lower[1] - slope * slope
        grad[i] = slope / scale * weight[i]
        hess[i] = max(-bend, 0.0) / (scale * scale) * weight[i]


@kernel
def _fill_usual_gradients(
    scores: Array, times: LogTimes, weight: Array, grad: Array, hess: Array, start: int, stop: int
) -> None:
    lower, upper, inverse = times.lower, times.upper, 1.0 / times.scale
    for i in range(np.uint64(start), np.uint64(stop)):
        z = min(max((lower[i] - scores[i]) * inverse, -_FURTHEST), _FURTHEST)
        hazard, is_event = normal_hazard(z), upper[i] < math.inf
        grad[i] = -(z if is_event else hazard) * inverse * weight[i]
        hess[i] = (1.0 if is_event else hazard * (hazard - z)) * inverse * inverse * weight[i]


@kernel
def _fill_usual_losses(scores: Array, times: LogTimes, start: int, out: Array) -> None:
    rows, constant = slice(start, start + len(out)), log(times.scale) + LOG_SQRT_TWO_PI
    lower, upper, own = times.lower[rows], times.upper[rows], scores[rows]
    for i in range(len(out)):
        z = (lower[i] - own[i]) / times.scale
        censored = -normal_log_survival(max(z, -_FURTHEST))
        out[i] = 0.5 * z * z + constant + lower[i] if upper[i] < math.inf else censored


def losses_of(scores: Array, times: LogTimes, start: int, stop: int) -> Array:
    """The negative log likelihood of each of a range of rows."""
    fill = _fill_usual_losses if times.is_usual else _fill_losses
    fill(scores, times, start, out := np.empty(stop - start))
    return out


@kernel
def _fill_losses(scores: Array, times: LogTimes, start: int, out: Array) -> None:
    distribution, scale = times.distribution, times.scale
    for i in range(start, start + len(out)):
        lower, upper = (times.lower[i] - scores[i]) / scale, (times.upper[i] - scores[i]) / scale
        if upper - lower < _NARROW:
            width = (times.upper[i] - times.lower[i]) / scale
            measure = log(width) if width > 0.0 else -log(scale) - times.lower[i]
            out[i - start] = -log_density(0.5 * (lower + upper), distribution)[0] - measure
        else:
            out[i - start] = -log_between(lower, upper, distribution)


class AcceleratedFailureTime(Objective):
    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        durations = read_durations(targets.label, True, comm)
        require_events(durations, targets, "objective aft", comm)
        self._times = LogTimes.of(durations, config)
        self._weight = np.ones(targets.num_rows) if self.weight is None else self.weight
        scale = as_text(float(config.aft_scale))
        self.model_text += f" aft_distribution:{config.aft_distribution} aft_scale:{scale}"

    def start_scores(self) -> Array:
        """Newton's method, from the mean of the rows' last known times."""
        lower, upper, scale = self._times.lower, self._times.upper, self._times.scale
        last = np.where(upper < math.inf, upper, lower)
        known = np.isfinite(last)
        start = exact_mean(np.where(known, last, 0.0), self._weight * known, self.comm)
        scores, grad, hess = np.empty((3, 1, len(last)))
        for _ in range(_NEWTON_STEPS):
            scores.fill(start)
            self.gradients(scores, grad, hess, 0, 1)
            step = exact_sum(grad[0], self.comm) / exact_sum(hess[0], self.comm)
            if not abs(step) > _CLOSE_ENOUGH * scale:
                break
            start -= max(-2 * scale, min(step, 2 * scale))
        return np.array([start])

    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        fill = _fill_usual_gradients if self._times.is_usual else _fill_gradients
        arrays = scores[0], self._times, self._weight, grad[0], hess[0]
        run_ranges(partial(fill, *arrays), len(self._weight), threads, _GRAIN)
