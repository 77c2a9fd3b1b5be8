"""The one boosting loop, for any backend and any number of ranks. Every method is collective."""

import numpy as np

from hornbeam.backends.devices import make_backend
from hornbeam.backends.protocol import Backend
from hornbeam.backends.records import BinnedTree
from hornbeam.boosting import sampling
from hornbeam.boosting.alike_rounds import AlikeRounds
from hornbeam.boosting.backend_setup import eligible_rows, make_setup
from hornbeam.boosting.compiled_quantiles import CompiledQuantiles
from hornbeam.boosting.fingerprint import Fingerprint, fingerprint
from hornbeam.boosting.growth.assemble import GrownTree, Shrinkage
from hornbeam.boosting.growth.feature_costs import FeatureCosts, has_costs
from hornbeam.boosting.growth.grower import Grower, most_splits
from hornbeam.boosting.growth.restrictions import ForcedSplits, Restriction
from hornbeam.boosting.growth.strategies import holders_of_rows
from hornbeam.boosting.header import record_settings, start_forest
from hornbeam.boosting.leaves import (
    bound_steps,
    revise_leaves,
    revises_leaves,
    step_limit,
    takes_only_linear_models,
    takes_only_quantiles,
)
from hornbeam.boosting.metrics import Metric, make_metrics
from hornbeam.boosting.modes import MODES, Rescaling
from hornbeam.boosting.objectives import make_objective
from hornbeam.boosting.objectives.cox import Cox
from hornbeam.boosting.objectives.labels import (
    check_same_columns,
    has_several_targets,
    output_count,
)
from hornbeam.boosting.rare_features import features_to_keep
from hornbeam.boosting.scores import Scores
from hornbeam.boosting.shared.grower import SharedGrower
from hornbeam.boosting.training_set import TrainingSet
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import has_init_score
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count

# Sums of 29-bit gradients over more rows could overflow 64 bits.
MAX_TOTAL_ROWS = 2**33


def _why_finished(config: Config, round: int) -> str:
    if round == 0:
        return (
            "No split meets the limits, so the model is a constant. With few rows, lower "
            f"min_data_in_leaf (now {config.min_data_in_leaf}) and min_data_in_bin."
        )
    return (
        f"Training ends early, after round {round}: no split meets the limits any more. Either the "
        "rows are fitted, or min_data_in_leaf, min_sum_hessian_in_leaf, min_gain_to_split or a "
        "penalty is too high."
    )


