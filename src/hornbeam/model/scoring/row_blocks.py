"""Any batch of features as what kernels read: small row-major float64 blocks of chosen columns.

Only a block at a time is ever dense, and one layout means one compiled version of each kernel.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hornbeam.columns.source import Batch
from hornbeam.runtime.kernel import Array, kernel


def is_sparse(part: Any) -> bool:
    return hasattr(part, "indptr")


class RowBlocks:
    """Reads the ascending `features` of a batch. Threads may share it."""

    def __init__(self, batch: Batch, features: Array) -> None:
        self._width = len(features)
        self._dense: list[tuple[Any, Array | slice, slice]] = []
        self._sparse: list[tuple[Any, Array]] = []
        edges = np.cumsum([0, *(part.shape[1] for part in batch.parts)])
        cuts = np.searchsorted(features, edges).tolist()
        for index, part in enumerate(batch.parts):
            first, stop = cuts[index], cuts[index + 1]
            if first == stop:
                continue
            if is_sparse(part):
                column_of = np.full(part.shape[1], -1, np.int32)
                column_of[features[first:stop] - edges[index]] = np.arange(first, stop)
                self._sparse.append((part, column_of))
            else:
                whole = stop - first == part.shape[1]
                chosen = slice(None) if whole else features[first:stop] - edges[index]
                self._dense.append((part, chosen, slice(first, stop)))

    def read(self, start: int, stop: int, block_rows: int) -> Iterator[tuple[int, Array]]:
        """Yield each block's first row and its values, which last until the next is asked for."""
        buffer = (np.zeros if self._sparse else np.empty)(
            (min(block_rows, stop - start), self._width)
        )
        for first in range(start, stop, block_rows):
            last = min(first + block_rows, stop)
            block = buffer[: last - first]
            for part, chosen, columns in self._dense:
                values = part[first:last, chosen]
                block[:, columns] = values if isinstance(values, np.ndarray) else values.get()
            entries = [(*_entries(part, first, last), where) for part, where in self._sparse]
            for offsets, indices, values, column_of in entries:
                _scatter(offsets, indices, values, column_of, block)
            yield first, block
            # Clearing only what was set keeps the cost of a row to its stored values.
            for offsets, indices, values, column_of in entries:
                values.fill(0)
                _scatter(offsets, indices, values, column_of, block)


def _entries(part: Any, first: int, last: int) -> tuple[Array, Array, Array]:
    offsets = part.indptr[first : last + 1].astype(np.int64)
    stored = slice(offsets[0], offsets[-1])
    offsets -= stored.start
    return offsets, part.indices[stored].astype(np.uint32), part.data[stored].astype(np.float64)


@kernel
def _scatter(offsets: Array, indices: Array, values: Array, column_of: Array, block: Array) -> None:
    for row in range(len(block)):
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            column = column_of[indices[entry]]
            if column >= 0:
                block[row, column] = values[entry]
