"""What a regressor's `score` is, by what its model predicts. Higher is better, and 1 the best."""

from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score, r2_score

from hornbeam.boosting.metrics import make_metrics
from hornbeam.columns.table import Table, label_matrix
from hornbeam.comm import single
from hornbeam.errors import DataError
from hornbeam.params import parse_params
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind
from hornbeam.tasks.task import Task
from hornbeam.training.labels import targets_of


def regression_score(task: Task, y: Any, predictions: Array, sample_weight: Any = None) -> float:
    if task.spec.kind is Kind.SURVIVAL:
        table = Table(None, label=y, weight=sample_weight)
        config = parse_params({"objective": task.spec.name, "metric": "concordance"})
        (metric,) = make_metrics(config, targets_of(table, len(predictions), single())[0], single())
        return metric.evaluate(predictions[None], 1)[0]
    if task.levels:
        pairs = zip(task.levels, predictions.T, strict=True)
        each = [d2_pinball_score(y, own, sample_weight=sample_weight, alpha=a) for a, own in pairs]
        return float(np.mean(each))
    if task.spec.kind is Kind.DISTRIBUTION:
        predictions = predictions[:, 0]
    if (matrix := label_matrix(y)) is None:
        return float(r2_score(y, predictions, sample_weight=sample_weight))
    if matrix[0].shape != predictions.shape:
        raise DataError(f"y has shape {matrix[0].shape}, but the predictions {predictions.shape}.")
    weight = np.ones(len(predictions)) if sample_weight is None else np.asarray(sample_weight)
    each = [
        r2_score(np.nan_to_num(label), own, sample_weight=weight * ~np.isnan(label))
        for label, own in zip(matrix[0].T, predictions.T, strict=True)
        if not np.isnan(label).all()
    ]
    return float(np.mean(each))
