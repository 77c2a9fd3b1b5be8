"""How the ranks share the work of a batch: by rows, by features, or by rows with a vote."""

from hornbeam.backends.protocol import Backend
from hornbeam.boosting.growth.strategies.base import Strategy
from hornbeam.boosting.growth.strategies.by_features import FeatureParallel
from hornbeam.boosting.growth.strategies.by_rows import DataParallel
from hornbeam.boosting.growth.strategies.voting import VotingParallel
from hornbeam.comm import Communicator, single
from hornbeam.params import Config

__all__ = ["Strategy", "holders_of_rows", "make_strategy"]

_BY_NAME = {"data": DataParallel, "feature": FeatureParallel, "voting": VotingParallel}


def make_strategy(config: Config, backend: Backend, comm: Communicator) -> Strategy:
    kind = Strategy if comm.size == 1 else _BY_NAME[config.tree_learner]
    return kind(config, backend, comm)


def holders_of_rows(tree_learner: str, comm: Communicator) -> Communicator:
    """The ranks whose rows together are the table. With `feature`, each has it all to itself."""
    return single() if tree_learner == "feature" and comm.size > 1 else comm
