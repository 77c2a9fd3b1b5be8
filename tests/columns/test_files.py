import bz2
import csv
import datetime
import gzip
import io
import json
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from hornbeam.columns.features import as_features
from hornbeam.columns.files import ReadOptions, open_features, open_file, open_table, table
from hornbeam.errors import DataError, HornbeamWarning, ParameterError
from tests.columns.tables import assert_same_features, dense

NAN = np.nan
ROWS = range(40)
COLUMNS = {
    "price": [None if i == 7 else round(i * 411.25 - 3000.5, 2) for i in ROWS],
    "city": [("Oslo", "São Paulo", "NA", 'a "b", c')[i % 4] for i in ROWS],
    "day": [datetime.date(2024, 1, 1) + datetime.timedelta(9 * i) for i in ROWS],
    "ok": [i % 3 == 0 for i in ROWS],
    "count": [i * 100 for i in ROWS],
}
LABEL = [i % 2 for i in ROWS]


def spelled(delimiter=",", number=str, day="%Y-%m-%d", missing="", **writing):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", **writing)
    writer.writerow(["y", *COLUMNS])
    for y, price, city, date, ok, count in zip(LABEL, *COLUMNS.values(), strict=True):
        price = missing if price is None else number(price)
        writer.writerow([y, price, city, date.strftime(day), ok, count])
    return text.getvalue()


CLEAN = spelled()
HEADER, BODY = CLEAN.split("\n", 1)
SAME_TABLE = {
    "clean": CLEAN,
    "decimal commas": spelled(";", lambda x: str(x).replace(".", ",")),
    "thousands points": spelled(";", lambda x: f"{x:,}".translate(str.maketrans(",.", ".,"))),
    "thousands commas": spelled(number=lambda x: f"{x:,}"),
    "minus sign": spelled(number=lambda x: f"{x:+}".replace("-", "\u2212")),
    "tabs": spelled("\t"),
    "bars": spelled("|"),
    "all quoted": spelled(quoting=csv.QUOTE_ALL),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": HEADER + "\r\n" + BODY,
    "no last line end": CLEAN.rstrip(),
    "spaces": spelled(";").replace(";", " ; "),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,,,,\nExported:,2024-01-01,,,,\n,,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + spelled(";"),
    "empty rows": "\n" + CLEAN.replace("00\n", "00\n\n,,,,,\n  \n,,\n", 3) + "\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator on header": HEADER + ",\n" + BODY,
    "trailing separator here and there": CLEAN.replace("00\n", "00,\n", 5),
    **{word: spelled(missing=word) for word in ("n/a", "NA", "#N/A", "NaN", "null", " ")},
    **{
        day: spelled(day=day)
        for day in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y")
    },
    "spaced date": spelled(day="%d. %m. %Y"),
    "year first with points": spelled(day="%Y. %m. %d."),
    "no-break spaces around": spelled(";").replace(";", "\u00a0;\u202f").replace('\u202f"', '"'),
    "no-break space inside": CLEAN.replace("São Paulo", "São\u00a0Paulo", 3),
    "zero-width space": CLEAN.replace("Oslo", "Oslo\u200b", 3).replace("00\n", "00\u200b\n"),
    "decomposed accent": CLEAN.replace("ã", "a\u0303", 3),
}


def assert_is_the_table(path, **options):
    found = open_table(path, options=ReadOptions(**options))
    assert_same_features(found.source, as_features(COLUMNS))
    assert found.label.tolist() == LABEL


@pytest.mark.parametrize("spelling", SAME_TABLE)
def test_files_as_people_save_them(write, batching, spelling):
    assert_is_the_table(write(SAME_TABLE[spelling]))


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".GZ", gzip.compress),
        (".bz2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed(write, suffix, compress):
    data = compress(CLEAN.encode())
    assert_is_the_table(write(data, "table.csv" + suffix))
    with pytest.raises(DataError, match="damaged or cut short"):
        open_table(write(data[:-20], "cut.csv" + suffix))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(write, encoding):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        open_table(path)
    assert_is_the_table(path, encoding=encoding)


@pytest.mark.parametrize("name", ["t.parquet", "parquet", "t.arrow", "t.arrows", "t.jsonl", "json"])
def test_other_formats(tmp_path, batching, name):
    whole, path = pa.table({"y": LABEL, **COLUMNS}), tmp_path / name
    if "parquet" in name:
        pyarrow.parquet.write_table(whole, path, row_group_size=16)
    elif "arrow" in name:
        new = pa.ipc.new_stream if name.endswith("s") else pa.ipc.new_file
        with new(path, whole.schema) as writer:
            writer.write_table(whole, 16)
    else:
        rows = ({k: v for k, v in row.items() if v is not None} for row in whole.to_pylist())
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    assert_is_the_table(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=name):
        open_table(path)


def test_parquet_categories_and_index(tmp_path, batching):
    frame = pd.DataFrame({"y": LABEL, "city": pd.Categorical(COLUMNS["city"]), "zip": ROWS})
    frame["size"] = pd.Categorical(["S", "L"] * 20, ["S", "L"], ordered=True)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=3)
    found = open_table(tmp_path / "t.parquet", options=ReadOptions(types={"ZIP": "category"}))
    expected = frame.drop(columns="y").astype({"zip": "category"})
    assert_same_features(found.source, as_features(expected))


