"""A record's short way gives what a table of one row gives, or declines."""

import datetime as dt
import decimal
import warnings
import zoneinfo

import numpy as np
import pandas as pd
import pytest

from hornbeam.columns.features import as_features
from hornbeam.columns.inputs import open_inputs
from hornbeam.columns.records import RecordReader
from hornbeam.columns.schema import Feature, Schema
from hornbeam.errors import DataTypeError

MISSING = [None, float("nan"), pd.NA, pd.NaT]
NUMBERS = [0, 3, -2, 2**53 + 1, 2.5, 3.0, -0.0, np.inf, True, np.float32(0.1), np.int8(3), np.True_]
WORDS = ["York", " York", "Leeds", "Hull", "", np.str_("York"), "Zu\u0308rich"]
INSTANTS = [
    dt.date(2024, 2, 29),
    dt.date(1, 1, 1),
    dt.datetime(1969, 12, 31, 23, 59, 58, 123_457),
    dt.datetime(2024, 10, 27, 2, 30, 1, 7, zoneinfo.ZoneInfo("Europe/Zurich"), fold=1),
    pd.Timestamp("2024-03-01 12:00:00.25"),
    pd.Timestamp("2024-03-01 12:00", tz="Asia/Kolkata"),
    np.datetime64("2024-03-01"),
    np.datetime64("1901-03-01T01:02:03.456789012"),
    np.datetime64("NaT", "s"),
    *("2024-03-01", "2024-03-01T08:09", "1960-03-01 08:09:10.5", "2024-03-01T23:09:10Z"),
    *("2024-03-01T08:09:10.123456-05:30", "31/01/2024", "1/31/24 8:09 PM", "Jan 31, 2024", "n/a"),
    *("2023-Q2", "31-Jan-60", "20240131"),
]
DIGITS = ["41", "0", "-0", "-2.50", "1.234", "0.1234567890123456789", "999999999999999"]
TIMES = [dt.time(0), dt.time(23, 59, 59, 999_999), "08:09", "08:09:10.25"]
DURATIONS = [dt.timedelta(0), dt.timedelta(-3, 7, 11)]
INTERVALS = [pd.Interval(1, 2)]
OTHERS = [
    *("york", "3", "2,5", "2024-02-30", "2024-03-01T24:00", "1/2/2024", "24:00", b"York", [1]),
    *(2**64 + 1, 10**400, 1j, decimal.Decimal("2.5"), np.datetime64("2024-03"), np.float32("nan")),
    *(pd.Timestamp("2024-03-01 12:00:00.000000001"), pd.Timedelta(5), dt.time(1, tzinfo=dt.UTC)),
]
FEATURES = {
    Feature("x"): NUMBERS + DIGITS,
    Feature("x", "boolean"): NUMBERS,
    Feature("x", "category"): NUMBERS,
    Feature("x", "empty"): NUMBERS + WORDS,
    Feature("x", "category", ("Leeds", "York", "Zürich")): WORDS,
    Feature("x", "ordinal", ("York", "Leeds", "Zürich")): WORDS,
    Feature("x", "category", (-2, 1, 3, 2**53)): NUMBERS[:7],
    Feature("x", "category", (0.1, 2.5, 3)): [2.5, 3, 3.0],
    Feature("x", "category", (False, True)): [True, np.False_],
    Feature("x", "category", (3, "3", "York")): [3, "3", "Hull"],
    Feature("x", "category", ("2024-02-29",)): ["2024-02-29"],
    Feature("x", "ordinal", ("(0, 1]", "(1, 2]")): INTERVALS,
    Feature("x", "category", ()): [],
    Feature("x", "date"): INSTANTS,
    Feature("x", "timestamp"): INSTANTS,
    Feature("x", "date", first_year=1950): ["31-Jan-60"],
    Feature("x", "time"): TIMES,
    Feature("x", "duration"): DURATIONS,
}


@pytest.mark.parametrize("feature", FEATURES, ids=lambda each: f"{each.kind} {each.categories}")
def test_a_record_is_read_as_a_frame_of_one_row(feature):
    schema = Schema((feature,))
    reader = RecordReader(schema)
    for value in MISSING + FEATURES[feature]:
        assert reader.read({"x": value}) is not None, value
    others = DIGITS + DURATIONS + OTHERS + INTERVALS
    for value in MISSING + NUMBERS + WORDS + INSTANTS + TIMES + others:
        if (found := reader.read({"other": [], "x": value})) is not None:
            with warnings.catch_warnings(action="error"):
                frame = pd.DataFrame([{"other": "", "x": value}])
                (batch,) = as_features(frame, schema=schema).batches()
            np.testing.assert_array_equal(found, batch.parts[0][0], err_msg=repr(value))


def test_names_are_matched_exactly_or_declined():
    reader = RecordReader(Schema((Feature("a b"), Feature("new", alias="old"))))
    assert reader.read({"old": 2, "new": 3, "a b": 1}) == [1, 2]
    assert reader.read({"old": 2, "a_b": 1}) is None
    assert reader.read({"old": 2}) is None


DAYS = pd.date_range("2024-01-01", periods=3, freq="MS")


def first_column(data, schema=None):
    source = as_features(open_inputs(data, schema, {}) if schema else data, schema=schema)
    return source.schema, next(source.batches()).parts[0][:, 0].tolist()


@pytest.mark.parametrize("column", [pd.cut([1, 2, 3], 3), DAYS.to_period(), pd.Categorical(DAYS)])
def test_a_frames_own_records_hold_its_values(column):
    frame = pd.DataFrame({"x": column, "other": "a"})
    schema, expected = first_column(frame)
    records = frame.to_dict("records")
    assert first_column(records, schema)[1] == expected
    assert first_column(pd.DataFrame(records), schema)[1] == expected


@pytest.mark.parametrize("values", [DAYS.to_period(), DAYS - DAYS[0]])
def test_cells_that_can_match_no_category_are_refused(values):
    frame = pd.DataFrame({"x": pd.Categorical(values), "other": "a"})
    with pytest.raises(DataTypeError, match="in training it held category values such as"):
        first_column(frame.to_dict("records"), first_column(frame)[0])
