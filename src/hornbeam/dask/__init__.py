"""Estimators for Dask arrays and dataframes, with the arguments of `lightgbm.dask`."""

try:
    import distributed  # noqa: F401
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "The Dask estimators need Dask and scikit-learn: "
        "pip install 'dask[distributed,dataframe]' scikit-learn"
    ) from error

from hornbeam.dask.estimators import DaskLGBMClassifier, DaskLGBMRanker, DaskLGBMRegressor

__all__ = ["DaskLGBMClassifier", "DaskLGBMRanker", "DaskLGBMRegressor"]
