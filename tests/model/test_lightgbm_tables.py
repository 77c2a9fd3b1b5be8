"""A model that has come from LightGBM, or gone to it, reads every table alike in both."""

import datetime
import functools
import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.errors import DataError, HornbeamWarning

PARAMS = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "learning_rate": 0.5}
CODES = np.arange(500) % 5
LEVELS = {"numbers": [1, 2, 3, 4, 5], "words": list("edcba")}


def frame_of(levels, ordered=False):
    category = pd.Categorical.from_codes(CODES, levels, ordered)
    return pd.DataFrame({"a level": category, "big": 2**24 + np.arange(500) % 4 * 1.0})


@functools.cache
def trained_by_lightgbm(levels, ordered=False, on_array=False):
    frame = frame_of(LEVELS[levels], ordered)
    data = np.column_stack([CODES, frame.big]) if on_array else frame
    theirs = lightgbm.train(PARAMS, lightgbm.Dataset(data, 10 * CODES + frame.big % 4), 8)
    saved_again = hb.Booster(model_str=theirs.model_to_string()).model_to_string()
    return theirs, hb.Booster(model_str=saved_again)


TABLES_OF_CODES = {
    "array": lambda rows: rows,
    "few rows": lambda rows: rows[:9],
    "objects": lambda rows: rows.astype(object),
    "integers": lambda rows: rows.astype(np.int64),
    "lists": lambda rows: rows.tolist(),
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_matrix,
    "arrow": lambda rows: pa.table({"a level": rows[:, 0], "big": rows[:, 1]}),
    "polars": lambda rows: pl.DataFrame({"a level": rows[:, 0].astype(int), "big": rows[:, 1]}),
}


@pytest.mark.parametrize("table", TABLES_OF_CODES)
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("levels", LEVELS)
def test_numbers_are_codes_for_a_model_of_lightgbm(levels, ordered, table):
    theirs, ours = trained_by_lightgbm(levels, ordered)
    data = TABLES_OF_CODES[table](np.column_stack([CODES, frame_of(range(5)).big]))
    assert_array_equal(ours.predict(data), theirs.predict(data))


@pytest.mark.parametrize("levels", LEVELS)
def test_values_still_serve_where_lightgbm_refuses_the_table(levels):
    theirs, ours = trained_by_lightgbm(levels)
    frame = frame_of(LEVELS[levels])
    plain = frame.assign(**{"a level": frame["a level"].tolist()})
    for data in (frame, plain, plain.to_dict("list"), pa.table(frame)):
        assert_array_equal(ours.predict(data), theirs.predict(frame))


def test_renamed_columns_go_by_position_unless_they_have_moved():
    theirs, ours = trained_by_lightgbm("words")
    frame = frame_of(LEVELS["words"]).rename(columns={"big": "large"})
    with pytest.warns(HornbeamWarning, match="'large'.*by position"):
        assert_array_equal(ours.predict(frame), theirs.predict(frame))
    with pytest.raises(DataError, match="lacks the column 'big'"):
        ours.predict(frame[["large", "a level"]])


@pytest.mark.parametrize("levels", LEVELS)
def test_a_model_of_an_array_takes_a_frames_own_codes(levels):
    theirs, ours = trained_by_lightgbm(levels, on_array=True)
    frame = frame_of(LEVELS[levels])
    with pytest.warns(HornbeamWarning, match="by its category codes"):
        assert_array_equal(ours.predict(frame), theirs.predict(frame))


def test_a_few_rows_of_integers_are_rounded_as_many_are():
    theirs, ours = trained_by_lightgbm("numbers", on_array=True)
    rows = np.column_stack([CODES, frame_of(range(5)).big]).astype(np.int64)[:9]
    assert_array_equal(ours.predict(rows), theirs.predict(rows))


