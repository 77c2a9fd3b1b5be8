"""The regressor."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from hornbeam.sklearn.model import LGBMModel


class HornbeamRegressor(RegressorMixin, LGBMModel):  # type: ignore[misc]
    """Gradient-boosted trees that predict a number; by default with squared error."""

    _lightgbm_class = "LGBMRegressor"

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
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: list[Any] | None = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
        text_feature: Any = None,
    ) -> Self:
        return super().fit(
            X, y, sample_weight=sample_weight, init_score=init_score, eval_set=eval_set,
            eval_names=eval_names, eval_sample_weight=eval_sample_weight,
            eval_init_score=eval_init_score, eval_metric=eval_metric, feature_name=feature_name,
            categorical_feature=categorical_feature, callbacks=callbacks, init_model=init_model,
            eval_X=eval_X, eval_y=eval_y, text_feature=text_feature,
        )  # fmt: skip

    def _default_objective(self) -> str:
        return "regression"
