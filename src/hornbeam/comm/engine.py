"""Who drives the transport, and when.

A thread that waits for a call drives the transport itself, because handing over to another thread
costs more than a small message does. A background thread takes over while nobody waits, so calls
advance while the caller computes. One thread at a time sleeps in the transport; others that wait
meanwhile are woken by it.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from hornbeam.comm.heartbeat import Heartbeat
from hornbeam.comm.router import Router
from hornbeam.comm.tasks import ReceiveTask, Task
from hornbeam.comm.transports.protocol import Transport
from hornbeam.errors import CommError, ParameterError

T = TypeVar("T", covariant=True)

_TICK_SECONDS = 0.05
_SHORTEST_PAUSE = 20e-6
_FAREWELL_SECONDS = 1.0  # how long a failed rank stays to pass on the reason

# Waking the background thread for a small call would double the call's cost. So for a while after
# a non-blocking call it looks for work often, and needs no waking.
_ALERT_SECONDS, _ALERT_NAP = 0.25, 1e-3


class WaitTimeoutError(CommError, TimeoutError):
    """A wait ran out of time. The request is still in flight, and can be waited for again."""


class Engine:
    """One rank's end of a job, shared by all the job's communicators."""

    def __init__(
        self,
        rank: int,
        size: int,
        transport: Transport,
        limit: int,
        heartbeat: Heartbeat | None = None,
        local_rank: int | None = None,
    ) -> None:
        self.local_rank = rank if local_rank is None else local_rank
        self.router = Router(rank, size, transport, limit)
        self._transport = transport
        self._heartbeat = heartbeat
        self._lock = threading.RLock()
        self._turn_ended = threading.Condition(self._lock)
        self._is_polling = False
        self._is_closing = False
        self._is_closed = False
        self._waiters = 0
        self._alert_until = 0.0
        self._work_arrived = threading.Event()
        self._process = os.getpid()
        self._thread = None
        if size > 1:
            self._thread = threading.Thread(target=self._serve, name="hornbeam-comm", daemon=True)
            self._thread.start()

    def run(self, task: Task) -> None:
        """Start a call and wait for it."""
        with self._lock:
            self._start(task)
            self._wait(task, None)

    def submit(self, task: Task) -> None:
        """Start a call and leave it to the background thread."""
        with self._lock:
            self._start(task)
            if self.router.pending:
                now = time.monotonic()
                if now + _TICK_SECONDS > self._alert_until:
                    self._work_arrived.set()
                self._alert_until = now + _ALERT_SECONDS

    def _start(self, task: Task) -> None:
        if self._is_closing:
            raise CommError("this communicator is closed")
        self._refuse_reentry()
        if self._thread and os.getpid() != self._process:
            raise CommError("a communicator cannot be used in a forked child of its rank")
        try:
            self.router.start(task)
        except BaseException as error:
            self._fail(error)
            raise
        if self._is_polling:
            self._transport.interrupt()

    def _refuse_reentry(self) -> None:
        if self.router.is_in_program:
            raise ParameterError("an operation cannot use the communicator that it runs on")

    def wait(self, task: Task, timeout: float | None) -> None:
        """Return when the call has succeeded."""
        with self._lock:
            self._wait(task, timeout)

    def _wait(self, task: Task, timeout: float | None) -> None:
        if not task.is_done and not self._drive(lambda: task.is_done, timeout):
            awaited = ", ".join(f"rank {peer}" for peer in task.awaited()) or "data to leave"
            raise WaitTimeoutError(f"{task} is still waiting for {awaited} after {timeout} s")
        if task.error is not None:
            if self.router.failure is not None:
                self.router.unreported = None
            raise task.error

    def test(self, task: Task) -> bool:
        # The lock may be held through a slow operation, and a test must not wait for that.
        if not task.is_done and self._lock.acquire(timeout=_ALERT_NAP):
            try:
                self._drive(lambda: task.is_done, 0)
            finally:
                self._lock.release()
        if task.error is not None:
            self.wait(task, None)
        return task.is_done

    def receive(self, task: ReceiveTask, timeout: float | None) -> None:
        """Like `run`, but a receive that is given up on must not swallow a later message."""
        with self._lock:
            self._start(task)
            try:
                if not task.is_done and timeout is None and task.group.size == 1:
                    raise CommError(f"{task} would wait for ever: there is no other rank")
                self._wait(task, timeout)
            finally:
                self.router.withdraw(task, "given up")

    def _drive(self, is_over: Callable[[], bool], timeout: float | None) -> bool:
        self._refuse_reentry()
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        pause = _TICK_SECONDS if timeout is None else min(max(timeout, 0), _TICK_SECONDS)
        self._waiters += 1
        try:
            while not is_over():
                if not self._is_polling:
                    self._turn(pause, eager=True)
                else:  # even a test pauses, or a loop of them would keep the GIL from the poller
                    self._turn_ended.wait(pause or _SHORTEST_PAUSE)
                if timeout is not None:
                    pause = min(deadline - time.monotonic(), _TICK_SECONDS)
                    if pause <= 0:
                        return is_over()
            return True
        finally:
            self._waiters -= 1

    def _turn(self, timeout: float, eager: bool) -> bool:
        """Sleep in the transport, with the lock released, and then move what can be moved."""
        self._is_polling = True
        self._lock.release()
        try:
            hint = self._transport.wait(timeout, eager)
        finally:
            self._lock.acquire()
            self._is_polling = False
        try:
            return self._transport.advance(hint, self.router)
        except BaseException as error:
            self._fail(error)  # a frame may be half handled, so the job cannot go on
            if not isinstance(error, Exception):
                raise
            return False
        finally:
            if self._waiters > eager:
                self._turn_ended.notify_all()

    def _serve(self) -> None:
        next_tick = 0.0
        while True:
            with self._lock:
                if self._is_closed:
                    return
                now = time.monotonic()
                if now >= next_tick:
                    next_tick = now + _TICK_SECONDS
                    self._tick()
                if not self._waiters:
                    is_busy = bool(self.router.pending)
                    if self._turn(_TICK_SECONDS if is_busy else 0, eager=False):
                        self._alert_until = now + _ALERT_SECONDS  # more may be on its way
                        continue
                    if is_busy:
                        continue
            if self._work_arrived.wait(_ALERT_NAP if now < self._alert_until else _TICK_SECONDS):
                self._work_arrived.clear()

    def _tick(self) -> None:
        self.router.probe_slow_calls()
        if self._heartbeat and (reason := self._heartbeat.check(self.router.departed)):
            self.router.give_up_on(self._heartbeat.peer, reason)

    def _fail(self, error: BaseException) -> None:
        is_explained = isinstance(error, CommError) and "rank" in str(error)
        self.router.fail(str(error) if is_explained else self.router.describe(error))

    def abort(self, cause: BaseException | str) -> None:
        with self._lock:
            if self._is_closed:
                return
            if isinstance(cause, str):
                self.router.fail(f"rank {self.router.rank} aborted the job: {cause}")
            else:
                self._fail(cause)
            self.router.unreported = None
            self._transport.interrupt()

    def close(self) -> None:
        """Finish the calls in flight, then stay until every rank has finished too.

        Staying keeps the heartbeat's ring whole, and a socket closed early could lose data.
        """
        router = self.router
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._is_closing:
                return
            self._is_closing = True

            def is_quiet() -> bool:
                everyone_left = len(router.departed) == router.size - 1
                return everyone_left and (bool(router.lost) or self._transport.is_flushed())

            try:
                for task in list(router.pending):
                    if isinstance(task, ReceiveTask):
                        router.withdraw(task, "this communicator is closed")
                self._drive(lambda: not router.pending, None)
                router.sign_off()
                self._drive(lambda: is_quiet() or router.failure is not None, None)
                self._drive(is_quiet, _FAREWELL_SECONDS)
            finally:
                self._is_closed = True
                self._transport.interrupt()
                self._work_arrived.set()
                while self._is_polling:
                    self._turn_ended.wait(_ALERT_NAP)
                self._transport.close(orderly=is_quiet() and not router.lost)
                if self._heartbeat:
                    self._heartbeat.close()
        if self._thread:
            self._thread.join()
        if router.unreported is not None:
            raise router.unreported


class Request(Generic[T]):
    """A call in flight. It advances by itself, and may be waited for from any thread."""

    def __init__(self, engine: Engine, task: Task) -> None:
        self._engine = engine
        self._task = task

    def __repr__(self) -> str:
        return f"<Request for {self._task}, {'done' if self._task.is_done else 'in flight'}>"

    def wait(self, timeout: float | None = None) -> T:
        """The call's result, or its error. Raises WaitTimeoutError after `timeout` seconds."""
        self._engine.wait(self._task, timeout)
        result: T = self._task.result
        return result

    def test(self) -> bool:
        """Whether the result is ready. Raises the call's error if it has failed."""
        return self._engine.test(self._task)
