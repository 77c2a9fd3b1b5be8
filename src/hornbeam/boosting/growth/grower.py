"""The one tree grower: it decides which nodes to expand, and a backend does the work."""

from collections.abc import Callable

import numpy as np

from hornbeam.backends.protocol import Backend, CompiledBackend
from hornbeam.backends.records import EXPANSION, NODE, SPLIT, TreeTables, category_words
from hornbeam.boosting.growth.assemble import Assembler, GrownTree
from hornbeam.boosting.growth.fixed_point import choose_rounding
from hornbeam.boosting.growth.monotone_bounds import MonotoneBounds, make_monotone_bounds
from hornbeam.boosting.growth.node_features import (
    NodeFeatures,
    fill_costs,
    make_node_features,
    refill_costs,
)
from hornbeam.boosting.growth.replay import (
    PROGRESS,
    Replay,
    max_nodes,
    next_batch,
    prepare_revisit,
    rank_again,
)
from hornbeam.boosting.growth.restrictions import Restriction
from hornbeam.boosting.growth.settings import (
    fewest_rows,
    make_features,
    make_rules,
    monotone_factors,
)
from hornbeam.boosting.growth.strategies import holders_of_rows, make_strategy
from hornbeam.boosting.sampling import draw_features
from hornbeam.comm import MAX, MIN, SUM, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream
from hornbeam.runtime.kernel import CHECKED, Array, kernel
from hornbeam.runtime.kernel_call import KernelCall, invoke, with_leading

# Trees resemble the one before, so a node is unlikely to be split if it gains far less than the
# least of that tree's splits did.
_GUESS_MARGIN = 0.8
# Between ranks a batch also costs a round of messages, which is worth more wrong guesses.
_SPECULATION_OVER_RANKS = 0.6
# After this many values and bins, a tenth of a second or so, Python gets to see a Ctrl-C.
_CELLS_IN_KERNEL = 1 << 28


