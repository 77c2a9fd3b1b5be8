"""Objectives whose outputs are problems of their own: several targets, or several quantiles."""

from collections.abc import Sequence

import numpy as np

from hornbeam.boosting.objectives.base import GRAIN, Objective
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.params.config import as_text
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_tasks


class PerOutput(Objective):
    """One pointwise objective for each output."""

    def __init__(
        self, config: Config, targets: Targets, comm: Communicator, parts: Sequence[Objective]
    ) -> None:
        super().__init__(config, targets, comm)
        self._parts, first = parts, parts[0]
        # Under its parts' name, a device would take it for one of them.
        self.name += " for each output"
        self.trees_per_round, self.model_text = len(parts), first.model_text
        self.largest_step, self.renews_leaves = first.largest_step, first.renews_leaves
        self.hessian_is_weight = first.hessian_is_weight
        if config.levels:
            self.model_text += f" alpha:{as_text(config.levels)}"

    def of_output(self, output: int) -> Objective:
        return self._parts[output]

    def start_scores(self) -> Array:
        return np.concatenate([part.start_scores() for part in self._parts])

    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        def fill(output: int) -> None:
            own = slice(output, output + 1)
            self._parts[output].gradients(scores[own], grad[own], hess[own], round, 1)

        run_tasks(fill, len(self._parts), threads if scores.size > GRAIN else 1)
