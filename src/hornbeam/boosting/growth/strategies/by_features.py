"""`tree_learner=feature`: every rank has all the rows, and sums and searches some features."""

from hornbeam.backends.protocol import Stage
from hornbeam.backends.records import TreeTables
from hornbeam.boosting.growth.strategies.base import (
    Strategy,
    agree_on_splits,
    divide_features,
    nodes_of,
)
from hornbeam.runtime.kernel import Array


class FeatureParallel(Strategy):
    def start_tree(self, tables: TreeTables) -> TreeTables:
        # Summing, which costs the same for any number of bins, is most of the work.
        bounds = divide_features(tables.features["active"], self._comm.size)
        self._own = range(*bounds[self._comm.rank :][:2].tolist())
        features = tables.features.copy()
        features["active"][: self._own.start] = features["active"][self._own.stop :] = 0
        return tables._replace(features=features)

    def run(self, tables: TreeTables, expansions: Array, costs: Array | None) -> None:
        self._backend.run(expansions, Stage.ALL, costs, self._own)
        agree_on_splits(tables, nodes_of(expansions), self._comm)
