"""Leaf-wise growth in batches.

The leaf-wise tree always splits the leaf that gains most (of equals, the lowest-numbered). That
order is replayed over the nodes already expanded until it meets one that is not. That node must be
expanded, and with it go those that rank well inside the remaining budget of leaves. A wrong guess
costs time but is never part of the tree, so the result is the leaf-wise tree for any batches.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import FROM_ROWS, FROM_SIBLING, KEPT, TreeTables, record
from hornbeam.boosting.growth.leaf_heap import pop, push
from hornbeam.boosting.growth.monotone_bounds import MonotoneBounds, bound_children, update_bounds
from hornbeam.boosting.growth.nodes import add_children, complete_root
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, kernel, subkernel

# An eviction compares this many nodes, so that its cost does not grow with the tree.
_EVICTION_CHOICES = 96

PROGRESS = record(
    max_splits="i8",
    max_depth="i8",
    speculation="f8",
    guess_floor="f8",  # a node that gains less is not expanded on a guess
    num_nodes="i8",
    num_splits="i8",
    batch_size="i8",
    num_candidates="i8",
    num_free="i8",
    next_eviction="i8",
)


class Replay(NamedTuple):
    progress: Array  # one PROGRESS
    order: Array  # int32: the nodes split so far, in the tree's order
    candidates: Array  # int32: a heap of the tree's leaves that have a split
    guesses: Array  # a scratch heap
    free_slots: Array  # int32: a stack of unused histogram slots
    expansions: Array  # EXPANSION: the current batch
    monotone_factors: Array  # by depth
    has_missing: Array  # per feature


def max_nodes(max_splits: int) -> int:
    """Guesses stop after twice `max_splits` expansions, so there are at most three times that."""
    return 6 * max_splits + 1


def useful_histograms(max_splits: int) -> int:
    """The leaves that can still be split are at most half the final number; the rest is slack."""
    return min(3 * max_splits + 2, max_splits * 5 // 8 + 24)


@inline
def _release_slot(node: Record, replay: Replay) -> None:
    if node.slot >= 0:
        replay.free_slots[replay.progress[0].num_free], node.slot = node.slot, -1
        replay.progress[0].num_free += 1


@subkernel
def _take_slot(nodes: Array, splits: Array, settled: int, replay: Replay) -> int:
    """A free slot, or else that of an unpromising leaf among the first `settled` nodes."""
    progress = replay.progress[0]
    if progress.num_free == 0:
        worst, seen = -1, 0
        for step in range(settled):
            node = (progress.next_eviction + step) % settled
            if nodes[node].slot >= 0 and nodes[node].left < 0:
                worst = node if worst < 0 or splits[node].gain < splits[worst].gain else worst
                seen += 1
                if seen == _EVICTION_CHOICES:
                    progress.next_eviction = node + 1
                    break
        _release_slot(nodes[worst], replay)
    progress.num_free -= 1
    return replay.free_slots[progress.num_free]  # type: ignore[no-any-return]


@inline
def _assign_histograms(
    expansion: Record, nodes: Array, splits: Array, settled: int, replay: Replay
) -> None:
    parent, small, large = nodes[expansion.parent], nodes[expansion.left], nodes[expansion.right]
    if small.count > large.count:
        small, large = large, small
    if parent.slot >= 0 and large.searched:
        large.source, large.slot, parent.slot = FROM_SIBLING, parent.slot, -1
    _release_slot(parent, replay)
    for child in (small, large):
        if child.slot < 0 and (child.searched or large.source == FROM_SIBLING):
            child.source, child.slot = FROM_ROWS, _take_slot(nodes, splits, settled, replay)


@inline
def _advance(nodes: Array, splits: Array, replay: Replay) -> None:
    """Take the best leaves into the tree for as long as their children are known."""
    progress, heap = replay.progress[0], replay.candidates
    size = progress.num_candidates
    if progress.num_splits == 0:
        size = push(heap, 0, 0, nodes, splits)
    while size > 0 and progress.num_splits < progress.max_splits and nodes[heap[0]].left >= 0:
        best = heap[0]
        size = pop(heap, size, nodes, splits)
        replay.order[progress.num_splits] = best
        progress.num_splits += 1
        left = nodes[best].left
        nodes[left].leaf, nodes[left + 1].leaf = nodes[best].leaf, progress.num_splits
        for child in range(left, left + 2):
            size = push(heap, size, child, nodes, splits)
    progress.num_candidates = size


@inline
def _choose_parents(nodes: Array, splits: Array, replay: Replay) -> int:
    progress, heap = replay.progress[0], replay.guesses
    remaining, size = progress.max_splits - progress.num_splits, progress.num_candidates
    depth = min(remaining, max(1, int(remaining * progress.speculation)))
    # The best few of a heap lie in as many of its top levels.
    size = min(size, (1 << min(depth, 32)) - 1)
    for i in range(size):
        heap[i] = replay.candidates[i]
    room = max(1, min(len(replay.expansions), 2 * progress.max_splits - progress.num_nodes // 2))
    count = 0
    for _ in range(depth):
        if (
            size == 0
            or count == room
            or (count > 0 and splits[heap[0]].gain < progress.guess_floor)
        ):
            break
        best = heap[0]
        size = pop(heap, size, nodes, splits)
        if nodes[best].left < 0:
            replay.expansions[count].parent = best
            count += 1
        else:
            for child in range(nodes[best].left, nodes[best].left + 2):
                size = push(heap, size, child, nodes, splits)
    return count


@inline
def _prepare_revisit(tables: TreeTables, replay: Replay, number: int) -> None:
    """Give an unexpanded node a histogram again, so that it can be searched on new terms."""
    node = tables.nodes[number]
    node.source = KEPT
    if node.slot < 0:
        settled = replay.progress[0].num_nodes
        node.source, node.slot = FROM_ROWS, _take_slot(tables.nodes, tables.splits, settled, replay)


@inline
def _rank_again(tables: TreeTables, replay: Replay) -> None:
    """Rebuild the heap of candidates after their splits have changed."""
    progress, nodes, heap = replay.progress[0], tables.nodes, replay.candidates
    taken, size = replay.guesses[: progress.num_nodes], 0
    for node in range(len(taken)):
        taken[node] = 0
    for node in replay.order[: progress.num_splits]:
        taken[node] = 1
    for node in range(1, len(taken)):
        if taken[nodes[node].parent] and not taken[node]:
            size = push(heap, size, node, nodes, tables.splits)
    progress.num_candidates = size


@subkernel
def next_batch(tables: TreeTables, replay: Replay, bounds: MonotoneBounds | None) -> int:
    """Fill `replay.expansions` and return how many there are: 0 when the tree is whole.

    With no nodes yet, the batch is the search of the root, which has its sums and key. With
    `bounds`, a batch has one expansion, and a leaf whose bounds have changed since its search is
    searched again before it is split.
    """
    progress, expansions = replay.progress[0], replay.expansions
    nodes, splits = tables.nodes, tables.splits
    if progress.num_nodes == 0:
        complete_root(tables, progress.max_depth, replay.monotone_factors)
        progress.num_nodes, progress.num_splits, progress.num_candidates = 1, 0, 0
        progress.num_free = len(replay.free_slots) - 1
        for i in range(progress.num_free):
            replay.free_slots[i] = progress.num_free - i
        nodes[0].source, nodes[0].slot = FROM_ROWS, 0
        expansions[0].parent, expansions[0].left, expansions[0].right = -1, 0, -1
        progress.batch_size = nodes[0].searched
        return progress.batch_size  # type: ignore[no-any-return]

    settled = progress.num_nodes
    for node in range(max(settled - 2 * progress.batch_size, 0), settled):
        if splits[node].feature < 0:
            _release_slot(nodes[node], replay)
    if bounds is not None and expansions[0].parent < 0 < expansions[0].left:
        _rank_again(tables, replay)
    _advance(nodes, splits, replay)
    progress.batch_size = _choose_parents(nodes, splits, replay)
    if bounds is not None:
        best: Scalar = np.int64(expansions[0].parent)
        if progress.batch_size and update_bounds(tables, best, bounds):
            _prepare_revisit(tables, replay, best)
            expansions[0].parent, expansions[0].left, expansions[0].right = -1, best, -1
            return 1
    # The children of the tree's last split will never be split themselves.
    max_depth = progress.max_depth if progress.num_splits + 1 < progress.max_splits else 0
    for expansion in expansions[: progress.batch_size]:
        expansion.left, expansion.right = progress.num_nodes, progress.num_nodes + 1
        progress.num_nodes += 2
        add_children(
            tables,
            expansion.parent,
            expansion.left,
            max_depth,
            replay.monotone_factors,
            replay.has_missing,
        )
        if bounds is not None:
            bound_children(tables, expansion, bounds)
    for expansion in expansions[: progress.batch_size]:
        _assign_histograms(expansion, nodes, splits, settled, replay)
    return progress.batch_size  # type: ignore[no-any-return]


@kernel
def prepare_revisit(tables: TreeTables, replay: Replay, number: int) -> None:
    _prepare_revisit(tables, replay, number)


@kernel
def rank_again(tables: TreeTables, replay: Replay) -> None:
    _rank_again(tables, replay)
