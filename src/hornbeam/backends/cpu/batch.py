"""Carrying out the tasks of a batch: partition, histograms, subtraction and split search."""

from typing import NamedTuple

from hornbeam.backends.cpu.blocks import Blocks, list_used_columns
from hornbeam.backends.cpu.column_sums import DenseColumns, sum_columns
from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.histogram import subtract, sum_dense, sum_sparse, unpack
from hornbeam.backends.cpu.node_rows import (
    NodeRows,
    divide_piece,
    move_piece,
    next_rows,
    piece_of,
    set_root,
)
from hornbeam.backends.cpu.partition import rule_of
from hornbeam.backends.cpu.search import SearchScratch, search_block
from hornbeam.backends.cpu.tasks import (
    DIVIDE,
    DIVIDING,
    FINISH,
    FIRST_FEATURE,
    HAS_COSTS,
    MOVE,
    MOVING,
    STAGES,
    STOP_FEATURE,
    SUM_AND_FINISH,
    SUMMING,
    Plan,
    nearest_task,
    plan_tasks,
)
from hornbeam.backends.protocol import Stage
from hornbeam.backends.records import FROM_SIBLING, TreeTables
from hornbeam.runtime.intrinsics import atomic_add, lock, unlock
from hornbeam.runtime.kernel import Array, Record, inline, kernel
from hornbeam.runtime.team import Part, run_job, team_kernel, wait_for_zero

_SUBTRACT, _SEARCH = int(Stage.SUBTRACT), int(Stage.SEARCH)


class Sums(NamedTuple):
    gradients: Array  # GRADIENT per row
    cells: Array  # int64, a row per thread
    histograms: Array  # int64 (slots, 3, bins)
    split_locks: Array  # int64 per node


@kernel
def start_root(rows: NodeRows, packed: Blocks, features: Array, mask: Array, count: int) -> None:
    """Prepare a tree on the `count` rows of `mask`, and on the active `features`."""
    set_root(rows, mask, count)
    list_used_columns(packed, features)


@inline
def _sum(
    task: Record,
    plan: Plan,
    tables: TreeTables,
    rows: NodeRows,
    packed: Blocks,
    sums: Sums,
    narrow: Array | None,
    by_column: DenseColumns | None,
    thread: int,
) -> None:
    expansion, block = plan.expansions[task.expansion], packed.blocks[task.block]
    cells = sums.cells[thread]
    node = expansion.right if task.side else expansion.left
    at, stop = piece_of(rows.segments[node], task.piece, task.pieces)
    histogram = sums.histograms[tables.nodes[node].slot]
    first, shared = True, task.pieces > 1
    while True:
        some, at = next_rows(rows, rows.segments[node].mask, at, stop, thread)
        total = 0, 0
        if block.stride == 0:
            total = sum_sparse(some, sums.gradients, packed, cells)
        elif by_column is not None:
            features = tables.features
            sum_columns(some, sums.gradients, packed, block, features, by_column, cells, thread)
        elif narrow is None:
            sum_dense(some, sums.gradients, packed, block, cells, None)
        else:
            sum_dense(some, sums.gradients, packed, block, cells, narrow[thread])
        if shared:
            lock(plan.locks[task.expansion], task.block)
            first = not plan.begun[task.expansion, task.block, task.side]
            plan.begun[task.expansion, task.block, task.side] = True
        unpack(cells, total, packed, block, tables.features, histogram, first)
        if shared:
            unlock(plan.locks[task.expansion], task.block)
        first = False
        if at == stop:
            return


@inline
def _finish(
    task: Record,
    plan: Plan,
    tables: TreeTables,
    packed: Blocks,
    sums: Sums,
    scratch: SearchScratch,
    thread: int,
) -> None:
    expansion, block = plan.expansions[task.expansion], packed.blocks[task.block]
    settings, children = plan.settings, (expansion.left, expansion.right)
    members, features = packed.members[block.first_member : block.stop_member], tables.features
    if task.kind == FINISH:
        count, piece = len(members), task.piece
        members = members[count * piece // task.pieces : count * (piece + 1) // task.pieces]
    wanted = settings[FIRST_FEATURE], settings[STOP_FEATURE]
    first, last = (task.side, task.side) if task.kind == FINISH else (0, 1)
    for side in range(first, last + 1 if expansion.right >= 0 else 1):
        number, sibling = children[side], children[1 - side]
        node = tables.nodes[number]
        if not node.searched:
            continue
        histogram = sums.histograms[node.slot]
        if settings[STAGES] & _SUBTRACT and node.source == FROM_SIBLING:
            subtract(
                histogram, sums.histograms[tables.nodes[sibling].slot], members, wanted, features
            )
        if settings[STAGES] & _SEARCH:
            costs = plan.costs[task.expansion, side, : len(features) * settings[HAS_COSTS]]
            search_block(
                histogram, members, wanted, costs, number, tables, sums.split_locks, scratch, thread
            )


@team_kernel
def do_task(
    part: Part,
    team: Array,
    plan: Plan,
    tables: TreeTables,
    rows: NodeRows,
    columns: Columns,
    packed: Blocks,
    sums: Sums,
    scratch: SearchScratch,
    narrow: Array | None,
    by_column: DenseColumns | None,
) -> None:
    thread = part.thread
    number = nearest_task(plan, part.number, thread, len(sums.cells))
    task = plan.tasks[number]
    expansion, counters = plan.expansions[task.expansion], plan.counters[task.expansion]
    if task.kind == DIVIDE:
        rule = rule_of(tables.splits[expansion.parent], tables.features)
        parent = rows.segments[expansion.parent]
        categories = tables.categories[expansion.parent]
        divide_piece(task, rows, parent, columns, rule, categories, thread)
        task.divided = number
        atomic_add(counters, DIVIDING, -1)
    if task.kind == MOVE or (task.kind == DIVIDE and task.pieces == 1):
        if wait_for_zero(counters, DIVIDING, team):
            move_piece(task, expansion, plan.tasks[task.divided :], rows, thread)
            atomic_add(counters, MOVING, -1)
    elif task.kind != DIVIDE:
        finishes = task.kind == FINISH
        if not wait_for_zero(counters, SUMMING + task.block if finishes else MOVING, team):
            return
        if not finishes:
            _sum(task, plan, tables, rows, packed, sums, narrow, by_column, thread)
            was_last = atomic_add(counters, SUMMING + task.block, -1) == 1
            finishes = was_last and task.kind == SUM_AND_FINISH
        if finishes:
            _finish(task, plan, tables, packed, sums, scratch, thread)


@kernel
def run_batch(
    team: Array,
    job: Array,
    plan: Plan,
    tables: TreeTables,
    rows: NodeRows,
    expansions: Array,
    costs: Array,
) -> None:
    """`job` is a `do_task` with the same team, plan, tables and rows. `costs` may be empty."""
    threads = len(rows.scratch)
    count = plan_tasks(plan, tables, rows, threads, expansions, costs)
    run_job(team, job, threads, (0, count, count))
