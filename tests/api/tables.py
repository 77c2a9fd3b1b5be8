"""Small seeded tables, and ways to compare models."""

import numpy as np
import pandas as pd

QUIET = {"verbose": -1, "num_threads": 1, "num_leaves": 7}
BINARY = {**QUIET, "objective": "binary"}
MULTICLASS = {**QUIET, "objective": "multiclass", "num_class": 3}
SAMPLED = {"bagging_fraction": 0.7, "bagging_freq": 3, "feature_fraction": 0.6, "seed": 4}


def numbers(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * rng.normal(size=rows)


def classes(count=2, rows=600, seed=0):
    X, y = numbers(rows, seed)
    return X, np.digitize(y, [0] if count == 2 else [-0.6, 0.6])


def coarse(rows=600, seed=0):
    """So few distinct values that LightGBM and Hornbeam choose the same bins, and so trees."""
    X, y = numbers(rows, seed)
    return np.clip(np.round(X * 2), -3, 3), y.astype(np.float32).astype(np.float64)


def frame(rows=900, seed=0, towns=("Ely", "Ayr", "York", "Hull", "Bath")):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "town": rng.choice(towns, rows)})
    X["b"] = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
    effect = X["town"].map(lambda town: sum(map(ord, town)) % 7).astype(float)
    return X, (X["a"] + effect + X["b"].fillna(2) + 0.1 * rng.normal(size=rows)).to_numpy()


def trees(booster):
    text = booster.model_to_string()
    return text[text.index("Tree=0") : text.index("end of trees")]
