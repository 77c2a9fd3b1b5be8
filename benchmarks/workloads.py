"""The tables that the training benchmarks run on, each with its settings and a held-out part."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse


@dataclass(frozen=True)
class Workload:
    train: tuple[Any, Any]
    test: tuple[Any, Any]
    params: dict[str, Any]  # in LightGBM's names
    rounds: int
    validate: bool = False  # whether the test part is scored after every round
    fields: dict[str, Any] = field(default_factory=dict)  # further arguments of Dataset

    def with_params(self, **params: Any) -> "Workload":
        return replace(self, params=self.params | params)


def _split(x: Any, y: Any, rows: int, leaves: int, rounds: int, **params: Any) -> Workload:
    params = {"objective": "binary", "num_leaves": leaves} | params
    return Workload((x[:rows], y[:rows]), (x[rows:], y[rows:]), params, rounds)


def floats(rows: int, columns: int, leaves: int, rounds: int) -> Workload:
    random = np.random.default_rng(0)
    x = random.standard_normal((rows + 50_000, columns), np.float32)
    a, b, c = x[:, 0:6], x[:, 6:12], x[:, 12:18]
    signal = (a * b / 2 + np.sin(2 * c) + a / 3).sum(axis=1) + np.abs(x[:, 18]) - 0.8
    return _split(
        x, (signal + random.logistic(size=len(x)) > 0).astype(float), rows, leaves, rounds
    )


def sparse(rows: int, columns: int, leaves: int, rounds: int) -> Workload:
    """About 30 ones a row, in columns whose frequencies fall off as in text."""
    random, total = np.random.default_rng(0), rows + 50_000
    chances = 1 / (np.arange(columns) + 10)
    ones = random.choice(columns, (total, 32), p=chances / chances.sum()).astype(np.int32)
    starts = np.arange(total + 1, dtype=np.int32) * 32
    x = scipy.sparse.csr_matrix(
        (np.ones(ones.size, np.float32), ones.ravel(), starts), (total, columns)
    )
    x.sum_duplicates()
    x.data[:] = 1
    signal = x @ (random.normal(size=columns) * (random.random(columns) < 0.3))
    label = signal - np.median(signal) + random.logistic(size=total) > 0
    return _split(x, label.astype(float), rows, leaves, rounds)


def read_table(path: Path) -> tuple[pd.DataFrame, Any]:
    """Shuffled, with text as pandas categories, which all three libraries take."""
    frame = pd.read_parquet(path).sample(frac=1, random_state=0).reset_index(drop=True)
    target = frame.pop("target")
    if not pd.api.types.is_numeric_dtype(target):
        target = target.astype("category").cat.codes
    label = target.to_numpy(float)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].astype("category")
    return frame, label


def table(data: Path, name: str, leaves: int, rounds: int) -> Workload:
    x, y = read_table(data / f"{name}.parquet")
    classes = int(y.max()) + 1
    params = {"objective": "multiclass", "num_class": classes} if classes > 2 else {}
    return _split(x, y, len(y) * 9 // 10, leaves, rounds, **params)


def ranking(queries: int, leaves: int, rounds: int) -> Workload:
    """Queries of 50 rows, graded 0 to 4."""
    work = floats(queries * 50, 28, leaves, rounds).with_params(objective="lambdarank")

    def graded(x: Any, y: Any) -> tuple[Any, Any]:
        return x, np.clip(np.floor(y + x[:, 19] + x[:, 20] * x[:, 21] / 2), 0, 4)

    train, test = graded(*work.train), graded(*work.test)
    return replace(work, train=train, test=test, fields={"group": np.full(queries, 50)})


HEADLINE: dict[str, Callable[[Path], Workload]] = {
    "tall": lambda _: floats(1_000_000, 28, 255, 50),
    "flights": lambda data: table(data, "flights", 63, 200),
    "covertype": lambda data: table(data, "covertype", 63, 15),
    "wide": lambda _: floats(100_000, 500, 63, 20),
    "sparse": lambda _: sparse(500_000, 4000, 63, 30),
    "adult": lambda data: table(data, "adult", 31, 100),
}
# Measured against LightGBM alone.
FURTHER: dict[str, Callable[[Path], Workload]] = {
    "bagged": lambda data: HEADLINE["tall"](data).with_params(
        bagging_fraction=0.7, bagging_freq=1, feature_fraction=0.8
    ),
    "validated": lambda data: replace(
        HEADLINE["flights"](data).with_params(metric="auc"), validate=True
    ),
    "lambdarank": lambda _: ranking(6000, 63, 50),
    "fashion_mnist": lambda data: table(data, "fashion_mnist", 31, 10),
    "quantized": lambda data: HEADLINE["tall"](data).with_params(use_quantized_grad=True),
    "tall_400k": lambda _: floats(400_000, 28, 255, 10),
    "tall_4m": lambda _: floats(4_000_000, 28, 255, 10),
}
