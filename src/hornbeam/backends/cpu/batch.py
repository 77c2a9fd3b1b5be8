"""Carrying out the tasks of a batch: partition, histograms, subtraction and split search."""

from typing import NamedTuple

from hornbeam.backends.cpu.blocks import Blocks
from hornbeam.backends.cpu.column_sums import DenseColumns, sum_columns
from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.cumulative import move_cells, subtract
from hornbeam.backends.cpu.histogram import sum_dense, sum_sparse
from hornbeam.backends.cpu.node_rows import (
    NodeRows,
    divide_piece,
    move_piece,
    next_rows,
    piece_of,
)
from hornbeam.backends.cpu.packing import Histogram, histogram_of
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
from hornbeam.runtime.team import Part, run_job, run_part, team_kernel, wait_for_zero

_SUBTRACT, _SEARCH = int(Stage.SUBTRACT), int(Stage.SEARCH)


class Sums(NamedTuple):
    gradients: Array  # int64 per row: see `histogram`
    cells: Array  # int64, a row per thread
    histograms: Array  # int64 (slots, 3, bins)
    split_locks: Array  # int64 per node
    packing: Array  # one PACKING


@inline
def _histogram(sums: Sums, node: Record) -> Histogram:
    return histogram_of(sums.histograms[node.slot], node.count, sums.packing[0])


@team_kernel
def sum_task(
    part: Part,
    plan: Plan,
    tables: TreeTables,
    rows: NodeRows,
    packed: Blocks,
    sums: Sums,
    narrow: bool | None,
    by_column: DenseColumns | None,
) -> None:
    """A kernel apart, as only this is compiled again for another kind of cell or table."""
    task, thread = plan.tasks[part.number], part.thread
    expansion, block = plan.expansions[task.expansion], packed.blocks[task.block]
    cells, gradients, features = sums.cells[thread], sums.gradients, tables.features
    node = expansion.right if task.side else expansion.left
    at, stop = piece_of(rows.segments[node], task.piece, task.pieces)
    histogram = _histogram(sums, tables.nodes[node])
    adding, shared = False, task.pieces > 1
    while True:
        some, at = next_rows(rows, rows.segments[node].mask, at, stop, thread)
        total = 0, 0
        if block.stride == 0:
            total = sum_sparse(some, gradients, packed.sparse, block.start, cells, narrow)
        elif by_column is not None:
            sum_columns(some, gradients, packed, block, features, by_column, cells, thread, narrow)
        else:
            sum_dense(some, gradients, packed, block, cells, narrow)
        if shared:
            lock(plan.locks[task.expansion], task.block)
            adding = plan.begun[task.expansion, task.block, task.side]
            plan.begun[task.expansion, task.block, task.side] = True
        target = histogram, sums.packing[0].form, adding
        move_cells(cells, total, packed, block, features, target, narrow)
        if shared:
            unlock(plan.locks[task.expansion], task.block)
        adding = True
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
        histogram = _histogram(sums, node)
        if settings[STAGES] & _SUBTRACT and node.source == FROM_SIBLING:
            parent = histogram_of(histogram.words, tables.nodes[node.parent].count, sums.packing[0])
            other = _histogram(sums, tables.nodes[sibling])
            subtract(histogram, parent, other, members, wanted, features)
        if settings[STAGES] & _SEARCH:
            costs = plan.costs[task.expansion, side, : len(features) * settings[HAS_COSTS]]
            search_block(
                histogram, members, wanted, costs, number, tables, sums.split_locks, scratch, thread
            )


@team_kernel
def do_task(
    part: Part,
    team: Array,
    sum_job: Array,
    plan: Plan,
    tables: TreeTables,
    rows: NodeRows,
    packed: Blocks,
    sums: Sums,
    columns: Columns,
    scratch: SearchScratch,
) -> None:
    """`sum_job` is a `sum_task` on the same arrays."""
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
            run_part(sum_job, number, part.total, thread)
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
