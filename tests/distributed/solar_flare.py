"""Tables whose histograms are smaller than one record of a categorical split."""

import numpy as np
import scipy.sparse

from tests.distributed.ranks import assert_one_model, shares

PARAMS = {"objective": "binary", "min_data_per_group": 5, "cat_smooth": 1, "max_cat_to_onehot": 1}


def ten_small_categories():
    random = np.random.default_rng(0)
    sizes = [6, 6, 4, 2, 3, 3, 2, 2, 2, 2]
    x = np.column_stack([random.binomial(size - 1, 0.2, 1066) for size in sizes])
    y = x[:, 0] % 2 + (x[:, 1] == 2) + x[:, 3] + random.normal(size=len(x)) > 1
    return scipy.sparse.csr_matrix(x.astype(float)), y.astype(float), {}


def one_feature_of_two_bins():
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (1000, 1)).astype(float)
    return x, (x[:, 0] + random.normal(size=len(x)) > 0.5) * 1.0, {"max_cat_threshold": 1000}


def check(table):
    x, y, params = table()
    categorical = list(range(x.shape[1]))
    halves = [slice(0, len(y) // 2), slice(len(y) // 2, None)]
    for learner, layouts in {
        "data": [halves, shares(len(y), 5)],
        "voting": [halves],
        "feature": [[slice(None)] * 2],
    }.items():
        params = PARAMS | params | {"tree_learner": learner}
        text = assert_one_model(params, x, y, layouts, categorical_feature=categorical)
        assert "cat_threshold=" in text