class Trainer:
    def __init__(
        self, config: Config, train: TrainingSet, comm: Communicator, init: Forest | None = None
    ) -> None:
        self._team, comm = comm, holders_of_rows(config.tree_learner, comm)
        self._comm, self._data, self._targets = comm, train.data, train.targets
        self._total_rows = int(comm.allreduce(np.int64(train.data.num_rows), SUM))
        if self._total_rows > MAX_TOTAL_ROWS:
            raise DataError(
                f"The ranks hold {self._total_rows:,} rows; the limit is {MAX_TOTAL_ROWS:,}."
            )
        outputs = output_count(config, train.targets)
        self.forest = start_forest(config, train.data, self._total_rows, outputs, init)
        self._parts = [train]
        # (outputs, rows), if some of several targets are missing.
        self._labelled: Array | None = None
        if has_several_targets(config, train.targets) and np.isnan(train.targets.label).any():
            self._labelled = np.ascontiguousarray(~np.isnan(train.targets.label.T))
        self._eligible = eligible_rows(train.targets, self._labelled)
        eligible = train.data.num_rows if self._eligible is None else self._eligible.sum()
        self._total_eligible = int(comm.allreduce(np.int64(eligible), SUM))
        self._backend_needs: object = None
        self._finished = False
        self._scores: Scores
        self._configure(config)
        self._load_scores()

    def _configure(self, config: Config) -> None:
        if config.linear_tree and any(config.monotone_constraints):
            raise ParameterError("Linear leaves cannot keep monotone_constraints. Set only one.")
        comm, forest = self._comm, self.forest
        self._config, self._threads = config, thread_count(config.num_threads)
        self._objective = make_objective(config, self._targets, comm)
        if self._objective is not None and "objective_state" in forest.state:
            self._objective.restore(forest.num_rounds, forest.state["objective_state"])
        self._metrics: dict[int, list[Metric]] = {}
        record_settings(forest, config, self._objective)
        max_splits = most_splits(config, self._total_rows)
        backend = self._backend_for(config, max_splits)
        self._mode = MODES[config.boosting](config, forest, self._scores, self._objective, comm)
        self._sampler = sampling.RowSampler(config, backend, comm, self._total_eligible)
        data, outputs = self._scores.data, forest.trees_per_round
        self._grower = Grower(
            config, data, backend, self._team, max_splits, self._restrictions(), outputs
        )
        self._shared: SharedGrower | None = None
        needs_revising = revises_leaves(config, self._objective)
        if config.tree_output == "shared" and outputs > 1:
            self._shared = SharedGrower(
                self._grower, self._scores, self._mode, self._objective, comm
            )
        elif self._mode.only_shrinks and self._renew_in_grower():
            needs_revising = False
        self._grower_finishes_trees = self._mode.only_shrinks and not needs_revising
        self._choose_shrinkage()
        self._alike = self._alike_rounds()

    def _alike_rounds(self) -> AlikeRounds | None:
        config, objective = self._config, self._objective
        if objective is None or not (objective.pointwise and self._mode.only_shrinks):
            return None
        if self.forest.trees_per_round > 1 or self._team.size > 1:
            return None
        if not (self._grower_finishes_trees or takes_only_linear_models(config, objective)):
            return None
        rows = self._sampler.sampling, self._eligible is None
        return AlikeRounds(config, objective, self._grower, self._scores, *rows)

    def _renew_in_grower(self) -> bool:
        """Have its kernel give the leaves their quantiles, if it can."""
        lender, objective = self._grower.lender, self._objective
        if lender and objective and takes_only_quantiles(self._config, objective):
            self._grower.renew_with(CompiledQuantiles(objective, lender, self._threads))
            return True
        return False

    def _choose_shrinkage(self) -> None:
        config = self._config
        self._shrinkage = Shrinkage(
            float(config.learning_rate), step_limit(config, self._objective)
        )

    def _backend_for(self, config: Config, max_splits: int) -> Backend:
        """The backend in use if it still serves, else a new one."""
        draws, balanced = sampling.draws_rows(config), sampling.is_balanced(config)
        device = config.device_type, config.gpu_device_id, self._threads, config.low_memory
        kept = features_to_keep(config, self._data, self.forest, self._team)
        features = None if kept is None else kept.tobytes()
        needs = max_splits, draws, balanced, config.bagging_by_query, device, features
        if needs == self._backend_needs:
            return self._scores.backend
        train = TrainingSet(self._data.only_features(kept), self._targets, None)
        outputs, objective = self.forest.trees_per_round, self._objective
        setup = make_setup(
            config, train, self._eligible, objective, outputs, max_splits, self._comm
        )
        backend = make_backend(config, setup)
        self._scores = Scores(backend, setup, self._parts, kept)
        self._backend_needs, self._stale = needs, True
        return backend

    def _restrictions(self) -> list[Restriction]:
        config, data = self._config, self._data
        restrictions: list[Restriction] = []
        if has_costs(config):
            restrictions.append(FeatureCosts(config, data, self.forest, self._scores, self._comm))
        if config.forcedsplits_filename:
            restrictions.append(ForcedSplits(config, data))
        return restrictions

    def _load_scores(self) -> None:
        """Subtracting trees would leave traces of rounding, so stale scores are made afresh."""
        if self._stale:
            for row_set in range(len(self._parts)):
                self._mode.load_scores(row_set)
            self._stale = False

    def reconfigure(self, config: Config) -> None:
        old = self._config
        if config.num_class != old.num_class or (config.boosting == "rf") != (old.boosting == "rf"):
            raise ParameterError("Neither num_class nor boosting=rf can change during training.")
        if output_count(config, self._targets) != self.forest.trees_per_round:
            raise ParameterError("The number of outputs cannot change during training.")
        if vars(config) | {"learning_rate": old.learning_rate} == vars(old):
            self._config = self._mode.config = config
            backend, eligible = self._scores.backend, self._total_eligible
            self._sampler = sampling.RowSampler(config, backend, self._comm, eligible)
            record_settings(self.forest, config, self._objective)
            self._choose_shrinkage()
            return
        try:
            self._configure(config)
        except BaseException:
            self._configure(old)
            raise
        self._stale |= config.boosting != old.boosting

    def resume(self, saved: Forest) -> None:
        """Go on from a later state of this same training."""
        self.forest.trees[:], self.forest.state = saved.trees, saved.state
        self._configure(self._config)
        self._stale = True

    @property
    def last_rescaling(self) -> Rescaling | None:
        """What the latest round did to older trees, if anything."""
        return self._mode.last_rescaling

    def fingerprint(self, row_set: int) -> Fingerprint:
        part, scores = self._parts[row_set], self.raw_scores(row_set)
        return fingerprint(part, scores, self._config.linear_tree, self._comm)

    def add_validation(self, part: TrainingSet) -> int:
        if not part.data.same_bins(self._data):
            raise DataError("A validation set must be built with reference=<the training set>.")
        check_same_columns(self._config, self._targets, part.targets, self._comm)
        metrics = make_metrics(self._config, part.targets, self._comm)
        row_set = self._scores.add_part(part)
        self._metrics[row_set] = metrics
        self._mode.load_scores(row_set)
        return row_set

    def update(self, gradients: tuple[Array, Array] | None = None) -> bool:
        """Train one round. Return True if it found no split and no later round can.

        After an error or Ctrl-C the forest is as it was before the round.
        """
        return self._update(gradients, may_be_alike=gradients is None)

    def _update(self, gradients: tuple[Array, Array] | None, may_be_alike: bool) -> bool:
        self._load_scores()
        round, restore = self.forest.num_rounds, self._mode.snapshot()
        try:
            if may_be_alike and self._train_alike_rounds(1):
                return False
            self._stale = True
            finished = self._train_round(round, gradients)
            self._stale = False
        except BaseException:
            self._stale = True
            restore()
            raise
        if finished and not self._finished and self._config.verbosity >= 0:
            log.warning(_why_finished(self._config, round))
        self._finished = finished
        return finished

    def update_many(self, count: int) -> None:
        """`update` so many times, or until it says that no later round can find a split.

        An error or Ctrl-C may take back several whole rounds.
        """
        while count > 0:
            self._load_scores()
            done = self._train_alike_rounds(count)
            # With several ranks it must go on, as others may be calling `update` round by round.
            if not done and self._update(None, may_be_alike=False) and self._team.size == 1:
                return
            count -= max(done, 1)

    def _train_alike_rounds(self, most: int) -> int:
        """Return how many were trained: 0 if the first needs `_train_round`, or found no split."""
        trees = self.forest.trees
        # A round with no split would be grown twice, and is often followed by another.
        if not (self._alike and trees and trees[-1].num_leaves > 1 and not self._finished):
            return 0
        rounds, self._stale = range(len(trees), len(trees) + most), True
        grown = self._alike.train(rounds, self._sampler, self._shrinkage)
        trees += [self._add_to_others(each, 0) for each in grown]
        self._stale = False
        return len(grown)

    def _train_round(self, round: int, gradients: tuple[Array, Array] | None) -> bool:
        forest = self.forest
        begins, from_average = round == 0 and gradients is None, self._config.boost_from_average
        start = self._start_scores(True) if begins and from_average else None
        self._mode.start_round(round)
        if gradients is not None:
            self._scores.backend.write_gradients(*gradients)
        elif self._objective is None:
            raise ParameterError("There is no objective. Set one, or pass the gradients.")
        else:
            self._mode.compute_gradients(self._objective, round)
        self._sampler.select(round)
        trees = self._shared.next_trees(round) if self._shared else self._separate_trees(round)
        unsplit = [tree.num_leaves == 1 for tree in trees]
        finished = all(unsplit) and not self._rounds_differ()
        # An output that cannot be split would otherwise stay at zero for good.
        if begins and not from_average and any(unsplit):
            start = self._start_scores(unsplit)
        if start is not None:
            trees = [
                tree.shifted(bias) if bias else tree
                for tree, bias in zip(trees, start.tolist(), strict=True)
            ]
        if not finished or round == 0:
            forest.trees += trees
            self._mode.end_round()
        if self._objective is not None and (state := self._objective.state(forest.num_rounds)):
            forest.state["objective_state"] = state
        return finished

    def _rounds_differ(self) -> bool:
        """Whether a round that found no split may be followed by one that does."""
        enough_rows = self._total_rows >= 2 * self._config.min_data_in_leaf
        return sampling.is_random(self._config) or (self._shared is not None and enough_rows)

    def _start_scores(self, outputs: bool | list[bool]) -> Array | None:
        """Begin these outputs from the objective's best constant, which their first trees hold."""
        given = has_init_score(self._targets, self._comm)
        if self._objective is None or given or self._config.boosting == "rf":
            return None
        start = self._mode.snap(np.where(outputs, self._objective.start_scores(), 0.0))
        for output, value in enumerate(start.tolist()):
            self._scores.add_everywhere(output, Tree.constant(value))
        return start

    def _separate_trees(self, round: int) -> list[Tree]:
        if self._labelled is None:
            return [self._next_tree(round, output) for output in range(self.forest.trees_per_round)]
        backend, trees = self._scores.backend, []
        in_bag = backend.read_selection()
        try:
            for output, labelled in enumerate(self._labelled):
                backend.write_selection(in_bag & labelled)
                trees.append(self._next_tree(round, output))
        finally:
            backend.write_selection(in_bag)
        return trees

    def _next_tree(self, round: int, output: int) -> Tree:
        """Grow a tree and add it to every set's scores."""
        if self._grower_finishes_trees:
            for boosted in self._grower.boost(range(round, round + 1), output, self._shrinkage):
                return self._add_to_others(boosted, output)
        elif grown := self._grower.grow(round, output):
            return self._revise_and_add(grown, round, output)
        leaf = Tree.constant(0.0, int(self._grower.tables.nodes["count"][0]))
        tree = self._mode.settle(leaf, output)
        self._scores.add_everywhere(output, tree)
        return tree

    def _add_to_others(self, grown: GrownTree, output: int) -> Tree:
        """Add a tree to the validation sets' scores, once it is in those of the training set."""
        self._scores.remember(grown.tree, grown.binned)
        for row_set in range(1, len(self._parts)):
            self._scores.add_tree(row_set, output, grown.tree)
        return grown.tree

    def _revise_and_add(self, grown: GrownTree, round: int, output: int) -> Tree:
        config, scores, mode = self._config, self._scores, self._mode
        tree = grown.tree
        scores.remember(tree, grown.binned)
        if revises_leaves(config, self._objective):
            fitted = mode.fitted_scores(output)
            tree = revise_leaves(
                grown, output, round, fitted, config, self._objective, scores, self._comm
            )
        tree = mode.settle(bound_steps(tree, config, self._objective), output)
        if tree.linear is not None:
            scores.add_everywhere(output, tree)
            return tree
        binned = BinnedTree(grown.binned.branches, grown.binned.categories, tree.leaf_value)
        scores.backend.finish_tree(output, binned, grown.leaf_nodes)
        return self._add_to_others(GrownTree(tree, binned, grown.leaf_nodes), output)

    def rollback(self) -> None:
        if self.forest.trees:
            self._stale = True
            self._mode.undo_round()

    def raw_scores(self, row_set: int) -> Array:
        self._load_scores()
        return self._mode.raw_scores(row_set)

    def fit_baseline(self, rounds: int) -> None:
        """Give a Cox model the baseline hazard of its first rounds; of all, if none is positive."""
        forest, objective = self.forest, self._objective
        if not isinstance(objective, Cox):
            forest.baseline = None
            return
        trees = forest.trees_of(0, rounds)
        if len(trees) == len(forest.trees):
            scores = self.raw_scores(0)[0]
        else:
            self._stale = True
            self._scores.reset(0)
            self._scores.add_rounds(0, trees)
            scores = self._scores.backend.read_scores(0)[0]
            scores = scores / len(trees) if forest.average_output else scores
        forest.baseline = objective.risk_sets.baseline(scores, len(trees))

    def evaluate(self, row_set: int) -> list[tuple[str, float, bool]]:
        if row_set not in self._metrics:
            self._metrics[row_set] = make_metrics(
                self._config, self._parts[row_set].targets, self._comm
            )
        return [
            (name, value, metric.higher_is_better)
            for metric in self._metrics[row_set]
            for name, value in zip(
                metric.names, metric.evaluate(self.raw_scores(row_set), self._threads), strict=True
            )
        ]
