"""A metric of several targets: the mean of its values for each of them."""

import math

import numpy as np

from hornbeam.boosting.metrics.base import Metric
from hornbeam.boosting.metrics.pointwise import MeanLoss
from hornbeam.boosting.objectives.labels import each_column
from hornbeam.boosting.statistics.sums import total_weight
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


class PooledLoss(MeanLoss):
    """`MeanOverTargets` of a mean loss, in one pass: each target's weights add up to the same."""

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        label, weight = np.ones(targets.label.T.shape), np.zeros(targets.label.T.shape)
        for index, own in each_column(targets, comm, lambda own: own).items():
            total = float(total_weight(own.weight, own.num_rows, comm))
            label[index], weight[index] = (
                own.label,
                (1 if own.weight is None else own.weight) / total,
            )
        super().__init__(name, config, Targets(label.ravel(), weight.ravel()), comm)

    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        return super().evaluate(raw_scores.reshape(1, -1), threads)
