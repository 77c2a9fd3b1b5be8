"""Prediction time beside LightGBM and XGBoost: `python -m benchmarks.prediction`.

Hornbeam and LightGBM predict from the same model file, and must agree. XGBoost predicts in place
from a model of its own, with as many trees and leaves. Each time is the best of a few.

The cases `load`, `record` and `small-trees` are in microseconds a tree, a call and a row.
"""

import argparse
import datetime
import functools
import tempfile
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
LOADED_TREES = 20_000
QUIET = {"num_threads": 1, "verbose": -1}
clock = time.perf_counter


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
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result


def compare(label, rows, ours, theirs, other=None, row_sums=None):
    ours()
    our_time, found = best_time(ours, 5)
    their_time, expected = best_time(theirs, 2)
    if row_sums is not None:
        # LightGBM's own SHAP values lose their digits in deep trees; its raw scores do not.
        found, expected = np.ravel(found.sum(axis=1)), row_sums
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
    report(label, rows, [our_time, their_time] + ([best_time(other, 3)[0]] if other else []))


def report(label, rows, times):
    cells = [f"{1e6 * seconds / rows:10.3f}" for seconds in times] + [" " * 10]
    print(f"{label:32}{''.join(cells[:3])}{min(times[1:]) / times[0]:9.1f}x", flush=True)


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


def joined(boosters):
    """The text of one model with all the trees of these."""
    texts = [booster.model_to_string() for booster in boosters]
    trees = "".join(text[text.index("Tree=0") : text.index("end of trees")] for text in texts)
    header = texts[0][: texts[0].index("tree_sizes=")]
    return hornbeam.Booster(model_str=f"{header}\n{trees}end of trees\n").model_to_string()


def load():
    """Both libraries use as many threads as OMP_NUM_THREADS allows."""
    for leaves in (4, 31):
        model = lightgbm.train(QUIET | {"num_leaves": leaves}, lightgbm.Dataset(*floats(5000)), 200)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.txt"
            path.write_text(joined([model] * (LOADED_TREES // 200)), newline="\n")
            loads = [
                best_time(lambda library=library, path=path: library.Booster(model_file=path), 3)
                for library in (hornbeam, lightgbm)
            ]
        report(f"load: {leaves} leaves", LOADED_TREES, [seconds for seconds, _ in loads])
        saves = [best_time(booster.model_to_string, 1)[0] for _, booster in loads]
        report(f"save: {leaves} leaves", LOADED_TREES, saves)


def record():
    """A dict of 8 numbers, 6 words and a date. LightGBM gets a ready frame, the date in seconds."""
    frame, label = categories(TRAINING_ROWS)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.rename_categories("level {}".format)
    days = np.arange(len(frame)) % 1000
    dated = frame.assign(day=[datetime.date(1970, 1, 1) + datetime.timedelta(int(d)) for d in days])
    ours = hornbeam.train(QUIET | {"objective": "binary"}, hornbeam.Dataset(dated, label), 200)
    theirs = lightgbm.Booster(model_str=ours.model_to_string())
    records = dated[:200].to_dict("records")
    frames = [frame[row : row + 1].assign(day=86_400 * days[row]) for row in range(len(records))]
    compare(
        "record: 200 trees",
        len(records),
        lambda: [ours.predict(each) for each in records],
        lambda: [theirs.predict(each, num_threads=1) for each in frames],
    )


def small_trees():
    """3,100 trees of 5 to 48 leaves, against 150 of 31 in LightGBM, on one thread."""
    x, y = floats(8000)
    data = lightgbm.Dataset(x[:4000], y[:4000], params={"feature_pre_filter": False} | QUIET)
    theirs = lightgbm.train(QUIET, data, 150)
    settings = QUIET | {"learning_rate": 0.03, "feature_fraction_bynode": 0.4}
    text = joined(
        lightgbm.train(settings | {"num_leaves": leaves}, data, trees)
        for leaves, trees in ((5, 1500), (16, 1000), (48, 600))
    )
    for rows in (x[-500:], x[-4000:]):
        loaded = [hornbeam.Booster(model_str=text) for _ in range(5)]
        calls = [functools.partial(each.predict, rows, num_threads=1) for each in (*loaded, theirs)]
        their_time = best_time(calls.pop(), 5)[0]
        for call in ("first", "later"):
            our_time = min(best_time(each, 1)[0] for each in calls)
            report(f"small trees: {len(rows)}, {call} call", len(rows), [our_time, their_time])


def main():
    global clock
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default all")
    parser.add_argument("--data", type=Path, help="a folder that holds tables/flights.parquet")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--processor-time", action="store_true", help="in place of elapsed time")
    args = parser.parse_args()
    clock = time.process_time if args.processor_time else clock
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
    jobs = {
        name: functools.partial(run, name, case, args.rows, args.threads)
        for name, case in cases.items()
    }
    jobs |= {"load": load, "record": record, "small-trees": small_trees}
    if unknown := set(args.cases) - set(jobs):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(jobs)}")
    print(f"{'microseconds':32}{'Hornbeam':>10}{'LightGBM':>10}{'XGBoost':>10}{'lead':>10}")
    for name in args.cases or jobs:
        jobs[name]()


if __name__ == "__main__":
    main()
