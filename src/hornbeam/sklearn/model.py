"""What the classifier, the regressor and the ranker share: fitting, prediction and attributes."""

import copy
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_sample_weight

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import record_evaluation
from hornbeam.api.dataset import Dataset
from hornbeam.api.evaluation import functions_in
from hornbeam.api.rounds import model_of
from hornbeam.api.training import train
from hornbeam.columns.table import Table
from hornbeam.columns.vectors import as_vector
from hornbeam.comm import Communicator
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.model import Model
from hornbeam.params import main_name, parse_values, with_main_names
from hornbeam.params.declaration import declared_in
from hornbeam.params.running import Prediction
from hornbeam.runtime.kernel import Array
from hornbeam.sklearn import holdout, lightgbm_state
from hornbeam.sklearn.inputs import (
    Rows,
    checked_input,
    checked_label,
    checked_table,
    dataset_function,
    evaluation_sets,
    weights_by_class,
)
from hornbeam.sklearn.settings import OWN_ARGUMENTS, Settings, threads_for

_PREDICTION = frozenset(["num_threads", *(each.name for each in declared_in(Prediction))])


class LGBMModel(Settings):
    """The base of the estimators. Keyword arguments beyond the named ones are parameters.

    `objective` and `eval_metric` may be functions of `(y_true, y_pred[, weight[, group]])`.

    `text_feature` lists the columns of free text, or maps each to its options.

    With `validation_fraction`, `fit` stops early by that share of its rows, which it does not train
    on, or by the `eval_set` if it is given one.
    """

    # A distributed estimator sets this on each rank, and calls `fit` with that rank's rows.
    _comm: Communicator | None = None
    _lightgbm_class = "LGBMModel"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        group: Any = None,
        eval_set: Any = None,
        eval_names: list[str] | None = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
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
        """Train anew. The `eval_` arguments have an item for each set that is to be measured."""
        rows = Rows(X, y, sample_weight, self.class_weight, init_score, group)
        others = evaluation_sets(
            eval_set, eval_X, eval_y, weight=eval_sample_weight, class_weight=eval_class_weight,
            init_score=eval_init_score, group=eval_group,
        )  # fmt: skip
        earlier = getattr(init_model, "classes_", None)
        init_model = model_of(getattr(init_model, "booster_", init_model))
        # A fit that fails must not leave the old trees beside the new classes.
        self.__dict__.pop("_Booster", None)
        self._study_labels(checked_label(y, self)[0], init_model, earlier)
        params, metric_functions = self._job(eval_metric)
        text_feature = self.text_feature if text_feature is None else text_feature
        callbacks = functions_in(callbacks, "callbacks")
        train_set = self._dataset(
            rows, text_feature, feature_name=feature_name, categorical_feature=categorical_feature
        )
        valid_sets = [
            train_set if each.repeats(rows) else self._dataset(each, text_feature)
            for each in others
        ]
        if self.validation_fraction is not None:
            params = holdout.with_stopping(params, callbacks)
            if all(each is train_set for each in valid_sets):
                fraction = self.validation_fraction
                train_set, held = holdout.split(train_set, fraction, params, is_classifier(self))
                valid_sets = [*(train_set for _ in valid_sets), held]
        self._evals_result: dict[str, Any] = {}
        if valid_sets or callbacks:  # with no callback at all, many rounds are trained at once
            callbacks = [*callbacks, record_evaluation(self._evals_result)]
        self._Booster = train(
            params,
            train_set,
            valid_sets=valid_sets,
            valid_names=eval_names,
            feval=metric_functions,
            init_model=init_model,
            callbacks=callbacks,
            comm=self._comm,
        )
        return self

    def _study_labels(self, y: Array, init: Model | None, earlier: Array | None) -> None:
        """Learn what `_labelled` needs. `earlier` are the classes of an estimator to continue."""

    def _labelled(self, table: Table, y: Array) -> Table:
        return replace(table, label=y)

    def _default_objective(self) -> str:
        raise ParameterError("LGBMModel needs an objective. Name one, or use a subclass.")

    def _adapt(self, params: dict[str, Any]) -> None:
        """Add to `params`, which has `objective` and a list `metric`, what the labels call for."""

    def _job(self, eval_metric: Any) -> tuple[dict[str, Any], list[Any]]:
        """The parameters for `train`, and the metric functions."""
        params = self._training_params()
        settled = {
            k: params.pop(k) for k in list(params) if main_name(k) in ("objective", "metric")
        }
        params |= with_main_names(settled)
        objective = self._objective = params.get("objective") or self._default_objective()
        own_metric = parse_values({"metric": params.get("metric")}).get("metric")
        if not own_metric and not callable(objective):
            own_metric = [parse_values({"objective": objective})["objective"]]
        elif not own_metric:
            own_metric = [] if type(self) is LGBMModel else [self._default_objective()]
        extra = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
        params["metric"] = [*(each for each in extra if isinstance(each, str)), *own_metric]
        params["objective"] = objective
        self._adapt(params)
        if callable(objective):
            params["objective"] = dataset_function(objective, "objective")
        return params, [dataset_function(each, "eval_metric") for each in extra if callable(each)]

    def _dataset(self, rows: Rows, text_feature: Any, **options: Any) -> Dataset:
        return Dataset(self._table(rows, text_feature, **options))

    def _table(self, rows: Rows, text_feature: Any, **options: Any) -> Table:
        table, options["text_feature"] = rows.X, text_feature
        if text_feature is None:
            table = checked_table(table, fewest_rows=0 if self._comm else 1)
        (y, options["label_names"]), weight = checked_label(rows.y, self), rows.weight
        if isinstance(weight, numbers.Real):
            weight = np.full(len(y), weight)
        if rows.class_weight is not None:
            if y.ndim == 2:
                raise ParameterError(
                    "class_weight needs a y of one column. Use sample_weight, or is_unbalance."
                )
            by_class = self._class_weights(rows.class_weight, y)
            weight = np.ones(len(y)) if weight is None else as_vector(weight, "sample_weight")
            if len(weight) != len(y):
                raise DataError(f"sample_weight has {len(weight)} values, but y has {len(y)}.")
            weight = weight * by_class
        fields = {"weight": weight, "group": rows.group, "init_score": rows.init_score}
        return self._labelled(Table(table, **fields, **options), y)

    def _class_weights(self, class_weight: Any, y: Array) -> Any:
        if not isinstance(class_weight, Mapping):
            return compute_sample_weight(class_weight, y)
        values, codes = np.unique(y, return_inverse=True)
        return weights_by_class(class_weight, values.tolist())[codes]

    def predict(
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
        """As `Booster.predict`."""
        booster = self.booster_
        options = self._prediction_params(kwargs)
        X = self._checked_input(X)
        return booster.predict(
            X, start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib, **options
        )

    def _checked_input(self, X: Any) -> Any:
        return checked_input(X, self.booster_._current.inputs, self)

    def _prediction_params(self, given: dict[str, Any]) -> dict[str, Any]:
        options = {} if self.n_jobs is None else {"num_threads": self.n_jobs}
        for name in self._other_params:
            if (main := main_name(name)) in _PREDICTION:
                options[main] = getattr(self, name)
        if given:
            options |= with_main_names(given)
        if "num_threads" in options:
            options["num_threads"] = threads_for(options["num_threads"])
        return options

    def to_lightgbm(self) -> Any:
        """LightGBM's estimator with the same parameters, trees and classes.

        It predicts from numbers and pandas categories, or from `booster_.transform(X)`.
        """
        import lightgbm

        kind = getattr(lightgbm, self._lightgbm_class)
        is_ours = issubclass(kind, LGBMModel)  # under `patch_lightgbm`
        if getattr(self, "_is_multilabel", False) and not is_ours:
            raise ParameterError(
                "LightGBM's classifier predicts one label a row. Use booster_.to_lightgbm()."
            )
        left_out = ("client", *(() if is_ours else OWN_ARGUMENTS))
        booster = copy.copy(self.booster_) if is_ours else self.booster_.to_lightgbm()
        twin = kind.__new__(kind)
        twin.__setstate__(lightgbm_state.as_lightgbm(self, booster, left_out))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _require_fit(self) -> None:
        if "_Booster" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def booster_(self) -> Booster:
        self._require_fit()
        return self._Booster

    @property
    def fitted_(self) -> bool:
        self._require_fit()
        return True

    @property
    def objective_(self) -> Any:
        self._require_fit()
        return self._objective

    @property
    def evals_result_(self) -> dict[str, Any]:
        self._require_fit()
        return self._evals_result

    @property
    def best_score_(self) -> dict[str, dict[str, float]]:
        return self.booster_.best_score

    @property
    def best_iteration_(self) -> int:
        """The round that early stopping chose; 0 without early stopping."""
        return self.booster_.best_iteration

    @property
    def n_estimators_(self) -> int:
        return self.booster_.current_iteration()

    @property
    def n_iter_(self) -> int:
        return self.booster_.current_iteration()

    @property
    def n_features_(self) -> int:
        return self.booster_.num_feature()

    @property
    def n_features_in_(self) -> int:
        return self.booster_.num_feature()

    @property
    def feature_importances_(self) -> Array:
        return self.booster_.feature_importance(self.importance_type)

    @property
    def feature_name_(self) -> list[str]:
        return self.booster_.feature_name()

    @property
    def feature_names_in_(self) -> Array:
        if not self.booster_.model.inputs.named:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
        return np.array(self.feature_name_, dtype=object)
