"""What the trainer needs from an objective, and the part that all pointwise losses share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from hornbeam.backends.protocol import Constants, GradientLoop
from hornbeam.boosting.objectives.losses import Formula, gradient_kernel, gradient_loop
from hornbeam.boosting.statistics.leaf_rows import RowsOfLeaves
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.team import TeamKernel, share, threads_for

# Probabilities are kept this far from 0 and 1 before a logarithm is taken.
EPSILON = 1e-15
# Below this many rows a second thread costs more than it saves.
GRAIN = 1 << 16
# The same for a thread of a team, which need not be woken.
TEAM_GRAIN = 1 << 12


class Objective(ABC):
    """A loss bound to one rank's rows. Every method is collective.

    `name`, `label`, `weight` and `constants` are all that a device needs to repeat a pointwise
    loss.
    """

    trees_per_round = 1
    renews_leaves = False
    pointwise = False
    hessian_is_weight = False

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        self.name: str = config.objective
        self.model_text = self.name
        self.largest_step = config.spec.largest_step
        self.label = targets.label
        self.weight = targets.weight
        self.constants: Constants = ()
        self.comm = comm

    def of_output(self, output: int) -> "Objective":
        """The objective that renews this output's leaves."""
        return self

    def start_scores(self) -> Array:
        """The raw score of each class before the first tree."""
        return np.zeros(self.trees_per_round)

    @abstractmethod
    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        """Fill `grad` and `hess`, weights applied. All three are (trees per round, rows)."""

    def renew_leaves(
        self, leaf_of_row: RowsOfLeaves, num_leaves: int, scores: Array, threads: int = 1
    ) -> Array:
        """The best value of each leaf, NaN if it has no rows. Leaf -1 means out of the bag."""
        raise NotImplementedError(f"Objective {self.name} does not renew leaves.")

    def whole_steps(self, steps: Array) -> Array:
        """Leaf values for a random forest, in which no later tree corrects a Newton step."""
        return steps

    def state(self, round: int) -> list[float]:
        """What earlier rounds have left, besides the scores, for this round's gradients."""
        return []

    def restore(self, round: int, state: Sequence[float]) -> None:  # noqa: B027
        """Continue at `round` from what `state(round)` gave."""


class Pointwise(Objective):
    """A loss whose gradient at a row depends on that row's scores alone; see `PointwiseLoss`."""

    formula: Formula
    pointwise = True

    @property
    def loop(self) -> GradientLoop:
        return gradient_loop(self.formula)

    @property
    def fill_kernel(self) -> TeamKernel:
        return gradient_kernel(self.formula)

    def class_constants(self, class_index: int) -> Constants:
        return self.constants

    def inputs(self, scores: Array, room: Array, threads: int) -> Array:
        return scores

    def fill(self, inputs: Array, grad: Array, hess: Array, threads: int) -> None:
        threads = threads_for(len(self.label), TEAM_GRAIN, threads)
        for k in range(self.trees_per_round):
            given = inputs[k], self.label, self.weight, self.class_constants(k)
            share(self.fill_kernel, threads, threads, *given, grad[k], hess[k])

    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        self.fill(self.inputs(scores, grad, threads), grad, hess, threads)
