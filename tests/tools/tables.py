import numpy as np
import pandas as pd

PARAMS = {"num_leaves": 7, "min_data_in_leaf": 5, "num_threads": 1, "verbosity": -1}
ESTIMATOR = {"n_estimators": 5, "num_leaves": 7, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}


def sales(rows=600, seed=0):
    """Numbers, a category of 40 levels and a date; and an amount that depends on all of them."""
    random = np.random.default_rng(seed)
    size, shop, day = random.normal(size=rows), random.integers(0, 40, rows), np.arange(rows) % 90
    gappy = np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows))
    frame = pd.DataFrame(
        {
            "size": size,
            "gappy": gappy,
            "shop": pd.Categorical([f"shop {each}" for each in shop]),
            "day": np.datetime64("2024-01-01") + day,
        }
    )
    amount = size * (shop % 3 == 0) + shop % 2 + np.isnan(gappy) + (day > 45) * (size > 0)
    return frame, amount + random.normal(size=rows) / 10


def numbers(rows=600, seed=0):
    frame, amount = sales(rows, seed)
    return frame.assign(shop=frame["shop"].cat.codes, day=frame["day"].dt.day).astype(float), amount
