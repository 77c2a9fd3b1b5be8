"""Gradient-boosted trees behind LightGBM's interface.

Every name is loaded on first use, so that `import hornbeam.comm`, say, loads no compiler.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AutoClassifier": "sklearn",
    "AutoRegressor": "sklearn",
    "Booster": "api.booster",
    "CVBooster": "api.cv_booster",
    "DaskLGBMClassifier": "dask",
    "DaskLGBMRanker": "dask",
    "DaskLGBMRegressor": "dask",
    "Dataset": "api.dataset",
    "EarlyStopException": "api.callbacks",
    "EvalResult": "api.evaluation",
    "HornbeamClassifier": "sklearn",
    "HornbeamError": "errors",
    "HornbeamRanker": "sklearn",
    "HornbeamRegressor": "sklearn",
    "KeyedVectors": "embedding",
    "LGBMClassifier": "sklearn",
    "LGBMModel": "sklearn",
    "LGBMRanker": "sklearn",
    "LGBMRegressor": "sklearn",
    "Model": "model.model",
    "Sequence": "api.sequence",
    "Word2Vec": "embedding",
    "create_tree_digraph": "plotting",
    "cv": "api.cross_validation",
    "early_stopping": "api.stopping",
    "fit": "training.fitting.fit",
    "load": "model.model",
    "log_evaluation": "api.callbacks",
    "patch_lightgbm": "patch",
    "plot_importance": "plotting",
    "plot_metric": "plotting",
    "plot_split_value_histogram": "plotting",
    "plot_tree": "plotting",
    "record_evaluation": "api.callbacks",
    "register_logger": "api.logger",
    "reset_parameter": "api.callbacks",
    "train": "api.training",
    "unpatch_lightgbm": "patch",
}
_MODULES = (
    *("basic", "callback", "engine", "plotting", "sklearn", "dask"),
    *("columns", "comm", "embedding", "errors", "launch", "paramserver", "spark"),
)

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"hornbeam.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"hornbeam.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
