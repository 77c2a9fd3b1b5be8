"""Starting ranks."""

import threading
from collections.abc import Callable
from typing import Any

from hornbeam.comm import Communicator

__all__ = ["run_threads"]


def run_threads(fn: Callable[..., Any], n_workers: int, *, shards: Any = None) -> list[Any]:
    slots: list[Any] = [None] * n_workers
    results: list[Any] = [None] * n_workers
    errors: list[BaseException] = []
    gate = threading.Barrier(n_workers)

    def main(rank: int) -> None:
        try:
            extra = () if shards is None else (shards[rank],)
            results[rank] = fn(Communicator(rank, slots, gate), *extra)
        except BaseException as error:
            errors.append(error)
            gate.abort()

    threads = [threading.Thread(target=main, args=(rank,)) for rank in range(n_workers)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return results
