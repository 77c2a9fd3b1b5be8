"""Which rows `fit` measures on, and that what it measures there is honest."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.comm import single
from hornbeam.training.fitting.folds import grouped_folds
from tests.fit.tables import fit, numbers, orders, rmse, said

X, Y = orders()
TABLE = X.assign(amount=Y)
NEW, NEW_Y = orders(200, seed=1)


def test_a_group_is_whole_in_one_fold():
    groups = np.random.default_rng(0).integers(0, 23, 400)
    folds = grouped_folds(groups, 4, 0, single())
    assert len({*zip(groups, folds, strict=True)}) == 23
    assert np.bincount(folds).min() > 75


def test_groups_keep_a_model_from_recognising_them():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 10)
    table = pd.DataFrame({"height": rng.random(40)[person], "y": rng.normal(size=40)[person]})
    options = {"min_data_in_leaf": 3, "num_iterations": 20, "extra_trees": False}
    named = fit(table.assign(person=person.astype(str)), "y", groups="person", **options)
    assert named.feature_names == ["height"]
    assert named.evaluate()["rmse"] > 0.9 * table["y"].std()
    assert fit(table, "y", groups=person, **options).evaluate()["rmse"] > 0.9 * table["y"].std()
    assert fit(table, "y", **options).evaluate()["rmse"] < 0.7 * table["y"].std()


def test_time_order_is_noticed():
    table = TABLE.sort_values("day")
    assert "in the order of 'day'" in said(fit(table, "amount"))
    assert "in the order of 'day'" in said(fit(table[::-1], "amount"))
    assert "latest" not in said(fit(table, "amount", time=False))
    assert "latest" not in said(fit(TABLE, "amount"))


def test_row_ids_stand_for_the_order():
    table, ids = TABLE.sort_values("day"), np.arange(300)
    mixed = np.random.default_rng(0).permutation(300)
    expected = fit(table, "amount")
    assert fit(table.iloc[mixed], "amount", row_id=ids[mixed])._text() == expected._text()


@pytest.mark.parametrize("time", ["day", X["day"], X["day"].astype(str), X["day"].astype(int)])
def test_the_latest_rows_are_measured_and_then_trained_on(time):
    is_late = X["day"] >= X["day"].sort_values().iloc[240]
    model = fit(X, Y + 10 * is_late, time=time)
    assert f"latest {is_late.sum()} rows" in model.summary.title
    assert model.evaluate()["rmse"] > 9
    assert (model.predict(X) - Y)[is_late].mean() > 5


def test_an_hourly_series_with_daily_and_weekly_cycles():
    when = pd.Series(pd.date_range("2024-01-01", periods=24 * 7 * 6, freq="h"))
    load = 10 * np.sin(when.dt.hour / 24 * 2 * np.pi) + 5 * (when.dt.day_of_week >= 5)
    table = pd.DataFrame({"when": when, "load": load + np.random.default_rng(0).normal(size=1008)})
    model = fit(table[:-168], "load", num_iterations=80)
    assert rmse(model.predict(table[-168:]), table["load"][-168:]) < 1.3


def test_a_validation_table_in_every_form(tmp_path):
    valid = NEW.assign(amount=NEW_Y)
    valid.to_parquet(tmp_path / "valid.parquet")
    model = fit(TABLE, "amount", valid=valid)
    assert model.summary.title == "200 validation rows"
    assert model.evaluate()["rmse"] == pytest.approx(rmse(model.predict(NEW), NEW_Y))
    forms = (NEW, NEW_Y), [NEW, NEW_Y], [(NEW, NEW_Y)], valid.iloc[:, ::-1]
    for form in (*forms, tmp_path / "valid.parquet"):
        assert fit(TABLE, "amount", valid=form)._text() == model._text()


def test_a_validation_table_that_lacks_a_class():
    names = np.array(["low", "mid", "high"])
    label, new = (names[np.digitize(each, [0, 2])] for each in (Y, NEW_Y))
    kept = new != "high"
    model = fit(X, label, valid=(NEW[kept], new[kept]))
    accuracy = np.mean(model.predict(NEW[kept]) == new[kept])
    assert model.evaluate()["accuracy"] == pytest.approx(accuracy) and accuracy > 0.6


def test_ranking_with_a_validation_table():
    table, valid = (
        each.assign(grade=np.digitize(y, [0, 2]), query=np.arange(len(y)) // 10)
        for each, y in ((X, Y), (NEW, NEW_Y))
    )
    model = fit(table, "grade", groups="query", valid=valid, objective="lambdarank")
    assert np.corrcoef(model.predict(NEW), NEW_Y)[0, 1] > 0.7
    triple = NEW, valid["grade"], valid["query"]
    twin = fit(X, table["grade"], groups=table["query"], valid=triple, objective="lambdarank")
    assert twin._text() == model._text()


@pytest.mark.parametrize("params", [{}, {"linear_tree": True}])
@pytest.mark.parametrize("repeats", [1, 2])
def test_an_identifier_with_a_random_label_gains_nothing(repeats, params):
    rng = np.random.default_rng(0)
    ids = [f"id{number // repeats}" for number in range(600)]
    table = pd.DataFrame({"id": ids, "noise": rng.random(600), "y": rng.normal(size=600)})
    model = fit(table, "y", **params)
    assert 0.97 < model.evaluate()["rmse"] / table["y"].std() < 1.1


def test_intervals_cover_and_are_wider_where_errors_are_larger():
    def rows(count, seed):
        x, y = numbers(count, seed)
        return x, y + 3 * (x[:, 2] > 0) * np.random.default_rng(seed + 9).normal(size=count)

    model, (x, y) = fit(*rows(1000, 0), num_iterations=20), rows(4000, 1)
    # The mean of the folds errs a little less than each did, so it may be covered more often.
    for level, most in ((0.5, 0.6), (0.9, 0.94)):
        lower, upper = model.predict_interval(x, level).T
        assert level - 0.02 < np.mean((lower <= y) & (y <= upper)) < most
    assert (upper - lower)[x[:, 2] > 0].mean() > 2 * (upper - lower)[x[:, 2] < 0].mean()
    with pytest.raises(hb.HornbeamError, match="level"):
        model.predict_interval(x, 90)


@pytest.mark.parametrize(
    "holdout", [{"time": "day"}, {"valid": (NEW[NEW_Y > 2], NEW_Y[NEW_Y > 2])}]
)
def test_drift_is_judged_by_the_training_rows(holdout, tmp_path):
    model = fit(TABLE, "amount", **holdout)
    assert model.report(tmp_path / "same.html", TABLE).warnings == ()
    (warning,) = model.report(tmp_path / "moved.html", TABLE.assign(gappy=X["gappy"] + 3)).warnings
    assert "'gappy' has drifted" in warning


def test_a_crowded_instant_is_not_held_out_with_the_rows_after_it():
    time = np.repeat([0, 1, 2], [20, 250, 30])
    assert fit(X, Y, time=time).summary.title == "the latest 30 rows"


def test_groups_that_all_last_to_the_end():
    with pytest.raises(hb.HornbeamError, match="Give only time"):
        fit(X, Y, time=np.arange(300) // 10, groups=np.arange(300) % 10)


def test_a_validation_label_is_read_by_its_values():
    whole = NEW_Y.round()
    expected = fit(X, Y, valid=(NEW, whole))._text()
    assert fit(X, Y, valid=(NEW, whole.astype("category")))._text() == expected


def test_linear_leaves_do_not_run_wild_on_noise():
    rng = np.random.default_rng(0)
    model = fit(rng.lognormal(size=(600, 3)), rng.random(600) < 0.5, linear_tree=True)
    assert min(tree.leaf_count.min() for tree in model.forest.trees) >= 20


def test_a_validation_label_needs_the_same_columns():
    label = pd.DataFrame({"up": Y, "down": -Y})
    with pytest.raises(hb.HornbeamError, match="In valid: The label has 'down' as column 0"):
        fit(X, label, valid=(X, label[["down", "up"]]))


def test_a_validation_pair_has_its_weights_under_the_same_name():
    weight = (NEW_Y > 1) * 1.0
    model = fit(X.assign(w=1.0), Y, weight="w", valid=(NEW.assign(w=weight), NEW_Y))
    assert model.evaluate()["r2"] == pytest.approx(model.evaluate(NEW, NEW_Y, weight=weight)["r2"])


def test_a_class_on_one_side_of_the_latest_rows():
    order = np.arange(300)
    with pytest.raises(hb.HornbeamError, match="every row is of one class"):
        fit(X, (Y > 1) & (order > 250), time=order)
    (warning,) = fit(X, (Y > 1) & (order < 200), time=order).summary.warnings
    assert "cannot show the model's auc" in warning


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("objective", "usual"), [("binary", 0), ("poisson", 0), ("l2", np.nan)])
def test_every_fold_learns_each_of_many_rare_targets(objective, usual):
    label = np.column_stack([Y > 1, np.where(np.eye(300, 9), 1, usual)])
    model = fit(X, label, objective=objective, verbosity=0)
    assert model.summary.title == "291 held-out rows"
