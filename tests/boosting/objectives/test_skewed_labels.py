"""On labels that span orders of magnitude, an objective learns, or says why it cannot."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import HornbeamWarning

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4000, 2))
NOISE = RANDOM.gamma(20, 1 / 20, len(X))


def log_errors(params, skew=1.5, scale=1.0, rounds=100):
    mean = scale * np.exp(skew * X[:, 0])
    booster = hb.train({"num_threads": 1, **params}, hb.Dataset(X, mean * NOISE), rounds)
    assert booster.num_trees() == rounds
    return np.abs(np.log(np.maximum(booster.predict(X), 1e-300) / mean))


@pytest.mark.parametrize("skew", [1.5, 3])
@pytest.mark.parametrize("learning_rate", [0.1, 0.5])
@pytest.mark.parametrize(
    "params",
    [
        {"objective": "gamma"},
        {"objective": "tweedie"},
        {"objective": "tweedie", "tweedie_variance_power": 1.999},
    ],
    ids=str,
)
def test_logarithmic_scores_converge(params, learning_rate, skew):
    errors = log_errors(params | {"learning_rate": learning_rate}, skew)
    assert np.median(errors) < 0.1
    assert errors.max() < 5


def test_poisson_survives_a_few_huge_counts():
    x = (np.arange(20_000.0) < 20)[:, None]
    counts = np.where(x[:, 0], 1e6, 1.0)
    booster = hb.train({"objective": "poisson"}, hb.Dataset(x, counts), 300)
    np.testing.assert_allclose(booster.predict(x), counts, rtol=0.1)


@pytest.mark.parametrize(("scale", "learning_rate"), [(1, 0.1), (1, 0.7), (100, 0.1)])
def test_fair_converges(scale, learning_rate):
    params = {"objective": "fair", "learning_rate": learning_rate}
    assert np.median(log_errors(params, scale=scale)) < 0.1


@pytest.mark.parametrize(("objective", "parameter"), [("huber", "alpha"), ("fair", "fair_c")])
def test_a_loss_far_narrower_than_the_labels_warns_and_the_advice_works(
    objective, parameter, recwarn
):
    with pytest.warns(HornbeamWarning, match=f"Set {parameter} near"):
        log_errors({"objective": objective}, 0.5, 1e4, rounds=1)
    assert np.median(log_errors({"objective": objective, parameter: 3000}, 0.5, 1e4)) < 0.1
    assert not recwarn


@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie"])
def test_a_random_forest_reaches_the_largest_labels_and_overshoots_none(objective):
    params = {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1, "objective": objective}
    mean = np.exp(1.5 * X[:, 0])
    predicted = hb.train(params, hb.Dataset(X, mean * NOISE), 10).predict(X)
    assert np.median(np.abs(np.log(predicted / mean))[mean > 20]) < 0.4
    assert mean.min() < predicted.min() < predicted.max() < mean.max()


@pytest.mark.parametrize("objective", ["poisson", "gamma"])
def test_linear_leaves_converge(objective):
    errors = log_errors({"objective": objective, "linear_tree": True, "num_leaves": 8}, 2)
    assert np.median(errors) < 0.15
    assert errors.max() < 10
