"""Integers as decimal text on a GPU: `measure` and `write` of `columns/casts/integer_text.py`."""

from typing import Any

import numpy as np

from hornbeam.backends.cuda import gpu as devices
from hornbeam.backends.cuda.geometry import THREADS, blocks_for
from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.backends.cuda.memory import Buffer, allocate, buffer
from hornbeam.backends.cuda.sources import address, struct
from hornbeam.backends.cuda.transfer import download, upload
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array


def measure(values: Any, valid: Array | None, block_rows: int, threads: int) -> Array:
    with _gpu_for(values) as gpu:
        plan = {"sizes": buffer("i8", blocks_for(len(values), block_rows))}
        return _Column(gpu, values, valid, plan, threads).measure(block_rows)


def write(
    values: Any,
    valid: Array | None,
    rows: Array,
    starts: Array,
    ends: Array,
    data: Array,
    threads: int,
) -> None:
    text, blocks = data[starts[0] : starts[-1]], blocks_for(len(values))
    plan = {
        "sizes": buffer("i8", blocks + 1),
        "text": buffer("u1", len(text)),
        "ends": buffer(ends.dtype, len(values)),
        "changed": buffer("i8", 1),
    }
    with _gpu_for(values) as gpu:
        column = _Column(gpu, values, valid, plan, threads)
        at = {name: address(column.buffers[name]) for name in plan}
        block_starts = np.concatenate([[0], np.cumsum(column.measure(THREADS))])
        _require_unchanged(block_starts[-1] == len(text))
        upload(gpu, at["sizes"], block_starts)
        gpu.clear(at["changed"], 8)
        gpu.launch(
            *("integer_text.write_text", blocks, *column.arguments, at["sizes"], at["text"]),
            *(at["ends"], ends.itemsize, int(starts[0]), at["changed"]),
        )
        _require_unchanged(not download(gpu, np.empty(1, np.int64), at["changed"])[0])
        download(gpu, text, at["text"], threads)
        download(gpu, ends[: len(values)], at["ends"], threads)


def _gpu_for(values: Any) -> Gpu:
    return devices.open_gpu(-1 if isinstance(values, np.ndarray) else values.device.id)


def _require_unchanged(unchanged: bool) -> None:
    if not unchanged:
        raise DataError("The column was changed while it was being cast.")


class _Column:
    """The rows on the device, beside the buffers of `plan`."""

    def __init__(
        self, gpu: Gpu, values: Any, valid: Array | None, plan: dict[str, Buffer], threads: int
    ) -> None:
        self._gpu, self._count = gpu, len(values)
        on_host = {"valid": valid, "values": values}
        on_host = {name: array for name, array in on_host.items() if isinstance(array, np.ndarray)}
        plan = plan | {name: buffer(array.dtype, len(array)) for name, array in on_host.items()}
        self.buffers: dict[str, DeviceArray] = allocate(gpu, plan, "The cast", "Use device='cpu'.")
        for name, array in on_host.items():
            upload(gpu, address(self.buffers[name]), array, threads)
        values = self.buffers.get("values", values)
        kind, size = ord(values.dtype.kind), values.dtype.itemsize
        raw = struct(
            "RawColumn", cells=address(values), stride=values.strides[0], kind=kind, size=size
        )
        self.arguments = raw, address(self.buffers.get("valid")), self._count

    def measure(self, run_rows: int) -> Array:
        sizes = np.empty(blocks_for(self._count, run_rows), np.int64)
        at, blocks = address(self.buffers["sizes"]), blocks_for(self._count)
        self._gpu.clear(at, sizes.nbytes)
        self._gpu.launch("integer_text.measure_text", blocks, *self.arguments, int(run_rows), at)
        return download(self._gpu, sizes, at)
