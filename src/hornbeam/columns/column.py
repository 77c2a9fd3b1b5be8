"""One column of any library, reduced to a NumPy array: numbers, or codes into a list of values."""

import datetime
import decimal
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from hornbeam.columns.schema import Category
from hornbeam.errors import DataTypeError

Array: TypeAlias = npt.NDArray[Any]

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NARROW_BYTES = 2**31 - 2


@dataclass(frozen=True)
class Column:
    """`kind` is a feature's kind, or "text" for strings that have no category type.

    With `levels`, `values` are indices into it and -1 is missing; levels may repeat or go unused.
    Without, they are numbers and NaN is missing.
    """

    kind: str
    values: Array
    levels: Sequence[Category] | None = None
    zone: str | None = None  # of timestamps

    def present(self) -> Array:
        return ~np.isnan(self.values) if self.levels is None else self.values >= 0

    def text_rows(self) -> Array:
        assert self.levels is not None
        is_text = [isinstance(level, str) for level in self.levels]
        return np.array([*is_text, False]).take(self.values)

    def level_is_used(self) -> Array:
        assert self.levels is not None
        used = np.zeros(len(self.levels) + 1, dtype=bool)
        used[self.values] = True
        return used[:-1]

    def used_levels(self) -> list[Category]:
        assert self.levels is not None
        return list(itertools.compress(self.levels, self.level_is_used().tolist()))


def library_of(value: object) -> str:
    """The data library that defines the value's class or a base of it, without importing any."""
    for ancestor in type(value).__mro__:
        library = ancestor.__module__.partition(".")[0]
        if library in ("numpy", "pandas", "polars", "pyarrow", "scipy", "cupy"):
            return library
    return ""


def unwrapped(value: Any) -> Any:
    """A frame or series of narwhals as the one inside it, and one such as cuDF's as Arrow's."""
    if library_of(value):
        return value
    if hasattr(value, "to_native"):
        return unwrapped(value.to_native())
    if not (hasattr(value, "to_arrow") and hasattr(value, "iloc")):
        return value
    arrow = value.to_arrow()
    # An index that is not a plain range comes as further columns.
    return arrow.select(range(len(value.columns))) if hasattr(arrow, "column_names") else arrow


def native_numbers(array: Array) -> Array:
    """An array of booleans or real numbers in a type that kernels can read, copied only if not."""
    if isinstance(array, np.ma.MaskedArray):
        return np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
    dtype = array.dtype
    if dtype.kind == "b":
        return np.asarray(array).view(np.uint8)
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return np.asarray(array, dtype=np.float32 if dtype.itemsize < 4 else np.float64)
    if not dtype.isnative or not array.flags.aligned:
        return np.array(array, dtype=dtype.newbyteorder("="))
    return np.asarray(array)


def as_column(values: Any, what: str) -> Column:
    """Read a one-dimensional array, series or list. `what` names it in errors."""
    library = library_of(values := unwrapped(values))
    if library == "pandas":
        return _from_pandas(values, what)
    if library == "polars":
        return _from_polars(values, what)
    if library == "pyarrow":
        return _from_arrow(values, what)
    return _from_numpy(values if library == "numpy" else as_array(values), what)


def as_array(values: Any) -> Array:
    """`np.asarray`, except that numbers listed beside text stay numbers."""
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.array(values, dtype=object)
    return array


