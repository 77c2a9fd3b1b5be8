"""Where a round's time goes, and how near the histogram kernel is to the processor's floor.

python -m benchmarks.kernels
"""

import cProfile
import pstats
import time

import numpy as np

import hornbeam
from benchmarks.workloads import floats
from hornbeam.backends.cpu.blocks import Blocks, pack_rows
from hornbeam.backends.cpu.histogram import sum_dense
from hornbeam.backends.cpu.packing import MAX_PACKED_ROWS
from hornbeam.boosting.training_set import bin_features
from hornbeam.columns.features import as_features
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.params import parse_params
from hornbeam.runtime.intrinsics import add_pair
from hornbeam.runtime.kernel import Array, kernel


@kernel
def _histogram(
    rows: Array, gradients: Array, packed: Blocks, cells: Array, narrow: bool | None
) -> None:
    for start in range(0, len(rows), MAX_PACKED_ROWS):
        some = rows[start : start + MAX_PACKED_ROWS]
        sum_dense(some, gradients, packed, packed.blocks[0], cells, narrow)


@kernel
def _floor(bins: Array, repeats: int, cells: Array) -> None:
    """The same load, add and store, with bins and cells in the first-level cache."""
    for repeat in range(repeats):
        for i in range(len(bins) // 4):
            for j in range(4):
                add_pair(cells, 2 * (260 * j + bins[4 * i + j]), repeat, 1)


def histogram_against_floor(x: Array, y: Array) -> None:
    data = bin_features(as_features(x), make_targets(len(y), label=y), parse_params(), single())
    packed = pack_rows(data.rows, data.bins, 1, 1)
    packed.blocks["used_columns"] = packed.blocks["narrow"]
    cells = np.zeros(2 * packed.blocks["cells"][0], np.int64)
    rows, gradients = np.arange(len(y), dtype=np.uint32), np.ones(len(y), np.int64)
    bins = np.random.default_rng(0).integers(0, 255, 8000, np.uint8)
    runs = {
        "histogram kernel": lambda: _histogram(rows, gradients, packed, cells, None),
        "with cells of one word": lambda: _histogram(rows, gradients, packed, cells, True),
        "floor": lambda: _floor(bins, x.size // len(bins), cells),
    }
    best = dict.fromkeys(runs, np.inf)
    for name, run in list(runs.items()) * 10:
        start = time.perf_counter()
        run()
        best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        print(f"{name}: {seconds / x.size * 1e9:.2f} ns a cell")


def serial_share(x: Array, y: Array) -> None:
    """On one thread: the time outside the calls that share out their work."""
    params = {"objective": "binary", "num_leaves": 255, "num_threads": 1}
    booster = hornbeam.Booster(params, hornbeam.Dataset(x, y))
    booster.update()
    with cProfile.Profile() as profile:
        for _ in range(10):
            booster.update()
    stats = pstats.Stats(profile)
    parallel = sum(
        cumulative
        for (path, _, name), (_, _, _, cumulative, _) in stats.stats.items()
        if (path.rpartition("/")[2], name) in {("grower.py", "_go_on"), ("team.py", "call")}
    )
    print(f"serial share of a round: {1 - parallel / stats.total_tt:.1%}")


if __name__ == "__main__":
    table = floats(1_000_000, 28, 255, 10).train
    histogram_against_floor(*table)
    serial_share(*table)
