"""Frames over one non-blocking TCP connection for each peer."""

import contextlib
import math
import os
import select
import socket
import time
from collections import deque
from collections.abc import Mapping

from hornbeam.comm.arrays import NO_BYTES
from hornbeam.comm.frames import HEADER, MAX_NOTE_BYTES, read_header
from hornbeam.comm.transports.protocol import Callback, Receiver
from hornbeam.errors import CommError

_SPIN_SECONDS = 200e-6
"""Sleeping and being woken costs more than a small message does, so look for a while first."""

_MAX_CALL_BYTES = 1 << 30
"""Some systems refuse to move 2 GiB in one call."""

_FIRST_WRITE_BYTES = 1 << 17
"""The first write is made by whoever starts a call, and a non-blocking call should return soon."""

Events = list[tuple[int, int]]


class _Connection:
    """Small frames are cut out of a staging buffer; a large payload is read straight into place."""

    def __init__(self, peer: int, link: socket.socket) -> None:
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.peer = peer
        self.link = link
        self.outbox: deque[tuple[list[bytes | memoryview], Callback | None]] = deque()
        self._staging = memoryview(bytearray(HEADER.size + MAX_NOTE_BYTES))
        self._staged = 0
        self._unfilled = NO_BYTES
        self._on_arrival: list[Callback] = []  # one while a payload is unfilled

    def write(self, parts: list[bytes | memoryview], most: int = _MAX_CALL_BYTES) -> bool:
        """Send what the socket takes and drop it from `parts`. True when nothing is left."""
        try:
            sent = self.link.sendmsg([parts[0], parts[1][:most]])
        except OSError:
            # Full, or broken. Reading reports a break, after whatever the peer said last.
            return False
        head, payload = parts
        if sent == len(head) + len(payload):
            return True
        parts[:] = head[sent:], payload[max(sent - len(head), 0) :]
        return False

    def read(self, receiver: Receiver) -> bool:
        """Take what has come. False once the connection has ended."""
        place = (
            self._unfilled[:_MAX_CALL_BYTES] if self._unfilled else self._staging[self._staged :]
        )
        try:
            count = self.link.recv_into(place)
        except BlockingIOError:
            return True
        except OSError:
            return False
        if not self._unfilled:
            self._unpack(self._staged + count, receiver)
        elif count == len(self._unfilled):
            self._unfilled = NO_BYTES
            self._on_arrival.pop()()
        else:
            self._unfilled = self._unfilled[count:]
        return count > 0

    def _unpack(self, end: int, receiver: Receiver) -> None:
        staging, start = self._staging, 0
        while end - start >= HEADER.size:
            header = read_header(self.peer, staging, start, receiver.limit)
            body = start + HEADER.size + header[1]
            if body > end:
                break
            note = bytes(staging[start + HEADER.size : body])
            place, on_arrival = receiver.accept(self.peer, header, note)
            start = min(body + len(place), end)
            place[: start - body] = staging[body:start]
            if start - body == len(place):
                on_arrival()
            else:
                self._unfilled, self._on_arrival = place[start - body :], [on_arrival]
        self._staged = end - start
        if self._staged:
            staging[: self._staged] = staging[start:end]


class TcpTransport:
    def __init__(self, links: Mapping[int, socket.socket]) -> None:
        self._by_peer = {peer: _Connection(peer, link) for peer, link in links.items()}
        self._by_descriptor = {c.link.fileno(): c for c in self._by_peer.values()}
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._poll = select.poll()
        for descriptor in (self._wakeup_reader.fileno(), *self._by_descriptor):
            self._poll.register(descriptor, select.POLLIN)

    def send(self, peer: int, head: bytes, payload: memoryview, on_sent: Callback | None) -> bool:
        connection = self._by_peer.get(peer)
        if connection is None:
            return True
        parts: list[bytes | memoryview] = [head, payload]
        if not connection.outbox:
            if connection.write(parts, _FIRST_WRITE_BYTES):
                return True
            self._poll.modify(connection.link, select.POLLIN | select.POLLOUT)
        connection.outbox.append((parts, on_sent))
        return False

    def wait(self, timeout: float, eager: bool) -> Events:
        if eager and timeout:
            deadline = time.perf_counter() + _SPIN_SECONDS
            while time.perf_counter() < deadline:
                if events := self._poll.poll(0):
                    return events
                os.sched_yield()
        return self._poll.poll(math.ceil(timeout * 1000))

    def advance(self, hint: Events, receiver: Receiver) -> bool:
        for descriptor, event in hint:
            connection = self._by_descriptor.get(descriptor)
            if connection is None:
                self._wakeup_reader.recv(4096)
                continue
            if event & select.POLLOUT:
                self._flush(connection)
            if event & ~select.POLLOUT:
                self._read(connection, receiver)
        return bool(hint)

    def _flush(self, connection: _Connection) -> None:
        outbox = connection.outbox
        while outbox and connection.write(outbox[0][0]):
            if on_sent := outbox.popleft()[1]:
                on_sent()
        if not outbox:
            self._poll.modify(connection.link, select.POLLIN)

    def _read(self, connection: _Connection, receiver: Receiver) -> None:
        try:
            if connection.read(receiver):
                return
        except CommError:
            self._drop(connection)  # there is no telling where its next frame starts
            raise
        self._drop(connection)
        receiver.lose(connection.peer, "its connection closed without a goodbye")
        for _, on_sent in connection.outbox:
            if on_sent:
                on_sent()

    def _drop(self, connection: _Connection) -> None:
        self._poll.unregister(connection.link)
        del self._by_peer[connection.peer], self._by_descriptor[connection.link.fileno()]
        connection.link.close()

    def interrupt(self) -> None:
        with contextlib.suppress(BlockingIOError):  # full: it is ringing already
            self._wakeup_writer.send(b"!")

    def is_flushed(self) -> bool:
        return not any(connection.outbox for connection in self._by_peer.values())

    def close(self, orderly: bool) -> None:
        for connection in list(self._by_peer.values()):
            self._drop(connection)
        self._wakeup_reader.close()
        self._wakeup_writer.close()
