"""Amounts, months and two-digit years in files, and the refusal that settles every column."""

import argparse
import json
import re
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hornbeam.cli.reading import add_reader_arguments, read_options
from hornbeam.columns import DataFile
from hornbeam.columns.casts.file_casts import cast_file
from hornbeam.columns.features import as_features
from hornbeam.columns.files import ReadOptions, open_features, open_table, options_of
from hornbeam.columns.schema import Feature, Schema
from hornbeam.errors import DataError, HornbeamWarning
from tests.columns.tables import AWKWARD, dense

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def awkward(name, column, **options):
    path = AWKWARD / name
    source = open_table(path, label_given=True, options=ReadOptions(**options)).source
    return dense(source)[:, source.schema.names.index(column)].tolist()


def seconds(*days):
    return np.array(days, "M8[s]").astype(float).tolist()


def stored(schema):
    return Schema.from_json(json.loads(json.dumps(schema.to_json())))


def test_the_sample_files():
    assert awkward("percent.csv", "turnout")[:2] == [40, 41.3]
    assert awkward("dollars.csv", "income")[:2] == [40000, 41371]
    assert awkward("few_prices.csv", "price")[:4] == [4.99, 9.99, 19.99, 99]
    assert awkward("month_year.csv", "month")[:2] == seconds("2023-01", "2023-02")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["-$5", "$-6", "($7.50)", "$(8)", "+$9", "$ -", "0", "n/a"],
            [-5, -6, -7.5, -8, 9, 0, 0, NAN],
        ),
        (["€40,000", "€900"], [40000, 900]),
        (["₹12,50,000", "₹1,02,50,000.5", "₹5,000"], [1250000, 10250000.5, 5000]),
        (["1.234,50 €", "-3,5\u00a0€"], [1234.5, -3.5]),
        (["£1,234,567", "£.5"], [1234567, 0.5]),
        (["R$ 4,99", "R$ 10"], [4.99, 10]),
        (["USD 5", "USD 1,000"], [5, 1000]),
        (["12,5 %", "\u22123 %"], [12.5, -3]),
        (["₩007", "₩12"], [7, 12]),
        (["0"] * 200 + ["5%"], [0] * 200 + [5]),
    ],
)
def test_amounts_are_numbers(column, batching, cells, expected):
    feature, values = column(cells)
    assert feature.kind == "number"
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5"] * 200 + ["€5"], "differ in their unit: '.5' on line 2 .* '€5' on line 202"),
        (["0.4"] * 200 + ["40%"], "differ in their unit: '0.4'"),
        (["$5"] * 20 + ["free"], "except for 'free'"),
        (["1.234 €"], "two ways"),
        (["1,234%"], "two ways"),
    ],
)
def test_amounts_that_could_be_misread(column, batching, cells, message):
    with pytest.raises(DataError, match=message):
        column(cells)


def test_other_units_are_dropped_on_request(column):
    weights = [f"{i}.5 kg" for i in range(30)]
    with pytest.raises(DataError, match="Drop the unit with --type x=number"):
        column(weights)
    assert column(weights, types={"x": "number"})[1][:2] == [0.5, 1.5]
    with pytest.raises(DataError, match="differ in their unit"):
        column(["5k", "2M"], types={"x": "number"})
    assert column(["1st", "2nd", "$", "$$"])[0].kind == "category"


def test_a_model_knows_its_unit(column, write):
    schema = stored(Schema((column(["5 kg"], types={"x": "number"})[0],)))
    for text in ("x\n7 kg\n", "x\n7\n"):
        assert dense(open_features(write(text), schema)).item() == 7
    with pytest.raises(DataError, match=r"'7 lb' .* in training its numbers were in kg"):
        open_features(write("x\n7 lb\n"), schema)
    plain = as_features({"x": [0.4]}).schema
    assert dense(open_features(write("x\n$7\n"), plain)).item() == 7
    with pytest.warns(HornbeamWarning, match="40% is read as 40"):
        open_features(write("x\n7%\n"), plain)
    with pytest.raises(DataError, match="must hold numbers"):
        open_features(write("x\n7 lb\n"), plain)


def test_a_model_that_knows_amounts_and_months_as_categories_reads_them_so():
    prices = Schema((Feature("price", "category", ("$19.99", "$4.99", "$9.99", "$99.00")),))
    assert dense(open_features(AWKWARD / "few_prices.csv", prices))[:4, 0].tolist() == [1, 2, 0, 3]
    months = Schema((Feature("month", "category", tuple(f"2023-{m:02}" for m in range(1, 13))),))
    assert dense(open_features(AWKWARD / "month_year.csv", months))[:, 0].tolist() == [*range(12)]


def test_categorical_feature_keeps_amounts_and_months_as_text(write):
    table = open_table(write("y,a,b\n1,$5,2023-01\n"), {"categorical_feature": ("a", "b")})
    assert [f.categories for f in table.source.schema.features] == [("$5",), ("2023-01",)]


