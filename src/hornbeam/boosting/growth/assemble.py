"""From the grower's tables to a finished tree, both in bins and in the model's own terms."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import BRANCH, BinnedTree, TreeTables
from hornbeam.data.bins import Bins
from hornbeam.errors import DataError
from hornbeam.model.tree import CATEGORICAL, DEFAULT_LEFT, MISSING_NAN, MISSING_ZERO, Tree
from hornbeam.runtime.kernel import Array, kernel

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


@kernel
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


@kernel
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


class Assembler:
    def __init__(self, bins: Bins, has_missing: Array) -> None:
        self._edges = bins.values
        self._kinds = decision_types(bins, has_missing)
        greatest = np.nan_to_num(bins.values[bins.offsets[1:] - 2], posinf=0)
        self._words = np.where(bins.categorical, greatest // 32 + 1, 0).astype(np.int64)

    def assemble(self, tables: TreeTables, order: Array) -> GrownTree:
        """`order` holds the nodes that were split, of which there is at least one."""
        count = len(order)
        branches, leaf_nodes = np.empty(count, BRANCH), np.empty(count + 1, np.int32)
        _link(order, tables.nodes, tables.splits, branches, leaf_nodes)
        features = branches["feature"].copy()
        threshold, decision = np.empty(count), np.empty(count, np.int8)
        boundaries = np.empty(count + 1, np.int32)
        if (num_words := self._words[features].sum()) > MAX_CATEGORY_WORDS:
            raise DataError(
                f"A tree's category sets could take {4 * num_words:,} bytes and the limit is "
                f"{4 * MAX_CATEGORY_WORDS:,}. Number the categories from 0, or lower num_leaves."
            )
        words = np.zeros(num_words, np.uint32)
        sets = _describe(
            order, tables, self._edges, self._kinds, threshold, decision, boundaries, words
        )
        outputs, hesses, counts = (tables.nodes[name] for name in ("output", "hess", "count"))
        hess_unit = tables.rules["hess_unit"][0]
        tree = Tree(
            split_feature=features,
            split_gain=tables.splits["gain"][order],
            threshold=threshold,
            decision_type=decision,
            left_child=branches["left"].copy(),
            right_child=branches["right"].copy(),
            leaf_value=outputs[leaf_nodes],
            leaf_weight=hesses[leaf_nodes] * hess_unit,
            leaf_count=counts[leaf_nodes],
            internal_value=outputs[order],
            internal_weight=hesses[order] * hess_unit,
            internal_count=counts[order],
            cat_boundaries=boundaries[: sets + 1],
            cat_threshold=words[: boundaries[sets]].copy(),
            shrinkage=1.0,
        )
        binned = BinnedTree(branches, tables.categories[order], tree.leaf_value)
        return GrownTree(tree, binned, leaf_nodes)
