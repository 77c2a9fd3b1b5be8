"""Matching frames to the calls that expect them, on one rank.

Collectives are matched by communicator and call number, so any number may be in flight. A frame
that comes before its call is kept until then. The first failure ends every call, on every rank:
once ranks are out of step, nothing that follows could be trusted.

Nothing here blocks or locks; the engine does both.
"""

import json
import traceback
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hornbeam.comm import frames
from hornbeam.comm.arrays import NO_BYTES, Array, bytes_of, decode_layout
from hornbeam.comm.recycling import temporary
from hornbeam.comm.signature import disagreement
from hornbeam.comm.tasks import CollectiveTask, Message, ReceiveTask, SendTask, Task
from hornbeam.comm.transports.protocol import Callback, Transport
from hornbeam.errors import CommError

CallId = tuple[int, int]  # communicator and call number


@dataclass
class Traffic:
    """What one rank has sent so far, over all the communicators of its job."""

    collectives: int = 0
    messages: int = 0
    bytes_sent: int = 0


class Router:
    def __init__(self, rank: int, size: int, transport: Transport, limit: int) -> None:
        self.rank, self.size, self.limit = rank, size, limit
        self.traffic = Traffic()
        self.pending: dict[Task, None] = {}
        self.failure: str | None = None
        self.unreported: BaseException | None = None
        self.departed: set[int] = set()
        self.lost: set[int] = set()
        self.is_in_program = False
        self._has_signed_off = False
        self._transport = transport
        self._calls: dict[CallId, CollectiveTask] = {}
        self._calls_started: dict[int, int] = {}
        self._early: dict[CallId, list[tuple[int, bytes, memoryview | None]]] = {}
        self._receives: list[ReceiveTask] = []
        self._unclaimed: deque[tuple[int, int, int, Array]] = deque()

    def start(self, task: Task) -> None:
        if self.failure is not None:
            task.finish(error=CommError(self.failure))
            return
        self.pending[task] = None
        if isinstance(task, CollectiveTask):
            self._start_collective(task)
        elif isinstance(task, SendTask):
            self._start_send(task)
        elif isinstance(task, ReceiveTask):
            self._start_receive(task)

    def _finish(self, task: Task, result: Any = None) -> None:
        if not task.is_done:
            del self.pending[task]
            task.finish(result)

    def _send(self, peer: int, head: bytes, payload: memoryview, on_sent: Callback | None) -> bool:
        self.traffic.messages += 1
        self.traffic.bytes_sent += len(head) + len(payload)
        return self._transport.send(peer, head, payload, on_sent)

    # Collectives

    def _start_collective(self, call: CollectiveTask) -> None:
        context = call.group.context
        call.number = self._calls_started[context] = self._calls_started.get(context, 0) + 1
        self._calls[context, call.number] = call
        self.traffic.collectives += 1
        for peer, signature, payload in self._early.pop((context, call.number), ()):
            if self._agrees(call, peer, signature) and payload is not None:
                call.early.setdefault(peer, deque()).append(payload)
        self._advance(call)

    def _agrees(self, call: CollectiveTask, peer: int, signature: bytes) -> bool:
        if signature == call.signature:
            return True
        terms = {self.rank: json.loads(call.signature), peer: json.loads(signature)}
        self.fail(disagreement(f"collective number {call.number}", terms) or "unreadable call")
        return False

    def _advance(self, call: CollectiveTask) -> None:
        """Run the call's steps until one has to wait."""
        members, context = call.group.members, call.group.context
        while not call.unfinished and not call.is_done:
            self.is_in_program = True
            try:
                sends, receives = next(call.program)
            except StopIteration as stop:
                del self._calls[context, call.number]
                return self._finish(call, stop.value)
            except CommError as error:
                return self.fail(str(error))
            except Exception as error:
                return self.fail(self.describe(error, f" in {call.name}"), call, error)
            finally:
                self.is_in_program = False
            for peer, payload in sends:
                head = frames.pack_head(
                    frames.DATA, context, call.number, call.signature, len(payload)
                )
                if not self._send(members[peer], head, payload, partial(self._transferred, call)):
                    call.unfinished += 1
            for peer, place in receives:
                peer = members[peer]
                if early := call.early.get(peer):
                    place[:] = early.popleft()
                else:
                    call.expected.setdefault(peer, deque()).append(place)
                    call.unfinished += 1
            if self.departed:
                self._check_reachable(call)

    def _transferred(self, call: CollectiveTask) -> None:
        call.unfinished -= 1
        self._advance(call)

    def _filled(self, call: CollectiveTask, peer: int) -> None:
        call.expected[peer].popleft()
        self._transferred(call)

    def _arrived_early(
        self, peer: int, key: CallId, signature: bytes, payload: memoryview | None
    ) -> None:
        """A frame had no place when it began to arrive, though it may have one by now."""
        call = self._calls.get(key)
        if call is None:
            if self.failure is None and key[1] > self._calls_started.get(key[0], 0):
                self._early.setdefault(key, []).append((peer, signature, payload))
        elif self._agrees(call, peer, signature) and payload is not None:
            if places := call.expected.get(peer):
                places[0][:] = payload
                self._filled(call, peer)
            else:
                call.early.setdefault(peer, deque()).append(payload)

    def probe_slow_calls(self) -> None:
        """Show each slow call's signature to the next rank.

        Ranks that disagree follow different schedules, and may all be waiting with nothing sent
        between them. If any two disagree then so do two neighbours, which this brings to light.
        """
        for (context, number), call in self._calls.items():
            call.ticks += 1
            if call.ticks == 2:
                group = call.group
                head = frames.pack_head(frames.PROBE, context, number, call.signature)
                self._transport.send(
                    group.members[(group.rank + 1) % group.size], head, NO_BYTES, None
                )

    # Point to point

    def _start_send(self, task: SendTask) -> None:
        context, payload = task.group.context, bytes_of(task.array)
        head = frames.pack_head(frames.MESSAGE, context, task.tag, task.layout, len(payload))
        if task.peer == self.rank:
            self._deliver(self.rank, context, task.tag, task.array)
        elif not self._send(task.peer, head, payload, partial(self._finish, task)):
            return
        self._finish(task)

    def _start_receive(self, task: ReceiveTask) -> None:
        for index, (peer, context, tag, array) in enumerate(self._unclaimed):
            if task.matches(peer, context, tag):
                del self._unclaimed[index]
                return self._finish(task, Message(array, task.group.members.index(peer), tag))
        self._receives.append(task)
        self._check_reachable(task)

    def _deliver(self, peer: int, context: int, tag: int, array: Array) -> None:
        for task in self._receives:
            if task.matches(peer, context, tag):
                self._receives.remove(task)
                return self._finish(task, Message(array, task.group.members.index(peer), tag))
        if self.failure is None:
            self._unclaimed.append((peer, context, tag, array))

    def withdraw(self, task: ReceiveTask, reason: str) -> None:
        """End one receive with an error. No message is lost, so the job can go on."""
        if not task.is_done:
            self._receives.remove(task)
            del self.pending[task]
            task.finish(error=CommError(reason))

    # What the transport calls

    def accept(self, peer: int, header: frames.Header, note: bytes) -> tuple[memoryview, Callback]:
        kind, _, context, tag, size = header
        if kind == frames.DATA:
            call = self._calls.get((context, tag))
            if call and self._agrees(call, peer, note) and (places := call.expected.get(peer)):
                if len(places[0]) != size:
                    raise CommError(f"rank {peer} sent {size} bytes where {len(places[0])} belong")
                return places[0], partial(self._filled, call, peer)
            payload = temporary((size,), np.dtype(np.uint8)).data
            return payload, partial(self._arrived_early, peer, (context, tag), note, payload)
        if kind == frames.MESSAGE:
            array = np.empty(*decode_layout(note, size))
            return bytes_of(array), partial(self._deliver, peer, context, tag, array)
        if size:
            raise CommError(f"rank {peer} sent a damaged header")
        if kind == frames.PROBE:
            return NO_BYTES, partial(self._arrived_early, peer, (context, tag), note, None)
        reason = note.decode(errors="replace") if kind == frames.ABORT else None
        return NO_BYTES, partial(self._depart, peer, reason)

    def lose(self, peer: int, how: str) -> None:
        if peer not in self.departed:
            self.give_up_on(peer, f"rank {peer} died or was cut off: {how}")

    # Endings

    def give_up_on(self, peer: int, reason: str) -> None:
        self.lost.add(peer)
        self._depart(peer, reason)

    def _depart(self, peer: int, reason: str | None) -> None:
        self.departed.add(peer)
        if reason is not None:
            self.fail(reason)
        for task in list(self.pending):
            self._check_reachable(task)

    def _check_reachable(self, task: Task) -> None:
        if task.is_done or not self.departed:
            return
        awaited = task.awaited()
        if isinstance(task, ReceiveTask):
            if awaited and self.departed.issuperset(awaited):
                self.withdraw(task, f"{task} cannot finish: every rank it could come from has left")
        elif isinstance(task, CollectiveTask) and (gone := self.departed.intersection(awaited)):
            self.fail(
                f"rank {min(gone)} finished without taking part in {task}, "
                f"which rank {self.rank} is waiting in; every rank must make the same calls"
            )

    def describe(self, error: BaseException, where: str = "") -> str:
        """An exception on this rank, as the other ranks are told of it."""
        summary = traceback.format_exception_only(error)[0].strip()
        details = "".join(traceback.format_exception(error))
        return f"rank {self.rank} failed{where} with {summary}\n\n{details}"

    def fail(
        self, reason: str, culprit: Task | None = None, error: BaseException | None = None
    ) -> None:
        if self.failure is not None:
            return
        self.failure = reason
        for task in self.pending:
            task.finish(error=error if task is culprit else CommError(reason))
            if not isinstance(task, ReceiveTask):
                self.unreported = error or task.error
        for held in (self.pending, self._calls, self._early, self._receives, self._unclaimed):
            held.clear()
        self.sign_off()

    def sign_off(self) -> None:
        """Send every peer this rank's last frame."""
        if self._has_signed_off:
            return
        self._has_signed_off = True
        kind = frames.GOODBYE if self.failure is None else frames.ABORT
        note = (self.failure or "").encode(errors="replace")[: frames.MAX_NOTE_BYTES]
        for peer in range(self.size):
            if peer != self.rank:
                self._transport.send(peer, frames.pack_head(kind, 0, 0, note), NO_BYTES, None)
