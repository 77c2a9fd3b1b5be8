"""`hornbeam.fit` as estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from hornbeam.columns.frames import Frame
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.model import Model
from hornbeam.params import main_name
from hornbeam.runtime.kernel import Array
from hornbeam.sklearn.classifier import classes_of
from hornbeam.sklearn.inputs import checked_input, checked_label, checked_table
from hornbeam.sklearn.scores import regression_score
from hornbeam.sklearn.settings import plain_value, threads_for
from hornbeam.tasks.catalogue import SPECS
from hornbeam.training.fitting.arguments import checked_keywords
from hornbeam.training.fitting.fit import fit


class _AutoModel(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        effort: str = "default",
        objective: str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.effort = effort
        self.objective = objective
        self.random_state = random_state
        self.n_jobs = n_jobs
        self._keywords = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._keywords}

    def set_params(self, **params: Any) -> Self:
        """Set constructor arguments, or any other keyword of `hornbeam.fit`."""
        named = {name: params.pop(name) for name in self._get_param_names() if name in params}
        self.__dict__.update(named)
        self._keywords = self._keywords | params
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        time: Any = None,
        valid: Any = None,
    ) -> Self:
        """`groups`, `time` and `valid` are as in `hornbeam.fit`."""
        self.__dict__.pop("model_", None)
        given = self.get_params(False).items()
        keywords = {name: plain_value(name, value) for name, value in given if value is not None}
        if "verbosity" not in map(main_name, keywords):
            keywords["verbosity"] = 0
        rows = {"weight": sample_weight, "groups": groups, "time": time, "valid": valid}
        keywords |= {name: value for name, value in rows.items() if value is not None}
        label = checked_label(y, self)[0]
        if "text_feature" not in keywords:
            X = checked_table(X)
        if len(label) == 1:
            raise DataError("There is nothing to learn from one sample.")
        usual = self._study_labels(label)
        keywords = {"objective": usual} | {
            "objective" if main_name(name) == "objective" else name: value
            for name, value in keywords.items()
        }
        if label.ndim == 1:
            name = getattr(y, "name", None)
            y = Frame([str(name)], len(label), lambda _: label, named=isinstance(name, str))
        self._check_objective(keywords["objective"])
        self.model_ = fit(X, y, **keywords)
        return self

    def _study_labels(self, y: Array) -> str:
        """Gives the default objective."""
        return "regression"

    def _check_objective(self, objective: str) -> None:
        spec = SPECS[checked_keywords({"objective": objective})["objective"]]
        if spec.has_classes != isinstance(self, ClassifierMixin):
            raise ParameterError(
                f"Objective {spec.name} does not suit {type(self).__name__}. "
                "Leave objective unset, or use the other estimator."
            )

    def _call(self, method: str, X: Any, *arguments: Any) -> Array:
        model = self._fitted
        X = checked_input(X, model.inputs, self)
        threads = threads_for(self._keywords.get("num_threads", self.n_jobs)) or 0
        result: Array = getattr(model, method)(X, *arguments, num_threads=threads)
        return result

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.feature_names)

    @property
    def feature_names_in_(self) -> Array:
        if not self._fitted.inputs.named:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
        return np.array(self.model_.feature_names, dtype=object)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain."""
        gains = self._fitted.feature_importance("gain")
        shares: Array = gains / (gains.sum() or 1)
        return shares


class AutoClassifier(ClassifierMixin, _AutoModel):  # type: ignore[misc]
    """A classifier with nothing to tune: `hornbeam.fit`, whose result is `model_`.

    Further keyword arguments are those of `hornbeam.fit`. A `y` of several columns of 0 and 1 is
    several targets, and `classes_` then numbers the columns.
    """

    def _study_labels(self, y: Array) -> str:
        self.classes_ = np.arange(y.shape[1]) if y.ndim == 2 else classes_of(y)
        if len(self.classes_) == 1:
            raise DataError(f"There is nothing to learn: y has one class, {self.classes_[0]}.")
        return "multiclass" if y.ndim == 1 and len(self.classes_) > 2 else "binary"

    def predict(self, X: Any) -> Array:
        if self._fitted.task.is_multilabel:
            return self._call("predict", X)
        classes: Array = self.classes_[self.predict_proba(X).argmax(axis=1)]
        return classes

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        return self._call("predict_proba", X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class AutoRegressor(RegressorMixin, _AutoModel):  # type: ignore[misc]
    """A regressor with nothing to tune: `hornbeam.fit`, whose result is `model_`.

    Further keyword arguments are those of `hornbeam.fit`. `y` may have a column for each of several
    targets or, for `cox` and `aft`, a time and an event.
    """

    def predict(self, X: Any) -> Array:
        return self._call("predict", X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """For each row, the ends of a range that holds its label with that chance."""
        return self._call("predict_interval", X, level)

    def predict_survival(self, X: Any, times: Any) -> Array:
        """For each row and each of `times`, the probability that the event has not come by then."""
        return self._call("predict_survival", X, times)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As `HornbeamRegressor.score`."""
        return regression_score(self._fitted.task, y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
