"""A table of float32 rows, addressed by id, that is read with `pull` and added to with `push`.

Work goes in rounds, each ended by `flush`. In a synchronous table a round's pushes take effect
together at its end, sorted by their `order`, so the sums do not depend on who pushed when.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from hornbeam.errors import DataError, DataTypeError
from hornbeam.paramserver.checkpoint import Checkpoints
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges

# Call it to wait for the rows. It must be called before the round is flushed.
PendingRows: TypeAlias = Callable[[], Array]

_CACHE_LINE = 64


class Table(Protocol):
    """Threads may pull and push at once; `flush` and `checkpoint` need the table to themselves."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def pull(self, ids: Any) -> Array:
        """A copy of these rows."""
        ...

    def ipull(self, ids: Any) -> PendingRows:
        """Start a pull and return at once."""
        ...

    def push(self, ids: Any, deltas: Any, order: int = 0) -> None:
        """Add `deltas[i]` to row `ids[i]`. Neither array may change until the next flush."""
        ...

    def flush(self) -> None:
        """End this worker's round."""
        ...

    def checkpoint(self, step: int) -> None:
        """Store the table as it is once every worker has asked, each just after a flush."""
        ...


def empty_rows(count: int, width: int) -> Array:
    """Uninitialised rows that begin on a cache line."""
    memory = np.empty(count * width + _CACHE_LINE // 4, np.float32)
    skip = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[skip : skip + count * width].reshape(count, width)


def checked_ids(ids: Any, num_rows: int) -> Array:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise DataTypeError(
            f"Row ids must be a list of integers; got {array.dtype} of shape {array.shape}."
        )
    if array.size and (array.min() < 0 or array.max() >= num_rows):
        stray = array[(array < 0) | (array >= num_rows)][0]
        raise DataError(f"Row id {stray} is out of range: the table has {num_rows} rows.")
    return np.ascontiguousarray(array, np.int64)


def checked_deltas(deltas: Any, count: int, width: int) -> Array:
    array = np.asarray(deltas)
    if array.dtype.kind not in "fiu":
        raise DataTypeError(f"Deltas must be numbers; got {array.dtype}.")
    if array.shape != (count, width):
        raise DataError(
            f"The deltas have shape {array.shape}, but {count} rows of this table "
            f"need {(count, width)}."
        )
    return np.ascontiguousarray(array, np.float32)


@kernel
def add_rows(rows: Array, ids: Array, deltas: Array, low: int, high: int) -> None:
    """Add the deltas whose ids lie from `low` up to `high`."""
    for i in range(len(ids)):
        if low <= ids[i] < high:
            row, delta = rows[ids[i]], deltas[i]
            for column in range(len(row)):
                row[column] += delta[column]


class LocalTable:
    """A synchronous table over `rows`, an array in this process."""

    def __init__(
        self, rows: Array, *, threads: int = 1, checkpoints: Checkpoints | None = None
    ) -> None:
        if rows.ndim != 2 or rows.dtype != np.float32 or not rows.flags.carray:
            raise DataTypeError("A table's rows must be a writable float32 matrix in C order.")
        self.rows = rows
        self._threads = threads
        self._checkpoints = checkpoints
        self._pending: list[tuple[int, Array, Array]] = []

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.rows.shape[1]

    def pull(self, ids: Any) -> Array:
        return self.ipull(ids)()

    def ipull(self, ids: Any) -> PendingRows:
        wanted = checked_ids(ids, len(self.rows))
        return lambda: self.rows.take(wanted, axis=0)

    def push(self, ids: Any, deltas: Any, order: int = 0) -> None:
        ids = checked_ids(ids, len(self.rows))
        self._pending.append((order, ids, checked_deltas(deltas, len(ids), self.shape[1])))

    def flush(self) -> None:
        pending, self._pending = sorted(self._pending, key=lambda push: push[0]), []

        def add(low: int, high: int) -> None:
            for _, ids, deltas in pending:
                add_rows(self.rows, ids, deltas, low, high)

        if pending:
            cells = sum(deltas.size for _, _, deltas in pending)
            threads = self._threads if cells > 1 << 18 else 1
            run_ranges(add, len(self.rows), threads, math.ceil(len(self.rows) / 64) or 1)

    def checkpoint(self, step: int) -> None:
        Checkpoints.required(self._checkpoints).save(step, 0, 1, self.rows)
