"""The Backend protocol on a GPU. All of training's memory is planned and taken here, once."""

import numpy as np

from hornbeam.backends.cuda.batches import Batches, largest_batch
from hornbeam.backends.cuda.gpu import Gpu
from hornbeam.backends.cuda.losses import DeviceLoss
from hornbeam.backends.cuda.memory import Buffer, allocate, buffer, spare_bytes
from hornbeam.backends.cuda.packing import Packing
from hornbeam.backends.cuda.pool import pool_layout
from hornbeam.backends.cuda.rows import TOO_BIG
from hornbeam.backends.cuda.scores import ScoredRows
from hornbeam.backends.cuda.selection import Selection
from hornbeam.backends.protocol import Loss, Rounding, RowDraw, Setup, Stage
from hornbeam.backends.records import BRANCH, BinnedTree, TreeTables, category_words
from hornbeam.data.binned import BinnedData
from hornbeam.runtime.kernel import Array

_FEWEST_SLOTS = 4


def _tree_bytes(setup: Setup) -> int:
    per_leaf = 8 + BRANCH.itemsize + 4 * max(category_words(setup.data.bins), 1)
    return (setup.max_nodes // 2 + 1) * per_leaf


def plan_training(gpu: Gpu, setup: Setup) -> dict[str, Buffer]:
    """The histogram pool gets at most half of what is spare; validation sets may need the rest."""
    data, bins = setup.data, pool_layout(setup.data).size
    plan = ScoredRows.plan(data, setup.outputs, _tree_bytes(setup)) | Packing.plan(data)
    plan |= Selection.plan(setup) | DeviceLoss.plan(setup) | Batches.plan(setup)
    plan["histograms"] = buffer("i8", _FEWEST_SLOTS, 3, bins)
    affordable = spare_bytes(gpu, plan, "Training", TOO_BIG) // 2 // (24 * bins)
    slots = max(_FEWEST_SLOTS, min(setup.max_histograms, affordable))
    return plan | {"histograms": buffer("i8", slots, 3, bins)}


class CudaBackend:
    speculation = 0.9

    def __init__(self, gpu: Gpu, setup: Setup) -> None:
        self._gpu, self._setup = gpu, setup
        with gpu:
            self._buffers = buffers = allocate(gpu, plan_training(gpu, setup), "Training", TOO_BIG)
            self._sets = [ScoredRows(gpu, setup.data, buffers, setup.threads)]
            rows = self._sets[0].rows
            self._packing = Packing(gpu, setup.data, rows, buffers)
            self._selection = Selection(gpu, setup, buffers)
            self._loss = DeviceLoss(gpu, setup, buffers)
            self._batches = Batches(gpu, setup, rows, self._packing, buffers)
        self.histogram_slots: int = buffers["histograms"].shape[0]
        self.max_batch = min(largest_batch(setup), self.histogram_slots // 2)

    def add_rows(self, data: BinnedData) -> int:
        plan = ScoredRows.plan(data, self._setup.outputs, _tree_bytes(self._setup))
        with self._gpu as gpu:
            buffers = allocate(gpu, plan, "A validation set", TOO_BIG)
            self._sets.append(ScoredRows(gpu, data, buffers, self._setup.threads))
        return len(self._sets) - 1

    def read_scores(self, row_set: int) -> Array:
        with self._gpu:
            return self._sets[row_set].read()

    def write_scores(self, row_set: int, scores: Array) -> None:
        with self._gpu:
            self._sets[row_set].write(scores)

    def add_tree(self, row_set: int, output: int, tree: BinnedTree) -> None:
        with self._gpu:
            self._sets[row_set].add_tree(output, tree)

    def add_shared_tree(self, row_set: int, tree: BinnedTree, leaves: Array | None = None) -> None:
        for output, values in enumerate(tree.leaf_values):
            self.add_tree(row_set, output, tree._replace(leaf_values=values))

    def find_leaves(self, row_set: int, tree: BinnedTree) -> Array:
        with self._gpu:
            return self._sets[row_set].find_leaves(tree)

    def compute_gradients(self, loss: Loss, round: int) -> None:
        with self._gpu:
            if self._loss.compute(loss, round):
                return
        scores = self.read_scores(0)
        grad, hess = np.empty((2, *scores.shape))
        loss.gradients(scores, grad, hess, round, self._setup.threads)
        self.write_gradients(grad, hess)

    def read_gradients(self) -> tuple[Array, Array]:
        with self._gpu:
            return self._selection.read_gradients()

    def write_gradients(self, grad: Array, hess: Array) -> None:
        with self._gpu:
            self._selection.write_gradients(grad, hess)

    def count_importance(self, high_digit: int) -> Array:
        with self._gpu:
            return self._selection.count_importance(high_digit)

    def select_rows(self, draw: RowDraw | None) -> None:
        with self._gpu:
            self._selection.select(draw)

    def read_selection(self) -> Array:
        with self._gpu:
            return self._selection.read()

    def write_selection(self, selected: Array) -> None:
        with self._gpu:
            self._selection.write(selected)

    def gradient_peaks(self, output: int) -> tuple[float, float]:
        with self._gpu:
            return self._selection.peaks(output)

    def start_tree(self, output: int, rounding: Rounding, tables: TreeTables) -> Array:
        with self._gpu:
            self._batches.set_tables(tables)
            sums = self._selection.round(output, rounding, self._packing.argument)
        self._batches.set_root(self._selection.listed_at, int(sums[2]))
        return sums

    def run(self, expansions: Array, stages: Stage, costs: Array | None, features: range) -> None:
        with self._gpu:
            self._batches.run(expansions, int(stages), costs, features)

    def read_histograms(self, slots: Array) -> Array:
        with self._gpu:
            return self._batches.read_histograms(slots)

    def write_histograms(self, slots: Array, first_bin: int, histograms: Array) -> None:
        with self._gpu:
            self._batches.write_histograms(slots, first_bin, histograms)

    def finish_tree(self, output: int, tree: BinnedTree, leaf_nodes: Array) -> None:
        self.add_tree(0, output, tree)
