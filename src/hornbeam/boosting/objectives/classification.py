"""Objectives whose labels are classes, or the probabilities of a class."""

import numpy as np

from hornbeam.backends.protocol import Constants
from hornbeam.boosting.objectives import losses, softmax
from hornbeam.boosting.objectives.base import EPSILON, TEAM_GRAIN, Pointwise
from hornbeam.boosting.statistics.sums import exact_mean
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import expm1, log_of
from hornbeam.runtime.team import share, threads_for

# Ctrl-C is seen after this many.
_SCORES_IN_A_CALL = 1 << 25


def _log_odds(probabilities: list[float]) -> Array:
    p = np.clip(probabilities, EPSILON, 1 - EPSILON)
    return log_of(p / (1 - p))


class Logistic(Pointwise):
    """`binary`, and `multiclassova`, which is one binary problem for each class.

    `constants` holds the four constants of `losses.logistic` for each class in turn.
    """

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self.formula = losses.logistic
        self._sigmoid = float(config.sigmoid)
        self.largest_step /= self._sigmoid
        self._positives = [1]
        if self.name == "multiclassova":
            self.trees_per_round = config.num_class
            self._positives = list(range(self.trees_per_round))
            self.model_text += f" num_class:{self.trees_per_round}"
        self.model_text += f" sigmoid:{repr(self._sigmoid).removesuffix('.0')}"

        label = self.label if self.weight is None else self.label[self.weight > 0]
        local = [len(label), *(np.count_nonzero(label == k) for k in self._positives)]
        total, *counts = comm.allreduce(np.array(local, np.int64), SUM).tolist()
        if (total in counts or not any(counts)) and comm.rank == 0:
            where = "" if targets.column_index is None else f" in column {targets.column_index}"
            log.warning(
                f"Every label{where} is of one class, so the model will predict only that class."
            )
        for k, count in zip(self._positives, counts, strict=True):
            negative, positive = 1.0, float(config.scale_pos_weight)
            if config.is_unbalance and 0 < count < total:
                negative = max(count / (total - count), 1.0)
                positive = max((total - count) / count, 1.0)
            self.constants += (self._sigmoid, float(k), negative, positive)

    def class_constants(self, class_index: int) -> Constants:
        return self.constants[4 * class_index : 4 * class_index + 4]

    def start_scores(self) -> Array:
        shares = [exact_mean(self.label == k, self.weight, self.comm) for k in self._positives]
        return _log_odds(shares) / self._sigmoid


class Softmax(Pointwise):
    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self.formula = losses.softmax
        self.trees_per_round = classes = config.num_class
        self.model_text += f" num_class:{classes}"
        # K scores have only K - 1 degrees of freedom; this factor on the hessian allows for that.
        self.constants = (classes / (classes - 1),)

    def start_scores(self) -> Array:
        classes = range(self.trees_per_round)
        shares = [exact_mean(self.label == k, self.weight, self.comm) for k in classes]
        return log_of(np.maximum(shares, EPSILON))

    def class_constants(self, class_index: int) -> Constants:
        return self.constants[0], float(class_index)

    def inputs(self, scores: Array, room: Array, threads: int) -> Array:
        threads = threads_for(scores.size, TEAM_GRAIN, threads)
        scratch, calls = np.empty((threads, 2, softmax.BLOCK)), 1 + scores.size // _SCORES_IN_A_CALL
        share(softmax.probabilities, threads, threads * calls, scores, room, scratch, calls=calls)
        return room


class CrossEntropy(Pointwise):
    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self.formula = losses.cross_entropy

    def start_scores(self) -> Array:
        return _log_odds([exact_mean(self.label, self.weight, self.comm)])


@kernel
def _expm1(x: float) -> float:
    return float(expm1(x))


class CrossEntropyLambda(Pointwise):
    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self.formula = losses.cross_entropy_lambda

    def start_scores(self) -> Array:
        return log_of([_expm1(max(exact_mean(self.label, self.weight, self.comm), EPSILON))])
