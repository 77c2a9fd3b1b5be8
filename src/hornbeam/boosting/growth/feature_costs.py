"""Cost-efficient boosting: a split must pay for the work that it adds to prediction.

It pays for each row that passes through it, once for a feature that the model has not used yet
(coupled), and for each of its rows that no split has asked about that feature yet (lazy).
"""

import numpy as np

from hornbeam.backends.records import TreeTables
from hornbeam.boosting.growth.restrictions import Restriction, path_features
from hornbeam.boosting.growth.settings import per_feature
from hornbeam.boosting.scores import Scores
from hornbeam.comm import SUM, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.model.forest import Forest
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array


def has_costs(config: Config) -> bool:
    """Whether features have penalties. A penalty for splits alone is left to `node_features`."""
    return any(config.cegb_penalty_feature_coupled) or any(config.cegb_penalty_feature_lazy)


class FeatureCosts(Restriction):
    """What has been paid for is worked out from the forest, so training can stop and go on."""

    def __init__(
        self, config: Config, data: BinnedData, forest: Forest, scores: Scores, comm: Communicator
    ) -> None:
        self._data, self._forest, self._scores, self._comm = data, forest, scores, comm
        self._per_row = config.cegb_tradeoff * config.cegb_penalty_split
        self._coupled, self._lazy = (
            config.cegb_tradeoff * per_feature(name, getattr(config, name), data, 0.0)
            for name in ("cegb_penalty_feature_coupled", "cegb_penalty_feature_lazy")
        )
        self.one_at_a_time = bool(self._coupled.any())
        self._lazy_features = np.flatnonzero(self._lazy)
        self._forget()

    def _forget(self) -> None:
        self._counted: list[Tree] = []
        self._used = np.zeros(self._data.num_features, bool)
        self._asked = np.zeros((len(self._lazy_features), self._data.num_rows), bool)

    def start_tree(self, tables: TreeTables) -> None:
        trees = self._forest.trees
        # Rescaling a tree keeps its arrays of splits; removing one does not.
        kept = zip(self._counted, trees, strict=False)
        if len(trees) < len(self._counted) or any(a.threshold is not b.threshold for a, b in kept):
            self._forget()
        for tree in trees[len(self._counted) :]:
            self._count(tree)
        self._used_now = self._used.copy()
        if len(self._lazy_features):
            self._rows = {0: np.flatnonzero(self._scores.backend.read_selection())}

    def _count(self, tree: Tree) -> None:
        self._used[tree.split_feature] = True
        if len(self._lazy_features):
            on_path = {-1: np.zeros(len(self._lazy_features), bool)}
            by_leaf = np.zeros((len(self._lazy_features), tree.num_leaves), bool)
            for node, parent, _ in tree.preorder():
                if node < 0:
                    by_leaf[:, ~node] = on_path[parent]
                else:
                    on_path[node] = on_path[parent] | (
                        self._lazy_features == tree.split_feature[node]
                    )
            self._asked |= by_leaf[:, self._scores.find_leaves(tree)]
        self._counted.append(tree)

    def _rows_of(self, tables: TreeTables, node: int) -> Array:
        if node not in self._rows:
            parent = int(tables.nodes["parent"][node])
            rows, split = self._rows[parent], tables.splits[parent]
            feature = tables.features[split["feature"]]
            if feature["categorical"]:
                bytes_ = tables.categories[parent].astype("<u4").view(np.uint8)
                goes_left = np.unpackbits(bytes_, bitorder="little") > 0
            else:
                goes_left = np.arange(feature["num_bins"]) <= split["threshold"]
                goes_left[-1] = split["missing_left"]
            left = goes_left[self._data.column(split["feature"])[rows]]
            first = int(tables.nodes["left"][parent])
            self._rows[first], self._rows[first + 1] = rows[left], rows[~left]
            del self._rows[parent]
        return self._rows[node]

    def restrict(self, tables: TreeTables, node: int, costs: Array) -> None:
        path = path_features(tables, node)
        unpaid = np.where(self._used_now, 0.0, self._coupled)
        if len(self._lazy_features):
            rows = self._rows_of(tables, node)
            not_asked = len(rows) - np.count_nonzero(self._asked[:, rows], axis=1)
            not_asked = self._comm.allreduce(not_asked, SUM)
            unpaid[self._lazy_features] += self._lazy[self._lazy_features] * not_asked
        unpaid[path] = 0
        costs += unpaid + self._per_row * tables.nodes["count"][node]

    def revisits(self, tables: TreeTables, expansions: Array) -> list[int]:
        parent, first_child, _ = expansions[0].tolist()
        feature = tables.splits["feature"][parent]
        if parent < 0 or self._used_now[feature] or not self._coupled[feature]:
            return []
        self._used_now[feature] = True
        earlier = tables.nodes[:first_child]
        return np.flatnonzero((earlier["left"] < 0) & (earlier["searched"] != 0)).tolist()
