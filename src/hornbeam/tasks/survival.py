"""From a survival model's raw scores to the probability that the event has not yet come."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.errors import DataError, ModelFileError
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import exp_of, log_of
from hornbeam.tasks.distributions import DISTRIBUTIONS, replace_with_survival
from hornbeam.tasks.links import options_of

# Of more event times than this, a model keeps an evenly spread choice.
MOST_BASELINE_TIMES = 4096


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """A Cox model's cumulative hazard at a score of 0: a step at each event time of training."""

    rounds: int  # it fits the scores of exactly this many
    times: Array
    log_hazard: Array

    def thinned(self) -> "BaselineHazard":
        count = min(len(self.times), MOST_BASELINE_TIMES)
        kept = np.arange(count) * (len(self.times) - 1) // max(count - 1, 1)
        return BaselineHazard(self.rounds, self.times[kept], self.log_hazard[kept])

    def survival(self, scores: Array, times: Array) -> Array:
        steps = np.append(-math.inf, self.log_hazard)[np.searchsorted(self.times, times, "right")]
        return exp_of(-exp_of(scores[:, None] + steps))

    def to_json(self) -> dict[str, Any]:
        steps = {"times": self.times.tolist(), "log_hazard": self.log_hazard.tolist()}
        return {"rounds": self.rounds, **steps}

    @staticmethod
    def from_json(document: Any) -> "BaselineHazard":
        match document:
            case {"rounds": int(rounds), "times": list(times), "log_hazard": list(values)} if len(
                times
            ) == len(values) and all(type(each) is float for each in times + values):
                steps = np.array([times, values])
                if np.isfinite(steps).all() and (np.diff(steps) >= 0).all():
                    return BaselineHazard(rounds, *steps)
        raise ModelFileError("The stored baseline hazard is damaged.")


def aft_noise(objective: str) -> tuple[int, float]:
    """The distribution and scale in an `objective=` text. Raises ValueError if it has none."""
    options = options_of(objective)
    distribution, scale = options.get("aft_distribution"), float(options.get("aft_scale", 0))
    if distribution not in DISTRIBUTIONS or not 0 < scale < math.inf:
        raise ValueError("the objective aft needs an aft_distribution and a positive aft_scale")
    return DISTRIBUTIONS.index(distribution), scale


def aft_survival(objective: str, scores: Array, times: Array) -> Array:
    distribution, scale = aft_noise(objective)
    values: Array = (log_of(times) - scores[:, None]) / scale
    replace_with_survival(values.reshape(-1), distribution)
    return values


def checked_times(times: Any) -> Array:
    array = np.atleast_1d(np.asarray(times))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iuf"):
        raise DataError("times must be a number or a list of numbers, in the unit of the label.")
    if not (valid := array >= 0).all():
        raise DataError(f"Item {valid.argmin()} of times is {array[~valid][0]}, but must be >= 0.")
    return array.astype(np.float64)