def test_a_cast_changes_only_the_columns_named(write):
    path = write('a,b,c\n"(US$1,200.50)",$5,2023-01\n')
    table = cast_file(path, [("a", pa.float64())], ReadOptions(), "raise").read_all()
    assert table.to_pylist() == [{"a": -1200.5, "b": "$5", "c": "2023-01"}]


@pytest.mark.parametrize(
    "cell",
    [
        *("2043-04", "2043/4", "04/2043", "4-2043", "Apr 2043", "APRIL, 2043", "Apr-43", "Apr '43"),
        *("2043 Apr", "2043M04", "2043-Q2", "2043Q2", "Q2 2043"),
    ],
)
def test_months_and_quarters_are_dates(column, cell):
    feature, values = column([cell, "n/a"])
    assert (feature.kind, values[:1]) == ("date", seconds("2043-04"))


def test_what_only_looks_like_months(column, batching):
    assert column([f"{y}-{y % 100 + 1:02}" for y in range(2000, 2014)] * 9)[0].kind == "category"
    assert column(["4711-01", "4711-02"])[0].kind == "category"
    assert column(["202301"])[1] == [202301]
    assert column(["202301"], types={"x": "date"})[1] == seconds("2023-01")
    with pytest.raises(DataError, match="holds dates, except for '2024-01'"):
        column(["2024-01-31"] * 30 + ["2024-01"])
    with pytest.warns(HornbeamWarning, match="'Jan-23' .* if the numbers are days"):
        assert column(["Jan-23"])[1] == seconds("2023-01")


def test_two_digit_years_across_the_pivot(write):
    with pytest.warns(HornbeamWarning, match="68 is read as 2068 but 69 as 1969.*--first-year 19"):
        assert awkward("two_digit_years.csv", "date")[1:3] == seconds("2068-08-24", "1969-06-04")
    options = ReadOptions(first_year=1950)
    source = open_table(AWKWARD / "two_digit_years.csv", label_given=True, options=options).source
    assert dense(source)[1:3, 1].tolist() == seconds("1968-08-24", "1969-06-04")
    schema = stored(Schema(source.schema.features[1:2]))
    for later in (open_features(write("date\n8/24/68\n"), schema), {"date": ["8/24/68"]}):
        assert [dense(as_features(later, schema=schema)).item()] == seconds("1968-08-24")


@pytest.mark.parametrize("form", ["31-Jan-{:02}", "31/01/{:02} 10:00", "Jan-{:02}"])
def test_only_the_pivot_is_warned_of(column, batching, form):
    column([form.format(year % 100) for year in range(1975, 2025)] * 3)
    column(["1968-01-31", "2068-01-31", "1969-01-31"])
    births = [form.format(year % 100) for year in range(1930, 2005)]
    with pytest.warns(HornbeamWarning, match="two-digit years") as caught:
        column(births)
    first_year = int(re.search(r"--first-year (\d+)", str(caught[0].message))[1])
    values = column(births, first_year=first_year)[1]
    assert values == sorted(values)


TROUBLED = {
    "words": [*range(37), "oops", "not known", "-x"],
    "thousands": ["1,234"] * 40,
    "both": ["1,234"] * 39 + ["tbd"],
    "day": ["01/02/2024"] * 40,
    "weight": [f"{i} kg" for i in range(40)],
    "mixed": ["$5", "€5"] * 20,
}
DISAGREEING = {"point": ["1.5"] * 40, "comma": ["1,5"] * 39 + ["?!"], "other": ["2,5"] * 40}


@pytest.mark.parametrize("more", [{}, DISAGREEING])
@pytest.mark.parametrize("in_python", [False, True])
def test_one_refusal_settles_every_column(write, batching, in_python, more):
    path = write(pd.DataFrame({"y": 1, **TROUBLED, **more}).to_csv(index=False))
    with pytest.raises(DataError) as refusal:
        open_table(path, options=ReadOptions(in_python=in_python))
    assert set(re.findall(r"- Column '(\w+)'", str(refusal.value))) >= set(TROUBLED)
    advice = str(refusal.value).partition("settles them all: ")[2]
    if in_python:
        call = advice.removeprefix("hornbeam.columns.")
        options = options_of(eval(call, {"DataFile": DataFile, "path": path}))
    else:
        add_reader_arguments(parser := argparse.ArgumentParser())
        options = read_options(parser.parse_args(shlex.split(advice)))
    kinds = {f.name: f.kind for f in open_table(path, options=options).source.schema.features}
    assert [kinds[name] for name in ("words", "day", "weight")] == ["number", "date", "number"]
    assert kinds["thousands"] == ("category" if more else "number")


def test_dates_that_parquet_stores_as_text_are_pointed_out(tmp_path):
    pd.DataFrame({"y": 0, "x": ["2024-01-01", "2024-01-02"]}).to_parquet(tmp_path / "t.parquet")
    with pytest.warns(HornbeamWarning, match="holds dates, but .* --type x=date"):
        open_table(tmp_path / "t.parquet")
