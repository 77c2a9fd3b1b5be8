"""Threads that stay inside a kernel from one batch of a tree to the next.

Waking a Python thread takes longer than most batches do. So helpers wait, without the GIL, on a
board of counters where tasks are posted. They are optional: the caller takes tasks too and waits
only for those that were taken, and a helper that finds nothing to do soon goes back to the pool.
"""

from collections.abc import Callable
from functools import partial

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

# Places on the board; the busy ones have cache lines to themselves.
_TICKET, _POSTED, _FAILED, _UNFINISHED = 0, 1, 2, 16
# The ticket holds the number of untaken tasks in its low bits and the shift above them. A helper
# works one shift only, because it holds the arrays that it was started with.
_SHIFT_BITS = 32
_SPINS_PER_YIELD = 32
_IDLE_SPINS = 2048 * _SPINS_PER_YIELD

# Takes the thread's number, the shift, and how many tasks to post.
Work = Callable[[int, int, int], None]


@inline
def _pause(spins: int) -> None:
    spin_hint()
    if spins % _SPINS_PER_YIELD == 0:
        yield_thread()


@inline
def wait_for_zero(counters: Array, index: int, board: Array) -> bool:
    """Return False instead if another thread has failed, as the wait might then never end."""
    spins = 0
    while atomic_load(counters, index) != 0:
        if atomic_load(board, _FAILED):
            return False
        spins += 1
        _pause(spins)
    return True


@inline
def post(board: Array, count: int) -> None:
    board[_POSTED] = board[_UNFINISHED] = count
    atomic_add(board, _TICKET, count)


@inline
def take(board: Array, thread: int, shift: int) -> int:
    """The number of the next task, or -1 when this thread should leave. Thread 0 is the caller."""
    for spins in range(1, _IDLE_SPINS):
        ticket = atomic_load(board, _TICKET)
        untaken = ticket - (shift << _SHIFT_BITS)
        if ticket >> _SHIFT_BITS != shift:
            break
        if untaken > 0:
            if atomic_replace(board, _TICKET, ticket, ticket - 1):
                return board[_POSTED] - untaken  # type: ignore[no-any-return]
        elif thread == 0:
            wait_for_zero(board, _UNFINISHED, board)
            break
        else:
            _pause(spins)
    return -1


@inline
def finish(board: Array) -> None:
    atomic_add(board, _UNFINISHED, -1)


class Crew:
    def __init__(self, threads: int) -> None:
        self.board = np.zeros(32, np.int64)
        self._threads, self._shift = threads, 0
        self._absent = list(range(1, threads))
        self._error: BaseException | None = None

    def run(self, work: Work, count: int) -> None:
        """Post `count` tasks and see them done. `work` is the same until the next `dismiss`."""
        if self._absent:
            pool.reserve(self._threads - 1)
            for _ in range(len(self._absent)):
                pool.offer(partial(self._help, work, self._absent.pop(), self._shift))
        try:
            work(0, self._shift, count)
        except Exception as error:
            self._fail(error)
        if self._error is not None:
            raise self._error

    def dismiss(self) -> None:
        self._shift = (self._shift + 1) % 2**30
        self.board[_TICKET] = self._shift << _SHIFT_BITS

    def _help(self, work: Work, thread: int, shift: int) -> None:
        try:
            work(thread, shift, 0)
        except Exception as error:
            self._fail(error)
        self._absent.append(thread)

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self.board[_FAILED] = 1
