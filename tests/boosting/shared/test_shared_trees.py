"""One structure a round, with each output's own Newton step in each leaf."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.boosting.shared.projection import choose_direction, combine
from hornbeam.boosting.shared.sums import sums_by_leaf
from hornbeam.comm import single
from hornbeam.errors import DataError
from hornbeam.params import parse_params
from tests.boosting.modes import DIRECTIONS, MODES, label_for
from tests.tables import fit, mixed_table, trees_text

X, SIGNAL = mixed_table(2000)
CLASSES = label_for("multiclass", SIGNAL)
SHARED = {"objective": "multiclass", "tree_output": "shared", "num_leaves": 10, "num_threads": 1}


def test_each_leaf_holds_the_newton_step_of_each_class():
    weight = np.arange(len(X)) % 4 / 2
    model = fit(SHARED | {"lambda_l2": 2, "lambda_l1": 0.5}, X, CLASSES, 3, weight=weight)
    before, leaves = model.predict(X, num_iteration=2), model.predict(X, pred_leaf=True)[:, -3:]
    steps = model.predict(X, start_iteration=2, raw_score=True)
    assert (leaves == leaves[:, :1]).all() and leaves.max() == 9
    for k, p in enumerate(before.T):
        grad = np.bincount(leaves[:, 0], weight * (p - (k == CLASSES)))
        hess = np.bincount(leaves[:, 0], weight * 1.5 * p * (1 - p))
        expected = -0.1 * (grad - grad.clip(-0.5, 0.5)) / (hess + 2)
        assert steps[:, k] == pytest.approx(expected[leaves[:, 0]], abs=1e-7)


def test_sums_and_projection_match_numpy_on_any_threads():
    random = np.random.default_rng(0)
    grad = random.normal(size=(5, 40_000)) * 10.0 ** np.arange(-20, 30, 10)[:, None]
    hess, leaves = random.random(grad.shape), random.integers(-1, 7, 40_000).astype(np.int32)
    direction = random.normal(size=5)
    assert np.allclose(combine(hess, direction, 3), direction @ hess)
    grad[:, leaves < 0] = np.nan
    one, three = (sums_by_leaf(grad, hess, leaves, 7, 0, single(), threads) for threads in (1, 3))
    expected = [
        [values[:, leaves == leaf].sum(axis=1) for leaf in range(7)] for values in (grad, hess)
    ]
    assert np.array_equal(one, three) and np.allclose(one, np.transpose(expected), 1e-5, 0)
    with pytest.raises(DataError, match="gradients reach nan"):
        sums_by_leaf(grad, hess, np.abs(leaves), 7, 0, single(), 1)


@pytest.mark.parametrize("classes", [2, 3, 8])
def test_no_direction_of_a_softmax_moves_all_classes_together(classes):
    config = parse_params({"objective": "multiclass", "num_class": classes})
    directions = np.array([choose_direction(config, classes, round) for round in range(40)])
    assert (np.ptp(directions, axis=1) > 0).all() and (np.ptp(directions, axis=0) > 0).all()


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_learns_and_continues_exactly(mode):
    params = SHARED | MODES[mode]
    whole = fit(params, X, CLASSES, 6)
    half = hb.Booster(model_str=fit(params, X, CLASSES, 3).model_to_string())
    continued = fit(params | {"num_threads": 2}, X, CLASSES, 3, init_model=half)
    assert trees_text(continued) == trees_text(whole)
    given = whole.predict(X)[np.arange(len(X)), CLASSES.astype(int)]
    assert np.log(given).mean() > np.log(np.bincount(CLASSES.astype(int)) / len(X)).max() - 0.1


def test_monotone_constraints_hold_for_every_class():
    model = fit(SHARED | {"monotone_constraints": DIRECTIONS}, X, CLASSES, 20)
    moved = X + np.array(DIRECTIONS) * 0.7
    change = model.predict(moved, raw_score=True) - model.predict(X, raw_score=True)
    assert change.min() >= 0 and change.max() > 0


def test_with_one_output_shared_trees_are_the_separate_ones():
    assert trees_text(fit({"tree_output": "shared"}, X, SIGNAL)) == trees_text(fit({}, X, SIGNAL))
