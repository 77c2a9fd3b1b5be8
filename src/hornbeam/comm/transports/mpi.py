"""Frames as MPI point-to-point messages: the head as one, then the payload in pieces.

MPI's own collectives are not used. They need not advance in the background, do not check that
ranks agree, and have reordered the operands of non-commutative operations.
"""

import os
import time
from collections import deque
from typing import Any

from mpi4py import MPI
from mpi4py.run import set_abort_status

from hornbeam.comm.frames import HEADER, MAX_NOTE_BYTES, read_header
from hornbeam.comm.transports.protocol import Callback, Receiver

_HEAD, _PAYLOAD = 0, 1
_PIECE_BYTES = 1 << 30  # before MPI 4 a count is a 32-bit integer

# MPI has nothing to sleep on, so waiting is polling: without pause at first, then more slowly.
_SPIN_SECONDS = 5e-3
_SHORT_NAP, _LONG_NAP = 20e-6, 1e-3

_InFlight = deque[tuple[list[Any], Callback | None]]


class MpiTransport:
    """Owns `mpi_comm`, which nothing else may use."""

    def __init__(self, mpi_comm: Any) -> None:
        self._comm = mpi_comm
        self._status = MPI.Status()
        self._head = memoryview(bytearray(HEADER.size + MAX_NOTE_BYTES))
        self._next_head = self._comm.Irecv(self._head, MPI.ANY_SOURCE, _HEAD)
        self._sending: dict[int, _InFlight] = {}
        self._arriving: dict[int, tuple[list[Any], Callback]] = {}
        # Heads wait here while an earlier payload from their sender is arriving, to keep order.
        self._heads: dict[int, deque[bytes]] = {}
        self._last_moved = time.perf_counter()

    def send(self, peer: int, head: bytes, payload: memoryview, on_sent: Callback | None) -> bool:
        requests = [self._comm.Isend(head, peer, _HEAD)]
        requests += [self._comm.Isend(piece, peer, _PAYLOAD) for piece in _pieces(payload)]
        self._last_moved = time.perf_counter()
        if MPI.Request.Testall(requests):
            return True
        self._sending.setdefault(peer, deque()).append((requests, on_sent))
        return False

    def wait(self, timeout: float, eager: bool) -> None:
        if not timeout or (self._heads and not self._arriving):
            return
        idle = time.perf_counter() - self._last_moved
        if eager and idle < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(_SHORT_NAP if self._arriving else min(_SHORT_NAP + idle / 4, _LONG_NAP))

    def advance(self, hint: None, receiver: Receiver) -> bool:
        moved = False
        while self._next_head.Test(self._status):
            head = bytes(self._head[: self._status.Get_count()])
            self._heads.setdefault(self._status.source, deque()).append(head)
            self._next_head = self._comm.Irecv(self._head, MPI.ANY_SOURCE, _HEAD)
        # Sends first: finishing one may start the step that has a place for the next payload.
        for peer, queue in list(self._sending.items()):
            while queue and MPI.Request.Testall(queue[0][0]):
                moved = True
                if on_sent := queue.popleft()[1]:
                    on_sent()
            if not queue:
                del self._sending[peer]
        for peer in {*self._heads, *self._arriving}:
            moved |= self._receive_from(peer, receiver)
        if moved:
            self._last_moved = time.perf_counter()
        return moved

    def _receive_from(self, peer: int, receiver: Receiver) -> bool:
        """One frame at most, since the next may belong to a call that is about to be made."""
        is_new = peer not in self._arriving
        if is_new:
            head = self._heads[peer].popleft()
            if not self._heads[peer]:
                del self._heads[peer]
            header = read_header(peer, head, 0, receiver.limit)
            place, on_arrival = receiver.accept(peer, header, head[HEADER.size :])
            requests = [self._comm.Irecv(piece, peer, _PAYLOAD) for piece in _pieces(place)]
            self._arriving[peer] = requests, on_arrival
        if not MPI.Request.Testall(self._arriving[peer][0]):
            return is_new
        self._arriving.pop(peer)[1]()
        return True

    def interrupt(self) -> None:
        pass  # no wait lasts longer than a nap

    def is_flushed(self) -> bool:
        return not self._sending

    def close(self, orderly: bool) -> None:
        if orderly:
            self._next_head.Cancel()
            self._next_head.Wait()
            self._comm.Free()
        else:
            _abandoned.append(self)
            set_abort_status(1)  # MPI_Finalize would wait for ever for the rank that is gone


_abandoned: list[MpiTransport] = []
"""MPI may still write to the buffers of these, so they are never freed."""


def _pieces(memory: memoryview) -> list[memoryview]:
    return [memory[start : start + _PIECE_BYTES] for start in range(0, len(memory), _PIECE_BYTES)]