def most_splits(config: Config, total_rows: int) -> int:
    leaves = min(config.num_leaves, total_rows // fewest_rows(config))
    if 0 < config.max_depth < 32:
        leaves = min(leaves, 1 << config.max_depth)
    return max(leaves - 1, 1)


@kernel
def _grow(
    tables: TreeTables,
    replay: Replay,
    limits: NodeFeatures,
    bounds: MonotoneBounds | None,
    run: KernelCall | None,
    most_cells: int,
) -> int:
    """Form batches and `run` them. Return the size of one that is left to the caller, or 0."""
    cells, last = 0, tables.features[len(tables.features) - 1]
    while True:
        batch = replay.expansions[: next_batch(tables, replay, bounds)]
        fill_costs(tables, batch, limits)
        if run is None:
            return len(batch)
        for expansion in batch:
            cells += tables.nodes[max(expansion.parent, 0)].count * len(tables.features)
            cells += last.offset + last.num_bins
        if len(batch) == 0 or cells > most_cells:
            return len(batch)
        invoke(run, (batch, limits.costs))


def _fields_of(records: Array) -> dict[str, Array]:
    """A view of each field. Through these an element is reached five times as fast."""
    return {name: records[name] for name in records.dtype.names or ()}


class Grower:
    def __init__(
        self,
        config: Config,
        data: BinnedData,
        backend: Backend,
        comm: Communicator,
        max_splits: int,
        restrictions: list[Restriction],
    ) -> None:
        self._config, self._backend = config, backend
        self._comm = holders_of_rows(config.tree_learner, comm)
        self._restrictions = restrictions
        self._strategy = make_strategy(config, backend, comm)
        capacity = max_nodes(max_splits)
        self.tables = TreeTables(
            make_rules(config),
            make_features(config, data),
            np.zeros(capacity, NODE),
            np.zeros(capacity, SPLIT),
            np.zeros((capacity, category_words(data.bins)), np.uint32),
        )
        self._usable = np.flatnonzero(data.bins_in_use)
        self._drawn_from = np.concatenate([data.subset.numbers[self._usable], data.subset.left_out])
        self.tables.features["active"] = data.bins_in_use > 0
        self._assembler = Assembler(self.tables, data.bins, data.has_missing)

        # Every rank must form the same batches, whatever its device.
        limits = np.array([backend.histogram_slots, backend.max_batch, backend.speculation])
        slots, max_batch, speculation = comm.allreduce(limits, MIN).tolist()
        if comm.size > 1:
            speculation = max(speculation, _SPECULATION_OVER_RANKS)
        self._lender = None
        if comm.size == 1 and not restrictions and isinstance(backend, CompiledBackend):
            self._lender, speculation = backend, backend.compiled_speculation
        self._bounds = make_monotone_bounds(config, self.tables)
        if self._bounds or any(restriction.one_at_a_time for restriction in restrictions):
            max_batch = 1
        progress = np.zeros(1, PROGRESS)
        progress["max_splits"], progress["speculation"] = max_splits, speculation
        progress["max_depth"] = config.max_depth if config.max_depth > 0 else max_splits
        progress["least_kept"] = self._lender.least_kept_rows if self._lender else 0
        self._progress = _fields_of(progress)
        self._rules, self._nodes = _fields_of(self.tables.rules), _fields_of(self.tables.nodes)
        self._replay = Replay(
            progress,
            np.empty(max_splits, np.int32),
            np.empty(capacity, np.int32),
            np.empty(capacity, np.int32),
            np.empty(int(slots), np.int32),
            np.empty(int(min(max_batch, slots // 2)), EXPANSION),
            monotone_factors(config.monotone_penalty),
            data.has_missing | data.bins.zero_as_missing,
        )
        self._limits = make_node_features(config, data, len(self._replay.expansions))
        self._pinned: tuple[KernelCall | None, Callable[[], int]] | None = None
        self._least_gains: dict[int, float] = {}

    def grow(self, round: int, output: int) -> GrownTree | None:
        """A tree for the backend's gradients, or None if no split is worth making."""
        tables, replay, costs = self.tables, self._replay, self._limits.costs
        self._start(round, output)
        while count := self._grow(self._lender.lend_run() if self._lender else None):
            expansions = replay.expansions[:count]
            if self._restrictions:
                self._run_restricted(expansions)
            else:
                self._strategy.run(tables, expansions, costs[:count] if len(costs) else None)
        order = replay.order[: self._progress["num_splits"].item()]
        if len(order) == 0:
            return None
        grown = self._assembler.assemble(order)
        full = len(order) == len(replay.order)
        self._least_gains[output] = min(grown.tree.split_gain.tolist()) if full else 0.0
        if CHECKED:
            assert grown.tree.leaf_count.sum() == tables.nodes["count"][0], "rows were lost"
            assert grown.tree.leaf_count.min() >= fewest_rows(self._config), "a leaf is too small"
        return grown

    def _grow(self, run: KernelCall | None) -> int:
        if self._pinned is None or self._pinned[0] is not run:
            arguments = self.tables, self._replay, self._limits, self._bounds, run, _CELLS_IN_KERNEL
            self._pinned = run, with_leading(_grow, arguments)
        return self._pinned[1]()

    def _start(self, round: int, output: int) -> None:
        config, tables, comm = self._config, self.tables, self._comm
        grad_peak, hess_peak = self._backend.gradient_peaks(output)
        if comm.size > 1:
            # As integers the peaks order like floats, and a NaN wins on every rank.
            peaks = np.array([grad_peak, hess_peak]).view(np.int64)
            grad_peak, hess_peak = comm.allreduce(peaks, MAX).view(np.float64).tolist()
        rounding = choose_rounding(grad_peak, hess_peak, config, round, output)
        self._rules["grad_unit"][0] = 1 / rounding.grad_factor
        self._rules["hess_unit"][0] = 1 / rounding.hess_factor
        if config.feature_fraction < 1 or self._restrictions:
            tables.features["active"] = 0
            drawn, usable = draw_features(config, self._drawn_from, round, output), self._usable
            tables.features["active"][usable] = drawn[: len(usable)]
            if len(self._limits.left_out):
                self._limits.left_out_active[:] = drawn[len(usable) :]
        for restriction in self._restrictions:
            restriction.start_tree(tables)
        seen = self._strategy.start_tree(tables)
        totals = self._backend.start_tree(output, rounding, seen)
        if comm.size > 1:
            totals = comm.allreduce(totals, SUM)
        nodes = self._nodes
        nodes["grad"][0], nodes["hess"][0], nodes["count"][0] = totals.tolist()
        if config.extra_trees or config.feature_fraction_bynode < 1:
            nodes["key"][0] = stream(config.extra_seed, "nodes", round, output)
        self._progress["num_nodes"][0] = 0
        self._progress["guess_floor"][0] = _GUESS_MARGIN * self._least_gains.get(output, 0.0)

    def _run_restricted(self, expansions: Array) -> None:
        self._strategy.run(self.tables, expansions, self._costs(expansions))
        for restriction in self._restrictions:
            revisits = restriction.revisits(self.tables, expansions)
            for node in revisits:
                prepare_revisit(self.tables, self._replay, node)
                again = np.array([(-1, node, -1)], EXPANSION)
                refill_costs(self.tables, again, self._limits)
                self._run_restricted(again)
            if revisits:
                rank_again(self.tables, self._replay)

    def _costs(self, expansions: Array) -> Array:
        costs = np.zeros((len(expansions), 2, len(self.tables.features)))
        if len(self._limits.costs):
            costs[...] = self._limits.costs[: len(expansions)]
        for pair, (_, *children) in zip(costs, expansions.tolist(), strict=True):
            for own, node in zip(pair, children, strict=True):
                if node >= 0 and self.tables.nodes["searched"][node]:
                    for restriction in self._restrictions:
                        restriction.restrict(self.tables, node, own)
        return costs
