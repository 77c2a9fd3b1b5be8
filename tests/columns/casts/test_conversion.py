import datetime
import decimal
import math
import pickle
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hornbeam.columns import Ragged, cast, cast_batches
from hornbeam.errors import DataError, DataTypeError, ParameterError
from tests.columns.casts.reference import INTEGER_TYPES, random_column

D = decimal.Decimal
FLOAT_TYPES = [pa.float16(), pa.float32(), pa.float64()]
DECIMAL_TYPES = [
    pa.decimal32(7, 1),
    pa.decimal64(18, 3),
    pa.decimal128(5, 2),
    pa.decimal128(38, 0),
    pa.decimal128(4, 4),
    pa.decimal256(60, 20),
    pa.decimal128(5, -2),
]
NUMBER_TYPES = INTEGER_TYPES + FLOAT_TYPES + DECIMAL_TYPES


def lenient(values, kind):
    result = cast(values, kind, errors="null")
    result.validate(full=True)
    assert result.type == kind
    return result.to_pylist()


def fitted(value, target):
    """The rule, on exact Python numbers."""
    if value is None:
        return None
    if pa.types.is_floating(target):
        with np.errstate(over="ignore"):
            near = float(np.dtype(f"f{target.byte_width}").type(float(value)))
        lost = near != value if isinstance(value, int) else math.isinf(near) != math.isinf(value)
        return None if lost else near
    if not math.isfinite(value):
        return None
    exact = Fraction(value)
    if pa.types.is_integer(target):
        bounds = np.iinfo(str(target))
        return int(exact) if exact.denominator == 1 and bounds.min <= exact <= bounds.max else None
    units = exact * Fraction(10) ** target.scale
    if units.denominator != 1 or abs(units) >= 10**target.precision:
        return None
    return D(f"{units}e{-target.scale}")


def edge_column(kind):
    if pa.types.is_decimal(kind):
        return random_column(kind, 100)
    edges = [s * 2**p + d for p in range(65) for s in (1, -1) for d in (-1, 0, 1)]
    if pa.types.is_integer(kind):
        return pa.array([fitted(value, kind) for value in edges], kind)
    with np.errstate(over="ignore"):
        floats = np.array([*edges, 0.5, -0.5, 1e300, math.inf, math.nan], f"f{kind.byte_width}")
    return pa.array(floats)


@pytest.mark.parametrize("source", NUMBER_TYPES, ids=str)
def test_every_pair_of_numeric_types(source):
    column = edge_column(source)[1:]
    values = column.to_pylist()
    for target in NUMBER_TYPES:
        if pa.types.is_floating(source) and pa.types.is_decimal(target):
            continue
        expected = [fitted(value, target) for value in values]
        np.testing.assert_equal(lenient(column, target), expected, err_msg=str(target))
        lost = [i for i, v in enumerate(values) if v is not None and expected[i] is None]
        if lost:
            with pytest.raises(DataError, match=f"^Row {lost[0]}: "):
                cast(column, target)
        else:
            np.testing.assert_equal(cast(column, target).to_pylist(), expected)


def test_floats_round_to_a_decimals_scale():
    values = [0.1 + 0.2, 1.005, -0.125, 1e-30, 999.995, math.nan, math.inf, None]
    expected = [D("0.30"), D("1.01"), D("-0.13"), D("0.00"), None, None, None, None]
    assert lenient(values, pa.decimal128(5, 2)) == expected


def test_booleans_and_numbers():
    assert lenient([True, None, False], pa.float32()) == [1, None, 0]
    assert lenient([True, False], pa.decimal128(3, 2)) == [1, 0]
    assert lenient([0, 2**63 - 1, None, -1], pa.bool_()) == [False, True, None, True]
    assert lenient([D("0.00"), D("0.01")], pa.bool_()) == [False, True]


def test_an_error_names_row_and_value_across_chunks_and_threads():
    values = np.zeros(900_000, np.int64)
    values[[600_001, 899_999]] = 300, 400
    with pytest.raises(
        DataError, match=r"Row 600001: 300 does not fit int8.*-128 to 127"
    ) as caught:
        cast(pa.chunked_array([values[:5], values[5:]]), pa.int8(), threads=3)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(DataError, match=r"Row 0: 'x{77}\.\.\.' does"):
        cast(["x" * 10_000], pa.int8())


def test_only_the_dictionary_entries_in_use_must_fit():
    column = pa.DictionaryArray.from_arrays([2, None, 1, 2, 0], ["junk", None, "7"])
    assert cast(column[:4], pa.int8()).to_pylist() == [7, None, None, 7]
    with pytest.raises(DataError, match="Row 4: 'junk'"):
        cast(column, pa.int8())


@pytest.mark.parametrize("kind", INTEGER_TYPES, ids=str)
def test_integers_from_text_at_the_edges(kind):
    edges = [
        s * 2**p + d
        for p in (0, 7, 8, 15, 16, 31, 32, 63, 64, 65)
        for s in (1, -1)
        for d in range(-11, 12)
    ]
    assert lenient([str(value) for value in edges], kind) == [fitted(v, kind) for v in edges]
    assert lenient([" +7\t", "0" * 40 + "7", "-0"], kind) == [7, 7, 0]
    assert lenient(["", "-", "0x7F", "1.0", "1e2", "1_0", "1 2", "--1", "٣"], kind) == [None] * 9


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.from_regex(r" ?[-+]{0,2}[0-9]{0,45}\.?[0-9]{0,4}(e-?[0-9]{0,3})?x?", fullmatch=True),
        min_size=1,
    )
)
def test_numbers_from_text_agree_with_python(texts):
    def read(reader, text):
        try:
            return reader(text)
        except (ValueError, decimal.InvalidOperation):
            return None

    floats = [read(float, text) for text in texts]
    assert lenient(texts, pa.float64()) == [None if f and math.isinf(f) else f for f in floats]
    for kind, reader in [(pa.int64(), int), (pa.decimal128(38, 2), D), (pa.decimal128(4, 1), D)]:
        values = [read(reader, text) for text in texts]
        expected = [None if v and abs(v) > 10**99 else fitted(v, kind) for v in values]
        assert lenient(texts, kind) == expected


