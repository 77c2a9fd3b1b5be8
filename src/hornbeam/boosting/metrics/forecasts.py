"""Metrics of forecasts that say how sure they are: several quantiles, or a normal distribution."""

from abc import abstractmethod
from statistics import NormalDist

import numpy as np

from hornbeam.boosting.metrics import losses
from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.statistics.sums import sum_terms, total_weight
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import log_of
from hornbeam.tasks.distributions import LOG_SQRT_TWO_PI
from hornbeam.tasks.links import Link


@kernel
def _add_pinball(quantiles: Array, label: Array, levels: Array, out: Array) -> None:
    for output in range(len(levels)):
        for i in range(len(out)):
            out[i] += losses.quantile(quantiles[output, i], label[i], levels[output])


class _ForecastMetric(Metric):
    """The weighted mean of a function of each row's predictions and label."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._config = config
        self._link = Link.of(config.spec, config.reg_sqrt, config.sigmoid, bool(config.levels))
        self._total_weight = total_weight(self.weight, len(self.label), comm)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        def terms(start: int, stop: int) -> Array:
            predictions = raw_scores[:, start:stop].copy()
            self._link.apply(predictions, 0, stop - start)
            return self._terms(predictions, self.label[start:stop])

        total = sum_terms(terms, len(self.label), self.weight, self.comm, threads)
        return [total / self._total_weight]

    @abstractmethod
    def _terms(self, predictions: Array, label: Array) -> Array: ...


class MeanPinball(_ForecastMetric):
    def _terms(self, predictions: Array, label: Array) -> Array:
        total = np.zeros(len(label))
        _add_pinball(predictions, label, np.array(self._config.levels), total)
        return total / len(predictions)


class Coverage(_ForecastMetric):
    """The share of labels from the lowest quantile to the highest, or up to the only one.

    Of a normal distribution it takes the central interval that should hold `alpha` of them.
    """

    higher_is_better = True

    def _terms(self, predictions: Array, label: Array) -> Array:
        if self._config.objective == "normal":
            reach = round(NormalDist().inv_cdf((1 + self._config.single_alpha) / 2), 9)
            inside = np.abs(label - predictions[0]) <= reach * predictions[1]
        else:
            inside = label <= predictions[-1]
            if len(predictions) > 1:
                inside &= label >= predictions[0]
        terms: Array = inside.astype(np.float64)
        return terms


class NormalLoss(_ForecastMetric):
    def _terms(self, predictions: Array, label: Array) -> Array:
        mean, deviation = predictions
        standard = (label - mean) / deviation
        terms: Array = 0.5 * standard * standard + log_of(deviation) + LOG_SQRT_TWO_PI
        return terms
