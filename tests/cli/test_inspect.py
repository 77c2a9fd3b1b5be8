from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

import hornbeam as hb


def test_each_column_is_shown_as_understood(hornbeam):
    Path("t.csv").write_text(
        "Report\n\nprice;zip;day;ok;note\n1,5;007;31.01.2024;TRUE;\x1b[31m\nn/a;007;;false;\n"
    )
    assert hornbeam("inspect t.csv").out.splitlines() == [
        "2 rows, 5 columns; separated by semicolons, header on line 3",
        "column  type                      missing  values",
        "price   number (decimal comma)          1  1.5 to 1.5",
        "zip     category (leading zeros)        0  1 distinct: 007",
        "day     date                            1  2024-01-31 to 2024-01-31",
        "ok      boolean                         0  false, true",
        "note    category                        1  1 distinct: \\x1b[31m",
    ]


def test_options_are_followed(hornbeam):
    Path("t.csv").write_text("a,b\n1,1\n2,2\nx,3\n")
    assert "'x' on line 4 of t.csv" in hornbeam("inspect t.csv", status=1).err
    lines = hornbeam("inspect t.csv --missing x --type B=category").out.splitlines()
    assert [line.split()[:3] for line in lines[2:]] == [
        ["a", "number", "1"],
        ["b", "category", "0"],
    ]


def test_a_column_that_cannot_be_a_feature_is_listed(hornbeam):
    pyarrow.parquet.write_table(pa.table({"tokens": [[1, 2]], "n": [3]}), "t.parquet")
    assert "tokens  unusable" in hornbeam("inspect t.parquet").out


def test_libsvm(hornbeam):
    Path("t").write_text("1 0:1 3:2\n0 1:5\n")
    assert hornbeam("inspect t").out.startswith("2 rows, 4 numeric features; LibSVM\n3 values")


def test_signs_months_and_the_options_for_them(hornbeam):
    Path("t.csv").write_text('a,b,c,d\n$5,2023-01,8/24/68,"\\\\"\n')
    lines = hornbeam("inspect t.csv --first-year 1950 --backslash quoted").out.splitlines()
    assert [" ".join(line.split()) for line in lines[2:]] == [
        "a number ($) 0 5 to 5",
        "b date (no day) 0 2023-01-01 to 2023-01-01",
        "c date (month first) 0 1968-08-24 to 1968-08-24",
        "d category 0 1 distinct: \\",
    ]


def test_a_model_is_described_and_never_read_as_a_table(hornbeam):
    Path("t.csv").write_text("size,y\n" + "".join(f"{i},{i % 7}.5\n" for i in range(60)))
    hornbeam("train t.csv --label y --model model.txt num_iterations=2")
    assert hornbeam("inspect model.txt").out == f"{hb.load('model.txt').describe()}\n"
    assert "model.txt is a model, where a table" in hornbeam("predict model.txt", status=1).err
    Path("cut.txt").write_text(Path("model.txt").read_text()[:300])
    assert "Mend the line" not in hornbeam("inspect cut.txt", status=1).err
