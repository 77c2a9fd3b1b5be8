"""Objectives: the losses that boosting minimises, under LightGBM's names."""

from hornbeam.boosting.objectives.base import Objective
from hornbeam.boosting.objectives.classification import (
    CrossEntropy,
    CrossEntropyLambda,
    Logistic,
    Softmax,
)
from hornbeam.boosting.objectives.labels import check_targets
from hornbeam.boosting.objectives.lambdarank import LambdaRank
from hornbeam.boosting.objectives.regression import (
    Fair,
    Huber,
    LogRegression,
    Percentile,
    Regression,
)
from hornbeam.boosting.objectives.xendcg import XeNdcg
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config

__all__ = ["Objective", "make_objective"]

_OBJECTIVES: dict[str, type[Objective]] = {
    "regression": Regression,
    "huber": Huber,
    "fair": Fair,
    "poisson": LogRegression,
    "gamma": LogRegression,
    "tweedie": LogRegression,
    "regression_l1": Percentile,
    "quantile": Percentile,
    "mape": Percentile,
    "binary": Logistic,
    "multiclassova": Logistic,
    "multiclass": Softmax,
    "cross_entropy": CrossEntropy,
    "cross_entropy_lambda": CrossEntropyLambda,
    "lambdarank": LambdaRank,
    "rank_xendcg": XeNdcg,
}


def make_objective(config: Config, targets: Targets, comm: Communicator) -> Objective | None:
    """The configured objective on these rows, or None if the user supplies the gradients."""
    check_targets(config, targets, comm)
    if config.objective == "custom":
        return None
    return _OBJECTIVES[config.objective](config, targets, comm)
