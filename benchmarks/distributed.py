"""Training on several workers: time, memory and traffic.

    python -m benchmarks.distributed [scaling] [traffic] [dask] [delay]

scaling  two one-thread workers against one, and each worker's memory
traffic  collectives, messages and bytes for a tree, by strategy and number of ranks
dask     Hornbeam against lightgbm.dask, on one cluster of two one-thread workers
delay    two workers in network namespaces, with a slow link between them (see `delayed_link`)

The table has 28 columns of floats. Times include building the Dataset.
"""

import argparse
import ctypes
import hashlib
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hornbeam as hb
from benchmarks import delayed_link
from benchmarks.training import _mebibytes
from benchmarks.workloads import floats
from hornbeam import launch
from hornbeam.comm import Communicator, single

PARAMS = {"objective": "binary", "num_leaves": 255, "num_threads": 1, "verbosity": -1}


class Result(NamedTuple):
    seconds: float
    seconds_a_tree: float
    mebibytes: float  # the peak, with the rank's input but without the code
    collectives: float  # these three are for one rank and one tree
    messages: float
    bytes_sent: float
    model: str


def measure(params: dict[str, Any], rounds: int, comm: Communicator, shard: Any) -> Result:
    x, y = shard
    hb.train(params, hb.Dataset(x[:5000], y[:5000]), 2, comm=comm)  # loads the kernels
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    idle = _mebibytes("VmRSS") - (x.nbytes + y.nbytes) / 2**20
    comm.barrier()
    start = time.perf_counter()
    booster = hb.Booster(params, hb.Dataset(x, y), comm=comm)
    binned, before = time.perf_counter(), vars(comm.traffic)
    for _ in range(rounds):
        booster.update()
    end, after = time.perf_counter(), vars(comm.traffic)
    return Result(
        end - start,
        (end - binned) / rounds,
        _mebibytes("VmHWM") - idle,
        *((after[name] - before[name]) / rounds for name in Result._fields[3:6]),
        hashlib.sha256(booster.model_to_string().encode()).hexdigest(),
    )


def shards_of(table: tuple[Any, Any], workers: int) -> list[tuple[Any, Any]]:
    return list(zip(*(np.array_split(array, workers) for array in table), strict=True))


def worst(by_rank: list[Result]) -> Result:
    return Result(*map(max, zip(*by_rank, strict=True)))


def measure_apart(params: dict[str, Any], rounds: int, comm: Communicator, shard: Any) -> Result:
    comm.barrier()
    return measure(params, rounds, single(), shard)


def scaling(table: tuple[Any, Any], args: argparse.Namespace) -> None:
    """Workers that each fit a model to their share, and send nothing, show the machine's limit."""
    cases = {str(workers): (measure, workers) for workers in args.workers}
    cases[f"{args.workers[-1]}, apart"] = measure_apart, args.workers[-1]
    runs: dict[str, list[Result]] = {name: [] for name in cases}
    for name, (how, workers) in [*cases.items()] * args.repeats:
        job = partial(how, PARAMS, args.rounds)
        runs[name].append(worst(launch.run(job, shards=shards_of(table, workers))))
    best = [min(results) for results in runs.values()]
    assert len({result.model for result in best[:-1]}) == 1, "the models differ"
    print("workers   seconds  speed-up  ms a tree  MiB a worker")
    for name, result in zip(cases, best, strict=True):
        print(
            f"{name:8} {result.seconds:8.2f} {best[0].seconds / result.seconds:9.2f} "
            f"{result.seconds_a_tree * 1e3:10.1f} {result.mebibytes:13.0f}"
        )


