"""Path-dependent TreeSHAP, by quadrature and for many rows at once.

Take a leaf of value v. For each feature j on its path, let z_j be the share of training rows that
follow the path through the splits on j, and o_j be 1 if this row does and 0 if not. With
F_j(t) = z_j + (o_j - z_j) t, the leaf gives feature i the Shapley value

    v (o_i - z_i) * integral over [0, 1] of the product of F_j(t) for j other than i.

The integrand is a polynomial, so Gauss-Legendre quadrature on half as many points as the path has
features is exact. At each point one pass down the tree forms the products, and one pass up sums
them over subtrees. A tree costs leaves x depth, where the usual algorithm costs leaves x depth^2.

An *edge* leads from a split to a child. Its z and o cover the splits on its feature so far, so an
edge replaces the factor of its `earlier` edge, the last one above it on the same feature.
"""

import numpy as np

from hornbeam.model.scoring.packed import PackedTrees, goes_right
from hornbeam.model.scoring.quadrature import gauss_legendre
from hornbeam.model.tree_table import starts_of
from hornbeam.runtime.kernel import Array, inline, kernel

# A tree's edges are listed parent first, and siblings side by side. Edge 0 leads to the root.
EDGE = np.dtype(
    [
        ("share", "f8"),  # of the split's training rows
        ("cover", "f8"),  # z
        ("reach", "f8"),  # the share of all training rows
        ("node", "i4"),
        ("above", "u4"),
        ("earlier", "u4"),
        ("distinct", "u4"),  # features on the path
    ]
)
_MOST_LANES = 128
_SCRATCH_CELLS = 1 << 17


class ShapPlan:
    def __init__(self, packed: PackedTrees) -> None:
        self._packed = packed
        self.edge_starts = starts_of(2 * packed.split_counts + 1)
        self.edges = np.zeros(self.edge_starts[-1], EDGE)
        _list_edges(
            packed.splits, packed.roots, packed.joined("internal_count", np.int64),
            packed.joined("leaf_count", np.int64), self.edge_starts, self.edges,
        )  # fmt: skip
        firsts, node = self.edge_starts[:-1], self.edges["node"]
        weighted = np.where(node < 0, packed.leaf_values[np.maximum(~node, 0)], 0.0)
        self.expected_values = np.add.reduceat(weighted * self.edges["reach"], firsts)

        longest = np.maximum.reduceat(self.edges["distinct"], firsts).astype(np.int64)
        self.orders = (longest + 1) // 2
        self.points = np.zeros((2, self.orders.max(initial=0) + 1, self.orders.max(initial=0)))
        for order in set(self.orders.tolist()) - {0}:
            self.points[:, order, :order] = gauss_legendre(order)
        self._most_edges = int(np.diff(self.edge_starts).max(initial=1))

    def explain(self, rows: Array, classes: int) -> Array:
        """Each column's contribution to each row's scores, of shape (rows, classes, columns)."""
        packed = self._packed
        lanes = min(len(rows), _MOST_LANES, max(_SCRATCH_CELLS // self._most_edges // 32 * 32, 32))
        result = np.empty((len(rows), classes, rows.shape[1]))
        follows = np.ones((self._most_edges, lanes), np.uint8)
        products = np.empty((self._most_edges, lanes))
        for start in range(0, len(rows), lanes):
            block = rows[start : start + lanes]
            totals = np.zeros((classes, rows.shape[1], len(block)))
            _explain(
                packed.splits, packed.words, packed.leaf_values, self.edges, self.edge_starts,
                self.orders, self.points, block, follows, products, totals,
            )  # fmt: skip
            result[start : start + lanes] = totals.transpose(2, 0, 1)
        return result


@kernel
def _list_edges(
    splits: Array, roots: Array, split_rows: Array, leaf_rows: Array, starts: Array, edges: Array
) -> None:
    for tree in range(len(roots)):
        first = starts[tree]
        edges[first].node, edges[first].cover, edges[first].reach = roots[tree], 1.0, 1.0
        listed = 1
        for above in range(starts[tree + 1] - first):
            parent = edges[first + above]
            if parent.node < 0:
                continue
            split = splits[parent.node]
            earlier = above
            while earlier:
                origin = edges[first + earlier].above
                if splits[edges[first + origin].node].column == split.column:
                    break
                earlier = origin
            left, right = split.children[0], split.children[1]
            left_rows = split_rows[left] if left >= 0 else leaf_rows[~left]
            all_rows = left_rows + (split_rows[right] if right >= 0 else leaf_rows[~right])
            for side in range(2):
                edge = edges[first + listed + side]
                edge.node, edge.above, edge.earlier = split.children[side], above, earlier
                own_rows = all_rows - left_rows if side else left_rows
                edge.share = own_rows / all_rows if all_rows else 0.5
                edge.cover = edges[first + earlier].cover * edge.share
                edge.reach = parent.reach * edge.share
                edge.distinct = parent.distinct + (earlier == 0)
            listed += 2


@inline
def _slope(cover: float, t: float) -> float:
    return (1 - cover) / (cover * (1 - t) + t)


@kernel
def _explain(
    splits: Array, words: Array, leaf_values: Array, edges: Array, edge_starts: Array,
    orders: Array, points: Array, rows: Array, follows: Array, products: Array, totals: Array,
) -> None:  # fmt: skip
    lanes = range(np.uint64(len(rows)))
    for tree in range(len(orders)):
        first = edge_starts[tree]
        count = edge_starts[tree + 1] - first
        target, order = tree % len(totals), orders[tree]
        for left in range(1, count, 2):
            split = splits[edges[first + edges[first + left].above].node]
            earlier = edges[first + left].earlier
            for row in lanes:
                right = goes_right(split, words, rows[row, split.column])
                follows[left, row] = follows[earlier, row] & ~right
                follows[left + 1, row] = follows[earlier, row] & right

        for point in range(order):
            t, weight = points[0, order, point], points[1, order, point]
            for row in lanes:
                products[0, row] = 1.0
            for index in range(1, count):
                edge = edges[first + index]
                above, earlier, share = edge.above, edge.earlier, edge.share
                before = edges[first + earlier].cover * (1 - t) + t
                value = leaf_values[~edge.node] if edge.node < 0 else 1.0
                if_follows = value * (edge.cover * (1 - t) + t) / before
                if_leaves = value * edge.cover * (1 - t) / before
                if_gone = value * share
                for row in lanes:
                    factor = if_leaves if follows[earlier, row] else if_gone
                    factor = if_follows if follows[index, row] else factor
                    products[index, row] = products[above, row] * factor

            for left in range(count - 2, 0, -2):
                edge = edges[first + left]
                above, earlier = edge.above, edge.earlier
                column = splits[edges[first + above].node].column
                # (o - z) / F of each edge, less that of the earlier edge that it replaces.
                before = _slope(edges[first + earlier].cover, t)
                follows_left = weight * (_slope(edge.cover, t) - before)
                follows_right = weight * (_slope(edges[first + left + 1].cover, t) - before)
                leaves = weight * (-1 / (1 - t) - before)
                for row in lanes:
                    left_sum, right_sum = products[left, row], products[left + 1, row]
                    other = leaves if follows[earlier, row] else 0.0
                    gift = left_sum * (follows_left if follows[left, row] else other)
                    gift += right_sum * (follows_right if follows[left + 1, row] else other)
                    totals[target, column, row] += gift
                    products[above, row] = left_sum + right_sum
