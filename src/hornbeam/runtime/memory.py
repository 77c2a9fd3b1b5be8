"""Memory for arrays that kernels read at scattered places."""

import math

import numpy as np
import numpy.typing as npt

from hornbeam.runtime.kernel import Array

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


def aligned_empty(count: int, dtype: npt.DTypeLike) -> Array:
    """Starts on a cache line or, if it is long, on a huge page.

    NumPy asks Linux for huge pages from 4 MiB on; shorter arrays are given that much room.
    """
    size = count * np.dtype(dtype).itemsize
    unit = _HUGE_PAGE if size >= _HUGE_PAGE // 2 else _CACHE_LINE
    memory = np.empty((-(-size // unit) + 1) * unit, np.uint8)
    return memory[-memory.ctypes.data % unit :][:size].view(dtype)


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """int64, starting on a cache line. Pages take no memory until they are written."""
    size = 8 * math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(np.int64).reshape(shape)
