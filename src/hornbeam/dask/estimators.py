"""The three Dask estimators.

Whatever `fit` takes for each row is a Dask collection, partitioned like X. Its other keyword
arguments are the local estimator's: `categorical_feature`, `text_feature`, `callbacks` and so on.
"""

import functools
from typing import Any, Self

import dask
from sklearn.metrics import accuracy_score

from hornbeam.dask.model import DaskModel
from hornbeam.dask.pieces import is_collection, partitions, stack
from hornbeam.sklearn import (
    HornbeamClassifier,
    HornbeamRanker,
    HornbeamRegressor,
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
)
from hornbeam.sklearn.scores import regression_score


class DaskLGBMClassifier(DaskModel, HornbeamClassifier):
    """`LGBMClassifier` on a Dask cluster. Its trees are those of the computed collection."""

    _local_type = LGBMClassifier

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        eval_set: Any = None,
        eval_names: list[str] | None = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
        row_id: Any = None,
        **kwargs: Any,
    ) -> Self:
        return self._fit(
            X, y, row_id, sample_weight=sample_weight, init_score=init_score, eval_set=eval_set,
            eval_names=eval_names, eval_sample_weight=eval_sample_weight,
            eval_class_weight=eval_class_weight, eval_init_score=eval_init_score,
            eval_metric=eval_metric, eval_X=eval_X, eval_y=eval_y, **kwargs,
        )  # fmt: skip

    def predict_proba(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        return self._predict(
            "predict_proba", X, raw_score=raw_score, start_iteration=start_iteration,
            num_iteration=num_iteration, pred_leaf=pred_leaf, pred_contrib=pred_contrib, **kwargs,
        )  # fmt: skip

    def decision_function(self, X: Any, **kwargs: Any) -> Any:
        return self._predict("decision_function", X, **kwargs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. Labels and predictions, but not X, are brought to this process."""
        return _score(accuracy_score, self, y, self.predict(X), sample_weight)


class DaskLGBMRegressor(DaskModel, HornbeamRegressor):
    """`LGBMRegressor` on a Dask cluster. Its trees are those of the computed collection."""

    _local_type = LGBMRegressor

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        eval_set: Any = None,
        eval_names: list[str] | None = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
        row_id: Any = None,
        **kwargs: Any,
    ) -> Self:
        return self._fit(
            X, y, row_id, sample_weight=sample_weight, init_score=init_score, eval_set=eval_set,
            eval_names=eval_names, eval_sample_weight=eval_sample_weight,
            eval_init_score=eval_init_score, eval_metric=eval_metric, eval_X=eval_X, eval_y=eval_y,
            **kwargs,
        )  # fmt: skip

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As the local estimator's. Labels and predictions, but not X, come to this process."""
        metric = functools.partial(regression_score, self.booster_._current.task)
        return _score(metric, self, y, self.predict(X), sample_weight)

    def predict_survival(self, X: Any, times: Any) -> Any:
        """As the local estimator's. A Dask collection gives a lazy Dask array."""
        return self._predict("predict_survival", X, times=times)


class DaskLGBMRanker(DaskModel, HornbeamRanker):
    """`LGBMRanker` on a Dask cluster. Each chunk of `group` sizes the queries of one partition."""

    _local_type = LGBMRanker

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        group: Any = None,
        eval_set: Any = None,
        eval_names: list[str] | None = None,
        eval_sample_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        eval_at: Any = (1, 2, 3, 4, 5),
        *,
        eval_X: Any = None,
        eval_y: Any = None,
        row_id: Any = None,
        **kwargs: Any,
    ) -> Self:
        return self._fit(
            X, y, row_id, sample_weight=sample_weight, init_score=init_score, group=group,
            eval_set=eval_set, eval_names=eval_names, eval_sample_weight=eval_sample_weight,
            eval_init_score=eval_init_score, eval_group=eval_group, eval_metric=eval_metric,
            eval_at=eval_at, eval_X=eval_X, eval_y=eval_y, **kwargs,
        )  # fmt: skip


def _score(metric: Any, model: DaskModel, *columns: Any) -> float:
    parts = [partitions(each) if is_collection(each) else [each] for each in columns]
    computed = dask.compute(*parts, scheduler=model.client, optimize_graph=False)
    truth, predicted, weight = map(stack, computed)
    return float(metric(truth, predicted, sample_weight=weight))
