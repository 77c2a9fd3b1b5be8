"""Quantiles and survival curves from `fit` hold on rows that it has not seen."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.launch import run_threads
from tests.fit.tables import fit, numbers, said

X, Y = numbers(900)
JOINED = np.arange(900) / 300
LIFE = np.random.default_rng(0).exponential(2 * np.exp(-0.5 * X[:, 0]))
FOLLOWED = pd.DataFrame({"time": np.minimum(LIFE, 3 - JOINED), "event": LIFE < 3 - JOINED})
NARROW = np.exp(0.3 * X[:, 0] + np.random.default_rng(1).normal(0, 0.2, 900))
ENDED = pd.DataFrame({"time": np.minimum(NARROW, 2), "event": NARROW < 2})


@pytest.mark.parametrize("holdout", [{"time": JOINED}, {"valid": (X[-100:], FOLLOWED[-100:])}])
def test_a_cox_curve_goes_on_past_the_follow_up_of_the_latest_rows(holdout):
    curve = fit(X, FOLLOWED, objective="cox", **holdout).predict_survival(X, [1, 2]).mean(axis=0)
    assert curve == pytest.approx([np.mean(LIFE > 1), np.mean(LIFE > 2)], abs=0.06)


def test_the_aft_scale_is_chosen_unless_given(tmp_path):
    fit(X, ENDED, objective="aft", num_iterations=30).save(tmp_path / "model.txt")
    model, times = hb.load(tmp_path / "model.txt"), [0.6, 1.5]
    assert float(model.forest.parameters["aft_scale"]) == pytest.approx(0.2, abs=0.05)
    expected = [np.mean(time < NARROW) for time in times]
    assert model.predict_survival(X, times).mean(axis=0) == pytest.approx(expected, abs=0.04)
    assert "aft_scale" in said(model)
    assert "aft_scale:0.7" in fit(X, ENDED, objective="aft", aft_scale=0.7).forest.objective


@pytest.mark.parametrize(("objective", "label"), [("cox", FOLLOWED), ("aft", ENDED)])
def test_ranks_agree_on_curves(objective, label):
    def text(comm, rows):
        return fit(X[rows], label[rows], objective=objective, time=JOINED[rows], comm=comm)._text()

    texts = run_threads(text, shards=[slice(0, 110), slice(0, 0), slice(110, None)])
    assert texts == [text(None, slice(None))] * 3


@pytest.mark.parametrize("reg_sqrt", [False, True])
def test_the_quantile_of_each_of_several_targets_holds(reg_sqrt):
    label = np.column_stack([Y, np.where(X[:, 2] > 1, np.nan, -10 * Y)])
    model = fit(X, label, objective="quantile", alpha=0.9, num_iterations=30, reg_sqrt=reg_sqrt)
    held_out = [model.evaluate()[f"coverage[{target}]"] for target in (0, 1)]
    assert held_out == pytest.approx([0.9, 0.9], abs=0.003)


def test_normal_deviations_are_those_of_the_held_out_errors():
    new, new_y = numbers(2000, seed=1)
    model = fit(X, Y, objective="normal", num_iterations=2)
    mean, deviation = model.predict(new).T
    assert np.std((new_y - mean) / deviation) == pytest.approx(1, abs=0.07)


def test_the_estimator_gives_curves():
    options = {"effort": "fast", "num_iterations": 3, "num_threads": 1}
    estimator = hb.AutoRegressor(loss="cox", **options).fit(X, FOLLOWED)
    expected = hb.fit(X, FOLLOWED, objective="cox", verbosity=0, **options)
    assert np.array_equal(estimator.predict_survival(X, [1]), expected.predict_survival(X, [1]))
