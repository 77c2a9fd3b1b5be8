"""The CUDA back end against XGBoost on the same GPU, and against Hornbeam on the host's cores.

    python -m benchmarks.cuda [tall] [wide] [large] [cast]

Every learner is first run on a few rows, so that its code is loaded. Times include building the
Dataset. The run fails if the GPU's trees are not the CPU's.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import hornbeam as hb
from hornbeam.backends.cuda.gpu import Gpu, open_gpu
from hornbeam.runtime.pool import thread_count

HELD_OUT = 100_000


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    leaves: int
    depth: int  # of XGBoost's level-wise trees, which have about as many leaves
    rounds: int
    host_rounds: int  # for the learners that are given a NumPy array, one of which is slow
    dtype: str = "float32"
    params: dict[str, Any] = field(default_factory=dict)


SHAPES = {
    "tall": Shape(10_000_000, 28, 255, 8, 500, 100),
    "wide": Shape(400_000, 2000, 255, 8, 100, 25),
    # Bytes keep the host's copy small; they fill 255 bins, as floats would.
    "large": Shape(
        *(2_750_000, 2748, 1024, 10, 30, 2, "int8"),
        {"max_depth": 12, "bagging_fraction": 0.8, "bagging_freq": 1},
    ),
}


def require(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {claim}")


def generate(shape: Shape) -> tuple[Any, Any]:
    """Features on the GPU and labels on the host, with HELD_OUT rows more than the shape has."""
    import cupy

    random, rows = cupy.random.default_rng(0), shape.rows + HELD_OUT
    x = cupy.empty((rows, shape.columns), shape.dtype)
    scale = 40 if shape.dtype == "int8" else 1
    for start in range(0, rows, 100_000):
        part = x[start : start + 100_000]
        part[...] = (random.standard_normal(part.shape, cupy.float32) * scale).clip(-127, 127)
    used = x[:, np.linspace(0, shape.columns - 1, 19).astype(int)].astype(cupy.float32) / scale
    a, b, c = used[:, 0:6], used[:, 6:12], used[:, 12:18]
    signal = (a * b / 2 + cupy.sin(2 * c) + a / 3).sum(axis=1) + abs(used[:, 18]) - 0.8
    return x, (random.random(rows) < 1 / (1 + cupy.exp(-signal))).get().astype(float)


def train_hornbeam(device: str, shape: Shape, x: Any, y: Any, rounds: int) -> tuple[Any, float]:
    """The model, and the time at which its Dataset was ready."""
    params = {"objective": "binary", "num_leaves": shape.leaves, "verbosity": -1}
    params |= shape.params | {"device_type": device}
    data = hb.Dataset(x, y, params=params).construct()
    ready = time.perf_counter()
    return hb.train(params, data, rounds), ready


def train_xgboost(leafwise: bool, shape: Shape, x: Any, y: Any, rounds: int) -> tuple[Any, float]:
    import xgboost

    params = {"objective": "binary:logistic", "tree_method": "hist", "device": "cuda"}
    params |= {"max_bin": 255, "learning_rate": 0.1, "max_depth": shape.depth}
    params |= {"subsample": shape.params.get("bagging_fraction", 1)}
    if leafwise:
        params |= {"grow_policy": "lossguide", "max_leaves": shape.leaves}
        params |= {"max_depth": shape.params.get("max_depth", 0)}
    data = xgboost.QuantileDMatrix(x, y, max_bin=255)
    ready = time.perf_counter()
    return xgboost.train(params, data, rounds), ready


LEARNERS = {
    "cuda": partial(train_hornbeam, "cuda"),
    "xgboost-leafwise": partial(train_xgboost, True),
    "xgboost-levelwise": partial(train_xgboost, False),
    "cuda-from-host": partial(train_hornbeam, "cuda"),
    "cpu": partial(train_hornbeam, "cpu"),
}
FROM_HOST = ("cuda-from-host", "cpu")


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def trees_of(model: Any, rounds: int) -> str:
    text = model.model_to_string(num_iteration=rounds)
    return text[text.index("Tree=0") : text.index("end of trees")]


def compare(name: str, learners: list[str], share: float) -> None:
    import cupy

    shape = SHAPES[name]
    x, y = generate(shape)
    on_host = x.get() if set(learners) & set(FROM_HOST) else None
    models = {}
    for learner in learners:
        table = on_host if learner in FROM_HOST else x
        rounds = max(int((shape.host_rounds if learner in FROM_HOST else shape.rounds) * share), 1)
        LEARNERS[learner](shape, table[:5000], y[:5000], 2)
        cupy.get_default_memory_pool().free_all_blocks()
        start = time.perf_counter()
        model, ready = LEARNERS[learner](shape, table[: shape.rows], y[: shape.rows], rounds)
        end = time.perf_counter()
        predict = getattr(model, "inplace_predict", model.predict)
        chance = cupy.asnumpy(predict(table[shape.rows :]))
        loss = -np.log(np.where(y[shape.rows :], chance, 1 - chance)).mean()
        figures = f"{end - start:8.2f} {ready - start:8.2f} {(end - ready) / rounds * 1000:9.2f}"
        print(f"{name:6} {learner:18} {rounds:6} {figures} {loss:8.5f}", flush=True)
        if isinstance(model, hb.Booster):
            models[learner] = model
        del model, predict
    common = min((model.num_trees() for model in models.values()), default=0)
    require(len({trees_of(model, common) for model in models.values()}) < 2, "the same trees")
    if len(models) > 1:
        print(f"{name:6} the first {common} trees of {', '.join(models)} are equal")
    if "cuda" in models and on_host is not None and name == "tall":
        ours, gpu_seconds = timed(lambda: models["cuda"].predict(x))
        expected, cpu_seconds = timed(lambda: models["cuda"].predict(on_host))
        require(np.array_equal(ours, expected), "the same predictions")
        print(f"{name:6} predicting {len(x):,} rows: {gpu_seconds:.2f} s, CPU {cpu_seconds:.2f} s")


def time_kernels(name: str, rounds: int) -> None:
    """Each kernel's time on the device, from events around its launches."""
    import cupy

    shape, spans, launch = SHAPES[name], [], Gpu.launch
    x, y = (array[: shape.rows] for array in generate(shape))
    train_hornbeam("cuda", shape, x[:5000], y[:5000], 2)

    def timed_launch(gpu: Gpu, kernel: str, *arguments: Any, **options: Any) -> None:
        spans.append((kernel, start := cupy.cuda.Event(), stop := cupy.cuda.Event()))
        start.record()
        launch(gpu, kernel, *arguments, **options)
        stop.record()

    Gpu.launch = timed_launch  # type: ignore[method-assign, assignment]
    train_hornbeam("cuda", shape, x, y, rounds)
    Gpu.launch = launch  # type: ignore[method-assign]
    cupy.cuda.Device().synchronize()
    totals, calls = Counter[str](), Counter(kernel for kernel, _, _ in spans)
    for kernel, start, stop in spans:
        totals[kernel] += cupy.cuda.get_elapsed_time(start, stop)
    for kernel, total in totals.most_common():
        print(
            f"{name:6} {kernel:32} {total / rounds:8.3f} ms {calls[kernel] / rounds:6.1f} launches"
        )


