"""What a schedule is made of.

A rank has two buffers of elements: WORK, which starts with its input and ends with its result,
and SCRATCH. In a step, all sends and receives proceed together; when they are done, the actions
run in order. Messages between two ranks are matched in the order in which both list them.

`Offsets` cut WORK into one block for each rank: block `r` is `offsets[r]:offsets[r + 1]`.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

WORK, SCRATCH = 0, 1
INPUT = 2  # the caller's own array, read-only: see `lending`

Offsets = tuple[int, ...]


class Region(NamedTuple):
    buffer: int
    start: int
    stop: int


class Transfer(NamedTuple):
    peer: int
    region: Region


class Combine(NamedTuple):
    left: Region
    right: Region
    out: Region


class Copy(NamedTuple):
    source: Region
    out: Region


class Step(NamedTuple):
    sends: Sequence[Transfer] = ()
    receives: Sequence[Transfer] = ()
    actions: Sequence[Combine | Copy] = ()


class Schedule(NamedTuple):
    steps: Sequence[Step]
    scratch_length: int

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Schedule":
        # SCRATCH holds nothing but what was received into it.
        received = (transfer.region for step in steps for transfer in step.receives)
        return cls(steps, max((r.stop for r in received if r.buffer == SCRATCH), default=0))


def offsets_of(counts: Sequence[int]) -> Offsets:
    return (0, *accumulate(counts))


def even_offsets(length: int, size: int) -> Offsets:
    return tuple(length * rank // size for rank in range(size + 1))


def block(offsets: Offsets, rank: int) -> Region:
    return Region(WORK, offsets[rank], offsets[rank + 1])


def scratch_for(region: Region, slot: int = 0) -> Region:
    length = region.stop - region.start
    return Region(SCRATCH, slot * length, (slot + 1) * length)


def send(peer: int, region: Region) -> Step:
    return Step(sends=[Transfer(peer, region)])


def receive(peer: int, region: Region, *actions: Combine | Copy) -> Step:
    return Step(receives=[Transfer(peer, region)], actions=actions)


def distances(size: int) -> list[int]:
    """The powers of two below `size`."""
    return [1 << power for power in range((size - 1).bit_length())]


def shifted(steps: Sequence[Step], first: int) -> list[Step]:
    """A group's steps, for when its ranks are numbered from `first`."""
    return [
        Step(
            [Transfer(first + peer, region) for peer, region in step.sends],
            [Transfer(first + peer, region) for peer, region in step.receives],
            step.actions,
        )
        for step in steps
    ]
