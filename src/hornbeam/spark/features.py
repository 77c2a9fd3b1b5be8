"""A frame's features on their way to a task: chosen in Spark, and read again from Arrow.

They travel as columns f0, f1 and so on, since the user's names may clash with those of others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, functions, types

from hornbeam.columns.matching import listed, suggestion
from hornbeam.columns.schema import first_repeated
from hornbeam.errors import DataError, DataTypeError, ParameterError
from hornbeam.launch.spark import is_connect_frame
from hornbeam.runtime.kernel import Array

_SPARSE = 0  # the `type` field of a vector


def find_field(frame: Any, name: str, param: str) -> Any:
    """A name is only a name: dots and backquotes mean nothing."""
    found = [field for field in frame.schema if field.name == name]
    found = found or [field for field in frame.schema if field.name.lower() == name.lower()]
    if len(found) > 1:
        raise DataError(f"{param} names {name!r}, which {len(found)} columns are called.")
    if not found:
        raise ParameterError(
            f"{param} names {name!r}, but the columns are {listed(frame.columns)}."
            f"{suggestion(name, frame.columns)}"
        )
    return found[0]


def find_column(frame: Any, name: str, param: str) -> tuple[Any, Any]:
    """The column and its type."""
    field = find_field(frame, name, param)
    return functions.col("`" + field.name.replace("`", "``") + "`"), field.dataType


def check_arrow_type(name: str, kind: Any) -> None:
    # By name, as Spark 3.5 has no class for the second.
    if type(kind).__name__ in ("YearMonthIntervalType", "CalendarIntervalType"):
        raise DataTypeError(
            f"Column {name!r} is of type {kind.simpleString()[:60]}, which Spark cannot send to "
            "Python. Cast it, or drop it."
        )


@dataclass(frozen=True)
class Features:
    names: list[str]
    is_vector: bool

    def read(self, rows: Any) -> Any:
        """A table that `Dataset` and `predict` take, from an Arrow table or batch."""
        columns = [rows.column(f"f{at}") for at in range(len(self.names))]
        if self.is_vector:
            return as_matrix(columns[0], self.names[0])
        return pa.table(columns, self.names)


def choose_features(frame: Any, features_col: str | list[str]) -> tuple[Features, list[Any]]:
    """How to read the features, and the Spark columns to select for that."""
    if not isinstance(frame, DataFrame):
        if is_connect_frame(frame):  # which is a DataFrame from Spark 4 on
            raise ParameterError("Scoring over Spark Connect needs PySpark 4 or later.")
        raise DataTypeError(
            f"The data must be a Spark DataFrame, but is of type {type(frame)}. "
            "Convert it with spark.createDataFrame."
        )
    names = [features_col] if isinstance(features_col, str) else features_col
    spelled = [find_field(frame, name, "features_col").name for name in names]
    if (twice := first_repeated(spelled)) is not None:
        raise ParameterError(f"features_col lists {twice!r} twice.")
    columns: list[Any] = []
    for name in names:
        column, kind = find_column(frame, name, "features_col")
        if len(names) == 1 and is_vector(kind):
            return Features(names, True), [as_vector(column, kind).alias("f0")]
        if not isinstance(kind, types.AtomicType | types.NullType):
            raise DataTypeError(
                f"Column {name!r} is of type {kind.simpleString()[:60]}. features_col takes either "
                "columns with one value to a cell, or one vector or array of numbers."
            )
        check_arrow_type(name, kind)
        if isinstance(kind, types.TimestampType):
            column = column.cast("timestamp_ntz")  # the session's wall clock, as in toPandas
        columns.append(column.alias(f"f{len(columns)}"))
    return Features(names, False), columns


def is_vector(kind: Any) -> bool:
    is_array = isinstance(kind, types.ArrayType)
    return isinstance(kind.elementType, types.NumericType) if is_array else kind == VectorUDT()


def as_vector(column: Any, kind: Any) -> Any:
    return functions.unwrap_udt(column) if kind == VectorUDT() else column.cast("array<double>")


def as_matrix(column: Any, name: str) -> Any:
    """Arrays or vectors as a matrix, which is sparse if any vector is. No rows give no columns."""
    if column.null_count:
        raise DataError(f"Column {name!r} has nulls. Drop those rows, or give them NaN values.")
    if not len(column):
        return np.empty((0, 0))
    if not pa.types.is_struct(column.type):
        return _numbers(column).reshape(len(column), _one_width(_lengths(column), name))
    kind, size, indices, values = (pc.struct_field(column, [at]) for at in range(4))
    is_sparse, counts = np.asarray(kind) == _SPARSE, _lengths(values)
    width = _one_width(np.where(is_sparse, np.asarray(size.fill_null(0)), counts), name)
    if not is_sparse.any():
        return _numbers(values).reshape(len(column), width)
    places, in_sparse_row = np.empty(counts.sum(), np.int32), np.repeat(is_sparse, counts)
    places[in_sparse_row] = _numbers(indices)
    if dense_rows := np.count_nonzero(~is_sparse):
        places[~in_sparse_row] = np.tile(np.arange(width), dense_rows)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    return scipy.sparse.csr_matrix((_numbers(values), places, offsets), (len(column), width))


def _numbers(lists: Any) -> Array:
    return np.asarray(pc.list_flatten(lists).to_numpy(zero_copy_only=False))


def _lengths(lists: Any) -> Array:
    return np.asarray(pc.list_value_length(lists), np.int64)


def _one_width(widths: Array, name: str) -> int:
    if widths.min() != widths.max():
        raise DataError(
            f"Column {name!r} has vectors of lengths {widths.min()} and {widths.max()}. "
            "Give every row the same number of features."
        )
    return int(widths[0])
