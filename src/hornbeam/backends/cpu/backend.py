"""The Backend protocol on the CPU: this file holds the memory, and the others the kernels."""

import numpy as np

from hornbeam.backends.cpu import sampling_jobs, scores
from hornbeam.backends.cpu.batch import Sums, do_task, run_batch, sum_task
from hornbeam.backends.cpu.blocks import (
    additions_by_block,
    bins_by_block,
    pack_rows,
)
from hornbeam.backends.cpu.column_sums import DenseColumns
from hornbeam.backends.cpu.columns import Columns, by_column
from hornbeam.backends.cpu.cumulative import SPARE_CELLS
from hornbeam.backends.cpu.node_rows import NodeRows, list_leaves
from hornbeam.backends.cpu.packing import PAIR
from hornbeam.backends.cpu.root import start_root
from hornbeam.backends.cpu.routing import EVERY_WORD, Router
from hornbeam.backends.cpu.row_gradients import ROWS_PER_THREAD, RowGradients
from hornbeam.backends.cpu.search import SearchScratch
from hornbeam.backends.cpu.tasks import HAS_COSTS, allocate_plan
from hornbeam.backends.protocol import (
    PointwiseLoss,
    Rounding,
    Sampling,
    SamplingJobs,
    Setup,
    Stage,
    TreeSteps,
)
from hornbeam.backends.records import (
    EXPANSION,
    LISTING_SLACK,
    BinnedTree,
    LeafRows,
    TreeSeries,
    TreeTables,
    feature_table,
)
from hornbeam.data.binned import BinnedData
from hornbeam.runtime.jobs import empty_jobs
from hornbeam.runtime.kernel import CHECKED, Array
from hornbeam.runtime.kernel_call import KernelCall, bind, with_leading
from hornbeam.runtime.memory import aligned_empty, aligned_zeros
from hornbeam.runtime.team import muster, share, threads_for, write

# Beyond the pool, the least promising leaves give up their histograms and are summed again if
# needed. Where histograms are large beside the table, that costs less than a pass over their bins.
_POOL_BYTES_PER_VALUE, _LEAST_POOL_BYTES, _MOST_POOL_BYTES = 8, 64 << 20, 2 << 30
_MAX_BATCH = 64
_NO_COSTS = np.empty((0, 2, 0))
# With less work than this many stored values for each, threads lose more in waiting than they gain.
_VALUES_PER_THREAD = 1 << 16
_VALUES_PER_BIN = 8
# With fewer rows a partition is so short that threads with blocks of their own can wait for it.
_GUESSING_ROWS = 1 << 14
# With fewer bins, handing out one node's tasks costs about as much as doing them. Batches share it.
_GUESSING_BINS = 1 << 14