def test_a_glob_joins_files_in_natural_order(write, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
    write(frame[:25].to_csv(index=False), "part-2.csv")
    write(frame[25:].iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False), "part-10.csv")
    write("", "_SUCCESS")
    assert_is_the_table(tmp_path / "part-*")
    assert_is_the_table(tmp_path)
    write("y,other\n1,2\n", "part-11.csv")
    with pytest.raises(DataError, match=r"part-11\.csv and .* not parts of one table"):
        open_table(tmp_path)


def test_a_path_is_not_a_glob_if_it_exists(write, tmp_path):
    write("y,x\n1,2\n", "a.csv")
    assert_is_the_table(write(CLEAN, "[a].csv"))
    assert_is_the_table(write(CLEAN, "it's größe.csv"))
    with pytest.raises(FileNotFoundError):
        open_table(tmp_path / "*.tsv")


def test_a_stray_word_is_an_error_with_two_ways_out(column, batching):
    cells = [*range(200), "oops", 5]
    with pytest.raises(DataError, match=r"'x' holds numbers, except for 'oops' on line 202 of"):
        column(cells)
    np.testing.assert_array_equal(column(cells, missing=("oops",))[1], [*range(200), NAN, 5])
    assert len(column(cells, types={"x": "category"})[0].categories) == 201


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*range(20), *["unknown"] * 80], "except for 'unknown' on line 22"),
        ([1, 2, "#DIV/0!"], "except for '#DIV/0!'"),
        (["1.5"] * 30 + ["2,5"], "except for '2,5'"),
        (["2024-01-31"] * 30 + ["2024-02-30"], "holds dates, except for '2024-02-30'"),
        ([f"{i} kg" for i in range(30)], "with a unit"),
        ([f"({i})" if i % 2 else i for i in range(30)], "'\\(1\\)' on line 3"),
        (["12", "1,234"], "two ways: see '1,234' on line 3 .* --decimal"),
        (["01/02/2024", "03/04/2024"], "two ways.* --date-order"),
    ],
)
def test_what_could_be_misread_is_refused(column, cells, message):
    with pytest.raises(DataError, match=message):
        column(cells)


def test_options_and_other_columns_settle_ambiguity(column, write):
    assert column(["1,234"], decimal=",")[1] == [1.234]
    assert column(["1,234"], decimal=".")[1] == [1234]
    assert column(["1.234"])[1] == [1.234]
    with pytest.raises(DataError, match="--decimal"):
        column(["1.234"], delimiter=";")
    assert dense(open_table(write("y;a;b\n1;1.234;0,5\n")).source).tolist() == [[1234, 0.5]]
    assert column(["01/02/1970"], date_order="dmy")[1] == [31 * 86400]
    assert column(["01/02/1970"], date_order="mdy")[1] == [86400]


def test_times_and_zones(column):
    noon = ["1970-01-02T12:00:00Z", "1970-01-02 17:30+05:30", "2 Jan 1970 7:00 AM -0500"]
    assert column([*noon, "1970-01-02 12:00:00.25"])[1] == [129600] * 3 + [129600.25]
    assert column(["12:30 am", "13:00:01"])[1] == [1800, 46801]


def test_codes_and_words_stay_categories(column, batching):
    assert column(["007", "12"] * 60)[0].categories == ("007", "12")
    assert column(["1"] * 150 + ["a", "b", "c"] * 100)[0].categories == ("1", "a", "b", "c")
    assert column(["007", "12"], types={"x": "number"})[1] == [7, 12]


