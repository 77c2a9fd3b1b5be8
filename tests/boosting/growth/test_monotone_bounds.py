import itertools

import numpy as np
import pytest

import hornbeam as hb
from tests.boosting.modes import MODES

METHODS = ["basic", "intermediate", "advanced"]
DIRECTIONS = [1, -1, 0, 0, 1]
# Every input is like one of these. Feature 3 is categorical, and 9 is a category never seen.
LEVELS = [[*range(-2, 4), np.nan]] * 3 + [[0, 1, 2, 3, 4, 9], [*range(-2, 4), np.nan]]
EVERY_INPUT = np.array(list(itertools.product(*LEVELS)))
OPTIONS = {
    "plain": {},
    "smoothing": MODES["smoothing"],
    "extra_trees": {"extra_trees": True, "feature_fraction_bynode": 0.6},
    "coupled_costs": {"cegb_penalty_feature_coupled": [3, 1, 2, 5, 1]},
    "depth": {"max_depth": 4, "monotone_penalty": 1},
}


def train(method, x, y, rounds=1, categorical=(), **params):
    params = {
        "monotone_constraints_method": method, "learning_rate": 1, "min_data_in_leaf": 2,
        "min_data_in_bin": 1, "min_data_per_group": 2, "verbosity": -1, **params,
    }  # fmt: skip
    return hb.train(params, hb.Dataset(x, y, categorical_feature=list(categorical)), rounds)


def rough_table(seed):
    """A label that follows the directions only in the large. Feature 4 is never missing."""
    random = np.random.default_rng(seed)
    x = random.integers(-2, 4, (1500, 5)).astype(float)
    x[:, 3] = random.integers(0, 5, len(x))
    codes = x.astype(int)
    y = x @ DIRECTIONS + 3 * random.normal(size=(6, 6, 6))[tuple(codes.T[:3])]
    y += 3 * random.normal(size=(6, 6))[tuple(codes.T[3:])]
    x[:, :3][random.random((len(x), 3)) < 0.1] = np.nan
    return x, y


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("method", METHODS)
def test_every_tree_is_monotone_on_every_input(method, options):
    params = {"monotone_constraints": DIRECTIONS, "num_leaves": 120, "learning_rate": 0.3}
    for seed in range(3):
        model = train(method, *rough_table(seed), 3, [3], **params | OPTIONS[options])
        assert model.feature_importance()[[0, 1, 4]].all()
        for tree in range(3):
            scores = model.predict(EVERY_INPUT, start_iteration=tree, num_iteration=1)
            scores = scores.reshape([len(levels) for levels in LEVELS])
            for feature in np.flatnonzero(DIRECTIONS):
                steps = np.diff(scores.take(range(6), axis=feature), axis=feature)
                assert (steps * DIRECTIONS[feature] >= 0).all()


def test_looser_bounds_fit_better():
    errors = np.zeros(len(METHODS))
    for seed, (number, method) in itertools.product(range(6), enumerate(METHODS)):
        x, y = rough_table(seed)
        model = train(method, x, y, 1, [3], monotone_constraints=DIRECTIONS, num_leaves=60)
        errors[number] += np.mean((model.predict(x) - y) ** 2)
    assert errors[0] > errors[1] > errors[2]


@pytest.mark.parametrize(
    ("method", "means", "corner"),
    [
        # The halves have means of 0 and 30, and `basic` parts them at the middle.
        ("basic", [-20, 20, 25, 35], 15),
        ("intermediate", [-20, 20, 25, 35], 20),
        # The upper half is split first. Its 10 lies above the lower half, but not above the corner.
        ("intermediate", [-12, 12, 10, 50], 10),
        ("advanced", [-12, 12, 10, 50], 12),
    ],
)
def test_how_high_a_corner_of_the_lower_half_may_rise(method, means, corner):
    cells = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    x, y = np.repeat(cells, 50, axis=0), np.repeat(means, 50)
    model = train(method, x, y, monotone_constraints=[1, 0], feature_contri=[2, 1])
    assert model.predict(cells).tolist() == pytest.approx([means[0], corner, *means[2:]])
