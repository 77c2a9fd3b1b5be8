"""Moving between Arrow arrays and the NumPy arrays that kernels read and write."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.runtime.kernel import Array

Column: TypeAlias = Any  # A pyarrow.Array
DataType: TypeAlias = Any  # A pyarrow.DataType

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType)


def raw_values(column: Column, dtype: npt.DTypeLike) -> Array:
    """A read-only view of a fixed-width column. Null rows hold anything."""
    if not len(column):
        return np.empty(0, dtype)
    skipped = column.offset * np.dtype(dtype).itemsize
    return _read_only(np.frombuffer(column.buffers()[1], dtype, len(column), skipped))


def numpy_dtype(kind: DataType) -> np.dtype[Any]:
    """The dtype of an Arrow integer or floating-point type."""
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.byte_width}")


def unscaled_type(kind: DataType) -> DataType:
    """The decimal type that reads the same bits as whole numbers."""
    return getattr(pa, f"decimal{kind.bit_width}")(kind.precision, 0)


def text_buffers(text: Column) -> tuple[Array, Array]:
    """Read-only views of a large string column's offsets and bytes."""
    if not len(text):
        return _read_only(np.zeros(1, np.int64)), _read_only(np.empty(0, np.uint8))
    _, offsets, data = text.buffers()
    return (
        _read_only(np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)),
        _read_only(np.frombuffer(data or b"", np.uint8)),
    )


def to_flags(booleans: Column) -> Array:
    """A boolean column as NumPy, with null as False."""
    if not len(booleans):
        return np.empty(0, np.bool_)
    return raw_values(pc.fill_null(booleans, False).cast(pa.uint8()), np.bool_)


def valid_rows(column: Column) -> Array | None:
    """Which rows are not null, or None if all are valid."""
    if pa.types.is_dictionary(column.type) and column.dictionary.null_count:
        return to_flags(column.dictionary.is_valid().take(column.indices))
    return to_flags(column.is_valid()) if column.null_count else None


def from_buffers(kind: DataType, size: int, valid: Array | None, *buffers: Array) -> Column:
    """A column of `size` rows over `buffers`, without a copy."""
    bitmap = None
    if valid is not None and not valid.all():
        bitmap = pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, size, [bitmap, *map(pa.py_buffer, buffers)])


def where_valid(values: Array, kind: DataType, accepted: Array, source: Column) -> Column:
    """`values` as a column that is null where `source` is, and outside `accepted`."""
    valid = valid_rows(source)
    return from_buffers(kind, len(values), accepted if valid is None else accepted & valid, values)


def null_unless(keep: Column, column: Column) -> Column:
    return pc.if_else(keep, column, pa.scalar(None, column.type))


def used_entries(column: Column) -> tuple[Column, Column]:
    """The entries that a dictionary column refers to, and each row's index among them."""
    dictionary = column.dictionary
    if dictionary.type == pa.string_view():  # Arrow cannot take from views.
        dictionary = dictionary.cast(pa.large_string())
    used = pc.dictionary_encode(column.indices)
    return dictionary.take(used.dictionary), used.indices


def _read_only(array: Array) -> Array:
    # Numba would compile each kernel again for a writable array.
    array.flags.writeable = False
    return array
