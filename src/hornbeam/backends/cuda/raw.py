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
from hornbeam.backends.cuda.transfer import upload
from hornbeam.columns.source import FeatureSource
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_tasks

STAGING_BYTES = 64 << 20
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
    filling, moving = gpu.pinned(staging.nbytes, np.uint8), gpu.pinned(staging.nbytes, np.uint8)
    row = 0
    try:
        for batch in source.batches():
            row += batch.num_rows
            if row > source.num_rows:
                break
            parts = [part if _on_host(part) else gpu.adopt(part) for part in batch.parts]
            row_bytes = sum(p.shape[1] * _staged_type(p).itemsize for p in parts if _on_host(p))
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


def _on_host(part: Any) -> bool:
    return isinstance(part, np.ndarray) or hasattr(part, "indptr")


def _staged_type(part: Any) -> np.dtype[Any]:
    return np.dtype(np.float64 if part.dtype.itemsize > 8 else part.dtype.newbyteorder("="))


def _stage(
    parts: list[Any], rows: slice, pinned: Array, staging: int, threads: int
) -> tuple[Array, int]:
    """Copy the host parts into `pinned`. Return all the columns, and the bytes that were used."""
    count, used = rows.stop - rows.start, 0
    columns, copies = [], []
    for part in parts:
        if not _on_host(part):
            columns.append(describe(part, address(part) + rows.start * part.strides[0]))
            continue
        values = part[rows] if isinstance(part, np.ndarray) else part[rows].toarray()
        by_column = abs(values.strides[0]) < abs(values.strides[1])
        staged: Array = np.ndarray(
            values.shape, _staged_type(part), pinned, used, order="F" if by_column else "C"
        )
        columns.append(describe(staged, staging + used))
        used += -(-staged.nbytes // 8) * 8
        step = max(1, _TASK_BYTES * count // max(staged.nbytes, 1))
        copies += [(staged[at : at + step], values[at : at + step]) for at in range(0, count, step)]
    run_tasks(lambda i: np.copyto(*copies[i]), len(copies), threads if used > _TASK_BYTES else 1)
    return np.concatenate(columns, dtype=layout("RawColumn")), used
