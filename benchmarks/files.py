"""Time and peak memory of `hornbeam train` on large CSV and Parquet files, at two sizes.

    python -m benchmarks.files [--gigabytes 2] [--scratch FOLDER] [csv] [parquet]

Each file is generated, trained on in a fresh process, and deleted. The smaller has a tenth of the
rows. Memory is the process's peak resident size, beside what the table would take as float64.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

NUMBERS = 28
BLOCK_ROWS = 100_000
ROUNDS = 5
WRITERS = {"csv": pyarrow.csv.CSVWriter, "parquet": pyarrow.parquet.ParquetWriter}


def block(seed: int, kind: str) -> pa.Table:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(NUMBERS, BLOCK_ROWS))
    columns = {f"x{i}": row.round(5) if kind == "csv" else row for i, row in enumerate(x)}
    shops = pa.array([f"shop {number}" for number in range(500)])
    columns["shop"] = shops.take(rng.integers(0, len(shops), BLOCK_ROWS))
    columns["y"] = (x[0] * x[1] + x[2] > rng.normal(size=BLOCK_ROWS)).astype(np.int8)
    return pa.table(columns)


def write(path: Path, kind: str, blocks: int) -> None:
    with WRITERS[kind](path, block(0, kind).schema) as writer:
        for seed in range(blocks):
            writer.write_table(block(seed, kind))


def train(path: Path) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of processor time, and peak bytes."""
    command = [sys.executable, "-m", "hornbeam", "train", path, "--label", "y", "--holdout", "0"]
    command += ["--model", path.with_suffix(".txt"), f"num_iterations={ROUNDS}", "verbosity=-1"]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"Training on {path} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak


def measure(kind: str, gigabytes: float, folder: Path) -> None:
    path = folder / f"table.{kind}"
    write(path, kind, 1)
    train(path)  # compiles the kernels
    tenth = max(1, round(gigabytes * 1e8 / path.stat().st_size))
    for blocks in (tenth, 10 * tenth):
        write(path, kind, blocks)
        rows, (seconds, processor, peak) = blocks * BLOCK_ROWS, train(path)
        print(
            f"{kind:8}{rows:12,}{path.stat().st_size / 1e6:9.0f}{rows * (NUMBERS + 2) * 8e-6:12.0f}"
            f"{peak / 1e6:9.0f}{seconds:9.1f}{processor:13.1f}",
            flush=True,
        )
    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kinds", nargs="*", help="csv, parquet (default: both)")
    parser.add_argument("--gigabytes", type=float, default=2, help="size of the larger file")
    parser.add_argument("--scratch", help="where the files are written")
    args = parser.parse_args()
    print("format          rows  file MB  float64 MB  peak MB  seconds  CPU seconds")
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        for kind in args.kinds or WRITERS:
            measure(kind, args.gigabytes, Path(folder))


if __name__ == "__main__":
    main()
