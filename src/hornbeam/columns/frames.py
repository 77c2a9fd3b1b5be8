"""Any library's table as names and a way to get each column."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hornbeam.columns.column import Array, Column, as_array, as_column, library_of, unwrapped
from hornbeam.columns.sparse_columns import SparseColumn, as_sparse_column
from hornbeam.errors import DataError, DataTypeError


@dataclass(frozen=True)
class Frame:
    """`native(i)` is column i in its library's own type.

    `matrix` is the whole table as one array of numbers, where that needs no copy. `sparse` has
    the columns, by position, that are to stay sparse.
    """

    names: list[str]
    num_rows: int
    native: Callable[[int], Any]
    named: bool = True
    matrix: Array | None = None
    sparse: Mapping[int, SparseColumn] = field(default_factory=dict)

    def column(self, position: int, may_mix: bool = False) -> Column:
        """With `may_mix`, numbers or dates that stand among strings become strings too."""
        values, what = self.native(position), f"Column {self.names[position]!r}"
        try:
            return as_column(values, what)
        except DataTypeError:
            if not may_mix or not any(isinstance(item, str) for item in values):
                raise
        return as_column([None if item is None else str(item) for item in values], what)


def open_frame(data: Any) -> Frame | None:
    """A view of a table whose columns each have a type, or None for anything else."""
    library = library_of(data := unwrapped(data))
    if isinstance(data, Frame):
        return data
    if library == "numpy" and data.dtype.names:
        return _from_mapping({name: data[name] for name in data.dtype.names})
    if library in ("numpy", "scipy", "cupy") or isinstance(data, list | tuple):
        return None
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if library == "pandas":
        return _from_pandas(data) if data.ndim == 2 else None
    if library == "polars" and hasattr(data, "to_series"):
        return Frame(data.columns, data.height, data.to_series)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return Frame(data.column_names, data.num_rows, data.column)
    if library == "polars" and hasattr(data, "collect"):
        raise DataTypeError("The table is a LazyFrame. Call .collect() on it first.")
    if (hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")) or (
        library == "pyarrow" and hasattr(data, "read_all")
    ):
        import pyarrow as pa

        return open_frame(pa.table(data))
    if hasattr(data, "columns"):
        import narwhals

        frame = narwhals.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame):
            return open_frame(frame.to_arrow())
    return None


def names_as_text(given: Any, frame: Frame | None) -> Any:
    """Names as pandas has them, such as `[3, 4]` or `frame.columns[:2]`, as `frame` spells them.

    Anything else, such as a value for each row, is given back as it is.
    """
    is_index = library_of(given) == "pandas" and hasattr(given, "get_loc")
    if frame is None or not (is_index or isinstance(given, list)) or len(given) == frame.num_rows:
        return given
    names = [str(name) for name in given[: len(frame.names)]]
    return names if set(names) < set(frame.names) and len(names) == len(given) else given


def are_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)


def columns_of_records(records: Iterable[Any]) -> dict[Any, Any]:
    """A name that only some records have is missing in the others."""
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataTypeError(f"Record {number} is a {type(record).__name__}, not a dict.")
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        columns[name] = np.fromiter((record.get(name) for record in records), object)
    return columns


def frame_of_array(array: Array) -> Frame:
    names = [f"Column_{index}" for index in range(array.shape[1])]
    return Frame(names, len(array), lambda position: array[:, position], named=False)


def _from_mapping(mapping: Mapping[Any, Any]) -> Frame:
    names = [str(name) for name in mapping]
    given = map(unwrapped, mapping.values())
    columns = [_on_host(column) if library_of(column) else as_array(column) for column in given]
    for name, column in zip(names, columns, strict=True):
        if getattr(column, "ndim", 1) != 1:
            raise DataTypeError(f"Column {name!r} must be a list or array with one value a row.")
        if len(column) != len(columns[0]):
            raise DataError(
                f"Column {name!r} has {len(column)} rows, but {names[0]!r} has {len(columns[0])}."
            )
    return Frame(names, len(columns[0]) if columns else 0, columns.__getitem__)


def _on_host(column: Any) -> Any:
    return column.get() if library_of(column) == "cupy" else column


def _from_pandas(frame: Any) -> Frame:
    names = [str(name) for name in frame.columns.tolist()]
    if _is_one_matrix(frame):
        matrix = frame.to_numpy()
        return Frame(names, len(frame), lambda position: matrix[:, position], matrix=matrix)
    series = [column for _, column in frame.items()]
    # The first column is dense, so that the frame's SHAP values are an array as any frame's are.
    sparse = {at: held for at in range(1, len(series)) if (held := as_sparse_column(series[at]))}
    return Frame(names, len(frame), series.__getitem__, sparse=sparse)


def _is_one_matrix(frame: Any) -> bool:
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) != 1 or not all(isinstance(d, np.dtype) and d.kind in "iuf" for d in dtypes):
        return False
    # Two reads share memory only where the frame is one block, which pandas lends uncopied.
    return frame.size < 1 << 20 or np.may_share_memory(frame[:1].to_numpy(), frame[:1].to_numpy())
