"""What a task of `transform` does: it adds a model's outputs to batches of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from hornbeam.api.booster import Booster
from hornbeam.runtime.kernel import Array
from hornbeam.spark.features import Features


@dataclass(frozen=True)
class Scoring:
    booster: Booster
    classes: list[Any] | None
    features: Features
    outputs: list[str]  # the Params of the wanted columns
    is_classifier: bool = False  # without `classes`, one of several binary targets

    def __call__(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Batches have the user's columns, and then the features."""
        for batch in filter(len, batches):
            kept = batch.select(range(batch.num_columns - len(self.features.names)))
            for name, values in self._score(self.features.read(batch)).items():
                kept = kept.append_column(name, _as_arrow(values))
            yield kept

    def _score(self, table: Any) -> dict[str, Array]:
        booster, model = self.booster, self.booster.model
        raw = model.predict(table, raw_score=True)
        if model.forest.average_output:  # a random forest's raw scores are sums
            raw /= model.forest.num_rounds
        value = model.task.link(raw)
        found = {"prediction_col": value}
        if self.classes is not None:
            if raw.ndim == 1:
                raw, value = np.column_stack([-raw, raw]), np.column_stack([1 - value, value])
            likeliest = np.array(self.classes)[value[:, : len(self.classes)].argmax(axis=1)]
            found = {
                "prediction_col": likeliest,
                "raw_prediction_col": raw,
                "probability_col": value,
            }
        elif self.is_classifier:
            decided = model.task.decode(value).astype(np.float64)
            found = {"prediction_col": decided, "raw_prediction_col": raw, "probability_col": value}
        if "pred_leaf_col" in self.outputs:
            leaves = booster.predict(table, pred_leaf=True)
            found["pred_leaf_col"] = leaves.astype(np.int32).reshape(len(raw), -1)
        if "pred_contrib_col" in self.outputs:
            shares = booster.predict(table, pred_contrib=True)
            found["pred_contrib_col"] = (
                scipy.sparse.hstack(shares, "csr") if isinstance(shares, list) else shares
            )
        return {name: found[name] for name in self.outputs}


def _as_arrow(values: Any) -> Any:
    if values.ndim == 1:
        return pa.array(values)
    if values.dtype.kind == "i":
        return _lists(values)
    # The layout of Spark's vectors: type (0 is sparse), size, indices and values.
    rows, width = values.shape
    if is_sparse := scipy.sparse.issparse(values):
        values.sort_indices()
        indices = pa.ListArray.from_arrays(values.indptr, pa.array(values.indices, pa.int32()))
        numbers = pa.ListArray.from_arrays(values.indptr, values.data)
    else:
        indices, numbers = pa.nulls(rows, pa.list_(pa.int32())), _lists(values)
    kinds, sizes = np.full(rows, not is_sparse, np.int8), np.full(rows, width, np.int32)
    return pa.StructArray.from_arrays(
        [kinds, sizes, indices, numbers], ["type", "size", "indices", "values"]
    )


def _lists(matrix: Array) -> Any:
    offsets = pa.array(np.arange(len(matrix) + 1) * matrix.shape[1], pa.int32())
    return pa.ListArray.from_arrays(offsets, matrix.ravel())
