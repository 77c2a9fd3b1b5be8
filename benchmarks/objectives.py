"""Time one round's gradients and metrics, in nanoseconds a row, beside LightGBM's.

LightGBM cannot be asked for gradients alone. Its figure is a round of boosting on one constant
feature, which grows no tree, so it holds little else.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np

from hornbeam.boosting.metrics import make_metrics
from hornbeam.boosting.objectives import make_objective
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.params import parse_params

# Objective, metric, rows a query, weighted.
CASES = [
    ("regression", "l2", 0, False),
    ("binary", "binary_logloss", 0, False),
    ("binary", "auc", 0, False),
    ("binary", "auc", 0, True),
    ("multiclass", "multi_logloss", 0, False),
    ("lambdarank", "ndcg", 20, False),
    ("lambdarank", "ndcg", 120, False),
    ("rank_xendcg", "map", 120, False),
]


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(case: tuple[str, str, int, bool], rows: int, threads: int) -> list[float]:
    name, metric_name, query_size, weighted = case
    rng = np.random.default_rng(0)
    classes = 7 if name == "multiclass" else 1
    params = {"objective": name, "metric": metric_name, "num_class": classes, "verbosity": -1}
    columns: dict[str, Any] = {
        "label": rng.integers(0, 5 if query_size else max(classes, 2), rows),
        "weight": rng.random(rows) if weighted else None,
        "group": np.diff([*range(0, rows, query_size), rows]) if query_size else None,
    }
    scores = rng.normal(size=(classes, rows))
    grad, hess = np.empty((2, classes, rows))
    config, targets = parse_params(params), make_targets(rows, **columns)
    objective = make_objective(config, targets, single())
    assert objective is not None
    (metric,) = make_metrics(config, targets, single())
    ours = [
        best_time(lambda: objective.gradients(scores, grad, hess, 0, threads)),
        best_time(lambda: metric.evaluate(scores, threads)),
    ]
    data = lightgbm.Dataset(
        np.zeros((rows, 1)), init_score=scores.ravel(), params=params, **columns
    )
    booster = lightgbm.Booster({**params, "num_threads": threads}, data)
    theirs = [best_time(booster.update), best_time(booster.eval_train)]
    return [seconds / rows * 1e9 for pair in zip(ours, theirs, strict=True) for seconds in pair]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    print(f"{'':52}{'gradients':>10}{'LightGBM':>10}{'metric':>10}{'LightGBM':>10}")
    for case in CASES:
        name, metric, query_size, weighted = case
        title = f"{name}, {metric}" + ", weighted" * weighted
        title += f", queries of {query_size}" if query_size else ""
        figures = compare(case, args.rows, args.threads)
        print(f"{title:52}" + "".join(f"{figure:10.1f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
