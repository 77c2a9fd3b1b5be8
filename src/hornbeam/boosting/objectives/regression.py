"""Objectives for real labels: they fit a mean, the logarithm of a mean, or a percentile."""

import numpy as np

from hornbeam.backends.protocol import Constants
from hornbeam.boosting.objectives import losses
from hornbeam.boosting.objectives.base import EPSILON, Pointwise
from hornbeam.boosting.statistics.leaf_rows import RowsOfLeaves
from hornbeam.boosting.statistics.quantiles import leaf_quantiles
from hornbeam.boosting.statistics.sums import exact_mean
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets, has_init_score
from hornbeam.errors import DataError
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import exp_of, log_of

# Sums of such steps stay too small to make any finite label's residual overflow.
LARGEST_QUANTILE = 1e280
TOO_LARGE = (
    f"The objective would predict a number beyond ±{LARGEST_QUANTILE:g}. "
    "Rescale the labels, or drop the rows whose huge label stands for a missing one."
)
_FORMULAS = {
    "regression": losses.squared,
    "regression_l1": losses.absolute,
    "huber": losses.huber,
    "fair": losses.fair,
    "quantile": losses.quantile,
    "mape": losses.mape,
    "poisson": losses.poisson,
    "gamma": losses.gamma,
    "tweedie": losses.tweedie,
}
_WITH_WEIGHT_AS_HESSIAN = (
    losses.squared,
    losses.absolute,
    losses.huber,
    losses.quantile,
    losses.mape,
)


def _constants(config: Config) -> Constants:
    match config.objective:
        case "huber" | "quantile":
            return (config.single_alpha,)
        case "fair":
            return (float(config.fair_c), 0.0)
        case "poisson":
            return (float(exp_of(config.poisson_max_delta_step)),)
        case "tweedie":
            return (float(config.tweedie_variance_power),)
    return ()


class Regression(Pointwise):
    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self.formula = _FORMULAS[self.name]
        self.constants = _constants(config)
        self.hessian_is_weight = self.formula in _WITH_WEIGHT_AS_HESSIAN
        if config.reg_sqrt and config.spec.takes_sqrt:
            self.label = np.copysign(np.sqrt(np.abs(self.label)), self.label)
            self.model_text += " sqrt"
        elif config.reg_sqrt:
            log.warning(f"reg_sqrt has no effect with objective {self.name}.")

    def start_scores(self) -> Array:
        return np.array([exact_mean(self.label, self.weight, self.comm)])


class Huber(Regression):
    """A tree moves a prediction by at most `learning_rate` times `alpha`."""

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        if not has_init_score(targets, comm):
            _check_scale(self, config, "alpha", config.single_alpha, 10)


class Fair(Regression):
    """Far from a label the loss is nearly straight, so Newton steps can overshoot without end.

    Where the labels allow that, the hessian is that of a parabola that lies above the loss. A step
    is then a weighted mean of the leaf's errors, as in iteratively reweighted least squares.
    """

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        errors = _first_errors(self, config)
        errors = errors if self.weight is None else errors[self.weight > 0]
        # A step of over twice the error leaves a larger error than it found.
        rate = 1.0 if config.boosting == "rf" else config.learning_rate
        own_far = np.count_nonzero(rate * (1 + errors / config.fair_c) > 2)
        far = int(comm.allreduce(np.int64(own_far), SUM))
        # It takes a whole leaf of such rows, each of which has a hessian below (rate / 2)².
        overshoots = far >= max(config.min_data_in_leaf, 1)
        overshoots &= far * rate * rate / 4 >= config.min_sum_hessian_in_leaf
        self.constants = (float(config.fair_c), float(overshoots))
        if not has_init_score(targets, comm):
            _check_scale(self, config, "fair_c", config.fair_c, 1000)


def _first_errors(objective: Regression, config: Config) -> Array:
    start = objective.start_scores()[0] if config.boost_from_average else 0.0
    errors: Array = np.abs(objective.label - start)
    return errors


def _check_scale(objective: Regression, config: Config, name: str, scale: float, most: int) -> None:
    """Warn if the mean error before the first tree is over `most` times the loss's own scale."""
    spread = exact_mean(_first_errors(objective, config), objective.weight, objective.comm)
    if spread > most * scale and objective.comm.rank == 0 and config.verbosity >= 0:
        log.warning(
            f"The labels lie {spread:.3g} from the starting score on average, but {name} is "
            f"{scale:g}, so objective {objective.name} may learn very slowly. Set {name} near the "
            "size of an ordinary error, or use objective regression_l1."
        )


class LogRegression(Regression):
    """The score is the logarithm of the mean."""

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self._mean = super().start_scores()
        if self._mean[0] == 0:
            raise DataError(
                f"Every label is 0, but objective {self.name} needs a label above 0 in at least "
                "one row whose weight is not 0."
            )

    def start_scores(self) -> Array:
        return log_of(self._mean)

    def whole_steps(self, steps: Array) -> Array:
        """A step tells the ratio of a leaf's labels to the prediction, whose logarithm is exact.

        That is taken where the step overshoots, or where the ratio is large. A small ratio may be
        that of a few zeros, whose logarithm would outweigh all other trees.
        """
        power = {"poisson": 1.0, "gamma": 2.0}.get(self.name) or self.constants[0]
        newton = steps * self.constants[0] if self.name == "poisson" else steps
        above, below = 1 + (2 - power) * newton, 1 - (power - 1) * newton
        exact = log_of(np.maximum(above, EPSILON) / np.maximum(below, EPSILON))
        return np.where((exact > 1) | (np.abs(exact) < np.abs(steps)), exact, steps)


class Percentile(Regression):
    """The gradient only shapes the tree: a leaf's value is a quantile of its rows' residuals."""

    renews_leaves = True

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self.level = config.single_alpha if self.name == "quantile" else 0.5
        self.quantile_weight = self.weight
        if self.name == "mape":
            weight = 1.0 if self.weight is None else self.weight
            self.quantile_weight = weight / np.maximum(np.abs(self.label), 1.0)

    def start_scores(self) -> Array:
        return self._quantiles(self.label, np.zeros(len(self.label), np.int32), 1, 1)

    def renew_leaves(
        self, leaf_of_row: RowsOfLeaves, num_leaves: int, scores: Array, threads: int = 1
    ) -> Array:
        return self._quantiles(self.label - scores, leaf_of_row, num_leaves, threads)

    def _quantiles(
        self, values: Array, leaf_of_row: RowsOfLeaves, num_leaves: int, threads: int
    ) -> Array:
        weight = self.quantile_weight
        quantiles = leaf_quantiles(
            values, weight, leaf_of_row, num_leaves, self.level, self.comm, threads
        )
        if np.count_nonzero(np.abs(quantiles) > LARGEST_QUANTILE):
            raise DataError(TOO_LARGE)
        return quantiles
