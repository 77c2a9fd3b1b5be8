"""Ranks that disagree, fail or leave. Killed and frozen ones are in the launcher's tests."""

import re
import threading
import traceback

import numpy as np
import pytest

from hornbeam import comm, launch
from hornbeam.errors import CommError
from tests.comm.ranks import errors_of, on_each_transport, over_tcp

ONES = np.ones(4)

# A call as most ranks make it (odd=False) and as one does; the term; the usual and the odd value.
DISAGREEMENTS = [
    (lambda c, odd: c.allreduce(np.ones(3 + odd)), "length", 3, 4),
    (lambda c, odd: c.allreduce(np.ones(99_999 if odd else 0)), "length", 0, 99_999),
    (lambda c, odd: c.allreduce(np.ones(0 if odd else 99_999)), "length", 99_999, 0),
    (lambda c, odd: c.scan(ONES.astype("i8" if odd else "f8")), "dtype", "float64", "int64"),
    (lambda c, odd: c.allgather(np.ones((2, 2 + odd))), "shape of an element", (2,), (3,)),
    (lambda c, odd: c.allreduce(ONES, comm.MAX if odd else comm.SUM), "operation", "SUM", "MAX"),
    (lambda c, odd: c.reduce(ONES, root=odd), "root", 0, 1),
    (lambda c, odd: c.bcast(ONES, root=odd), "root", 0, 1),
    (lambda c, odd: c.gather(ONES, root=odd), "root", 0, 1),
    (lambda c, odd: c.bcast(np.ones(3 + odd)), "length", 3, 4),
    (lambda c, odd: c.barrier() if odd else c.allreduce(ONES), "call", "allreduce", "barrier"),
    (lambda c, odd: c.exscan(ONES) if odd else c.bcast(ONES), "call", "bcast", "exscan"),
    (
        lambda c, odd: c.allreduce(ONES, algorithm="tree" if odd else None),
        "algorithm",
        "doubling",
        "tree",
    ),
    (
        lambda c, odd: c.reduce_scatter(ONES, counts=[odd, 4 - odd, 0]),
        "counts",
        [0, 4, 0],
        [1, 3, 0],
    ),
]


@on_each_transport
@pytest.mark.parametrize(("call", "term", "usual", "unusual"), DISAGREEMENTS)
def test_every_rank_hears_of_a_disagreement(run, call, term, usual, unusual):
    for odd_rank in range(3):
        for error in errors_of(run, lambda c, r=odd_rank: call(c, int(c.rank == r)), 3):
            assert isinstance(error, CommError)
            assert f"ranks disagree on the {term} " in str(error)
            assert f"rank {odd_rank} has {unusual}" in str(error)
            assert re.search(rf"rank \d has {re.escape(str(usual))}", str(error))


def test_a_disagreement_is_found_when_no_data_passes_between_the_ranks():
    # In these two schedules, ranks 0 and 1 each begin by waiting for the other.
    def work(c):
        c.allreduce(ONES, algorithm="doubling" if c.rank == 1 else "tree")

    assert all(
        "disagree on the algorithm" in str(e) for e in errors_of(launch.run_threads, work, 3)
    )


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda i, r: i.allreduce(np.ones(2 + (r == 3))), "on the length"),
        (lambda i, r: i.reduce_scatter(ONES, counts=[1, 3] if r == 3 else [2, 2]), "on the counts"),
        (
            lambda i, r: i.reduce(ONES, root=[0, 1, comm.ROOT, None][r]),
            "rank 0 has 0, rank 1 has 1",
        ),
        (lambda i, r: i.reduce(ONES, root=[0, 0, None, comm.ROOT][r]), "rank 3 has ROOT"),
        (lambda i, r: i.reduce(ONES, root=0), "on the root"),
    ],
)
def test_disagreements_between_groups(call, text):
    ready = threading.Barrier(4)

    def work(c):
        inter = c.intercomm(c.rank // 2)
        ready.wait()
        call(inter, c.rank)

    assert all(text in str(error) for error in errors_of(launch.run_threads, work, 4))


@on_each_transport
def test_an_exception_in_an_operation_reaches_every_rank(run):
    def faulty_operation(left, right):
        raise ZeroDivisionError("no good")

    def work(c):
        c.iallreduce(ONES, comm.Op(faulty_operation if c.rank == 1 else np.add)).wait()

    errors = errors_of(run, work, 3)
    assert [type(error) for error in errors] == [CommError, ZeroDivisionError, CommError]
    assert "rank 1 failed in allreduce with ZeroDivisionError: no good" in str(errors[0])
    for error in errors:
        assert "in faulty_operation" in "".join(traceback.format_exception(error))


def test_a_failure_is_raised_even_if_nobody_waits():
    with pytest.raises(CommError, match="disagree on the length"):
        launch.run_threads(lambda c: c.iallreduce(np.ones(c.rank)), 2)


@on_each_transport
def test_a_rank_that_leaves_early_is_named(run):
    errors = errors_of(run, lambda c: c.rank == 1 or c.barrier(), 3)
    assert errors[1] is None
    assert all("rank 1 finished without taking part in barrier" in str(errors[r]) for r in (0, 2))


@on_each_transport
def test_messages_outlive_their_sender_but_a_receive_does_not_wait_for_the_departed(run):
    def work(c):
        if c.rank:
            return c.isend(np.full(500_000, c.rank), 0) and None
        received = sorted(c.recv().array[-1] for _ in range(2))
        with pytest.raises(CommError, match="has left"):
            c.recv()
        return received

    assert run(work, 3)[0] == [1, 2]


@on_each_transport
def test_after_an_abort_every_call_fails(run):
    def work(c):
        if c.rank == 0:
            c.abort("out of disk")
        for call in (c.recv, c.barrier, lambda: c.send(1, 0)):
            with pytest.raises(CommError, match="rank 0 aborted the job: out of disk"):
                call()
        return c

    with pytest.raises(CommError, match="closed"):
        run(work, 2)[0].barrier()


def test_sizes_are_checked_against_the_limit():
    def work(c):
        with pytest.raises(CommError, match="1,008 bytes, over the limit of 1,000"):
            c.allreduce(np.ones(126))
        with pytest.raises(CommError, match="1,600 bytes, over the limit of 1,000"):
            c.allgather(np.ones(100))

    over_tcp(work, 2, max_message_bytes=1000)
