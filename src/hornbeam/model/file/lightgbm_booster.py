"""A model as a `lightgbm.Booster` that reads a pandas frame's categories and dates as we do.

The file lists categories as plain values: an interval or a date is a string there, and a file's
cells were trimmed. LightGBM would find none of them in a frame, and read them all as missing.
"""

import re
from typing import Any

import numpy as np

from hornbeam.columns.column import as_column, library_of
from hornbeam.columns.matching import feature_values
from hornbeam.columns.schema import TEMPORAL_KINDS, Schema

# How the strings that stand for intervals, dates, periods, durations and tuples begin.
_STANDS_FOR_AN_OBJECT = re.compile(r"[-(\[\d]")


def lightgbm_booster(text: str, schema: Schema) -> Any:
    """`text` is the model's file, and `schema` its forest's."""
    import lightgbm

    booster = lightgbm.Booster(model_str=text)
    is_ours = hasattr(booster, "transform")  # under `patch_lightgbm`
    if not (is_ours or schema.takes_numbers or schema.lightgbm_input):
        # Not a subclass, which tools that record the class's name could not load again.
        booster.predict = _PredictFromFrame(booster, schema)
    return booster


class _PredictFromFrame:
    def __init__(self, booster: Any, schema: Schema) -> None:
        self._booster, self._schema = booster, schema

    def __call__(self, data: Any, *arguments: Any, **options: Any) -> Any:
        if library_of(data) == "pandas" and data.shape[1:] == (len(self._schema.features),):
            data = self._plain(data)
        return type(self._booster).predict(self._booster, data, *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle needs Hornbeam only if LightGBM alone is likely to be wrong."""
        values = (value for each in self._schema.features for value in each.categories or ())
        if any(isinstance(value, str) and _STANDS_FOR_AN_OBJECT.match(value) for value in values):
            return _PredictFromFrame, (self._booster, self._schema)
        return getattr, (self._booster, "predict")

    def _plain(self, frame: Any) -> Any:
        """With the file's own categories, and dates as seconds. Columns go by position."""
        import pandas as pd

        frame = frame.copy(deep=False)
        for position, feature in enumerate(self._schema.features):
            if feature.takes_numbers:
                continue
            column = as_column(frame.iloc[:, position], f"Column {feature.name!r}")
            if feature.categories is not None:
                codes = np.nan_to_num(feature_values(feature, column), nan=-1).astype(np.int32)
                frame.isetitem(position, pd.Categorical.from_codes(codes, list(feature.categories)))
            elif column.kind in TEMPORAL_KINDS or column.levels is not None:
                frame.isetitem(position, feature_values(feature, column))
        return frame
