"""Small tables, and a `fit` that is quick on them."""

import numpy as np
import pandas as pd

import hornbeam as hb

QUICK = {"num_iterations": 10, "learning_rate": 0.3, "num_threads": 1, "verbosity": -1}
SHOPS = np.array([f"shop {number}" for number in range(12)])


def fit(*arguments, **keywords):
    return hb.fit(*arguments, **{"effort": "fast", **QUICK, **keywords})


def orders(rows=300, seed=0):
    """`amount` follows the size, the shop and the weekday."""
    rng = np.random.default_rng(seed)
    shop, days = rng.integers(0, len(SHOPS), rows), rng.integers(0, 700, rows)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "shop": SHOPS[shop],
            "day": pd.Timestamp("2022-01-03") + pd.to_timedelta(days, "D"),
        }
    )
    amount = 2 * table["size"] + shop % 3 + (days % 7 >= 5) + rng.normal(0, 0.3, rows)
    return table, amount.rename("amount")


def numbers(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x, 2 * x[:, 0] + np.sin(3 * x[:, 1]) + rng.normal(0, 0.3, rows)


def rmse(predicted, truth):
    return float(np.sqrt(np.mean((np.asarray(predicted) - np.asarray(truth)) ** 2)))


def said(model):
    return " ".join(model.summary.choices)
