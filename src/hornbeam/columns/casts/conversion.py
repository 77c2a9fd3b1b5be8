"""Casts to fixed-width types. A value that does not fit becomes null; the caller may object."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.casts import parsing
from hornbeam.columns.casts.buffers import (
    TEXT_TYPES,
    Column,
    DataType,
    null_unless,
    numpy_dtype,
    raw_values,
    used_entries,
    where_valid,
)
from hornbeam.columns.casts.spelling import is_number, spell
from hornbeam.runtime.kernel import Array


def can_convert(source: DataType, target: DataType) -> bool:
    if pa.types.is_dictionary(source):
        return can_convert(source.value_type, target)
    if pa.types.is_timestamp(target) and _is_moment(source):
        # Gaining or losing a time zone would need a guess at what the clock meant.
        return bool(getattr(source, "tz", None)) == bool(target.tz)
    for family in (_is_quantity, _is_moment):
        if family(target):
            return family(source) or source in (*TEXT_TYPES, pa.null())
    return False


def _is_quantity(kind: DataType) -> bool:
    return is_number(kind) or bool(kind == pa.bool_())


def _is_moment(kind: DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def what_fits(kind: DataType) -> str:
    """For error messages."""
    if pa.types.is_integer(kind):
        bounds = np.iinfo(numpy_dtype(kind))
        return f"whole numbers from {bounds.min} to {bounds.max}"
    if pa.types.is_floating(kind):
        limits = np.finfo(numpy_dtype(kind))
        return f"numbers up to {limits.max:.4g}, and integers only exactly"
    if pa.types.is_decimal(kind):
        return f"numbers of {kind.precision} digits, {kind.scale} of them after the point"
    if pa.types.is_timestamp(kind):
        example = "2024-02-29 12:30:00" + ("+01:00" if kind.tz else "")
        return f"times such as {example}, in a 64-bit count of whole {kind.unit}"
    return "dates such as 2024-02-29" if _is_moment(kind) else "true/false, t/f, yes/no, y/n, 1/0"


def convert(column: Column, target: DataType) -> Column:
    source = column.type
    if source == target:
        return column
    if source == pa.null():
        return pa.nulls(len(column), target)
    if pa.types.is_dictionary(source):
        entries, indices = used_entries(column)
        return convert(entries, target).take(indices)
    if source in TEXT_TYPES:
        return _parse(column.cast(pa.large_string()), target)
    if _is_moment(source):
        return _convert_moments(column, target)
    if source == pa.bool_():
        return convert(column.cast(pa.uint8()), target)
    if source == pa.float16():
        return convert(column.cast(pa.float32()), target)
    if target == pa.bool_():
        return (convert(column, pa.float64()) if pa.types.is_decimal(source) else column).cast(
            target
        )
    # Arrow's casts to and from decimals refuse whole types, wrap, or miss the nearest float.
    if pa.types.is_decimal(target):
        return parsing.read_decimals(spell(column), target, rounded=pa.types.is_floating(source))
    if pa.types.is_decimal(source):
        text = spell(column)
        if pa.types.is_integer(target) and source.scale > 0:
            text = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
        return _parse(text, target)
    values = raw_values(column, numpy_dtype(source))
    with np.errstate(all="ignore"):
        converted = values.astype(numpy_dtype(target))
        return where_valid(converted, target, _kept(values, converted), column)


def _kept(values: Array, converted: Array) -> Array:
    """Which values survived. Only a float made from a float may be rounded."""
    if values.dtype.kind == converted.dtype.kind == "f":
        return np.asarray(np.isinf(converted) == np.isinf(values))
    kept: Array = converted.astype(values.dtype) == values
    if "f" not in (values.dtype.kind, converted.dtype.kind):
        return np.asarray(kept & ((converted < 0) == (values < 0)))
    # Out of range, a conversion may saturate, and come back looking right.
    floats, integers = (values, converted) if values.dtype.kind == "f" else (converted, values)
    bounds = np.iinfo(integers.dtype)
    return kept & (floats >= np.float64(bounds.min)) & (floats < np.float64(bounds.max + 1))


def _parse(text: Column, target: DataType) -> Column:
    if pa.types.is_integer(target):
        return parsing.read_integers(text, target)
    if pa.types.is_date(target):
        return parsing.read_dates(text).cast(target)
    text = pc.ascii_trim_whitespace(text)
    if target == pa.bool_():
        return parsing.read_booleans(text)
    if target == pa.float16():
        return convert(parsing.read_floats(text, pa.float64()), target)
    if pa.types.is_floating(target):
        return parsing.read_floats(text, target)
    if pa.types.is_decimal(target):
        return parsing.read_decimals(text, target)
    shaped = pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d")
    return _cast_rows_that_can(null_unless(shaped, text), target)


def _convert_moments(column: Column, target: DataType) -> Column:
    if pa.types.is_date(target):
        # The date that the text would show: Arrow's own cast wraps, and ignores late summer time.
        dates = pc.list_element(pc.split_pattern(spell(column), " "), 0)
        return _parse(dates, target)
    if pa.types.is_date(column.type):
        # Arrow multiplies days into ticks unchecked, but checks from one unit to another.
        column = column.cast(pa.date64()).view(pa.timestamp("ms"))
    return _cast_rows_that_can(column, target)


def _cast_rows_that_can(column: Column, target: DataType) -> Column:
    """Arrow's checked cast, which does not say which row failed, on ever smaller parts."""
    try:
        return column.cast(target)
    except pa.ArrowInvalid:
        if len(column) == 1:
            return pa.nulls(1, target)
    step = -(-len(column) // 16)
    parts = [column.slice(start, step) for start in range(0, len(column), step)]
    return pa.concat_arrays([_cast_rows_that_can(part, target) for part in parts])
