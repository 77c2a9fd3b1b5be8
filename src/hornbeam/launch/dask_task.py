"""The task that is one rank on a Dask worker.

A rank binds only once it has its thread and its parts, and posts its address in the scheduler's
task metadata, which the scheduler forgets with the task. It connects when all have posted.
"""

import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hornbeam.comm import Communicator
from hornbeam.comm.rendezvous import listen
from hornbeam.errors import CommError
from hornbeam.launch.reports import Report, report_of, run_rank

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Attempt:
    """One try at running a function on a set of workers. Each of its ranks gets a copy."""

    name: str
    workers: list[str]
    """The workers' addresses, by rank."""
    function: bytes = field(repr=False)
    secret: bytes = field(repr=False)
    start_timeout: float
    host: str | None
    advertise: str | None
    options: dict[str, Any]

    def key(self, rank: int) -> str:
        return f"hornbeam-{self.name}-{rank}"


def rank_task(attempt: Attempt, rank: int, positions: list[int], *parts: Any) -> Report:
    from distributed import get_worker
    from distributed.comm import get_address_host

    worker = get_worker()

    def is_wanted() -> bool:
        return getattr(worker.state.tasks.get(attempt.key(rank)), "state", None) == "executing"

    try:
        with listen(get_address_host(worker.address), attempt.host, attempt.advertise) as listener:
            addresses = _swap_addresses(attempt, rank, listener.address, is_wanted)
            communicator = listener.connect(rank, addresses, attempt.secret, **attempt.options)
    except CommError as error:
        return report_of(error, rank)
    shard, done = dict(zip(positions, parts, strict=True)), threading.Event()
    threading.Thread(
        target=_watch, args=(communicator, is_wanted, done), name="hornbeam-watch", daemon=True
    ).start()
    try:
        return run_rank(communicator, lambda: pickle.loads(attempt.function)(communicator, shard))
    finally:
        done.set()


def _swap_addresses(
    attempt: Attempt, rank: int, own: Any, is_wanted: Callable[[], bool]
) -> list[Any]:
    from distributed import get_client

    client, start = get_client(), time.monotonic()
    client.set_metadata([attempt.key(0), str(rank)], own)
    while is_wanted():
        posted = client.get_metadata([attempt.key(0)], {})
        absent = [worker for at, worker in enumerate(attempt.workers) if str(at) not in posted]
        if not absent:
            return [posted[str(at)] for at in range(len(attempt.workers))]
        if (waited := time.monotonic() - start) > attempt.start_timeout:
            raise CommError(
                f"the Dask worker {absent[0]} did not start its rank within "
                f"{attempt.start_timeout:g} s: it is busy with other tasks, paused for want of "
                "memory, or frozen"
            )
        time.sleep(min(0.005 + waited / 4, POLL_SECONDS))
    raise CommError("the job was cancelled")


def _watch(communicator: Communicator, is_wanted: Callable[[], bool], done: Any) -> None:
    """Dask cannot stop a task that is running. It only marks it, also when its client is gone."""
    while not done.wait(POLL_SECONDS):
        if not is_wanted():
            return communicator.abort("its Dask task was cancelled")
