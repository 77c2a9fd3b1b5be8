"""Prediction intervals: a small forest gives the likely size of each row's error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.columns.schema import Schema
from hornbeam.columns.source import FeatureSource
from hornbeam.columns.views import Beside, FirstColumns
from hornbeam.errors import ModelFileError
from hornbeam.model.file import text_format
from hornbeam.model.forest import Forest
from hornbeam.model.scoring.predict import predict
from hornbeam.runtime.kernel import Array

_VERSION = 1


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """`scale` sees the model's first features and, last, its prediction.

    `errors` are out-of-fold errors divided by their scale: evenly spaced ones of `rows`, in order.
    """

    scale: Forest
    errors: Array
    rows: int
    num_trees: int  # of the model whose errors these are

    def interval(
        self, features: FeatureSource, predicted: Array, level: float, threads: int
    ) -> Array:
        source = scale_features(features, predicted, self.scale.num_features - 1)
        scale = predict(self.scale, source, threads=threads)
        # A new error is as likely to fall in any of the gaps that the known ones leave.
        rank = math.floor((self.rows + 1) * (1 - level) / 2 + 1e-9)
        ends = np.array([-np.inf, np.inf])
        if rank > 0:
            ranks = np.linspace(1, self.rows, len(self.errors))
            ends = np.interp([rank, self.rows + 1 - rank], ranks, self.errors)
        bounds: Array = predicted[:, np.newaxis] + scale[:, np.newaxis] * ends
        return bounds

    def to_json(self) -> dict[str, Any]:
        sizes = {"version": _VERSION, "rows": self.rows, "trees": self.num_trees}
        return sizes | {"scale": text_format.to_text(self.scale), "errors": self.errors.tolist()}

    @staticmethod
    def from_json(document: Any, num_features: int) -> "ErrorModel":
        match document:
            case {
                "version": 1,
                "scale": str(text),
                "errors": [_, *_] as errors,
                "rows": int(rows),
                "trees": int(trees),
            } if all(type(error) is float for error in errors):
                scale = text_format.from_text(text)
                if scale.num_features <= num_features + 1 and scale.trees_per_round == 1:
                    return ErrorModel(scale, np.array(errors), rows, trees)
            case {"version": int(version)} if version > _VERSION:
                raise ModelFileError(f"The intervals have format {version}. Upgrade Hornbeam.")
        raise ModelFileError("The stored intervals are damaged.")


def scale_features(features: FeatureSource, predicted: Array, width: int) -> FeatureSource:
    first = FirstColumns(features, Schema.numbered(width))
    return Beside(first, predicted[:, np.newaxis], Schema.numbered(width + 1))
