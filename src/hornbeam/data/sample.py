"""The rows that bins are chosen from, laid out feature by feature."""

from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.data.rows import to_host
from hornbeam.data.tiles import tiles
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges, run_tasks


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
            pieces += column
    return samples


def _columns(part: Any, rows: Array, threads: int) -> list[list[Array]]:
    everything = len(rows) == part.shape[0]
    if hasattr(part, "indptr"):
        chunks = run_ranges(lambda a, b: _sparse_columns(part[rows[a:b]]), len(rows), threads)
        return [list(pieces) for pieces in zip(*chunks, strict=True)]
    if not isinstance(part, np.ndarray):
        return [[column] for column in to_host(part[rows].T.copy())]
    columns = np.empty((part.shape[1], len(rows)), part.dtype)
    pieces = tiles(0, len(rows), part.shape[1])

    def transpose(index: int) -> None:
        across, down = pieces[index]
        columns[down, across] = part[across if everything else rows[across], down].T

    run_tasks(transpose, len(pieces), threads)
    return [[column] for column in columns]


def _sparse_columns(part: Any) -> list[Array]:
    by_column = part.tocsc()
    return [by_column.data[start:stop] for start, stop in pairwise(by_column.indptr.tolist())]
