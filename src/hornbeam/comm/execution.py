"""Running schedules on arrays.

A *program* is a generator. It yields the bytes to send and the places to receive into for one
step, is resumed when those transfers are done, and returns the collective's result. It never
touches a transport, so any thread can advance it.
"""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from hornbeam.comm.arrays import NO_BYTES, Array, assign, bytes_of
from hornbeam.comm.ops import Op
from hornbeam.comm.recycling import temporary
from hornbeam.comm.schedules.steps import Combine, Schedule

T = TypeVar("T")
Transfers = list[tuple[int, memoryview]]
Program = Generator[tuple[Transfers, Transfers], None, T]


class Collective(NamedTuple):
    """A call whose arguments are checked and whose input is copied, ready to start."""

    name: str
    signature: bytes
    program: Program[Any]


def execute(
    schedule: Schedule, work: Array, op: Op | None = None, lent: Array | None = None
) -> Program[None]:
    """Run `schedule` in place on a C-ordered array, whose elements lie along the first axis."""
    if work.ndim == 0:
        work = work.reshape(1)
    scratch, scratch_bytes = work, NO_BYTES
    if schedule.scratch_length:
        scratch = temporary((schedule.scratch_length, *work.shape[1:]), work.dtype)
        scratch_bytes = bytes_of(scratch)
    arrays, memory = [work, scratch], [bytes_of(work), scratch_bytes]
    if lent is not None:
        arrays.append(lent)
        memory.append(bytes_of(lent))
    width = work.nbytes // (len(work) or 1)
    for sends, receives, actions in schedule.steps:
        yield (
            [(peer, memory[at][start * width : stop * width]) for peer, (at, start, stop) in sends],
            [
                (peer, memory[at][start * width : stop * width])
                for peer, (at, start, stop) in receives
            ],
        )
        for action in actions:
            operands = [arrays[at][start:stop] for at, start, stop in action]
            if not operands[0].size:
                continue
            if type(action) is Combine:
                assert op is not None
                op.combine(*operands)
            else:
                assign(operands[1], operands[0])
