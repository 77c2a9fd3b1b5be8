"""The Backend protocol on the CPU: this file holds the memory, and the others the kernels."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hornbeam.backends.cpu import scores
from hornbeam.backends.cpu.batch import Sums, start_root, work
from hornbeam.backends.cpu.blocks import pack_rows
from hornbeam.backends.cpu.columns import Columns, by_column
from hornbeam.backends.cpu.histogram import NARROW_LIMIT, SPARE_CELLS
from hornbeam.backends.cpu.node_rows import NodeRows, list_leaves
from hornbeam.backends.cpu.routing import EVERY_WORD, Router
from hornbeam.backends.cpu.row_gradients import GRAIN, RowGradients
from hornbeam.backends.cpu.search import SearchScratch
from hornbeam.backends.cpu.task_queue import TaskQueue
from hornbeam.backends.cpu.tasks import HAS_COSTS, allocate_plan
from hornbeam.backends.cpu.vectors import WORD
from hornbeam.backends.protocol import Rounding, Setup, Stage
from hornbeam.backends.records import EXPANSION, BinnedTree, LeafRows, TreeTables, feature_table
from hornbeam.data.binned import BinnedData
from hornbeam.runtime.kernel import CHECKED, Array
from hornbeam.runtime.kernel_call import KernelCall, bind, with_leading
from hornbeam.runtime.pool import run_ranges

# Beyond the pool, the least promising leaves give up their histograms and are summed again if
# needed. Where histograms are large beside the table, that costs less than a pass over their bins.
_POOL_BYTES_PER_VALUE, _LEAST_POOL_BYTES, _MOST_POOL_BYTES = 8, 64 << 20, 2 << 30
_MAX_BATCH = 64
_NO_COSTS = np.empty((0, 2, 0))
# With less work than this many stored values for each, threads lose more in waiting than they gain.
VALUES_PER_THREAD = 1 << 16
_VALUES_PER_BIN = 8
# With fewer rows a partition is so short that threads with blocks of their own can wait for it.
_GUESSING_ROWS = 1 << 14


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

        values = rows.narrow.size + rows.wide.size + len(rows.entries)
        load = values + _VALUES_PER_BIN * bins.total
        threads = max(1, min(threads, load // VALUES_PER_THREAD))
        self._packed = pack_rows(rows, bins, self._threads, threads)
        # Guesses give threads something to do that would otherwise wait.
        waiting = threads > len(self._packed.blocks) or (threads > 1 and count > _GUESSING_ROWS)
        self.compiled_speculation = self.speculation if waiting else 0.0
        cells = int(self._packed.blocks["cells"].max())
        pool = min(max(_POOL_BYTES_PER_VALUE * values, _LEAST_POOL_BYTES), _MOST_POOL_BYTES)
        self.histogram_slots = max(4, min(setup.max_histograms, pool // (24 * bins.total)))
        self.max_batch = min(_MAX_BATCH, self.histogram_slots // 2)
        self._rows = NodeRows.allocate(count, setup.max_nodes, threads)
        self._sums = Sums(
            self._fixed,
            np.zeros((threads, 2 * (cells + SPARE_CELLS)), np.int64),
            np.zeros((self.histogram_slots, 3, bins.total), np.int64),
            np.zeros(setup.max_nodes, np.int64),
        )
        self._narrow_cells = np.zeros((threads, cells + SPARE_CELLS), np.int64)
        self._scratch = SearchScratch.allocate(threads, int(bins.counts.max()))
        expansions = np.zeros(self.max_batch, EXPANSION)
        self._plan = allocate_plan(expansions, len(self._packed.blocks), bins.num_features, threads)
        self._queue = TaskQueue(threads)
        self._whole_batch = Stage.ALL, range(bins.num_features)
        self._planned: tuple[Stage, range] | None = None  # what the plan's settings say
        self._bound: tuple[TreeTables, Array | None] | None = None

    def add_rows(self, data: BinnedData) -> int:
        self._columns.append(by_column(data.rows.on_host(), data.bins, self._threads))
        self._routers.append(Router(self._features, self._columns[-1], self._threads))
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
        add = partial(scores.add_vectors, tree.leaf_values, leaves, self._scores[row_set])
        run_ranges(add, len(leaves), self._threads, max(GRAIN // self._outputs, 1024))

    def find_leaves(self, row_set: int, tree: BinnedTree) -> Array:
        self._queue.release_workers()
        leaves = np.zeros(self._scores[row_set].shape[1])
        numbered = tree._replace(leaf_values=np.arange(len(tree.branches) + 1.0))
        self._routers[row_set].add(numbered, EVERY_WORD, leaves)
        return leaves.astype(np.int32)

    def start_tree(self, output: int, rounding: Rounding, tables: TreeTables) -> Array:
        totals = self._round_selected(output, rounding)
        narrow = self._narrow_cells if rounding.limit <= NARROW_LIMIT else None
        if self._bound is None or self._bound[0] is not tables or self._bound[1] is not narrow:
            self._bind(tables, narrow)
        self._start_root(self._selected_mask, self._num_selected)
        return totals

    def _bind(self, tables: TreeTables, narrow: Array | None) -> None:
        """Fix the arguments that are the same in every batch."""
        self._queue.release_workers()
        self._tables, self._bound = tables, None
        state = self._plan, tables, self._rows, self._columns[0], self._packed, self._sums
        fixed = self._queue.control, *state, self._scratch, narrow
        no_batch = self._plan.expansions[:0], _NO_COSTS
        self._work = own = with_leading(work, fixed, (0, 0, *no_batch))
        self._worker = lambda thread, generation: own(thread, generation, *no_batch)
        self._compiled_run = bind(work, (*fixed, 0, 0), no_batch)
        leading = self._rows, self._packed, tables.features
        self._start_root = with_leading(start_root, leading, (EVERY_WORD, 0))
        self._list_leaves = partial(list_leaves, tables.nodes, self._rows)
        floats, parts = np.empty(0), np.empty(0, scores.LEAF_PART)
        self._add_to_leaves = with_leading(
            scores.add_to_leaves,
            (tables.nodes, self._rows),
            (np.empty(0, np.int32), floats, floats, 0, 0, parts),
        )
        self._bound = tables, narrow  # last, as Ctrl-C may come while the kernels load

    def run(self, expansions: Array, stages: Stage, costs: Array | None, features: range) -> None:
        batch = np.ascontiguousarray(expansions, EXPANSION)
        costs = _NO_COSTS if costs is None else np.ascontiguousarray(costs, np.float64)
        self._with_workers(partial(self._work, 0, 0, batch, costs), (stages, features))

    def lend_run(self, borrower: Callable[[KernelCall], int]) -> int:
        return self._with_workers(partial(borrower, self._compiled_run), self._whole_batch)

    def _with_workers(self, caller: Callable[[], int], wanted: tuple[Stage, range]) -> int:
        if wanted is not self._planned:
            self._planned, (stages, features) = None, wanted
            self._plan.settings[:HAS_COSTS] = stages, features.start, features.stop
            self._planned = wanted
        result = self._queue.run(caller, self._worker)
        if CHECKED:
            cells = self._sums.cells[:, : -2 * SPARE_CELLS]
            assert not cells.any(), "a thread's cells were not left zero"
        return result

    @property
    def histogram_pool(self) -> Array:
        """The histograms themselves, for an exchange that would otherwise copy them twice."""
        return self._sums.histograms

    def read_histograms(self, slots: Array) -> Array:
        return self._sums.histograms[slots]

    def write_histograms(self, slots: Array, first_bin: int, histograms: Array) -> None:
        self._sums.histograms[slots, :, first_bin : first_bin + histograms.shape[2]] = histograms

    def list_leaves(self, leaf_nodes: Array) -> LeafRows:
        self._queue.release_workers()
        rows = np.empty(self._num_selected + WORD, np.uint32)
        starts = np.empty(len(leaf_nodes) + 1, np.int64)
        pending = np.empty(len(self._tables.nodes), np.int64)
        self._list_leaves(np.ascontiguousarray(leaf_nodes, np.int32), rows, starts, pending)
        return LeafRows(rows, starts)

    def finish_tree(self, output: int, tree: BinnedTree, leaf_nodes: Array) -> None:
        # Waiting workers would keep the pool from the gradients, and from other boosters.
        self._queue.release_workers()
        nodes, out = self._tables.nodes, self._scores[0][output]
        leaves = np.ascontiguousarray(leaf_nodes, np.int32)
        add = partial(
            self._add_to_leaves, leaves, np.ascontiguousarray(tree.leaf_values, float), out
        )
        run_ranges(
            lambda start, stop: add(start, stop, np.empty(len(nodes), scores.LEAF_PART)),
            self._rows.mask_words,
            self._threads,
            GRAIN // WORD,
        )
        if len(self._left_out):
            self._routers[0].add(tree, self._left_out, out)
