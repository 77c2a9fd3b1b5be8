"""The one thread pool. The caller always takes part, so work never waits for a free thread."""

import os
import queue
import threading
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from hornbeam.runtime import log
from hornbeam.runtime.cores import usable_cores

_Result = TypeVar("_Result")

MAX_THREADS = 1024
# Changes whenever there are tasks for the pool, for which idle workers of teams then come back.
demand = np.zeros(1, np.int64)


class _Pool:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.lock = threading.Lock()
        self.size = 0
        self.has_warned = False

    def grow_to(self, size: int) -> None:
        with self.lock:
            try:
                while self.size < size:
                    threading.Thread(target=self._serve, name="hornbeam", daemon=True).start()
                    self.size += 1
            except RuntimeError as error:
                if not self.has_warned:
                    self.has_warned = True
                    log.warning(
                        f"Going on with {self.size + 1} of {size + 1} threads, as the system "
                        f"allows no more ({error}). The results are the same."
                    )

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_pool = _Pool()


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def thread_count(requested: int | None = None) -> int:
    """`requested` if positive, else OMP_NUM_THREADS as LightGBM's users expect, else every core."""
    if requested is None or requested <= 0:
        setting = os.environ.get("OMP_NUM_THREADS", "")
        requested = (int(setting) if setting.isdecimal() else 0) or usable_cores()
    return min(requested, MAX_THREADS)


def reserve(helpers: int) -> None:
    """See that the pool has at least this many threads, or as many as the system allows."""
    if _pool.size < helpers:
        _pool.grow_to(helpers)


def offer(job: Callable[[], object]) -> bool:
    """Have a pool thread call `job` when one is free; False if there are none. It must not raise.

    That may be never, so the caller must be able to do the work alone.
    """
    if _pool.size:
        _pool.jobs.put(job)
    return _pool.size > 0


def run_tasks(task: Callable[[int], _Result], count: int, threads: int) -> list[_Result]:
    """`[task(i) for i in range(count)]` on up to `threads` threads.

    After an error or Ctrl-C no further task starts. The lowest failed task's error is raised once
    the running ones have ended.
    """
    if threads <= 1 or count <= 1:
        return [task(index) for index in range(count)]
    pending = iter(range(count))
    results: dict[int, _Result] = {}
    failures: dict[int, BaseException] = {}
    running: list[threading.Lock] = []

    def work() -> None:
        for index in pending:
            if failures:
                return
            try:
                results[index] = task(index)
            except BaseException as error:
                failures[index] = error

    def assist() -> None:
        with (busy := threading.Lock()):
            running.append(busy)
            work()

    helpers = min(threads, count) - 1
    reserve(helpers)
    demand[0] += 1
    for _ in range(helpers):
        offer(assist)
    try:
        work()
    except BaseException as error:
        failures[-1] = error
    for busy in running:
        with busy:
            pass
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(count)]


def run_ranges(
    task: Callable[[int, int], _Result], size: int, threads: int, grain: int = 1 << 15
) -> list[_Result]:
    """Call `task(start, stop)` over `range(size)`, in pieces of about `grain` or more.

    The pieces depend on `threads`, so what is made of the results must not depend on the pieces.
    """
    if size < 2 * grain:
        return [task(0, size)]
    # A few pieces a thread even out slow cores; the cap on their length keeps Ctrl-C prompt.
    pieces = max(1, min(size // grain, 2 * threads if threads > 1 else 1), size // (64 * grain))
    return run_tasks(lambda i: task(size * i // pieces, size * (i + 1) // pieces), pieces, threads)
