"""Each kind of many outputs as parameters and a label, and a short way to train on them."""

import numpy as np

from tests.boosting.modes import OUTPUTS, label_for, objective_params
from tests.tables import fit, mixed_table

X, SIGNAL = mixed_table(900)
WEIGHT = np.arange(len(X)) % 4 / 2
SMALL = {"num_leaves": 8, "min_data_in_leaf": 5, "num_threads": 1, "verbosity": -1}
LEVELS = OUTPUTS["quantiles"]["alpha"]


def job(name, **params):
    return SMALL | objective_params(name) | params, label_for(name, SIGNAL)


def trained(name, rounds=5, **params):
    params, label = job(name, **params)
    return fit(params, X, label, rounds)
