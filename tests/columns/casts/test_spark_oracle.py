"""Spark itself says how values are spelled and read."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hornbeam.columns import cast
from tests.columns.casts.reference import SPELLED_TYPES, random_column

pytestmark = pytest.mark.engine


def spark_columns(spark, folder, columns, expression):
    names = [f"c{index}" for index in range(len(columns))]
    pq.write_table(pa.table(columns, names), folder / "in.parquet")
    frame = spark.read.parquet(str(folder / "in.parquet"))
    frame.selectExpr(*(f"{expression.format(name)} AS {name}" for name in names)).write.parquet(
        str(folder / "out")
    )
    return [column.to_pylist() for column in pq.read_table(folder / "out")]


def test_every_type_is_spelled_as_spark_spells_it(spark, tmp_path):
    columns = [random_column(kind, 1000) for kind in SPELLED_TYPES]
    spelled = spark_columns(spark, tmp_path, columns, "CAST({} AS STRING)")
    for column, expected in zip(columns, spelled, strict=True):
        assert cast(column, pa.string()).to_pylist() == expected, column.type


def test_extreme_values(spark, tmp_path):
    columns = [
        pa.array([5e-324, 1.7976931348623157e308, 2.2250738585072014e-308, 1e21]),
        pa.array([1e-45, 3.4028235e38, 1e10, 9.999999e-4], pa.float32()),
        pa.array([2**31 - 1, -(2**31), -719_528, -719_529], pa.date32()),
        pa.array([2**62, -(2**62), -1, 0], pa.timestamp("us")),
    ]
    spelled = spark_columns(spark, tmp_path, columns, "CAST({} AS STRING)")
    assert [cast(column, pa.string()).to_pylist() for column in columns] == spelled


@pytest.mark.parametrize(
    ("name", "kind", "texts"),
    [
        ("TINYINT", pa.int8(), "127|128|-128| +7 |007|1.0|1e2|0x10||-"),
        ("DOUBLE", pa.float64(), "1.| .5|-1E-3|inf|-Infinity|1,5||e"),
        ("BOOLEAN", pa.bool_(), "TRUE|t|Yes|y|1| false |F|no|N|0|2|on|"),
        ("DATE", pa.date32(), "2024-02-29|2023-02-29| 2024-1-2|+2024-01-02|24-01-02|2024/01/02"),
    ],
)
def test_text_is_read_as_spark_reads_it(spark, tmp_path, name, kind, texts):
    column = pa.array(texts.split("|"))
    [expected] = spark_columns(spark, tmp_path, [column], f"TRY_CAST({{}} AS {name})")
    assert cast(column, kind, errors="null").to_pylist() == expected
