import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.backends.cuda import predict, raw
from tests.backends.cuda.test_binning import ODD
from tests.tables import fit, label_for, mixed_table

MODELS = {
    "binary": {"objective": "binary"},
    "multiclass": {"objective": "multiclass"},
    "zero as missing": {"zero_as_missing": True},
    "forest": {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1},
    "constant": {"min_data_in_leaf": 5000},
}


def model_and_rows(params):
    x, signal = mixed_table(900)
    objective = params.get("objective", "regression")
    booster = fit(params | {"min_data_per_group": 5}, x, label_for(objective, signal))
    for shift, value in enumerate(ODD):
        x[np.arange(shift, 900, 40), np.arange(shift, 900, 40) % 7] = value
    return booster, x


@pytest.mark.parametrize("name", MODELS)
def test_predictions_equal_the_cpus(card, monkeypatch, name):
    monkeypatch.setattr(raw, "STAGING_BYTES", 30_000)
    monkeypatch.setattr(predict, "_RESULT_BYTES", 3000)
    monkeypatch.setattr(predict, "_CACHED_COLUMNS", 4)
    booster, x = model_and_rows(MODELS[name])
    part = {"start_iteration": 1, "num_iteration": 2}
    for options in ({}, {"raw_score": True}, {"pred_leaf": True}, part):
        expected = booster.predict(x, **options)
        for given, device in ((x, {"device_type": "cuda"}), (card.to_device(x), {})):
            card.launched.clear()
            found = booster.predict(given, **options, **device)
            assert found.dtype == expected.dtype and np.array_equal(found, expected)
            assert "predict_rows" in card.launched


def test_no_rows(card):
    booster, x = model_and_rows({})
    assert booster.predict(x[:0], device_type="cuda").shape == (0,)


def test_what_has_no_kernel_is_done_on_the_host(card):
    booster, x = model_and_rows({"objective": "binary"})
    linear, on_device = model_and_rows({"linear_tree": True})[0], card.to_device(x)
    early = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 0.5}
    for model, options in ((booster, {"pred_contrib": True}), (booster, early), (linear, {})):
        expected = model.predict(x, **options)
        np.testing.assert_array_equal(model.predict(on_device, **options), expected)
    sparse = scipy.sparse.csr_array(x)
    assert np.array_equal(booster.predict(sparse, device_type="cuda"), booster.predict(x))
    assert np.array_equal(booster.predict(on_device, device_type="cpu"), booster.predict(x))
    assert not card.launched


def test_the_wrong_width_is_refused(card):
    booster, x = model_and_rows({})
    with pytest.raises(hb.errors.DataError, match="12"):
        booster.predict(card.to_device(x[:, :5]))
