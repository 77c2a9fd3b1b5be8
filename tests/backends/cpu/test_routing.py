"""As masks and as lists, rows reach the leaves that prediction finds."""

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.backends.cpu.columns import by_column
from hornbeam.backends.cpu.masks import mask_of
from hornbeam.backends.cpu.routing import EVERY_WORD, Router
from hornbeam.backends.records import feature_table
from hornbeam.boosting.scores import in_bins
from tests.tables import CATEGORICAL, binned, mixed_table


@pytest.mark.parametrize("leaves", [2, 31, 255, 256])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("rows", [1, 64, 8193, 20_000])
def test_a_tree_is_added_to_the_chosen_rows_and_no_others(leaves, form, rows):
    x, signal = mixed_table(20_000)
    x[:, CATEGORICAL[-1]] = np.arange(len(x)) % 700  # more categories than a byte can number
    signal = signal + (x[:, CATEGORICAL[-1]] % 3 == 0)
    params = {"num_leaves": leaves, "max_bin": 300, "min_data_in_leaf": 3, "min_data_per_group": 5}
    booster = hb.train(params, hb.Dataset(form(x), signal, categorical_feature=CATEGORICAL), 1)
    [tree] = booster._forest.trees
    assert tree.num_leaves == leaves
    data = binned(form(x[:rows]), CATEGORICAL, binned(form(x), CATEGORICAL, max_bin=300))
    router = Router(feature_table(data.bins), by_column(data.rows, data.bins, 1), rows, 3)
    expected, chosen = booster.predict(x[:rows]), np.random.default_rng(0).random(rows) < 0.5
    for fraction in (0.0, 1.0):  # which only chooses the way
        for mask, added in ((EVERY_WORD, True), (mask_of(chosen), chosen)):
            scores = np.full(rows, -0.0)
            router.add(in_bins(tree, data), mask, scores, fraction)
            assert scores.tobytes() == np.where(added, expected, -0.0).tobytes()
