"""SHAP values in LightGBM's layout: for each class, a column per feature and then the mean score.

Sparse rows give a sparse matrix, or for several classes a list of them.
"""

from typing import Any

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.errors import ParameterError
from hornbeam.model.scoring.row_blocks import is_sparse
from hornbeam.model.scoring.scorer import Scorer
from hornbeam.runtime.kernel import Array

_EFFORT = 20  # times that of finding the leaves


def contributions(scorer: Scorer, classes: int, source: FeatureSource, threads: int) -> Any:
    packed = scorer.packed
    if packed.linear is not None and len(packed.linear.features):
        raise ParameterError(
            "pred_contrib is not defined for linear trees. Train with linear_tree=False."
        )
    plan = scorer.shap_plan
    means = np.array([plan.expected_values[target::classes].sum() for target in range(classes)])
    width = packed.num_features + 1
    first_batch = next(iter(source.batches()), None)
    sparse = first_batch is not None and all(map(is_sparse, first_batch.parts))
    dense = np.zeros((0 if sparse else source.num_rows, classes, width))
    dense[:, :, -1] = means
    columns = np.append(packed.features, packed.num_features)
    pieces: dict[int, list[Any]] = {}

    def explain(first: int, rows: Array) -> None:
        values = plan.explain(rows, classes)
        if sparse:
            pieces[first] = [
                _sparse_rows(values[:, target], means[target], columns) for target in range(classes)
            ]
        else:
            dense[first : first + len(rows), :, packed.features] = values

    cells = classes * len(packed.features)
    scorer.for_each_block(source, explain, threads, cells_per_row=cells, effort=_EFFORT)
    if not sparse:
        return dense.reshape(len(dense), classes * width)

    import scipy.sparse

    blocks = [pieces[first] for first in sorted(pieces)]
    none = scipy.sparse.csr_matrix((0, width))
    matrices = [
        scipy.sparse.vstack([none, *(block[target] for block in blocks)], format="csr")
        for target in range(classes)
    ]
    return matrices[0] if classes == 1 else matrices


def _sparse_rows(values: Array, mean: float, columns: Array) -> Any:
    import scipy.sparse

    narrow = scipy.sparse.csr_matrix(np.column_stack([values, np.full(len(values), mean)]))
    return scipy.sparse.csr_matrix(
        (narrow.data, columns[narrow.indices], narrow.indptr), shape=(len(values), columns[-1] + 1)
    )
