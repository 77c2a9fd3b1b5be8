"""Sharing the parts of a kernel among threads that wait, between calls, inside a kernel too.

Waking a Python thread takes longer than most steps of a round do. So each calling thread has a
team: workers from the pool that spin, without the GIL, on an array of atomic counters. They are
optional. The caller takes parts too and waits only for those that were taken, and a worker that
finds nothing to do soon goes back to the pool.
"""

import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, NewType, cast

import numpy as np

from hornbeam.runtime import pool
from hornbeam.runtime.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_replace,
    spin_hint,
    yield_thread,
)
from hornbeam.runtime.jobs import call_job, empty_job, raise_again, write_job
from hornbeam.runtime.kernel import Array, inline, kernel, pinned, subkernel
from hornbeam.runtime.kernel_call import KernelCall, bind, invoke, with_leading
from hornbeam.runtime.memory import aligned_zeros

# Places in a team's array; the busy ones have cache lines to themselves. The head holds the number
# of untaken parts in its low bits, and above them the number of threads that may take one.
_HEAD, _STOP, _TOTAL, _JOB, _ERROR = range(5)
_UNFINISHED = 16
_THREADS, _MUSTERS, _KNOWN_DEMAND = range(32, 35)
# For each thread: whether a worker has been called, and whether one is serving.
_CALLED, _SERVING = 48, 48 + pool.MAX_THREADS
_PART_BITS = 32
_SPINS_PER_YIELD = 32
# A worker leaves after a millisecond or two without work; sooner if the pool has other tasks.
_IDLE_SPINS, _SPINS_IN_DEMAND = 2048 * _SPINS_PER_YIELD, 16 * _SPINS_PER_YIELD
_NO_PARTS = 0, 0, 0
# Scales every `grain` of `threads_for`, so that tests can share out small work.
GRAIN_FACTOR = 1.0

TeamKernel = NewType("TeamKernel", object)


class Part(NamedTuple):
    number: int
    total: int
    thread: int  # below the call's number of threads; no two parts have the same one at once


@inline
def span_of(part: Part, size: int) -> tuple[int, int]:
    """The part's share of `range(size)`."""
    return size * part.number // part.total, size * (part.number + 1) // part.total


@inline
def _pause(spins: int) -> None:
    spin_hint()
    if spins % _SPINS_PER_YIELD == 0:
        yield_thread()


@inline
def wait_for_zero(counters: Array, index: int, team: Array) -> bool:
    """Return False instead if another part has failed, as the wait might then never end."""
    spins = 0
    while atomic_load(counters, index) != 0:
        if atomic_load(team, _ERROR):
            return False
        spins += 1
        _pause(spins)
    return True


@inline
def _take_part(team: Array, thread: int) -> bool:
    """Carry out the next part. Return False if there is none for this thread."""
    head = atomic_load(team, _HEAD)
    untaken = head & (2**_PART_BITS - 1)
    if untaken == 0 or thread >= head >> _PART_BITS:
        return False
    if atomic_replace(team, _HEAD, head, head - 1):
        if not team[_ERROR]:
            error = call_job(team[_JOB], team[_STOP] - untaken, team[_TOTAL], thread)
            if error:
                atomic_replace(team, _ERROR, 0, error)
        atomic_add(team, _UNFINISHED, -1)
    return True


@inline
def run_part(job: Array, number: int, total: int, thread: int) -> None:
    """Carry out one part on the calling thread."""
    raise_again(call_job(np.int64(job.ctypes.data), number, total, thread))


@subkernel
def run_job(team: Array, job: Array, threads: int, parts: tuple[int, int, int]) -> None:
    """Carry out parts, begun in order, on up to `threads` of a team that was just mustered.

    `parts` are the first, the one to stop at, and the total.
    """
    address, (first, stop, total) = np.int64(job.ctypes.data), parts
    if threads == 1 or stop - first <= 1:
        for number in range(first, stop):
            run_part(job, number, total, 0)
        return
    team[_JOB], team[_STOP], team[_TOTAL], team[_UNFINISHED] = address, stop, total, stop - first
    atomic_add(team, _HEAD, (threads << _PART_BITS) + stop - first - team[_HEAD])
    while _take_part(team, 0):
        pass
    spins = 0
    while atomic_load(team, _UNFINISHED):
        spins += 1
        _pause(spins)
    raise_again(atomic_add(team, _ERROR, -team[_ERROR]))


