import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hornbeam.runtime import team
from hornbeam.runtime.intrinsics import atomic_add
from hornbeam.runtime.jobs import empty_job
from hornbeam.runtime.kernel import kernel
from hornbeam.runtime.pool import run_tasks
from hornbeam.runtime.team import share, sharing, span_of, team_kernel, wait_for_zero


@team_kernel
def add_to_span(part, values, threads_seen, amount):
    start, stop = span_of(part, len(values))
    for i in range(start, stop):
        values[i] += amount
    threads_seen[part.number] = part.thread


@team_kernel
def meet(part, own_team, absent, failing_thread):
    """No part ends before all have begun, so each needs a thread."""
    atomic_add(absent, 0, -1)
    wait_for_zero(absent, 0, own_team)
    if part.thread == failing_thread:
        raise IndexError("from a part")


@team_kernel
def wait_for_a_failed_part(part, own_team, never):
    if part.number == 0:
        raise IndexError("from a part")
    wait_for_zero(never, 0, own_team)


def hold_meeting(threads, failing_thread=-1):
    absent = np.array([threads])
    stop = threading.Event()
    given = team.muster(threads), absent, failing_thread
    call = sharing(meet, given, ())
    # If a worker never comes, the test must fail and not hang.
    watchdog = threading.Thread(target=lambda: stop.wait(60) or absent.fill(0))
    watchdog.start()
    try:
        call(threads, threads)
        assert watchdog.is_alive() and absent[0] == 0
    finally:
        stop.set()
        watchdog.join()


def add_many_times(seed):
    random, values = np.random.default_rng(seed), np.zeros(1001, np.int64)
    for amount in range(300):
        threads, count = int(random.integers(1, 5)), int(random.integers(1, 12))
        seen = np.full(count, -1)
        share(add_to_span, threads, count, values, seen, amount, calls=1 + amount % 4)
        assert 0 <= seen.min() <= seen.max() < threads
    return set(values.tolist())


def test_every_part_is_done_once_by_a_thread_that_the_call_allows():
    assert add_many_times(0) == {sum(range(300))}


def test_callers_on_several_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(add_many_times, range(3))) == [{sum(range(300))}] * 3


def test_workers_take_part_and_come_back_after_leaving():
    for pause in (0, 0, 0.1):
        time.sleep(pause)
        hold_meeting(3)


@pytest.mark.parametrize("failing_thread", [0, 1])
def test_a_failure_reaches_the_caller_and_the_team_works_on(failing_thread):
    with pytest.raises(IndexError, match="from a part"):
        hold_meeting(2, failing_thread)
    hold_meeting(2)


@pytest.mark.parametrize("threads", [1, 3])
def test_no_part_waits_for_one_that_has_failed(threads):
    with pytest.raises(IndexError, match="from a part"):
        share(wait_for_a_failed_part, threads, 5, team.muster(1), np.ones(1, np.int64))


def test_no_worker_is_lost_to_ctrl_c(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    def interrupted_and_then_not():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("hornbeam.runtime.pool.offer", interrupt)
            team.muster(2)
        hold_meeting(2)

    with ThreadPoolExecutor(1) as new_caller:
        new_caller.submit(interrupted_and_then_not).result()


def test_the_pool_gets_its_threads_back():
    hold_meeting(2)
    barrier = threading.Barrier(2, timeout=60)
    assert sorted(run_tasks(lambda _: barrier.wait(), 2, 2)) == [0, 1]


def test_a_written_job_runs_again_and_again():
    @kernel
    def run_twice(own_team, job):
        for _ in range(2):
            team.run_job(own_team, job, 2, (0, 4, 4))

    job, values, seen = empty_job(), np.zeros(9, np.int64), np.zeros(4, np.int64)
    team.write(add_to_span, job, (values, seen, 7))
    assert not values.any()
    run_twice(team.muster(2), job)
    assert values.tolist() == [14] * 9


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_workers_of_its_own():
    hold_meeting(2)
    team.muster(2)
    child = multiprocessing.get_context("fork").Process(target=hold_meeting, args=(2,))
    child.start()
    child.join()
    assert child.exitcode == 0
