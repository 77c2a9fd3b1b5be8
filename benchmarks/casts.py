"""Casts against PyArrow and Polars, and columns too large for 32-bit offsets.

python -m benchmarks.casts          # speed
python -m benchmarks.casts --big    # the real sizes; needs about 8.5 GB of memory
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns import cast, cast_batches
from hornbeam.errors import ColumnOverflowError
from hornbeam.runtime.pool import thread_count

BILLION = 10**9
BILLION_BYTES = 8_888_888_890
TARGET_RATIO = 2


def require(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {claim}")


def best_seconds(runs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The contenders take turns, so that a slow spell falls on all of them."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(repeats):
        for name, run in runs.items():
            start = time.perf_counter()
            result = run()
            best[name] = min(best[name], time.perf_counter() - start)
            del result
    return best


def compare(title: str, column: pa.Array, target: pa.DataType, repeats: int) -> float:
    polars_type = pl.Series(pa.array([], target)).dtype
    runs = {
        "Hornbeam": partial(cast, column, target),
        "on one thread": partial(cast, column, target, threads=1),
        "PyArrow": partial(column.cast, target),
        "Polars": partial(pl.Series(column).cast, polars_type),
    }
    best = best_seconds(runs, repeats)
    peer = min(best["PyArrow"], best["Polars"])
    times = ", ".join(f"{name} {seconds * 1000:.0f} ms" for name, seconds in best.items())
    ratio = peer / best["Hornbeam"]
    print(f"{title}: {times}; {ratio:.1f}x ({peer / best['on one thread']:.1f}x on one thread)")
    return ratio


def speed(num_rows: int, repeats: int) -> None:
    rng = np.random.default_rng(0)
    mixed = pa.array(rng.integers(-(2**63), 2**63, num_rows) >> rng.integers(64, size=num_rows))
    text = mixed.cast(pa.string())
    require(cast(mixed, pa.string()).equals(pa.chunked_array([text])), "text equals PyArrow's")
    print(f"{num_rows:,} rows, {thread_count()} threads, best of {repeats}")
    ratio = compare("int64 of mixed length to string", mixed, pa.string(), repeats)
    nine_digits = pa.array(rng.integers(10**8, 10**9, num_rows))
    compare("int64 of nine digits to string", nine_digits, pa.string(), repeats)
    compare("string to int64, a tenth of the rows", text[: num_rows // 10], pa.int64(), repeats)
    floats = pa.array(rng.normal(size=num_rows // 10))
    compare("float64 to string, a tenth of the rows", floats, pa.string(), repeats)
    require(ratio >= TARGET_RATIO, f"mixed lengths are {TARGET_RATIO}x the faster peer")


def split_least_integers() -> None:
    result = cast(np.full(220_000_000, -(2**63)), pa.string())
    result.validate(full=True)
    require(len(result) == 220_000_000, "no row is lost")
    require(pc.all(pc.equal(result, str(-(2**63)))).as_py(), "every row is -2**63")
    sizes = [f"{chunk.buffers()[2].size:,}" for chunk in result.chunks]
    print(f"220M values of -2**63: valid chunks of {' + '.join(sizes)} bytes")


def refuse_a_billion() -> None:
    values = np.arange(BILLION)
    message = "no error"
    with PeakMemory() as peak:
        try:
            cast(values, pa.string(), overflow="raise")
        except ColumnOverflowError as error:
            message = str(error)
    print(f"0..10**9, refused after allocating {peak.megabytes:.1f} MB: {message}")
    require(f"needs {BILLION_BYTES:,} bytes" in message, "the count is exact")
    require(peak.megabytes < 100, "under 100 MB is allocated")


def stream_a_billion() -> None:
    step = 4_000_000
    parts = (np.arange(start, start + step) for start in range(0, BILLION, step))
    num_rows = num_bytes = 0
    with PeakMemory() as peak:
        for batch in cast_batches(parts, pa.string(), max_bytes=32 << 20):
            expected = pa.array(np.arange(num_rows, num_rows + len(batch)))
            require(batch.cast(pa.int64()).equals(expected), "PyArrow reads every row back")
            num_rows += len(batch)
            num_bytes += batch.buffers()[2].size
    print(f"0..10**9, streamed: {num_bytes:,} bytes through a peak of {peak.megabytes:.0f} MB")
    require((num_rows, num_bytes) == (BILLION, BILLION_BYTES), "the stream is complete")
    require(peak.megabytes < 300, "memory is bounded")


class PeakMemory:
    """The most that Python and NumPy held at once inside the block, plus the most Arrow did."""

    # A pool must outlive the buffers that came from it.
    pools: ClassVar[list[pa.MemoryPool]] = []

    def __enter__(self) -> "PeakMemory":
        self.outer = pa.default_memory_pool()
        self.pool = pa.proxy_memory_pool(self.outer)
        self.pools.append(self.pool)
        pa.set_memory_pool(self.pool)
        tracemalloc.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.megabytes = (tracemalloc.get_traced_memory()[1] + self.pool.max_memory()) / 1e6
        tracemalloc.stop()
        pa.set_memory_pool(self.outer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--big", action="store_true", help="run the real sizes instead")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--data", help="not used: the values are generated")
    args = parser.parse_args()
    if args.big:
        cast([0], pa.string())  # Loading the kernels is not part of any case's memory.
        refuse_a_billion()
        split_least_integers()
        stream_a_billion()
    else:
        speed(args.rows, args.repeats)


if __name__ == "__main__":
    main()
