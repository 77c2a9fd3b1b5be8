"""Linear leaves against a plain least-squares fit, on every form of table."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.boosting.linear.design import make_design
from hornbeam.boosting.linear.fit import fit_linear_leaves
from hornbeam.boosting.linear.raw_features import raw_features
from hornbeam.boosting.linear.terms import Terms
from hornbeam.columns.features import as_features
from hornbeam.comm import single
from hornbeam.launch import run_threads
from hornbeam.model.tree import Tree
from tests.tables import fit, mixed_table, trees_text

FEATURES = [[0, 2, 3], [], [1]]
TERMS = Terms(np.array([0, 3, 3, 4], np.int32), np.array([0, 2, 3, 1], np.int32))


def fitted(x, leaves, in_bag, grad, hess, comm, limit=np.inf):
    tree = Tree.constant(0.0)
    tree.leaf_value = np.full(3, 0.5)
    design = make_design(raw_features(as_features(x)), TERMS, leaves, in_bag, None, comm, 1)
    linear = fit_linear_leaves(tree, design, (grad, hess), 0.3, limit, comm, 1).linear
    return linear.constant.tolist(), linear.coefficients.tolist()


def problem(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(2000, 4))
    x[random.random(x.shape) < 0.05] = np.nan
    # Hessians this far apart need more bits than the quick way of adding products has.
    hess = 2.0 ** random.uniform(-80 * (seed % 2), 0, 2000)
    grad = hess * random.normal(size=2000)
    return x, random.integers(0, 3, 2000), random.random(2000) < 0.7, grad, hess


@pytest.mark.parametrize("seed", range(4))
def test_against_weighted_ridge_regression_on_any_ranks(seed):
    x, leaves, in_bag, grad, hess = given = problem(seed)
    constants, slopes = found = fitted(*given, single())
    assert constants[1] == 0.5
    for leaf, own in ((0, slice(0, 3)), (2, slice(3, 4))):
        design = np.column_stack([np.ones(len(x)), x[:, FEATURES[leaf]]])
        rows = (leaves == leaf) & in_bag & ~np.isnan(design).any(axis=1)
        design, penalty = design[rows], np.diag([0] + [0.3] * len(FEATURES[leaf]))
        expected = np.linalg.solve(design.T * hess[rows] @ design + penalty, -grad[rows] @ design)
        np.testing.assert_allclose([constants[leaf], *slopes[own]], expected, rtol=1e-9)
    parts = np.split(np.random.default_rng(0).permutation(len(x)), [1, 700])
    assert run_threads(lambda c: fitted(*(a[parts[c.rank]] for a in given), c), 3) == [found] * 3


def test_no_fitted_output_exceeds_the_limit():
    x, leaves, in_bag, grad, hess = problem(0)
    constants, slopes = fitted(
        x, leaves, in_bag, grad - 9 * hess * (x[:, 1] > 0), hess, single(), 2
    )
    outputs = constants[2] + slopes[3] * x[(leaves == 2) & in_bag, 1]
    assert 1.5 < np.nanmax(np.abs(outputs)) <= 2 + 1e-12


FORMS = {
    "float32": lambda x: x.astype(np.float32),
    "columns": np.asfortranarray,
    "sparse": scipy.sparse.csc_array,
    "frame": lambda x: pd.DataFrame(x).astype({2: np.int8, 6: bool}),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_table_and_any_threads(form):
    x, y = mixed_table(40_000)
    x, params = x.astype(np.float32).astype(float), {"linear_tree": True, "num_leaves": 8}
    expected = trees_text(fit(params | {"num_threads": 1}, x, y, 3))
    assert trees_text(fit(params | {"num_threads": 3}, FORMS[form](x), y, 3)) == expected


def test_training_scores_are_the_predictions_to_the_bit():
    x, y = mixed_table(3000)
    params = {"linear_tree": True, "boost_from_average": False, "verbosity": -1}
    data = hb.Dataset(x, y, weight=np.arange(3000) % 3)
    booster = hb.train(params, data, 5, keep_training_booster=True)
    same = booster.eval_train(
        lambda scores, _: ("same", np.mean(scores == booster.predict(x)), True)
    )
    assert same[-1][2] == 1
