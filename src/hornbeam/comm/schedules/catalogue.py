"""Which algorithms each collective has, which one suits a call, and the schedule of each.

No rank can finish a reduction's schedule before it has heard, at least indirectly, from every
other. Each message carries the call's signature, so finishing proves that all ranks agreed. The
algorithms that would let a rank leave early start with a barrier for that reason. Broadcast and
gather need none, because they follow an exchange of lengths.
"""

from functools import lru_cache

from hornbeam.comm.schedules import folding, movement
from hornbeam.comm.schedules.steps import (
    WORK,
    Copy,
    Offsets,
    Region,
    Schedule,
    Step,
    Transfer,
    receive,
    scratch_for,
    send,
    shifted,
)
from hornbeam.errors import ParameterError

SMALL_BYTES = 64 * 1024
"""Up to this size a message costs little more than an empty one, so rounds are what count."""

ALGORITHMS = {
    "allreduce": ("doubling", "tree", "direct", "halving", "ring"),
    "reduce": ("tree", "direct", "halving", "ring"),
    "reduce_scatter": ("doubling", "direct", "halving", "ring"),
    "scan": ("doubling", "direct"),
    "exscan": ("doubling", "direct"),
    "bcast": ("tree", "ring"),
    "gather": ("tree", "direct"),
    "allgather": ("doubling", "ring"),
}
REORDERING = ("halving", "ring")

_REDUCE_SCATTER = {
    "direct": folding.reduce_scatter_direct,
    "halving": folding.reduce_scatter_halving,
    "ring": folding.reduce_scatter_ring,
}


def check_algorithm(collective: str, algorithm: str | None, commutative: bool = True) -> None:
    known = ALGORITHMS[collective]
    valid = [name for name in known if commutative or name not in REORDERING]
    if algorithm is None or algorithm in valid:
        return
    problem = (
        "combines ranks out of order, which is wrong for a non-commutative operation"
        if algorithm in known
        else f"is not an algorithm of {collective}"
    )
    raise ParameterError(f"algorithm={algorithm!r} {problem}; use one of {', '.join(valid)}")


def choose(
    collective: str, size: int, length: int, num_bytes: int, commutative: bool = True
) -> str:
    """The fewest rounds for a small call, the fewest bytes for a large one."""
    if collective == "reduce_scatter" and commutative:
        return "halving" if num_bytes <= size * SMALL_BYTES else "ring"
    if num_bytes <= SMALL_BYTES:
        return ALGORITHMS[collective][0]
    if collective not in ("allreduce", "reduce", "reduce_scatter"):
        return ALGORITHMS[collective][1]
    if length < size and collective != "reduce_scatter":
        return "tree"  # too few elements to share out
    if not commutative:
        return "direct"
    return "halving" if num_bytes <= size * SMALL_BYTES else "ring"


@lru_cache(maxsize=256)
def schedule(
    collective: str, algorithm: str, rank: int, offsets: Offsets, root: int = 0
) -> Schedule:
    return Schedule.of(_steps(collective, algorithm, rank, offsets, root))


def _steps(collective: str, algorithm: str, rank: int, offsets: Offsets, root: int) -> list[Step]:
    size, whole = len(offsets) - 1, Region(WORK, 0, offsets[-1])
    match collective, algorithm:
        case "allreduce" | "reduce_scatter", "doubling":
            return folding.allreduce_doubling(rank, size, whole)
        case "allreduce", "tree":
            return folding.reduce_tree(rank, size, 0, whole) + movement.bcast_tree(
                rank, size, 0, whole
            )
        case "allreduce", "halving":
            return folding.reduce_scatter_halving(rank, offsets) + movement.allgather_doubling(
                rank, offsets
            )
        case "allreduce", _:
            return _REDUCE_SCATTER[algorithm](rank, offsets) + movement.allgather_ring(
                rank, offsets
            )
        case "reduce", "tree":
            return movement.barrier(rank, size) + folding.reduce_tree(rank, size, root, whole)
        case "reduce", _:
            return _REDUCE_SCATTER[algorithm](rank, offsets) + movement.gather_direct(
                rank, root, offsets
            )
        case "reduce_scatter", _:
            return _REDUCE_SCATTER[algorithm](rank, offsets)
        case "scan", "doubling":
            return movement.barrier(rank, size) + folding.scan_doubling(rank, size, whole)
        case "exscan", "doubling":
            return movement.barrier(rank, size) + folding.exscan_doubling(rank, size, whole)
        case "scan" | "exscan", "direct":
            return folding.scan_direct(rank, offsets, exclusive=collective == "exscan")
        case "bcast", "tree":
            return movement.bcast_tree(rank, size, root, whole)
        case "bcast", "ring":
            return movement.scatter_direct(rank, root, offsets) + movement.allgather_ring(
                rank, offsets
            )
        case "gather", "tree":
            return movement.gather_tree(rank, root, offsets)
        case "gather", "direct":
            return movement.gather_direct(rank, root, offsets)
        case "allgather", "doubling":
            return movement.allgather_doubling(rank, offsets)
        case "allgather", "ring":
            return movement.allgather_ring(rank, offsets)
        case "barrier", "doubling":
            return movement.barrier(rank, size)
    raise AssertionError(f"no schedule for {collective} by {algorithm}")


def reduce_between(rank: int, mine: range, theirs: range, root: int, length: int) -> Schedule:
    """The fold of the group that `root` is not in. Ranks are numbered across both groups."""
    whole = Region(WORK, 0, length)
    if root in mine:
        return Schedule.of([receive(theirs.start, whole)] if rank == root else [])
    steps = shifted(folding.reduce_tree(rank - mine.start, len(mine), 0, whole), mine.start)
    return Schedule.of([*steps, send(root, whole)] if rank == mine.start else steps)


def swap_between(
    rank: int, mine: range, theirs: range, length: int, offsets: Offsets | None
) -> Schedule:
    """Each group gets the other's fold: all of it, or scattered in the blocks of `offsets`."""
    local, whole = rank - mine.start, Region(WORK, 0, length)
    steps = shifted(folding.reduce_tree(local, len(mine), 0, whole), mine.start)
    if local == 0:
        incoming = scratch_for(whole)
        leader = theirs.start
        steps.append(
            Step([Transfer(leader, whole)], [Transfer(leader, incoming)], [Copy(incoming, whole)])
        )
    if offsets is None:
        spread = movement.bcast_tree(local, len(mine), 0, whole)
    else:
        spread = movement.scatter_direct(local, 0, offsets)
    return Schedule.of(steps + shifted(spread, mine.start))
