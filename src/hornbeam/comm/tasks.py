"""The state of one call in flight: a collective, a send or a receive.

Peers are numbered as in the whole job here, not as in the call's communicator.
"""

from collections import deque
from typing import Any, NamedTuple

from hornbeam.comm.arrays import Array, encode_layout
from hornbeam.comm.execution import Collective
from hornbeam.comm.group import Group
from hornbeam.comm.signature import checked_note


class Message(NamedTuple):
    """What a receive returns."""

    array: Array
    source: int
    tag: int


class Task:
    is_done = False
    result: Any = None
    error: BaseException | None = None

    def finish(self, result: Any = None, error: BaseException | None = None) -> None:
        self.result, self.error, self.is_done = result, error, True

    def awaited(self) -> list[int]:
        """The peers that this call is waiting for."""
        raise NotImplementedError


class CollectiveTask(Task):
    number = 0
    ticks = 0
    unfinished = 0  # transfers of the current step

    def __init__(self, group: Group, collective: Collective) -> None:
        self.group = group
        self.name, self.signature, self.program = collective
        self.expected: dict[int, deque[memoryview]] = {}  # places to fill in this step
        self.early: dict[int, deque[memoryview]] = {}  # payloads for later steps

    def __str__(self) -> str:
        return f"{self.name} (collective number {self.number})"

    def awaited(self) -> list[int]:
        return [peer for peer, places in self.expected.items() if places]


class SendTask(Task):
    def __init__(self, group: Group, array: Array, dest: int, tag: int) -> None:
        self.group, self.array, self.peer, self.tag = group, array, group.members[dest], tag
        self.layout = checked_note(encode_layout(array.shape, array.dtype))

    def __str__(self) -> str:
        return f"a send to rank {self.peer}"

    def awaited(self) -> list[int]:
        return [self.peer]


class ReceiveTask(Task):
    def __init__(self, group: Group, source: int | None, tag: int | None) -> None:
        self.group, self.tag = group, tag
        self.peer = None if source is None else group.members[source]

    def __str__(self) -> str:
        source = "any rank" if self.peer is None else f"rank {self.peer}"
        return f"a receive from {source}" + ("" if self.tag is None else f" with tag {self.tag}")

    def matches(self, peer: int, context: int, tag: int) -> bool:
        return (
            context == self.group.context and self.peer in (None, peer) and self.tag in (None, tag)
        )

    def awaited(self) -> list[int]:
        if self.peer is not None:
            return [self.peer]
        return [peer for rank, peer in enumerate(self.group.members) if rank != self.group.rank]
