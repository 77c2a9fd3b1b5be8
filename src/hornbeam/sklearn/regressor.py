"""The regressor."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from hornbeam.sklearn.model import LGBMModel
from hornbeam.sklearn.scores import regression_score


class HornbeamRegressor(RegressorMixin, LGBMModel):  # type: ignore[misc]
    """Gradient-boosted trees that predict a number; by default with squared error.

    `y` may have a column for each of several targets or, for `cox` and `aft`, a time and an event.
    """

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

    def predict_survival(self, X: Any, times: Any) -> Any:
        """For each row and each of `times`, the probability that the event has not come by then."""
        threads = self._prediction_params({}).get("num_threads", 0)
        return self.booster_.predict_survival(self._checked_input(X), times, num_threads=threads)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². For several quantiles it is the mean pinball D², and for survival the concordance."""
        return regression_score(self.booster_._current.task, y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _default_objective(self) -> str:
        return "regression"
