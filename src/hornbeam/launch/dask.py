"""Ranks as tasks on the workers of a Dask cluster, one rank a worker."""

import contextlib
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from hornbeam.comm import new_secret
from hornbeam.comm.frames import MAX_MESSAGE_BYTES
from hornbeam.comm.group import whole_number
from hornbeam.comm.heartbeat import HEARTBEAT_TIMEOUT
from hornbeam.comm.rendezvous import check_limits
from hornbeam.errors import CommError, ParameterError
from hornbeam.launch.dask_task import POLL_SECONDS, Attempt, rank_task
from hornbeam.launch.job import GRACE_SECONDS, MAX_WORKERS, arguments_by_rank, root_cause
from hornbeam.launch.pickling import pickle_job
from hornbeam.launch.reports import error_of, results_of
from hornbeam.runtime import log

T = TypeVar("T")

STALLED_SECONDS = 30.0
"""After a loss, how long the cluster may stand idle with parts missing, while workers restart."""
_PRIORITY = 1000  # a rank that has started holds its thread idle until the last one has

Placement = dict[str, list[int]]  # the workers in rank order, each with its parts' positions


class _WorkerLost(CommError):
    pass


def run_dask(
    fn: Callable[..., T],
    parts: Iterable[Any],
    n_workers: int | None = None,
    *,
    client: Any = None,
    replicate: bool = False,
    retries: int = 2,
    start_timeout: float = 300.0,
    host: str | None = None,
    advertise: str | None = None,
    heartbeat_timeout: float | None = HEARTBEAT_TIMEOUT,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
) -> list[T]:
    """Run `fn(comm, shard)` on a Dask cluster, and return the results by rank.

    `parts` are delayed values or futures. A shard is a dict from positions in `parts`, in order, to
    values. By default each worker that holds a part is a rank, and no part moves. With `n_workers`,
    the parts are dealt to so many workers in consecutive runs. `replicate` gives each rank all.

    A rank's exception is raised here. If a worker is lost, `fn` starts again on the others.
    """
    check_limits(heartbeat_timeout, max_message_bytes)
    retries = whole_number("retries", retries, 0, 1000)
    [[function, _]] = pickle_job(fn, arguments_by_rank(fn, 1, None))
    options = {"heartbeat_timeout": heartbeat_timeout, "max_message_bytes": max_message_bytes}
    client = find_client(client)
    if not (parts := list(parts)):
        raise ParameterError("parts is empty. Give at least one delayed value or future.")
    losses: list[_WorkerLost] = []
    with _computed(client, parts) as futures:
        while True:
            holders = _await_parts(client, futures, losses[-1] if losses else None, start_timeout)
            if n_workers is None:
                placement = _in_place(holders)
            else:
                placement = _in_runs(holders, n_workers, _enough_workers(client, n_workers, losses))
            if replicate:
                placement = {worker: [*range(len(futures))] for worker in placement}
            name = uuid.uuid4().hex
            attempt = Attempt(
                name, [*placement], function, new_secret(), start_timeout, host, advertise, options
            )
            try:
                with _reserved(client, attempt.workers):
                    return _submit(client, attempt, placement, futures)
            except _WorkerLost as loss:
                losses.append(loss)
                if len(losses) > retries:
                    raise CommError(f"{loss}, on attempt {len(losses)} of {retries + 1}") from None
                log.warning(f"Starting the job again, because {loss}.")


def find_client(client: Any) -> Any:
    from distributed import Client, default_client

    try:
        client = default_client() if client is None else client
    except ValueError:
        raise ParameterError(
            "There is no Dask client. Create a distributed.Client, or pass one as client=."
        ) from None
    if not isinstance(client, Client) or client.asynchronous:
        raise ParameterError(f"client must be a synchronous distributed.Client, not {client!r}.")
    return client


@contextlib.contextmanager
def _computed(client: Any, parts: list[Any]) -> Iterator[list[Any]]:
    """Left to the garbage collector, the parts would go on filling the workers' memory.

    Their tasks would also clash with those of the next computation, if Dask fuses that one's.
    """
    import dask
    from distributed import Future

    # Older Dask makes a delayed future a further task, which would wait for a busy worker.
    delayed = [dask.delayed(part) for part in parts if not isinstance(part, Future)]
    futures = client.compute(delayed, optimize_graph=False) if delayed else []
    try:
        made = iter(futures)
        yield [part if isinstance(part, Future) else next(made) for part in parts]
    finally:
        for future in futures:
            future.release()


def _await_parts(
    client: Any, futures: list[Any], loss: CommError | None, start_timeout: float
) -> list[list[str]]:
    """The workers that hold each part, once all are computed."""
    last_busy, patience = time.monotonic(), STALLED_SECONDS if loss else start_timeout
    preface = f"{loss}, and " if loss else ""
    while True:
        _wait(futures)
        for position, future in enumerate(futures):
            if future.status == "error":
                future.result()
            if future.status == "cancelled":
                raise CommError(
                    f"{preface}part {position} of the data is gone and "
                    "cannot be computed again. Scattered data is lost with its worker."
                )
        if all(future.done() for future in futures):
            who_has = client.who_has(futures)
            if all(holders := [sorted(who_has.get(future.key, ())) for future in futures]):
                return holders
            time.sleep(POLL_SECONDS)
        if any(client.processing().values()):
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy > patience:
            raise CommError(
                f"{preface}no worker can compute the data: the cluster has stood idle for "
                f"{patience:g} s. It has no workers, or the data is bound to one that is gone."
            )


