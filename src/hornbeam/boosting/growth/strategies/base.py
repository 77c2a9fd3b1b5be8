"""The strategy of one machine, and what the others have in common.

In each of them a rank searches one range of features, and the ranges ascend with the ranks.
"""

import numpy as np

from hornbeam.backends.protocol import Backend, Stage
from hornbeam.backends.records import SPLIT, TreeTables
from hornbeam.comm import Communicator, Op
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array

_GAIN = 0
_SPLIT_WORDS = slice(1, 1 + SPLIT.itemsize // 8)


class Strategy:
    def __init__(self, config: Config, backend: Backend, comm: Communicator) -> None:
        self._config, self._backend, self._comm = config, backend, comm

    def start_tree(self, tables: TreeTables) -> TreeTables:
        """The tables as this rank's backend is to see them."""
        return tables

    def run(self, tables: TreeTables, expansions: Array, costs: Array | None) -> None:
        """Carry out the expansions, and leave the same splits in the tables of every rank."""
        self._backend.run(expansions, Stage.ALL, costs, range(len(tables.features)))


def nodes_of(expansions: Array) -> Array:
    """The left and right node of each expansion in turn; only the left if it has no parent."""
    nodes = np.empty(2 * len(expansions), np.int64)
    nodes[::2], nodes[1::2] = expansions["left"], expansions["right"]
    return nodes[nodes >= 0]


def divide_features(work: Array, ranks: int) -> Array:
    """Rank r takes the features from `bounds[r]` to `bounds[r + 1]`: about equal sums of `work`."""
    ends = np.cumsum(work, dtype=np.int64)
    doubled_middles = 2 * ends - work
    bounds: Array = np.searchsorted(doubled_middles * ranks, 2 * ends[-1] * np.arange(ranks + 1))
    bounds[-1] = len(work)
    return bounds


def _better(left: Array, right: Array) -> Array:
    return np.where(right[:, _GAIN, None] > left[:, _GAIN, None], right, left)


# A tie goes to the left operand: the lower rank, and so the lower feature, as on one machine.
BEST_SPLIT = Op(_better, commutative=False, name="best split")


def agree_on_splits(tables: TreeTables, nodes: Array, comm: Communicator) -> None:
    """Replace each node's split, the best of this rank's features, with the best of all.

    A record is as long as the widest categorical feature needs, whatever the histograms' size.
    """
    nodes = nodes[tables.nodes["searched"][nodes] != 0]
    if len(nodes) == 0:
        return
    splits = tables.splits.view(np.int64).reshape(len(tables.splits), -1)
    words = tables.categories.shape[1]
    records = np.zeros((len(nodes), _SPLIT_WORDS.stop + (words + 1) // 2), np.int64)
    # Gains are positive, so their bits sort as they do.
    found = tables.splits["feature"][nodes] >= 0
    records[:, _GAIN] = tables.splits["gain"][nodes].view(np.int64) * found
    records[:, _SPLIT_WORDS] = splits[nodes]
    categories = slice(2 * _SPLIT_WORDS.stop, 2 * _SPLIT_WORDS.stop + words)
    if words:
        records.view(np.uint32)[:, categories] = tables.categories[nodes]
    best = comm.allreduce(records, BEST_SPLIT)
    splits[nodes] = best[:, _SPLIT_WORDS]
    if words:
        tables.categories[nodes] = best.view(np.uint32)[:, categories]
