"""Training on a Dask cluster of two one-thread workers: against one worker, and `lightgbm.dask`.

A time is that of `fit` on data that is on the workers already, binning included.
"""

import argparse
import time
from typing import Any

import dask.array as da
import lightgbm
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.metrics import roc_auc_score

import hornbeam as hb
from benchmarks.workloads import floats

PARTITIONS = 8


def place(client: Client, whole: Any, workers: list[str]) -> Any:
    blocks = []
    for at, block in enumerate(np.array_split(whole, PARTITIONS)):
        [future] = client.scatter([block], workers=[workers[at % len(workers)]], hash=False)
        wait(future)
        blocks.append(da.from_delayed(future, block.shape, block.dtype))
    return da.concatenate(blocks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    work = floats(args.rows, 28, 255, args.rounds)
    ours, theirs = hb.DaskLGBMClassifier, lightgbm.DaskLGBMClassifier
    cases = [
        ("hornbeam, 2 workers", ours, 2, {}),
        ("hornbeam, 1 worker", ours, 1, {}),
        ("lightgbm.dask, 2 workers", theirs, 2, {"force_row_wise": True}),
    ]
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        workers, seconds, trees = sorted(client.nthreads()), [], []
        for name, kind, count, extra in cases:
            params = {"num_leaves": 255, "verbosity": -1, **extra}
            # Imports and compiled kernels are loaded beforehand.
            few = [place(client, each[:20_000], workers[:count]) for each in work.train]
            kind(n_estimators=2, **params).fit(*few)
            data = [place(client, each, workers[:count]) for each in work.train]
            start = time.perf_counter()
            model = kind(n_estimators=args.rounds, **params).fit(*data)
            seconds.append(time.perf_counter() - start)
            trees.append(model.booster_.model_to_string().partition("end of trees")[0])
            auc = roc_auc_score(work.test[1], model.booster_.predict(work.test[0]))
            print(
                f"{name:26} {seconds[-1]:6.1f} s  {seconds[-1] / seconds[0]:5.2f}x  AUC {auc:.4f}",
                flush=True,
            )
        print("one worker and two give the same trees:", trees[0] == trees[1])


if __name__ == "__main__":
    main()
