import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.features.calendar import PERIODS, calendar_parts
from hornbeam.launch.threads import run_threads

ALL = {"calendar_features": True, "target_statistics": True, "feature_crosses": 4}
SMALL = {"num_leaves": 7, "num_threads": 1, "verbosity": -1}


def shops(rows=1200, seed=0):
    random = np.random.default_rng(seed)
    shop, hours = random.integers(60, size=rows), random.integers(24 * 90, size=rows)
    frame = pd.DataFrame(
        {
            "shop": pd.Series([f"s{n}" for n in shop]).mask(random.random(rows) < 0.05),
            "kind": random.choice(list("abcdef"), rows),
            "at": pd.Timestamp("2024-02-01", tz="Europe/Berlin") + pd.to_timedelta(hours, "h"),
            "price": random.random(rows),
            "cost": np.where(random.random(rows) < 0.1, 0, random.random(rows)),
        }
    )
    label = np.sin(shop) + (frame["at"].dt.hour > 16) + 3 * (frame.price > frame.cost)
    label += frame.kind.map(ord) % 3
    return frame, label.to_numpy() + random.normal(0, 0.1, rows)


X, Y = shops()
NEW_X, NEW_Y = shops(300, 1)


def fit(rounds=10, init_model=None, label=Y, **params):
    return hb.train(SMALL | ALL | params, hb.Dataset(X, label), rounds, init_model=init_model)


def trees(booster):
    return booster.model_to_string().partition("end of trees")[0]


@pytest.mark.parametrize("zone", [None, "America/New_York", "+05:30"])
def test_calendar_parts_are_those_of_pandas(zone):
    seconds = np.random.default_rng(0).integers(-(10**9), 3 * 10**9, 500)
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone or "UTC")
    expected = [
        local.minute,
        local.hour,
        local.day_of_week,
        local.day,
        local.month,
        local.day_of_year,
    ]
    found = calendar_parts(np.append(seconds, [np.nan, np.inf]), zone, list(PERIODS))
    assert_array_equal(np.array(found)[:, :-2], expected)
    assert np.isnan(np.array(found)[:, -2:]).all()


def test_only_parts_that_repeat_are_added_in_the_columns_own_zone():
    model = fit(target_statistics=False, feature_crosses=0).model
    names = model.forest.schema.names
    assert names[5:] == ["at.hour", "at.weekday", "at.day"]
    in_utc = NEW_X.assign(at=NEW_X["at"].dt.tz_convert("UTC"))
    assert_array_equal(model.transform(in_utc)[:, 5], NEW_X["at"].dt.hour)


def test_statistics_are_smoothed_weighted_means_and_counts():
    weight = np.random.default_rng(2).integers(0, 4, len(Y)).astype(float)
    data = hb.Dataset(X, Y, weight=weight)
    model = hb.train(SMALL | {"target_statistics": True}, data, 1).model
    rows = pd.DataFrame({"shop": X.shop.fillna("?"), "w": weight, "wy": weight * Y})[weight > 0]
    sums, prior = rows.groupby("shop").sum(), 5 * rows.w.mean()
    means = (sums.wy + prior * rows.wy.sum() / rows.w.sum()) / (sums.w + prior)
    names, shop = model.forest.schema.names, NEW_X.shop.fillna("?")
    found = pd.DataFrame(model.transform(NEW_X), columns=names)
    assert_allclose(found["shop.mean"], shop.map(means), rtol=1e-6)
    assert_array_equal(found["shop.count"], shop.map(rows.groupby("shop").size()))


def test_derived_features_help_and_are_summed_back_to_the_columns():
    plain, derived = hb.train(SMALL, hb.Dataset(X, Y), 40), fit(40)
    errors = [np.std(each.predict(NEW_X) - NEW_Y) for each in (plain, derived)]
    assert errors[1] < 0.6 * errors[0]
    assert derived.feature_name() == list(X)
    gains = derived.feature_importance("gain")
    assert_allclose(gains.sum(), derived.to_lightgbm().feature_importance("gain").sum(), rtol=1e-5)
    shares = derived.predict(NEW_X, pred_contrib=True)
    assert shares.shape == (len(NEW_X), 6)
    assert_allclose(shares.sum(axis=1), derived.predict(NEW_X))
    assert_array_equal(
        derived.to_lightgbm().predict(derived.transform(NEW_X)), derived.predict(NEW_X)
    )


