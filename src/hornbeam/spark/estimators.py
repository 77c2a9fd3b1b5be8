"""The estimators: they choose the columns, check what can be checked at once, and start a fit."""

from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.sql import types

from hornbeam.errors import DataError, DataTypeError, ParameterError
from hornbeam.launch import run_spark
from hornbeam.launch.spark import refuse_connect
from hornbeam.runtime import log
from hornbeam.spark.features import as_vector, choose_features, find_column, find_field, is_vector
from hornbeam.spark.fitting import Fit
from hornbeam.spark.models import (
    HornbeamClassifierModel,
    HornbeamRankerModel,
    HornbeamRegressorModel,
)
from hornbeam.spark.params import TRAINING, ClassifierParams, Named, RankerParams
from hornbeam.spark.storage import Stored

_NUMBERS = "numbers", (types.NumericType, types.BooleanType)
# Each column besides the features: its Param, and the types that it may have.
_FIELDS = {
    "label": ("label_col", *_NUMBERS),
    "weight": ("weight_col", *_NUMBERS),
    "init_score": ("init_score_col", *_NUMBERS),
    "row_id": ("row_id_col", "integers", types.IntegralType),
    "group": ("group_col", "numbers or text", types.AtomicType),
    "held_out": ("validation_indicator_col", "booleans", types.BooleanType),
}


class _Estimator(Named, Estimator, Stored):  # type: ignore[misc]
    _model_type: ClassVar[Any]
    _default_params: ClassVar[dict[str, Any]] = {}

    def _fit(self, dataset: Any) -> Any:
        refuse_connect(dataset)
        features, columns = choose_features(dataset, self._value("features_col"))
        sources = {field: name for field, (p, *_) in _FIELDS.items() if (name := self._value(p))}
        if "label" not in sources:
            raise ParameterError("label_col is empty. Name the column of labels.")
        labels = [sources["label"]] if isinstance(sources["label"], str) else sources["label"]
        used = {find_field(dataset, name, "features_col").name for name in features.names}
        for label in labels:
            if find_field(dataset, label, "label_col").name in used:
                raise ParameterError(f"The label {label!r} is also in features_col.")
        sources["label"], several = labels[0], tuple(labels) if len(labels) > 1 else ()
        if several:
            del sources["label"]
            numbers = (_Estimator._field(self, dataset, "label", name) for name in several)
            columns += [column.alias(f"label{at}") for at, column in enumerate(numbers)]
        columns += [
            self._field(dataset, field, name).alias(field) for field, name in sources.items()
        ]
        params = {name: value for name in TRAINING if (value := self._value(name)) is not None}
        if (effort := self._value("effort")) and "init_score" in sources:
            raise ParameterError("With effort, training starts anew. Leave init_score_col unset.")
        kind = find_field(dataset, labels[0], "label_col").dataType
        fit = Fit(
            self._default_params | params, features, sources, self._value("text_feature"),
            has_classes=isinstance(self, ClassifierParams), label_columns=several,
            effort=effort, is_boolean=isinstance(kind, types.BooleanType),
        )  # fmt: skip
        together = "group" if "group" in sources else None
        results = run_spark(
            fit,
            dataset.select(*columns),
            self._value("num_workers"),
            together=together,
            host=self._value("listen_address"),
            advertise=self._value("advertise_address"),
        )
        if not results or (fitted := results[0]) is None:
            raise DataError("The data has no rows.")
        for message in fitted.warnings:
            log.warning(message)
        model = self._model_type(fitted.booster)._resetUid(self.uid)
        model.evals_result = fitted.evals_result
        return self._copyValues(model)

    def _field(self, dataset: Any, field: str, name: str) -> Any:
        param, expected, allowed = _FIELDS[field]
        column, kind = find_column(dataset, name, param)
        if field == "init_score" and is_vector(kind):
            return as_vector(column, kind)
        if not isinstance(kind, allowed):
            raise DataTypeError(
                f"{param} must hold {expected}, but column {name!r} is of type "
                f"{kind.simpleString()[:60]}."
            )
        return column.cast("double") if expected == "numbers" else column


class HornbeamClassifier(_Estimator, ClassifierParams):
    """Gradient-boosted trees for labels that are numbers, booleans or text.

    Keyword arguments are the columns (`features_col`, `label_col`...) and training parameters.
    """

    _model_type = HornbeamClassifierModel

    def _fit(self, dataset: Any) -> Any:
        model = super()._fit(dataset)
        classes = model.classes
        if classes and not isinstance(classes[0], str) and classes != [*range(len(classes))]:
            log.warning(
                f"The labels are not 0 to {len(classes) - 1}, as Spark's evaluators expect: "
                "probabilities are in the order of the model's `classes`."
            )
        return model

    def _field(self, dataset: Any, field: str, name: str) -> Any:
        column, kind = find_column(dataset, name, _FIELDS[field][0])
        if field == "label" and isinstance(kind, types.StringType):
            return column
        return super()._field(dataset, field, name)


class HornbeamRegressor(_Estimator):
    """Gradient-boosted trees that predict a number; by default with squared error."""

    _model_type = HornbeamRegressorModel


class HornbeamRanker(_Estimator, RankerParams):
    """Gradient-boosted trees that order the rows of each `group_col`; by default LambdaRank."""

    _model_type = HornbeamRankerModel
    _default_params: ClassVar[dict[str, Any]] = {"objective": "lambdarank"}

    def _fit(self, dataset: Any) -> Any:
        if not self._value("group_col"):
            raise ParameterError("Ranking needs group_col: the column that names each row's query.")
        return super()._fit(dataset)
