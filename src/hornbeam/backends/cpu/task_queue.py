"""A queue of numbered tasks, whose worker threads stay inside a kernel between batches.

Waking a Python thread takes longer than most batches do. So workers spin, without the GIL, on an
array of atomic counters. They are optional: the caller takes tasks too and waits only for those
that were taken, and a worker that finds nothing to do soon goes back to the pool.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from hornbeam.runtime import pool
from hornbeam.runtime.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_replace,
    spin_hint,
    yield_thread,
)
from hornbeam.runtime.kernel import Array, inline

# Places in the control array; the busy ones have cache lines to themselves.
_HEAD, _POSTED, _FAILED, _UNFINISHED = 0, 1, 2, 16
# The head holds the number of untaken tasks in its low bits and a generation above them. A worker
# serves one generation only, because it holds the arrays that it was started with.
_GENERATION_BITS = 32
_SPINS_PER_YIELD = 32
_IDLE_SPINS = 2048 * _SPINS_PER_YIELD

# Takes the thread's number and the generation.
Worker = Callable[[int, int], object]
_Result = TypeVar("_Result")


@inline
def _pause(spins: int) -> None:
    spin_hint()
    if spins % _SPINS_PER_YIELD == 0:
        yield_thread()


@inline
def has_failed(control: Array) -> bool:
    return bool(atomic_load(control, _FAILED))


@inline
def wait_for_zero(counters: Array, index: int, control: Array) -> bool:
    """Return False instead if another thread has failed, as the wait might then never end."""
    spins = 0
    while atomic_load(counters, index) != 0:
        if has_failed(control):
            return False
        spins += 1
        _pause(spins)
    return True


@inline
def post(control: Array, count: int) -> int:
    """Post `count` tasks, and return their generation."""
    control[_POSTED] = control[_UNFINISHED] = count
    return atomic_add(control, _HEAD, count) >> _GENERATION_BITS  # type: ignore[no-any-return]


@inline
def take(control: Array, thread: int, generation: int) -> int:
    """The number of the next task, or -1 when this thread should leave. Thread 0 is the caller."""
    for spins in range(1, _IDLE_SPINS):
        head = atomic_load(control, _HEAD)
        untaken = head - (generation << _GENERATION_BITS)
        if head >> _GENERATION_BITS != generation:
            break
        if untaken > 0:
            if atomic_replace(control, _HEAD, head, head - 1):
                return control[_POSTED] - untaken  # type: ignore[no-any-return]
        elif thread == 0:
            wait_for_zero(control, _UNFINISHED, control)
            break
        else:
            _pause(spins)
    return -1


@inline
def finish(control: Array) -> None:
    atomic_add(control, _UNFINISHED, -1)


class TaskQueue:
    def __init__(self, threads: int) -> None:
        self.control = np.zeros(32, np.int64)
        self._threads, self._generation = threads, 0
        self._idle = list(range(1, threads))
        self._error: BaseException | None = None

    def run(self, caller: Callable[[], _Result], worker: Worker) -> _Result:
        """Call `caller`, which posts tasks. `worker` is the same until `release_workers`."""
        if self._error is not None:
            raise self._error
        if self._idle:
            pool.reserve(self._threads - 1)
            for _ in range(len(self._idle)):
                pool.offer(partial(self._serve, worker, self._idle.pop(), self._generation))
        try:
            result = caller()
        except Exception as error:
            self._fail(error)
        if self._error is not None:
            raise self._error
        return result

    def release_workers(self) -> None:
        if self._threads == 1:
            return
        self._generation = (self._generation + 1) % 2**30
        self.control[_HEAD] = self._generation << _GENERATION_BITS

    def _serve(self, worker: Worker, thread: int, generation: int) -> None:
        try:
            worker(thread, generation)
        except Exception as error:
            self._fail(error)
        self._idle.append(thread)

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self.control[_FAILED] = 1
