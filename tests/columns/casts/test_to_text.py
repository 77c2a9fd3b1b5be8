import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest

from hornbeam.columns import cast
from tests.columns.casts.reference import INTEGER_TYPES, SPELLED_TYPES, random_column, spell

ARROW_ONLY_TYPES = [
    pa.uint64(),
    pa.string_view(),
    pa.list_(pa.string_view()),
    pa.list_(pa.int8(), 3),
    pa.list_(pa.null()),
    pa.struct([]),
    pa.decimal256(70, 40),
    pa.decimal128(6, -3),
]


def texts(values, kind=None, **options):
    result = cast(values if kind is None else pa.array(values, kind), pa.string(), **options)
    result.validate(full=True)
    return result.to_pylist()


@pytest.mark.parametrize("kind", INTEGER_TYPES, ids=str)
def test_integers_at_every_change_of_length(kind):
    bounds = np.iinfo(str(kind))
    edges = [base**power for base in (2, 10) for power in range(65)]
    near = {sign * edge + step for edge in edges for sign in (1, -1) for step in (-1, 0, 1)}
    values = [value for value in near if bounds.min <= value <= bounds.max]
    assert texts(values, kind) == [str(value) for value in values]
    # Alone, a value takes the kernel's path for the start of a piece.
    for value in (bounds.min, bounds.max, 0):
        assert texts([value], kind) == [str(value)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("target", [pa.string(), pa.large_string()], ids=str)
def test_many_blocks_of_integers_equal_arrow(threads, target):
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**63), 2**63, 300_000) >> rng.integers(64, size=300_000)
    column = pa.array(values, mask=rng.random(len(values)) < 0.1)[3:]
    result = cast(column, target, threads=threads)
    assert result.num_chunks == 1
    assert result.chunk(0).equals(column.cast(target))


@pytest.mark.parametrize("kind", SPELLED_TYPES + ARROW_ONLY_TYPES, ids=str)
def test_slices_chunks_and_dictionaries_match_the_reference(kind):
    column = random_column(kind, 200)
    expected = [spell(value, kind) for value in column.to_pylist()]
    assert texts(column) == expected
    assert texts(column[13:150]) == expected[13:150]
    assert texts(column[:0]) == []
    assert texts(pa.chunked_array([column[:7], column[7:7], column[7:]])) == expected
    longest = max(len((text or " ").encode()) for text in expected)
    assert texts(column, offset_limit=8 * longest) == expected
    if kind != pa.list_(pa.string_view()):
        picks = [5, None, 199, 5, *range(40)]
        encoded = pa.DictionaryArray.from_arrays(pa.array(picks, pa.int16()), column)
        assert texts(encoded[1:]) == [None if i is None else expected[i] for i in picks[1:]]
        nested = pa.ListArray.from_arrays([0, 0, 2], encoded[:2])
        assert texts(nested) == ["[]", f"[{'null' if expected[5] is None else expected[5]}, null]"]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_of_any_bits_match_the_reference_and_read_back(dtype):
    random = np.frombuffer(np.random.default_rng(1).bytes(40_000), dtype)
    smallest = np.arange(300).astype(dtype.replace("f", "u")).view(dtype)
    column = pa.array(np.concatenate([random, smallest]))
    spelled = texts(column)
    assert spelled == [spell(value, column.type) for value in column.to_pylist()]
    np.testing.assert_array_equal(cast(spelled, column.type).to_numpy(), column.to_numpy())


def test_float_spellings():
    spelled = "1.0 -0.0 0.001 9.9E-4 9999999.0 1.0E7 1.0E21 4.9E-324 1.7976931348623157E308 NaN"
    assert texts([float(text) for text in spelled.split()], pa.float64()) == spelled.split()
    assert texts([0.1, 1e-45, None], pa.float32()) == ["0.1", "1.4E-45", None]
    assert texts(np.array([0.5, -np.inf], np.float16)) == ["0.5", "-Infinity"]
    assert texts(np.array([-np.nan])) == ["NaN"]


def test_decimals_are_never_in_scientific_notation():
    values = [decimal.Decimal("1e-8"), decimal.Decimal(0), decimal.Decimal("-0.5")]
    assert texts(values, pa.decimal128(9, 8)) == ["0.00000001", "0.00000000", "-0.50000000"]


def test_a_scale_beyond_the_precision():
    assert texts(cast(["0.00000123"], pa.decimal128(3, 8))) == ["0.00000123"]


def test_every_day_of_a_calendar_cycle_equals_arrow_and_reads_back():
    days = pa.array(np.arange(-100_000, 50_000, dtype=np.int32), pa.date32())
    spelled = cast(days, pa.string())
    assert spelled.chunk(0).equals(days.cast(pa.string()))
    assert cast(spelled, pa.date32()).equals(pa.chunked_array([days]))


def test_the_ends_of_time():
    days = [2**31 - 1, -(2**31), -719_528, -719_529]
    spelled = ["+5881580-07-11", "-5877641-06-23", "0000-01-01", "-0001-12-31"]
    assert texts(days, pa.date32()) == spelled
    assert cast(spelled, pa.date32()).cast(pa.int32()).to_pylist() == days
    assert texts([-86_400_000], pa.date64()) == ["1969-12-31"]
    assert texts([2**63 - 1], pa.timestamp("s", "+09:00")) == ["+292277026596-12-05 00:30:07"]
    assert texts([-1, 10**8], pa.timestamp("ns")) == [
        "1969-12-31 23:59:59.999999999",
        "1970-01-01 00:00:00.1",
    ]


def test_summer_time_goes_on_after_2037():
    noons = [datetime.datetime(year, 7, 1, 12) for year in (2030, 2050, 9000)]
    spelled = texts(noons, pa.timestamp("s", "America/New_York"))
    assert spelled == ["2030-07-01 08:00:00", "2050-07-01 08:00:00", "9000-07-01 08:00:00"]


def test_what_lies_under_a_null_is_not_shown():
    hidden = pa.array([False, True, False])
    lists = pa.ListArray.from_arrays([0, 1, 3, 4], [1, 22, 33, 4], mask=hidden)
    assert texts(lists) == ["[1]", None, "[4]"]
    buffers = [pa.py_buffer(b"\x05"), *pa.array(["a", "secret", "c"]).buffers()[1:]]
    result = cast(pa.Array.from_buffers(pa.string(), 3, buffers), pa.string()).chunk(0)
    assert result.to_pylist() == ["a", None, "c"]
    assert result.buffers()[2].to_pybytes() == b"ac"


def test_lists_longer_than_a_block():
    lengths = [0, 65_536, 0, 1, 140_000, 0, 3]
    lists = pa.ListArray.from_arrays(np.cumsum([0, *lengths]), np.arange(sum(lengths)))
    assert texts(lists) == [str(row) for row in lists.to_pylist()]
