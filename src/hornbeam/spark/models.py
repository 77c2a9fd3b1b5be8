"""The fitted models: a `Booster`, and the columns that `transform` adds."""

import copy
import numbers
from collections.abc import Sequence
from typing import Any, Self

from pyspark.ml import Model
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import types
from pyspark.sql.pandas.types import to_arrow_schema

from hornbeam.api.booster import Booster
from hornbeam.api.errors import require_type
from hornbeam.columns.table import plain_classes
from hornbeam.errors import ParameterError
from hornbeam.model.model import Model as TreeModel
from hornbeam.spark.features import check_arrow_type, choose_features
from hornbeam.spark.params import ClassifierParams, Named, RankerParams
from hornbeam.spark.scoring import Scoring
from hornbeam.spark.storage import Stored
from hornbeam.tasks.catalogue import Kind


def _as_booster(booster: Booster | TreeModel) -> Booster:
    if isinstance(booster, TreeModel):
        return Booster._of(booster)
    require_type(booster, Booster, "booster")
    return booster


class _Model(Named, Model, Stored):  # type: ignore[misc]
    """`fit` makes one. So does any `Booster` or `hornbeam.Model`, wherever it was trained."""

    classes: list[Any] | None = None

    def __init__(self, booster: Booster | TreeModel, **params: Any) -> None:
        booster = _as_booster(booster)
        super().__init__(**params)
        self._booster = booster
        self.evals_result: dict[str, Any] = {}
        if booster.model.inputs.named:
            self._setDefault(features_col=booster.feature_name())
        if self.classes is None and booster.model.task.spec.kind is Kind.MULTICLASS:
            raise ParameterError("This model has several classes. Use HornbeamClassifierModel.")

    def get_booster(self) -> Booster:
        return self._booster

    def _output_types(self) -> dict[str, Any]:
        has_text = self.classes is not None and isinstance(self.classes[0], str)
        single = types.StringType() if has_text else types.DoubleType()
        has_several = self.classes is None and self._booster.num_model_per_iteration() > 1
        return {
            "raw_prediction_col": VectorUDT(),
            "probability_col": VectorUDT(),
            "prediction_col": VectorUDT() if has_several else single,
            "pred_leaf_col": types.ArrayType(types.IntegerType()),
            "pred_contrib_col": VectorUDT(),
        }

    def _transform(self, dataset: Any) -> Any:
        wanted = {param: kind for param, kind in self._output_types().items() if self._value(param)}
        features, columns = choose_features(dataset, self._value("features_col"))
        fields = [*dataset.schema]
        for field in fields:
            check_arrow_type(field.name, field.dataType)
        for param, kind in wanted.items():
            if (name := self._value(param)).lower() in (field.name.lower() for field in fields):
                raise ParameterError(f"There is a column {name!r} already. Set another {param}.")
            fields.append(types.StructField(name, kind))
        # The user's columns pass through under names that cannot clash.
        inner = [f"c{at}" for at in range(len(dataset.columns))]
        chosen = [f"f{at}" for at in range(len(columns))]
        rows = dataset.select("*", *columns).toDF(*inner, *chosen)
        if not features.is_vector:  # wrong columns are best reported before any task runs
            empty = to_arrow_schema(rows.select(*chosen).schema).empty_table()
            self._booster.predict(features.read(empty))
        schema = types.StructType(
            [
                types.StructField(name, field.dataType, field.nullable, field.metadata)
                for name, field in zip([*inner, *wanted], fields, strict=True)
            ]
        )
        scoring = Scoring(
            self._booster, self.classes, features, [*wanted], isinstance(self, ClassifierParams)
        )
        return rows.mapInArrow(scoring.__call__, schema).toDF(*(field.name for field in fields))

    def _state(self) -> tuple[str | None, dict[str, Any]]:
        return self._booster.model_to_string(), {
            "classes": self.classes,
            "best_iteration": self._booster.best_iteration,
            "evals_result": self.evals_result,
        }

    @classmethod
    def _from_state(cls, model: str | None, facts: dict[str, Any]) -> Self:
        booster = Booster(model_str=model)
        booster.best_iteration = facts["best_iteration"]
        stage = cls(booster, classes=facts["classes"]) if facts["classes"] else cls(booster)
        stage.evals_result = facts["evals_result"]
        return stage


class HornbeamClassifierModel(_Model, ClassifierParams):
    """`classes` are the labels, in the order of the probabilities; by default the model's own.

    A model of several binary targets has none. Its columns are vectors, with an item a target.
    """

    def __init__(
        self, booster: Booster | TreeModel, classes: Sequence[Any] | None = None, **params: Any
    ) -> None:
        booster = _as_booster(booster)
        task = booster.model.task
        if task.is_multilabel:
            super().__init__(booster, **params)
            return
        if task.classes is None:
            raise ParameterError(
                f"This model has the objective {task.spec.name}, which gives no probabilities. "
                "Use HornbeamRegressorModel."
            )
        count = max(task.outputs, 2)
        self.classes = [
            float(each) if isinstance(each, numbers.Real) else str(each)
            for each in (task.classes if classes is None else classes)
        ]
        if max(len(self.classes), 2) != count or not self.classes:
            raise ParameterError(
                f"The model has {count} classes, but {len(self.classes)} are named."
            )
        if (named := plain_classes(self.classes)) != task.classes:
            booster = copy.copy(booster)
            booster._name_classes(named)
        super().__init__(booster, **params)


class HornbeamRegressorModel(_Model):
    """Predicts a number, or a vector with one for each of several outputs."""


class HornbeamRankerModel(_Model, RankerParams):
    """Predicts a score by which the rows of a query are to be sorted, highest first."""
