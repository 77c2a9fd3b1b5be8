import datetime
import decimal
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hornbeam.cli import main
from hornbeam.columns.files import open_file

D = decimal.Decimal
CASTS = ["id=uint64", "zip=string", "price=decimal(22,2)", "count=int8", "sold=bool", "day=date"]
EXPECTED = {
    "id": [2**64 - 1, 2, 3],
    "zip": ["007", "12", None],
    "price": [D("12345678901234567890.25"), D("-0.50"), None],
    "count": [3, None, -4],
    "sold": [True, False, None],
    "day": [datetime.date(2024, 2, 29), datetime.date(2024, 1, 2), None],
    "rate": [0.5, 1.25, 2],
}
CLEAN = """id,zip,price,count,sold,day,rate
18446744073709551615,007,12345678901234567890.25,3,true,2024-02-29,0.5
2,12,-0.5,,false,2024-01-02,1.25
3,,,-4,,,2
"""
SPREADSHEET = """\ufeffSales;;;;;;\r
id;zip;price;count;sold;day;rate\r
18446744073709551615;007;12.345.678.901.234.567.890,25;3,0;Yes;29.02.2024;0,5\r
;;;;;;\r
 2 ; 12 ; -0,5 ;n/a;no;02.01.2024;1,25\r
3;;#N/A;-4;NA;;2\r
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    def run_on(source, output, *arguments):
        if isinstance(source, str):
            (tmp_path / "in.csv").write_bytes(source.encode())
        else:
            pq.write_table(source, "in.parquet", row_group_size=2)
        name = "in.csv" if isinstance(source, str) else "in.parquet"
        return main(["cast", name, output, *arguments])

    return run_on


@pytest.mark.parametrize("text", [CLEAN, SPREADSHEET], ids=["clean", "spreadsheet"])
def test_no_digit_is_lost(run, text):
    assert run(text, "out.parquet", *CASTS) == 0
    table = pq.read_table("out.parquet")
    assert table.to_pydict() == EXPECTED
    assert table.schema.field("count").type == pa.int8()


@pytest.mark.parametrize(
    "name", ["a.csv", "a.tsv", "a.CSV.gz", "a.jsonl", "a.jsonl.zst", "a.arrow"]
)
def test_every_format_reads_back(run, name):
    assert run(CLEAN, name, *CASTS) == 0
    assert main(["cast", name, "back.parquet", *CASTS]) == 0
    assert pq.read_table("back.parquet").to_pydict() == EXPECTED


def test_csv_quotes_all_text_and_nothing_else(run, tmp_path):
    table = pa.table(
        {
            "n": [7, None],
            "as,text": [7, None],
            "note": pa.array(['say "hi"\nthen', ""]).dictionary_encode(),
            "tags": [[1.0, None], []],
        }
    )
    assert run(table, "out.csv", "AS,TEXT=string") == 0
    assert (tmp_path / "out.csv").read_text() == (
        '"n","as,text","note","tags"\n7,"7","say ""hi""\nthen","[1.0, null]"\n,,"","[]"\n'
    )


def test_formulas_stay_text(run, tmp_path, capsys):
    table = pa.table({"=h()": ["=1+1", "@x", "-2+3", "-5", "-", "a=b"]})
    assert run(table, "out.csv") == 0
    assert (tmp_path / "out.csv").read_text().replace('"', "").split() == (
        ["'=h()", "'=1+1", "'@x", "'-2+3", "-5", "-", "a=b"]
    )
    assert "--verbatim" in capsys.readouterr().err
    assert run(table, "out.csv", "--verbatim") == 0
    assert "'" not in (tmp_path / "out.csv").read_text()


def test_a_lone_column_keeps_its_missing_rows(run):
    assert run(pa.table({"x": [1, None, 3]}), "out.csv") == 0
    assert open_file("out.csv").record_batches().read_all()["x"].to_pylist() == [1, None, 3]


def test_uuids_and_utf8_bytes_are_written_as_text(run, tmp_path):
    table = pa.table({"id": pa.array([bytes(16), None], pa.uuid()), "raw": [b"a", None]})
    assert run(table, "out.csv") == 0
    lines = (tmp_path / "out.csv").read_text().split()
    assert lines[1:] == ['"00000000-0000-0000-0000-000000000000","a"', ","]


def test_json_lines(run, tmp_path):
    table = pa.table({"é": [[1, 2]], "at": pa.array([1], pa.timestamp("ns"))})
    assert run(table, "out.jsonl") == 0
    row = {"é": [1, 2], "at": "1970-01-01 00:00:00.000000001"}
    assert json.loads((tmp_path / "out.jsonl").read_text("utf-8")) == row


def test_a_failure_names_the_place_and_leaves_the_old_file(run, tmp_path, capsys):
    (tmp_path / "out.csv").write_text("old")
    assert run("a,b\n1,x\n\n300,y\n", "out.csv", "a=int8") == 1
    message = capsys.readouterr().err
    assert all(part in message for part in ("'a'", "line 4", "300", "--errors null"))
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


def test_stray_words_stop_the_cast_or_become_null(run, capsys):
    text = "a;d\n1,5;13/01/2024\noops;soon\n1 2;02/03/2024\n1e99;02/03/2024\n"
    assert run(text, "out.parquet", "a=float32", "d=string") == 1
    assert "'oops' on line 3" in capsys.readouterr().err
    assert run(text, "out.parquet", "a=float32", "d=date", "--errors", "null") == 0
    table = pq.read_table("out.parquet")
    assert table["a"].to_pylist() == [1.5, None, None, None]
    assert table["d"].cast("string").to_pylist() == ["2024-01-13", None, "2024-03-02", "2024-03-02"]


def test_null_on_error_does_not_guess_an_ambiguous_date(run, capsys):
    assert run("d,n\n01/02/2024,1\nsoon,2\n", "out.csv", "d=date", "--errors", "null") == 1
    assert "--date-order" in capsys.readouterr().err


def test_typed_input_over_several_files(capsys):
    for part, numbers in enumerate([[1, 2], [3, 400]]):
        table = pa.table(
            {
                "n": numbers,
                "text": pa.array([str(number) for number in numbers]).dictionary_encode(),
                "kept": pa.array([f"p{part}"] * 2).dictionary_encode(),
                "at": pa.array([0, 1], pa.timestamp("ms", "Asia/Tokyo")),
            }
        )
        pq.write_table(table, f"part{part}.parquet")
    assert (
        main(["cast", "part*.parquet", "out.arrow", "n=float", "text=int16", "at=timestamp"]) == 0
    )
    table = pa.ipc.open_file("out.arrow").read_all()
    assert table["n"].to_pylist() == table["text"].to_pylist() == [1, 2, 3, 400]
    assert table["kept"].to_pylist() == ["p0", "p0", "p1", "p1"]
    assert table["at"].type == pa.timestamp("us", "Asia/Tokyo")
    assert main(["cast", "part*.parquet", "out.arrow", "n=int8"]) == 1
    assert "part1.parquet: 400 does not fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out.xlsx"], "End it in .parquet"),
        (["out.parquet.gz"], "End it in .parquet"),
        (["out.csv", "n"], "COLUMN=TYPE"),
        (["out.csv", "n=blob"], "'blob' is not a type"),
        (["out.csv", "n=decimal(2,5)"], "1 to 76 digits"),
        (["out.csv", "m=int"], "no column 'm'"),
        (["out.csv", "n=int", "N=bool"], "two types"),
        (["out.csv", "n=date"], "no cast from int64"),
        (["out.csv", "words=int"], "no cast from list"),
        (["out.csv"], "'raw' of type binary cannot be written as text"),
        (["nowhere/out.csv"], "No such file"),
    ],
)
def test_mistakes_are_explained(run, capsys, arguments, message):
    assert run(pa.table({"n": [1], "raw": [b"\xff"], "words": [["a"]]}), *arguments) == 1
    assert message in capsys.readouterr().err