@pytest.mark.parametrize("levels", LEVELS)
def test_a_text_file_of_numbers_holds_codes(levels, tmp_path, recwarn):
    theirs, ours = trained_by_lightgbm(levels)
    frame, path = frame_of(LEVELS[levels]), tmp_path / "rows.csv"
    np.savetxt(path, np.column_stack([CODES, CODES, frame.big]), "%d", ",")
    assert_allclose(ours.predict(path), theirs.predict(path), rtol=1e-14)
    assert ["as category codes" in str(each.message) for each in recwarn] == [True] * (
        levels == "numbers"
    )
    frame.to_parquet(tmp_path / "rows.parquet")
    assert_array_equal(ours.predict(tmp_path / "rows.parquet"), theirs.predict(frame))
    if levels == "words":
        frame.to_csv(path, index=False)
        assert_array_equal(ours.predict(path), theirs.predict(frame))


DAYS = pd.date_range("2024-02-27", periods=5)
CATEGORY_COLUMNS = {
    "intervals": pd.cut(CODES, 5),
    "dates": pd.Categorical(DAYS[CODES]),
    "days": pd.Categorical(DAYS.date[CODES]),
    "zoned": pd.Categorical(DAYS.tz_localize("Asia/Tokyo")[CODES]),
    "periods": pd.Categorical(DAYS.to_period("D")[CODES]),
    "durations": pd.Categorical([datetime.timedelta(int(code)) for code in CODES]),
    "unused": pd.Categorical.from_codes(CODES + 2, list("gfedcbaz")),
}


@pytest.mark.parametrize("name", CATEGORY_COLUMNS)
def test_to_lightgbm_reads_any_categories_of_the_training_frame(name):
    frame = pd.DataFrame({"x": np.arange(500) % 3, "c": CATEGORY_COLUMNS[name]})
    ours = hb.train(PARAMS, hb.Dataset(frame, 10 * CODES + frame.x), 8)
    theirs = ours.to_lightgbm()
    assert type(theirs) is lightgbm.Booster
    for booster in (theirs, pickle.loads(pickle.dumps(theirs))):
        for options in ({}, {"pred_contrib": True}):
            expected = ours.predict(frame, **options)
            assert_allclose(booster.predict(frame, **options), expected, atol=1e-12)
    assert_array_equal(theirs.predict(ours.transform(frame)), ours.predict(frame))
    assert (b"hornbeam.model" in pickle.dumps(theirs)) == (name != "unused")


def test_to_lightgbm_and_shap_read_dates_and_trimmed_strings(tmp_path):
    shap = pytest.importorskip("shap")
    words = np.array([" a", "b ", "c", " d ", "e"])[CODES]
    frame = pd.DataFrame({"word": words, "day": DAYS[np.arange(500) % 3]})
    frame.assign(y=10 * CODES + frame.day.dt.day).to_csv(tmp_path / "rows.csv", index=False)
    rows = hb.Dataset(tmp_path / "rows.csv", params={"header": True, "label_column": "name:y"})
    ours = hb.train(PARAMS, rows, 8)
    assert ours.pandas_categorical == [list("abcde")]
    assert_array_equal(ours.to_lightgbm().predict(frame), ours.predict(frame))
    values = shap.TreeExplainer(ours.to_lightgbm()).shap_values(frame)
    assert_allclose(values, ours.predict(frame, pred_contrib=True)[:, :-1], atol=1e-12)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_model_of_lightgbm_trains_on_and_refits(as_array):
    theirs, ours = trained_by_lightgbm("numbers")
    frame = frame_of(LEVELS["numbers"])
    data, label = np.column_stack([CODES, frame.big]) if as_array else frame, 10 * CODES
    rows = hb.Dataset(data, label, categorical_feature=[0])
    further = hb.train(PARAMS, rows, 2, init_model=ours)
    assert_array_equal(further.predict(data, num_iteration=8), theirs.predict(data))
    assert_allclose(ours.refit(data, label, decay_rate=1).predict(data), theirs.predict(data))


def test_treelite_predicts_from_the_transformed_frame(tmp_path):
    treelite = pytest.importorskip("treelite")
    frame = frame_of([50, 40, 30, 20, 10]).assign(big=CATEGORY_COLUMNS["intervals"])
    ours = hb.train(PARAMS, hb.Dataset(frame, 10 * CODES), 8).save_model(tmp_path / "model.txt")
    compiled = treelite.frontend.load_lightgbm_model(tmp_path / "model.txt")
    found = treelite.gtil.predict(compiled, ours.transform(frame), nthread=1).squeeze()
    assert_allclose(found, ours.predict(frame))
