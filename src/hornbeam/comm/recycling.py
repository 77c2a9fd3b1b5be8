"""Working memory that one collective leaves to the next.

Dask sets its workers' allocator to give large blocks straight back to the system. Faulting their
pages in again for each call takes longer than the transfer does.
"""

import math
import weakref
from collections import deque

import numpy as np

from hornbeam.comm.arrays import Array, DType, Shape, blank

LEAST_BYTES, BLOCK_BYTES = 1 << 17, 1 << 23
# Enough for two calls in flight. Only the pages that have been used take memory.
_spare: deque[Array] = deque(maxlen=6)


def temporary(shape: Shape, dtype: DType) -> Array:
    """As `blank`, for an array that no caller will keep."""
    length = math.prod(shape)
    if dtype.names or not LEAST_BYTES <= length * dtype.itemsize <= BLOCK_BYTES:
        return blank(shape, dtype)
    try:
        block = _spare.pop()
    except IndexError:
        block = np.empty(BLOCK_BYTES, np.uint8)
    # Behind a memoryview, `lease` and not `block` is what all views of the result keep alive.
    lease = np.frombuffer(block.data, dtype, length)
    weakref.finalize(lease, _spare.append, block)
    return lease.reshape(shape)
