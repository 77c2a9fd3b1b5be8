"""What a cast accepts, as a type and a list of chunks that are safe to read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam.columns.casts.buffers import DataType
from hornbeam.columns.ragged import Ragged
from hornbeam.errors import DataError, DataTypeError, ParameterError


def as_type(kind: Any) -> DataType:
    if isinstance(kind, pa.DataType):
        return kind
    try:
        return pa.type_for_alias(kind)
    except (TypeError, ValueError, AttributeError):
        raise ParameterError(
            f"type must be a PyArrow type such as pa.string(), or its name, not {kind!r}."
        ) from None


def is_stream(values: Any) -> bool:
    """Whether `values` is several columns in turn, rather than one."""
    if isinstance(values, (list, tuple)) and values:
        return hasattr(values[0], "__array__") and hasattr(values[0], "__len__")
    return isinstance(values, Iterator)


def as_chunks(values: Any, device: str) -> tuple[DataType, list[Any]]:
    """Chunks are Arrow arrays, but for an array on the GPU, which stays there."""
    if hasattr(values, "__cuda_array_interface__"):
        if device != "cuda":
            raise DataTypeError('The values are on a GPU: pass device="cuda", or copy them back.')
        import cupy

        values = cupy.asarray(values)
        _check_one_dimension(values)
        return pa.from_numpy_dtype(values.dtype), [values]
    column = _as_arrow(values)
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    try:
        for chunk in chunks:
            chunk.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
        raise DataError(f"The Arrow column is damaged: {error}") from None
    return column.type, chunks


def _as_arrow(values: Any) -> Any:
    if isinstance(values, (pa.Array, pa.ChunkedArray)):
        return values
    if isinstance(values, Ragged):
        return values.to_arrow()
    if isinstance(values, (str, bytes, dict, set)) or hasattr(type(values), "schema"):
        raise DataTypeError(f"A cast takes one column, not a {type(values).__name__}.")
    _check_one_dimension(values)
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    try:
        if hasattr(values, "__arrow_c_stream__"):
            return pa.chunked_array(values)
        return pa.array(values)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise DataTypeError(
            f"This {type(values).__name__} is not a column of one type ({error}). "
            "Build it with pa.array(values, type)."
        ) from None


def _check_one_dimension(values: Any) -> None:
    if len(shape := getattr(values, "shape", (0,))) != 1:
        raise DataTypeError(f"A cast takes one column, not an array of shape {tuple(shape)}.")