def traffic(table: tuple[Any, Any], args: argparse.Namespace) -> None:
    """Counts do not depend on the transport, so the ranks are threads. The busiest is shown."""
    print(f"{'for one tree':28} ranks  collectives  messages  MB sent")
    for params, sizes in [
        ({}, (2, 4, 16)),
        ({"num_leaves": 31}, (2,)),
        ({"use_quantized_grad": True}, (2,)),
        ({"tree_learner": "voting", "top_k": 2}, (2,)),
        ({"tree_learner": "feature"}, (2,)),
    ]:
        for size in sizes:
            whole = params.get("tree_learner") == "feature"
            shards = [table] * size if whole else shards_of(table, size)
            result = worst(launch.run_threads(partial(measure, PARAMS | params, 5), shards=shards))
            name = " ".join(f"{key}={value}" for key, value in params.items()) or "data"
            print(
                f"{name:28} {size:5} {result.collectives:12.0f} {result.messages:9.0f} "
                f"{result.bytes_sent / 1e6:8.2f}"
            )


def dask(table: tuple[Any, Any], args: argparse.Namespace) -> None:
    import dask.array
    import lightgbm
    from distributed import Client, wait

    learners = {
        "hornbeam": hb.DaskLGBMClassifier,
        "lightgbm-rows": partial(lightgbm.DaskLGBMClassifier, force_row_wise=True),
        "lightgbm-columns": partial(lightgbm.DaskLGBMClassifier, force_col_wise=True),
    }
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **cluster) as client:

        def spread(rows: int | None) -> list[Any]:
            """The features and the labels, with half of the rows on each worker."""
            halves = zip(shards_of(table, 2), client.nthreads(), strict=True)
            parts = [
                [
                    dask.array.from_delayed(
                        client.scatter(a[:rows], [worker], hash=False), a[:rows].shape, a.dtype
                    )
                    for a in half
                ]
                for half, worker in halves
            ]
            arrays = client.persist([dask.array.concatenate(p) for p in zip(*parts, strict=True)])
            wait(arrays)
            return arrays

        few, whole, seconds = spread(5000), spread(None), dict.fromkeys(learners, np.inf)
        for name in [*learners] * args.repeats:
            make = partial(learners[name], num_leaves=PARAMS["num_leaves"], verbose=-1)
            make(n_estimators=2).fit(*few)
            start = time.perf_counter()
            make(n_estimators=args.rounds).fit(*whole)
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    for name, taken in seconds.items():
        print(f"{name:17} {taken:6.2f} s {taken / seconds['hornbeam']:5.2f}")


def across_the_link(rounds: int, control: Communicator, shard: Any) -> None:
    with delayed_link.join(control) as comm:
        latency, rate = delayed_link.probe(comm)
        if comm.rank == 0:
            print(f"The link: {latency * 1e3:.2f} ms for a small collective, {rate / 1e6:.0f} MB/s")
            print(f"{'ms a tree':28} loopback  link  modelled")
        for params in ({}, {"num_leaves": 31}, {"tree_learner": "voting", "top_k": 2}):
            near, far = (measure(PARAMS | params, rounds, c, shard) for c in (control, comm))
            assert near.model == far.model, "the models differ"
            modelled = near.seconds_a_tree + far.collectives * latency + far.bytes_sent / rate
            name = " ".join(f"{key}={value}" for key, value in params.items()) or "data"
            if comm.rank == 0:
                print(
                    f"{name:28} {near.seconds_a_tree * 1e3:8.0f} {far.seconds_a_tree * 1e3:5.0f} "
                    f"{modelled * 1e3:9.0f}"
                )


def delay(table: tuple[Any, Any], args: argparse.Namespace) -> None:
    with delayed_link.link(args.delay):
        launch.run(partial(across_the_link, 3), shards=shards_of(table, 2))


def main() -> None:
    parts = {part.__name__: part for part in (scaling, traffic, dask, delay)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["scaling", "traffic"])
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--delay", type=float, default=1.0, help="milliseconds, each way")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    # LightGBM's workers listen on every interface.
    if {"dask", "delay"} & set(args.parts):
        delayed_link.isolate([sys.executable, "-m", "benchmarks.distributed", *sys.argv[1:]])
    table = floats(args.rows, 28, PARAMS["num_leaves"], args.rounds).train
    for name in args.parts:
        parts[name](table, args)


if __name__ == "__main__":
    main()
