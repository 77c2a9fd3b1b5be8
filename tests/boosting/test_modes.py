"""Each mode learns as well as LightGBM's, and keeps its scores equal to its predictions."""

import lightgbm
import numpy as np
import pytest

import hornbeam as hb
from tests.boosting.modes import DIRECTIONS, MODES, OBJECTIVES, PERCENTILE, objective_params
from tests.tables import CATEGORICAL, fit, label_for, mixed_table, trees_text

X, Y = mixed_table(6000)
X_TEST, Y_TEST = mixed_table(6000, seed=1)


def start(params, y=Y, **fields):
    data = hb.Dataset(X, y, categorical_feature=CATEGORICAL, free_raw_data=False, **fields)
    return hb.Booster({"objective": "regression", "verbosity": -1, **params}, data)


@pytest.mark.parametrize("mode", MODES)
def test_the_loss_is_close_to_lightgbms(mode):
    def loss(library):
        params = {"objective": "binary", "verbosity": -1, "num_threads": 1, **MODES[mode]}
        data = library.Dataset(X, Y > 1, categorical_feature=CATEGORICAL)
        chance = library.train(params, data, 60).predict(X_TEST)
        return -np.log(np.where(Y_TEST > 1, chance, 1 - chance)).mean()

    assert loss(hb) < 1.05 * loss(lightgbm)


