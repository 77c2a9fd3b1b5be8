"""A segment: consecutive rows on their way to text, measured but not yet written."""

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from hornbeam.columns.casts.buffers import (
    Column,
    numpy_dtype,
    raw_values,
    text_buffers,
    valid_rows,
)
from hornbeam.columns.casts.spelling import BLOCK_ROWS, spell, text_sizes
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_tasks

# Bounds what is unpacked, or sent to a device, at one time.
SEGMENT_ROWS = 1 << 24
# Text made by Arrow is copied into the result, about this much at a time.
_BLOCK_BYTES = 1 << 22


class Segment(Protocol):
    blocks: list[tuple[int, int]]
    """Rows and bytes of each block, in order."""

    def row_sizes(self, start: int, stop: int) -> Array: ...

    def valid(self, start: int, stop: int) -> Array | None: ...

    def write(self, rows: Array, starts: Array, ends: Array, data: Array) -> None:
        """Put rows `rows[k]` to `rows[k + 1]` at `data[starts[k]]`, and their ends in `ends`."""


def measure_segments(chunks: Iterable[Any], device: ModuleType, threads: int) -> Iterator[Segment]:
    """`device` holds the `measure` and `write` for integers."""
    for chunk in chunks:
        integers = not isinstance(chunk, pa.Array) or pa.types.is_integer(chunk.type)
        for start in range(0, len(chunk), SEGMENT_ROWS):
            rows = chunk[start : start + SEGMENT_ROWS]
            yield _Integers(rows, device, threads) if integers else _Spelled(rows, threads)


class _Integers:
    """Written in place by a device's kernels."""

    def __init__(self, column: Any, device: ModuleType, threads: int) -> None:
        self.column, self.device, self.threads = column, device, threads
        self.in_arrow = isinstance(column, pa.Array)
        self.values = raw_values(column, numpy_dtype(column.type)) if self.in_arrow else column
        sizes = device.measure(self.values, self.valid(0, len(column)), BLOCK_ROWS, threads)
        self.blocks = [
            (min(BLOCK_ROWS, len(column) - block * BLOCK_ROWS), size)
            for block, size in enumerate(sizes.tolist())
        ]

    def row_sizes(self, start: int, stop: int) -> Array:
        sizes: Array = self.device.measure(self.values[start:stop], self.valid(start, stop), 1, 1)
        return sizes

    def valid(self, start: int, stop: int) -> Array | None:
        return valid_rows(self.column[start:stop]) if self.in_arrow else None

    def write(self, rows: Array, starts: Array, ends: Array, data: Array) -> None:
        start, stop = int(rows[0]), int(rows[-1])
        values, valid = self.values[start:stop], self.valid(start, stop)
        self.device.write(values, valid, rows - start, starts, ends, data, self.threads)


class _Spelled:
    """Spelled a block at a time, and copied into place."""

    def __init__(self, column: Column, threads: int) -> None:
        self.column, self.threads = column, threads
        measured = run_tasks(self._measure, -(-len(column) // BLOCK_ROWS), threads)
        self.blocks = [block for blocks in measured for block in blocks]

    def _measure(self, index: int) -> list[tuple[int, int]]:
        sizes = self.row_sizes(index * BLOCK_ROWS, (index + 1) * BLOCK_ROWS)
        firsts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK_BYTES, prepend=-1))
        counts = np.diff(firsts, append=len(sizes))
        return list(zip(counts.tolist(), np.add.reduceat(sizes, firsts).tolist(), strict=True))

    def row_sizes(self, start: int, stop: int) -> Array:
        return text_sizes(self.column[start:stop])

    def valid(self, start: int, stop: int) -> Array | None:
        return valid_rows(self.column[start:stop])

    def write(self, rows: Array, starts: Array, ends: Array, data: Array) -> None:
        def write_piece(k: int) -> None:
            text = spell(self.column[rows[k] : rows[k + 1]])
            if text.null_count:  # Arrow lets a null row own bytes; they were not measured.
                text = text.fill_null("")
            offsets, source = text_buffers(text)
            data[starts[k] : starts[k + 1]] = source[offsets[0] : offsets[-1]]
            ends[rows[k] - rows[0] : rows[k + 1] - rows[0]] = offsets[1:] + (starts[k] - offsets[0])

        run_tasks(write_piece, len(rows) - 1, self.threads)
