"""The one tree grower: it decides which nodes to expand, and a backend does the work."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from hornbeam.backends.protocol import (
    Backend,
    CompiledBackend,
    PointwiseLoss,
    Sampling,
    SamplingJobs,
    TreeSteps,
)
from hornbeam.backends.records import EXPANSION, NODE, SPLIT, TreeSeries, TreeTables, category_words
from hornbeam.boosting.growth.assemble import (
    LEAF_VALUE,
    GrownTree,
    Shrinkage,
    TreeStore,
    make_store,
    read_trees,
    with_room_for,
)
from hornbeam.boosting.growth.fixed_point import choose_rounding, may_repeat
from hornbeam.boosting.growth.loop import A_START, MORE_WORDS, REQUEST, UNSTARTED, Series, advance
from hornbeam.boosting.growth.monotone_bounds import make_monotone_bounds
from hornbeam.boosting.growth.node_features import make_node_features, refill_costs
from hornbeam.boosting.growth.replay import (
    PROGRESS,
    Replay,
    max_nodes,
    prepare_revisit,
    rank_again,
)
from hornbeam.boosting.growth.restrictions import Restriction, Standing
from hornbeam.boosting.growth.settings import (
    fewest_rows,
    make_features,
    make_rules,
    monotone_factors,
)
from hornbeam.boosting.growth.strategies import holders_of_rows, make_strategy
from hornbeam.boosting.growth.tree_features import make_feature_draw
from hornbeam.comm import MAX, MIN, SUM, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream
from hornbeam.runtime.jobs import empty_jobs
from hornbeam.runtime.kernel import CHECKED, Array
from hornbeam.runtime.kernel_call import with_leading

# Between ranks a batch also costs a round of messages, which is worth more wrong guesses.
_SPECULATION_OVER_RANKS = 0.6
# After this many values and bins, a tenth of a second or so, Python gets to see a Ctrl-C.
_CELLS_IN_KERNEL = 1 << 28
_UNSHRUNK = Shrinkage(1.0, math.inf)


def most_splits(config: Config, total_rows: int) -> int:
    leaves = min(config.num_leaves, total_rows // fewest_rows(config))
    if 0 < config.max_depth < 32:
        leaves = min(leaves, 1 << config.max_depth)
    return max(leaves - 1, 1)


def _fields_of(records: Array) -> dict[str, Array]:
    """A view of each field. Through these an element is reached five times as fast."""
    return {name: records[name] for name in records.dtype.names or ()}


class Renewal(Protocol):
    """Gives the leaves of a whole tree new outputs, before `Grower.boost` shrinks them."""

    def write_jobs(self, jobs: Array, tables: TreeTables, replay: Replay) -> None:
        """Fill `Series.renewals`, for the calling thread to run."""


class Finisher(Protocol):
    """Gives the trees of `Grower.boost` more than leaf values, and adds them to the scores."""

    def write_job(self, job: Array, tables: TreeTables, store: TreeStore, request: Array) -> None:
        """For `Series.finishing`. The store may be renewed in the middle of a series."""

    def start_series(self, shrinkage: Shrinkage) -> None: ...

    def complete(self, trees: list[Tree]) -> None:
        """Put into the trees of a series what the job has found."""


class Grower:
    def __init__(
        self,
        config: Config,
        data: BinnedData,
        backend: Backend,
        comm: Communicator,
        max_splits: int,
        restrictions: list[Restriction],
        outputs: int,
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
        self.tables.features["active"] = data.bins_in_use > 0
        self.store = make_store(self.tables, data.bins, data.has_missing, max_splits)

        # Every rank must form the same batches, whatever its device.
        limits = np.array([backend.histogram_slots, backend.max_batch, backend.speculation])
        slots, max_batch, speculation = comm.allreduce(limits, MIN).tolist()
        if comm.size > 1:
            speculation = max(speculation, _SPECULATION_OVER_RANKS)
        self.lender: CompiledBackend | None = None  # the backend, if the kernel takes its steps
        self._renewal: Renewal | None = None
        self._finisher: Finisher | None = None
        self._sampling: tuple[Sampling, PointwiseLoss] | None = None
        stand = all(each.has_standing_costs for each in restrictions)
        if comm.size == 1 and stand and isinstance(backend, CompiledBackend):
            self.lender, speculation = backend, backend.compiled_speculation
        self._bounds = make_monotone_bounds(config, self.tables)
        if self._bounds or any(restriction.one_at_a_time for restriction in restrictions):
            max_batch = 1
        progress = np.zeros(1, PROGRESS)
        progress["max_splits"], progress["speculation"] = max_splits, speculation
        progress["max_depth"] = config.max_depth if config.max_depth > 0 else max_splits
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
        self._limits = make_node_features(
            config, data, len(self._replay.expansions), bool(restrictions)
        )
        self._standing = Standing(
            np.zeros(data.num_features if restrictions else 0),
            math.fsum(each.standing_cost_per_row for each in restrictions),
        )
        self._series = self._make_series(data, outputs)
        self._row_streams = np.zeros_like(self._series.root_keys)
        self._reach = len(self._series.root_keys) if self.lender else 1  # of the next series
        self._row_values = 1 + data.rows.num_values // max(data.num_rows, 1)
        self._made = self._series.request["made"]
        self._advance: tuple[TreeSteps | None, Callable[[], int]] | None = None

    def _make_series(self, data: BinnedData, outputs: int) -> Series:
        # A restriction may change the active features, so with one they are set for every tree.
        draws = self._config.feature_fraction < 1 or self._restrictions
        # A restriction also needs each tree in the forest before the next.
        trees = 1 if self._restrictions else len(self.store.extents)
        return Series(
            np.zeros(1, REQUEST),
            make_feature_draw(self._config.feature_fraction, data),
            np.zeros(trees if draws else 0, np.uint64),
            np.zeros(trees, np.uint64),
            empty_jobs(0),
            empty_jobs(0),
            SamplingJobs(*empty_jobs(2)),
            np.zeros(outputs),
            np.zeros(outputs, bool),
        )

    def renew_with(self, renewal: Renewal) -> None:
        """Only with a `lender`."""
        self._renewal, self._advance = renewal, None
        self._series = self._series._replace(renewals=empty_jobs(len(self._series.least_gains)))

    def finish_with(self, finisher: Finisher) -> None:
        """Only with a `lender` and one output."""
        series = self._series._replace(finishing=empty_jobs(1))
        self._series, self._finisher, self._advance = series, finisher, None

    def sample_with(self, sampling: Sampling, loss: PointwiseLoss) -> None:
        """Get ready for `boost` to be given `row_stream`. Only with a `lender` and one output."""
        self._sampling, self._advance = (sampling, loss), None

    def grow(self, round: int, output: int) -> GrownTree | None:
        """A tree for the backend's gradients, or None if no split is worth making."""
        grown = self._grow(range(round, round + 1), output, _UNSHRUNK, adds=False, samples=False)
        return grown[0] if grown else None

    def boost(
        self,
        rounds: range,
        output: int,
        shrinkage: Shrinkage,
        row_stream: Callable[[int], np.uint64] | None = None,
    ) -> list[GrownTree]:
        """Grow trees for the first few rounds, shrink them and add them to the training scores.

        There is none only if the first finds no split. Ask for several only if the gradients follow
        the scores as `CompiledBackend` describes, and either all rows are selected or `row_stream`
        gives the stream from which each round's are to be drawn.
        """
        rounds, samples = rounds[: self._reach], row_stream is not None
        if row_stream:
            assert self.lender and self._sampling, "the jobs that draw rows are not written"
            self._row_streams[: len(rounds)] = [*map(row_stream, rounds)]
            self.lender.leave_selection_to_jobs(self._sampling[0])
        if self._finisher:
            self._finisher.start_series(shrinkage)
        grown = self._grow(rounds, output, shrinkage, adds=True, samples=samples)
        if self._finisher:
            self._finisher.complete([each.tree for each in grown])
        if self.lender:
            # A round with no split ends a series, and wastes the draws for the rest of it.
            reach = 2 * self._reach if len(grown) == len(rounds) else len(grown) + 1
            self._reach = min(reach, len(self._row_streams))
            if grown and not samples:
                self.lender.add_to_unselected(output, grown[0].binned)
        elif grown:
            self._backend.finish_tree(output, grown[0].binned, grown[0].leaf_nodes)
        return grown

    def _grow(
        self, rounds: range, output: int, shrinkage: Shrinkage, adds: bool, samples: bool
    ) -> list[GrownTree]:
        self._draw(rounds, output)
        self._series.request[0] = output, len(rounds), 0, UNSTARTED, *shrinkage, adds, samples
        while needed := self._go_on(output):
            if needed == A_START:
                self._start(rounds[self._made.item()], output)
            elif needed == MORE_WORDS:
                self.store, self._advance = with_room_for(self.store, self._made.item()), None
            elif self._restrictions:
                self._run_restricted(self._replay.expansions[:needed])
                self._standing.by_feature[:] = sum(r.standing_costs for r in self._restrictions)
            else:
                costs = self._limits.costs[:needed] if len(self._limits.costs) else None
                self._strategy.run(self.tables, self._replay.expansions[:needed], costs)
        made = self._made.item()
        grown = read_trees(self.store, made, shrinkage.rate) if made else []
        for tree, _, _ in grown if CHECKED else ():
            assert tree.leaf_count.sum() == tree.internal_count[0], "rows were lost"
            assert tree.leaf_count.min() >= fewest_rows(self._config), "a leaf is too small"
        return grown

    def _go_on(self, output: int) -> int:
        steps = self.lender.lend_steps(output, self.tables) if self.lender else None
        if self._advance is None or self._advance[0] is not steps:
            self._advance = None
            self._write_jobs()
            state = self.tables, self._replay, self._limits, self._standing, self._bounds
            arguments = *state, steps, self._series, self.store, self._row_values, _CELLS_IN_KERNEL
            self._advance = steps, with_leading(advance, arguments)
        return self._advance[1]()

    def _write_jobs(self) -> None:
        series, store = self._series, self.store
        if self._renewal:
            self._renewal.write_jobs(series.renewals, self.tables, self._replay)
        if self._finisher:
            self._finisher.write_job(series.finishing[0], self.tables, store, series.request)
        if self._sampling and self.lender:
            stored = store.extents, store.branches, store.categories, store.floats[LEAF_VALUE]
            trees = TreeSeries(store.most_leaves, *stored)
            self.lender.lend_sampling(series.sampling, *self._sampling, self._row_streams, trees)

    def _draw(self, rounds: range, output: int) -> None:
        config, series = self._config, self._series
        for place, round in enumerate(rounds if len(series.draw_streams) else ()):
            seed = config.feature_fraction_seed
            series.draw_streams[place] = stream(seed, "features", round, output)
        if config.extra_trees or config.feature_fraction_bynode < 1:
            for place, round in enumerate(rounds):
                series.root_keys[place] = stream(config.extra_seed, "nodes", round, output)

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
        for restriction in self._restrictions:
            restriction.start_tree(tables)
        self._series.same_scale[output] = False  # until the backend has the new rounding
        totals = self._backend.start_tree(output, rounding, self._strategy.start_tree(tables))
        repeats = may_repeat(grad_peak, hess_peak, config) and not self._restrictions
        self._series.same_scale[output] = repeats
        if comm.size > 1:
            totals = comm.allreduce(totals, SUM)
        nodes = self._nodes
        nodes["grad"][0], nodes["hess"][0], nodes["count"][0] = totals.tolist()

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
        costs: Array = self._limits.costs[: len(expansions)].copy()
        for place, (_, *children) in enumerate(expansions.tolist()):
            for side, node in enumerate(children):
                if node >= 0 and self._nodes["searched"][node]:
                    for restriction in self._restrictions:
                        restriction.restrict(self.tables, node, costs[place, side])
        return costs
