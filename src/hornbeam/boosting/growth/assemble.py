"""From the grower's tables to a finished tree, both in bins and in the model's own terms."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import BRANCH, BinnedTree, TreeTables
from hornbeam.data.bins import Bins
from hornbeam.errors import DataError
from hornbeam.model.tree import CATEGORICAL, DEFAULT_LEFT, MISSING_NAN, MISSING_ZERO, Tree
from hornbeam.runtime.kernel import Array, inline, kernel
from hornbeam.runtime.kernel_call import with_leading

# A tree's `cat_boundaries` are int32, as in the model file.
MAX_CATEGORY_WORDS = 2**31 - 1


class GrownTree(NamedTuple):
    tree: Tree
    binned: BinnedTree
    leaf_nodes: Array  # the node that each leaf was


def decision_types(bins: Bins, has_missing: Array) -> Array:
    """For each feature, the model file's `decision_type` but for the default direction."""
    numeric = MISSING_ZERO if bins.zero_as_missing else has_missing * MISSING_NAN
    return np.where(bins.categorical, CATEGORICAL | MISSING_NAN, numeric).astype(np.int8)


@inline
def _link(order: Array, nodes: Array, splits: Array, branches: Array, leaf_nodes: Array) -> None:
    """Fill in the branches. A left child keeps its parent's leaf number, as in LightGBM."""
    leaf_nodes[0] = 0
    for i in range(len(order)):
        node, split, branch = nodes[order[i]], splits[order[i]], branches[i]
        branch.feature, branch.threshold = split.feature, split.threshold
        branch.missing_left = split.missing_left
        branch.left, branch.right = ~node.leaf, ~(i + 1)
        if i > 0:
            # `leaf_nodes` holds for now the branch above each leaf.
            above = branches[leaf_nodes[node.leaf]]
            if above.left == ~node.leaf:
                above.left = i
            else:
                above.right = i
        leaf_nodes[node.leaf] = leaf_nodes[i + 1] = i
    for leaf in range(len(order) + 1):
        above = leaf_nodes[leaf]
        leaf_nodes[leaf] = nodes[order[above]].left + (branches[above].right == ~leaf)


@inline
def _describe(
    order: Array,
    tables: TreeTables,
    edges: Array,
    kinds: Array,
    threshold: Array,
    decision: Array,
    boundaries: Array,
    words: Array,
) -> int:
    """Write each split in terms of values, and return the number of categorical ones."""
    sets = boundaries[0] = 0
    for i in range(len(order)):
        split = tables.splits[order[i]]
        feature = tables.features[split.feature]
        decision[i] = kinds[split.feature] | (DEFAULT_LEFT if split.missing_left else 0)
        if not feature.categorical:
            threshold[i] = edges[feature.offset + split.threshold]
            continue
        start = stop = boundaries[sets]
        for word in range((feature.num_bins + 31) // 32):
            bits, number = np.int64(tables.categories[order[i], word]), 32 * word
            while bits:
                if bits & 1:
                    code = np.int64(edges[feature.offset + number])
                    stop = start + (code >> 5) + 1
                    words[stop - 1] |= 1 << (code & 31)
                bits, number = bits >> 1, number + 1
        threshold[i], boundaries[sets + 1] = sets, stop
        sets += 1
    return sets


@kernel
def _fill(
    tables: TreeTables,
    edges: Array,
    kinds: Array,
    order: Array,
    branches: Array,
    floats: Array,
    counts: Array,
    numbers: Array,
    decision: Array,
    words: Array,
) -> int:
    """Write a tree into the rows that `assemble` names, and return its number of category sets."""
    nodes, hess_unit, leaf_nodes = tables.nodes, tables.rules[0].hess_unit, numbers[3]
    _link(order, nodes, tables.splits, branches, leaf_nodes)
    for i in range(len(order)):
        node, branch = nodes[order[i]], branches[i]
        numbers[0, i] = tables.features[branch.feature].number
        numbers[1, i], numbers[2, i] = branch.left, branch.right
        floats[0, i], floats[1, i], counts[0, i] = node.output, node.hess * hess_unit, node.count
        floats[4, i] = tables.splits[order[i]].gain
    for i in range(len(leaf_nodes)):
        node = nodes[leaf_nodes[i]]
        floats[2, i], floats[3, i], counts[1, i] = node.output, node.hess * hess_unit, node.count
    return _describe(order, tables, edges, kinds, floats[5], decision, numbers[4], words)


def _allocate(count: int, num_words: int) -> tuple[Array, ...]:
    """The arrays that `_fill` writes, for a tree of `count` splits."""
    return (
        np.empty(count, BRANCH),
        np.empty((6, count + 1)),
        np.empty((2, count + 1), np.int64),
        np.empty((5, count + 1), np.int32),
        np.empty(count, np.int8),
        np.zeros(num_words, np.uint32),
    )


class Assembler:
    def __init__(self, tables: TreeTables, bins: Bins, has_missing: Array) -> None:
        self._tables = tables
        leading = tables, bins.values, decision_types(bins, has_missing)
        self._fill = with_leading(_fill, leading, (np.empty(0, np.int32), *_allocate(0, 0)))
        greatest = np.nan_to_num(bins.values[bins.offsets[1:] - 2], posinf=0)
        self._words = np.where(bins.categorical, greatest // 32 + 1, 0).astype(np.int64)
        self._any_categorical = bool(bins.categorical.any())

    def assemble(self, order: Array) -> GrownTree:
        """`order`, int32, holds the nodes that were split, of which there is at least one."""
        tables, count, num_words = self._tables, len(order), 0
        if self._any_categorical:
            num_words = sum(self._words[tables.splits["feature"][order]].tolist())
        if num_words > MAX_CATEGORY_WORDS:
            raise DataError(
                f"A tree's category sets could take {4 * num_words:,} bytes and the limit is "
                f"{4 * MAX_CATEGORY_WORDS:,}. Number the categories from 0, or lower num_leaves."
            )
        branches, floats, counts, numbers, decision, words = arrays = _allocate(count, num_words)
        sets = self._fill(order, *arrays)
        tree = Tree(
            split_feature=numbers[0, :count],
            left_child=numbers[1, :count],
            right_child=numbers[2, :count],
            internal_value=floats[0, :count],
            internal_weight=floats[1, :count],
            internal_count=counts[0, :count],
            leaf_value=floats[2],
            leaf_weight=floats[3],
            leaf_count=counts[1],
            split_gain=floats[4, :count],
            threshold=floats[5, :count],
            decision_type=decision,
            cat_boundaries=numbers[4, : sets + 1],
            cat_threshold=words[: numbers[4, sets]].copy(),
            shrinkage=1.0,
        )
        binned = BinnedTree(branches, tables.categories.take(order, axis=0), tree.leaf_value)
        return GrownTree(tree, binned, numbers[3])
