"""Where each feature's bins lie in a histogram of the pool."""

from typing import NamedTuple

import numpy as np

from hornbeam.data.binned import BinnedData
from hornbeam.data.rows import SPARSE
from hornbeam.runtime.kernel import Array

# In bins of 8 bytes.
_LINE, _SECTOR = 16, 4


class PoolLayout(NamedTuple):
    starts: Array  # per feature
    size: int


def pool_layout(data: BinnedData) -> PoolLayout:
    """Features start on whole sectors of memory, and large ones on whole cache lines.

    Sparse entries number their bins without gaps, so a table that has any gets no padding.
    """
    counts = data.bins.counts
    if (data.rows.storage == SPARSE).any():
        return PoolLayout(data.bins.offsets[:-1], data.bins.total)
    small = counts <= 4 * _LINE
    sizes = counts + -counts % np.where(small, _SECTOR, _LINE)
    order = np.argsort(small, kind="stable")
    starts = np.empty(len(counts), np.int64)
    starts[order] = np.cumsum(sizes[order]) - sizes[order]
    return PoolLayout(starts, int(sizes.sum() + -sizes.sum() % _LINE))
