"""The communicator: one rank's handle on a group of ranks.

Every rank of the group makes the same collective calls in the same order. Each call has a
non-blocking form, prefixed with `i`, which returns a Request. The elements of an array lie along
its first axis. An input may be changed as soon as the call returns; `out=` belongs to the call
until it is done, and may be the input or overlap it.
"""

import json
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from hornbeam.comm import exchanges, reductions
from hornbeam.comm.arrays import Array, as_array, is_plain, snapshot
from hornbeam.comm.base import BaseCommunicator
from hornbeam.comm.between import InterCommunicator
from hornbeam.comm.engine import Engine, Request
from hornbeam.comm.execution import Collective
from hornbeam.comm.frames import MAX_MESSAGE_BYTES
from hornbeam.comm.group import Group, whole_number
from hornbeam.comm.heartbeat import Heartbeat
from hornbeam.comm.ops import SUM, Op
from hornbeam.comm.reductions import reduction
from hornbeam.comm.tasks import Message, ReceiveTask, SendTask
from hornbeam.comm.transports.memory import Inbox, MemoryTransport
from hornbeam.comm.transports.protocol import Transport
from hornbeam.errors import ParameterError

_MAX_TAG = 2**63 - 1


class Communicator(BaseCommunicator):
    """Made by `single`, `from_mpi`, `Listener.connect`, `split` and the launchers."""

    def __init__(self, engine: Engine, group: Group, owns_job: bool = False) -> None:
        super().__init__(engine, group, owns_job)
        self.rank, self.size = group.rank, group.size

    def _rank(self, name: str, value: int) -> int:
        return whole_number(name, value, 0, self.size - 1)

    def allreduce(
        self, a: Any, op: Op = SUM, *, out: Array | None = None, algorithm: str | None = None
    ) -> Array:
        """`a0 op a1 op ...` over the ranks, with the same bits on each."""
        if self.size == 1 and out is None and algorithm is None:
            return snapshot(reductions.operand(a, op))
        result: Array = self._run(
            reduction(self._group, "allreduce", a, op, out, algorithm, lend=True)
        )
        return result

    def iallreduce(
        self,
        a: Any,
        op: Op = SUM,
        *,
        out: Array | None = None,
        algorithm: str | None = None,
        copy: bool = True,
    ) -> Request[Array]:
        """`copy=False` saves a copy: the caller promises to leave `a` alone until it is done."""
        return self._submit(
            reduction(self._group, "allreduce", a, op, out, algorithm, lend=not copy)
        )

    def reduce(
        self,
        a: Any,
        op: Op = SUM,
        root: int = 0,
        *,
        out: Array | None = None,
        algorithm: str | None = None,
    ) -> Array | None:
        """The fold on `root`, and None elsewhere."""
        root = self._rank("root", root)
        if self.size == 1 and out is None and algorithm is None:
            return self.allreduce(a, op)
        result: Array | None = self._run(
            reduction(self._group, "reduce", a, op, out, algorithm, root, lend=True)
        )
        return result

    def ireduce(
        self,
        a: Any,
        op: Op = SUM,
        root: int = 0,
        *,
        out: Array | None = None,
        algorithm: str | None = None,
    ) -> Request[Array | None]:
        root = self._rank("root", root)
        return self._submit(reduction(self._group, "reduce", a, op, out, algorithm, root))

    def scan(
        self, a: Any, op: Op = SUM, *, out: Array | None = None, algorithm: str | None = None
    ) -> Array:
        """The fold over the ranks up to and including this one."""
        if self.size == 1 and out is None and algorithm is None:
            return self.allreduce(a, op)
        result: Array = self._run(reduction(self._group, "scan", a, op, out, algorithm, lend=True))
        return result

    def iscan(
        self, a: Any, op: Op = SUM, *, out: Array | None = None, algorithm: str | None = None
    ) -> Request[Array]:
        return self._submit(reduction(self._group, "scan", a, op, out, algorithm))

    def exscan(
        self, a: Any, op: Op = SUM, *, out: Array | None = None, algorithm: str | None = None
    ) -> Array | None:
        """The fold over the ranks below this one, and None on rank 0."""
        if self.size == 1 and algorithm is None:
            reductions.operand(a, op)
            return None
        result: Array | None = self._run(
            reduction(self._group, "exscan", a, op, out, algorithm, lend=True)
        )
        return result

    def iexscan(
        self, a: Any, op: Op = SUM, *, out: Array | None = None, algorithm: str | None = None
    ) -> Request[Array | None]:
        return self._submit(reduction(self._group, "exscan", a, op, out, algorithm))

    def reduce_scatter(
        self,
        a: Any,
        op: Op = SUM,
        counts: Sequence[int] | None = None,
        *,
        out: Array | None = None,
        algorithm: str | None = None,
    ) -> Array:
        """This rank's block of the fold: `counts[rank]` elements, or else an equal share."""
        if self.size == 1 and out is None and algorithm is None:
            array = reductions.operand(a, op)
            reductions.checked_counts(array, counts, 1)
            return snapshot(array)
        result: Array = self._run(
            reductions.reduce_scatter(self._group, a, op, counts, out, algorithm, lend=True)
        )
        return result

    def ireduce_scatter(
        self,
        a: Any,
        op: Op = SUM,
        counts: Sequence[int] | None = None,
        *,
        out: Array | None = None,
        algorithm: str | None = None,
        copy: bool = True,
    ) -> Request[Array]:
        """`copy=False` saves a copy: the caller promises to leave `a` alone until it is done."""
        return self._submit(
            reductions.reduce_scatter(self._group, a, op, counts, out, algorithm, lend=not copy)
        )

    def reduce_scatter_block(
        self, a: Any, op: Op = SUM, *, out: Array | None = None, algorithm: str | None = None
    ) -> Array:
        return self.reduce_scatter(a, op, out=out, algorithm=algorithm)

    def ireduce_scatter_block(
        self, a: Any, op: Op = SUM, *, out: Array | None = None, algorithm: str | None = None
    ) -> Request[Array]:
        return self.ireduce_scatter(a, op, out=out, algorithm=algorithm)

    def bcast(
        self,
        a: Any = None,
        root: int = 0,
        *,
        out: Array | None = None,
        algorithm: str | None = None,
    ) -> Array:
        """The root's array. The others pass None, or an array of the same shape and dtype."""
        root = self._rank("root", root)
        if self.size == 1 and out is None and algorithm is None:
            return snapshot(as_array(a))
        result: Array = self._run(exchanges.bcast(self._group, a, root, out, algorithm))
        return result

    def ibcast(
        self,
        a: Any = None,
        root: int = 0,
        *,
        out: Array | None = None,
        algorithm: str | None = None,
    ) -> Request[Array]:
        return self._submit(
            exchanges.bcast(self._group, a, self._rank("root", root), out, algorithm)
        )

    def gather(self, a: Any, root: int = 0, *, algorithm: str | None = None) -> list[Array] | None:
        """Every rank's array on `root`, and None elsewhere. Their lengths may differ."""
        root = self._rank("root", root)
        if self.size == 1 and algorithm is None:
            return self.allgather(a)
        result: list[Array] | None = self._run(exchanges.gather(self._group, a, root, algorithm))
        return result

    def igather(
        self, a: Any, root: int = 0, *, algorithm: str | None = None
    ) -> Request[list[Array] | None]:
        return self._submit(exchanges.gather(self._group, a, self._rank("root", root), algorithm))

    def allgather(self, a: Any, *, algorithm: str | None = None) -> list[Array]:
        """Every rank's array, by rank. Their lengths may differ."""
        if self.size == 1 and algorithm is None:
            return [snapshot(as_array(a))]
        result: list[Array] = self._run(exchanges.gather(self._group, a, None, algorithm))
        return result

    def iallgather(self, a: Any, *, algorithm: str | None = None) -> Request[list[Array]]:
        return self._submit(exchanges.gather(self._group, a, None, algorithm))

    def allgather_json(self, value: Any) -> list[Any]:
        """Every rank's value, as it comes back from JSON: tuples as lists, keys as strings."""
        if self.size == 1:
            return [json.loads(exchanges.to_json(value))]
        result: list[Any] = self._run(exchanges.allgather_json(self._group, value))
        return result

    def iallgather_json(self, value: Any) -> Request[list[Any]]:
        return self._submit(exchanges.allgather_json(self._group, value))

    def alltoall(self, parts: Array | Sequence[Any]) -> Any:
        """Send part `r` to rank `r`, and return the parts sent here, by rank.

        A list of arrays, of any lengths, gives a list. One array is cut into equal blocks along
        its first axis, and gives one array.
        """
        return self._run(self._alltoall(parts))

    def ialltoall(self, parts: Array | Sequence[Any]) -> Request[Any]:
        return self._submit(self._alltoall(parts))

    def _alltoall(self, parts: Array | Sequence[Any]) -> Collective:
        if isinstance(parts, np.ndarray):
            return exchanges.alltoall_blocks(self._group, parts)
        return exchanges.alltoall_parts(self._group, parts)

    def barrier(self) -> None:
        if self.size > 1:
            super().barrier()

    def send(self, a: Any, dest: int, tag: int = 0) -> None:
        """Send an array. This does not wait for `dest` to ask for it."""
        array = as_array(a)
        is_lent = dest != self.rank and is_plain(array)
        self._engine.run(self._sending(array if is_lent else snapshot(array), dest, tag))

    def isend(self, a: Any, dest: int, tag: int = 0) -> Request[None]:
        task = self._sending(snapshot(as_array(a)), dest, tag)
        self._engine.submit(task)
        return Request(self._engine, task)

    def _sending(self, array: Array, dest: int, tag: int) -> SendTask:
        self._group.check_bytes("the array", array.nbytes)
        return SendTask(
            self._group, array, self._rank("dest", dest), whole_number("tag", tag, 0, _MAX_TAG)
        )

    def recv(
        self, source: int | None = None, tag: int | None = None, *, timeout: float | None = None
    ) -> Message:
        """The first message from `source` with `tag`, where None matches any.

        After `timeout` seconds this raises WaitTimeoutError, and the message is left for later.
        """
        task = self._receiving(source, tag)
        self._engine.receive(task, timeout)
        message: Message = task.result
        return message

    def irecv(self, source: int | None = None, tag: int | None = None) -> Request[Message]:
        task = self._receiving(source, tag)
        self._engine.submit(task)
        return Request(self._engine, task)

    def _receiving(self, source: int | None, tag: int | None) -> ReceiveTask:
        return ReceiveTask(
            self._group,
            None if source is None else self._rank("source", source),
            None if tag is None else whole_number("tag", tag, 0, _MAX_TAG),
        )

    @overload
    def split(self, color: int, key: int = 0) -> "Communicator": ...
    @overload
    def split(self, color: int | None, key: int = 0) -> "Communicator | None": ...
    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """A communicator of the ranks that gave this `color`, in order of `key` and then rank.

        A rank that gives None joins none, and gets None.
        """
        ranks = self._ranks_by_color("split", color, key).get(color, [])
        group = self._group.child(ranks)
        return None if color is None else Communicator(self._engine, group)

    def intercomm(self, color: int | None, key: int = 0) -> InterCommunicator | None:
        """Like `split` into exactly two groups, but the result communicates between them."""
        sides = self._ranks_by_color("intercomm", color, key)
        if len(sides) != 2:
            raise ParameterError(
                f"intercomm needs exactly two colors, but the ranks gave {sorted(sides)}"
            )
        first, second = sides.values()
        group = self._group.child(first + second)
        return None if color is None else InterCommunicator(self._engine, group, len(first))

    def _ranks_by_color(self, call: str, color: int | None, key: int) -> dict[Any, list[int]]:
        if color is not None:
            color = whole_number("color", color, 0, _MAX_TAG)
        key = whole_number("key", key, -_MAX_TAG, _MAX_TAG)
        choices = self._run(exchanges.allgather_json(self._group, [color, key], call))
        ranks: dict[Any, list[int]] = {}
        for rank in sorted(range(self.size), key=lambda rank: choices[rank][1]):
            if choices[rank][0] is not None:
                ranks.setdefault(choices[rank][0], []).append(rank)
        return ranks


def over(
    transport: Transport,
    rank: int,
    size: int,
    limit: int,
    heartbeat: Heartbeat | None = None,
    local_rank: int | None = None,
) -> Communicator:
    """The communicator of a whole job."""
    engine = Engine(rank, size, transport, limit, heartbeat, local_rank)
    return Communicator(engine, Group(range(size), rank, limit), owns_job=True)


def in_process(size: int, limit: int = MAX_MESSAGE_BYTES) -> list[Communicator]:
    """A communicator for each of `size` threads."""
    inboxes = [Inbox() for _ in range(size)]
    return [over(MemoryTransport(rank, inboxes), rank, size, limit) for rank in range(size)]


def single() -> Communicator:
    """The communicator of one machine: rank 0 of 1. It starts no thread and needs no closing."""
    return in_process(1)[0]