def _from_numpy(array: Array, what: str) -> Column:
    if array.dtype.kind in "biuf":
        return Column("boolean" if array.dtype.kind == "b" else "number", native_numbers(array))
    if array.dtype.kind == "c":
        raise DataTypeError(f"{what} holds complex numbers. Use the real part or the magnitude.")
    if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] not in _TICKS_PER_SECOND:
        array = array.astype(f"{array.dtype.kind}8[s]")
    import pyarrow as pa

    try:
        # Arrow cuts a fixed-width string at its first NUL, and cannot read NumPy's StringDType.
        plain = array.astype(object) if array.dtype.kind in "UST" else array
        converted = pa.array(plain, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        return _from_objects(array.tolist(), what)
    if pa.types.is_binary(converted.type) and any(isinstance(item, str) for item in array):
        return _from_objects(array.tolist(), what)
    return _from_arrow(converted, what)


def _from_objects(items: list[Any], what: str) -> Column:
    """The slow way, for Python objects in which Arrow finds no one type."""
    kinds = [type(item).__name__ if library_of(item) == "pandas" else "" for item in items]
    if "Period" in kinds:
        starts = (x.start_time if k == "Period" else x for x, k in zip(items, kinds, strict=True))
        return _from_numpy(np.fromiter(starts, object), what)
    numbers = np.full(len(items), np.nan)
    text: dict[str, int] = {}
    codes = np.full(len(items), -1, dtype=np.int32)
    for row, item in enumerate(items):
        if isinstance(item, str) or kinds[row] == "Interval":
            codes[row] = text.setdefault(str(item), len(text))
        elif item is not None and kinds[row] not in ("NAType", "NaTType"):
            try:
                numbers[row] = float(item)
            except (TypeError, ValueError, OverflowError):
                raise DataTypeError(
                    f"{what} holds a {type(item).__name__} in row {row}, which cannot be read "
                    "as a number or as text. Convert the column to one type."
                ) from None
    if not text:
        return Column("number", numbers)
    if np.isnan(numbers).all():
        return Column("text", codes, list(text))
    text_row, number_row = int(np.argmax(codes >= 0)), int(np.argmin(np.isnan(numbers)))
    raise DataTypeError(
        f"{what} mixes numbers ({items[number_row]!r} in row {number_row}) with text "
        f"({str(items[text_row])[:40]!r} in row {text_row}). Convert the column to one type."
    )


def _from_pandas(series: Any, what: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.to_numpy(), what)
    array = getattr(series, "array", series)
    if dtype.name == "category":
        levels = plain_values(dtype.categories.tolist())
        return Column("ordinal" if dtype.ordered else "category", array.codes, levels)
    if dtype.name.startswith("Sparse"):
        return _from_numpy(np.asarray(series), what)
    if dtype.name.startswith("interval"):
        return _from_objects(series.tolist(), what)
    if dtype.name.startswith("period"):
        return _from_numpy(array.to_timestamp().to_numpy(), what)
    import pyarrow as pa

    try:
        return _from_arrow(pa.array(array), what)
    except (pa.ArrowException, UnicodeError):
        return _from_objects(series.tolist(), what)


def _from_polars(series: Any, what: str) -> Column:
    if series.dtype.is_object():
        return _from_objects(series.to_list(), what)
    if series.dtype.is_integer() and "128" in str(series.dtype):
        series = series.cast(float)
    column = _from_arrow(series.to_arrow(), what)
    # An Enum is Polars' usual type for a known set of values, whether or not they have an order.
    return Column("category", column.values, column.levels) if column.kind == "ordinal" else column


def _from_arrow(array: Any, what: str) -> Column:
    import pyarrow as pa

    kind, types = array.type, pa.types
    if types.is_null(kind):
        return Column("empty", np.full(len(array), np.nan))
    if types.is_boolean(kind):
        return Column("boolean", _to_numpy(array.cast(pa.uint8())))
    if types.is_integer(kind) or types.is_floating(kind):
        return Column("number", native_numbers(_to_numpy(array)))
    if types.is_decimal(kind):
        # The direct cast is not correctly rounded.
        return Column("number", _to_numpy(array.cast(pa.large_string()).cast(pa.float64())))
    if types.is_dictionary(kind):
        return _from_dictionary(array, "ordinal" if kind.ordered else "category")
    # Chunks share one dictionary, which their 32-bit offsets may not span.
    outgrown = kind in (pa.string(), pa.binary()) and array.nbytes > _NARROW_BYTES
    if outgrown or kind in (pa.string_view(), pa.binary_view()):
        wide = pa.large_string() if kind in (pa.string(), pa.string_view()) else pa.large_binary()
        return _from_arrow(array.cast(wide), what)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return _from_dictionary(array.dictionary_encode(), "text")
    if types.is_date(kind):
        return Column("date", _seconds(array.cast(pa.date64()), "ms"))
    if types.is_timestamp(kind):
        return Column("timestamp", _seconds(array, kind.unit), zone=kind.tz)
    if types.is_duration(kind):
        return Column("duration", _seconds(array, kind.unit))
    if types.is_time(kind):
        return Column("time", _seconds(array.cast(pa.time64("ns")), "ns"))
    raise DataTypeError(
        f"{what} is of type {str(kind)[:60]}. Use numbers, booleans, text, categories or dates, "
        "with one value to a cell, or leave it out."
    )


def _to_numpy(array: Any) -> Array:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _seconds(array: Any, unit: str) -> Array:
    # Whole seconds and the rest apart, so that an instant is the same float in every unit.
    ticks = _to_numpy(array.cast("int64").fill_null(0))
    whole, rest = np.divmod(ticks, _TICKS_PER_SECOND[unit])
    seconds: Array = whole + rest / _TICKS_PER_SECOND[unit]
    if array.null_count:
        seconds[_to_numpy(array.is_null())] = np.nan
    return seconds


def _from_dictionary(array: Any, kind: str) -> Column:
    levels: list[Any] = []
    pieces = []
    dictionary, start = None, 0
    for chunk in getattr(array, "chunks", [array]):
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary, start = chunk.dictionary, len(levels)
            levels += dictionary.to_pylist()
        codes = _to_numpy(chunk.indices.cast("int32").fill_null(-1))
        pieces.append(np.where(codes < 0, codes, codes + start) if start else codes)
    codes = pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, np.int32), *pieces])
    if kind != "text":
        absent = [level is None or level != level for level in levels]
        if any(absent):
            codes = np.where(np.array([*absent, True])[codes], -1, codes)
            codes = np.append(np.cumsum(~np.array(absent)) - 1, -1)[codes]
            levels = [level for level, gone in zip(levels, absent, strict=True) if not gone]
    return Column(kind, codes, plain_values(levels))


def plain_values(values: list[Any]) -> list[Category]:
    if set(map(type, values)) <= {str, int, float, bool}:
        return values
    return [_plain_value(value) for value in values]


def _plain_value(value: Any) -> Category:
    """A category value as a model file can hold it, the same from every library."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, int, float, bool):
        return value  # type: ignore[no-any-return]
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        if value.tzinfo is not None:
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        return str(value.isoformat()).removesuffix("T00:00:00")
    return str(value)