def test_categorical_feature_vouches_for_a_column(write, column):
    path = write("y,grade,code\n" + "1,5,7\n" * 30 + "0,5a,8\n")
    schema = open_table(path, {"categorical_feature": ("GRADE", 1)}).source.schema
    assert [(f.kind, f.categories) for f in schema.features] == [
        ("category", ("5", "5a")),
        ("category", None),
    ]
    assert len(column([f"10.0.{i}.1" for i in range(30)])[0].categories) == 30


def test_numbers_are_read_exactly(column):
    values = (np.random.default_rng(0).normal(size=200) * np.logspace(-300, 300, 200)).tolist()
    assert column(values)[1] == values
    assert column([repr(value).replace(".", ",") for value in values])[1] == values


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("1,2\n", "Line 42 .* 2 cells where the table has 6"),
        ("1,2,a,2024-01-01,true,1,9\n", "Line 42 .* 7 cells"),
        ('1,2,a,2024-01-01,true,"1\n', "quote on line 42"),
        (HEADER + "\n", "on line 42"),
        (",2,a,2024-01-01,true,1\n", "label column 'y' has no value on line 42"),
        ("inf,2,a,2024-01-01,true,1\n", "'y' is infinite on line 42"),
    ],
)
@pytest.mark.parametrize("rest", ["", BODY], ids=["at the end", "in the middle"])
def test_a_damaged_row_is_named_by_its_line(write, batching, damage, message, rest):
    with pytest.raises(DataError, match=message):
        open_table(write(CLEAN + damage + rest))


def test_line_numbers_count_titles_gaps_and_cells_of_several_lines(write, batching):
    text = "Title\n\ny,note,x\n" + '1,"two\nlines",5\n\n' * 60 + "1,z,oops\n"
    with pytest.raises(DataError, match="'oops' on line 184 of"):
        open_table(write(text))


def test_unquoted_text_with_quotes_in_it(write):
    text = 'y\tsaid\n1\t"well\n0\the said "no" twice\n1\tfine"ish\n'
    (feature,) = open_table(write(text, "t.tsv")).source.schema.features
    assert feature.categories == ('"well', 'fine"ish', 'he said "no" twice')


def test_a_total_row_is_left_out_with_a_warning(write):
    with pytest.warns(HornbeamWarning, match="line 42 .* 'Total'"):
        assert_is_the_table(write(CLEAN + "Total,123,,,,78000\n"))


def test_a_first_line_that_may_be_data_needs_an_answer(write):
    path = write("1,oops,0.5\n" + "0,2,1.5\n" * 9)
    with pytest.raises(DataError, match="--header or --no-header"):
        open_table(path)
    with pytest.raises(DataError, match="'oops' on line 1"):
        open_table(path, {"header": False})


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("", ["Column_0", "Column_1"]),
        ("Report\n\n", ["Column_0", "Column_1"]),
        ("Report,,\n", ["Column_0", "Column_1"]),
        ("y,2023,2024\n", ["2023", "2024"]),
        ("Made:,by hand,today\n\ny,a,b\n", ["a", "b"]),
    ],
)
def test_finding_the_header(write, top, names):
    source = open_table(write(top + "1,2,3.5\n" * 9)).source
    assert (source.schema.names, source.num_rows) == (names, 9)


@pytest.mark.filterwarnings("error")
def test_a_name_used_twice_matters_only_if_it_is_needed(write):
    path = write("y,a,b,b\n1,2,3,4\n")
    with pytest.warns(HornbeamWarning, match="several columns named 'b'"):
        assert open_table(path).source.schema.names == ["a", "b", "b.1"]
    assert dense(open_features(path, as_features({"a": [1]}).schema)).tolist() == [[2]]


@pytest.mark.parametrize("text", ["", "\n\n", "y,x\n"])
def test_no_rows(write, text):
    with pytest.raises(DataError, match="no rows"):
        open_table(write(text))


def test_prediction_reads_with_the_models_types(write):
    schema = as_features({"zip": ["007", "7", " pad "], "Unit Size": [1.5, 2, 3]}).schema
    text = "note,UNIT_SIZE,zip\n1,NA,7\noops,2,007\n3,4,pad\n4,5,8\n"
    found = dense(open_features(write(text), schema))
    np.testing.assert_array_equal(found, [[2, NAN], [1, 2], [0, 4], [-1, 5]])
    with pytest.raises(DataError, match="'unit size' must hold numbers, but has 'big' on line 2"):
        open_features(write("zip,unit size\n7,big\n"), schema)
    with pytest.raises(DataError, match="lacks the column 'Unit Size'"):
        open_features(write("zip,other\n7,1\n"), schema)


