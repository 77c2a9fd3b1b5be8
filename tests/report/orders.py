"""A table with a label for every kind of task, and a model of each."""

import functools

import numpy as np
import pandas as pd

import hornbeam as hb

FEATURES = ["size", "gappy", "city", "day"]
QUERY_SIZE = 20
# Each kind of task: its label, and its parameters.
TASKS = {
    "binary": ("late", {}),
    "multiclass": ("grade", {}),
    "regression": ("amount", {}),
    "poisson": ("count", {"objective": "poisson"}),
    "forest": ("late", {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}),
    "linear": ("amount", {"linear_tree": True}),
    "quantile": ("amount", {"objective": "quantile", "alpha": 0.8}),
    "quantiles": ("amount", {"objective": "quantile", "alpha": [0.1, 0.5, 0.9]}),
    "normal": ("amount", {"objective": "normal"}),
    "targets": (["amount", "count"], {}),
    "multilabel": (["flag", "event"], {"objective": "binary"}),
    "ranking": ("count", {"objective": "lambdarank"}),
    "cox": (["time", "event"], {"objective": "cox"}),
    "aft": (["time", "event"], {"objective": "aft"}),
}


def orders(rows=600, seed=0):
    random = np.random.default_rng(seed)
    size, city = random.normal(size=rows).round(2), random.choice(["007", "Oslo", "Köln"], rows)
    gappy = np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows))
    amount = size + np.nan_to_num(gappy) + (city == "Oslo") + random.normal(size=rows)
    return pd.DataFrame(
        {
            "size": size,
            "gappy": gappy,
            "city": city,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, rows), "D"),
            "amount": amount,
            "late": np.where(amount > 1, "yes", "no"),
            "grade": np.array(["low", "mid", "top"])[np.digitize(amount, [-0.5, 1.5])],
            "count": np.digitize(amount, [0, 1, 2]),
            "flag": (amount > 0).astype(int),
            "time": np.exp(-amount / 2).round(2) + 0.01,
            "event": (random.random(rows) < 0.7).astype(int),
            "query": np.arange(rows) // QUERY_SIZE,
            "weight": random.integers(0, 4, rows),
        }
    )


@functools.cache
def _text_of(task):
    (label, params), table = TASKS[task], orders(seed=1)
    group = [QUERY_SIZE] * (len(table) // QUERY_SIZE) if task == "ranking" else None
    data = hb.Dataset(table[FEATURES], table[label], group=group)
    return hb.train({**params, "num_leaves": 6, "num_threads": 1}, data, 15).model_to_string()


def trained(task):
    return hb.Booster(model_str=_text_of(task)).model


def fields(task):
    return {"label": TASKS[task][0], "group": "query" if task == "ranking" else None}
