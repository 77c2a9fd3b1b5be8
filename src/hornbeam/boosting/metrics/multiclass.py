"""Metrics that judge a row by the scores of all its classes."""

from abc import abstractmethod

import numpy as np

from hornbeam.boosting.metrics import losses
from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.objectives.labels import require_classes
from hornbeam.boosting.objectives.softmax import BLOCK, exponentiate
from hornbeam.boosting.statistics.sums import sum_terms, total_weight
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.tasks.catalogue import LinkFunction
from hornbeam.tasks.links import Link


@kernel
def _softmax_of_class(
    scores: Array, classes: Array, first: int, powers: Array, totals: Array, out: Array
) -> None:
    for start in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - start)
        exponentiate(scores, first + start, first + start + count, powers, np.int64(0), totals)
        for i in range(count):
            out[start + i] = powers[classes[first + start + i], i] / totals[0, i]


@kernel
def _score_of_class(scores: Array, classes: Array, first: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = scores[classes[first + i], first + i]


@kernel
def _count_lower(scores: Array, first: int, own: Array, out: Array) -> None:
    for k in range(len(scores)):
        row = scores[k, first : first + len(own)]
        for i in range(len(own)):
            out[i] += row[i] < own[i]


class _ClassMetric(Metric):
    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        require_classes(self.label, config.num_class, f"metric {name}", comm)
        self._classes = self.label.astype(np.uint32)
        self._total_weight = total_weight(self.weight, len(self.label), comm)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        def terms(start: int, stop: int) -> Array:
            return self._losses(raw_scores, start, stop)

        grain = max((1 << 16) // len(raw_scores), BLOCK)
        total = sum_terms(terms, len(self.label), self.weight, self.comm, threads, grain)
        return [total / self._total_weight]

    def _own_scores(self, scores: Array, start: int, stop: int) -> Array:
        _score_of_class(scores, self._classes, start, own := np.empty(stop - start))
        return own

    @abstractmethod
    def _losses(self, scores: Array, start: int, stop: int) -> Array: ...


class MultiLogLoss(_ClassMetric):
    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._link = Link.of(config.spec, config.reg_sqrt, config.sigmoid)

    def _losses(self, scores: Array, start: int, stop: int) -> Array:
        if self._link.function is LinkFunction.SOFTMAX:
            values = np.empty(stop - start)
            powers, totals = np.empty((len(scores), BLOCK)), np.empty((2, BLOCK))
            _softmax_of_class(scores, self._classes, start, powers, totals, values)
        else:
            values = self._link(self._own_scores(scores, start, stop))
        losses.loss_kernel(losses.binary_logloss)(values, np.ones(len(values)), 0.0)
        return values


class MultiError(_ClassMetric):
    """The share of rows whose class is not among the top k. A tie counts against the row."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._top = config.multi_error_top_k
        if self._top != 1:
            self.names = [f"{name}@{self._top}"]

    def _losses(self, scores: Array, start: int, stop: int) -> Array:
        lower = np.zeros(stop - start, np.int64)
        _count_lower(scores, start, self._own_scores(scores, start, stop), lower)
        return (lower < len(scores) - self._top).astype(np.float64)
