"""The rows that bins are chosen from, laid out feature by feature."""

from typing import Any

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.data.rows import to_host
from hornbeam.data.tiles import tiles
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_tasks


def sample_features(source: FeatureSource, chosen: Array, threads: int) -> list[list[Array]]:
    """For each feature, pieces holding its values in the ascending rows `chosen`.

    The gaps of a sparse part are left out: whatever a feature lacks of `len(chosen)` is zeros.
    """
    samples: list[list[Array]] = [[] for _ in source.schema.features]
    start = 0
    for batch in source.batches():
        first, last = np.searchsorted(chosen, [start, start + batch.num_rows])
        rows = chosen[first:last] - start
        start += batch.num_rows
        columns = [column for part in batch.parts for column in _columns(part, rows, threads)]
        for pieces, column in zip(samples, columns, strict=True):
            pieces.append(column)
    return samples


def _columns(part: Any, rows: Array, threads: int) -> list[Array]:
    everything = len(rows) == part.shape[0]
    if hasattr(part, "indptr"):
        by_column = (part if everything else part[rows]).tocsc()
        bounds = by_column.indptr.tolist()
        return [by_column.data[bounds[i] : bounds[i + 1]] for i in range(part.shape[1])]
    if not isinstance(part, np.ndarray):
        return list(to_host(part[rows].T.copy()))
    columns = np.empty((part.shape[1], len(rows)), part.dtype)
    pieces = tiles(0, len(rows), part.shape[1])

    def transpose(index: int) -> None:
        across, down = pieces[index]
        columns[down, across] = part[across if everything else rows[across], down].T

    run_tasks(transpose, len(pieces), threads)
    return list(columns)
