"""Objectives: the losses that boosting minimises, under LightGBM's names."""

from dataclasses import replace

from hornbeam.boosting.objectives.aft import AcceleratedFailureTime
from hornbeam.boosting.objectives.base import Objective
from hornbeam.boosting.objectives.classification import (
    CrossEntropy,
    CrossEntropyLambda,
    Logistic,
    Softmax,
)
from hornbeam.boosting.objectives.cox import Cox
from hornbeam.boosting.objectives.labels import check_targets, each_column, has_several_targets
from hornbeam.boosting.objectives.lambdarank import LambdaRank
from hornbeam.boosting.objectives.normal import Normal
from hornbeam.boosting.objectives.per_output import PerOutput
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
from hornbeam.errors import DataError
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
    "normal": Normal,
    "cox": Cox,
    "aft": AcceleratedFailureTime,
}


def make_objective(config: Config, targets: Targets, comm: Communicator) -> Objective | None:
    """The configured objective on these rows, or None if the user supplies the gradients."""
    check_targets(config, targets, comm)
    if config.objective == "custom":
        return None
    kind = _OBJECTIVES[config.objective]
    if config.levels:
        parts = [kind(replace(config, alpha=level), targets, comm) for level in config.levels]
    elif has_several_targets(config, targets):
        found = each_column(targets, comm, lambda own: kind(config, own, comm))
        if absent := set(range(targets.num_columns)) - set(found):
            raise DataError(
                f"Column {min(absent)} of the label is missing in every row that has a weight. "
                "Leave it out."
            )
        parts = list(found.values())
    else:
        return kind(config, targets, comm)
    return PerOutput(config, targets, comm, parts)
