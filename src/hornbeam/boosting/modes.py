"""How a round's trees join the forest: plain boosting, random forest, or DART."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.scores import Scores
from hornbeam.comm import MAX, Communicator
from hornbeam.errors import ModelFileError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import thread_count
from hornbeam.tasks.catalogue import Kind, LinkFunction


def _size_of_scores(config: Config, label: Array, comm: Communicator) -> float:
    """About how large scores get: like the labels, or near 1 if they are logarithms or ranks."""
    spec = config.spec
    peak = float(comm.allreduce(np.abs(label).max(initial=0, where=np.isfinite(label)), MAX))
    if spec.kind is Kind.DISTRIBUTION:
        return max(peak, 1.0)
    return peak if spec.link is LinkFunction.IDENTITY and spec.kind is not Kind.RANKING else 1.0


@kernel
def _round_to_grid(values: Array, grid: int) -> None:
    for i in range(len(values)):
        values[i] = math.ldexp(np.rint(math.ldexp(values[i], -grid)), grid)


def scaled_on_grid(tree: Tree, factor: float, grid: int) -> Tree:
    """The tree times `factor`, with leaf values rounded to multiples of 2 to the power `grid`."""
    tree = tree.scaled(factor)
    _round_to_grid(tree.leaf_value, grid)
    return tree


@dataclass(frozen=True)
class Rescaling:
    """Trees that a round passed through `scaled_on_grid`: the place, the old tree and the new."""

    factor: float
    grid: int
    trees: list[tuple[int, Tree, Tree]]


class Boosting:
    """Each tree corrects the sum of those before it."""

    last_rescaling: Rescaling | None = None
    only_shrinks = True  # whether `settle` is no more than the learning rate

    def __init__(
        self,
        config: Config,
        forest: Forest,
        scores: Scores,
        objective: Objective | None,
        comm: Communicator,
    ) -> None:
        self.config, self._forest, self._scores, self._objective = config, forest, scores, objective

    def load_scores(self, row_set: int) -> None:
        self._scores.reset(row_set)
        self._scores.add_rounds(row_set, self._forest.trees)

    def raw_scores(self, row_set: int) -> Array:
        return self._scores.backend.read_scores(row_set)

    def fitted_scores(self, output: int) -> Array:
        """The training scores that this round's trees correct."""
        return self._scores.backend.read_scores(0)[output]  # type: ignore[no-any-return]

    def snapshot(self) -> Callable[[], None]:
        """A function that takes the forest back to how it is now, from anywhere in a round."""
        forest, count, state = self._forest, len(self._forest.trees), self._forest.state.copy()

        def restore() -> None:
            del forest.trees[count:]
            forest.state = state

        return restore

    def start_round(self, round: int) -> None:
        """Called before the round's gradients are computed."""

    def compute_gradients(self, objective: Objective, round: int) -> None:
        self._scores.backend.compute_gradients(objective, round)

    def settle(self, tree: Tree, output: int) -> Tree:
        """The tree as it is added to the scores."""
        return tree.scaled(self.config.learning_rate)

    def snap(self, values: Array) -> Array:
        """Values in the form in which they may be added to the scores."""
        return values

    def end_round(self) -> None:
        """Called once the round's trees are in the forest."""

    def undo_round(self) -> None:
        del self._forest.trees[-self._forest.trees_per_round :]


class RandomForest(Boosting):
    """Every tree corrects the same constant, and the forest averages them."""

    only_shrinks = False

    def __init__(
        self,
        config: Config,
        forest: Forest,
        scores: Scores,
        objective: Objective | None,
        comm: Communicator,
    ) -> None:
        super().__init__(config, forest, scores, objective, comm)
        if objective is None or scores.parts[0].targets.init_score is not None:
            raise ParameterError('boosting="rf" takes neither a custom objective nor init_score.')
        self._start = objective.start_scores() * config.boost_from_average
        self._constant = np.repeat(self._start[:, None], scores.parts[0].data.num_rows, axis=1)
        self._gradients: tuple[Array, Array] | None = None

    def raw_scores(self, row_set: int) -> Array:
        return super().raw_scores(row_set) / max(self._forest.num_rounds, 1)

    def fitted_scores(self, output: int) -> Array:
        return self._constant[output]  # type: ignore[no-any-return]

    def compute_gradients(self, objective: Objective, round: int) -> None:
        # A pointwise loss has the same gradients in every round.
        if self._gradients is None or not objective.pointwise:
            grad, hess = np.empty((2, *self._constant.shape))
            threads = thread_count(self.config.num_threads)
            objective.gradients(self._constant, grad, hess, round, threads)
            self._gradients = grad, hess
        self._scores.backend.write_gradients(*self._gradients)

    def settle(self, tree: Tree, output: int) -> Tree:
        if self._objective is not None and self.config.max_delta_step <= 0:
            values = self._objective.of_output(output).whole_steps(tree.leaf_value)
            tree = tree if values is tree.leaf_value else replace(tree, leaf_value=values)
        return tree.shifted(self._start[output])


def _is_dart_state(stored: object) -> bool:
    match stored:
        case {"first": int(first), "grid": int(grid), "weights": list(weights)}:
            usable = (isinstance(each, int | float) and 0 <= each < math.inf for each in weights)
            return first >= 0 and abs(grid) < 2048 and all(usable)
    return False