@pytest.mark.parametrize("extra", [{}, {"linear_tree": True}])
def test_an_identifier_with_a_random_label_gains_nothing(extra):
    random = np.random.default_rng(3)
    ids = pd.DataFrame(
        {"id": random.permutation(2000).astype(str), "few": random.choice(list("abcde"), 2000)}
    )
    label = random.integers(2, size=2000)
    params = SMALL | ALL | extra | {"objective": "binary", "metric": "auc"}
    history = hb.cv(params, hb.Dataset(ids, label), 5, nfold=3, eval_train_metric=True)
    assert history["valid auc-mean"][-1] < 0.55 and history["train auc-mean"][-1] < 0.65
    whole = hb.Dataset(ids, label)
    parts = [whole.subset(range(1200)), whole.subset(range(1200, 2000))]
    booster = hb.train(params, parts[0], 5, valid_sets=parts[1:])
    assert booster.best_score["valid_0"]["auc"] < 0.56


def test_the_labels_outside_a_subset_reach_nothing():
    def trained(label):
        whole = hb.Dataset(X, label)
        valid = whole.subset(range(800, 1200))
        booster = hb.train(SMALL | ALL, whole.subset(range(800)), 5, valid_sets=[valid])
        error = np.mean((booster.predict(X[800:]) - label[800:]) ** 2)
        assert_allclose(booster.best_score["valid_0"]["l2"], error)
        return booster.model_to_string()

    assert trained(Y) == trained(np.append(Y[:800], -Y[800:]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("extra", [{}, {"linear_tree": True}])
def test_training_goes_on_from_the_same_view(extra):
    first = hb.Booster(model_str=fit(4, **extra).model_to_string())
    assert trees(fit(4, first, **extra)) == trees(fit(8, **extra))


def test_going_on_with_other_rows_keeps_the_statistics_and_says_so():
    first = fit(4)
    with pytest.warns(UserWarning, match="taken from other rows"):
        more = hb.train(SMALL, hb.Dataset(NEW_X, NEW_Y), 2, init_model=first)
    assert_array_equal(more.predict(X, num_iteration=4), first.predict(X))


def test_a_saved_or_pickled_dataset_keeps_its_view(tmp_path):
    data = hb.Dataset(X, Y, params=ALL).save_binary(tmp_path / "rows.bin")
    expected = trees(hb.train(SMALL, hb.Dataset(X, Y, params=ALL).subset(range(900)), 3))
    for copy in (hb.Dataset(tmp_path / "rows.bin"), pickle.loads(pickle.dumps(data))):
        assert trees(hb.train(SMALL, copy.subset(range(900)), 3)) == expected


def test_new_labels_get_new_statistics():
    data = hb.Dataset(X, -Y, params=ALL, free_raw_data=False).construct().set_label(Y)
    assert trees(hb.train(SMALL, data, 10)) == trees(fit())


@pytest.mark.parametrize("params", [{}, {"objective": "multiclass", "num_class": 3}])
def test_ranks_make_the_same_features(params):
    label = np.digitize(Y, [1.5, 4]) if params else Y

    def train(comm):
        rows = slice(*[0, 500, 500, 1200][comm.rank :][:2])
        data = hb.Dataset(X[rows], label[rows])
        return hb.train(SMALL | ALL | params, data, 3, comm=comm).model_to_string()

    assert {*run_threads(train, 3)} == {fit(3, label=label, **params).model_to_string()}


def test_nothing_is_derived_from_a_monotone_column():
    model = fit(30, monotone_constraints=[0, 0, 0, 1, 0]).model
    assert [name for name in model.forest.schema.names if "price" in name] == ["price"]
    by_price = [model.predict(NEW_X.assign(price=price)) for price in np.linspace(0, 1, 9)]
    assert (np.diff(by_price, axis=0) >= 0).all()


def test_the_file_has_a_version_that_older_releases_refuse():
    assert "hornbeam_format=2" in fit(1).model_to_string()
    assert "hornbeam_format=1" in hb.train(SMALL, hb.Dataset(X, Y), 1).model_to_string()


def test_a_label_far_from_zero_has_statistics_as_sharp():
    near, far = (fit(label=Y + offset, feature_crosses=0).transform(NEW_X) for offset in (0, 1.7e9))
    assert_allclose(far - far[0], near - near[0], atol=1e-4)
