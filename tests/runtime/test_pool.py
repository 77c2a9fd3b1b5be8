import threading

import pytest

from hornbeam.errors import HornbeamWarning
from hornbeam.runtime import pool


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_come_in_task_order(threads):
    assert pool.run_tasks(lambda i: i * i, 50, threads) == [i * i for i in range(50)]


def test_tasks_run_side_by_side():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(pool.run_tasks(lambda _: meeting.wait(), 3, 3)) == [0, 1, 2]


def test_the_lowest_failure_is_raised():
    def task(i):
        if i >= 7:
            raise ValueError(i)

    with pytest.raises(ValueError, match=r"^7$"):
        pool.run_tasks(task, 100, 4)


def test_nested_use_does_not_deadlock():
    assert pool.run_tasks(lambda i: sum(pool.run_tasks(lambda j: j, 4, 3)), 6, 3) == [6] * 6


@pytest.mark.parametrize("size", [0, 1, 99, 100_000])
def test_ranges_cover_everything_once(size):
    ranges = pool.run_ranges(range, size, 3, grain=10)
    assert [i for piece in ranges for i in piece] == list(range(size))


@pytest.mark.parametrize("allowed", [0, 1])
def test_work_goes_on_with_the_threads_that_can_start(monkeypatch, allowed):
    start, started = threading.Thread.start, []

    def limited(thread):
        if len(started) == allowed:
            raise RuntimeError("can't start new thread")
        started.append(start(thread))

    monkeypatch.setattr(pool, "_pool", pool._Pool())
    monkeypatch.setattr(threading.Thread, "start", limited)
    with pytest.warns(HornbeamWarning, match=f"with {allowed + 1} of 4 threads") as warned:
        for _ in range(2):
            assert pool.run_tasks(lambda i: i, 9, 4) == [*range(9)]
    assert len(warned) == 1
