"""The unbinned features, held so that a kernel can read any rows of any of them."""

from typing import Any, NamedTuple

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.data.bins import ZERO_TOLERANCE
from hornbeam.data.rows import to_host
from hornbeam.runtime.kernel import Array, inline


class RawFeatures(NamedTuple):
    """A matrix in row order. It is dense, unless `row_starts` and `features` make it a CSR one."""

    values: Array  # flat, float32 or float64
    width: int
    row_starts: Array  # int64
    features: Array  # int32


def raw_features(source: FeatureSource) -> RawFeatures:
    """A row-major array of floats is used in place. Any other table is copied."""
    width, grid = len(source.schema.features), [batch.parts for batch in source.batches()]
    parts = [part for row in grid for part in row]
    narrow = all(np.can_cast(part.dtype, np.float32) for part in parts)
    dtype = np.float32 if narrow else np.float64
    if any(hasattr(part, "indptr") for part in parts):
        return _sparse(grid, dtype, width)
    if len(parts) == 1:
        matrix = np.ascontiguousarray(to_host(parts[0]), dtype)
    else:
        matrix, start = np.empty((source.num_rows, width), dtype), 0
        for row in grid:
            own = matrix[start : start + row[0].shape[0]]
            np.concatenate([to_host(part) for part in row], axis=1, out=own)
            start += len(own)
    return RawFeatures(matrix.reshape(-1), width, np.empty(0, np.int64), np.empty(0, np.int32))


def _sparse(grid: list[tuple[Any, ...]], dtype: type, width: int) -> RawFeatures:
    import scipy.sparse

    def as_csr(part: Any) -> Any:
        return scipy.sparse.csr_array(
            part if hasattr(part, "indptr") else to_host(part), dtype=dtype
        )

    matrix = scipy.sparse.block_array([list(map(as_csr, row)) for row in grid], format="csr")
    matrix.sort_indices()
    indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return RawFeatures(matrix.data, width, *indices)


@inline
def _as_predicted(value: float) -> float:
    return 0.0 if abs(value) <= ZERO_TOLERANCE else value


@inline
def read_feature(raw: RawFeatures, feature: int, rows: Array, out: Array) -> None:
    if len(raw.row_starts) == 0:
        column, width = raw.values[feature:], np.uint64(raw.width)
        for i in range(len(rows)):
            out[i] = _as_predicted(column[np.uint64(rows[i]) * width])
        return
    for i in range(len(rows)):
        place = raw.row_starts[rows[i]]
        span = raw.row_starts[rows[i] + 1] - place
        while span > 1:
            half = span // 2
            place += half if raw.features[np.uint64(place + half)] <= feature else 0
            span -= half
        stored = span > 0 and raw.features[place] == feature
        out[i] = _as_predicted(raw.values[place]) if stored else 0.0
