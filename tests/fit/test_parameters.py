"""Parameters bind every member, and every task gives a model that can show its work."""

import numpy as np
import pandas as pd
import pytest

from tests.fit.tables import fit, orders, rmse, said

X, Y = orders()
NEW, NEW_Y = orders(200, seed=1)


@pytest.mark.parametrize("signs", [[1, -1, 0, 0], [-1, 0, 0, 1]])
def test_monotone_constraints_hold(signs):
    model = fit(X, Y + np.sin(5 * X["size"]), monotone_constraints=signs, effort="default")
    for name, sign in zip(X, signs, strict=True):
        if sign:
            steps = X[name].dropna().sort_values()[::10]
            predicted = [model.predict(NEW[:30].assign(**{name: step})) for step in steps]
            assert (sign * np.diff(predicted, axis=0) >= -1e-12).all()


def test_interaction_constraints_hold():
    label = X["size"] * X["gappy"].fillna(0) + Y
    model = fit(X, label, interaction_constraints=[[0], [1, 2, 3]], effort="default")
    change = model.predict(NEW.assign(size=1.0)) - model.predict(NEW.assign(size=-1.0))
    assert np.ptp(change) < 1e-9 and change[0] > 1


def test_a_parameter_binds_every_member_under_any_name():
    model = fit(X, Y, max_leaves=2, effort="default")
    assert {tree.num_leaves for tree in model.forest.trees} == {2}


@pytest.mark.parametrize(
    "params",
    [
        {"linear_tree": True},
        {"boosting": "rf"},
        {"boosting": "dart"},
        {"boosting": "goss"},
        {"data_sample_strategy": "goss"},
        {"metric": "l1"},
        {"metric": ["huber", "l2"]},
        {"objective": "l1"},
        {"reg_sqrt": True},
        {"max_depth": 2, "early_stopping_round": 2},
        {"use_quantized_grad": True},
        {"max_bin_by_feature": [16, 16, 16, 16], "feature_contri": [1, 0.5, 1, 1]},
        {"target_statistics": False, "calendar_features": False, "feature_crosses": 0},
    ],
    ids=str,
)
def test_the_model_scores_as_its_folds_did(params):
    model = fit(X, Y, valid=(NEW, NEW_Y), **params)
    error = rmse(model.predict(NEW), NEW_Y)
    assert error < 0.7 * NEW_Y.std()
    assert error == pytest.approx(model.evaluate()["rmse"])


def test_the_metric_chooses_the_rounds():
    assert " auc 0.9" in said(fit(X, Y > 1, metric="auc"))


def labels(task, y):
    if task in ("cox", "aft"):
        return pd.DataFrame({"time": np.exp(-y / 2), "event": np.arange(len(y)) % 4 > 0})
    return {
        "targets": pd.DataFrame({"amount": y, "twice": 2 * y.mask(y > 4)}),
        "tags": pd.DataFrame({"large": y > 2, "small": y < 0}),
        "lambdarank": np.digitize(y, [0, 1, 2]),
        "multiclassova": np.digitize(y, [0, 2]),
        "poisson": np.exp(y / 3).round(),
        "cross_entropy": 1 / (1 + np.exp(-y)),
    }.get(task, y)


@pytest.mark.parametrize(
    ("task", "params", "shape"),
    [
        ("targets", {}, (2,)),
        ("targets", {"tree_output": "shared"}, (2,)),
        ("tags", {}, (2,)),
        ("quantile", {"alpha": [0.1, 0.5, 0.9]}, (3,)),
        ("quantile", {"alpha": 0.8}, ()),
        ("normal", {}, (2,)),
        ("cox", {}, ()),
        ("aft", {}, ()),
        ("poisson", {}, ()),
        ("cross_entropy", {}, ()),
        ("multiclassova", {}, ()),
        ("lambdarank", {"groups": np.arange(300) // 10}, ()),
    ],
)
def test_every_task(task, params, shape, tmp_path):
    objective = {} if task in ("targets", "tags") else {"objective": task}
    model = fit(X, labels(task, Y), **objective, **params)
    predicted = model.predict(NEW)
    assert predicted.shape == (200, *shape)
    assert abs(np.corrcoef(predicted.reshape(200, -1)[:, 0], NEW_Y)[0, 1]) > 0.6
    fields = {"group": [10] * 20} if task == "lambdarank" else {}
    assert str(model.evaluate()) != str(model.evaluate(NEW, labels(task, NEW_Y), **fields))
    model.report(tmp_path / "report.html")
    assert "size" in (tmp_path / "report.html").read_text()
    if task == "quantile":
        below = np.mean(NEW_Y.to_numpy()[:, np.newaxis] < predicted.reshape(200, -1), axis=0)
        assert below == pytest.approx(np.ravel(params["alpha"]), abs=0.1)
    if task in ("cox", "aft"):
        survival = model.predict_survival(NEW, [0.3, 1, 3])
        assert (np.diff(survival) <= 0).all() and survival[:, 0].mean() > 0.6


def test_gains_are_those_of_one_model_however_many_folds_are_joined():
    total = ((Y - Y.mean()) ** 2).sum()
    gains = sum(tree.split_gain.sum() for tree in fit(X, Y, effort="best").forest.trees)
    # At a rate of 0.3, each tree takes 1 - 0.7² of its gain off the squared error.
    assert 0.5 * total < 0.51 * gains < total
