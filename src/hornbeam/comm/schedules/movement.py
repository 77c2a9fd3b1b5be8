"""Schedules that move elements without combining them."""

from hornbeam.comm.schedules.steps import (
    WORK,
    Offsets,
    Region,
    Step,
    Transfer,
    block,
    distances,
    receive,
    send,
)


def barrier(rank: int, size: int) -> list[Step]:
    """Dissemination: after log2(size) steps each rank has heard, indirectly, from all."""
    nothing = Region(WORK, 0, 0)
    return [
        Step([Transfer((rank + d) % size, nothing)], [Transfer((rank - d) % size, nothing)])
        for d in distances(size)
    ]


def bcast_tree(rank: int, size: int, root: int, region: Region) -> list[Step]:
    """A binomial tree, rotated to the root."""
    position = (rank - root) % size
    steps = []
    for distance in distances(size):
        if distance <= position < 2 * distance:
            steps.append(receive((rank - distance) % size, region))
        elif position < distance and position + distance < size:
            steps.append(send((rank + distance) % size, region))
    return steps


def scatter_direct(rank: int, root: int, offsets: Offsets) -> list[Step]:
    if rank != root:
        return [receive(root, block(offsets, rank))]
    return [Step(sends=_blocks_of_others(root, offsets))]


def gather_direct(rank: int, root: int, offsets: Offsets) -> list[Step]:
    if rank != root:
        return [send(root, block(offsets, rank))]
    return [Step(receives=_blocks_of_others(root, offsets))]


def gather_tree(rank: int, root: int, offsets: Offsets) -> list[Step]:
    """A binomial tree, rotated to the root: a subtree's blocks travel together."""
    size = len(offsets) - 1
    position = (rank - root) % size
    steps: list[Step] = []
    for distance in distances(size):
        if position & distance:
            count = min(distance, size - position)
            return [*steps, Step(sends=_run((rank - distance) % size, offsets, rank, count))]
        if position + distance < size:
            child, count = (rank + distance) % size, min(distance, size - position - distance)
            steps.append(Step(receives=_run(child, offsets, child, count)))
    return steps


def allgather_doubling(rank: int, offsets: Offsets) -> list[Step]:
    """Bruck's algorithm: the run of blocks that a rank holds doubles at each step."""
    size = len(offsets) - 1
    steps = []
    for distance in distances(size):
        count = min(distance, size - distance)
        before, after = (rank - distance) % size, (rank + distance) % size
        steps.append(Step(_run(before, offsets, rank, count), _run(after, offsets, after, count)))
    return steps


def allgather_ring(rank: int, offsets: Offsets) -> list[Step]:
    size = len(offsets) - 1
    return [
        Step(
            [Transfer((rank + 1) % size, block(offsets, (rank - turn) % size))],
            [Transfer((rank - 1) % size, block(offsets, (rank - turn - 1) % size))],
        )
        for turn in range(size - 1)
    ]


def alltoall_direct(rank: int, outgoing: Offsets, incoming: Offsets) -> list[Step]:
    """Both sets of blocks lie in WORK. A rank's block for itself is left where it is."""
    return [Step(_blocks_of_others(rank, outgoing), _blocks_of_others(rank, incoming))]


def others(rank: int, size: int) -> list[int]:
    """Every other rank, starting after this one, so that all do not send to rank 0 first."""
    return [(rank + distance) % size for distance in range(1, size)]


def _blocks_of_others(rank: int, offsets: Offsets) -> list[Transfer]:
    return [Transfer(peer, block(offsets, peer)) for peer in others(rank, len(offsets) - 1)]


def _run(peer: int, offsets: Offsets, first: int, count: int) -> list[Transfer]:
    """`count` blocks from `first` on: two messages if they wrap past the last block."""
    size = len(offsets) - 1
    transfers = [Transfer(peer, Region(WORK, offsets[first], offsets[min(first + count, size)]))]
    if first + count > size:
        transfers.append(Transfer(peer, Region(WORK, 0, offsets[first + count - size])))
    return transfers
