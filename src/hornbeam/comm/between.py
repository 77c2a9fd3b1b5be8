"""Reductions between two groups, with the meaning that MPI gives them on an inter-communicator:
a group receives the fold of the *other* group's arrays."""

from collections.abc import Sequence
from typing import Any

from hornbeam.comm.arrays import (
    Array,
    blank,
    check_out,
    decode_layout,
    deliver,
    encode_layout,
    snapshot,
)
from hornbeam.comm.base import BaseCommunicator
from hornbeam.comm.engine import Engine, Request
from hornbeam.comm.exchanges import share_json, to_json
from hornbeam.comm.execution import Collective, Program, execute
from hornbeam.comm.group import Group, whole_number
from hornbeam.comm.ops import SUM, Op
from hornbeam.comm.reductions import checked_counts, operand, own_block
from hornbeam.comm.schedules import catalogue
from hornbeam.comm.schedules.steps import offsets_of
from hornbeam.comm.signature import Terms, array_terms, disagreement, sign
from hornbeam.errors import CommError

ROOT = "root"
"""The `root=` of the rank that receives a reduce from the other group. Its neighbours pass None."""


class InterCommunicator(BaseCommunicator):
    """`rank` and `size` are within this rank's own group; the other has `remote_size` ranks."""

    def __init__(
        self, engine: Engine, group: Group, first_size: int, owns_job: bool = False
    ) -> None:
        super().__init__(engine, group, owns_job)
        self._sides = range(first_size), range(first_size, group.size)
        self._mine, self._theirs = self._sides if group.rank < first_size else self._sides[::-1]
        self.rank, self.size = group.rank - self._mine.start, len(self._mine)
        self.remote_size = len(self._theirs)

    def allreduce(self, a: Any, op: Op = SUM, *, out: Array | None = None) -> Array:
        return self.iallreduce(a, op, out=out).wait()

    def iallreduce(self, a: Any, op: Op = SUM, *, out: Array | None = None) -> Request[Array]:
        work = self._copy_of(a, op)
        if out is not None:
            check_out(out, work.shape, work.dtype)
        length = len(work) if work.ndim else 1
        schedule = catalogue.swap_between(self._group.rank, self._mine, self._theirs, length, None)

        def program() -> Program[Array]:
            yield from execute(schedule, work, op)
            return deliver(work, out)

        return self._start("allreduce", _terms(work, op), program())

    def reduce_scatter(
        self, a: Any, op: Op = SUM, counts: Sequence[int] | None = None, *, out: Array | None = None
    ) -> Array:
        """The other group's fold, scattered over this group by this group's `counts`."""
        return self.ireduce_scatter(a, op, counts, out=out).wait()

    def ireduce_scatter(
        self, a: Any, op: Op = SUM, counts: Sequence[int] | None = None, *, out: Array | None = None
    ) -> Request[Array]:
        work = self._copy_of(a, op)
        shares = checked_counts(work, counts, self.size)
        offsets = offsets_of(shares)
        if out is not None:
            check_out(out, (shares[self.rank], *work.shape[1:]), work.dtype)
        schedule = catalogue.swap_between(
            self._group.rank, self._mine, self._theirs, len(work), offsets
        )

        def program() -> Program[Array]:
            stated = yield from share_json(self._group, to_json({"counts": shares}))
            for side in self._sides:
                self._require_agreement("reduce_scatter", {rank: stated[rank] for rank in side})
            yield from execute(schedule, work, op)
            return own_block(work, offsets[self.rank], shares[self.rank], out)

        return self._start("reduce_scatter", _terms(work, op), program())

    def reduce_scatter_block(self, a: Any, op: Op = SUM, *, out: Array | None = None) -> Array:
        return self.reduce_scatter(a, op, out=out)

    def ireduce_scatter_block(
        self, a: Any, op: Op = SUM, *, out: Array | None = None
    ) -> Request[Array]:
        return self.ireduce_scatter(a, op, out=out)

    def reduce(
        self, a: Any, op: Op = SUM, *, root: int | str | None, out: Array | None = None
    ) -> Array | None:
        """One group gives arrays, and the rank in the other group that is to get their fold.

        That rank passes `root=ROOT` and the rest of its group `root=None`; their `a` is not used.
        """
        return self.ireduce(a, op, root=root, out=out).wait()

    def ireduce(
        self, a: Any, op: Op = SUM, *, root: int | str | None, out: Array | None = None
    ) -> Request[Array | None]:
        group, work = self._group, None
        statement: dict[str, Any] = {"root": root}
        if root is not None and root != ROOT:
            work = self._copy_of(a, op)
            statement = {
                "root": whole_number("root", root, 0, self.remote_size - 1),
                **_terms(work, op),
                "layout": [encode_layout(work.shape, work.dtype).decode(), work.nbytes],
            }

        def program() -> Program[Array | None]:
            stated = yield from share_json(group, to_json(statement))
            receiver, agreed = self._find_root(stated)
            buffer = work
            if buffer is None:
                if group.rank != receiver:
                    return None
                layout, num_bytes = agreed["layout"]
                group.check_bytes("the other group's array", num_bytes)
                buffer = blank(*decode_layout(layout.encode(), num_bytes))
                if out is not None:
                    check_out(out, buffer.shape, buffer.dtype)
            schedule = catalogue.reduce_between(
                group.rank, self._mine, self._theirs, receiver, agreed["length"]
            )
            yield from execute(schedule, buffer, op)
            return deliver(buffer, out) if group.rank == receiver else None

        return self._start("reduce", {}, program())

    def _find_root(self, stated: list[Terms]) -> tuple[int, Terms]:
        """The receiving rank, and what the giving group has agreed on."""
        roots = [terms["root"] for terms in stated]
        for givers, takers in (self._sides, self._sides[::-1]):
            if type(root := roots[givers.start]) is int:
                self._require_agreement("reduce", {rank: stated[rank] for rank in givers})
                if all(roots[rank] == (ROOT if rank == takers[root] else None) for rank in takers):
                    return takers[root], stated[givers.start]
        claims = zip(self._group.members, roots, strict=True)
        raise CommError(
            "ranks disagree on the root in a reduce between groups: "
            + ", ".join(
                f"rank {rank} has {'ROOT' if root == ROOT else root}" for rank, root in claims
            )
        )

    def _require_agreement(self, call: str, stated: dict[int, Terms]) -> None:
        by_member = {self._group.members[rank]: terms for rank, terms in stated.items()}
        if reason := disagreement(f"a {call} between groups", by_member):
            raise CommError(reason)

    def _copy_of(self, a: Any, op: Op) -> Array:
        array = operand(a, op)
        self._group.check_bytes("the array", array.nbytes)
        return snapshot(array)

    def _start(self, name: str, terms: Terms, program: Program[Any]) -> Request[Any]:
        return self._submit(Collective(name, sign(name, terms), program))


def _terms(array: Array, op: Op) -> Terms:
    return array_terms(array.shape, array.dtype) | {"operation": repr(op)}
