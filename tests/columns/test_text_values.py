"""Strings in a frame: read as a file's cells for a model, and pointed out in training."""

import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hornbeam.columns.features import as_features
from hornbeam.columns.files import open_features, open_table
from hornbeam.errors import DataTypeError, HornbeamWarning
from tests.columns.tables import assert_same_features, dense

pytestmark = pytest.mark.filterwarnings("error")
NAN, DAY = np.nan, datetime.date(1970, 1, 1)
FILE = """y,day,at,clock,price,share,ok,month
1,31/01/2024,2024-01-31T10:00Z,10:30,"$1,200.50",5%,true,2023-01
0,01/02/2024,2024-02-01T11:00+01:00,9:05 pm,n/a,12.5%,,2023-02
1,,,,$3,-1%,FALSE,
"""


def values(trained, later):
    return dense(as_features({"x": later}, schema=as_features({"x": trained}).schema)).ravel()


@pytest.mark.parametrize(
    "load",
    [
        pd.read_csv,
        lambda path: pd.read_csv(path, dtype="category"),
        lambda path: pd.read_csv(path, dtype=object, keep_default_na=False).to_numpy()[:, 1:],
        lambda path: pl.read_csv(path, infer_schema=False),
        lambda path: pa.table(pd.read_csv(path, dtype=str)),
        lambda path: as_features(pd.read_csv(path), categorical_feature=[1, 2, 3, 4, 5, 7]),
    ],
)
def test_a_frame_of_a_file_is_read_as_the_file_is(write, load):
    source = open_table(write(FILE)).source
    assert "category" not in {feature.kind for feature in source.schema.features}
    assert_same_features(as_features(load(write(FILE)), schema=source.schema), source)


def test_strings_in_parquet_are_read_as_the_model_s_kinds(write, tmp_path):
    source = open_table(write(FILE)).source
    pd.read_csv(write(FILE), dtype=str).to_parquet(tmp_path / "t.parquet", row_group_size=1)
    assert_same_features(open_features(tmp_path / "t.parquet", source.schema), source)


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        ([1.5], [" 2.5", None, "NA", "1,234.5"], [2.5, NAN, NAN, 1234.5]),
        ([1.5], [3, "4.5", None, NAN], [3, 4.5, NAN, NAN]),
        ([1.5], pd.Categorical(["1"], ["unused", "1"]), [1]),
        ([1.5], [""], [NAN]),
        (pd.Categorical([7, 9]), ["9", "7.0"], [1, 0]),
        ([DAY], ["19700102", "Jan 3, 1970", DAY], [86400, 172800, 0]),
    ],
)
def test_text_is_parsed(trained, later, expected):
    np.testing.assert_array_equal(values(trained, later), expected)


def test_one_column_shows_the_order_of_another():
    schema = as_features({"a": [DAY], "b": [DAY]}).schema
    found = as_features({"a": ["02/01/1970"], "b": ["13/01/1970"]}, schema=schema)
    assert dense(found).tolist() == [[86400, 12 * 86400]]


def test_every_column_that_cannot_be_read_is_named():
    schema = as_features({"a": [DAY], "b": [1.5]}).schema
    with pytest.raises(DataTypeError) as refusal:
        as_features({"a": ["02/01/1970"] * 2, "b": ["1", "big"]}, schema=schema)
    assert re.search(r"'a' can be read in two ways.*to_datetime", str(refusal.value))
    assert re.search(r"'b' must hold numbers, but has 'big' on row 1", str(refusal.value))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([str(DAY + datetime.timedelta(i)) for i in range(999)], "dates.*to_datetime"),
        (["1/2/2024", "1/3/2024", None], "dates"),
        (["2024-01-02 10:00", "2024-01-02 11:00", "n/a"], "all but 'n/a' are dates"),
        (["Jan 2023", "Feb 2023"], "dates"),
        (["10:30", "11:45"], "times of day"),
        ([str(i) for i in range(20)], "numbers.*to_numeric"),
        (["1.5", "2.5"], "numbers"),
        (["$5", "$1,200"], "numbers"),
    ],
)
def test_text_that_looks_like_values_is_pointed_out(cells, message):
    with pytest.warns(HornbeamWarning, match=f"Column 'x' is text .*{message}"):
        as_features({"x": cells})
    as_features({"x": cells}, categorical_feature=["x"])
    as_features(pd.DataFrame({"x": pd.Categorical(cells)}))


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3"],
        [f"{i:05}" for i in range(99)],
        [f"A{i}" for i in range(99)],
        ["2009-10", "2010-11", "2011-12"],
        ["true", "false"],
    ],
)
def test_codes_are_not(cells):
    assert as_features({"x": cells}).schema.features[0].is_categorical
