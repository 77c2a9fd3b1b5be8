"""Small points on which programs rely. Each runs against LightGBM too, which shows it is so."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hornbeam as hb

PARAMS = {"num_leaves": 7, "min_data_in_leaf": 5, "num_threads": 1, "verbosity": -1}
X = np.random.default_rng(0).normal(size=(200, 2))
Y = X[:, 0] + X[:, 1] ** 2


@pytest.fixture(params=[hb, lightgbm], ids=["hornbeam", "lightgbm"])
def lgb(request):
    return request.param


def test_a_list_of_machines_is_not_read_for_one_machine(lgb):
    params = {**PARAMS, "num_machines": 1, "machine_list_file": "absent.txt"}
    assert lgb.train(params, lgb.Dataset(X, Y), 2).num_trees() == 2


@pytest.mark.parametrize("bins", [None, -1, 0, 1, 3, 999, "auto", [-9, 0, 9]])
def test_a_histogram_in_xgboosts_style_clamps_its_bins(bins):
    ours = hb.train(PARAMS, hb.Dataset(X, Y), 5)
    found, expected = (
        each.get_split_value_histogram(0, bins, xgboost_style=True)
        for each in (ours, ours.to_lightgbm())
    )
    pd.testing.assert_frame_equal(found, expected)


def test_a_refitted_booster_has_its_training_set(lgb):
    model = lgb.train({**PARAMS, "min_data_in_bin": 2}, lgb.Dataset(X, Y), 2)
    weight = np.arange(1.0, 101)
    rows = model.refit(X[:100], Y[:100], weight=weight, dataset_params={"max_bin": 20}).train_set
    assert {"max_bin": 20, "min_data_in_bin": 2}.items() <= rows.get_params().items()
    assert (rows.num_data(), rows.get_weight().tolist()) == (100, weight.tolist())
    assert rows.feature_num_bin(0) <= 20


@pytest.mark.parametrize("looked_at", [False, True])
def test_a_refitted_booster_trains_on(lgb, looked_at):
    refitted = lgb.train(PARAMS, lgb.Dataset(X, Y), 2).refit(X[:100], Y[:100] + 1)
    before = np.mean((refitted.predict(X[:100]) - Y[:100] - 1) ** 2)
    assert not looked_at or refitted.train_set.num_data() == 100
    refitted.update()
    after = np.mean((refitted.predict(X[:100]) - Y[:100] - 1) ** 2)
    assert (refitted.num_trees(), after < before) == (3, True)
    assert refitted.eval_train()[0][2] == pytest.approx(after)


def test_the_training_set_of_a_refitted_model_has_the_models_columns_and_classes():
    frame = pd.DataFrame({"size": X[:, 0], "note": np.where(Y > 1, "a good one", "a bad one")})
    label = np.where(Y > 1, "yes", "no")
    model = hb.train(PARAMS, hb.Dataset(frame, label, text_feature=["note"]), 2)
    refitted = model.refit(frame[["note", "size"]], label)
    assert refitted.train_set.get_feature_name() == ["size", "note"]
    assert hb.train(PARAMS, refitted.train_set, 1, init_model=refitted).num_trees() == 3
    assert not hasattr(refitted.free_dataset(), "train_set")


def test_a_validation_set_reports_its_references_parameters(lgb):
    train = lgb.Dataset(X, Y, params={"max_bin": 20}).construct()
    valid = lgb.Dataset(X, Y, reference=train)
    assert valid.get_params() == {}
    assert valid.construct().get_params() == {"max_bin": 20}


def test_a_validation_set_reports_the_binning_that_it_has():
    train = hb.Dataset(X, Y, params={"max_bin": 20}).construct()
    valid = train.create_valid(X, Y, params={"max_bins": 9, "two_round": True}).construct()
    assert valid.get_params() == {"max_bin": 20, "two_round": True}


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array])
@pytest.mark.parametrize("other", [np.array, sparse.csr_matrix, pd.DataFrame])
def test_added_features_keep_the_tables_type(kind, other):
    left, right = (hb.Dataset(make(X), free_raw_data=False).construct() for make in (kind, other))
    joined = left.add_features_from(right).get_data()
    assert type(joined) is kind and np.array_equal(joined.toarray(), np.c_[X, X])


def test_deterministic_is_kept_in_the_model(lgb):
    model = hb.train({**PARAMS, "deterministic": True}, hb.Dataset(X, Y), 1)
    assert lgb.Booster(model_str=model.model_to_string()).params["deterministic"] is True


def test_a_word_for_early_stopping_round_is_a_type_error(lgb):
    with pytest.raises(TypeError, match="early_stopping_round"):
        lgb.train({**PARAMS, "early_stopping_round": "None"}, lgb.Dataset(X, Y))
