"""A batch of expansions cut into tasks for the threads.

Tasks are taken in order. Each waits until one counter is zero and lowers another when it is done,
so a node's histogram is begun as soon as that node's own rows are in place.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.node_rows import NodeRows
from hornbeam.backends.protocol import Stage
from hornbeam.backends.records import FROM_ROWS, TreeTables, record
from hornbeam.runtime.intrinsics import atomic_load, atomic_replace
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# Whoever does the last SUM_AND_FINISH of an expansion's block goes on to FINISH both its nodes.
DIVIDE, MOVE, SUM, SUM_AND_FINISH, FINISH = range(5)
_PARTITION, _BUILD, _SEARCH = int(Stage.PARTITION), int(Stage.BUILD), int(Stage.SEARCH)

TASK = record(
    kind="i4",
    expansion="i4",
    side="i4",  # SUM and FINISH: 0 for the expansion's left node, 1 for its right
    block="i4",
    piece="i4",  # which of the `pieces` of the node's rows, or in FINISH of the block's features
    pieces="i4",
    first_peer="i4",  # a thread may trade it for another of the `peers` tasks from this one on
    peers="i4",
    lefts="i8",  # DIVIDE leaves here how many rows of its piece go each way
    rights="i8",
    divided="i8",  # MOVE: the number of the expansion's first DIVIDE task
)
# Per expansion, the DIVIDE and the MOVE tasks still to finish, then the SUM tasks for each block.
DIVIDING, MOVING, SUMMING = 0, 1, 2

# A few tasks for each thread even out their unequal lengths.
_TASKS_PER_THREAD = 4
_MIN_DIVIDE_ROWS = 8192
_MIN_SUM_ROWS = 3072
_MIN_FINISH_BINS = 1 << 14
# Where every thread has blocks of its own, only far larger nodes are worth sharing out by rows.
_MIN_SHARED_BLOCK_ROWS = 1 << 16
# Threads get blocks of their own only if none takes more than this many times a thread's share.
_MOST_IMBALANCE = 1.5


class Plan(NamedTuple):
    expansions: Array
    tasks: Array
    claimed: Array  # int64 per task
    counters: Array  # int64 (expansions, SUMMING + blocks)
    locks: (
        Array  # int64 (expansions, blocks): held while a thread adds to the expansion's histograms
    )
    begun: Array  # bool (expansions, blocks, 2): whether any thread has added to that histogram yet
    costs: Array  # see `Backend.run`; read only if `settings[HAS_COSTS]`
    finish_pieces: Array  # int64 per block
    settings: Array


STAGES, FIRST_FEATURE, STOP_FEATURE, HAS_COSTS, BY_BLOCKS = range(5)


def allocate_plan(
    expansions: Array, additions: Array, bins: Array, features: int, threads: int
) -> Plan:
    """Room for the largest batch that `expansions` can hold.

    `additions` are those that a row takes in each block, and `bins` those of each block.
    """
    count, blocks = len(expansions), len(additions)
    settings = np.zeros(BY_BLOCKS + 1, np.int64)
    evenly = additions.max() * threads <= _MOST_IMBALANCE * additions.sum()
    settings[BY_BLOCKS] = by_blocks = 1 < threads <= blocks and evenly
    is_shared_out = by_blocks and bins.max() * threads <= _MOST_IMBALANCE * bins.sum()
    finish_pieces = np.clip(bins // _MIN_FINISH_BINS, 1, 1 if is_shared_out else threads)
    extra = _TASKS_PER_THREAD * threads
    tasks = 2 * (count + extra) + blocks * (2 * count + extra) + 2 * count * finish_pieces.sum()
    return Plan(
        expansions,
        np.zeros(tasks, TASK),
        np.zeros(tasks, np.int64),
        np.zeros((count, SUMMING + blocks), np.int64),
        np.zeros((count, blocks), np.int64),
        np.zeros((count, blocks, 2), bool),
        np.empty((count, 2, features)),
        finish_pieces,
        settings,
    )


@inline
def _pieces(rows: float, total: float, wanted: int, min_rows: int) -> int:
    """This node's share of the `wanted` pieces of a batch of `total` rows."""
    return max(1, min(int(rows * wanted / max(total, 1.0)), int(rows) // min_rows))


@inline
def _append(
    plan: Plan, size: int, kind: int, expansion: int, side: int, block: int, pieces: int
) -> int:
    for piece in range(pieces):
        task = plan.tasks[size + piece]
        task.kind, task.expansion, task.side, task.block = kind, expansion, side, block
        task.piece, task.pieces, plan.claimed[size + piece] = piece, pieces, 0
        task.first_peer, task.peers = size, pieces
    return size + pieces


@inline
def _length(segments: Array, node: int) -> int:
    return segments[node].stop - segments[node].start  # type: ignore[no-any-return]


@inline
def _rows_to_divide(expansion: Record, rows: NodeRows) -> int:
    """Any mask takes about as long to divide as the longest list."""
    return (
        min(_length(rows.segments, expansion.parent), rows.least_masked)
        if expansion.parent >= 0
        else 0
    )


@inline
def _rows_to_sum(expansion: Record, side: int, nodes: Array, segments: Array) -> float:
    """About how many of a node's rows are this rank's, or -1 if it is not summed from rows."""
    number = expansion.right if side else expansion.left
    if number < 0 or nodes[number].source != FROM_ROWS:
        return -1.0
    known = max(expansion.parent, 0) if expansion.right >= 0 else number
    return _length(segments, known) * (nodes[number].count / max(nodes[known].count, 1))  # type: ignore[no-any-return]


@subkernel
def plan_tasks(
    plan: Plan, tables: TreeTables, rows: NodeRows, threads: int, expansions: Array, costs: Array
) -> int:
    """Fill `plan` for the stages in its settings, clear old splits, and count the tasks."""
    stages, segments, blocks = plan.settings[STAGES], rows.segments, plan.locks.shape[1]
    nodes, splits, plan.settings[HAS_COSTS] = tables.nodes, tables.splits, len(costs) > 0
    wanted = _TASKS_PER_THREAD * threads if threads > 1 else 1
    to_divide = to_sum = 0.0
    for j in range(len(expansions)):
        plan.expansions[j] = expansions[j]
        plan.counters[j, DIVIDING] = plan.counters[j, MOVING] = 0
        to_divide += _rows_to_divide(expansions[j], rows)
        for side in range(2):
            child = expansions[j].right if side else expansions[j].left
            if stages & _SEARCH and child >= 0:
                splits[child].feature, splits[child].gain = -1, 0.0
                for feature in range(costs.shape[2] if len(costs) else 0):
                    plan.costs[j, side, feature] = costs[j, side, feature]
            to_sum += max(0.0, _rows_to_sum(expansions[j], side, nodes, segments))

    size = 0
    for j in range(len(expansions)):
        if stages & _PARTITION and expansions[j].parent >= 0:
            pieces = _pieces(
                _rows_to_divide(expansions[j], rows), to_divide, wanted, _MIN_DIVIDE_ROWS
            )
            plan.counters[j, DIVIDING] = plan.counters[j, MOVING] = pieces
            size = _append(plan, size, DIVIDE, j, 0, 0, pieces)
    # An expansion of one piece puts its rows back itself, while they are in its cache.
    for number in range(size):
        task = plan.tasks[number]
        if task.pieces > 1:
            plan.tasks[size], plan.claimed[size] = task, 0
            plan.tasks[size].kind, plan.tasks[size].divided = MOVE, number - task.piece
            plan.tasks[size].first_peer = size - task.piece
            size += 1

    if stages == _PARTITION:
        return size
    # With too few blocks to go round, each node's search is a task of its own.
    by_blocks, first_sum = plan.settings[BY_BLOCKS] != 0, size
    together = (by_blocks or len(expansions) * blocks >= wanted // 2) and stages & _BUILD != 0
    min_rows = _MIN_SHARED_BLOCK_ROWS if by_blocks else _MIN_SUM_ROWS
    for block in range(blocks):
        kind = SUM_AND_FINISH if together and plan.finish_pieces[block] == 1 else SUM
        for j in range(len(expansions)):
            first = size
            for side in range(2 if stages & _BUILD else 0):
                count = _rows_to_sum(expansions[j], side, nodes, segments)
                if count >= 0:
                    pieces = _pieces(count, to_sum, -(-wanted // blocks), min_rows)
                    size = _append(plan, size, kind, j, side, block, pieces)
                    plan.begun[j, block, side] = False
            plan.counters[j, SUMMING + block] = size - first
    for task in plan.tasks[first_sum : size if by_blocks else first_sum]:
        task.first_peer, task.peers = first_sum, size - first_sum
    for j in range(len(expansions)):
        for block in range(blocks):
            pieces = plan.finish_pieces[block]
            finished = together and pieces == 1 and plan.counters[j, SUMMING + block] > 0
            for side in range(0 if finished else 2):
                size = _append(plan, size, FINISH, j, side, block, pieces)
    return size


@inline
def nearest_task(plan: Plan, number: int, thread: int, threads: int) -> int:
    """Trade task `number` for the first free one of its peers that lies in this thread's part.

    Rows or blocks then tend to stay in one core's cache from step to step and from batch to batch.
    """
    first, peers = plan.tasks[number].first_peer, plan.tasks[number].peers
    peer = thread * peers // threads
    while peers > 1 and (
        atomic_load(plan.claimed, first + peer)
        or not atomic_replace(plan.claimed, first + peer, 0, 1)
    ):
        peer = peer + 1 if peer + 1 < peers else 0
    return first + peer  # type: ignore[no-any-return]
