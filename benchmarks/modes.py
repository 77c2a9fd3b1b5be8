"""Training speed beside LightGBM in every objective and mode, on small and middling real tables.

    python -m benchmarks.modes --data FOLDER [--tables NAME ...] [--modes NAME ...]

A cell is 100 rounds on four fifths of a table, Dataset included. Each library has two runs and the
faster counts; LightGBM's are its row-wise and its column-wise layout. The cell shows LightGBM's
time over Hornbeam's, then Hornbeam's loss on the last fifth over LightGBM's. All tables have a
label of 0 or more, from whose quantiles come the classes and the grades of relevance.
"""

import argparse
import json
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import metrics

from benchmarks.training import train_like_lightgbm
from benchmarks.workloads import Workload, read_table

# A name, or a name and how many of its rows to train on.
TABLES = ["protein", "gss_wages", "loans", "protein:1000", "loans:1000"]
_CLASSES, _QUERY_ROWS, _QUANTILE = 3, 25, 0.9
_BAGGING = {"bagging_fraction": 0.8, "bagging_freq": 1}

OBJECTIVES: dict[str, dict[str, Any]] = {
    name: {"objective": name}
    for name in (
        *("regression", "l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"),
        *("binary", "cross_entropy", "cross_entropy_lambda", "multiclass", "multiclassova"),
        *("lambdarank", "rank_xendcg"),
    )
}
# All with the squared error. A function takes the table.
MODES: dict[str, dict[str, Any] | Callable[[pd.DataFrame], dict[str, Any]]] = {
    "4 leaves": {"num_leaves": 4},
    "255 leaves": {"num_leaves": 255, "min_data_in_leaf": 5},
    "max_bin=63": {"max_bin": 63},
    "max_bin=1023": {"max_bin": 1023},
    "bagging": _BAGGING,
    "feature_fraction": {"feature_fraction": 0.5},
    "feature_fraction_bynode": {"feature_fraction_bynode": 0.5},
    "goss": {"data_sample_strategy": "goss"},
    "dart": {"boosting": "dart"},
    "rf": {"boosting": "rf", **_BAGGING},
    "extra_trees": {"extra_trees": True},
    "penalties": {"lambda_l1": 1, "lambda_l2": 5, "max_delta_step": 5},
    "path_smooth": {"path_smooth": 5},
    "monotone": lambda x: {"monotone_constraints": _rising(x)},
    "monotone intermediate": lambda x: {
        "monotone_constraints": _rising(x),
        "monotone_constraints_method": "intermediate",
    },
    "monotone advanced": lambda x: {
        "monotone_constraints": _rising(x),
        "monotone_constraints_method": "advanced",
    },
    "interaction_constraints": lambda x: {"interaction_constraints": _two_groups(x.shape[1])},
    "cegb_penalty_split": {"cegb_penalty_split": 1e-5},
    "quantized": {"use_quantized_grad": True},
    "linear_tree": {"linear_tree": True, "linear_lambda": 1},
    "validation": {"metric": "l2"},
}
# Measured only when they are named.
RARE_MODES: dict[str, dict[str, Any] | Callable[[pd.DataFrame], dict[str, Any]]] = {
    "cegb_penalty_feature_coupled": lambda x: {"cegb_penalty_feature_coupled": [1.0] * x.shape[1]},
    "cegb_penalty_feature_lazy": lambda x: {"cegb_penalty_feature_lazy": [1e-5] * x.shape[1]},
    "dart, linear_tree": {"boosting": "dart", "linear_tree": True, "linear_lambda": 1},
    "bagging, linear_tree": {**_BAGGING, "linear_tree": True, "linear_lambda": 1},
    "2 leaves, validation": {"num_leaves": 2, "metric": "l2"},
}


class Cell(NamedTuple):
    speed: float  # LightGBM's time over Hornbeam's
    loss: float  # Hornbeam's over LightGBM's
    seconds: float  # Hornbeam's


def _rising(x: pd.DataFrame) -> list[int]:
    """Every third feature, if it is a number."""
    return [int(i % 3 == 0 and kind != "category") for i, kind in enumerate(x.dtypes)]


