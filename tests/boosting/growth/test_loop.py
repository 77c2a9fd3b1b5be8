"""Many rounds in one kernel give what one round at a time does."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam import launch
from hornbeam.backends.cpu.backend import CpuBackend
from hornbeam.boosting.growth.grower import Grower
from hornbeam.boosting.trainer import Trainer
from hornbeam.errors import DataError
from tests.boosting.modes import MODES, OBJECTIVES, RANKING, label_for, objective_params
from tests.tables import CATEGORICAL, mixed_table

X, Y = mixed_table(1000)
SAMPLED = {
    "bag": {"bagging_fraction": 0.5, "bagging_freq": 1},
    "large bag, kept": {"bagging_fraction": 0.95, "bagging_freq": 4},
    "bag of a few rows": {"bagging_fraction": 0.04, "bagging_freq": 1},
    "goss": {"data_sample_strategy": "goss", "learning_rate": 0.3},
    "goss of the top": {"data_sample_strategy": "goss", "learning_rate": 1, "other_rate": 1e-3},
}


def both_ways(params, y=Y, rounds=12, **fields):
    def train(callbacks):
        data = hb.Dataset(X, y, categorical_feature=CATEGORICAL, free_raw_data=False, **fields)
        given = {"keep_training_booster": True, "callbacks": callbacks}
        return hb.train(params | {"verbosity": -1}, data, rounds, **given)

    together, in_turn = train([]), train([lambda _: None])
    with mock.patch.object(Trainer, "_train_alike_rounds", return_value=0):
        singly = train([])
    for booster in (together, in_turn):
        assert booster.model_to_string() == singly.model_to_string()
        assert np.array_equal(booster._run.raw_scores(0), singly._run.raw_scores(0))
    return together, singly


@pytest.fixture
def calls(monkeypatch):
    """How many trees each call of `Grower.boost` made."""
    made, boost = [], Grower.boost

    def note(*given):
        made.append(len(trees := boost(*given)))
        return trees

    monkeypatch.setattr(Grower, "boost", note)
    return made


@pytest.mark.parametrize("mode", MODES)
def test_every_mode(mode):
    both_ways(MODES[mode])


@pytest.mark.parametrize("objective", sorted(set(OBJECTIVES) - set(RANKING)))
def test_every_objective_with_steps_that_need_their_limit(objective):
    params = objective_params(objective) | {"learning_rate": 1, "min_data_in_leaf": 2}
    both_ways(params, label_for(objective, Y))


def test_rows_of_weight_zero_keep_their_scores():
    together, _ = both_ways({"metric": "l2"}, weight=np.arange(len(Y)) % 2)
    assert np.array_equal(together._run.raw_scores(0)[0], together.predict(X))


@pytest.mark.parametrize("weight", [None, np.arange(len(Y)) % 3], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("objective", ["regression", "binary", "regression_l1"])
@pytest.mark.parametrize("sampled", SAMPLED)
def test_rows_that_the_kernel_draws(sampled, objective, weight):
    params = SAMPLED[sampled] | {"objective": objective}
    both_ways(params, label_for(objective, Y), 30, weight=weight)


@pytest.mark.parametrize("sampled", ["bag", "goss"])
def test_a_kernel_draws_the_rows_of_many_rounds_on_any_threads(sampled, calls, monkeypatch):
    monkeypatch.setattr("hornbeam.runtime.team.GRAIN_FACTOR", 1 / 64)
    both_ways(SAMPLED[sampled] | {"num_threads": 3, "num_leaves": 300, "min_data_in_leaf": 1})
    assert max(calls) > 1


@pytest.mark.parametrize("sampled", SAMPLED)
def test_drawn_rows_after_a_rollback_new_settings_and_given_gradients(sampled):
    def train():
        booster = hb.Booster(SAMPLED[sampled] | {"verbosity": -1}, hb.Dataset(X, Y))
        for change in ({}, {"learning_rate": 0.05}, {"learning_rate": 0.6}, {"bagging_seed": 9}):
            booster._run.steps(6)
            booster.rollback_one_iter().update()
            booster._run.trainer.update((Y[None], np.ones((1, len(Y)))))
            booster.update()
            booster.reset_parameter(change)
        return booster.model_to_string()

    with mock.patch.object(Trainer, "_train_alike_rounds", return_value=0):
        expected = train()
    assert train() == expected


@pytest.mark.parametrize(
    "extra",
    [
        {"num_leaves": 2},
        {"num_leaves": 256, "min_data_in_leaf": 2, "linear_lambda": 0},
        {"objective": "poisson", "learning_rate": 1, "min_data_in_leaf": 3},
        {"data_sample_strategy": "goss", "learning_rate": 0.2},
        {"use_quantized_grad": True, "feature_fraction": 0.5, "min_gain_to_split": 20},
        MODES["forced"],
    ],
    ids=str,
)
@pytest.mark.parametrize("threads", [1, 3])
def test_linear_leaves_that_the_kernel_fits(extra, threads, calls, monkeypatch):
    monkeypatch.setattr("hornbeam.runtime.team.GRAIN_FACTOR", 1 / 64)
    params = MODES["linear"] | extra | {"num_threads": threads}
    y = label_for(params.get("objective", "regression"), Y)
    both_ways(params, y, 20, weight=1 + np.arange(len(Y)) % 3)
    assert any(calls)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_linear_leaves_with_huge_values_a_schedule_and_a_validation_set(form):
    x = X.copy()
    x[::50, 0], x[7::90, 1] = np.inf, 1e200

    def train():
        data, record = hb.Dataset(form(x), label_for("poisson", Y)), {}
        valid = data.create_valid(form(x[::3]), label_for("poisson", Y)[::3])
        rates = hb.reset_parameter(learning_rate=lambda round: 0.9**round)
        params = MODES["linear"] | {"objective": "poisson", "verbosity": -1}
        booster = hb.train(
            params, data, 12, [valid], callbacks=[rates, hb.record_evaluation(record)]
        )
        return booster.model_to_string(), record

    with mock.patch.object(Trainer, "_train_alike_rounds", return_value=0):
        expected = train()
    assert train() == expected


def test_more_trees_than_the_store_holds_and_a_scale_that_falls(calls):
    params = {"learning_rate": 0.7, "min_data_in_leaf": 1, "feature_fraction": 0.8}
    together, _ = both_ways(params, rounds=150)
    assert abs(together.predict(X) - Y).max() < Y.std() / 64
    assert calls[0] == 1 < calls[1] < 149


def test_training_that_ends_between_two_trees_of_a_kernel(calls):
    together, _ = both_ways({"min_gain_to_split": 50, "learning_rate": 0.3}, rounds=40)
    assert 2 < together.num_trees() == 1 + calls[1] < 40


@pytest.mark.parametrize("difference", ["weight", "callback"])
def test_ranks_that_differ_stay_in_step_through_rounds_with_no_split(difference):
    params = {"min_gain_to_split": 50, "learning_rate": 0.5, "feature_fraction": 0.5}
    weight = np.ones(len(Y))
    weight[0] = difference != "weight"

    def train(comm):
        own = slice(comm.rank * len(Y) // comm.size, (comm.rank + 1) * len(Y) // comm.size)
        callbacks = [hb.log_evaluation()] * (difference == "callback" and comm.rank == 0)
        data = hb.Dataset(X[own], Y[own], weight=weight[own])
        return hb.train(params, data, 20, callbacks=callbacks, comm=comm).model_to_string()

    [alone] = launch.run_threads(train, 1)
    assert "num_leaves=1\n" in alone
    assert launch.run_threads(train, 2) == [alone] * 2


def test_the_booster_goes_on_as_after_single_rounds():
    boosters = both_ways({"metric": "l2"})
    for booster in boosters:
        booster.rollback_one_iter()
        booster.add_valid(hb.Dataset(X[:99], Y[:99], reference=booster.train_set), "valid")
        booster.reset_parameter({"learning_rate": 0.3})
        booster.update()
    assert boosters[0].eval_valid() == boosters[1].eval_valid()
    assert boosters[0].model_to_string() == boosters[1].model_to_string()


def test_gradients_that_grow_past_their_limit_name_the_same_round():
    messages = set()
    for callbacks in ([], [lambda _: None]):
        with pytest.raises(DataError, match=r"In round \d\d") as caught:
            hb.train({"learning_rate": 3.1}, hb.Dataset(X, Y * 1e135), 99, callbacks=callbacks)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_ctrl_c_among_many_rounds_leaves_whole_rounds(monkeypatch):
    booster = hb.Booster({}, hb.Dataset(X, Y))
    with monkeypatch.context() as patch:
        booster.update()
        patch.setattr(
            Trainer, "_add_to_others", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        with pytest.raises(KeyboardInterrupt):
            booster._run.trainer.update_many(5)
    booster._run.steps(4)
    assert np.array_equal(booster.predict(X), hb.train({}, hb.Dataset(X, Y), 5).predict(X))


def test_a_series_of_wide_linear_leaves_is_short_enough_for_ctrl_c(calls, monkeypatch):
    monkeypatch.setattr("hornbeam.boosting.alike_rounds._STEPS_IN_A_SERIES", 1000 * len(Y))
    longest = []
    for width in (2, 12):
        hb.train(MODES["linear"], hb.Dataset(X[:, :width], Y), 30)
        longest.append(max(calls))
        calls.clear()
    assert longest == [15, 5]


def test_no_round_is_tried_once_none_can_find_a_split(calls):
    hb.train({"min_gain_to_split": 1e9, "verbosity": -1}, hb.Dataset(X, Y), 1000)
    assert calls == [0, 0]


@pytest.mark.parametrize("option", ["feature_fraction", "feature_fraction_bynode"])
def test_draws_of_many_rare_features_let_python_see_a_ctrl_c(option, monkeypatch):
    table = scipy.sparse.hstack([X[:, :1], *[scipy.sparse.eye_array(len(Y))] * 50], "csr")
    monkeypatch.setattr("hornbeam.boosting.growth.grower._CELLS_IN_KERNEL", 300_000)
    batches, run = [], CpuBackend.run
    monkeypatch.setattr(CpuBackend, "run", lambda *given: batches.append(run(*given)))
    hb.train({"num_leaves": 2}, hb.Dataset(table, Y), 5)
    assert not batches
    hb.train({"num_leaves": 2, option: 0.999}, hb.Dataset(table, Y), 5)
    assert batches
