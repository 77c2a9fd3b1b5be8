import numpy as np
import pyarrow as pa
import pytest

from hornbeam.backends.cuda import integer_text
from hornbeam.columns import cast, cast_batches
from hornbeam.errors import ColumnOverflowError, DataError


def integers(dtype, rows=700):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    powers = [sign * 10**k + off for k in range(20) for sign in (1, -1) for off in (-1, 0, 1)]
    edges = [n for n in (limits.min, limits.max, *powers) if limits.min <= n <= limits.max]
    drawn = random.integers(limits.min, limits.max, rows, dtype)
    drawn >>= random.integers(0, limits.bits, rows).astype(dtype)
    return np.concatenate([np.array(edges, dtype), drawn])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("target", [pa.string(), pa.large_string()], ids=str)
def test_text_equals_pyarrows(card, dtype, target):
    values = integers(dtype)
    column = pa.array(values, mask=np.arange(len(values)) % 9 == 8)[3:]
    found = cast(column, target, device="cuda")
    found.validate(full=True)
    assert found.equals(pa.chunked_array([column.cast(target)])) and "write_text" in card.launched


@pytest.mark.parametrize("rows", [0, 1, 255, 256, 257, 65_537])
def test_sizes_around_the_blocks(card, rows):
    values = np.full(rows, -(2**63))
    assert cast(values, pa.string(), device="cuda").to_pylist() == [str(-(2**63))] * rows


def test_overflow_splits_or_raises_as_on_the_cpu(card):
    values = integers("i8")
    cpu, cuda = (cast(values, pa.string(), offset_limit=999, device=d) for d in ("cpu", "cuda"))
    assert cuda.num_chunks > 5 and cuda.chunks == cpu.chunks
    streamed = list(cast_batches(values, pa.string(), max_bytes=2000, device="cuda"))
    assert streamed == list(cast_batches(values, pa.string(), max_bytes=2000))
    needed = sum(len(str(value)) for value in values.tolist())
    with pytest.raises(ColumnOverflowError, match=f"needs {needed:,} bytes"):
        cast(values, pa.string(), offset_limit=999, overflow="raise", device="cuda")


def test_a_column_that_changed_after_it_was_measured_writes_nothing(card):
    data, ends = np.zeros(10, np.uint8), np.zeros(2, np.int32)
    with pytest.raises(DataError, match="changed"):
        integer_text.write(
            np.array([1, 234]), None, np.array([0, 2]), np.array([0, 2]), ends, data, 1
        )
    assert not data.any()


@pytest.mark.gpu
def test_a_strided_cupy_column(real):
    values = integers("i8")
    found = cast(real.to_device(values)[::-3], pa.string(), device="cuda", offset_limit=999)
    assert found.to_pylist() == [str(value) for value in values[::-3].tolist()]
