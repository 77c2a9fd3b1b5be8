"""Labels, weights and other fields: any column as one number a row."""

from typing import Any

import numpy as np

from hornbeam.columns.column import Array, as_column, library_of, unwrapped
from hornbeam.columns.frames import (
    open_frame,
)
from hornbeam.columns.matching import (
    feature_values,
)
from hornbeam.columns.matrices import as_device_array, as_host_array
from hornbeam.columns.schema import Feature
from hornbeam.errors import DataError, DataTypeError


def as_vector(values: Any, what: str) -> Array:
    """One number a row, as float64 with NaN for null; whole-number types stay exact as integers."""
    values = unwrapped(values)
    frame = open_frame(values) if not isinstance(values, dict) else None
    if frame is not None:
        if len(frame.names) != 1:
            raise DataError(f"{what} must be one column, but has {len(frame.names)}.")
        values = frame.native(0)
    elif library_of(values) not in ("pandas", "polars", "pyarrow"):
        values = _one_dimension(values, what)
    column = as_column(values, what)
    if column.levels is not None:
        if (text_rows := column.text_rows()).any():
            row = int(np.argmax(text_rows))
            value = str(column.levels[column.values[row]])
            raise DataTypeError(
                f"{what} holds text ({value[:40]!r} in row {row}). Encode it as numbers."
            )
        return feature_values(Feature(what), column)
    if column.kind not in ("number", "boolean", "empty"):
        raise DataTypeError(f"{what} holds {column.kind} values. Convert them to numbers.")
    if column.kind == "number" and column.values.dtype.kind in "iu":
        exact = np.uint64 if column.values.dtype == np.uint64 else np.int64
        return column.values.astype(exact, copy=False)
    return column.values.astype(np.float64, copy=False)


def _one_dimension(values: Any, what: str) -> Array:
    if (on_device := as_device_array(values)) is not None:
        values = on_device.get()
    array = values if isinstance(values, np.ndarray) else as_host_array(values, what)
    if array.ndim == 0:
        raise DataTypeError(
            f"{what} must be a list, array or series, but is a {type(values).__name__}."
        )
    if array.ndim > 2 or array.shape[1:] not in ((), (1,)):
        raise DataError(f"{what} must have one value a row, but has shape {array.shape}.")
    return (np.asarray(array) if isinstance(array, np.matrix) else array).reshape(len(array))
