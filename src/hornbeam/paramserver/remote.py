"""A table whose every pull and push is a message to the servers."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.comm import Communicator, Message, Request
from hornbeam.errors import DataError
from hornbeam.paramserver.layout import Layout, Tag
from hornbeam.paramserver.precision import decode, encode
from hornbeam.paramserver.table import PendingRows, checked_deltas, checked_ids
from hornbeam.runtime.kernel import Array

_NOTHING = np.zeros(0, np.int64)


@dataclass
class Traffic:
    """Bytes of ids and rows that one worker has moved."""

    sent: int = 0
    received: int = 0


class RemoteTable:
    """Requests are checked here, whole, before any server sees its part of them."""

    def __init__(self, comm: Communicator, layout: Layout) -> None:
        self.traffic = Traffic()
        self._comm, self._layout = comm, layout
        self._lock = threading.Lock()
        self._sends: list[Request[None]] = []
        self._acks: list[Request[Message]] = []

    @property
    def shape(self) -> tuple[int, int]:
        return self._layout.num_rows, self._layout.width

    def pull(self, ids: Any) -> Array:
        return self.ipull(ids)()

    def ipull(self, ids: Any) -> PendingRows:
        ids = checked_ids(ids, self._layout.num_rows)
        answers = [
            (places, self._request(server, (Tag.PULL, numbers)))
            for server, places, numbers in self._by_server(ids)
        ]
        value_bytes = 4 if self._layout.precision == "float32" else 2
        with self._lock:
            self.traffic.received += value_bytes * len(ids) * self._layout.width

        def wait() -> Array:
            if len(answers) == 1:
                return decode(_accepted(answers[0][1]))
            rows = np.empty((len(ids), self._layout.width), np.float32)
            for places, answer in answers:
                rows[places] = decode(_accepted(answer))
            return rows

        return wait

    def push(self, ids: Any, deltas: Any, order: int = 0) -> None:
        ids = checked_ids(ids, self._layout.num_rows)
        deltas = checked_deltas(deltas, len(ids), self._layout.width)
        deltas = encode(deltas, self._layout.precision)
        for server, places, numbers in self._by_server(ids):
            part = deltas if len(places) == len(ids) else deltas.take(places, axis=0)
            header = np.concatenate([np.array([order], np.int64), numbers])
            self._acks.append(self._request(server, (Tag.PUSH, header), (Tag.DELTAS, part)))

    def flush(self) -> None:
        for server in range(self._layout.servers):
            self._sends.append(self._comm.isend(_NOTHING, server, Tag.FLUSH))
        self._wait_all()

    def checkpoint(self, step: int) -> None:
        self._request_all(Tag.CHECKPOINT, np.array([step], np.int64))

    def close(self) -> None:
        self._request_all(Tag.CLOSE, _NOTHING)

    def _by_server(self, ids: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each server, the places in `ids` that are its own, and its numbers for those rows."""
        numbers, owners = np.divmod(ids, self._layout.servers)
        for server in range(self._layout.servers):
            if len(places := np.flatnonzero(owners == server)):
                yield server, places, numbers[places]

    def _request(self, server: int, *messages: tuple[Tag, Array]) -> Request[Message]:
        # Answers come in the order of the requests, so both are posted under one lock.
        with self._lock:
            for tag, array in messages:
                self._sends.append(self._comm.isend(array, server, tag))
                self.traffic.sent += array.nbytes
            return self._comm.irecv(server, Tag.ANSWER)

    def _request_all(self, tag: Tag, array: Array) -> None:
        self._acks += [self._request(s, (tag, array)) for s in range(self._layout.servers)]
        self._wait_all()

    def _wait_all(self) -> None:
        sends, acks, self._sends, self._acks = self._sends, self._acks, [], []
        for send in sends:
            send.wait()
        for ack in acks:
            _accepted(ack)


def _accepted(answer: Request[Message]) -> Array:
    message = answer.wait()
    if message.array.dtype == np.uint8:
        reason = message.array.tobytes().decode(errors="replace")
        raise DataError(f"Server {message.source} refused a request: {reason}")
    return message.array
