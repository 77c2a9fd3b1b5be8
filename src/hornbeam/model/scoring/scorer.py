"""A fixed list of trees, ready to score blocks of rows by whichever method is cheaper.

Both methods find the same leaves and add their values in the trees' order, so the choice never
shows in a result. Threads may share a scorer.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.model.scoring.intrinsics import LANES
from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.scoring.row_blocks import RowBlocks
from hornbeam.model.scoring.shap import ShapPlan
from hornbeam.model.scoring.shared import SharedLeaves, group_starts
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
_PLAN_SPLIT = 40
_PLAN_CALL = 500_000
_WORTH_A_THREAD = 300_000

_MOST_TABLE_BYTES = 1 << 28
_BLOCK_CELLS = 1 << 19
_MOST_BLOCK_ROWS = 8 * LANES
_NO_SCORES = np.empty((1, 0))


class Scorer:
    """Tree `i` adds to score `i % outputs`; saying so lets a shared tree be walked once."""

    def __init__(
        self,
        trees: Sequence[Tree],
        num_features: int,
        features: Array | None = None,
        outputs: int = 1,
    ) -> None:
        self.packed = packed = PackedTrees(trees, num_features, features)
        self._outputs = outputs
        self._plan: SweepPlan | None = None
        self._forgone_savings = 0.0
        self._stages: dict[int, list[Scorer]] = {}
        # If most trees are shared: a scorer of each one's first `Tree`, and what its leaves mean.
        self._shared: tuple[Scorer, SharedLeaves] | None = None
        if outputs > 1:
            starts = group_starts(packed, outputs)
            if 0 < 2 * packed.split_counts[starts[:-1]].sum() <= len(packed.splits):
                firsts = [packed.trees[first] for first in starts[:-1].tolist()]
                finder = Scorer(firsts, num_features, packed.features)
                self._shared = finder, SharedLeaves(packed, outputs, starts)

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
        finder = self._shared[0] if self._shared and effort == 1 else self
        row_cost = effort * finder.packed.steps_per_row
        grain = max(int(_WORTH_A_THREAD / row_cost), 1)
        if effort == 1:
            self.expect(source.num_rows, block_rows)
            if finder._plan is not None:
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
        if self._shared:
            self._shared[0].expect(num_rows, block_rows)
        elif self._plan is None and num_rows > 1:
            rows = min(num_rows, block_rows)
            self._forgone_savings += max(self._sweep_saving(rows), 0) * num_rows / rows
            price = _PLAN_SPLIT * len(self.packed.splits) + _PLAN_CALL
            if self._forgone_savings > price and self._plan_fits:
                self._plan = SweepPlan(self.packed)

    def add_scores(self, rows: Array, scores: Array, offset: int) -> None:
        """Add the trees' outputs for a block to `scores[:, offset:]`."""
        linear = self.packed.linear
        if linear is None and self._shared:
            finder, shared = self._shared
            for first in range(0, len(rows), LANES):
                leaves = finder._leaves(rows[first : first + LANES])
                shared.add_scores(leaves, scores, offset + first)
        elif linear is None:
            self._run(rows, scores, offset, None)
        else:
            add_linear_outputs(
                self.packed.leaf_values, linear.constant, linear.offsets, linear.features,
                linear.coefficients, rows, self._leaves(rows), scores, offset,
            )  # fmt: skip

    def find_leaves(self, rows: Array, leaves: Array) -> None:
        """Write each row's leaf in each tree, numbered across the trees."""
        if self._shared:
            finder, shared = self._shared
            leaves[:] = shared.leaves_of_all_trees(finder._leaves(rows))
        else:
            self._run(rows, _NO_SCORES, 0, leaves)

    def _leaves(self, rows: Array) -> Array:
        leaves = np.empty((len(rows), len(self.packed.trees)), np.int32)
        self.find_leaves(rows, leaves)
        return leaves

    def stages(self, length: int) -> list["Scorer"]:
        """Scorers of `length` trees each, in order, that read the same blocks as this one."""
        if length not in self._stages:
            packed = self.packed
            self._stages[length] = [
                Scorer(
                    packed.trees[first : first + length],
                    packed.num_features,
                    packed.features,
                    self._outputs,
                )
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
        return rows * (self.packed.steps_per_row - _SWEEP_CODER * self.packed.num_used) - sweeps

    @functools.cached_property
    def _num_swept(self) -> int:
        return int(np.minimum(self.packed.split_counts, MOST_STEPS).sum())

    @functools.cached_property
    def _plan_fits(self) -> bool:
        return table_bytes(self.packed) <= _MOST_TABLE_BYTES
