"""Copying arrays between the host and the device.

The driver moves ordinary host memory at one core's speed. So a large array goes in pieces through
two pinned buffers: all threads copy one piece while the device moves the other.
"""

import numpy as np

from hornbeam.backends.cuda.gpu import Gpu
from hornbeam.backends.cuda.sources import address
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges

PIECE_BYTES = 32 << 20
_GRAIN_BYTES = 1 << 20


def copy_rows(target: Array, source: Array, threads: int) -> None:
    grain = max(1, _GRAIN_BYTES * len(target) // max(target.nbytes, 1))
    run_ranges(lambda a, b: np.copyto(target[a:b], source[a:b]), len(target), threads, grain)


def upload(gpu: Gpu, target: int, array: Array, threads: int = 1) -> None:
    """Copy `array`, in C order, to a device address. It may be changed as soon as this returns."""
    array = np.ascontiguousarray(array)
    if threads == 1 or array.nbytes <= PIECE_BYTES:
        gpu.copy(target, address(array), array.nbytes)
        return
    source = array.reshape(-1).view(np.uint8)
    filling, moving = gpu.pinned(PIECE_BYTES, np.uint8), gpu.pinned(PIECE_BYTES, np.uint8)
    for start in range(0, len(source), PIECE_BYTES):
        piece = source[start : start + PIECE_BYTES]
        copy_rows(filling[: len(piece)], piece, threads)
        gpu.wait()
        gpu.copy(target + start, address(filling), len(piece))
        filling, moving = moving, filling
    gpu.wait()


def download(gpu: Gpu, array: Array, source: int, threads: int = 1) -> Array:
    """Fill the C-ordered `array` from a device address, and return it."""
    if threads == 1 or array.nbytes <= PIECE_BYTES:
        gpu.copy(address(array), source, array.nbytes)
        gpu.wait()
        return array
    target = array.reshape(-1).view(np.uint8)
    arrived, moving = gpu.pinned(PIECE_BYTES, np.uint8), gpu.pinned(PIECE_BYTES, np.uint8)
    gpu.copy(address(moving), source, PIECE_BYTES)
    for start in range(0, len(target), PIECE_BYTES):
        gpu.wait()
        arrived, moving = moving, arrived
        stop = min(start + PIECE_BYTES, len(target))
        gpu.copy(address(moving), source + stop, min(PIECE_BYTES, len(target) - stop))
        copy_rows(target[start:stop], arrived[: stop - start], threads)
    return array
