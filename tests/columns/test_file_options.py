"""Messages name an option that works, in the caller's own language."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.columns import DataFile
from hornbeam.columns.features import as_features
from hornbeam.columns.files import ReadOptions, open_table, spellings
from hornbeam.errors import DataError, HornbeamWarning
from tests.columns.tables import dense

NUMBERS = [str(number) for number in range(40)]


@pytest.fixture
def write(tmp_path):
    def write(cells, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        rows = "".join(f"{row % 2}\t{cell}\n" for row, cell in enumerate(cells))
        path.write_text("y\tx\n" + rows, encoding)
        return path

    return write


def read(path, **options):
    source = open_table(path, options=ReadOptions(**options)).source
    return source.schema.features[0], dense(source).ravel().tolist()


@pytest.mark.parametrize(
    ("cells", "hint", "options"),
    [
        ([*NUMBERS, "oops"], "missing=['oops']", {"missing": "oops"}),
        ([*NUMBERS, "oops"], "types={'x': 'category'}", {"types": {"x": "category"}}),
        (["1,234", "5,678"] * 9, "decimal='.') or DataFile(path, decimal=','", {"decimal": ","}),
        (["01/02/2024", "03/04/2024"] * 9, "date_order='dmy'", {"date_order": "dmy"}),
        (['"a', "b"] * 9, None, {"quotes": False}),
        (["é", "b"] * 9, "encoding='cp1252'", {"encoding": "cp1252"}),
    ],
)
def test_python_callers_are_told_of_data_file(write, cells, hint, options):
    path = write(cells, encoding="cp1252")
    if hint:
        with pytest.raises(DataError, match=re.escape(f"DataFile(path, {hint}")):
            hb.Dataset(path).construct()
    settled = pickle.loads(pickle.dumps(DataFile(path, **options)))
    assert hb.Dataset(settled).construct().num_data() == len(cells)


def test_predict_takes_a_data_file(write):
    model = hb.train({"min_data_in_leaf": 1, "verbosity": -1}, hb.Dataset(write(NUMBERS)), 2)
    path = write(["3", "oops", "30"], "new.csv")
    with pytest.raises(DataError, match=re.escape("DataFile(path, missing=...)")):
        model.predict(path)
    expected = model.predict(np.array([[3], [np.nan], [30]]))
    assert model.predict(DataFile(path, missing=["oops"])).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*NUMBERS, "-x"], "--missing=-x"),
        ([*NUMBERS, "x", "1"], "repeats the header"),
        ([f"{number}.5" for number in NUMBERS] + ["1,5"], "decimal mark differs"),
        (["31/01/2024"] * 20 + ["01/31/2024"], "order of day and month differs"),
    ],
)
def test_a_stray_cell_is_given_the_right_remedy(write, cells, message):
    with pytest.raises(DataError, match=message):
        read(write(cells))


@pytest.mark.parametrize("mark", ".-")
def test_dates_with_short_years_never_become_categories(write, mark):
    path = write([f"10{mark}09{mark}24", f"31{mark}01{mark}24"])
    with pytest.raises(DataError, match="--date-order dmy or --date-order ymd"):
        read(path)
    assert read(path, date_order="dmy") == read(write(["2024-09-10", "2024-01-31"]))
    assert read(write(["1.2.10", "1.3.11"]))[0].kind == "category"


def test_eight_digits_are_a_date_only_on_request(write):
    expected, path = read(write(["2024-09-10", "2024-01-31"])), write(["20240910", "20240131"])
    assert read(path, types={"x": "date"}) == expected
    assert read(path)[1] == [20240910, 20240131]


@pytest.mark.parametrize("gap", [0, 30])
@pytest.mark.parametrize("cell", [" {} ", "{}.25"])
def test_plain_numbers_with_gaps_take_no_reading(write, monkeypatch, cell, gap):
    cells = [cell.format(number) for number in NUMBERS]
    expected = [np.nan if row == gap else float(text) for row, text in enumerate(cells)]
    cells[gap] = " N/A"
    path = write(cells)
    monkeypatch.setattr(
        spellings, "forms", lambda text: np.where(spellings.matches(text, r"[\d.]+"), "number", "")
    )
    monkeypatch.setitem(spellings.READINGS, ".", None)
    np.testing.assert_array_equal(read(path)[1], expected)


def test_lookalikes_are_merged_in_a_file_s_text_and_else_warned_of(tmp_path):
    frame = pd.DataFrame({"y": [0, 1], "x": ["Oslo", "Oslo\u00a0"]})
    frame.to_parquet(tmp_path / "t.parquet")
    for types in ({}, {"x": "category"}):
        feature, codes = read(tmp_path / "t.parquet", types=types)
        assert (feature.categories, codes) == (("Oslo",), [0, 0])
    frame.astype({"x": "category"}).to_parquet(tmp_path / "t.parquet")
    for load in (lambda: as_features(frame), lambda: open_table(tmp_path / "t.parquet").source):
        with pytest.warns(HornbeamWarning, match=re.escape(r"'Oslo' and 'Oslo\xa0'")):
            assert len(load().schema.features[-1].categories) == 2


@pytest.mark.parametrize(("last", "missing"), [("n/a", ()), ("1.5", ()), ("oops", ("oops",))])
def test_numbers_stored_as_text_never_become_categories_in_silence(tmp_path, last, missing):
    path = tmp_path / "t.parquet"
    pd.DataFrame({"y": 0, "x": [*NUMBERS, last]}).to_parquet(path)
    refused = pytest.warns(HornbeamWarning) if missing else pytest.raises(DataError)
    with refused as caught:
        read(path, missing=missing)
    assert "--type x=number" in str(caught[0].message if missing else caught.value)
    assert read(path, missing=missing, types={"x": "number"})[1][:40] == list(range(40))
    assert read(path, types={"x": "category"})[0].kind == "category"


def test_leading_zeros_lost_on_the_way_to_predict_are_warned_of(write):
    schema = open_table(write(["007", "120"])).source.schema
    source = open_table(write(["7", "120", "9"]), schema=schema).source
    with pytest.warns(HornbeamWarning, match="'7', which is read as missing, .* knows '007'"):
        dense(source)


def test_an_empty_part_of_a_glob_is_left_out(write, tmp_path):
    expected = read(write(NUMBERS, "part-1.csv"))
    (tmp_path / "part-0.csv").touch()
    with pytest.warns(HornbeamWarning, match=r"part-0\.csv, which is empty"):
        assert read(tmp_path / "part-*") == expected
