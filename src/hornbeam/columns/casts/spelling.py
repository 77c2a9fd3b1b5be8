"""Any column as text, spelled as Spark's `CAST(x AS STRING)` spells it.

`text_sizes` and `spell` agree on every row. The first never holds the text of more than a block
of scalars, however long the lists or often repeated the dictionary entries; the second is called
on rows whose size is known to be modest.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.casts import integer_text
from hornbeam.columns.casts.buffers import (
    LIST_TYPES,
    TEXT_TYPES,
    Column,
    DataType,
    null_unless,
    numpy_dtype,
    raw_values,
    unscaled_type,
    used_entries,
    valid_rows,
)
from hornbeam.columns.casts.float_text import float_text
from hornbeam.columns.casts.time_text import time_text
from hornbeam.runtime.kernel import Array

BLOCK_ROWS = 1 << 16
_NULL, _COMMA, _ARROW = "null", ", ", " -> "


def can_spell(kind: DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return can_spell(kind.value_type)
    if isinstance(kind, (*LIST_TYPES, pa.StructType)):
        return all(can_spell(kind.field(index).type) for index in range(kind.num_fields))
    return bool(
        kind in (*TEXT_TYPES, pa.null(), pa.bool_())
        or is_number(kind)
        or pa.types.is_date(kind)
        or pa.types.is_timestamp(kind)
    )


def is_number(kind: DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def text_sizes(column: Column, null_size: int = 0) -> Array:
    """The int64 bytes of each row's text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        entries, indices = used_entries(column)
        sizes = _as_int64(pa.array(text_sizes(entries)).take(indices))
    elif isinstance(kind, LIST_TYPES):
        sizes = _list_sizes(column)
    elif pa.types.is_struct(kind):
        sizes = np.full(len(column), 2 + len(_COMMA) * max(0, kind.num_fields - 1), np.int64)
        for field in column.flatten():
            sizes += text_sizes(field, len(_NULL))
    elif pa.types.is_integer(kind):
        sizes = integer_text.measure(raw_values(column, numpy_dtype(kind)), None, 1, 1)
    elif kind == pa.string_view():
        sizes = raw_values(column, "V16").view(np.int32)[::4].astype(np.int64)
    else:
        sizes = _as_int64(pc.binary_length(column if kind in TEXT_TYPES else spell(column)))
    valid = valid_rows(column)
    return sizes if valid is None else np.where(valid, sizes, null_size)


def spell(column: Column) -> Column:
    """A large string column, null where `column` is."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        entries, indices = used_entries(column)
        return spell(entries).take(indices)
    if isinstance(kind, LIST_TYPES):
        offsets, items = _list_parts(column)
        if is_map := pa.types.is_map(kind):
            texts = _join(_ARROW, *map(_spell_item, items.flatten()))
        else:
            texts = _spell_item(items)
        joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, texts), _scalar(_COMMA))
        return _enclose(joined, "{}" if is_map else "[]", column)
    if pa.types.is_struct(kind):
        fields = [_spell_item(field) for field in column.flatten()]
        joined = _join(_COMMA, *fields) if fields else pa.repeat(_scalar(""), len(column))
        return _enclose(joined, "{}", column)
    if pa.types.is_floating(kind):
        return float_text(column)
    if pa.types.is_decimal(kind):
        return _decimal_text(column)
    if pa.types.is_temporal(kind):
        return time_text(column)
    return column.cast(pa.large_string())


def _list_parts(lists: Column) -> tuple[Array, Column]:
    """Offsets from 0, and the items of the rows that are not null."""
    if pa.types.is_map(lists.type):
        lists = lists.view(pa.list_(lists.type.field(0)))
    offsets = np.zeros(len(lists) + 1, np.int64)
    np.cumsum(_as_int64(pc.list_value_length(lists)), out=offsets[1:])
    return offsets, lists.flatten()


def _list_sizes(lists: Column) -> Array:
    offsets, items = _list_parts(lists)
    bytes_before = np.zeros(len(offsets), np.int64)
    total = 0
    for start in range(0, len(items), BLOCK_ROWS):
        block = items.slice(start, BLOCK_ROWS)
        if pa.types.is_map(lists.type):
            sizes = len(_ARROW) + sum(text_sizes(part, len(_NULL)) for part in block.flatten())
        else:
            sizes = text_sizes(block, len(_NULL))
        ends = total + np.cumsum(sizes)
        rows = slice(*np.searchsorted(offsets, [start, start + len(block)], side="right"))
        bytes_before[rows] = ends[offsets[rows] - start - 1]
        total = ends[-1]
    commas = np.maximum(np.diff(offsets) - 1, 0)
    return np.asarray(2 + np.diff(bytes_before) + len(_COMMA) * commas)


def _decimal_text(decimals: Column) -> Column:
    """Plain digits with the type's scale: Arrow would write 0.0000001 as 1E-7."""
    kind = decimals.type
    unscaled = decimals.view(unscaled_type(kind)).cast(pa.large_string())
    if kind.scale <= 0:
        scaled = _join("", unscaled, _scalar("0" * -kind.scale))
        return pc.if_else(pc.equal(unscaled, "0"), unscaled, scaled)
    sign = pc.if_else(pc.starts_with(unscaled, "-"), _scalar("-"), _scalar(""))
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), kind.scale + 1, "0")
    return _join("", sign, pc.binary_replace_slice(digits, -kind.scale, -kind.scale, "."))


def _spell_item(column: Column) -> Column:
    return pc.fill_null(spell(column), _NULL)


def _enclose(text: Column, brackets: str, source: Column) -> Column:
    enclosed = _join("", _scalar(brackets[0]), text, _scalar(brackets[1]))
    return null_unless(source.is_valid(), enclosed) if source.null_count else enclosed


def _join(separator: str, *parts: Any) -> Column:
    return pc.binary_join_element_wise(*parts, _scalar(separator))


def _scalar(text: str) -> Any:
    return pa.scalar(text, pa.large_string())


def _as_int64(counts: Column) -> Array:
    return raw_values(pc.fill_null(counts.cast(pa.int64()), 0), np.int64)
