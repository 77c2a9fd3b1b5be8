"""A source's values where kernels can read them, a run of rows at a time.

Device arrays are read where they lie. Host arrays keep their types, and pass through a buffer of
fixed size, so a table need not fit on the device to be binned or scored.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, buffer
from hornbeam.backends.cuda.sources import address, layout
from hornbeam.backends.cuda.transfer import PIECE_BYTES, upload
from hornbeam.columns.column import library_of
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_tasks

STAGING_BYTES = PIECE_BYTES
_TASK_BYTES = 1 << 20


class Run(NamedTuple):
    first_row: int
    size: int
    columns: int  # the address of a RawColumn for each feature


def describe(matrix: Any, start: int) -> Array:
    """A RawColumn for each column of a matrix whose first cell is at the device address `start`."""
    columns = np.zeros(matrix.shape[1], layout("RawColumn"))
    columns["cells"] = start + np.arange(len(columns)) * matrix.strides[1]
    columns["stride"] = matrix.strides[0]
    columns["kind"], columns["size"] = ord(matrix.dtype.kind), matrix.dtype.itemsize
    return columns


def plan_staging(source: FeatureSource) -> dict[str, Buffer]:
    width = len(source.schema.features)
    # Always room for eight rows of the widest type.
    size = max(min(STAGING_BYTES, 8 * width * (source.num_rows + 8)), 64 * width)
    return {"staging": buffer("u1", size), "raw_columns": buffer(layout("RawColumn"), width)}


def device_runs(
    gpu: Gpu, source: FeatureSource, buffers: dict[str, DeviceArray], threads: int, most_rows: int
) -> Iterator[Run]:
    """Runs of up to `most_rows`. Work on one must be queued before the next is asked for."""
    staging, table = buffers["staging"], address(buffers["raw_columns"])
    filling = moving = gpu.pinned(0, np.uint8)
    row = 0
    try:
        for batch in source.batches():
            row += batch.num_rows
            if row > source.num_rows:
                break
            parts = [part if is_on_host(part) else gpu.adopt(part) for part in batch.parts]
            row_bytes = sum(p.shape[1] * _staged_type(p).itemsize for p in parts if is_on_host(p))
            if row_bytes and not len(filling):
                filling, moving = (gpu.pinned(staging.nbytes, np.uint8) for _ in range(2))
            # A multiple of eight rows keeps every part aligned.
            step = min(most_rows, staging.nbytes // row_bytes // 8 * 8 if row_bytes else most_rows)
            for start in range(0, batch.num_rows, step):
                rows = slice(start, min(start + step, batch.num_rows))
                columns, size = _stage(parts, rows, filling, address(staging), threads)
                gpu.wait()
                upload(gpu, table, columns)
                gpu.copy(address(staging), address(filling), size)
                filling, moving = moving, filling
                yield Run(row - batch.num_rows + start, rows.stop - start, table)
            gpu.wait()
    finally:
        gpu.wait()
    if row != source.num_rows:
        raise DataError(f"The data changed while it was read: it had {source.num_rows:,} rows.")


def is_on_host(part: Any) -> bool:
    return library_of(part) != "cupy"


def is_dense(batch: Batch) -> bool:
    return not any(hasattr(part, "indptr") for part in batch.parts)


def _staged_type(part: Any) -> np.dtype[Any]:
    return np.dtype(np.float64 if part.dtype.itemsize > 8 else part.dtype.newbyteorder("="))


def _stage(
    parts: list[Any], rows: slice, pinned: Array, staging: int, threads: int
) -> tuple[Array, int]:
    """Copy the host parts into `pinned`. Return all the columns, and the bytes that were used."""
    count, used = rows.stop - rows.start, 0
    columns, copies = [], []
    for part in parts:
        if not is_on_host(part):
            columns.append(describe(part, address(part) + rows.start * part.strides[0]))
            continue
        by_column = isinstance(part, np.ndarray) and abs(part.strides[0]) < abs(part.strides[1])
        staged: Array = np.ndarray(
            (count, part.shape[1]),
            _staged_type(part),
            pinned,
            used,
            order="F" if by_column else "C",
        )
        columns.append(describe(staged, staging + used))
        used += -(-staged.nbytes // 8) * 8
        step = max(1, _TASK_BYTES * count // max(staged.nbytes, 1))
        copies += [(staged[at : at + step], part, rows.start + at) for at in range(0, count, step)]

    def copy(index: int) -> None:
        target, part, start = copies[index]
        values = part[start : start + len(target)]
        np.copyto(target, values.toarray() if hasattr(values, "indptr") else values)

    run_tasks(copy, len(copies), threads if used > _TASK_BYTES else 1)
    return np.concatenate(columns, dtype=layout("RawColumn")), used
