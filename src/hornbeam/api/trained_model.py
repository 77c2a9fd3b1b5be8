"""The half of `Booster` that needs no training data: prediction, saving and inspection."""

import abc
import json
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from hornbeam.api.errors import StateError, writing
from hornbeam.api.prediction import by_columns, predict_table
from hornbeam.api.text import TextColumns
from hornbeam.columns.schema import Schema
from hornbeam.model.file import text_format
from hornbeam.model.file.pandas_categories import pandas_categorical
from hornbeam.model.forest import Forest
from hornbeam.model.reports import inspection
from hornbeam.model.reports.description import Description, describe
from hornbeam.model.reports.dump import dump_model, node_rows
from hornbeam.model.scoring.predict import predict_array
from hornbeam.runtime.kernel import Array

_THREADS_ONLY = frozenset({"num_threads"})


class TrainedModel(abc.ABC):
    """Where `num_iteration` is None, rounds up to `best_iteration` are used; 0 or less is all."""

    best_iteration: int

    @property
    @abc.abstractmethod
    def _forest(self) -> Forest: ...

    @abc.abstractmethod
    def _trees_edited(self) -> None:
        """Called after trees were changed by hand."""

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        data_has_header: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """One value a row, or one for each class; leaves or SHAP values on request.

        A frame's columns are always matched by name, whatever `validate_features` says.
        `kwargs` are parameters, such as `num_threads`.
        """
        if num_iteration is None:
            num_iteration = self.best_iteration if start_iteration <= 0 else -1
        if (
            type(data) is np.ndarray
            and not (pred_leaf or pred_contrib)
            and (not kwargs or _THREADS_ONLY.issuperset(kwargs))
        ):
            rounds = num_iteration if num_iteration > 0 else None
            result = predict_array(self._forest, data, raw_score, start_iteration, rounds)
            if result is not None:
                return result
        outputs = raw_score, pred_leaf, pred_contrib
        result = predict_table(
            self._forest, data, start_iteration, num_iteration, outputs, data_has_header, kwargs
        )
        return (
            by_columns(result) if hasattr(type(data), "tocsc") and data.format == "csc" else result
        )

    @property
    def _inputs(self) -> Schema:
        """The columns that `predict` takes: a text column is one, and not its features."""
        return TextColumns.of(self._forest).inputs(self._forest.schema)

    def _rounds(self, num_iteration: int | None) -> int:
        return self.best_iteration if num_iteration is None else num_iteration

    def save_model(
        self,
        filename: Any,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        """Write LightGBM's text format, atomically."""
        rounds = self._rounds(num_iteration)
        with writing(filename):
            text_format.save(self._forest, filename, start_iteration, rounds, importance_type)
        return self

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        rounds = self._rounds(num_iteration)
        return text_format.to_text(self._forest, start_iteration, rounds, importance_type)

    def dump_model(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
        object_hook: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """The model as nested dicts. `object_hook` is applied to each, as in `json.loads`."""
        rounds = self._rounds(num_iteration)
        dump = dump_model(self._forest, start_iteration, rounds, importance_type)
        return json.loads(json.dumps(dump), object_hook=object_hook) if object_hook else dump

    def trees_to_dataframe(self) -> Any:
        """A pandas frame with a row for each node."""
        import pandas as pd

        if not self._forest.trees:
            raise StateError("The Booster has no trees yet.")
        forest = self._forest.copy()
        forest.trees = forest.trees_of(0, self.best_iteration)
        return pd.DataFrame(node_rows(forest))

    def describe(self) -> Description:
        """A readable summary of the model. A notebook shows it as HTML."""
        return describe(self._forest)

    def to_lightgbm(self) -> Any:
        """The same model as a `lightgbm.Booster`, for tools that insist on one, such as shap."""
        import lightgbm

        booster = lightgbm.Booster(model_str=self.model_to_string(num_iteration=-1))
        booster.best_iteration = self.best_iteration
        return booster

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        return pandas_categorical(self._forest.schema)

    def current_iteration(self) -> int:
        return self._forest.num_rounds

    def num_model_per_iteration(self) -> int:
        return self._forest.trees_per_round

    def num_trees(self) -> int:
        return len(self._forest.trees)

    def num_feature(self) -> int:
        return len(self._inputs.features)

    def feature_name(self) -> list[str]:
        return self._inputs.names

    def lower_bound(self) -> float:
        """The sum of each tree's lowest leaf."""
        return inspection.bounds(self._forest)[0]

    def upper_bound(self) -> float:
        """The sum of each tree's highest leaf."""
        return inspection.bounds(self._forest)[1]

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> Array:
        """For each feature, the number of its splits ("split") or their total gain ("gain")."""
        found = inspection.feature_importance(
            self._forest, importance_type, self._rounds(iteration)
        )
        return TextColumns.of(self._forest).by_input(found)

    def get_split_value_histogram(
        self, feature: int | str, bins: Any = None, xgboost_style: bool = False
    ) -> Any:
        """The counts and edges of a feature's thresholds, or a frame of the bins that have any."""
        counts, edges = inspection.split_value_histogram(self._forest, feature, bins)
        if not xgboost_style:
            return counts, edges
        table = np.column_stack([edges[1:], counts])[counts > 0]
        try:
            import pandas as pd
        except ImportError:
            return table
        return pd.DataFrame(table, columns=["SplitValue", "Count"])

    def get_leaf_output(self, tree_id: int, leaf_id: int) -> float:
        return inspection.leaf_value(self._forest, tree_id, leaf_id)

    def set_leaf_output(self, tree_id: int, leaf_id: int, value: float) -> Self:
        inspection.set_leaf_value(self._forest, tree_id, leaf_id, value)
        self._trees_edited()
        return self

    def shuffle_models(self, start_iteration: int = 0, end_iteration: int = -1) -> Self:
        """Put a range of rounds in another order."""
        inspection.shuffle_rounds(self._forest, start_iteration, end_iteration)
        self._trees_edited()
        return self
