"""Frames between ranks that are threads of one process: a queue for each rank."""

from collections.abc import Sequence
from queue import Empty, SimpleQueue

from hornbeam.comm.frames import HEADER, read_header
from hornbeam.comm.transports.protocol import Callback, Receiver

Parcel = tuple[int, bytes, bytes]
Inbox = SimpleQueue[Parcel | None]


class MemoryTransport:
    def __init__(self, rank: int, inboxes: Sequence[Inbox]) -> None:
        self._rank = rank
        self._inboxes = inboxes

    def send(self, peer: int, head: bytes, payload: memoryview, on_sent: Callback | None) -> bool:
        self._inboxes[peer].put((self._rank, head, bytes(payload)))
        return True

    def wait(self, timeout: float, eager: bool) -> Parcel | None:
        try:
            return self._inboxes[self._rank].get(timeout=timeout)
        except Empty:
            return None

    def advance(self, hint: Parcel | None, receiver: Receiver) -> bool:
        if hint is None:
            return False
        peer, head, payload = hint
        header = read_header(peer, head, 0, receiver.limit)
        place, on_arrival = receiver.accept(peer, header, head[HEADER.size :])
        place[:] = payload
        on_arrival()
        return True

    def interrupt(self) -> None:
        self._inboxes[self._rank].put(None)

    def is_flushed(self) -> bool:
        return True

    def close(self, orderly: bool) -> None:
        pass
