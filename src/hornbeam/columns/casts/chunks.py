"""Packing measured rows into string arrays that each fit their offsets.

All sums are Python or 64-bit integers. A chunk takes as many rows as fit, and is allocated at its
exact size only once it has been planned.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hornbeam.columns.casts.buffers import Column, DataType, from_buffers
from hornbeam.columns.casts.memory import require_memory
from hornbeam.columns.casts.segments import Segment
from hornbeam.errors import ColumnOverflowError


def offset_dtype(kind: DataType) -> np.dtype[np.signedinteger]:
    return np.dtype(np.int32 if kind == pa.string() else np.int64)


def bytes_beside_text(kind: DataType) -> int:
    """What a row costs besides its text: an offset, and at most a byte to say that it is null."""
    return offset_dtype(kind).itemsize + 1


@dataclass
class _Run:
    """Pieces of one segment: where they begin and end in it, and in the chunk's bytes."""

    segment: Segment
    rows: list[int]
    starts: list[int]


class ChunkPlan:
    def __init__(self) -> None:
        self.runs: list[_Run] = []
        self.num_rows = self.num_bytes = 0

    def add(self, segment: Segment, start: int, num_rows: int, num_bytes: int) -> None:
        if not self.runs or self.runs[-1].segment is not segment:
            self.runs.append(_Run(segment, [start], [self.num_bytes]))
        self.num_rows += num_rows
        self.num_bytes += num_bytes
        self.runs[-1].rows.append(start + num_rows)
        self.runs[-1].starts.append(self.num_bytes)

    def build(self, kind: DataType) -> Column:
        require_memory(self.num_bytes + self.num_rows * bytes_beside_text(kind), "A chunk of text")
        offsets = np.empty(self.num_rows + 1, offset_dtype(kind))
        offsets[0] = 0
        data = np.empty(self.num_bytes, np.uint8)
        valid = None
        done = 0
        for run in self.runs:
            rows = slice(done, done + run.rows[-1] - run.rows[0])
            run.segment.write(np.array(run.rows), np.array(run.starts), offsets[1:][rows], data)
            if (flags := run.segment.valid(run.rows[0], run.rows[-1])) is not None:
                valid = np.ones(self.num_rows, np.bool_) if valid is None else valid
                valid[rows] = flags
            done = rows.stop
        return from_buffers(kind, self.num_rows, valid, offsets, data)


@dataclass(frozen=True)
class Capacity:
    """A chunk holds `limit` bytes, of which each row takes its text and `per_row` more."""

    limit: int
    per_row: int
    way_out: str


def plan_chunks(
    segments: Iterable[Segment], capacity: Capacity, first_row: int = 0
) -> Iterator[ChunkPlan]:
    """`first_row` is the number by which an error calls the first row."""
    plan = ChunkPlan()

    def room() -> int:
        return capacity.limit - plan.num_bytes - plan.num_rows * capacity.per_row

    for segment in segments:
        start = 0
        for num_rows, num_bytes in segment.blocks:
            if num_bytes + num_rows * capacity.per_row <= room():
                plan.add(segment, start, num_rows, num_bytes)
                start += num_rows
                continue
            costs = np.zeros(num_rows + 1, np.int64)
            np.cumsum(segment.row_sizes(start, start + num_rows) + capacity.per_row, out=costs[1:])
            done = 0
            while done < num_rows:
                spent = int(costs[done])
                count = int(costs.searchsorted(spent + room(), side="right")) - 1 - done
                if count:
                    size = int(costs[done + count]) - spent - count * capacity.per_row
                    plan.add(segment, start + done, count, size)
                    done += count
                elif plan.num_rows:
                    yield plan
                    first_row += plan.num_rows
                    plan = ChunkPlan()
                else:
                    raise ColumnOverflowError(
                        f"Row {first_row} alone needs {int(costs[done + 1]) - spent:,} bytes, "
                        f"and a chunk holds at most {capacity.limit:,}. {capacity.way_out}"
                    )
            start += num_rows
    if plan.num_rows:
        yield plan
