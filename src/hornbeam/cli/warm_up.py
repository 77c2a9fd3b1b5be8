"""`hornbeam warm-up`: run small jobs of every usual kind, so that their kernels are cached."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from hornbeam.api.booster import Booster
from hornbeam.api.dataset import Dataset
from hornbeam.api.training import train
from hornbeam.cli.fitting import progress_bar
from hornbeam.columns.column import Array

# Enough rows for the paths that small tables skip.
_ROWS, _QUERY_ROWS = 40_000, 20
_OBJECTIVES = (
    *("regression", "regression_l1", "huber", "fair", "poisson", "quantile", "mape", "gamma"),
    *("tweedie", "binary", "cross_entropy", "cross_entropy_lambda", "lambdarank", "rank_xendcg"),
)
_VARIATIONS: tuple[dict[str, Any], ...] = (
    {"objective": "binary", "metric": ["auc", "binary_error", "average_precision"]},
    {"objective": "multiclass", "num_class": 3, "metric": ["multi_logloss", "multi_error"]},
    {"objective": "multiclassova", "num_class": 3},
    {"bagging_fraction": 0.5, "bagging_freq": 1, "feature_fraction": 0.5},
    {"data_sample_strategy": "goss", "learning_rate": 1.0},
    {"boosting": "dart", "skip_drop": 0.0, "drop_rate": 0.9},
    {"monotone_constraints": [1, 0, 0], "extra_trees": True, "feature_fraction_bynode": 0.5},
    {"max_bin": 1000},
    {"use_quantized_grad": True},
    {"linear_tree": True},
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(args: argparse.Namespace) -> None:
    started = time.perf_counter()
    numbers = np.random.default_rng(0).random((_ROWS, 3))
    jobs = list(_jobs(numbers))
    with progress_bar("compiling", 2 * len(jobs), shown=True) as advance:
        for params, table, weight in jobs:
            objective = params.get("objective", "")
            label = numbers[:, 0] + 0.1 if objective == "gamma" else np.rint(numbers[:, 0])
            group = [_QUERY_ROWS] * (_ROWS // _QUERY_ROWS) if "rank" in objective else None
            rows = Dataset(table, label, weight=weight, group=group)
            valid = rows.create_valid(table, label, weight, group)
            booster = train(params | {"verbosity": -1}, rows, 2, [valid], callbacks=[advance])
            booster.predict(table)
            if not params:
                booster.predict(table, pred_leaf=True)
                booster.predict(table, pred_contrib=True)
            if isinstance(table, np.ndarray):
                booster.predict(table[:1])
    _score_a_large_model(numbers)
    print(f"The kernels are compiled and cached ({time.perf_counter() - started:.1f} s).")


def _score_a_large_model(numbers: Array) -> None:
    """Many trees are read in bulk and swept, and shared ones are scored by kernels of their own."""
    table = {"number": numbers[:2000, 0], "text": np.char.mod("c%d", numbers[:2000, 1] * 20)}
    label = (numbers[:2000, :2].sum(axis=1) * 10).astype(int) % 3
    for tree_output in ("separate", "shared"):
        params = {"objective": "multiclass", "num_class": 3, "tree_output": tree_output}
        trained = train(params | {"verbosity": -1}, Dataset(table, label), 50)
        Booster(model_str=trained.model_to_string()).predict(table)


def _jobs(numbers: Array) -> Iterator[tuple[dict[str, Any], Any, Array | None]]:
    """Parameters, features and weights."""
    codes = (numbers[:, 1] * 20).astype(np.int64)
    mixed = {
        "float": numbers[:, 0],
        "whole": codes,
        "text": np.char.mod("c%d", codes),
        "flag": codes > 9,
    }
    mixed |= {name: codes.astype(name) for name in ("int8", "int16", "int32", "float32")}
    sparse = scipy.sparse.csr_array(np.where(numbers > 0.8, numbers, 0))
    for table in (numbers, np.asfortranarray(numbers), sparse):
        yield {}, table, None
        yield {}, table.astype(np.float32), None
    yield {}, mixed, None
    yield {"objective": "binary"}, numbers, numbers[:, 2]
    for params in (*({"objective": name} for name in _OBJECTIVES), *_VARIATIONS):
        yield params, numbers, None
