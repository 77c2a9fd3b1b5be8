"""The heartbeat, which tells a frozen rank from a busy one.

A heartbeat written in Python stops whenever a long C call holds the interpreter's lock, and would
have a busy rank taken for dead. So a rank's beat is one enormous blocking `send` into a socket
with tiny buffers. Each time its watcher drains the socket, the sending thread refills it, inside
the kernel and with no need of the lock. A stopped process or a lost machine refills nothing.

Each rank watches the one before it, and tells all the others if that one falls silent.
"""

import contextlib
import signal
import socket
import threading
import time
from collections.abc import Container

HEARTBEAT_TIMEOUT = 30.0
BUFFER_BYTES = 2048

_CLOSED_SECONDS = 2.0  # time for a goodbye to arrive by the other connection


class Heartbeat:
    def __init__(
        self, peer: int, watched: socket.socket, watcher: socket.socket, timeout: float
    ) -> None:
        self.peer = peer
        self._watched, self._watcher = watched, watcher
        self._timeout = timeout
        self._period = min(timeout / 10, 0.5)
        self._next_check = 0.0
        # Counted in checks, not by the clock: time for which this rank was itself stopped
        # (a whole job suspended, say) is no evidence against its peer.
        self._silent_checks = 0
        watched.setblocking(False)
        watcher.setblocking(True)
        watcher.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        self._thread = threading.Thread(target=self._beat, name="hornbeam-heartbeat", daemon=True)
        self._thread.start()

    def _beat(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they would end the send
        hours_of_beats = [bytes(1 << 20)] * 1000
        with contextlib.suppress(OSError):
            while True:
                self._watcher.sendmsg(hours_of_beats)

    def check(self, departed: Container[int]) -> str | None:
        """What is wrong with the watched rank, if anything."""
        now = time.monotonic()
        if now < self._next_check:
            return None
        self._next_check = max(self._next_check + self._period, now + self._period / 2)
        try:
            is_closed = not self._watched.recv(1 << 16)
        except OSError as error:
            is_closed = not isinstance(error, BlockingIOError)
        else:
            if not is_closed:
                self._silent_checks = 0
                return None
        self._silent_checks += 1
        silence = self._silent_checks * self._period
        if is_closed:
            is_dead = silence >= _CLOSED_SECONDS and self.peer not in departed
            return f"rank {self.peer} died or was cut off: its heartbeat ended" if is_dead else None
        if silence < self._timeout:
            return None
        return (
            f"rank {self.peer} is frozen or cut off: no heartbeat for {self._timeout:g} s "
            "(heartbeat_timeout)"
        )

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._watcher.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._watcher.close()
        self._watched.close()