class CpuBackend(RowGradients):
    speculation = 0.3

    def __init__(self, setup: Setup) -> None:
        data, threads = setup.data, setup.threads
        rows, bins, count = data.rows.on_host(), data.bins, data.num_rows
        self._threads, self._outputs = threads, setup.outputs
        self._features = feature_table(bins)
        self._columns: list[Columns] = []
        self._routers: list[Router] = []
        self._scores: list[Array] = []
        self.add_rows(data)
        super().__init__(setup, self._scores[0])

        values = rows.num_values
        load = values + _VALUES_PER_BIN * bins.total
        threads = threads_for(load, _VALUES_PER_THREAD, threads)
        self._team_size = max(threads, self._row_threads)
        self._packed = pack_rows(rows, bins, self._threads, threads, setup.low_memory)
        self._by_column = DenseColumns.of(rows, threads) if setup.low_memory else None
        # Guesses give threads something to do that would otherwise wait.
        waiting = threads > len(self._packed.blocks) or count > _GUESSING_ROWS
        guesses = threads > 1 and (waiting or bins.total < _GUESSING_BINS)
        self.compiled_speculation = self.speculation if guesses else 0.0
        cells = int(self._packed.blocks["cells"].max())
        pool = min(max(_POOL_BYTES_PER_VALUE * values, _LEAST_POOL_BYTES), _MOST_POOL_BYTES)
        self.histogram_slots = max(4, min(setup.max_histograms, pool // (24 * bins.total)))
        self.max_batch = min(_MAX_BATCH, self.histogram_slots // 2)
        self._rows = NodeRows.allocate(count, setup.max_nodes, threads)
        self._pending = np.empty(setup.max_nodes, np.int64)
        self._leaves = scores.Leaves.allocate(setup.max_nodes, self._row_threads)
        self._sums = Sums(
            self._fixed,
            aligned_zeros((threads, 2 * (cells + SPARE_CELLS))),
            aligned_empty(self.histogram_slots * 3 * bins.total, np.int64).reshape(
                -1, 3, bins.total
            ),
            np.zeros(setup.max_nodes, np.int64),
            self._pass.packing,
        )
        self._scratch = SearchScratch.allocate(threads, int(bins.counts.max()))
        expansions = np.zeros(self.max_batch, EXPANSION)
        additions = additions_by_block(self._packed, count)
        self._plan = allocate_plan(
            expansions, additions, bins_by_block(self._packed, bins), bins.num_features, threads
        )
        self._whole_batch = Stage.ALL, range(bins.num_features)
        self._planned: tuple[Stage, range] | None = None  # what the plan's settings say
        self._bound: tuple[object, object, object] = None, None, None

    def add_rows(self, data: BinnedData) -> int:
        self._columns.append(by_column(data.rows.on_host(), data.bins, self._threads))
        self._routers.append(
            Router(self._features, self._columns[-1], data.num_rows, self._threads)
        )
        self._scores.append(np.zeros((self._outputs, data.num_rows)))
        return len(self._scores) - 1

    def read_scores(self, row_set: int) -> Array:
        return self._scores[row_set]

    own_scores = read_scores

    def write_scores(self, row_set: int, scores: Array) -> None:
        self._scores[row_set][...] = scores

    def add_tree(self, row_set: int, output: int, tree: BinnedTree) -> None:
        self._routers[row_set].add(tree, EVERY_WORD, self._scores[row_set][output])

    def add_shared_tree(self, row_set: int, tree: BinnedTree, leaves: Array | None = None) -> None:
        if leaves is None:
            leaves = self.find_leaves(row_set, tree)
        own = self._scores[row_set]
        threads = threads_for(own.size, 4 * ROWS_PER_THREAD, self._threads)
        share(scores.add_vectors, threads, threads, tree.leaf_values, leaves, own)

    def find_leaves(self, row_set: int, tree: BinnedTree) -> Array:
        leaves = np.zeros(self._scores[row_set].shape[1])
        numbered = tree._replace(leaf_values=np.arange(len(tree.branches) + 1.0))
        self._routers[row_set].add(numbered, EVERY_WORD, leaves)
        return leaves.astype(np.int32)

    def start_tree(self, output: int, rounding: Rounding, tables: TreeTables) -> Array:
        totals = self._round_selected(output, rounding)
        self._bind(tables)
        self._start_root(-1)
        return totals

    def lend_steps(self, output: int, tables: TreeTables) -> TreeSteps:
        if CHECKED:
            self._check_cells()
        self._measured = None
        self._write_job(output)
        self._bind(tables)
        if self._planned is not self._whole_batch:
            self._plan_for(self._whole_batch)
        return self._steps

    def _bind(self, tables: TreeTables) -> None:
        """Muster the team, and fix the kernels' arguments that are the same for every tree."""
        narrow = None if self._form == PAIR else True
        team, bound = muster(self._team_size), self._bound
        if bound[0] is tables and bound[1] is narrow and bound[2] is team:
            return
        self._tables, self._bound = tables, (None, None, None)
        (sum_job, task_job, score_job), state = empty_jobs(3), (self._plan, tables, self._rows)
        stored = self._packed, self._sums
        write(sum_task, sum_job, (*state, *stored, narrow, self._by_column))
        write(do_task, task_job, (team, sum_job, *state, *stored, self._columns[0], self._scratch))
        write(scores.add_to_leaves, score_job, (self._rows, self._leaves, self._scores[0]))
        start = start_root, (team, self._pass, tables, self._rows, self._packed), (0,)
        run = run_batch, (team, task_job, *state), (self._plan.expansions[:0], _NO_COSTS)
        no_leaves = 0, np.empty(0, np.int32), np.empty(0)
        add = scores.add_grown_tree, (team, score_job, tables.nodes, self._leaves), no_leaves
        self._steps = TreeSteps(bind(*start), bind(*run), bind(*add))
        self._start_root, self._run_batch = with_leading(*start), with_leading(*run)
        self._add_grown_tree = with_leading(*add)
        self._bound = tables, narrow, team  # last, as Ctrl-C may come while the kernels load

    def run(self, expansions: Array, stages: Stage, costs: Array | None, features: range) -> None:
        batch = np.ascontiguousarray(expansions, EXPANSION)
        costs = _NO_COSTS if costs is None else np.ascontiguousarray(costs, np.float64)
        self._plan_for((stages, features))
        muster(self._team_size)
        self._run_batch(batch, costs)

    def _plan_for(self, wanted: tuple[Stage, range]) -> None:
        self._planned, (stages, features) = None, wanted
        self._plan.settings[:HAS_COSTS] = stages, features.start, features.stop
        self._planned = wanted

    @property
    def histogram_pool(self) -> Array:
        """The histograms themselves, for an exchange that would otherwise copy them twice."""
        return self._sums.histograms

    def read_histograms(self, slots: Array) -> Array:
        return self._sums.histograms[slots]

    def write_histograms(self, slots: Array, first_bin: int, histograms: Array) -> None:
        self._sums.histograms[slots, :, first_bin : first_bin + histograms.shape[2]] = histograms

    def list_leaves(self, leaf_nodes: Array) -> LeafRows:
        rows = np.empty(self._num_selected + LISTING_SLACK, np.uint32)
        listed = LeafRows(rows, np.empty(len(leaf_nodes) + 1, np.int64))
        leaves = np.ascontiguousarray(leaf_nodes, np.int32)
        list_leaves(self._tables.nodes, self._rows, self._pending, leaves, *listed)
        return listed

    def lend_listing(self, tables: TreeTables) -> KernelCall:
        examples = np.empty(0, np.int32), np.empty(0, np.uint32), np.empty(0, np.int64)
        return bind(list_leaves, (tables.nodes, self._rows, self._pending), examples)

    def lend_sampling(
        self,
        jobs: SamplingJobs,
        sampling: Sampling,
        loss: PointwiseLoss,
        streams: Array,
        trees: TreeSeries,
    ) -> None:
        selecting = self._write_selecting(jobs.select, sampling, loss, streams)
        left_out = (1 - sampling.top / self._num_rows) * (1 - sampling.negative_fraction)
        route = self._routers[0].lend(trees.most_leaves, left_out)
        adding = trees, route, self._unselected_mask, self._scores[0][0]
        write(sampling_jobs.add_to_unselected, jobs.add_to_unselected, adding)
        self._sampling_arguments = selecting, adding  # which the jobs do not keep alive

    def finish_tree(self, output: int, tree: BinnedTree, leaf_nodes: Array) -> None:
        leaves = np.ascontiguousarray(leaf_nodes, np.int32)
        muster(self._team_size)
        self._add_grown_tree(output, leaves, np.ascontiguousarray(tree.leaf_values, float))
        self.add_to_unselected(output, tree)

    def _check_cells(self) -> None:
        cells = self._sums.cells[:, : -2 * SPARE_CELLS]
        assert not cells.any(), "a thread's cells were not left zero"

    def add_to_unselected(self, output: int, tree: BinnedTree) -> None:
        if CHECKED:
            self._check_cells()
        if self._num_selected < self._num_rows:
            fraction = 1 - self._num_selected / self._num_rows
            self._routers[0].add(tree, self._left_out, self._scores[0][output], fraction)
