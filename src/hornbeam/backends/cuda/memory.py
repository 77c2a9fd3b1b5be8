"""Device memory: planned as a whole, checked against what is free, and only then taken."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from hornbeam.backends.cuda.gpu import DeviceArray, Gpu
from hornbeam.errors import DeviceError

# Left for the driver: compiled kernels, and its rounding of each allocation.
RESERVE = 256 << 20


class Buffer(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def buffer(dtype: npt.DTypeLike, *shape: int) -> Buffer:
    return Buffer(tuple(map(int, shape)), np.dtype(dtype))


def spare_bytes(gpu: Gpu, plan: Mapping[str, Buffer], purpose: str, advice: str) -> int:
    """What would be free after `plan`. Raises DeviceError if it does not fit."""
    needed = sum(planned.size for planned in plan.values()) + RESERVE
    if needed > gpu.free_bytes():
        gpu.release_cached_memory()
    free = gpu.free_bytes()
    if needed > free:
        largest = sorted(plan, key=lambda name: -plan[name].size)[:3]
        parts = ", ".join(f"{name.replace('_', ' ')} {plan[name].size:,}" for name in largest)
        raise DeviceError(
            f"{purpose} needs {needed:,} bytes of GPU memory, and GPU {gpu.index} has {free:,} "
            f"free. The largest parts: {parts}. {advice}"
        )
    return free - needed


def allocate(
    gpu: Gpu, plan: Mapping[str, Buffer], purpose: str, advice: str
) -> dict[str, DeviceArray]:
    spare_bytes(gpu, plan, purpose, advice)
    return {name: _empty(gpu, planned) for name, planned in plan.items()}


def _empty(gpu: Gpu, planned: Buffer) -> DeviceArray:
    # Records are bytes to CuPy.
    if planned.dtype.names:
        return gpu.empty((planned.size,), np.uint8)
    return gpu.empty(planned.shape, planned.dtype)
