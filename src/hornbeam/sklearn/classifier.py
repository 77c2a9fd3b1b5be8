"""The classifier: labels of any type become class numbers, and come back from `predict`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from hornbeam.columns.column import as_column
from hornbeam.columns.table import Table, plain_classes
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.model import Model
from hornbeam.params import main_name, parse_values
from hornbeam.params.names import MULTICLASS_OBJECTIVES
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.sklearn.inputs import weights_by_class
from hornbeam.sklearn.model import LGBMModel
from hornbeam.training.labels import continued_classes

# Either spelling of these metrics means the one that fits the number of classes.
_TWIN_METRICS = {
    f"{prefix}{loss}": loss for prefix in ("", "binary_", "multi_") for loss in ("logloss", "error")
}


class HornbeamClassifier(ClassifierMixin, LGBMModel):  # type: ignore[misc]
    """Gradient-boosted trees that predict one of two or more classes.

    With a `y` of several columns of 0 and 1, they predict each, and `classes_` numbers the columns.
    """

    _lightgbm_class = "LGBMClassifier"
    _is_multilabel = False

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
            eval_class_weight=eval_class_weight, eval_init_score=eval_init_score,
            eval_metric=eval_metric, feature_name=feature_name,
            categorical_feature=categorical_feature, callbacks=callbacks, init_model=init_model,
            eval_X=eval_X, eval_y=eval_y, text_feature=text_feature,
        )  # fmt: skip

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._is_multilabel:
            return
        # Release 0.1.0 kept the classes only here, and not in the model.
        if "_Booster" in vars(self) and self._Booster._current.task.labels.classes is None:
            self._Booster._name_classes(plain_classes(self._classes.tolist()))

    def _study_labels(self, y: Array, init: Model | None, earlier: Array | None) -> None:
        self._is_multilabel = y.ndim == 2
        if self._is_multilabel:
            self._classes: Array = np.arange(y.shape[1])
            return
        classes = classes_of(y)
        if self._comm is not None:
            shares = self._comm.allgather_json(classes.tolist())
            classes = np.unique(np.array([value for share in shares for value in share], object))
            classes = np.array(classes.tolist(), dtype=None if y.dtype.kind in "US" else y.dtype)
        # Further training must number the classes as before, even if this batch lacks some.
        if earlier is not None:
            classes = earlier
        elif init is not None:
            own = plain_classes(classes.tolist())
            if (continued := continued_classes(own, init.task)) != own:
                is_text = classes.dtype.kind in "US"
                classes = np.array(continued, dtype=None if is_text else classes.dtype)
        self._classes = classes

    def _labelled(self, table: Table, y: Array) -> Table:
        if self._is_multilabel or y.ndim == 2:
            return replace(table, label=y)
        return replace(table, label=self._encode(y), classes=plain_classes(self._classes.tolist()))

    def _encode(self, y: Array) -> Array:
        _check_present(y)
        found, codes = np.unique(y, return_inverse=True)
        known = {value: code for code, value in enumerate(self._classes.tolist())}
        encoded: Array = np.array([known.get(value, -1) for value in found.tolist()], int)[codes]
        if (encoded < 0).any():
            row = int(encoded.argmin())
            raise DataError(
                f"The label of row {row} is {y[row : row + 1].tolist()[0]!r}, which is not a "
                "class of the training set, or of init_model."
            )
        return encoded

    def _class_weights(self, class_weight: Any, y: Array) -> Any:
        codes = self._encode(y)
        if isinstance(class_weight, Mapping):
            return weights_by_class(class_weight, self._classes.tolist())[codes]
        if not (isinstance(class_weight, str) and class_weight == "balanced"):
            raise ParameterError(
                f"class_weight must be a dict, 'balanced' or None, but is {class_weight!r}."
            )
        counts = np.bincount(codes, minlength=len(self._classes))
        if self._comm is not None:
            counts = self._comm.allreduce(counts)
        return counts.sum() / (np.count_nonzero(counts) * counts[codes])

    def _default_objective(self) -> str:
        return "multiclass" if len(self._classes) > 2 and not self._is_multilabel else "binary"

    def _adapt(self, params: dict[str, Any]) -> None:
        count = 2 if self._is_multilabel else len(self._classes)
        objective = parse_values({"objective": params["objective"]})["objective"]
        if count > 2 and objective not in (*MULTICLASS_OBJECTIVES, "custom"):
            raise ParameterError(
                f"y has {count} classes, but objective {objective} can tell only two apart. "
                "Leave objective unset, or use multiclass."
            )
        several = count > 2 or objective in MULTICLASS_OBJECTIVES
        if several:
            for key in [key for key in params if main_name(key) == "num_class"]:
                del params[key]
            params["num_class"] = max(count, 2)
        prefix = "multi_" if several else "binary_"
        params["metric"] = [
            prefix + _TWIN_METRICS[name] if name in _TWIN_METRICS else name
            for name in params["metric"]
        ]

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
        """The likeliest class of each row, unless scores, leaves or SHAP values are asked for."""
        result = self.predict_proba(
            X, raw_score, start_iteration, num_iteration, pred_leaf, pred_contrib, **kwargs
        )
        if raw_score or pred_leaf or pred_contrib or callable(self._objective):
            return result
        if self._is_multilabel:
            return self.booster_._current.task.decode(result)
        return self._classes[result[:, : len(self._classes)].argmax(axis=1)]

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
        """A column for each of `classes_`, unless scores, leaves or SHAP values are asked for."""
        result = super().predict(
            X, raw_score, start_iteration, num_iteration, pred_leaf, pred_contrib, **kwargs
        )
        if raw_score or pred_leaf or pred_contrib:
            return result
        if callable(self._objective):
            log.warning("These are raw scores: a custom objective defines no probabilities.")
            return result
        return result if result.ndim == 2 else np.column_stack([1 - result, result])

    def decision_function(
        self,
        X: Any,
        *,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Raw scores: one a row for two classes, else one for each class."""
        scores = super().predict(X, True, start_iteration, num_iteration, **kwargs)
        is_pair = scores.shape[1:] == (2,) and not self._is_multilabel
        return scores[:, 1] - scores[:, 0] if is_pair else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> Array:
        self._require_fit()
        return self._classes

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)


def classes_of(y: Array) -> Array:
    _check_present(y)
    classes = np.unique(y)
    if len(y):
        # Repeated, or scikit-learn would warn that nearly every label is distinct.
        check_classification_targets(np.repeat(classes, 3))
    return classes


def _check_present(y: Array) -> None:
    if y.dtype.kind in "fO":
        present = np.isfinite(y) if y.dtype.kind == "f" else as_column(y, "y").present()
        if not present.all():
            row = int(present.argmin())
            raise DataError(
                f"The label of row {row} is {y[row]}. Give it a class, or drop the row."
            )
