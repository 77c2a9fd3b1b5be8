"""What the trainer needs from a metric."""

from abc import ABC, abstractmethod

from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array


class Metric(ABC):
    """A measure of fit bound to one rank's rows. Making and evaluating it are collective."""

    higher_is_better = False

    def __init__(self, name: str, config: Config, targets: Targets, comm: Communicator) -> None:
        self.names = [name]
        self.label = targets.label
        self.weight = targets.weight
        self.comm = comm

    @abstractmethod
    def evaluate(self, raw_scores: Array, threads: int) -> list[float]:
        """A value for each of `names`, over all ranks, from (trees per round, rows) scores."""
