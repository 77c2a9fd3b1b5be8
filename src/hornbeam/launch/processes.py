"""Ranks as local processes, connected over loopback TCP."""

import contextlib
import math
import pickle
import sys
import time
from collections.abc import Callable, Iterable
from queue import Empty
from typing import Any, TypeVar

from hornbeam.comm import new_secret
from hornbeam.comm.frames import MAX_MESSAGE_BYTES
from hornbeam.comm.heartbeat import HEARTBEAT_TIMEOUT
from hornbeam.comm.rendezvous import check_limits
from hornbeam.errors import CommError
from hornbeam.launch.job import GRACE_SECONDS, arguments_by_rank, root_cause
from hornbeam.launch.pickling import pickle_job
from hornbeam.launch.rank_process import Inbox, RankProcess
from hornbeam.launch.reports import Report, error_of
from hornbeam.launch.worker import RankConfig

T = TypeVar("T")

_TICK_SECONDS = 0.02


def run(
    fn: Callable[..., T],
    n_workers: int | None = None,
    *,
    shards: Iterable[Any] | None = None,
    heartbeat_timeout: float | None = HEARTBEAT_TIMEOUT,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
) -> list[T]:
    """Run `fn(comm)` in `n_workers` new processes, and return the results by rank.

    With `shards`, rank `r` runs `fn(comm, shards[r])` and is sent no other shard. `fn` may be a
    lambda or a closure. A rank's exception is raised here, with its traceback as the cause; a rank
    that is killed or frozen raises CommError. No process outlives the call.
    """
    check_limits(heartbeat_timeout, max_message_bytes)
    inputs = pickle_job(fn, arguments_by_rank(fn, n_workers, shards))
    options = {"heartbeat_timeout": heartbeat_timeout, "max_message_bytes": max_message_bytes}
    inbox = Inbox()
    with contextlib.ExitStack() as cleanup:
        children = []
        for rank in range(len(inputs)):
            children.append(RankProcess(rank, inbox))
            cleanup.callback(children[-1].kill)
        monitor = _Monitor(children, inbox, heartbeat_timeout or math.inf)
        addresses, secret = monitor.collect_addresses(), new_secret()
        for child in children:
            config = RankConfig(child.rank, addresses, secret, options, sys.argv)
            child.send([pickle.dumps(config), *inputs.pop(0)])
        return monitor.collect_results()


class _Monitor:
    """Follows the ranks. They watch each other too, but the last one standing has no watcher."""

    def __init__(self, children: list[RankProcess], inbox: Inbox, heartbeat_timeout: float) -> None:
        self._children, self._inbox = children, inbox
        self._heartbeat_timeout = heartbeat_timeout
        # The ranks get time to find a frozen one first, so that they end with a clear error.
        self._patience = heartbeat_timeout + GRACE_SECONDS * (len(children) > 1)
        self._addresses: dict[int, Any] = {}
        self._reports: dict[int, Report] = {}
        self._stopped_ticks = [0] * len(children)
        self._lost: dict[int, CommError] = {}
        self._errors: list[BaseException] = []

    def collect_addresses(self) -> list[Any]:
        while len(self._addresses) < len(self._children):
            self._tick(_TICK_SECONDS)
            self._raise_any_failure()
        return [self._addresses[child.rank] for child in self._children]

    def collect_results(self) -> list[Any]:
        while len(self._reports) < len(self._children) and not self._lost and not self._errors:
            self._tick(_TICK_SECONDS)
        # A rank that ends by itself runs its exit handlers, and removes its temporary files.
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline and any(
            c.ending() is None and not c.is_stopped for c in self._children
        ):
            self._tick(_TICK_SECONDS / 10)
        self._tick(0)
        self._raise_any_failure()
        return [
            pickle.loads(self._reports.pop(child.rank).value or b"") for child in self._children
        ]

    def _raise_any_failure(self) -> None:
        if self._lost or self._errors:
            raise root_cause([*self._lost.values(), *self._errors])

    def _tick(self, timeout: float) -> None:
        self._read_inbox(timeout)
        for child in self._children:
            rank = child.rank
            if rank in self._reports or rank in self._lost:
                continue
            if ending := child.ending():
                child.drain()
                self._read_inbox(0)
                if rank not in self._reports:
                    self._lost[rank] = CommError(f"rank {rank} {ending}")
            self._stopped_ticks[rank] = self._stopped_ticks[rank] + 1 if child.is_stopped else 0
            if timeout == _TICK_SECONDS and self._stopped_ticks[rank] * timeout > self._patience:
                self._lost[rank] = CommError(
                    f"rank {rank} is frozen: no heartbeat for {self._heartbeat_timeout:g} s "
                    "(heartbeat_timeout)"
                )

    def _read_inbox(self, timeout: float) -> None:
        with contextlib.suppress(Empty):
            while True:
                rank, said = self._inbox.get(timeout=timeout)
                timeout = 0
                if not isinstance(said, Report):
                    self._addresses[rank] = said
                    continue
                self._reports[rank] = said
                if said.traceback is not None:
                    self._errors.append(error_of(said, rank))
