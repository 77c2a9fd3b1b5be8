"""No part of a dialect is settled by a sample and then silently contradicted."""

import csv
import io
import random

import pytest

from hornbeam.columns.files import ReadOptions, delimited, open_features, open_file
from hornbeam.columns.schema import Feature, Schema
from hornbeam.errors import DataError, HornbeamWarning
from tests.columns.tables import AWKWARD, dense

pytestmark = pytest.mark.filterwarnings("error")
FILLER = [f"row {i}" for i in range(80)]


@pytest.fixture(autouse=True)
def short_sample(monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 200)


def cells(path, name="x", **options):
    file = open_file(path, ReadOptions(**options))
    batches = file.raw_batches([file.position(name)])
    return [cell for batch in batches for cell in batch.columns[0].to_pylist()]


def table(spelled, delimiter=","):
    rows = [("y", "x", "z"), *(("1", cell, "2") for cell in spelled)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def as_spark(value):
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if set(value) & set('",\n') else value


def as_standard(value):
    return '"' + value.replace('"', '""') + '"' if set(value) & set('",\n') else value


def test_the_sample_file():
    assert cells(AWKWARD / "backslashes.csv", "user") == ["ops", "CORP\\build"]
    assert cells(AWKWARD / "backslashes.csv", "note") == ['say "hi" now', "plain"]


def test_a_model_that_knows_values_without_their_backslashes_finds_them():
    schema = Schema((Feature("user", "category", ("CORPbuild", "ops")),))
    assert dense(open_features(AWKWARD / "backslashes.csv", schema)).tolist() == [[1], [0]]


@pytest.mark.parametrize("spell", [as_spark, as_standard])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("telling", ['say "hi" now', '5"', '"', 'a","b', '{"a": "\\\\"}', "a,\\"])
def test_escapes_wherever_they_are_first_met(write, batching, spell, late, telling):
    others = ["CORP\\build", "\\\\server\\share", "C:\\dir\\", "a, b"]
    values = [*others, *FILLER * late, 'a "b" c', telling, *FILLER, 'two\n"lines"\\', *others]
    assert cells(write(table(map(spell, values)))) == values


@pytest.mark.parametrize("spell", [as_spark, as_standard])
def test_random_text_with_the_option(write, batching, spell):
    draw = random.Random(0)
    values = ["a" + "".join(draw.choices('\\",\na', k=draw.randrange(6))) for _ in range(400)]
    options = {"backslash": "quoted" if spell is as_spark else "plain", "quotes": True}
    assert cells(write(table(map(spell, values))), delimiter=",", **options) == values


def test_an_escape_that_would_change_earlier_rows_needs_the_option(write, monkeypatch):
    monkeypatch.setattr("hornbeam.columns.files.raw.BLOCK_CHARACTERS", 300)
    values = ["a,\\b", *FILLER, 'say "hi" now']
    path = write(table(map(as_spark, values)))
    with pytest.raises(DataError, match=r"line 83 .* --backslash quoted"):
        cells(path)
    assert cells(path, backslash="quoted") == values


def test_backslashes_that_escape_everywhere(write):
    values, text = ['a, "b"', 'say "hi"', "CORP\\build"], io.StringIO()
    writer = csv.writer(text, doublequote=False, escapechar="\\")
    writer.writerows([("y", "x", "z"), *((1, value, 2) for value in values)])
    assert cells(write(text.getvalue())) == values
    path = write(table([*FILLER, "a\\,b"]))
    with pytest.raises(DataError, match="--backslash anywhere"):
        cells(path)
    assert cells(path, backslash="anywhere")[-1] == "a,b"


@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    "strays", [['"a', "b", 'c"'], ['"', *FILLER, '"'], ['"Weird Al" Y'], ['"open', *FILLER]]
)
def test_stray_quotes_in_unquoted_text_lose_nothing(write, batching, delimiter, late, strays):
    values = [*FILLER * late, *strays, "last"]
    assert cells(write(table(values, delimiter))) == values


def test_quoted_cells_first_met_late_in_a_tsv(write, batching):
    values = [*FILLER, 'say "hi"', "two\nlines"]
    assert cells(write(table(map(as_standard, values), "\t"))) == values


@pytest.mark.parametrize(("delimiter", "first"), [(",", []), ("\t", ['"a"'] * 9)])
def test_quotes_that_may_swallow_rows_need_an_answer(write, batching, delimiter, first):
    path = write(table([*first, *FILLER, '"a', "b", 'c"'], delimiter))
    with pytest.raises(DataError, match=r"Quotes join lines .* --quotes or --no-quotes"):
        cells(path)
    assert cells(path, quotes=False)[-3:] == ['"a', "b", 'c"']
    assert len(cells(path, quotes=True)) == len(first) + len(FILLER) + 1
    with pytest.warns(HornbeamWarning, match="Quotes join lines"):
        assert open_features(path, Schema((Feature("z"),))).num_rows == len(first) + len(FILLER) + 1


def test_text_after_a_closing_quote_is_warned_of(write, batching):
    with pytest.warns(HornbeamWarning, match="Line 82 .* --no-quotes"):
        assert cells(write(table([*FILLER, '"Weird Al" Y'])))[-1] == "Weird Al Y"
