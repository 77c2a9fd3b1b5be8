"""Metrics, under LightGBM's names. Each is exact over all ranks, so early stopping is too."""

from hornbeam.boosting.metrics import auc, multiclass, pointwise, ranking
from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.objectives.labels import check_targets
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config

__all__ = ["Metric", "make_metrics"]

_METRICS: dict[str, type[Metric]] = {
    **dict.fromkeys(pointwise.LOSSES, pointwise.MeanLoss),
    "rmse": pointwise.RootMeanLoss,
    "r2": pointwise.RSquared,
    "gamma_deviance": pointwise.GammaDeviance,
    "cross_entropy_lambda": pointwise.ExposureCrossEntropy,
    "multi_logloss": multiclass.MultiLogLoss,
    "multi_error": multiclass.MultiError,
    "auc": auc.Auc,
    "average_precision": auc.AveragePrecision,
    "auc_mu": auc.AucMu,
    "ndcg": ranking.Ndcg,
    "map": ranking.MeanAveragePrecision,
}


def make_metrics(config: Config, targets: Targets, comm: Communicator) -> list[Metric]:
    """The configured metrics on these rows, whose labels must also suit the objective."""
    check_targets(config, targets, comm)
    return [_METRICS[name](name, config, targets, comm) for name in config.metric]