def test_floats_from_text():
    texts = ["1e39", "-Infinity", "inf", "NaN", "1.", ".5", "+2E1", "nan(1)"]
    expected = [None, -math.inf, math.inf, math.nan, 1, 0.5, 20, None]
    np.testing.assert_equal(lenient(texts, pa.float32()), expected)
    np.testing.assert_equal(lenient([*texts, "1,5", ""], pa.float32()), [*expected, None, None])


def test_decimals_from_text_neither_wrap_nor_hang():
    texts = [str(2**128 + 5), "1e999999999999999999999", "0e-999999", "1.500", "1.005", "12e1"]
    assert lenient(texts, pa.decimal128(5, 2)) == [None, None, 0, D("1.5"), None, 120]


def test_booleans_from_text():
    assert lenient(["TRUE", " t", "Yes", "y", "1"], pa.bool_()) == [True] * 5
    assert lenient(["False", "f ", "NO", "n", "0"], pa.bool_()) == [False] * 5
    assert lenient(["", "2", "on", None], pa.bool_()) == [None] * 4


@pytest.mark.parametrize("kind", [pa.date32(), pa.date64()], ids=str)
def test_dates_from_text(kind):
    assert lenient(["2024-02-29", " 2024-2-29 "], kind) == [datetime.date(2024, 2, 29)] * 2
    bad = "2023-02-29 1900-02-29 2024-13-01 2024-00-10 2024-01-00 24-01-02 2024-01 2024-01-021"
    bad = [*bad.split(), "01/02/2024", "2024-01-02 junk", "9999999-01-01", "2024--1-2", ""]
    assert lenient(bad, kind) == [None] * len(bad)


def test_timestamps():
    noon = datetime.datetime(2024, 2, 29, 12)
    texts = ["2024-02-29 12:00:00", "2024-02-29T12:00", "2024-02-30 12:00", "noon", None] * 9
    assert lenient(texts, pa.timestamp("us")) == [noon, noon, None, None, None] * 9
    assert lenient(["9999-01-01 00:00:00"], pa.timestamp("ns")) == [None]
    assert lenient([datetime.date(9999, 1, 1)], pa.timestamp("ns")) == [None]
    assert lenient([noon.date()], pa.timestamp("s")) == [noon.replace(hour=0)]
    assert lenient([noon.replace(microsecond=1), noon], pa.timestamp("s")) == [None, noon]
    far = pa.array([-1, None, 2**60], pa.timestamp("s"))
    assert lenient(far, pa.date32()) == [datetime.date(1969, 12, 31), None, None]


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3],
        np.ma.array([1, 2, 3], mask=[False, True, False]),
        pd.Series([1, None, 3], dtype="Int8", index=["schema", "b", "c"]),
        pd.Series(["1", None, "3"], dtype="category"),
        pl.Series([1, None, 3]),
        pl.Series(["1", None, "3"]),
        pl.Series(["1", None, "3"], dtype=pl.Categorical),
    ],
)
def test_kinds_of_column(values):
    assert cast(values, "string").to_pylist() == ["1", None, "3"]
    assert cast(values, "int32").to_pylist() == [1, None, 3]
    assert [batch.to_pylist() for batch in cast_batches(values, "int32")] == [[1, None, 3]]


def test_strided_big_endian_ragged_and_empty_columns():
    assert cast(np.arange(5, dtype=">i4")[::-2], "string").to_pylist() == ["4", "2", "0"]
    assert cast(Ragged([1, 2, 3], [0, 0, 3]), "string").to_pylist() == ["[]", "[1, 2, 3]"]
    assert lenient([], pa.int8()) == lenient([], pa.string()) == []
    assert lenient([None], pa.date32()) == [None]


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ("123", "int8", "one column"),
        (np.eye(2), "string", "shape (2, 2)"),
        (pd.DataFrame({"a": [1]}), "string", "one column"),
        (pa.table({"a": [1]}), "string", "one column"),
        ([1, "a"], "string", "not a column of one type"),
        ([b"a"], "string", "no cast from binary to string"),
        ([[1]], "int8", "no cast from list"),
        (pa.array([1], pa.date32()), pa.timestamp("s", "UTC"), "time zone"),
        ([1], "date32", "no cast from int64 to date32"),
    ],
)
def test_what_cannot_be_cast(values, kind, message):
    for function in (cast, cast_batches):
        with pytest.raises(DataTypeError, match=re.escape(message)):
            function(values, kind)


@pytest.mark.parametrize(
    "bad",
    [
        {"errors": "coerce"},
        {"overflow": "wrap"},
        {"device": "tpu"},
        {"offset_limit": 0},
        {"type": int},
        {"type": None},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ParameterError, match=f"^{next(iter(bad))} must"):
        cast([1], **{"type": "string", **bad})


def test_damaged_offsets_never_reach_a_kernel():
    offsets = pa.py_buffer(np.array([0, 2**30, 2], np.int32))
    column = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"12")])
    with pytest.raises(DataError, match="damaged"):
        cast(column, pa.int8())
