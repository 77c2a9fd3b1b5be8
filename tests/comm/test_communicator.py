import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hornbeam import comm, launch
from hornbeam.errors import CommError, DataError, DataTypeError, ParameterError
from tests.comm.contract import MATMUL
from tests.comm.ranks import errors_of, on_each_transport, over_tcp


def test_importing_loads_neither_numba_nor_mpi():
    code = (
        "import sys, hornbeam.comm, hornbeam.launch; print({'numba', 'mpi4py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_one_rank_starts_no_thread_and_returns_copies():
    before = set(threading.enumerate())
    c, array = comm.single(), np.arange(3)
    for result in (
        c.allreduce(array),
        c.iallreduce(array).wait(),
        c.bcast(array),
        *c.allgather(array),
    ):
        assert_array_equal(result, array)
        assert not np.shares_memory(result, array)
    assert set(threading.enumerate()) <= before
    with pytest.raises(CommError, match="no other rank"):
        c.recv()


@pytest.mark.parametrize("as_record", [False, True])
@pytest.mark.parametrize("length", [5, 20_000])
def test_one_field_leaves_its_neighbours_alone(as_record, length):
    def add(left, right):
        total = left.copy()
        total["b"] += right["b"]
        return total

    def work(c):
        records = np.zeros(length, [("a", "i4"), ("b", "i8"), ("c", "f4")])
        records["a"], records["b"], records["c"] = c.rank, c.rank + 1, -c.rank
        field = records[["b"]] if as_record else records["b"]
        c.allreduce(field, comm.Op(add) if as_record else comm.SUM, out=field)
        assert records.tolist() == [(c.rank, 6, -c.rank)] * length
        records["b"] *= c.rank
        c.bcast(field, 2, out=field)
        assert records.tolist() == [(c.rank, 12, -c.rank)] * length
        return c.allgather(records[["b"]])[2].tobytes()

    for seen in launch.run_threads(work, 3):
        assert seen == (bytes(4) + np.int64(12).tobytes() + bytes(4)) * length  # nothing leaked


def test_nested_and_reordered_records_travel():
    inner = np.dtype([("flag", "?"), ("when", "M8[D]")], align=True)
    records = np.ones(3, [("id", "u2"), ("inner", inner, 2), ("name", "S3")])[["name", "inner"]]
    for received in launch.run_threads(lambda c: c.bcast(None if c.rank else records), 2):
        assert_array_equal(received, records, strict=True)


def test_scalars_lists_and_blocks():
    def work(c):
        blocks = c.alltoall(np.arange(4) + 10 * c.rank)
        values = c.allgather_json({"rank": np.int64(c.rank), "pair": (0.1, "é")})
        return c.allreduce(c.rank + 1), c.allgather(c.rank), blocks.tolist(), values

    total, ranks, blocks, values = launch.run_threads(work, 2)[1]
    assert (total.shape, total, ranks, blocks) == ((), 3, [0, 1], [2, 3, 12, 13])
    assert values == [{"rank": rank, "pair": [0.1, "é"]} for rank in (0, 1)]


@on_each_transport
def test_the_input_can_be_reused_at_once(run):
    def work(c):
        array = np.ones(1_000_000)
        requests = (
            c.iallreduce(array),
            c.isend(array, 1 - c.rank),
            c.ibcast(array),
            c.iallgather(array),
        )
        array[:] = 99
        total, _, copy, parts = (request.wait() for request in requests)
        return [set(np.unique(a)) for a in (total, c.recv().array, copy, *parts)]

    assert run(work, 2) == [[{2}, {1}, {1}, {1}, {1}]] * 2


@on_each_transport
def test_a_call_advances_while_nobody_waits(run):
    def work(c):
        out = np.zeros(1_000_000)
        request = c.iallreduce(np.ones_like(out), out=out)
        deadline = time.monotonic() + 60
        while not (out == 3).all() and time.monotonic() < deadline:
            time.sleep(0.01)
        finished_alone = (out == 3).all()
        request.wait()
        return finished_alone

    assert all(run(work, 3))


@on_each_transport
def test_a_timeout_names_the_peer_and_loses_nothing(run):
    timed_out = threading.Event()

    def work(c):
        if c.rank == 1:
            timed_out.wait()
            c.send(5, 0)
            return c.allreduce(1)
        request = c.iallreduce(1)
        try:
            assert not request.test()
            with pytest.raises(TimeoutError, match=r"allreduce.*rank 1"):
                request.wait(timeout=0.2)
            with pytest.raises(comm.WaitTimeoutError, match="receive from any rank"):
                c.recv(timeout=0.01)
        finally:
            timed_out.set()
        while not request.test():
            time.sleep(0.001)
        return request.wait(timeout=0) + c.recv().array

    assert run(work, 2) == [7, 2]


@on_each_transport
def test_threads_share_a_job(run):
    def work(c):
        def converse(own):
            for turn in range(50):
                own.send(turn, (own.rank + 1) % own.size)
                assert own.allreduce(own.recv().array) == own.size * turn
            return turn

        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(converse, [c.split(0) for _ in range(3)]))

    assert run(work, 3) == [[49] * 3] * 3


