"""Headers of numbers, repeated names, JSON documents and LibSVM files that count from 1."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from hornbeam.columns.features import as_features
from hornbeam.columns.files import ReadOptions, open_features, open_file, open_table
from hornbeam.columns.schema import Feature, Schema
from hornbeam.errors import DataError, HornbeamWarning
from tests.columns.tables import AWKWARD, assert_same_features, dense

pytestmark = pytest.mark.filterwarnings("error")
DRAW = np.random.default_rng(0)
BODIES = {
    "fractions": DRAW.uniform(0, 99, (12, 3)).round(2),
    "counts": DRAW.integers(0, 900, (12, 3)),
    "like years": DRAW.integers(1750, 2150, (12, 3)),
    "scores": DRAW.integers(100, 900, (60, 3)),
    "wide": DRAW.integers(0, 99, (12, 8)),
}


def under(header, body):
    rows = [f"place {i}," + ",".join(map(str, row)) for i, row in enumerate(BODIES[body])]
    return "\n".join([header, *rows])


def test_the_header_of_years():
    file = open_file(AWKWARD / "header_of_years.csv")
    assert file.names == ["country", "2021", "2022", "2023"]


@pytest.mark.parametrize("title", ["", "Population\n\n"])
@pytest.mark.parametrize("body", ["fractions", "counts"])
@pytest.mark.parametrize(
    "header",
    [
        *("c,1990,2000,2015", ",2023,2022,2021", "c,total,1990,2000", "c,10%,50%,90%"),
        *("c,1/22/20,1/23/20,1/24/20", "c,2023-01,2023-02,2023-03", "c,Q1 2023,Q2 2023,Q3 2023"),
        "c,08:00,09:00,10:00",
    ],
)
def test_years_and_dates_above_numbers_are_names(write, title, body, header):
    assert open_file(write(title + under(header, body))).names[1:] == header.split(",")[1:]


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("c,2021,2022,2023", "like years"),
        ("0,1,2,3", "counts"),
        ("c,0.25,0.5,0.75", "fractions"),
        ("c,1,5,20", "fractions"),
        ("c,90210,10001,60601", "counts"),
        ("c,10,20,50", "scores"),
        ("c,1,5,10,25,50,75,90,95", "wide"),
    ],
)
def test_other_numbers_that_stand_out_need_an_answer(write, header, body):
    path = write(under(header, body))
    with pytest.raises(DataError, match=r"Line 1 .* --header or --no-header"):
        open_file(path)
    assert open_file(path, ReadOptions(header=True)).names == header.split(",")
    assert not open_file(path, ReadOptions(header=False)).named


@pytest.mark.parametrize(
    "text",
    [
        *(under("", body).lstrip() for body in BODIES),
        "".join(f"{i},{i + 1},{i + 2},{i + 3}\n" for i in range(20)),
        "".join(f"a,{2000 + i},{2003 + 2 * i}\n" for i in range(20)),
        "0,0\n" + "".join(f"{i}.5,{i}.25\n" for i in range(20)),
        "1,2,3\n0,4,9\n",
    ],
)
def test_rows_of_data_stay_data(write, text):
    assert not open_file(write(text)).named


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("body", ["fractions", "counts"])
def test_the_header_that_pandas_gives_an_array(write, body, width):
    frame = pd.DataFrame(BODIES[body][:3, :width])
    assert open_file(write(frame.to_csv())).names[1:] == list(map(str, frame.columns))


def test_a_model_without_names_reads_such_a_line_as_it_was_trained():
    places = Feature("Column_0", "category", ("Chile", "Kenya", "Nepal", "Peru", "country"))
    schema = Schema((places, Feature("Column_1"), Feature("Column_2")), named=False)
    with pytest.warns(HornbeamWarning, match="is read as data.* --header"):
        source = open_features(AWKWARD / "header_of_years.csv", schema, {"label_column": 3})
    assert dense(source)[:2].tolist() == [[4, 2021, 2022], [0, 1.5, 1.7]]


def test_repeated_names_are_numbered_as_pandas_does(write, tmp_path):
    columns = [[0], [1], [2], [3], [4]]
    pyarrow.parquet.write_table(pa.table(columns, [*"yaaba"]), tmp_path / "t.parquet")
    taken = write("y,a,a,a.1,a\n0,1,2,3,4\n")
    for path, frame in [
        (AWKWARD / "repeated_names.csv", pd.read_csv(AWKWARD / "repeated_names.csv")),
        (taken, pd.read_csv(taken)),
        (tmp_path / "t.parquet", pd.read_csv(write("y,a,a,b,a\n0,1,2,3,4\n", "same.csv"))),
    ]:
        with pytest.warns(HornbeamWarning, match="several columns named"):
            assert_same_features(open_table(path).source, as_features(frame.iloc[:, 1:]))


FRAME = pd.DataFrame({"y": [0, 1], "town": ["Ayr", None], "size": [3.5, 4]})
DOCUMENTS = [
    *(FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split")),
    FRAME.to_json(orient="table", index=False, indent=2),
    FRAME.to_json(orient="records", indent=1),
    FRAME.to_json(orient="records", lines=True),
    "[" + FRAME.to_json(orient="records", lines=True).replace("}\n{", "},\n{") + "]",
    json.dumps({"y": [0, 1], "town": ["Ayr", None], "size": [3.5, 4]}),
]


@pytest.mark.parametrize("name", ["t.json", "t"])
@pytest.mark.parametrize("document", DOCUMENTS)
def test_json_documents(write, name, document):
    assert_same_features(open_table(write(document, name)).source, as_features(FRAME.iloc[:, 1:]))


def test_the_json_array():
    table = open_table(AWKWARD / "array.json", {"label_column": "name:price"})
    assert (dense(table.source).tolist(), table.label.tolist()) == ([[0, 3], [1, 4]], [10.5, 12.5])


def test_nested_json_is_its_text(write):
    table = open_table(write('[{"y": 1, "x": {"a": [1.50, "2", true]}}]', "t.json"))
    assert table.source.schema.features[0].categories == ('{"a": [1.5, "2", true]}',)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('[{"y": 1},\n{"y": ', "line 2"),
        ("[[1, 2]]", "list of objects"),
        ("[]", "no rows"),
        ('{"a": [{"y": 1}], "b": [{"y": 1}]}', "several lists"),
        ('{"a": {"b": 1}}', "rows or columns"),
        ('[{"y": 1, "x": 2}, {"x": 3}]', "no value on record 2"),
    ],
)
def test_json_that_is_no_table(write, document, message):
    with pytest.raises(DataError, match=message):
        open_table(write(document, "t.json"))


def test_libsvm_that_counts_from_one(write):
    path, three = AWKWARD / "one_based.svm", Schema.numbered(3)
    for schema in (three, as_features({"a": [1], "b": [1]}).schema):
        with pytest.raises(DataError, match=r"no index 0\. Pass --first-index 1"):
            open_features(path, schema)
    shifted = dense(open_features(path, three, options=ReadOptions(first_index=1)))
    assert shifted[0].tolist() == [0.13, -0.13, 0.64]
    assert dense(open_features(path, open_table(path).source.schema))[0, 1:].tolist() == [
        *shifted[0]
    ]
    with pytest.warns(HornbeamWarning, match="The others are ignored"):
        assert dense(open_features(write("1 0:1 3:5\n", "t.svm"), three)).tolist() == [[1, 0, 0]]
    with pytest.raises(DataError, match=r"'0:1' on line 1 .* outside 1 to"):
        open_table(write("1 0:1\n", "t.svm"), options=ReadOptions(first_index=1))
