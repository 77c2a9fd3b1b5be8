"""Cost-efficient boosting: a split must pay for the work that it adds to prediction.

It pays for each row that passes through it, once for a feature that the model has not used yet
(coupled), and for each of its rows that no split has asked about that feature yet (lazy).
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.partition import goes_left, rule_of
from hornbeam.backends.records import TreeTables
from hornbeam.boosting.growth.restrictions import Restriction
from hornbeam.boosting.growth.settings import per_feature
from hornbeam.boosting.scores import Scores
from hornbeam.comm import SUM, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.model.forest import Forest
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, inline, kernel


def has_costs(config: Config) -> bool:
    """Whether features have penalties. A penalty for splits alone is left to `node_features`."""
    return any(config.cegb_penalty_feature_coupled) or any(config.cegb_penalty_feature_lazy)


class _Unasked(NamedTuple):
    """For each node, how many of this rank's rows no split has asked about each lazy feature."""

    counts: Array  # int64 (nodes, lazy features)
    spans: Array  # int64 (nodes, 2): the node's part of `rows`; -1 until it has been counted
    rows: Array
    by_row: Array  # uint8 (rows, lazy features): 1 if not asked


@inline
def _count_node(unasked: _Unasked, node: int) -> None:
    counts = unasked.counts[node]
    for i in range(len(counts)):
        counts[i] = 0
    for row in unasked.rows[unasked.spans[node, 0] : unasked.spans[node, 1]]:
        own = unasked.by_row[row]
        for i in range(len(counts)):
            counts[i] += own[i]


@kernel
def _count_root(unasked: _Unasked) -> None:
    unasked.spans[0, 0], unasked.spans[0, 1] = 0, len(unasked.rows)
    _count_node(unasked, 0)


@kernel
def _count_children(tables: TreeTables, parent: int, column: Array, unasked: _Unasked) -> None:
    """`column` holds the bins of the feature that `parent` splits on."""
    rule, (counts, spans, rows, _) = rule_of(tables.splits[parent], tables.features), unasked
    middle, left = spans[parent, 0], tables.nodes[parent].left
    for i in range(spans[parent, 0], spans[parent, 1]):
        row = rows[i]
        rows[i], rows[middle] = rows[middle], row
        middle += goes_left(np.uint32(column[row]), rule, tables.categories[parent])
    spans[left, 0], spans[left, 1] = spans[parent, 0], middle
    spans[left + 1, 0], spans[left + 1, 1] = middle, spans[parent, 1]
    smaller = left + (2 * middle > spans[parent, 0] + spans[parent, 1])
    _count_node(unasked, smaller)
    for i in range(counts.shape[1]):
        counts[2 * left + 1 - smaller, i] = counts[parent, i] - counts[smaller, i]


@kernel
def _add_costs(
    nodes: Array,
    splits: Array,
    node: int,
    coupled: Array,
    lazy: tuple[Array, Array, Array],
    per_row: float,
    unpaid: Array,
    costs: Array,
) -> None:
    """`lazy` is those features, their penalties and the unasked rows. `unpaid` is scratch."""
    for feature in range(len(costs)):
        unpaid[feature] = coupled[feature]
    for i in range(len(lazy[0])):
        unpaid[lazy[0][i]] += lazy[1][i] * lazy[2][i]
    above = nodes[node].parent
    while above >= 0:
        unpaid[splits[above].feature], above = 0.0, nodes[above].parent
    for feature in range(len(costs)):
        costs[feature] += unpaid[feature] + per_row * nodes[node].count


class FeatureCosts(Restriction):
    """What has been paid for is worked out from the forest, so training can stop and go on."""

    def __init__(
        self, config: Config, data: BinnedData, forest: Forest, scores: Scores, comm: Communicator
    ) -> None:
        self._data, self._forest, self._scores, self._comm = data, forest, scores, comm
        self.standing_cost_per_row = float(config.cegb_tradeoff * config.cegb_penalty_split)
        self._coupled, lazy = (
            config.cegb_tradeoff * per_feature(name, getattr(config, name), data, 0.0)
            for name in ("cegb_penalty_feature_coupled", "cegb_penalty_feature_lazy")
        )
        self.one_at_a_time = bool(self._coupled.any())
        self._lazy_features = np.flatnonzero(lazy)
        self._lazy, self._scratch = lazy[self._lazy_features], np.empty(data.num_features)
        self.has_standing_costs = len(self._lazy) == 0
        self._forget()

    def _forget(self) -> None:
        self._counted: list[Tree] = []
        self._used = np.zeros(self._data.num_features, bool)
        self._unasked_by_row = np.ones((self._data.num_rows, len(self._lazy)), np.uint8)

    def start_tree(self, tables: TreeTables) -> None:
        trees = self._forest.trees
        # Rescaling a tree keeps its arrays of splits; removing one does not.
        kept = zip(self._counted, trees, strict=False)
        if len(trees) < len(self._counted) or any(a.threshold is not b.threshold for a, b in kept):
            self._forget()
        for tree in trees[len(self._counted) :]:
            self._count(tree)
        self.standing_costs = np.where(self._used, 0.0, self._coupled)
        self._parents, self._features = tables.nodes["parent"], tables.splits["feature"]
        if len(self._lazy):
            self._unasked = _Unasked(
                np.empty((len(tables.nodes), len(self._lazy)), np.int64),
                np.full((len(tables.nodes), 2), -1, np.int64),
                np.flatnonzero(self._scores.backend.read_selection()),
                self._unasked_by_row,
            )
            _count_root(self._unasked)

    def _count(self, tree: Tree) -> None:
        self._used[tree.split_feature] = True
        if len(self._lazy):
            # Splits come first, and the leaves last, from the end.
            off_path = np.ones((2 * tree.num_leaves - 1, len(self._lazy)), bool)
            is_other = tree.split_feature[:, None] != self._lazy_features
            for node, parent, _ in tree.preorder()[1:]:
                off_path[node] = off_path[parent] & is_other[parent]
            self._unasked_by_row &= off_path.take(~self._scores.find_leaves(tree), axis=0)
        self._counted.append(tree)

    def _count_unasked(self, tables: TreeTables, node: int) -> Array:
        if self._unasked.spans[node, 0] < 0:
            parent = self._parents.item(node)
            _count_children(
                tables, parent, self._data.column(self._features[parent]), self._unasked
            )
        return self._comm.allreduce(self._unasked.counts[node], SUM)

    def restrict(self, tables: TreeTables, node: int, costs: Array) -> None:
        unasked = self._count_unasked(tables, node) if len(self._lazy) else self._lazy_features
        lazy = self._lazy_features, self._lazy, unasked
        prices = self.standing_costs, lazy, self.standing_cost_per_row
        _add_costs(tables.nodes, tables.splits, node, *prices, self._scratch, costs)

    def revisits(self, tables: TreeTables, expansions: Array) -> list[int]:
        parent, first_child, _ = expansions.item(0)
        feature = self._features[parent]
        if parent < 0 or not self.standing_costs[feature]:
            return []
        self.standing_costs[feature] = 0
        earlier = tables.nodes[:first_child]
        return np.flatnonzero((earlier["left"] < 0) & (earlier["searched"] != 0)).tolist()
