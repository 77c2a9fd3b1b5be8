"""A ragged column: rows of different lengths, stored end to end.

Row `i` is `values[offsets[i]:offsets[i + 1]]`. The offsets are checked once, when the column is
made, and cannot be changed afterwards, so kernels may trust them.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from hornbeam.errors import DataError, DataTypeError

_Offsets = npt.NDArray[np.int64]


class Ragged:
    """`values` is a NumPy array, an Arrow array, or another `Ragged` for one more level.

    `offsets` starts at 0, never falls, and ends at `len(values)`. Values are never copied.
    """

    __slots__ = ("_offsets", "_values")

    def __init__(self, values: Any, offsets: npt.ArrayLike) -> None:
        self._values = _as_values(values)
        self._offsets = _checked_offsets(offsets, len(self._values))

    @classmethod
    def from_lengths(cls, values: Any, lengths: npt.ArrayLike) -> "Ragged":
        """The column whose rows take `lengths[0]`, `lengths[1]`, ... of `values` in turn."""
        values = _as_values(values)
        counts = _as_int64(lengths, "lengths")
        if (negative := counts < 0).any():
            row = int(negative.argmax())
            raise DataError(f"Row {row} has length {counts[row]}; a length cannot be negative.")
        offsets = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=offsets[1:])
        # A sum that wraps passes through a negative value, wherever it ends.
        if offsets[-1] != len(values) or offsets.min() < 0:
            raise DataError(
                f"The lengths add up to {sum(counts.tolist()):,}, "
                f"but there are {len(values):,} values."
            )
        return cls._trusted(values, offsets)

    @classmethod
    def from_arrow(cls, lists: Any) -> "Ragged":
        """View an Arrow list, large list or fixed-size list array; nested lists nest.

        The values are shared: as NumPy if they are numbers without nulls, else as Arrow. Offsets
        are shared too if they are 64-bit and start at 0. Several chunks are joined, by a copy.
        """
        import pyarrow as pa

        list_types = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
        if not isinstance(kind := getattr(lists, "type", type(lists)), list_types):
            raise DataTypeError(f"A ragged column is made from Arrow lists, not from {kind}.")
        if isinstance(lists, pa.ChunkedArray):
            single = lists.num_chunks == 1
            lists = lists.chunk(0) if single else lists.cast(_wide(kind)).combine_chunks()
        if lists.null_count:
            row = lists.is_null().index(True).as_py()
            raise DataError(
                f"Row {row} is null, and a ragged column has no null rows. "
                "Use fill_null([]) or drop_null() first."
            )
        if isinstance(lists.type, pa.FixedSizeListType):
            offsets = np.arange(len(lists) + 1) * lists.type.list_size
        else:
            offsets = lists.offsets.to_numpy() if len(lists) else np.zeros(1, np.int64)
        values = lists.flatten()
        if isinstance(values.type, list_types):
            values = cls.from_arrow(values)
        elif not values.null_count and (
            pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        ):
            values = values.to_numpy()
        return cls(values, offsets - offsets[0] if offsets[0] else offsets)

    @classmethod
    def _trusted(cls, values: Any, offsets: _Offsets) -> "Ragged":
        column = cls.__new__(cls)
        offsets.flags.writeable = False
        column._values, column._offsets = values, offsets
        return column

    @property
    def values(self) -> Any:
        return self._values

    @property
    def offsets(self) -> _Offsets:
        """Read-only int64, one more than there are rows."""
        return self._offsets

    @property
    def lengths(self) -> _Offsets:
        return np.diff(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, which: int | slice) -> Any:
        """A view of one row's values, or a ragged column of consecutive rows."""
        if isinstance(which, slice):
            start, stop, step = which.indices(len(self))
            if step != 1:
                raise IndexError(f"A ragged column is sliced with a step of 1, not {step}.")
            offsets = self._offsets[start : max(start, stop) + 1]
            return self._trusted(self._values[offsets[0] : offsets[-1]], offsets - offsets[0])
        row = operator.index(which)
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row} in a column of {len(self):,} rows.")
        row %= len(self)
        return self._values[self._offsets[row] : self._offsets[row + 1]]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (self._values, self._offsets)

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} rows, {len(self._values):,} values)"

    def to_arrow(self) -> Any:
        """An Arrow large list array that shares these offsets, and values that are numbers."""
        import pyarrow as pa

        values = self._values
        if isinstance(values, Ragged):
            values = values.to_arrow()
        return pa.LargeListArray.from_arrays(self._offsets, values)


def _wide(kind: Any) -> Any:
    """`kind` with 64-bit offsets throughout, so that joining chunks cannot overflow."""
    import pyarrow as pa

    if isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)):
        return pa.large_list(_wide(kind.value_type))
    return {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}.get(kind, kind)


def _as_values(values: Any) -> Any:
    if isinstance(values, Ragged) or type(values).__module__.startswith("pyarrow"):
        return values
    array = np.asarray(values)
    if array.ndim == 0:
        raise DataTypeError(f"The values must be an array, not {type(values).__name__}.")
    return array


def _as_int64(numbers: npt.ArrayLike, what: str) -> _Offsets:
    array = np.asarray(numbers)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise DataTypeError(
            f"The {what} must be a one-dimensional array of integers, "
            f"not {array.dtype} of shape {array.shape}."
        )
    if array.dtype == np.uint64 and array.max(initial=0) >= 2**63:
        raise DataError(f"The {what} hold {array.max():,}, which is more than 2**63 - 1.")
    # What the caller can still write to could change after it has been checked.
    owner = array.base if isinstance(array.base, np.ndarray) else array
    return array.astype(np.int64, order="C", copy=owner.flags.writeable)


def _checked_offsets(numbers: npt.ArrayLike, num_values: int) -> _Offsets:
    offsets = _as_int64(numbers, "offsets")
    if len(offsets) == 0 or offsets[0] != 0:
        raise DataError(f"The offsets must start with 0, but they start {offsets[:3].tolist()}.")
    if (falls := offsets[1:] < offsets[:-1]).any():
        row = int(falls.argmax())
        raise DataError(
            f"Row {row} starts at {offsets[row]:,} and ends at {offsets[row + 1]:,}; offsets must "
            "never fall. If they were summed in 32 bits, sum them in int64."
        )
    if offsets[-1] != num_values:
        raise DataError(f"The offsets end at {offsets[-1]:,}, but there are {num_values:,} values.")
    offsets.flags.writeable = False
    return offsets
