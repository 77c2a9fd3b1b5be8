"""A normal distribution for each row. Its scores are the mean and the log standard deviation."""

import numpy as np

from hornbeam.boosting.objectives.base import GRAIN, Objective
from hornbeam.boosting.statistics.sums import exact_mean
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges
from hornbeam.runtime.portable_math import exp, log_of

# A row counts for the mean by its precision, but no more than this many times the label's own:
# rows that are fitted exactly would round all other gradients to zero.
_GREATEST_PRECISION = 2.0**14
# The deviation stops falling this far below the label's, in its logarithm.
_DEEPEST = 20.0


@kernel
def _fill_gradients(
    scores: Array,
    label: Array,
    weight: Array,
    spread: tuple[float, float],
    grad: Array,
    hess: Array,
    start: int,
    stop: int,
) -> None:
    deviation, log_deviation = spread
    for i in range(np.uint64(start), np.uint64(stop)):
        depth = log_deviation - scores[1, i]
        sharpness, error = exp(min(depth, _DEEPEST)), scores[0, i] - label[i]
        precision = min(sharpness * sharpness, _GREATEST_PRECISION) * weight[i]
        grad[0, i], hess[0, i] = error * precision, precision
        standard = error / deviation * sharpness if weight[i] > 0.0 else 0.0
        square = standard * standard if depth < _DEEPEST else max(standard * standard, 1.0)
        grad[1, i], hess[1, i] = (1.0 - square) * weight[i], (1.0 + square) * weight[i]


class Normal(Objective):
    """The mean's gradient and hessian are times the label's variance, so its unit does not matter.

    The other hessian lies midway between the expected and the observed one. A leaf's step is then
    the hyperbolic tangent of its best, and no outlier can make it greater than 1.
    """

    trees_per_round = 2

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self._weight = np.ones(targets.num_rows) if self.weight is None else self.weight
        self._mean = exact_mean(self.label, self.weight, comm)
        errors = self.label - self._mean
        deviation = float(np.sqrt(exact_mean(errors * errors, self.weight, comm)))
        if deviation == 0:
            raise DataError(
                f"Every label is {self._mean:g}, but objective normal needs labels that vary."
            )
        self._spread = deviation, float(log_of(deviation))

    def start_scores(self) -> Array:
        return np.array([self._mean, self._spread[1]])

    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        def fill(start: int, stop: int) -> None:
            _fill_gradients(scores, self.label, self._weight, self._spread, grad, hess, start, stop)

        run_ranges(fill, len(self.label), threads, GRAIN // 2)
