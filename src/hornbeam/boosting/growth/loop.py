"""The grower's loop: start a tree, run its batches, write it down, add it to the scores, go on.

It is a kernel that stops whenever it needs something of Python, and goes on from there at the next
call. With a backend's `TreeSteps` that is seldom; without, it is at every start and every batch.
"""

from typing import NamedTuple

from hornbeam.backends.protocol import SamplingJobs, TreeSteps
from hornbeam.backends.records import TreeTables, record
from hornbeam.boosting.growth.assemble import (
    GAIN,
    LEAF_NODE,
    LEAF_VALUE,
    Shrinkage,
    TreeStore,
    write_tree,
)
from hornbeam.boosting.growth.monotone_bounds import MonotoneBounds
from hornbeam.boosting.growth.node_features import NodeFeatures, fill_costs
from hornbeam.boosting.growth.replay import Replay, next_batch
from hornbeam.boosting.growth.restrictions import Standing, add_standing_costs
from hornbeam.boosting.growth.tree_features import FeatureDraw, draw_features
from hornbeam.runtime.kernel import Array, inline, kernel
from hornbeam.runtime.kernel_call import ask, invoke
from hornbeam.runtime.team import run_part

# Trees resemble the one before, so a node is unlikely to be split if it gains far less than the
# least of that tree's splits did.
_GUESS_MARGIN = 0.8
# Drawing a feature takes as long as summing about this many values.
_CELLS_PER_DRAW = 8

# What `advance` needs before it can go on. A number above zero is the size of a batch to run.
NOTHING, A_START, MORE_WORDS = 0, -1, -2
# How far the present tree has come.
UNSTARTED, STARTED, GROWING, GROWN = range(4)

REQUEST = record(
    output="i8",
    count="i8",  # of trees to grow, for rounds that follow each other
    made="i8",
    stage="i8",
    rate="f8",  # with `limit`, a Shrinkage
    limit="f8",
    adds="?",  # whether `steps` are to add each tree to the scores
    samples="?",  # whether each tree is to have rows of its own, through `Series.sampling`
)


class Series(NamedTuple):
    """The trees that are wanted, and what is remembered from one tree of an output to the next."""

    request: Array  # one REQUEST
    draw: FeatureDraw
    draw_streams: Array  # uint64 per tree; empty if the active features never change
    root_keys: Array  # uint64 per tree
    renewals: Array  # a job for each output, of one part, that sets the leaves' outputs; or none
    finishing: Array  # a job, with a part for each tree, in place of `steps.add`; or none
    sampling: SamplingJobs
    least_gains: Array  # per output: the least in its last tree, or 0 if that tree was not full
    same_scale: Array  # bool per output: whether `steps.start` may be tried


@inline
def _cells_in(batch: Array, tables: TreeTables, limits: NodeFeatures, row_values: int) -> int:
    """About how many values and bins it takes to run."""
    cells, last = 0, tables.features[len(tables.features) - 1]
    for expansion in batch:
        cells += tables.nodes[max(expansion.parent, 0)].count * row_values
        cells += last.offset + last.num_bins
        cells += 2 * _CELLS_PER_DRAW * len(limits.left_out) if limits.fraction < 1 else 0
    return cells


@kernel
def advance(
    tables: TreeTables,
    replay: Replay,
    limits: NodeFeatures,
    standing: Standing,
    bounds: MonotoneBounds | None,
    steps: TreeSteps | None,
    series: Series,
    store: TreeStore,
    row_values: int,
    most_cells: int,
) -> int:
    """Return what is needed. That is NOTHING once all trees are made, or one has no split.

    The batch that passes `most_cells` is left to the caller. A row stores about `row_values`.
    """
    request, progress, cells = series.request[0], replay.progress[0], 0
    while request.made < request.count:
        if request.stage == UNSTARTED:
            if len(series.draw_streams):
                draw_features(series.draw_streams[request.made], series.draw, tables, limits)
                cells += _CELLS_PER_DRAW * len(series.draw.numbers)
            if request.samples:
                run_part(series.sampling.select, request.made, request.count, 0)
            request.stage = STARTED
            if steps is None:
                return A_START
            if not (series.same_scale[request.output] and ask(steps.start, (request.output,))):
                return A_START
        if request.stage == STARTED:
            tables.nodes[0].key, request.stage = series.root_keys[request.made], GROWING
            progress.num_nodes = 0
            progress.guess_floor = _GUESS_MARGIN * series.least_gains[request.output]
        while request.stage == GROWING:
            batch = replay.expansions[: next_batch(tables, replay, bounds)]
            if len(batch) == 0:
                request.stage = GROWN
                break
            fill_costs(tables, batch, limits)
            cells += _cells_in(batch, tables, limits, row_values)
            if steps is None:
                return len(batch)
            if cells > most_cells:
                return len(batch)
            if len(standing.by_feature) and not add_standing_costs(
                batch, tables, standing, limits.costs
            ):
                return len(batch)
            invoke(steps.run, (batch, limits.costs))

        order = replay.order[: progress.num_splits]
        if len(order) == 0:
            break
        if request.adds and len(series.renewals):
            run_part(series.renewals[request.output], 0, 1, 0)
        if not write_tree(
            tables, order, Shrinkage(request.rate, request.limit), store, request.made
        ):
            return MORE_WORDS
        start, stop = store.extents[request.made].start, store.extents[request.made].stop
        least = store.floats[GAIN, start] if len(order) == len(replay.order) else 0.0
        for gain in store.floats[GAIN, start : stop - 1]:
            least = min(least, gain)
        series.least_gains[request.output] = least
        if request.adds and len(series.finishing):
            run_part(series.finishing[0], request.made, request.count, 0)
        elif steps is not None:  # noqa: SIM102 (Numba drops only such a plain branch)
            if request.adds:
                leaves = store.numbers[LEAF_NODE, start:stop], store.floats[LEAF_VALUE, start:stop]
                invoke(steps.add, (request.output, *leaves))
        if request.samples:
            run_part(series.sampling.add_to_unselected, request.made, request.count, 0)
        request.made, request.stage = request.made + 1, UNSTARTED
    return NOTHING
