"""Ranks as threads of this process: quick to start, with nothing pickled."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from hornbeam.comm.communicator import in_process
from hornbeam.errors import CommError
from hornbeam.launch.job import GRACE_SECONDS, arguments_by_rank, as_failure, root_cause

T = TypeVar("T")


def run_threads(
    fn: Callable[..., T], n_workers: int | None = None, *, shards: Iterable[Any] | None = None
) -> list[T]:
    """Like `run`, on threads. After a failure, a rank that is computing stops at its next call."""
    arguments = arguments_by_rank(fn, n_workers, shards)
    communicators = in_process(len(arguments))
    results: list[Any] = [None] * len(arguments)
    errors: list[BaseException] = []

    def main(rank: int) -> None:
        try:
            with communicators[rank] as communicator:
                try:
                    results[rank] = fn(communicator, *arguments[rank])
                except BaseException as error:
                    errors.append(as_failure(error, rank))  # before the others hear of it
                    raise
        except BaseException as error:
            errors.append(as_failure(error, rank))

    threads = [
        threading.Thread(target=main, args=(rank,), name=f"hornbeam-rank-{rank}", daemon=True)
        for rank in range(len(arguments))
    ]
    try:
        for rank, thread in enumerate(threads):
            try:
                thread.start()
            except RuntimeError as error:
                raise CommError(f"rank {rank} cannot start ({error}); use fewer ranks") from error
        for thread in threads:
            while thread.is_alive() and not errors:
                thread.join(0.05)
    except BaseException:
        for communicator in communicators:
            communicator.abort("its launcher was interrupted")
        raise
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise root_cause(errors)
    return results