def _two_groups(count: int) -> list[list[int]]:
    return [list(range(2 * count // 3)), list(range(count // 3, count))]


def make_workload(x: pd.DataFrame, y: Any, rows: int, mode: str, rounds: int) -> Workload:
    options = (OBJECTIVES | MODES | RARE_MODES)[mode]
    params = {"objective": "regression"} | (options(x) if callable(options) else options)
    objective, fields = params["objective"], {}
    rank = np.searchsorted(np.sort(y), y) / len(y)
    if objective.startswith("multiclass"):
        y, params["num_class"] = np.floor(rank * _CLASSES), _CLASSES
    elif objective in ("lambdarank", "rank_xendcg"):
        y, fields["group"] = np.floor(rank * 5), np.full(rows // _QUERY_ROWS, _QUERY_ROWS)
    elif objective == "binary" or objective.startswith("cross_entropy"):
        y = np.round(rank) if objective == "binary" else rank
    elif objective == "gamma":
        y = np.maximum(y, y.mean() / 100)
    elif objective == "quantile":
        params["alpha"] = _QUANTILE
    test = slice(rows, rows + len(y) // 5 // _QUERY_ROWS * _QUERY_ROWS)
    parts = (x[:rows], y[:rows]), (x[test], y[test])
    return Workload(*parts, params, rounds, "metric" in params, fields)


def million_columns(rounds: int, rows: int = 20_000, columns: int = 1_000_000) -> Workload:
    """50 values a row, in columns whose frequencies fall off as in text."""
    random, total = np.random.default_rng(0), rows + rows // 4
    chances = 1 / (np.arange(columns) + 10)
    places = (
        np.arange(total).repeat(50),
        random.choice(columns, 50 * total, p=chances / chances.sum()),
    )
    x = scipy.sparse.csr_matrix((random.random(50 * total), places), (total, columns))
    y = x @ random.normal(size=columns)
    return Workload((x[:rows], y[:rows]), (x[rows:], y[rows:]), {"objective": "regression"}, rounds)


def held_out_loss(objective: str, label: Any, prediction: Any) -> float:
    """The objective's own kind of loss; for a ranking 1 - NDCG@10."""
    if objective in ("lambdarank", "rank_xendcg"):
        by_query = (values.reshape(-1, _QUERY_ROWS) for values in (2**label - 1, prediction))
        return 1 - metrics.ndcg_score(*by_query, k=10)
    if objective.startswith("multiclass"):
        chances = prediction / prediction.sum(axis=1, keepdims=True)
        return metrics.log_loss(label, chances, labels=range(_CLASSES))
    if objective == "binary" or objective.startswith("cross_entropy"):
        chance = -np.expm1(-prediction) if objective.endswith("lambda") else prediction
        return -np.mean(label * np.log(chance) + (1 - label) * np.log1p(-chance))
    if objective == "quantile":
        return metrics.mean_pinball_loss(label, prediction, alpha=_QUANTILE)
    if objective in ("l1", "mape"):
        weight = 1 / np.maximum(label, 1) if objective == "mape" else None
        return metrics.mean_absolute_error(label, prediction, sample_weight=weight)
    return metrics.root_mean_squared_error(label, prediction)


def measure(work: Workload, threads: int, clock: Callable[[], float]) -> Cell:
    # The first run loads Hornbeam's kernels. The others alternate, so that noise falls on both.
    train_like_lightgbm("hornbeam", {}, replace(work, rounds=12), threads)
    seconds, predictors = {"hornbeam": np.inf, "lightgbm": np.inf}, {}
    for layout in ("force_row_wise", "force_col_wise"):
        for library in seconds:
            start = clock()
            predictors[library] = train_like_lightgbm(library, {layout: True}, work, threads)
            seconds[library] = min(seconds[library], clock() - start)
            # Idle OpenMP threads spin for a while, and would take a core from the next run.
            time.sleep(0.02 if threads > 1 else 0)
    loss = partial(held_out_loss, work.params["objective"], work.test[1])
    ours, theirs = (loss(predict(work.test[0])) for predict in predictors.values())
    return Cell(seconds["lightgbm"] / seconds["hornbeam"], ours / theirs, seconds["hornbeam"])


def summarise(cells: dict[str, Cell]) -> str:
    slowest = min(cells, key=lambda name: cells[name].speed)
    worst = max(cells, key=lambda name: cells[name].loss)
    speeds, losses, _ = zip(*cells.values(), strict=True)
    return (
        f"Speed: geometric mean {statistics.geometric_mean(speeds):.2f}, worst "
        f"{cells[slowest].speed:.2f} ({slowest}); {sum(speed < 1.5 for speed in speeds)} of "
        f"{len(cells)} cells are below 1.5.\nLoss: geometric mean "
        f"{statistics.geometric_mean(losses):.3f}, worst {cells[worst].loss:.3f} ({worst})."
    )


def main() -> None:
    usual_modes = [*OBJECTIVES, *MODES]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=Path("data"), help="has tables/*.parquet")
    parser.add_argument("--tables", nargs="+", default=TABLES, metavar="NAME[:ROWS]")
    parser.add_argument(
        "--modes", nargs="+", choices=[*usual_modes, *RARE_MODES], default=usual_modes
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--processor-time", action="store_true", help="in place of elapsed time")
    parser.add_argument("--no-million", action="store_true", help="leave out the million columns")
    parser.add_argument("--json", type=Path, help="also write the cells here")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of the tables' misspelt and unseen categories
    clock = time.process_time if args.processor_time else time.perf_counter

    tables = {}
    for table in args.tables:
        name, _, wanted = table.partition(":")
        x, y = read_table(args.data / "tables" / f"{name}.parquet")
        rows = min(int(wanted or len(y)), len(y) * 4 // 5) // _QUERY_ROWS * _QUERY_ROWS
        tables[f"{name} {rows:,} x {x.shape[1]}"] = x, y, rows
    print("| mode |", " | ".join(tables), "|\n|---|" + "--:|" * len(tables))
    cells = {}
    for mode in args.modes:
        row = {
            f"{mode}, {name}": measure(
                make_workload(*table, mode, args.rounds), args.threads, clock
            )
            for name, table in tables.items()
        }
        texts = (f"{cell.speed:.2f} ({cell.loss:.3f})" for cell in row.values())
        print(f"| {mode} |", " | ".join(texts), "|", flush=True)
        cells |= row
    print(f"\n{summarise(cells)}")
    if not args.no_million:
        cells["million columns"] = wide = measure(million_columns(args.rounds), args.threads, clock)
        print(f"A million sparse columns, apart from those: {wide.speed:.2f} ({wide.loss:.3f}).")
    if args.json:
        args.json.write_text(json.dumps({name: cell._asdict() for name, cell in cells.items()}))


if __name__ == "__main__":
    main()
