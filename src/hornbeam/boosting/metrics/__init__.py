"""Metrics, under LightGBM's names. Each is exact over all ranks, so early stopping is too."""

from hornbeam.boosting.metrics import auc, forecasts, multiclass, pointwise, ranking, survival
from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.metrics.per_output import MeanOverTargets, PooledLoss
from hornbeam.boosting.objectives.labels import check_targets, has_several_targets
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import ParameterError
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
    "coverage": forecasts.Coverage,
    "concordance": survival.Concordance,
}
_LIKELIHOODS: dict[str, type[Metric]] = {
    "normal": forecasts.NormalLoss,
    "cox": survival.CoxLoss,
    "aft": survival.AftLoss,
}


def make_metrics(config: Config, targets: Targets, comm: Communicator) -> list[Metric]:
    """The configured metrics on these rows, whose labels must also suit the objective."""
    check_targets(config, targets, comm)
    return [_make_metric(name, config, targets, comm) for name in config.metric]


def _make_metric(name: str, config: Config, targets: Targets, comm: Communicator) -> Metric:
    kind = _LIKELIHOODS[config.objective] if name == "nll" else _METRICS[name]
    if name == "quantile" and config.levels:
        kind = forecasts.MeanPinball
    several = has_several_targets(config, targets)
    if several and kind is pointwise.MeanLoss:
        return PooledLoss(name, config, targets, comm)
    if several and name not in ("ndcg", "map"):
        return MeanOverTargets(kind, name, config, targets, comm)
    if several or (targets.num_columns > 1 and config.objective == "custom"):
        raise ParameterError(f"Metric {name} needs a label of one column. Use another metric.")
    return kind(name, config, targets, comm)
