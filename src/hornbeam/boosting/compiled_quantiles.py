"""A percentile objective's leaf values, worked out inside the grower's kernel.

They are those of `Percentile.renew_leaves`, whose Python takes longer than a small tree's growth.
"""

from typing import NamedTuple, cast

import numpy as np

from hornbeam.backends.protocol import CompiledBackend, HostBackend
from hornbeam.backends.records import LISTING_SLACK, LeafRows, TreeTables
from hornbeam.boosting.growth.replay import Replay
from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.objectives.regression import LARGEST_QUANTILE, TOO_LARGE, Percentile
from hornbeam.boosting.statistics import quickselect
from hornbeam.boosting.statistics.quantiles import settle_tie
from hornbeam.boosting.statistics.weight_units import Found
from hornbeam.errors import DataError
from hornbeam.runtime.jobs import empty_jobs
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.kernel_call import KernelCall, invoke
from hornbeam.runtime.team import Part, muster, run_job, team_kernel, write


class _Scratch(NamedTuple):
    leaf_nodes: Array
    listed: LeafRows
    residuals: Array
    found: Found


@team_kernel
def _renew_leaves(
    part: Part,
    nodes: Array,
    replay: Replay,
    list_leaves: KernelCall,
    selection: tuple[Array, Array, int],
    problem: tuple[Array, Array, float],
    scratch: _Scratch,
) -> None:
    """`selection` is a team, its `select_leaf` job on the `scratch`, and the number of threads."""
    (team, job, threads), (label, scores, level) = selection, problem
    count, found = replay.progress[0].num_splits + 1, scratch.found
    for parent in replay.order[: count - 1]:
        for child in range(nodes[parent].left, nodes[parent].left + 2):
            scratch.leaf_nodes[nodes[child].leaf] = child
    invoke(list_leaves, (scratch.leaf_nodes[:count], scratch.listed.rows, scratch.listed.starts))
    for row in range(len(label)):
        scratch.residuals[row] = label[row] - scores[row]
    run_job(team, job, threads, (0, count, count))
    for leaf in range(count):
        value = settle_tie(found, leaf, level)
        if abs(value) > LARGEST_QUANTILE:
            raise DataError(TOO_LARGE)
        if not np.isnan(value):
            nodes[scratch.leaf_nodes[leaf]].output = value


class CompiledQuantiles:
    """A `Renewal`, for one process's CPU."""

    def __init__(self, objective: Objective, backend: CompiledBackend, threads: int) -> None:
        outputs = range(objective.trees_per_round)
        self._objectives = [cast(Percentile, objective.of_output(output)) for output in outputs]
        self._backend, self._scores = backend, cast(HostBackend, backend).own_scores(0)
        self._threads = quickselect.useful_threads(self._scores.shape[1], threads)
        self._arguments: list[object] = []  # which the jobs do not keep alive

    def write_jobs(self, jobs: Array, tables: TreeTables, replay: Replay) -> None:
        rows, leaves, threads = self._scores.shape[1], len(replay.order) + 1, self._threads
        listed = LeafRows(np.empty(rows + LISTING_SLACK, np.uint32), np.empty(leaves + 1, np.int64))
        scratch = _Scratch(np.empty(leaves, np.int32), listed, np.empty(rows), Found.zeros(leaves))
        is_weighted = any(each.quantile_weight is not None for each in self._objectives)
        room = quickselect.allocate_room(rows, is_weighted, threads)
        tree = tables.nodes, replay, self._backend.lend_listing(tables)
        select_jobs, self._arguments = empty_jobs(len(jobs)), []
        for output, objective in enumerate(self._objectives):
            weight = np.empty(0) if objective.quantile_weight is None else objective.quantile_weight
            level = float(objective.level)
            selecting = scratch.residuals, weight, level, listed, room, scratch.found
            write(quickselect.select_leaf, select_jobs[output], selecting)
            selection = muster(threads), select_jobs[output], threads
            renewing = *tree, selection, (objective.label, self._scores[output], level), scratch
            write(_renew_leaves, jobs[output], renewing)
            self._arguments += selecting, renewing
