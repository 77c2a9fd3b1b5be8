"""A fixed list of trees, ready to score blocks of rows by whichever method is cheaper.

Both methods find the same leaves and add their values in the trees' order, so the choice never
shows in a result. Threads may share a scorer.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.errors import DataError
from hornbeam.model.scoring.intrinsics import LANES
from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.scoring.row_blocks import RowBlocks
from hornbeam.model.scoring.shap import ShapPlan
from hornbeam.model.scoring.sweep import sweep_trees
from hornbeam.model.scoring.sweep_plan import MOST_STEPS, SweepPlan, table_bytes
from hornbeam.model.scoring.walk import add_linear_outputs, walk_trees
from hornbeam.model.tree import Tree
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges, thread_count

# Rough costs, in steps of a walk (a nanosecond or two).
_SWEEP_CALL = 4000
_SWEEP_SPLIT = 2  # for a whole block
_SWEEP_CODER = 0.7  # for each row
_PLAN_SPLIT = 200
_PLAN_COLUMN = 30_000
_WORTH_A_THREAD = 300_000

_MOST_TABLE_BYTES = 1 << 28
_BLOCK_CELLS = 1 << 19
_MOST_BLOCK_ROWS = 8 * LANES
_NO_SCORES = np.empty((1, 0))

# Packed trees number their leaves in int32, and the words of their category sets in uint32.
MAX_LEAVES = 2**31 - 1
MAX_CATEGORY_BYTES = 4 * (2**32 - 1)


def _check_size(trees: Sequence[Tree]) -> None:
    leaves = sum(tree.num_leaves for tree in trees)
    set_bytes = sum(tree.cat_threshold.nbytes for tree in trees)
    for size, limit, what in (
        (leaves, MAX_LEAVES, "leaves"),
        (set_bytes, MAX_CATEGORY_BYTES, "bytes of category sets"),
    ):
        if size > limit:
            raise DataError(
                f"The trees have {size:,} {what} and the limit is {limit:,}. Predict with fewer "
                "rounds at a time, using start_iteration and num_iteration."
            )


class Scorer:
    def __init__(
        self, trees: Sequence[Tree], num_features: int, features: Array | None = None
    ) -> None:
        _check_size(trees)
        self.packed = PackedTrees(trees, num_features, features)
        self._plan: SweepPlan | None = None
        self._forgone_savings = 0.0
        self._stages: dict[int, list[Scorer]] = {}

    def for_each_block(
        self,
        source: FeatureSource,
        work: Callable[[int, Array], None],
        threads: int,
        *,
        cells_per_row: int = 0,
        effort: float = 1,
    ) -> None:
        """Call `work(first row, block)` on all rows, from several threads.

        `work` may need `cells_per_row` numbers of its own, and `effort` times as long as a walk.
        """
        block_rows = _BLOCK_CELLS // max(len(self.packed.features), cells_per_row, 1)
        block_rows = min(block_rows // LANES * LANES or max(block_rows, 8), _MOST_BLOCK_ROWS)
        row_cost = effort * self.packed.steps_per_row
        grain = max(int(_WORTH_A_THREAD / row_cost), 1)
        if effort == 1:
            self.expect(source.num_rows, block_rows)
            if self._plan is not None:
                grain = max(8 * grain, LANES)

        def run(batch: Batch, offset: int) -> None:
            blocks = RowBlocks(batch, self.packed.features)

            def read(start: int, stop: int) -> None:
                for first, block in blocks.read(start, stop, block_rows):
                    work(offset + first, block)

            many = batch.num_rows >= 2 * grain
            run_ranges(read, batch.num_rows, thread_count(threads) if many else 1, grain)

        done = 0
        for batch in source.batches():
            run(batch, done)
            done += batch.num_rows

    def expect(self, num_rows: int, block_rows: int = _MOST_BLOCK_ROWS) -> None:
        """Make the sweep's plan once it would have saved as much time as it takes to make."""
        if self._plan is None and num_rows > 1:
            rows = min(num_rows, block_rows)
            self._forgone_savings += max(self._sweep_saving(rows), 0) * num_rows / rows
            price = _PLAN_SPLIT * len(self.packed.splits) + _PLAN_COLUMN * self._num_columns
            if self._forgone_savings > price and self._plan_fits:
                self._plan = SweepPlan(self.packed)

    def add_scores(self, rows: Array, scores: Array, offset: int) -> None:
        """Add the trees' outputs for a block to `scores[:, offset:]`."""
        linear = self.packed.linear
        if linear is None:
            self._run(rows, scores, offset, None)
            return
        leaves = np.empty((len(rows), len(self.packed.trees)), np.int32)
        self.find_leaves(rows, leaves)
        add_linear_outputs(
            self.packed.leaf_values, linear.constant, linear.offsets, linear.features,
            linear.coefficients, rows, leaves, scores, offset,
        )  # fmt: skip

    def find_leaves(self, rows: Array, leaves: Array) -> None:
        """Write each row's leaf in each tree, numbered across the trees."""
        self._run(rows, _NO_SCORES, 0, leaves)

    def stages(self, length: int) -> list["Scorer"]:
        """Scorers of `length` trees each, in order, that read the same blocks as this one."""
        if length not in self._stages:
            packed = self.packed
            self._stages[length] = [
                Scorer(packed.trees[first : first + length], packed.num_features, packed.features)
                for first in range(0, len(packed.trees), length)
            ]
        return self._stages[length]

    @functools.cached_property
    def shap_plan(self) -> ShapPlan:
        return ShapPlan(self.packed)

    def _run(self, rows: Array, scores: Array, offset: int, leaves: Array | None) -> None:
        packed = self.packed
        if self._plan is not None and self._sweep_saving(len(rows)) > 0:
            sweep_trees(packed, self._plan, rows, scores, offset, leaves)
        else:
            walk_trees(
                packed.splits, packed.words, packed.roots, packed.leaf_values,
                rows, scores, offset, leaves,
            )  # fmt: skip

    def _sweep_saving(self, rows: int) -> float:
        sweeps = -(-rows // LANES) * _SWEEP_SPLIT * self._num_swept + _SWEEP_CALL
        return rows * (self.packed.steps_per_row - _SWEEP_CODER * self._num_columns) - sweeps

    @functools.cached_property
    def _num_columns(self) -> int:
        return len(np.unique(self.packed.splits["column"]))

    @functools.cached_property
    def _num_swept(self) -> int:
        return int(np.minimum(self.packed.split_counts, MOST_STEPS).sum())

    @functools.cached_property
    def _plan_fits(self) -> bool:
        return table_bytes(self.packed) <= _MOST_TABLE_BYTES
