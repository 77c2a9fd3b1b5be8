"""Generated tables, and short ways to train on them."""

import numpy as np

import hornbeam as hb
from hornbeam.boosting.training_set import bin_features
from hornbeam.columns.features import as_features
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.params import parse_params
from tests.boosting.modes import MULTICLASS
from tests.boosting.modes import label_for as label_for

CATEGORICAL = [3, 4]


def mixed_table(rows, seed=0):
    """Features of every kind, and a noisy real-valued signal that depends on most of them."""
    random = np.random.default_rng(seed)
    hot = random.integers(0, 4, rows)
    x = np.column_stack(
        [
            random.normal(size=rows),
            np.where(random.random(rows) < 0.15, np.nan, random.normal(size=rows)),
            random.integers(-3, 4, rows),
            random.integers(0, 25, rows),
            random.integers(0, 3, rows),
            np.where(random.random(rows) < 0.08, random.normal(size=rows), 0),
            random.random(rows) < 0.05,
            np.full(rows, 7.0),
            *(hot == level for level in range(4)),
        ]
    )
    signal = x[:, 0] * x[:, 2] / 2 + np.nan_to_num(x[:, 1], nan=1.5) + x[:, 3] % 3 - (x[:, 4] == 1)
    signal += 2 * x[:, 5] + 2 * x[:, 6] + np.sin(2 * x[:, 0]) + (hot == 2)
    return x, signal + random.normal(size=rows) / 2


def fit(params, x, y, rounds=5, init_model=None, comm=None, **fields):
    params = {"verbosity": -1, **params}
    if params.get("objective") in MULTICLASS:
        params["num_class"] = 3
    data = hb.Dataset(x, y, categorical_feature=CATEGORICAL, **fields)
    return hb.train(params, data, rounds, init_model=init_model, comm=comm)


def trees_text(booster):
    text = booster.model_to_string()
    return text[text.index("Tree=0") : text.index("end of trees")]


def binned(x, categorical=(), reference=None, **params):
    source = as_features(x, categorical_feature=list(categorical))
    targets = make_targets(x.shape[0], label=np.zeros(x.shape[0]))
    return bin_features(source, targets, parse_params(params), single(), reference)
