"""Test loss with early stopping, Hornbeam's over LightGBM's, on every table that is not text.

    python -m benchmarks.accuracy --data FOLDER

Up to `--max-rows` of each table are split 60:20:20 into training, stopping and test rows,
`--splits` times.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import hornbeam
from benchmarks.training import held_out_loss
from benchmarks.workloads import read_table

_MAX_ROUNDS = 300


def loss_of(library: Any, task: str, x: pd.DataFrame, y: Any, seed: int, max_rows: int) -> float:
    order = np.random.default_rng(seed).permutation(len(y))[:max_rows]
    train, stop, test = np.split(order, [len(order) * 6 // 10, len(order) * 8 // 10])
    classes = int(y.max()) + 1 if task == "multiclass" else 1
    data = library.Dataset(x.iloc[train], y[train])
    model = library.train(
        {"objective": task, "num_class": classes, "verbosity": -1},
        data,
        _MAX_ROUNDS,
        valid_sets=[data.create_valid(x.iloc[stop], y[stop])],
        callbacks=[library.early_stopping(20, verbose=False)],
    )
    return held_out_loss(task, y[test], model.predict(x.iloc[test]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="has tables/*.parquet")
    parser.add_argument("tables", nargs="*", help="only these")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--max-rows", type=int, default=60_000)
    args = parser.parse_args()
    index = pd.read_csv(args.data / "tables/INDEX.tsv", sep="\t")
    index = index[index.name.isin(args.tables or index.name)]
    ratios = []
    for entry in index[index.text_column.isna() & (index.task != "ranking")].itertuples():
        x, y = read_table(args.data / f"tables/{entry.name}.parquet")
        ours, theirs = (
            statistics.mean(
                loss_of(library, entry.task, x, y, seed, args.max_rows)
                for seed in range(args.splits)
            )
            for library in (hornbeam, lightgbm)
        )
        ratios.append(ours / theirs)
        print(f"{entry.name:20} {ours:10.5f} {theirs:10.5f} {ratios[-1]:7.4f}", flush=True)
    print(f"Geometric mean {statistics.geometric_mean(ratios):.4f}, worst {max(ratios):.4f}")


if __name__ == "__main__":
    main()
