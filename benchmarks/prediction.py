"""Prediction time beside LightGBM and XGBoost: `python -m benchmarks.prediction`.

Hornbeam and LightGBM predict from the same model file, and must agree. XGBoost predicts in place
from a model of its own, with as many trees and leaves. Each time is the best of a few.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse
import xgboost

import hornbeam

TRAINING_ROWS = 30_000
SHAP_ROWS = 300
SINGLE_ROWS = 2000


def floats(rows, missing=0.0):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 28)).astype(np.float32)
    signal = np.sin(2 * x) @ random.normal(size=28) + x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3]
    x[random.random(x.shape) < missing] = np.nan
    return x, signal + random.normal(size=rows) > 0


def categories(rows):
    random = np.random.default_rng(1)
    x, _ = floats(rows)
    frame = pd.DataFrame(x[:, :8]).add_prefix("x")
    signal = x[:, 0] * x[:, 1] + random.normal(size=rows)
    for levels in (5, 20, 100, 300, 1000, 4000):
        codes = (levels * random.random(rows) ** 3).astype(int)
        frame[f"c{levels}"] = pd.Categorical(codes)
        signal += random.normal(size=levels)[codes]
    return frame, signal > np.median(signal)


def sparse(rows):
    random = np.random.default_rng(2)
    columns = (4000 * random.random(30 * rows) ** 3).astype(np.int32)
    ones = np.ones(len(columns), np.float32)
    x = scipy.sparse.csr_matrix((ones, (np.arange(30 * rows) // 30, columns)), (rows, 4000))
    x.data[:] = 1
    signal = x @ random.normal(size=4000)
    return x, signal > np.median(signal)


def flights(rows, folder):
    table = pd.read_parquet(folder / "tables" / "flights.parquet").sample(rows, random_state=0)
    label = table.pop("target")
    text = table.select_dtypes(exclude="number").columns
    return table.astype(dict.fromkeys(text, "category")), label.to_numpy()


@dataclass
class Case:
    make: Callable
    leaves: int = 31
    trees: int = 200


def best_time(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(label, rows, ours, theirs, other=None, row_sums=None):
    ours()
    our_time, found = best_time(ours, 5)
    their_time, expected = best_time(theirs, 2)
    if row_sums is not None:
        # LightGBM's own SHAP values lose their digits in deep trees; its raw scores do not.
        found, expected = np.ravel(found.sum(axis=1)), row_sums
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
    times = [our_time, their_time] + ([best_time(other, 3)[0]] if other else [])
    cells = [f"{1e6 * seconds / rows:10.3f}" for seconds in times] + [" " * 10]
    print(f"{label:24}{''.join(cells[:3])}{min(times[1:]) / our_time:9.1f}x", flush=True)


def run(name, case, rows, threads):
    x, y = case.make(TRAINING_ROWS + rows)
    seen, x, y = x[:TRAINING_ROWS], x[TRAINING_ROWS:], y[:TRAINING_ROWS]
    settings = {"objective": "binary", "num_leaves": case.leaves, "min_data_in_leaf": 5}
    settings |= {"num_threads": threads, "verbose": -1}
    theirs = lightgbm.train(settings, lightgbm.Dataset(seen, y), case.trees)
    ours = hornbeam.Booster(model_str=theirs.model_to_string())
    settings = {"objective": "binary:logistic", "eta": 0.1, "nthread": threads}
    settings |= {"grow_policy": "lossguide", "max_leaves": case.leaves, "max_depth": 0}
    other = xgboost.train(settings, xgboost.DMatrix(seen, y, enable_categorical=True), case.trees)

    def both(data, **options):
        return (
            lambda: ours.predict(data, num_threads=threads, **options),
            lambda: theirs.predict(data, num_threads=threads, **options),
        )

    compare(f"{name}: batch", rows, *both(x), lambda: other.inplace_predict(x))
    few = min(max(SHAP_ROWS * 31 // case.leaves, 32), rows)
    raw = theirs.predict(x[:few], raw_score=True)
    compare(f"{name}: SHAP", few, *both(x[:few], pred_contrib=True), row_sums=raw)
    if isinstance(x, np.ndarray):
        singles = [x[row : row + 1] for row in range(min(SINGLE_ROWS, rows))]
        compare(
            f"{name}: one row",
            len(singles),
            lambda: [ours.predict(row) for row in singles],
            lambda: [theirs.predict(row) for row in singles],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default all")
    parser.add_argument("--data", type=Path, help="a folder that holds tables/flights.parquet")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    cases = {
        "floats": Case(floats),
        "missing": Case(lambda rows: floats(rows, missing=0.2)),
        "deep": Case(floats, leaves=255, trees=50),
        "deeper": Case(floats, leaves=2000, trees=15),
        "categories": Case(categories, leaves=63, trees=100),
        "sparse": Case(sparse, leaves=63, trees=30),
    }
    if args.data:
        cases["flights"] = Case(lambda rows: flights(rows, args.data), leaves=63)
    if unknown := set(args.cases) - set(cases):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(cases)}")
    print(f"{'microseconds a row':24}{'Hornbeam':>10}{'LightGBM':>10}{'XGBoost':>10}{'lead':>10}")
    for name in args.cases or cases:
        run(name, cases[name], args.rows, args.threads)


if __name__ == "__main__":
    main()
