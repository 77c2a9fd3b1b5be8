"""The ranker."""

from typing import Any, Self

from hornbeam.errors import ParameterError
from hornbeam.params import main_name
from hornbeam.sklearn.inputs import evaluation_sets
from hornbeam.sklearn.model import LGBMModel


class HornbeamRanker(LGBMModel):
    """Gradient-boosted trees that put the rows of a query in order; by default with LambdaRank."""

    _lightgbm_class = "LGBMRanker"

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
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: list[Any] | None = None,
        init_model: Any = None,
        *,
        eval_X: Any = None,
        eval_y: Any = None,
        text_feature: Any = None,
    ) -> Self:
        """`group` holds the number of rows of each query in turn."""
        if group is None:
            raise ParameterError("Ranking needs group: the number of rows of each query in turn.")
        for position, rows in enumerate(
            evaluation_sets(eval_set, eval_X, eval_y, group=eval_group)
        ):
            if rows.group is None:
                raise ParameterError(
                    f"eval_group has no query sizes for evaluation set {position}."
                )
        self._eval_at = eval_at
        return super().fit(
            X, y, sample_weight=sample_weight, init_score=init_score, group=group,
            eval_set=eval_set, eval_names=eval_names, eval_sample_weight=eval_sample_weight,
            eval_init_score=eval_init_score, eval_group=eval_group, eval_metric=eval_metric,
            feature_name=feature_name, categorical_feature=categorical_feature, callbacks=callbacks,
            init_model=init_model, eval_X=eval_X, eval_y=eval_y,
            text_feature=text_feature,
        )  # fmt: skip

    def _default_objective(self) -> str:
        return "lambdarank"

    def _adapt(self, params: dict[str, Any]) -> None:
        if "eval_at" not in map(main_name, params):
            params["eval_at"] = self._eval_at
