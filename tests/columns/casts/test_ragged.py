import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from hornbeam.columns import Ragged
from hornbeam.errors import DataError, DataTypeError


def test_rows_and_slices():
    column = Ragged.from_lengths(np.arange(6), [2, 0, 3, 1])
    assert column.offsets.dtype == np.int64
    assert [row.tolist() for row in column] == [[0, 1], [], [2, 3, 4], [5]]
    assert column[-1].tolist() == [5]
    assert column[1:3].offsets.tolist() == [0, 0, 3]
    assert column[1:3].values.tolist() == [2, 3, 4]
    assert len(column[3:1]) == len(Ragged.from_lengths([], [])) == 0
    assert pickle.loads(pickle.dumps(column)).lengths.tolist() == [2, 0, 3, 1]
    for which in (4, -5, slice(None, None, 2)):
        with pytest.raises(IndexError):
            column[which]


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([], "start with 0"),
        ([1, 3], "start with 0"),
        ([0, 2, 1, 3], "Row 1 starts at 2 and ends at 1"),
        ([0, 4], "end at 4, but there are 3"),
        ([0, 2], "end at 2, but there are 3"),
        ([0.0, 3.0], "integers"),
        ([[0, 3]], "one-dimensional"),
        (np.array([0, 2**63, 3], np.uint64), "more than"),
    ],
)
def test_bad_offsets(offsets, message):
    with pytest.raises(DataError, match=message):
        Ragged([1, 2, 3], offsets)


def test_bad_lengths():
    with pytest.raises(DataError, match="Row 1 has length -1"):
        Ragged.from_lengths([1, 2, 3], [4, -1])
    with pytest.raises(DataError, match=f"add up to {2**64 + 3:,}"):
        Ragged.from_lengths([1, 2, 3], [2**62] * 4 + [3])


def test_offsets_cannot_change_after_the_check():
    offsets = np.array([0, 1, 3])
    column = Ragged([1, 2, 3], offsets)
    offsets[1] = 99
    assert column.offsets.tolist() == [0, 1, 3]
    with pytest.raises(ValueError, match="read-only"):
        column.offsets[1] = 99


@pytest.mark.parametrize("make", [pa.list_, pa.large_list])
def test_nested_arrow_lists_are_shared_both_ways(make):
    rows = [[[1], [2, 3]], [], [[], [4, 5, 6]]]
    lists = pa.array(rows, make(make(pa.int32())))
    column = Ragged.from_arrow(lists)
    assert column[2][1].tolist() == [4, 5, 6]
    back = column.to_arrow()
    assert back.to_pylist() == rows
    assert back.values.values.buffers()[1].address == lists.values.values.buffers()[1].address
    if make is pa.large_list:
        assert np.shares_memory(column.offsets, lists.offsets.to_numpy())
    tail = Ragged.from_arrow(lists[2:])
    assert tail.to_arrow().to_pylist() == rows[2:]
    assert np.shares_memory(tail.values.values, column.values.values)
    assert Ragged.from_arrow(pa.chunked_array([lists, lists[1:]])).to_arrow().to_pylist() == (
        rows + rows[1:]
    )


def test_other_arrow_lists():
    for lists in (
        pa.array([["a", None], []]),
        pa.array([[1, None]]),
        pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2))[1:],
        pa.chunked_array([], pa.list_(pa.int8())),
    ):
        assert Ragged.from_arrow(lists).to_arrow().to_pylist() == lists.to_pylist()
    with pytest.raises(DataError, match="Row 1 is null"):
        Ragged.from_arrow(pa.array([[1], None]))
    with pytest.raises(DataTypeError, match="not from int64"):
        Ragged.from_arrow(pa.array([1]))


def test_numpy_rows_do_not_load_arrow():
    code = "import sys; from hornbeam.columns import Ragged; Ragged([1], [0, 1])[0]; "
    subprocess.run([sys.executable, "-c", code + "assert 'pyarrow' not in sys.modules"], check=True)
