"""Training time, peak memory and test loss of Hornbeam, LightGBM and XGBoost, in one run.

    python -m benchmarks.training --data FOLDER [WORKLOAD ...]

Each measurement is a fresh process that first trains on a few rows, so that code is loaded. The
time includes building the Dataset. Memory is the peak above what the process held with its input.
"""

import argparse
import ctypes
import gc
import json
import multiprocessing
import pickle
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workloads import FURTHER, HEADLINE, Workload

Predictor = Callable[[Any], Any]


class Result(NamedTuple):
    seconds: float
    mebibytes: float
    loss: float


def train_like_lightgbm(
    module: str, options: dict[str, Any], work: Workload, threads: int
) -> Predictor:
    library = __import__(module)
    params = work.params | options | {"num_threads": threads, "verbosity": -1}
    data = library.Dataset(*work.train, **work.fields)
    valid = [library.Dataset(*work.test, reference=data)] if work.validate else None
    return library.train(params, data, work.rounds, valid_sets=valid).predict


def train_xgboost(work: Workload, threads: int) -> Predictor:
    import xgboost

    params = {
        "objective": "multi:softprob" if "num_class" in work.params else "binary:logistic",
        "num_class": work.params.get("num_class", 0),
        "tree_method": "hist",
        "grow_policy": "lossguide",
        "max_leaves": work.params["num_leaves"],
        "max_depth": 0,
        "max_bin": 255,
        "learning_rate": 0.1,
        "nthread": threads,
    }
    data = xgboost.QuantileDMatrix(
        *work.train, enable_categorical=True, max_bin=255, nthread=threads
    )
    return xgboost.train(params, data, work.rounds).inplace_predict


LEARNERS: dict[str, Callable[[Workload, int], Predictor]] = {
    "hornbeam": partial(train_like_lightgbm, "hornbeam", {}),
    "lightgbm-rows": partial(train_like_lightgbm, "lightgbm", {"force_row_wise": True}),
    "lightgbm-columns": partial(train_like_lightgbm, "lightgbm", {"force_col_wise": True}),
    "xgboost": train_xgboost,
}
USUAL_LEARNERS = list(LEARNERS)
LEARNERS["hornbeam-lean"] = partial(train_like_lightgbm, "hornbeam", {"low_memory": True})


def held_out_loss(objective: str, label: Any, prediction: Any) -> float:
    """Log loss, root mean squared error, or for rankings of 50 rows 1 - NDCG@10."""
    from sklearn.metrics import log_loss, ndcg_score, root_mean_squared_error

    if objective == "lambdarank":
        return 1 - ndcg_score(2 ** label.reshape(-1, 50) - 1, prediction.reshape(-1, 50), k=10)
    if objective == "regression":
        return root_mean_squared_error(label, prediction)
    classes = np.arange(prediction.shape[1] if prediction.ndim == 2 else 2)
    return log_loss(label, prediction, labels=classes)


def _mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(learner: str, path: Path, threads: int) -> Result:
    with path.open("rb") as file:
        work = pickle.load(file)
    x, y = work.train
    fields = {name: values[:100] for name, values in work.fields.items()}
    LEARNERS[learner](replace(work, train=(x[:5000], y[:5000]), rounds=2, fields=fields), threads)
    time.sleep(0.2)  # for idle threads to let go of that run's memory
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = _mebibytes("VmRSS"), time.perf_counter()
    predict = LEARNERS[learner](work, threads)
    seconds, peak = time.perf_counter() - start, _mebibytes("VmHWM") - before
    loss = held_out_loss(work.params["objective"], work.test[1], predict(work.test[0]))
    return Result(seconds, peak, loss)


def compare(work: Workload, learners: list[str], threads: int, repeats: int) -> dict[str, Result]:
    """Each learner's fastest of `repeats` runs, taken in turns so that noise falls on all alike."""
    runs: dict[str, list[Result]] = {learner: [] for learner in learners}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workload.pickle")
        path.write_bytes(pickle.dumps(work))
        for learner in learners * repeats:
            with multiprocessing.get_context("spawn").Pool(1) as process:
                runs[learner].append(process.apply(measure, (learner, path, threads)))
    return {learner: min(results) for learner, results in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(HEADLINE | FURTHER)}")
    parser.add_argument("--data", type=Path, default=Path("data"), help="has tables/*.parquet")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=USUAL_LEARNERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    if "cuda" in sys.argv:
        from benchmarks import cuda

        cuda.main([word for word in sys.argv[1:] if word not in ("--device", "cuda")])
        return
    args = parser.parse_args()

    results, ratios = {}, {}
    print(f"{'workload':14} {'learner':17} {'seconds':>8} {'ratio':>6} {'MiB':>6} {'loss':>8}")
    for name in args.workloads or HEADLINE | FURTHER:
        learners = [each for each in args.learners if name in HEADLINE or each != "xgboost"]
        work = (HEADLINE | FURTHER)[name](args.data / "tables")
        results[name] = found = compare(work, learners, args.threads, args.repeats)
        ours = found[learners[0]].seconds
        for learner, (seconds, memory, loss) in found.items():
            figures = f"{seconds:8.3f} {seconds / ours:6.2f} {memory:6.0f} {loss:8.5f}"
            print(f"{name:14} {learner:17} {figures}", flush=True)
        if name in HEADLINE and len(learners) > 1:
            ratios[name] = min(found[peer].seconds for peer in learners[1:]) / ours
    if ratios:
        print("Against the fastest peer:", ", ".join(f"{k} {v:.2f}" for k, v in ratios.items()))
        print(f"Geometric mean: {statistics.geometric_mean(ratios.values()):.2f}")
    if args.json:
        args.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
