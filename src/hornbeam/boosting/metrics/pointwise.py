"""Metrics that are a weighted mean of one loss a row, or a simple function of that mean."""

import math

import numpy as np

from hornbeam.boosting.metrics import losses
from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.objectives.labels import require_labels, require_probabilities
from hornbeam.boosting.statistics.sums import Total, exact_mean, sum_terms, total_weight
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import LinkFunction
from hornbeam.tasks.links import Link

# Each metric's loss, and the parameter that is the loss's constant.
LOSSES: dict[str, tuple[losses.Loss, str | None]] = {
    "l2": (losses.squared, None),
    "rmse": (losses.squared, None),
    "r2": (losses.squared, None),
    "l1": (losses.absolute, None),
    "quantile": (losses.quantile, "alpha"),
    "huber": (losses.huber, "alpha"),
    "fair": (losses.fair, "fair_c"),
    "mape": (losses.mape, None),
    "poisson": (losses.poisson, None),
    "gamma": (losses.gamma, None),
    "gamma_deviance": (losses.gamma_deviance, None),
    "tweedie": (losses.tweedie, "tweedie_variance_power"),
    "binary_logloss": (losses.binary_logloss, None),
    "binary_error": (losses.binary_error, None),
    "cross_entropy": (losses.cross_entropy, None),
    "cross_entropy_lambda": (losses.hazard_cross_entropy, None),
    "kullback_leibler": (losses.kullback_leibler, None),
}


class MeanLoss(Metric):
    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        if name in ("cross_entropy", "cross_entropy_lambda", "kullback_leibler"):
            require_probabilities(self.label, f"metric {name}", comm)
        loss, parameter = LOSSES[name]
        self._replace_with_losses = losses.loss_kernel(loss)
        self._constant = float(getattr(config, parameter)) if parameter else 0.0
        self._link = Link.of(config.spec, config.reg_sqrt, config.sigmoid)
        self._total_weight = total_weight(self.weight, len(self.label), comm)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        return [self._summarise(self._total_loss(raw_scores[0], threads))]

    def _predict(self, scores: Array, rows: slice) -> Array:
        return self._link(scores[rows])

    def _total_loss(self, scores: Array, threads: int) -> Total:
        def terms(start: int, stop: int) -> Array:
            values = self._predict(scores, slice(start, stop))
            self._replace_with_losses(values, self.label[start:stop], self._constant)
            return values

        return sum_terms(terms, len(self.label), self.weight, self.comm, threads)

    def _summarise(self, total: Total) -> float:
        return total / self._total_weight


class RootMeanLoss(MeanLoss):
    def _summarise(self, total: Total) -> float:
        return math.sqrt(total / self._total_weight)


class GammaDeviance(MeanLoss):
    """A sum, not a mean, as in LightGBM."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        requirement = f"metric {name} needs labels above 0. Use metric tweedie if some are 0."
        require_labels(self.label, self.label > 0, requirement, comm)

    def _summarise(self, total: Total) -> float:
        return float(total)


class RSquared(MeanLoss):
    higher_is_better = True

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        deviations = self.label - exact_mean(self.label, self.weight, comm)
        self._variance = exact_mean(deviations * deviations, self.weight, comm)

    def _summarise(self, total: Total) -> float:
        error = total / self._total_weight
        return 1 - error / self._variance if self._variance else float(error == 0)


class ExposureCrossEntropy(MeanLoss):
    """`cross_entropy_lambda`: a weight multiplies its row's hazard, and the rows count equally."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(name, config, targets, comm)
        self._exposure = self.weight
        if self.weight is not None:
            self.weight = (self.weight > 0).astype(np.float64)
        self._total_weight = total_weight(self.weight, len(self.label), comm)
        if config.objective == "custom":
            self._link = Link(LinkFunction.SOFTPLUS)

    def _predict(self, scores: Array, rows: slice) -> Array:
        hazard = self._link(scores[rows])
        return hazard if self._exposure is None else hazard * self._exposure[rows]
