"""A metric of several targets: the mean of its values for each of them."""

import math

from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.objectives.labels import each_column
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array


class MeanOverTargets(Metric):
    """A target that has no label in these rows is left out."""

    def __init__(
        self, kind: type[Metric], name: str, config: Config, targets: Targets, comm: Communicator
    ) -> None:
        super().__init__(name, config, targets, comm)
        self.higher_is_better = kind.higher_is_better
        self._parts = each_column(targets, comm, lambda own: kind(name, config, own, comm))

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        values = [
            part.evaluate(raw_scores[output : output + 1], threads)[0]
            for output, part in self._parts.items()
        ]
        return [math.fsum(values) / len(values)]
