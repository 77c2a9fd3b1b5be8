"""Test loss over LightGBM's, with `min_data_in_leaf` counting rows exactly and by their hessians.

    python -m benchmarks.row_counts --data FOLDER

Each cell is the mean over the seeds, and the worst, after 100 rounds with default settings.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_poisson_deviance

import hornbeam

QUIET = {"verbosity": -1, "num_threads": 1}


def skewed_counts(library: Any, params: dict[str, Any], seed: int) -> float:
    random = np.random.default_rng(seed)
    x = random.normal(size=(5500, 8))
    y = random.poisson(np.exp(1.5 * (x[:, 0] + x[:, 1] * x[:, 2] / 2 + np.sin(2 * x[:, 3]) / 2)))
    params = QUIET | params | {"objective": "poisson"}
    booster = library.train(params, library.Dataset(x[:500], y[:500]), 100)
    return float(mean_poisson_deviance(y[500:], booster.predict(x[500:])))


def many_classes(table: pd.DataFrame, library: Any, params: dict[str, Any], seed: int) -> float:
    x, (y, classes) = table.drop(columns="target").to_numpy(float), pd.factorize(table["target"])
    test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 4])
    params = QUIET | params | {"objective": "multiclass", "num_class": len(classes)}
    booster = library.train(params, library.Dataset(x[train], y[train]), 100)
    return float(log_loss(y[test], booster.predict(x[test]), labels=range(len(classes))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds tables/")
    leaves = pd.read_parquet(parser.parse_args().data / "tables" / "leaves.parquet")
    print("| problem | exact counts | count_rows_by_hessian |\n|---|--:|--:|")
    problems = ("poisson", skewed_counts, 6), ("multiclass", partial(many_classes, leaves), 3)
    for name, loss, seeds in problems:
        theirs, cells = np.array([loss(lightgbm, {}, seed) for seed in range(seeds)]), []
        for params in ({}, {"count_rows_by_hessian": True}):
            ratios = np.array([loss(hornbeam, params, seed) for seed in range(seeds)]) / theirs
            cells.append(f"{ratios.mean():.2f} ({ratios.max():.2f})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