def cast_a_billion() -> None:
    import cupy
    import pyarrow as pa

    from hornbeam.columns import cast
    from hornbeam.errors import ColumnOverflowError

    values = cupy.arange(10**9)
    on_host = values.get()
    for device in ("cpu", "cuda"):
        cast(on_host[:100], pa.string(), device=device)
    try:
        message = str(cast(values, pa.string(), device="cuda", overflow="raise").type)
    except ColumnOverflowError as error:
        message = str(error)
    require("8,888,888,890 bytes" in message, "too long a column is refused, with its exact size")
    expected, seconds = timed(partial(cast, on_host, pa.string()))
    print(f"cast   0..10**9 on the CPU: {seconds:.2f} s, {expected.num_chunks} chunks")
    for origin, column in (("GPU", values), ("host", on_host)):
        found, seconds = timed(partial(cast, column, pa.string(), device="cuda"))
        require(found.chunks == expected.chunks, "the GPU's chunks are the CPU's")
        print(f"cast   0..10**9 on the GPU, from the {origin}: {seconds:.2f} s", flush=True)
        del found


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(SHAPES)}, cast")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--share", type=float, default=1, help="of the rounds, for a quick look")
    parser.add_argument("--kernels", action="store_true", help="time each kernel, per round")
    parser.add_argument("--data", help="not used: the tables are generated")
    args = parser.parse_args(argv)
    if unknown := set(args.workloads) - {*SHAPES, "cast"}:
        parser.error(f"there is no workload {unknown.pop()!r}")
    index = open_gpu().index
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
    print(f"{card}, {thread_count()} host threads")
    if not args.kernels:
        print(f"{'':25} {'rounds':>6} {'seconds':>8} {'binning':>8} {'ms/round':>9} {'loss':>8}")
    for name in args.workloads or [*SHAPES, "cast"]:
        if name == "cast":
            cast_a_billion()
        elif args.kernels:
            time_kernels(name, max(int(SHAPES[name].rounds * args.share), 1))
        else:
            compare(name, args.learners, args.share)
        cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
