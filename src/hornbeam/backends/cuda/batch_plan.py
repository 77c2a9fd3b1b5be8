"""One plan for a batch of expansions: the tasks that the device reads, and the size of each launch.

Kernels find their work in the same tasks that their launches were counted from, and no buffer has
an element per block, so no number of rows can make a launch outgrow its memory.
"""

from typing import Any

import numpy as np

from hornbeam.backends.cuda.geometry import TILE
from hornbeam.backends.protocol import Stage
from hornbeam.backends.records import FROM_ROWS, NOT_NEEDED
from hornbeam.runtime.kernel import Array, kernel

# A node's rows are a range of one of three lists: two that its descendants take turns to fill, and
# the root's, which is never overwritten.
SEGMENT: np.dtype[Any] = np.dtype([("list", "i8"), ("begin", "i8"), ("size", "i8")])
ROOT_LIST = 2

_PARTITION, _BUILD, _SEARCH = int(Stage.PARTITION), int(Stage.BUILD), int(Stage.SEARCH)


@kernel
def plan_batch(
    expansions: Array,
    stages: int,
    nodes: Array,
    splits: Array,
    segments: Array,
    lists: Array,
    sharing: tuple[float, int, int],
    clear_all: bool,
    tasks: Array,
    task_nodes: Array,
) -> tuple[int, int, int]:
    """Fill two tasks for each expansion. Return the tiles, the shares and the histograms to clear.

    A share is the rows that one block sums. `sharing` holds how many the device runs at once, and
    the least and the most rows that one should have.
    `lists` has the addresses of the lists of rows; `task_nodes` is `tasks["node"]`.
    """
    tiles = builds = built_rows = 0
    for number in range(2 * len(expansions)):
        expansion, task = expansions[number // 2], tasks[number]
        node = expansion.right if number % 2 else expansion.left
        task.placed = task.grad = task.hess = task.shares = task.cleared = task.pending = 0
        task.first_tile = tiles
        if node < 0:
            task_nodes[number].source, task_nodes[number].searched = NOT_NEEDED, 0
            continue
        task_nodes[number] = nodes[node]
        task.pending = expansion.parent >= 0 and stages & _PARTITION != 0
        segment = segments[expansion.parent if task.pending else node]
        task.rows, task.begin, task.size = lists[segment.list], segment.begin, segment.size
        rows = segment.size
        if task.pending:
            split = splits[expansion.parent]
            task.parent_rows, task.rows = task.rows, lists[1 if segment.list == 0 else 0]
            task.feature, task.threshold = split.feature, split.threshold
            task.missing_left = split.missing_left
            # Scores come from walking the tree, so only histograms ever need a node's rows.
            left, right = nodes[expansion.left], nodes[expansion.right]
            if number % 2 == 0 and (left.source != NOT_NEEDED or right.source != NOT_NEEDED):
                tiles += (rows + TILE - 1) // TILE
            # Counts cover all ranks, so this is an estimate. It only balances the work.
            rows = int(rows * min(nodes[node].count / max(nodes[expansion.parent].count, 1), 1.0))
        if stages & _BUILD and nodes[node].source == FROM_ROWS:
            task.shares = max(rows, 1)
            builds, built_rows = builds + 1, built_rows + rows

    at_once, least, most = sharing
    waves = int(built_rows / (at_once * most)) + 1
    wanted = int(waves * at_once)
    # Rounding each node up must not spill a few blocks into a further wave.
    share = max(least, built_rows // max(wanted - builds, wanted // 2, 1) + 1)
    shares = clears = 0
    for number in range(2 * len(expansions)):
        task = tasks[number]
        task.first_share, task.shares = shares, (task.shares + share - 1) // share
        task.cleared = task.shares > (0 if clear_all else 1)
        shares, clears = shares + task.shares, clears + task.cleared
    return tiles, shares, clears


@kernel
def record_outcomes(
    expansions: Array, stages: int, found: Array, sent_left: Array, splits: Array, segments: Array
) -> None:
    """Note where the partitioned rows went, and the splits that were found."""
    for index in range(len(expansions)):
        expansion = expansions[index]
        if expansion.parent >= 0 and stages & _PARTITION:
            parent, left, right = (
                segments[expansion.parent],
                segments[expansion.left],
                segments[expansion.right],
            )
            left.list = right.list = 1 if parent.list == 0 else 0
            left.begin, left.size = parent.begin, sent_left[2 * index]
            right.begin, right.size = left.begin + left.size, parent.size - left.size
        if stages & _SEARCH:
            splits[expansion.left] = found[2 * index]
            if expansion.right >= 0:
                splits[expansion.right] = found[2 * index + 1]