def test_traffic_is_counted():
    def work(c):
        c.allreduce(np.zeros(1000))
        return c.traffic

    traffic = launch.run_threads(work, 2)[0]
    assert (traffic.collectives, traffic.messages) == (1, 1)
    assert 8000 < traffic.bytes_sent < 8300


def test_a_message_over_2_gib():
    length = (1 << 31) + 4099

    def work(c):
        if c.rank == 1:
            array = c.recv().array
            return len(array), np.count_nonzero(array), array[[0, 1 << 30, 1 << 31, -1]].tolist()
        array = np.zeros(length, np.uint8)  # untouched pages cost no memory
        array[[0, 1 << 30, 1 << 31, -1]] = 1, 2, 3, 4
        c.send(array, 1)

    assert over_tcp(work, 2)[1] == (length, 4, [1, 2, 3, 4])


ONES = np.ones((4, 2, 2))


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda c: c.iallreduce(ONES, MATMUL, algorithm="ring"), ParameterError, "non-commutative"),
        (lambda c: c.reduce(ONES, MATMUL, algorithm="halving"), ParameterError, "tree, direct$"),
        (lambda c: c.scan(ONES, algorithm="ring"), ParameterError, "not an algorithm of scan"),
        (lambda c: c.allreduce(ONES, np.add), ParameterError, r"comm\.Op"),
        (lambda c: c.allreduce(ONES, comm.BOR), DataTypeError, "BOR.*float64"),
        (lambda c: c.allreduce([True]), DataTypeError, "use LOR"),
        (lambda c: c.allgather([{}]), DataTypeError, "Python objects"),
        (lambda c: c.allreduce(np.ma.masked_equal([1], 1)), DataTypeError, "mask"),
        (lambda c: c.allgather_json({1}), DataTypeError, "JSON.*set"),
        (lambda c: c.allreduce(ONES, out=np.ones(4)), ParameterError, r"out= has shape \(4,\)"),
        (lambda c: c.allreduce(ONES, out=ONES.astype("f4")), ParameterError, "float32"),
        (lambda c: c.reduce(ONES, root=-1), ParameterError, "root must be"),
        (lambda c: c.send(ONES, 2), ParameterError, "dest must be"),
        (lambda c: c.recv(tag=1.5), ParameterError, "tag must be"),
        (lambda c: c.reduce_scatter(ONES, counts=[1, 2]), ParameterError, "add up to 3"),
        (lambda c: c.reduce_scatter_block(1), ParameterError, "scalar"),
        (lambda c: c.alltoall([1, 2, 3]), ParameterError, "not 3"),
        (lambda c: c.intercomm(0), ParameterError, "exactly two"),
    ],
)
def test_a_bad_argument_is_refused_and_the_job_goes_on(size, call, kind, text):
    def work(c):
        with pytest.raises(kind, match=text):
            call(c)
        return c.allreduce(1)

    assert launch.run_threads(work, size) == [size] * size


@pytest.mark.parametrize(
    ("function", "kind", "text"),
    [
        (lambda left, right: left.sum(), DataError, "shape"),
        (lambda left, right: (left + right) / 3, DataTypeError, "float64"),
        (lambda left, right: left.astype(int) * 1000, DataTypeError, "do not fit"),
        (lambda left, right: left.__iadd__(right), ValueError, "read-only"),
    ],
)
def test_an_operation_cannot_give_a_silently_wrong_result(function, kind, text):
    with pytest.raises(kind, match=text):
        launch.run_threads(lambda c: c.allreduce(np.ones(3, "i1"), comm.Op(function)), 2)


def test_an_operation_cannot_call_the_communicator():
    errors = errors_of(
        launch.run_threads, lambda c: c.reduce(1, comm.Op(lambda *_: c.barrier())), 2
    )
    assert "cannot use the communicator" in str(errors[0])
