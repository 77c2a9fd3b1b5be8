"""Other ways to give the same rows and label train the same model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam.errors import DataError

PARAMS = {"num_threads": 1, "min_data_in_leaf": 5, "verbosity": -1}
FRAME = pd.DataFrame({"size": np.arange(90) / 2, "town": ["Ayr", "Bath", "York"] * 30})
LABEL = np.where((FRAME["size"] > 20) | (FRAME.town == "Ayr"), "yes", "no")


def trained(data, label):
    rows = hb.Dataset(data, label)
    return hb.train(PARAMS, rows, 3, valid_sets=[rows.create_valid(data, label)])


def test_a_list_of_records_trains_as_its_frame_does():
    records = FRAME.to_dict("records")
    assert trained(records, LABEL).model_to_string() == trained(FRAME, LABEL).model_to_string()
    ours, expected = (hb.LGBMClassifier(n_estimators=3).fit(X, LABEL) for X in (records, FRAME))
    assert_array_equal(ours.predict_proba(records), expected.predict_proba(FRAME))


def test_the_label_of_a_file_may_be_named(tmp_path):
    FRAME.assign(sold=LABEL).to_csv(path := tmp_path / "rows.csv", index=False)
    model = trained(path, "sold").model
    assert (model.classes, model.feature_names) == (["no", "yes"], ["size", "town"])
    assert_array_equal(model.predict_proba(path), trained(FRAME, LABEL).model.predict_proba(FRAME))


@pytest.mark.parametrize("row", [0, 7])
def test_a_gap_in_a_list_of_words_is_named(row):
    with pytest.raises(DataError, match=f"label of row {row} is missing"):
        trained(FRAME, [None if at == row else word for at, word in enumerate(LABEL)])


def test_a_dataset_takes_no_classes_from_an_earlier_training():
    wider = hb.Dataset(FRAME, ["maybe", *LABEL[1:]])
    rows = hb.Dataset(FRAME, LABEL, free_raw_data=False)
    earlier = hb.train(PARAMS, wider, 1, valid_sets=[rows])
    assert hb.train(PARAMS, rows, 1, init_model=earlier).model.classes == ["maybe", "no", "yes"]
    model, expected = hb.train(PARAMS, rows, 3).model, trained(FRAME, LABEL).model
    assert model.classes == ["no", "yes"]
    assert_array_equal(model.predict_proba(FRAME), expected.predict_proba(FRAME))


def test_numbers_written_as_text_are_classes_only_if_the_objective_says_so():
    x, label = np.arange(90.0).reshape(-1, 1), ["0.13", "-1.2", "7"] * 30
    with pytest.raises(DataError, match="numbers as text"):
        hb.train({}, hb.Dataset(x, label), 1)
    booster = hb.train({"objective": "multiclass"}, hb.Dataset(x, label), 1)
    assert set(booster.model.classes) == set(label)
    assert set(hb.HornbeamClassifier(n_estimators=1).fit(x, label).classes_) == set(label)
