"""Position bias: how much of a label is due to where its row was shown, rather than to its merit.

Each position has a number that is added to the scores of its rows while gradients are computed,
and that takes one Newton step a round. It is no part of a prediction.
"""

from collections.abc import Sequence

import numpy as np

from hornbeam.boosting.statistics.leaf_sums import leaf_sums
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets, raise_together
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array


class PositionBias:
    @classmethod
    def where_given(
        cls, config: Config, targets: Targets, comm: Communicator
    ) -> "PositionBias | None":
        if not any(comm.allgather_json(targets.position is not None)):
            return None
        missing = targets.position is None and targets.num_rows > 0
        raise_together("position is missing, but other ranks have it." if missing else None, comm)
        return cls(config, targets, comm)

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        position = np.zeros(0, np.int64) if targets.position is None else targets.position
        counted = np.ones(len(position), bool) if targets.weight is None else targets.weight > 0
        self._positions = np.unique(np.concatenate(comm.allgather(np.unique(position[counted]))))
        self._slots = np.where(counted, self._positions.searchsorted(position), -1).astype(np.int32)
        rows = np.bincount(self._slots[counted], minlength=len(self._positions))
        self._penalty = config.lambdarank_position_bias_regularization * comm.allreduce(rows, SUM)
        self._rate = config.learning_rate
        self._comm = comm
        # Kept for every round, so that rounds can be rolled back.
        self._by_round: dict[int, Array] = {}

    def of_rows(self, round: int) -> Array:
        return self._at(round).take(self._slots)

    def learn(self, round: int, grad: Array, hess: Array, threads: int) -> None:
        bias = self._at(round)
        slope, curvature = leaf_sums(
            np.stack([grad, hess]), self._slots, len(bias), self._comm, threads
        )
        step = (slope + bias * self._penalty) / (curvature + self._penalty + 0.001)
        self._by_round[round + 1] = bias - self._rate * step

    def state(self, round: int) -> list[float]:
        """The positions, and then their biases."""
        return [*self._positions.tolist(), *self._at(round).tolist()]

    def restore(self, round: int, state: Sequence[float]) -> None:
        known = dict(zip(state, state[len(state) // 2 :], strict=False))
        biases = [known.get(position, 0.0) for position in self._positions.tolist()]
        self._by_round = {round: np.array(biases, np.float64)}

    def _at(self, round: int) -> Array:
        if round not in self._by_round:
            latest = max((known for known in self._by_round if known < round), default=None)
            return np.zeros(len(self._positions)) if latest is None else self._by_round[latest]
        return self._by_round[round]
