"""Estimators for scikit-learn, with the arguments and attributes of LightGBM's."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("The estimators need scikit-learn: pip install scikit-learn") from error

from hornbeam.sklearn.auto import AutoClassifier, AutoRegressor
from hornbeam.sklearn.classifier import HornbeamClassifier
from hornbeam.sklearn.model import LGBMModel
from hornbeam.sklearn.ranker import HornbeamRanker
from hornbeam.sklearn.regressor import HornbeamRegressor

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "HornbeamClassifier",
    "HornbeamRanker",
    "HornbeamRegressor",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
]

# Classes, not aliases: `make_pipeline` names a step after its class, and grids use that name.


class LGBMClassifier(HornbeamClassifier):
    """`HornbeamClassifier` under LightGBM's name."""


class LGBMRegressor(HornbeamRegressor):
    """`HornbeamRegressor` under LightGBM's name."""


class LGBMRanker(HornbeamRanker):
    """`HornbeamRanker` under LightGBM's name."""