@pytest.mark.parametrize("mode", MODES)
def test_kept_scores_equal_predictions_here_and_in_lightgbm(mode):
    booster = start(MODES[mode])
    booster.add_valid(booster.train_set.create_valid(X_TEST, Y_TEST), "test")
    for _ in range(7):
        booster.update()
    scores = []

    def keep(predictions, _):
        scores.append(predictions.copy())
        return "kept", 0.0, False

    booster.eval_train(keep)
    booster.eval_valid(keep)
    theirs = lightgbm.Booster(model_str=booster.model_to_string())
    for kept, x in zip(scores, (X, X_TEST), strict=True):
        np.testing.assert_allclose(kept, booster.predict(x), rtol=0, atol=1e-12)
        np.testing.assert_allclose(kept, theirs.predict(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("mode", ["bagging", "dart", "forest", "linear", "feature_costs"])
def test_a_rolled_back_round_leaves_no_trace(mode):
    booster = start(MODES[mode])
    for round in range(6):
        booster.update()
        if round in (0, 3):
            booster.rollback_one_iter().update()
    assert trees_text(booster) == trees_text(fit(MODES[mode], X, Y, 6))


def test_dart_with_linear_leaves_continues_exactly():
    params = {**MODES["linear"], "boosting": "dart", "drop_rate": 0.5, "skip_drop": 0.1}
    data = hb.Dataset(X, Y, categorical_feature=CATEGORICAL)
    continued = hb.train({**params, "verbosity": -1}, data, 4, init_model=fit(params, X, Y, 4))
    assert trees_text(continued) == trees_text(fit(params, X, Y, 8))


@pytest.mark.parametrize("damage", ['"grid": 99999999999, "x":', '"x":', '"grid": "a", "x":'])
def test_a_damaged_record_of_dart_is_refused(damage):
    text = fit(MODES["dart"], X, Y, 2).model_to_string().replace('"grid":', damage)
    data = hb.Dataset(X, Y, categorical_feature=CATEGORICAL)
    with pytest.raises(hb.errors.ModelFileError, match="DART"):
        hb.train(MODES["dart"], data, 1, init_model=hb.Booster(model_str=text))


def test_a_round_that_draws_only_useless_features_does_not_end_training():
    x = np.column_stack([Y, np.arange(len(Y)) == 0, np.arange(len(Y)) == 1] * 2).astype(float)
    params = {"feature_fraction": 0.1, "min_data_in_bin": 1, "verbosity": -1}
    booster = hb.train(params, hb.Dataset(x, Y), 30)
    leaves = [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]]
    assert len(leaves) == 30
    assert max(leaves[leaves.index(1) :]) == 31


def assert_monotone(booster):
    rows = X_TEST[:200].copy()
    rows[::3, [0, 2, 5]] = np.nan
    for feature in np.flatnonzero(DIRECTIONS):
        grid = np.repeat(rows, 41, axis=0)
        grid[:, feature] = np.tile(np.linspace(-4, 4, 41), len(rows))
        steps = np.diff(booster.predict(grid).reshape(len(rows), 41))
        assert (steps * DIRECTIONS[feature] >= 0).all()


@pytest.mark.parametrize("method", ["basic", "intermediate", "advanced"])
@pytest.mark.parametrize("objective", ["regression", "regression_l1"])
def test_monotone_constraints_hold_on_every_input(method, objective):
    params = {"monotone_constraints": DIRECTIONS, "monotone_constraints_method": method}
    booster = fit(params | {"objective": objective}, X, Y, 20)
    assert booster.feature_importance()[0] > 0
    assert_monotone(booster)
    assert_monotone(booster.refit(X_TEST, -Y_TEST, decay_rate=0.3))


@pytest.mark.parametrize(
    ("objective", "mode"),
    [
        *((objective, "plain") for objective in OBJECTIVES),
        *(("regression", mode) for mode in ("linear", "smoothing", "extra_trees", "by_node")),
        ("binary", "linear"),
    ],
)
def test_refitting_on_the_training_rows_changes_nothing(objective, mode):
    x, y = X[:1500], label_for(objective, Y[:1500])
    y = y + 100 if objective in ("regression", "huber", "fair", "poisson", *PERCENTILE) else y
    fields = {"weight": np.arange(1500) % 4 / 2, "group": [15] * 100}
    params = MODES[mode] | {"objective": objective, "min_data_per_group": 10}
    booster = fit(params, x, y, 6, **fields)
    again = booster.refit(x, y, decay_rate=0, **fields)
    np.testing.assert_allclose(again.predict(x), booster.predict(x), rtol=0, atol=1e-5)


def test_refitting_a_random_forest_on_the_training_rows_changes_little():
    booster = fit(MODES["forest"] | {"bagging_fraction": 0.999}, X, Y, 6)
    again = booster.refit(X, Y, decay_rate=0)
    assert np.abs(again.predict(X) - booster.predict(X)).mean() < 0.005


@pytest.mark.parametrize("objective", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("mode", ["plain", "dart"])
def test_refitting_agrees_with_lightgbm(objective, mode):
    """LightGBM's refit knows of neither a starting score nor `cat_l2`."""
    params = {"objective": objective, "boost_from_average": False, "cat_l2": 0, **MODES[mode]}
    ours = fit(params, X, label_for(objective, Y), 6)
    theirs = lightgbm.Booster(model_str=ours.model_to_string())
    few = X_TEST[:150], label_for(objective, Y_TEST[:150])
    refitted = [booster.refit(*few, decay_rate=0.3).predict(X) for booster in (ours, theirs)]
    np.testing.assert_allclose(*refitted, atol=1e-5)


def test_refitting_large_counts_does_not_overflow():
    counts = np.round(1000 * np.exp(Y / 10))
    booster = fit({"objective": "poisson"}, X, counts, 10)
    assert booster.refit(X, counts).predict(X).mean() == pytest.approx(counts.mean(), rel=0.05)


@pytest.mark.parametrize("mode", ["plain", "forest", "linear"])
def test_refitting_moves_towards_the_new_labels(mode):
    booster = fit(MODES[mode], X, Y, 10)
    before = booster.predict(X)
    moved = booster.refit(X, Y + 10, decay_rate=0.5).predict(X)
    assert 4.5 < (moved - before).mean() < 10
    assert np.array_equal(booster.predict(X), before)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_linear_leaves_recover_a_slope_whatever_the_features_offset(offset):
    steps = np.arange(2000.0) % 200
    params = {"linear_tree": True, "num_leaves": 2, "learning_rate": 1, "verbosity": -1}
    # The first round's leaves are constant, so they get a step to fit and leave the line.
    x, y = steps[:, None] + offset, 3 * steps + 1000 * (steps >= 100)
    tree = hb.train(params, hb.Dataset(x, y), 2).dump_model()["tree_info"][1]["tree_structure"]
    slopes = [tree[side]["leaf_coeff"][0] for side in ("left_child", "right_child")]
    assert pytest.approx(3, rel=1e-9) in slopes


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("extreme", [np.inf, -np.inf, 1e300])
def test_linear_leaves_give_no_slope_to_a_feature_that_is_boundless_in_them(extreme):
    x = np.linspace(-1, 1, 1000)[:, None]
    y, x[::400] = 3 * x[:, 0], extreme
    params = {"linear_tree": True, "bagging_fraction": 0.5, "bagging_freq": 1, "verbosity": -1}
    errors = np.abs(hb.train(params, hb.Dataset(x, y), 60).predict(x) - y)
    assert errors.max() < 10
    assert np.median(errors) < 0.02


def test_bagging_by_query_takes_or_leaves_whole_queries():
    params = {"bagging_by_query": True, "bagging_fraction": 0.5, "bagging_freq": 1}
    booster = fit(params, X, Y, 6, group=[100] * 60)
    counts = {
        tree["tree_structure"]["internal_count"] for tree in booster.dump_model()["tree_info"]
    }
    assert len(counts) > 1
    assert all(count % 100 == 0 and count < 6000 for count in counts)


def test_gradients_that_are_not_finite_are_refused_and_training_can_go_on():
    booster = start({})
    booster.update()
    with pytest.raises(hb.errors.DataError):
        booster.update(fobj=lambda scores, _: (scores * np.inf, np.ones(len(scores))))
    booster.update(fobj=lambda scores, _: (scores - Y, np.ones(len(scores))))
    assert np.array_equal(booster.predict(X), fit({}, X, Y, 2).predict(X))


def test_parameters_too_small_to_divide_by_are_harmless():
    assert trees_text(fit({"path_smooth": 1e-320}, X, Y, 2)) == trees_text(fit({}, X, Y, 2))
    slow = {"learning_rate": 1e-320}
    sampled = fit({**slow, "data_sample_strategy": "goss"}, X, Y, 2)
    assert trees_text(sampled) == trees_text(fit(slow, X, Y, 2))


@pytest.mark.parametrize("objective", ["binary", "cross_entropy"])
def test_confidently_wrong_rows_take_a_bounded_step(objective):
    x = (np.arange(100.0) < 30)[:, None]
    data = hb.Dataset(x, np.arange(100) % 10 > 0, init_score=np.where(x[:, 0], -10.0, 2.0))
    params = {"objective": objective, "verbosity": -1}
    assert hb.train(params, data, 1).predict(x, raw_score=True)[0] == 8
    own_limit = hb.train(params | {"max_delta_step": 500}, data, 1)
    assert own_limit.predict(x, raw_score=True)[0] == 50


def test_counting_rows_by_hessian_comes_closer_to_lightgbm():
    """Few distinct values give both libraries the same bins."""
    x = np.round(X[:600, [0, 2]] * 3).clip(-6, 6)
    counts = np.random.default_rng(0).poisson(np.exp(x[:, 0] / 2 + x[:, 1] / 6))
    params = {"objective": "poisson", "verbosity": -1, "num_threads": 1, "min_data_in_bin": 1}
    params |= {"num_leaves": 8, "min_data_in_leaf": 40}
    theirs = lightgbm.train(params, lightgbm.Dataset(x, counts), 30).predict(x)

    def distance(by_hessian):
        ours = hb.train(params | {"count_rows_by_hessian": by_hessian}, hb.Dataset(x, counts), 30)
        return np.abs(np.log(ours.predict(x) / theirs)).mean()

    # LightGBM rounds its estimate in every bin, so some leaves still differ.
    assert distance(True) < distance(False) / 2


@pytest.mark.parametrize("room", [0, 5 * (len(X) + len(X_TEST))])
@pytest.mark.parametrize("objective", ["regression", "multiclass"])
def test_dart_with_linear_leaves_is_the_same_without_kept_outputs(objective, room, monkeypatch):
    def train():
        params = MODES["linear"] | MODES["dart"] | objective_params(objective)
        booster = start(params, label_for(objective, Y))
        booster.add_valid(booster.train_set.create_valid(X_TEST, label_for(objective, Y_TEST)), "v")
        for _ in range(8):
            booster.update()
        return trees_text(booster), booster.eval_valid()

    kept = train()
    monkeypatch.setattr("hornbeam.boosting.scores._MOST_KEPT_OUTPUTS", room)
    assert train() == kept


def test_refitting_is_the_same_however_many_trees_are_walked_at_once(monkeypatch):
    model = fit(objective_params("multiclass"), X, label_for("multiclass", Y), 5)
    together = trees_text(model.refit(X_TEST, label_for("multiclass", Y_TEST)))
    monkeypatch.setattr("hornbeam.boosting.scores._LEAVES_AT_ONCE", 2 * len(X_TEST))
    assert trees_text(model.refit(X_TEST, label_for("multiclass", Y_TEST))) == together


@pytest.mark.parametrize("mode", ["plain", "goss", "dart", "linear"])
@pytest.mark.parametrize("objective", ["regression_l1", "poisson"])
def test_a_new_learning_rate_alone_is_like_one_beside_another_change(objective, mode):
    objective = "quantile" if (objective, mode) == ("regression_l1", "linear") else objective
    models = set()
    for other in ({}, {"lambda_l2": 0}):
        booster = start(MODES[mode] | {"objective": objective}, label_for(objective, Y))
        for rate in (0.6, 0.9, 0.2, 0.7):
            booster.reset_parameter({"eta": rate} | other).update()
        models.add(booster.model_to_string())
    assert len(models) == 1