@kernel
def _serve(team: Array, thread: int, demand: Array) -> None:
    if not atomic_replace(team, _SERVING + thread, 0, 1):
        return
    spins, musters = 0, -1
    while True:
        if _take_part(team, thread):
            spins = 0
            continue
        spins += 1
        _pause(spins)
        if spins % _SPINS_IN_DEMAND:
            continue
        wanted = thread < atomic_load(team, _THREADS)
        if wanted and (atomic_load(team, _UNFINISHED) or atomic_load(team, _MUSTERS) != musters):
            spins, musters = 0, team[_MUSTERS]
        elif spins >= _IDLE_SPINS or atomic_load(demand, 0) != team[_KNOWN_DEMAND]:
            break
    atomic_add(team, _SERVING + thread, -1)
    atomic_replace(team, _CALLED + thread, 1, 0)


class _Own(threading.local):
    def __init__(self) -> None:
        self.team = aligned_zeros((_SERVING + pool.MAX_THREADS,))
        self.places = self.team.data  # several times as quick to index
        self.job = empty_job()


_own = _Own()


def _forget_workers() -> None:
    global _own
    _own = _Own()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def _call_worker(team: Array, thread: int, threads: int) -> None:
    serve = with_leading(_serve, (team, thread, pool.demand))
    pool.reserve(threads - 1)
    is_offered = False
    try:
        team[_CALLED + thread] = 1
        is_offered = pool.offer(serve)
    finally:
        if not is_offered:  # else, after Ctrl-C, no worker would be called for it again
            team[_CALLED + thread] = 0


def muster(threads: int) -> Array:
    """The calling thread's team, with workers called up to make it `threads` strong."""
    team, places = _own.team, _own.places
    places[_THREADS], places[_KNOWN_DEMAND] = threads, pool.demand.item()
    places[_MUSTERS] += 1
    for thread in range(1, threads):
        if not places[_CALLED + thread]:
            _call_worker(team, thread, threads)
    return team


def threads_for(size: int, grain: int, threads: int) -> int:
    """As many of `threads` as can each have `grain` of the `size`."""
    return max(1, min(threads, int(size / (grain * GRAIN_FACTOR))))


def team_kernel(function: Callable[..., None]) -> TeamKernel:
    """A kernel for `share` or `write`. `function` takes a `Part`, and then the arguments."""
    piece = inline(function)

    @inline
    def carry_out(arguments: tuple[Any, ...], number: int, count: int, thread: int) -> None:
        piece(Part(number, count, thread), *arguments)

    def run(team: Array, job: Array, threads: int, parts: Any, arguments: Any) -> None:
        write_job(job, carry_out, arguments)
        run_job(team, job, threads, parts)

    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(run, name, getattr(function, name))
    return TeamKernel(kernel(run))


def share(compiled: TeamKernel, threads: int, count: int, *arguments: Any, calls: int = 1) -> None:
    """Carry out `count` parts on up to `threads` threads. Ctrl-C is seen between the `calls`."""
    for call in range(calls):
        parts = count * call // calls, count * (call + 1) // calls, count
        cast(Any, compiled)(muster(threads), _own.job, threads, parts, arguments)


def sharing(
    compiled: TeamKernel, leading: tuple[Any, ...], examples: tuple[Any, ...]
) -> Callable[..., None]:
    """`share` for a `pinned` kernel with leading arguments. The rest must be like `examples`."""
    entry = pinned(cast(Any, compiled), _own.team, _own.job, 1, _NO_PARTS, (*leading, *examples))

    def call(threads: int, count: int, *rest: Any) -> None:
        entry(muster(threads), _own.job, threads, (0, count, count), leading + rest)

    return call


class Loan(NamedTuple):
    """A team kernel with its leading arguments, for another kernel to share out."""

    call: KernelCall
    leading: tuple[Any, ...]


def lend(
    compiled: TeamKernel, threads: int, leading: tuple[Any, ...], examples: tuple[Any, ...]
) -> Loan:
    """`sharing` for `share_loan`, on the calling thread's team and with a part for each thread."""
    fixed = _own.team, empty_job(), threads, (0, threads, threads)
    return Loan(bind(cast(Any, compiled), fixed, ((*leading, *examples),)), leading)


@inline
def share_loan(loan: Loan, rest: tuple[Any, ...]) -> None:
    """`rest` must have exactly the types of the examples. Nothing checks."""
    invoke(loan.call, (loan.leading + rest,))


def write(compiled: TeamKernel, job: Array, arguments: tuple[Any, ...]) -> None:
    """Make a `job` for `run_job`. The caller must keep the `arguments` for as long."""
    given = _own.team, job, 1, _NO_PARTS, arguments
    pinned(cast(Any, compiled), *given)(*given)
