import sys
import tracemalloc
import types

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hornbeam.columns import cast, cast_batches
from hornbeam.columns.casts import integer_text, memory, segments
from hornbeam.errors import ColumnOverflowError, DataError, ParameterError

INTEGERS = st.lists(
    st.none() | st.integers(-(2**63), 2**63 - 1) | st.integers(-99, 99), max_size=40
)


def greedy_chunks(texts, limit):
    chunks, used = [[]], 0
    for text in texts:
        if used + len(text or "") > limit:
            chunks.append([])
            used = 0
        chunks[-1].append(text)
        used += len(text or "")
    return chunks


def as_text(values):
    return [None if value is None else str(value) for value in values]


def repeated_text(size, times):
    """`size * times` bytes of text, in far less memory."""
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int8), ["x" * size])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(segments, "BLOCK_ROWS", 3)
    monkeypatch.setattr(segments, "SEGMENT_ROWS", 7)
    monkeypatch.setattr(segments, "_BLOCK_BYTES", 9)


@pytest.mark.parametrize("encoded", [False, True])
def test_splitting_at_every_limit(small_blocks, encoded):
    values = [None, 7, -(2**63), None, None, 0, 12345, -1, 2**63 - 1, 10, 99, None, 100, 5, 6, None]
    column = pa.array(values).dictionary_encode() if encoded else pa.array(values)
    total = sum(len(text or "") for text in as_text(values))
    for limit in range(20, total + 2):
        result = cast(column, pa.string(), offset_limit=limit)
        result.validate(full=True)
        assert [c.to_pylist() for c in result.chunks] == greedy_chunks(as_text(values), limit)
    assert cast(column, pa.string(), offset_limit=total, overflow="raise").num_chunks == 1
    with pytest.raises(ColumnOverflowError, match=f"needs {total} bytes.*at most {total - 1}"):
        cast(column, pa.string(), offset_limit=total - 1, overflow="raise")


@settings(derandomize=True, deadline=None)
@given(
    st.lists(INTEGERS, max_size=4),
    st.integers(20, 200),
    st.sampled_from(["string", "large_string"]),
)
def test_chunks_do_not_depend_on_how_the_input_was_chunked(parts, limit, target):
    result = cast(pa.chunked_array(parts, pa.int64()), target, offset_limit=limit)
    expected = greedy_chunks(as_text(value for part in parts for value in part), limit)
    assert [chunk.to_pylist() for chunk in result.chunks] == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(INTEGERS, max_size=4), st.integers(64, 300), st.sampled_from([None, 20, 70]))
def test_batches_keep_to_budget_and_limit(parts, budget, limit):
    columns = [pa.array(part, pa.int64()) for part in parts]
    for target in (pa.string(), pa.large_string(), pa.bool_(), pa.decimal256(30)):
        batches = list(cast_batches(iter(columns), target, max_bytes=budget, offset_limit=limit))
        assert all(len(batch) and batch.nbytes <= budget for batch in batches)
        whole = cast(pa.chunked_array(columns, pa.int64()), target)
        assert pa.chunked_array(batches, target).equals(whole)
        if limit and target == pa.string():
            assert all(batch.buffers()[2].size <= limit for batch in batches)


def test_a_row_that_no_chunk_can_hold_is_named():
    with pytest.raises(ColumnOverflowError, match=r"Row 3 alone needs 6 bytes.*large_string"):
        cast([1, 22222, 3, 444444], pa.string(), offset_limit=5)
    with pytest.raises(ColumnOverflowError, match=r"Row 2 alone.*max_bytes"):
        list(cast_batches([pa.array(["a"]), pa.array(["b", "c" * 99])], "string", max_bytes=64))


@pytest.mark.parametrize("nested", [False, True])
def test_a_total_that_wraps_to_a_positive_number_is_counted_exactly(nested):
    column, needed = repeated_text(888_888, 10_000), 8_888_880_000
    if nested:
        column, needed = pa.ListArray.from_arrays([0, 10_000], column), needed + 20_000
    assert np.int64(needed).astype(np.int32) > 0
    with pytest.raises(ColumnOverflowError) as caught:
        cast(column, pa.string(), overflow="raise")
    for part in (f"{needed:,}", "2,147,483,647", "split", "large_string", "cast_batches"):
        assert part in str(caught.value)


