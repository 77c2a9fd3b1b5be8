"""The names of objectives and metrics, with their synonyms."""

from hornbeam.params.declaration import spellings
from hornbeam.tasks.catalogue import SPECS, Kind

OBJECTIVES = spellings(*(f"{spec.name} {spec.synonyms}" for spec in SPECS.values()))

NO_METRIC = "none"

# An objective's own name is a synonym of its default metric.
METRICS = spellings(
    "l1 mean_absolute_error mae regression_l1",
    "l2 mean_squared_error mse regression_l2 regression",
    "rmse root_mean_squared_error l2_root",
    "quantile pinball mean_pinball",
    "coverage",
    "nll negative_log_likelihood normal cox aft",
    "concordance c_index",
    "mape mean_absolute_percentage_error",
    "huber",
    "fair",
    "poisson",
    "gamma",
    "gamma_deviance",
    "tweedie",
    "r2",
    "ndcg lambdarank rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart",
    "map mean_average_precision",
    "auc",
    "average_precision",
    "binary_logloss binary",
    "binary_error",
    "auc_mu",
    "multi_logloss multiclass softmax multiclassova multiclass_ova ova ovr",
    "multi_error",
    "cross_entropy xentropy",
    "cross_entropy_lambda xentlambda",
    "kullback_leibler kldiv",
    f"{NO_METRIC} null na custom",
)

MULTICLASS_OBJECTIVES = frozenset(name for name in SPECS if SPECS[name].kind is Kind.MULTICLASS)
MULTICLASS_METRICS = frozenset({"multi_logloss", "multi_error", "auc_mu"})
RANKING_OBJECTIVES = frozenset(name for name in SPECS if SPECS[name].kind is Kind.RANKING)
