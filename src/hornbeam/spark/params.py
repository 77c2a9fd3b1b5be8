"""The `Param`s of the estimators and models: the columns, and one for each training parameter.

Each is declared under one name. Its aliases, Spark's camel case and Spark's getters and setters
all lead to it, so `n_estimators`, `featuresCol` and `setLabelCol` work as expected.
"""

import functools
import json
import os
import re
from collections.abc import Callable
from typing import Any, Self

from pyspark.ml.param import Param, Params

from hornbeam.comm.group import whole_number
from hornbeam.errors import ParameterError
from hornbeam.launch.job import MAX_WORKERS
from hornbeam.params import PARAMETERS, main_name, with_main_names
from hornbeam.params.declaration import Parameter, declared_in
from hornbeam.params.hints import suggestion
from hornbeam.params.inputs import Columns
from hornbeam.params.running import CommandLine, Prediction
from hornbeam.params.values import convert
from hornbeam.training.fitting.arguments import checked_effort

_ELSEWHERE = {
    each.name for group in (Columns, CommandLine, Prediction) for each in declared_in(group)
}
TRAINING = [name for name in PARAMETERS if name not in _ELSEWHERE or name == "categorical_feature"]


def _param(name: str, doc: str, check: Callable[[Any], Any]) -> Any:
    return Param(Params._dummy(), name, doc, lambda v: None if v is None else check(v))


def _text(name: str, doc: str, meaning: str) -> Any:
    def check(value: Any) -> str:
        if not isinstance(value, str):
            raise ParameterError(f"{name} must be {meaning}, but is {value!r}.")
        return value

    return _param(name, doc, check)


def _column(name: str, doc: str) -> Any:
    return _text(name, doc, "the name of a column")


def _address(name: str, doc: str) -> Any:
    return _text(name, doc, "an address, a network or a $VARIABLE")


def _columns(requirement: str, value: Any) -> str | list[str]:
    if isinstance(value, str):
        return value
    names = list(value) if hasattr(value, "__iter__") else []
    if not names or not all(isinstance(name, str) for name in names):
        raise ParameterError(f"{requirement}, but is {value!r}.")
    return [str(name) for name in names]


def _storable(name: str, value: Any) -> Any:
    """`value` as it will come back from a saved estimator."""

    def plain(part: Any) -> Any:
        if isinstance(part, os.PathLike):
            return os.fspath(part)
        if isinstance(part, set | frozenset | range):
            return sorted(part)
        if not hasattr(part, "tolist"):
            raise ParameterError(f"On Spark, {name} must be a plain value, but is {value!r}.")
        return part.tolist()

    return json.loads(json.dumps(value, default=plain))


def _training_value(parameter: Parameter, value: Any) -> Any:
    convert(parameter, value := _storable(parameter.name, value))
    return value


class Named(Params):  # type: ignore[misc]
    """Takes its `Param`s as keyword arguments, under any of their names."""

    features_col = _param(
        "features_col",
        "A list of columns, or one vector column.",
        functools.partial(_columns, "features_col must name a vector column or list columns"),
    )
    prediction_col = _column("prediction_col", "Output: the prediction.")
    pred_contrib_col = _column("pred_contrib_col", "Output: SHAP values, then the expected score.")
    pred_leaf_col = _column("pred_leaf_col", "Output: the leaf reached in each tree.")

    label_col = _param(
        "label_col",
        "The label; or a list of several targets, or of a time and an event.",
        functools.partial(_columns, "label_col must be the name of a column, or list several"),
    )
    weight_col = _column("weight_col", "Each row's weight.")
    init_score_col = _column("init_score_col", "The starting score; an array for several classes.")
    row_id_col = _column("row_id_col", "A unique integer on which a row's random draws are keyed.")
    validation_indicator_col = _column(
        "validation_indicator_col", "True for the rows that are measured and not trained on."
    )
    effort = _param(
        "effort",
        "Blend models as `hornbeam.fit` does: fast, default or best. By default, train one.",
        checked_effort,
    )
    num_workers = _param(
        "num_workers",
        "Tasks that train together. By default, one for each slot.",
        lambda value: whole_number("num_workers", value, 1, MAX_WORKERS),
    )
    listen_address = _address("listen_address", "Where a task listens. By default, its executor's.")
    advertise_address = _address("advertise_address", "What the others dial, if that differs.")
    text_feature = _param(
        "text_feature",
        "The columns of free text, or a dict from each to its options.",
        functools.partial(_storable, "text_feature"),
    )

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(features_col="features", label_col="label", prediction_col="prediction")
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        for given, value in with_main_names(params).items():
            if (name := self._declared_name(given)) is None:
                known = {each.name: each.name for each in self.params}
                raise ParameterError(
                    f"{type(self).__name__} has no parameter {given!r}.{suggestion(given, known)}"
                )
            self._set(**{name: value})
        for given in [given for given, value in params.items() if value is None]:
            if name := self._declared_name(given):
                self.clear(self.getParam(name))
        return self

    @classmethod
    def _declared_name(cls, given: str) -> str | None:
        snake = re.sub("(?<=.)(?=[A-Z])", "_", given).lower()
        name = main_name(snake) or snake
        return name if isinstance(getattr(cls, name, None), Param) else None

    def __getattr__(self, attribute: str) -> Any:
        if name := self._declared_name(attribute):
            return getattr(self, name)
        if attribute[3:4].isupper() and (name := self._declared_name(attribute[3:])):
            if attribute.startswith("get"):
                return lambda: self.getOrDefault(name) if self.isDefined(name) else _default(name)
            if attribute.startswith("set"):
                return lambda value: self.setParams(**{name: value})
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {attribute!r}")

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.hasParam(name) and self.isDefined(name) else None


def _default(name: str) -> Any:
    return PARAMETERS[name].default if name in PARAMETERS else None


for _name in TRAINING:
    _check = functools.partial(_training_value, PARAMETERS[_name])
    setattr(Named, _name, _param(_name, PARAMETERS[_name].doc, _check))


class ClassifierParams(Named):
    raw_prediction_col = _column("raw_prediction_col", "Output: each class's raw score.")
    probability_col = _column("probability_col", "Output: each class's probability.")

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(raw_prediction_col="rawPrediction", probability_col="probability")


class RankerParams(Named):
    group_col = _column("group_col", "The query that each row belongs to.")