def test_nothing_is_allocated_before_the_refusal():
    values = np.full(4_000_000, -(2**63))
    cast(values[:1], pa.string())
    tracemalloc.start()
    try:
        with pytest.raises(ColumnOverflowError, match="80,000,000"):
            cast(values, pa.string(), overflow="raise", offset_limit=10**6)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="free memory is read from /proc")
def test_ten_terabytes_are_a_memory_error():
    with pytest.raises(MemoryError, match="10,000,000,000,000 bytes"):
        cast(repeated_text(10**7, 10**6), pa.large_string())


def test_numbers_that_do_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match=r"24,375,000 bytes.*1,000,000 are available"):
        cast(np.zeros(3_000_000, np.int8), pa.int64())


@pytest.mark.parametrize(
    "group",
    [
        {
            "proc/self/cgroup": "0::/pod/job\n",
            "sys/fs/cgroup/pod/job/memory.max": "max\n",
            "sys/fs/cgroup/pod/memory.max": "9000\n",
            "sys/fs/cgroup/pod/memory.current": "5000\n",
            "sys/fs/cgroup/pod/memory.stat": "anon 1\ninactive_file 300\n",
        },
        {
            "proc/self/cgroup": "5:cpu:/\n4:memory:/hidden\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "5000\n",
            "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 300\n",
        },
    ],
)
def test_a_containers_limit_counts(tmp_path, group):
    def create(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    assert memory.available_memory(tmp_path) is None
    create({"proc/meminfo": "MemAvailable:  90 kB\nSwapFree:  10 kB\n"})
    assert memory.available_memory(tmp_path) == 102_400
    create(group)
    assert memory.available_memory(tmp_path) == 4300


def test_a_stream_is_read_lazily_and_rows_count_from_its_start():
    asked = []

    def parts():
        for part in (["1", "2"], ["3"], ["4", "x"]):
            asked.append(part)
            yield part

    batches = cast_batches(parts(), pa.int8())
    assert next(batches).to_pylist() == [1, 2]
    assert len(asked) == 1
    with pytest.raises(DataError, match="Row 4: 'x'"):
        list(batches)


def test_a_producer_may_reuse_its_buffer():
    def parts():
        buffer = np.empty(2, np.int64)
        for value in (1, 1000):
            buffer[:] = value
            yield buffer

    for target, expected in (("string", ["1", "1", "1000", "1000"]), ("int32", [1, 1, 1000, 1000])):
        assert pa.chunked_array(list(cast_batches(parts(), target))).to_pylist() == expected


@pytest.mark.parametrize("changed", [0, -(2**63)])
def test_values_changed_after_measuring_cannot_write_outside_the_buffer(changed):
    guarded = np.zeros(200, np.uint8)
    rows, starts, ends = np.array([0, 10]), np.array([80, 120]), np.empty(10, np.int32)
    with pytest.raises(RuntimeError, match="changed"):
        integer_text.write(np.full(10, changed), None, rows, starts, ends, guarded, 1)
    assert not guarded[:80].any() and not guarded[120:].any()


def test_a_device_supplies_only_measure_and_write(monkeypatch):
    written = []

    def write(values, *rest):
        written.append(len(values))
        integer_text.write(values, *rest)

    device = types.SimpleNamespace(measure=integer_text.measure, write=write)
    monkeypatch.setitem(sys.modules, "hornbeam.backends.cuda.integer_text", device)
    result = cast([1, None, 22, 333], pa.string(), device="cuda", offset_limit=3)
    assert [chunk.to_pylist() for chunk in result.chunks] == [["1", None, "22"], ["333"]]
    assert written == [3, 1]
    with pytest.raises(ParameterError, match="not double to string"):
        cast([1.5], pa.string(), device="cuda")