def _wait(futures: list[Any], return_when: str = "ALL_COMPLETED") -> None:
    from distributed import wait

    with contextlib.suppress(TimeoutError, CancelledError):
        wait(futures, POLL_SECONDS, return_when)


def _in_place(holders: list[list[str]]) -> Placement:
    placement: Placement = {}
    for position, workers in enumerate(holders):
        least_loaded = min(workers, key=lambda worker: len(placement.get(worker, ())))
        placement.setdefault(least_loaded, []).append(position)
    return placement


def _in_runs(holders: list[list[str]], size: int, workers: list[str]) -> Placement:
    placement: Placement = {}
    for rank in range(size):
        run = range(rank * len(holders) // size, (rank + 1) * len(holders) // size)
        held = Counter(worker for position in run for worker in holders[position])
        placement[max((w for w in workers if w not in placement), key=held.__getitem__)] = [*run]
    return placement


def _enough_workers(client: Any, n_workers: int, losses: list[_WorkerLost]) -> list[str]:
    size = whole_number("n_workers", n_workers, 1, MAX_WORKERS)
    if losses:
        with contextlib.suppress(TimeoutError):
            client.wait_for_workers(size, STALLED_SECONDS)
    if len(workers := sorted(client.nthreads())) < size:
        raise ParameterError(
            f"n_workers is {size}, but the Dask cluster has {len(workers)} workers"
            f"{f' since {losses[-1]}' if losses else ''}. Ask for fewer, or add workers."
        )
    return workers


@contextlib.contextmanager
def _reserved(client: Any, workers: list[str]) -> Iterator[None]:
    """Jobs take turns on a worker, or each might hold a thread that the other waits for.

    Locks are taken in one order. Unlike a MultiLock, they expire if their client dies.
    """
    from distributed import Lock

    with contextlib.ExitStack() as held:
        for worker in sorted(workers):
            lock = Lock(f"hornbeam-{worker}", scheduler_rpc=client.scheduler, loop=client.loop)
            if renewal := getattr(lock, "refresh_callback", None):  # absent if leases never expire
                held.callback(client.loop.add_callback, renewal.stop)
            lock.acquire()
            held.callback(lock.release)
        yield


def _submit(client: Any, attempt: Attempt, placement: Placement, parts: list[Any]) -> list[Any]:
    # Bound strictly to their workers, so that none is stolen. The price is to watch for losses.
    ranks = [
        client.submit(
            rank_task, attempt, rank, positions, *(parts[position] for position in positions),
            key=attempt.key(rank), workers=[worker], priority=_PRIORITY,
        )
        for rank, (worker, positions) in enumerate(placement.items())
    ]  # fmt: skip
    try:
        return _monitor(client, attempt, ranks)
    finally:
        client.cancel(ranks)


def _monitor(client: Any, attempt: Attempt, ranks: list[Any]) -> list[Any]:
    reports: dict[int, Any] = {}
    errors: dict[int, BaseException] = {}
    deadline = reports_due = float("inf")
    while True:
        waiting = {r: each for r, each in enumerate(ranks) if r not in reports and r not in errors}
        if waiting:
            _wait([*waiting.values()], "FIRST_COMPLETED")
        else:
            time.sleep(POLL_SECONDS)
        for rank, future in waiting.items():
            if future.status == "cancelled":
                errors[rank] = CommError(f"rank {rank} or its data was cancelled")
            elif future.status == "error":
                errors[rank] = future.exception()
            elif future.status == "finished":
                report = future.result()
                if report.traceback:
                    errors[rank] = error_of(report, rank)
                else:
                    reports[rank] = report
        if len(reports) == len(ranks):
            return results_of([reports[rank] for rank in range(len(ranks))])
        # A rank reports only once all have left the job, and then no heartbeat watches the rest.
        if reports and (patience := attempt.options["heartbeat_timeout"]):
            reports_due = min(reports_due, time.monotonic() + patience)
            if time.monotonic() > reports_due and not errors:
                late = min(set(range(len(ranks))) - set(reports))
                raise CommError(
                    f"rank {late} is frozen or cut off: it finished, but its worker has not "
                    f"reported for {patience:g} s (heartbeat_timeout)"
                )
        present = client.nthreads()
        for rank, worker in enumerate(attempt.workers):
            if worker not in present and rank not in reports:
                raise _WorkerLost(f"the Dask worker {worker} (rank {rank}) died or was retired")
        if errors:
            # A CommError may only be the echo of a cause that is still on its way.
            cause = root_cause([*errors.values()])
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
            if not isinstance(cause, CommError) or time.monotonic() > deadline:
                raise cause
