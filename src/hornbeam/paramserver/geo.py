"""`geo` mode: a worker takes steps on its own copies of rows, and now and then sends the change.

Only the rows used since the last exchange are copied, and each exchange drops them all.
"""

import collections
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from hornbeam.paramserver.remote import RemoteTable
from hornbeam.paramserver.table import PendingRows, add_rows, checked_deltas, checked_ids
from hornbeam.runtime.kernel import Array

# weigh(changed, pulled, ids, steps) turns `changed`, in place, into the deltas to send.
Weigh: TypeAlias = Callable[[Array, Array, Array, int], object]


def _difference(changed: Array, pulled: Array, ids: Array, steps: int) -> None:
    changed -= pulled


class GeoTable:
    """A write-back cache of a `RemoteTable`, emptied at every `period`-th flush."""

    def __init__(self, remote: RemoteTable, period: int, weigh: Weigh | None) -> None:
        self.traffic = remote.traffic
        self._remote, self._period, self._weigh = remote, period, weigh or _difference
        self._lock = threading.Lock()
        self._slot = np.full(remote.shape[0], -1, np.int64)
        self._rows = np.empty((0, remote.shape[1]), np.float32)
        self._used = self._steps = 0
        # Ids in the order of their slots, with the rows as the servers gave them.
        self._arriving: collections.deque[tuple[Array, PendingRows]] = collections.deque()
        self._arrived: list[tuple[Array, Array]] = []
        self._filled = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self._remote.shape

    def pull(self, ids: Any) -> Array:
        return self.ipull(ids)()

    def ipull(self, ids: Any) -> PendingRows:
        with self._lock:
            slots = self._request(checked_ids(ids, self.shape[0]))

        def wait() -> Array:
            with self._lock:
                self._receive(slots)
                return self._rows.take(slots, axis=0)

        return wait

    def push(self, ids: Any, deltas: Any, order: int = 0) -> None:
        ids = checked_ids(ids, self.shape[0])
        deltas = checked_deltas(deltas, len(ids), self.shape[1])
        with self._lock:
            slots = self._request(ids)
            self._receive(slots)
            add_rows(self._rows, slots, deltas, 0, len(self._rows))

    def flush(self) -> None:
        self._steps += 1
        if self._steps == self._period:
            self._exchange()

    def checkpoint(self, step: int) -> None:
        self._exchange()
        self._remote.checkpoint(step)

    def close(self) -> None:
        self._exchange()
        self._remote.close()

    def _request(self, ids: Array) -> Array:
        missing = np.unique(ids[self._slot[ids] < 0])
        if len(missing):
            self._slot[missing] = np.arange(self._used, self._used + len(missing))
            self._used += len(missing)
            self._arriving.append((missing, self._remote.ipull(missing)))
        return np.asarray(self._slot[ids])

    def _receive(self, slots: Array) -> None:
        while self._filled <= slots.max(initial=-1):
            ids, pending = self._arriving.popleft()
            if self._used > len(self._rows):
                grown = np.empty((min(2 * self._used, self.shape[0]), self.shape[1]), np.float32)
                grown[: self._filled] = self._rows[: self._filled]
                self._rows = grown
            self._rows[self._filled : self._filled + len(ids)] = pulled = pending()
            self._arrived.append((ids, pulled))
            self._filled += len(ids)

    def _exchange(self) -> None:
        self._receive(np.array([self._used - 1]))
        if self._arrived:
            ids, pulled = map(np.concatenate, zip(*self._arrived, strict=True))
            changed = self._rows[: len(ids)]
            self._weigh(changed, pulled, ids, max(1, self._steps))
            self._remote.push(ids, changed)
            self._slot[ids] = -1
        self._remote.flush()
        self._arrived = []
        self._used = self._filled = self._steps = 0