class Dart(Boosting):
    """Each round corrects the forest less some dropped rounds, and then shares their weight.

    Trees are taken out of the scores and put back again and again. So that this leaves no trace of
    rounding, and training can stop and go on, all that is added lies on one binary grid.
    """

    only_shrinks = False
    _GRID_BITS = 45

    def __init__(
        self,
        config: Config,
        forest: Forest,
        scores: Scores,
        objective: Objective | None,
        comm: Communicator,
    ) -> None:
        super().__init__(config, forest, scores, objective, comm)
        self._dropped: list[int] = []
        self._rate = self._newcomer = 1.0
        self._undo: Callable[[], None] | None = None
        stored = forest.state.get("dart")
        if stored and not _is_dart_state(stored):
            raise ModelFileError("init_model's record of DART is damaged. Use an intact copy.")
        # A model that was cut short or trained on in another mode keeps its trees as they are.
        if not (stored and stored["first"] + len(stored["weights"]) == forest.num_rounds):
            targets = scores.parts[0].targets
            label = targets.label if objective is None else objective.label
            label = label if targets.weight is None else label[targets.weight > 0]
            grid = math.frexp(_size_of_scores(config, label, comm))[1]
            stored = {"first": forest.num_rounds, "grid": grid - self._GRID_BITS, "weights": []}
        self._state = forest.state["dart"] = stored
        # A linear leaf's outputs are on no grid, so its scores are summed afresh after each drop.
        self._sums_afresh = config.linear_tree or any(tree.linear for tree in forest.trees)

    def snap(self, values: Array) -> Array:
        snapped = np.array(values, np.float64, order="C")
        _round_to_grid(snapped.reshape(-1), self._state["grid"])
        return snapped

    def load_scores(self, row_set: int, without: Sequence[int] = ()) -> None:
        scores, first = self._scores, self._state["first"] * self._forest.trees_per_round
        scores.reset(row_set)
        scores.add_rounds(row_set, self._forest.trees[:first])
        scores.backend.write_scores(row_set, self.snap(scores.backend.read_scores(row_set)))
        dropped = {index for own in without for _, index in self._trees_of(own)}
        own_trees = enumerate(self._forest.trees[first:], first)
        add = scores.add_rounds_again if self._sums_afresh else scores.add_rounds
        add(row_set, [tree for index, tree in own_trees if index not in dropped])

    def _trees_of(self, own_round: int) -> list[tuple[int, int]]:
        """The output and the place in the forest of each tree of one of DART's rounds."""
        outputs = self._forest.trees_per_round
        first = (self._state["first"] + own_round) * outputs
        return [(output, first + output) for output in range(outputs)]

    def _choose_drops(self, round: int) -> list[int]:
        config, listed = self.config, self._state["weights"]
        draws = uniforms(stream(config.drop_seed, "drop", round), np.arange(-1, len(listed)))
        if len(listed) == 0 or draws[0] < config.skip_drop:
            return []
        weights = np.array(listed)
        limit = config.max_drop if config.max_drop > 0 else len(weights)
        rate = min(config.drop_rate, limit / len(weights))
        chances = rate if config.uniform_drop else rate * weights * len(weights) / math.fsum(listed)
        return np.flatnonzero(draws[1:] < chances)[:limit].tolist()  # type: ignore[no-any-return]

    def snapshot(self) -> Callable[[], None]:
        restore_state, undo = super().snapshot(), self._undo
        trees, weights = list(self._forest.trees), list(self._state["weights"])

        def restore() -> None:
            restore_state()
            self._forest.trees[:], self._state["weights"], self._undo = trees, weights, undo

        return restore

    def start_round(self, round: int) -> None:
        config, trees = self.config, self._forest.trees
        # Only the latest round can be undone exactly, or every round would hold on to a forest.
        self._undo = None
        self._undo = self.snapshot()
        self._dropped = self._choose_drops(round)
        if self._sums_afresh and self._dropped:
            self.load_scores(0, without=self._dropped)
        else:
            for dropped in self._dropped:
                for output, index in self._trees_of(dropped):
                    self._scores.add_everywhere(output, trees[index].scaled(-1))
        # The new round takes this much weight beside each dropped round's 1.
        self._newcomer = config.learning_rate if config.xgboost_dart_mode else 1.0
        shared = len(self._dropped) + self._newcomer if self._dropped else 1.0
        self._rate = config.learning_rate / shared

    def settle(self, tree: Tree, output: int) -> Tree:
        return scaled_on_grid(tree, self._rate, self._state["grid"])

    def end_round(self) -> None:
        trees, weights = self._forest.trees, self._state["weights"]
        factor = len(self._dropped) / (len(self._dropped) + self._newcomer)
        rescaling = self.last_rescaling = Rescaling(factor, self._state["grid"], [])
        for dropped in self._dropped:
            weights[dropped] *= factor
            for output, index in self._trees_of(dropped):
                old = trees[index]
                trees[index] = scaled_on_grid(old, factor, rescaling.grid)
                rescaling.trees.append((index, old, trees[index]))
                if not self._sums_afresh:
                    self._scores.add_everywhere(output, trees[index])
        weights.append(self._rate)
        if self._sums_afresh and self._dropped:
            for row_set in range(len(self._scores.parts)):
                self.load_scores(row_set)

    def undo_round(self) -> None:
        if self._undo is not None:
            self._undo()
            return
        super().undo_round()
        del self._state["weights"][-1:]
        self._state["first"] = min(self._state["first"], self._forest.num_rounds)


MODES: dict[str, type[Boosting]] = {"gbdt": Boosting, "rf": RandomForest, "dart": Dart}
