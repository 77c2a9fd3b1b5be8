"""Schedules that combine elements.

Most keep rank order: an operand always stands for a run of neighbouring ranks, and is combined
with the next run on the correct side. The ring and recursive halving do not, and so serve
commutative operations only.
"""

from hornbeam.comm.schedules.movement import others
from hornbeam.comm.schedules.steps import (
    WORK,
    Combine,
    Copy,
    Offsets,
    Region,
    Step,
    Transfer,
    block,
    distances,
    receive,
    scratch_for,
    send,
    shifted,
)


def reduce_tree(rank: int, size: int, root: int, whole: Region) -> list[Step]:
    """A binomial tree to rank 0, then a send: a tree rotated to the root would lose the order."""
    theirs = scratch_for(whole)
    steps = []
    for distance in distances(size):
        if rank & distance:
            steps.append(send(rank - distance, whole))
            break
        if rank + distance < size:
            steps.append(receive(rank + distance, theirs, Combine(whole, theirs, whole)))
    if root != 0 and rank in (0, root):
        steps.append(send(root, whole) if rank == 0 else receive(0, whole))
    return steps


class _Seats:
    """A power of two of seats for any number of ranks: the first ranks share theirs in pairs."""

    def __init__(self, rank: int, size: int) -> None:
        self.count = 1 << (size.bit_length() - 1)
        self._pairs = size - self.count
        self.is_shared = rank < 2 * self._pairs
        self.stands_by = self.is_shared and rank % 2 == 0
        self.mine = rank // 2 if self.is_shared else rank - self._pairs

    def first_rank(self, seat: int) -> int:
        return seat + min(seat, self._pairs)

    def holder(self, seat: int) -> int:
        return self.first_rank(seat + 1) - 1


def _take_from_the_left(peer: int, whole: Region) -> Step:
    theirs = scratch_for(whole)
    return receive(peer, theirs, Combine(theirs, whole, whole))


def allreduce_doubling(rank: int, size: int, whole: Region) -> list[Step]:
    """Recursive doubling. Partners combine the same operands in the same order: the same bits."""
    seats, theirs = _Seats(rank, size), scratch_for(whole)
    if seats.stands_by:
        return [send(rank + 1, whole), receive(rank + 1, whole)]
    steps = []
    for distance in distances(seats.count):
        peer = seats.holder(seats.mine ^ distance)
        combine = Combine(whole, theirs, whole) if rank < peer else Combine(theirs, whole, whole)
        steps.append(Step([Transfer(peer, whole)], [Transfer(peer, theirs)], [combine]))
    if seats.is_shared:
        return [_take_from_the_left(rank - 1, whole), *steps, send(rank - 1, whole)]
    return steps


def reduce_scatter_halving(rank: int, offsets: Offsets) -> list[Step]:
    """Recursive halving: at each step a rank gives away half of the blocks that it still holds."""
    seats, whole = _Seats(rank, len(offsets) - 1), Region(WORK, 0, offsets[-1])
    if seats.stands_by:
        return [send(rank + 1, whole), receive(rank + 1, block(offsets, rank))]

    def half_around(seat: int, width: int) -> Region:
        first = seat - seat % width
        return Region(
            WORK, offsets[seats.first_rank(first)], offsets[seats.first_rank(first + width)]
        )

    steps = []
    for distance in reversed(distances(seats.count)):
        peer = seats.holder(seats.mine ^ distance)
        kept, given = (
            half_around(seats.mine, distance),
            half_around(seats.mine ^ distance, distance),
        )
        theirs = scratch_for(kept)
        steps.append(
            Step([Transfer(peer, given)], [Transfer(peer, theirs)], [Combine(kept, theirs, kept)])
        )
    if seats.is_shared:
        return [
            _take_from_the_left(rank - 1, whole),
            *steps,
            send(rank - 1, block(offsets, rank - 1)),
        ]
    return steps


def reduce_scatter_ring(rank: int, offsets: Offsets) -> list[Step]:
    size = len(offsets) - 1
    steps = []
    for turn in range(1, size):
        mine = block(offsets, (rank - turn - 1) % size)
        theirs = scratch_for(mine)
        steps.append(
            Step(
                [Transfer((rank + 1) % size, block(offsets, (rank - turn) % size))],
                [Transfer((rank - 1) % size, theirs)],
                [Combine(theirs, mine, mine)],
            )
        )
    return steps


def _transpose(rank: int, offsets: Offsets) -> tuple[Step, list[Region]]:
    """The step that brings every rank's version of this rank's block here, and where they lie."""
    size, mine = len(offsets) - 1, block(offsets, rank)
    versions = [scratch_for(mine, slot) for slot in range(size - 1)]
    versions.insert(rank, mine)
    peers = others(rank, size)
    sends = [Transfer(peer, block(offsets, peer)) for peer in peers]
    return Step(sends, [Transfer(peer, versions[peer]) for peer in peers]), versions


def reduce_scatter_direct(rank: int, offsets: Offsets) -> list[Step]:
    """Each block goes straight to its owner, which folds from left to right."""
    step, versions = _transpose(rank, offsets)
    total, actions = versions[0], []
    for peer in range(1, len(versions)):
        out = versions[rank] if peer >= rank else total
        actions.append(Combine(total, versions[peer], out))
        total = out
    return [step._replace(actions=actions)]


def scan_doubling(rank: int, size: int, whole: Region) -> list[Step]:
    steps = []
    for distance in distances(size):
        step = _take_from_the_left(rank - distance, whole) if rank >= distance else Step()
        if rank + distance < size:
            step = step._replace(sends=[Transfer(rank + distance, whole)])
        steps.append(step)
    return steps


def exscan_doubling(rank: int, size: int, whole: Region) -> list[Step]:
    """Every input moves one rank up, and the ranks from 1 on scan what they were given."""
    sends = [Transfer(rank + 1, whole)] if rank + 1 < size else []
    if rank == 0:
        return [Step(sends)]
    theirs = scratch_for(whole)
    shift = Step(sends, [Transfer(rank - 1, theirs)], [Copy(theirs, whole)])
    return [shift, *shifted(scan_doubling(rank - 1, size - 1, whole), 1)]


def scan_direct(rank: int, offsets: Offsets, *, exclusive: bool) -> list[Step]:
    """Each rank works out every prefix of one block, and hands them back."""
    size, lag = len(offsets) - 1, int(exclusive)
    step, versions = _transpose(rank, offsets)
    prefixes = [Combine(versions[p - 1], versions[p], versions[p]) for p in range(1, size - lag)]
    peers = others(rank, size)
    hand_back = Step(
        [Transfer(peer, versions[peer - lag]) for peer in peers if peer >= lag],
        [Transfer(peer, block(offsets, peer)) for peer in peers if rank >= lag],
        [Copy(versions[rank - 1], versions[rank])] if exclusive and rank > 0 else [],
    )
    return [step._replace(actions=prefixes), hand_back]
