"""A model that has come from LightGBM, or gone to it, reads every table alike in both."""

import functools

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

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
