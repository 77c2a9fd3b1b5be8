"""Lazy prediction: a local estimator applied to each partition, giving a Dask array."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse

from hornbeam.dask.pieces import partitions


def predict_lazily(model: Any, method: str, table: Any, options: dict[str, Any]) -> Any:
    """SHAP values of a sparse array are sparse, and with several classes a list of such arrays."""
    # A trial gives the result's type and width, and refuses wrong columns before any work is done.
    trial = getattr(model, method)(_sample_of(table), **options)
    empty, shared = _side_by_side(trial)[:0], dask.delayed(model, traverse=False)
    parts = partitions(table)
    lengths = table.chunks[0] if isinstance(table, da.Array) else [np.nan] * len(parts)
    predict = dask.delayed(_predict)
    blocks = [
        da.from_delayed(
            predict(shared, method, part, options, empty), (rows, *empty.shape[1:]), meta=empty
        )
        for part, rows in zip(parts, lengths, strict=True)
    ]
    result = da.concatenate(blocks)
    if not isinstance(trial, list):
        return result
    width = trial[0].shape[1]
    return [result[:, at * width : (at + 1) * width] for at in range(len(trial))]


def _sample_of(table: Any) -> Any:
    if not isinstance(table, da.Array):
        return table._meta
    row = np.zeros((1, *table.shape[1:]))
    return scipy.sparse.csr_matrix(row) if scipy.sparse.issparse(table._meta) else row


def _predict(model: Any, method: str, part: Any, options: dict[str, Any], empty: Any) -> Any:
    return _side_by_side(getattr(model, method)(part, **options)) if part.shape[0] else empty


def _side_by_side(result: Any) -> Any:
    return scipy.sparse.hstack(result, format="csr") if isinstance(result, list) else result