def test_prediction_from_a_file_with_no_names(write):
    schema = open_table(write("1\t2\t3\n0\t4\t5\n")).source.schema
    for text in ("9\t2\t3\n", "2\t3\n", "9\t2\t3\t\n", "9 0:2 1:3\n"):
        assert dense(open_features(write(text, "later"), schema)).tolist() == [[2, 3]]
    with pytest.raises(DataError, match="number of features"):
        open_features(write("1\t2\t3\t4\n"), schema)
    years = as_features({"2023": [1], "2024": [1]}).schema
    assert dense(open_features(write("2024,2023\n5,6\n"), years)).tolist() == [[6, 5]]


def test_lightgbms_column_numbers_skip_the_label(write):
    params = {"label_column": "1", "weight_column": "1", "group_column": "0"}
    params |= {"ignore_column": (2,), "categorical_feature": (3,)}
    found = open_table(write("7,1,0.5,9,3\n7,0,2,9,4\n5,1,1,9,3\n"), params)
    assert [f.kind for f in found.source.schema.features] == ["empty"] * 3 + ["category"]
    assert (found.label.tolist(), found.weight.tolist()) == ([1, 0, 1], [0.5, 2, 1])
    assert found.group.tolist() == [2, 1]
    with pytest.raises(DataError, match="query comes back on line 3"):
        open_table(write("7,1,1,9,3\n5,0,2,9,4\n7,1,1,9,3\n"), params)


def test_side_files(write):
    path = write("1\t2\n0\t3\n1\t4\n", "rank.train")
    write("0.5\r\n1\r\n2\r\n\r\n", "rank.train.weight")
    write("2\n1", "rank.train.query")
    write("1\t2\n3\t4\n5\t6\n", "rank.train.init")
    write("top\nside\ntop\n", "rank.train.position")
    found = open_table(path)
    assert (found.weight.tolist(), found.group.tolist()) == ([0.5, 1, 2], [2, 1])
    assert found.init_score.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert found.position.tolist() == [1, 0, 1]
    write("2\n2\n", "rank.train.query")
    with pytest.raises(DataError, match="query covers 4 rows, but its table has 3"):
        open_table(path)
    write("1\nx\n1\n", "rank.train.weight")
    with pytest.raises(DataError, match=r"Line 2 of .*weight must hold 1 number"):
        open_table(path)


def test_libsvm(write, batching):
    text = "# made up\n+1 qid:4 3:0.5 0:2 # note\n\n-1 qid:4\n0\tqid:9  1:1e3 \n"
    found = open_table(write(text, "data.txt"))
    assert dense(found.source).tolist() == [[2, 0, 0, 0.5], [0, 0, 0, 0], [0, 1000, 0, 0]]
    assert (found.label.tolist(), found.group.tolist()) == ([1, -1, 0], [2, 1])
    assert all(batch.parts[0].has_canonical_format for batch in found.source.batches())


@pytest.mark.parametrize("token", ["2:x", "x:1", "5", "1:2", "-1:1", "99999999999:1"])
def test_damaged_libsvm(write, token):
    with pytest.raises(DataError, match=f"'{token}' on line 2"):
        open_table(write(f"1 1:1\n0 1:1 {token}\n", "data.libsvm"))


def test_record_batches_have_the_inspected_types(write):
    text = (
        "id,long,zip,x,day\n9007199254740993,99999999999999999999,007,NA,2024-01-02\n1,1,1,2.5,\n"
    )
    first, second = open_file(write(text)).record_batches().read_all().to_pylist()
    assert list(first.values()) == [2**53 + 1, "9" * 20, "007", None, datetime.date(2024, 1, 2)]
    assert second["x"] == 2.5


def test_a_file_that_changes_between_passes_is_refused(write, monkeypatch):
    monkeypatch.setattr(table, "KEPT_BYTES", 0)
    source = open_table(write(CLEAN)).source
    write(CLEAN + BODY)
    with pytest.raises(DataError, match="changed while"):
        dense(source)


@pytest.mark.parametrize(
    "options", [{"encoding": "klingon"}, {"delimiter": "ab"}, {"types": {"x": "colour"}}]
)
def test_bad_options(options):
    with pytest.raises(ParameterError):
        ReadOptions(**options)
