"""Estimators and models for `pyspark.ml`."""

try:
    import pyspark  # noqa: F401
except ImportError as error:
    raise ImportError("The Spark estimators need PySpark: pip install pyspark pandas") from error

from hornbeam.spark.estimators import HornbeamClassifier, HornbeamRanker, HornbeamRegressor
from hornbeam.spark.models import (
    HornbeamClassifierModel,
    HornbeamRankerModel,
    HornbeamRegressorModel,
)

__all__ = [
    "HornbeamClassifier",
    "HornbeamClassifierModel",
    "HornbeamRanker",
    "HornbeamRankerModel",
    "HornbeamRegressor",
    "HornbeamRegressorModel",
]
