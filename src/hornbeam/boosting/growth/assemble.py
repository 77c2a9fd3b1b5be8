"""From the grower's tables to finished trees, both in bins and in the model's own terms."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import BRANCH, BinnedTree, TreeTables, record
from hornbeam.data.bins import Bins
from hornbeam.errors import DataError
from hornbeam.model.tree import CATEGORICAL, DEFAULT_LEFT, MISSING_NAN, MISSING_ZERO, Tree
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# A tree's `cat_boundaries` are int32, as in the model file.
MAX_CATEGORY_WORDS = 2**31 - 1
# Besides one tree, a store has room for so many leaves; or for fewer, if categories are many.
_SPARE_LEAVES, _SPARE_WORDS = 1 << 11, 1 << 16

# The rows of `TreeStore.floats`, `counts` and `numbers`.
_INTERNAL_VALUE, _INTERNAL_WEIGHT, LEAF_VALUE, _LEAF_WEIGHT, GAIN, _THRESHOLD = range(6)
_INTERNAL_COUNT, _LEAF_COUNT = range(2)
FEATURE, LEFT, RIGHT, LEAF_NODE, _BOUNDARY = range(5)

# A tree has a place in the store's arrays for each of its leaves, and some of the `words`.
EXTENT = record(start="i8", stop="i8", first_word="i8", stop_word="i8", sets="i8")


class GrownTree(NamedTuple):
    tree: Tree
    binned: BinnedTree
    leaf_nodes: Array  # the node that each leaf was


class Shrinkage(NamedTuple):
    """Leaf values are kept within `limit` in size, and then multiplied by `rate`."""

    rate: float
    limit: float


class TreeStore(NamedTuple):
    """Where a kernel writes trees, one after another."""

    most_leaves: int  # in one tree
    edges: Array  # `Bins.values`
    kinds: Array  # per feature: see `_decision_types`
    most_words: Array  # per feature: how many a set of its categories may take
    extents: Array  # EXTENT per tree
    branches: Array  # BRANCH
    categories: Array  # as in `BinnedTree`
    floats: Array
    counts: Array
    numbers: Array
    decisions: Array
    words: Array  # the model file's sets of categories


def _decision_types(bins: Bins, has_missing: Array) -> Array:
    """For each feature, the model file's `decision_type` but for the default direction."""
    numeric = MISSING_ZERO if bins.zero_as_missing else has_missing * MISSING_NAN
    return np.where(bins.categorical, CATEGORICAL | MISSING_NAN, numeric).astype(np.int8)


def make_store(tables: TreeTables, bins: Bins, has_missing: Array, max_splits: int) -> TreeStore:
    greatest = np.nan_to_num(bins.values[bins.offsets[1:] - 2], posinf=0)
    set_words = tables.categories.shape[1]
    size = max_splits + 1 + min(_SPARE_LEAVES, _SPARE_WORDS // max(set_words, 1))
    return TreeStore(
        max_splits + 1,
        bins.values,
        _decision_types(bins, has_missing),
        np.where(bins.categorical, greatest // 32 + 1, 0).astype(np.int64),
        np.empty(size // (max_splits + 1), EXTENT),
        np.empty(size, BRANCH),
        np.empty((size, set_words), np.uint32),
        np.empty((6, size)),
        np.empty((2, size), np.int64),
        np.empty((5, size), np.int32),
        np.empty(size, np.int8),
        np.empty(0, np.uint32),
    )


def with_room_for(store: TreeStore, number: int) -> TreeStore:
    """With the words that `write_tree` lacked for this tree."""
    _, _, first, stop, _ = store.extents.item(number)
    if stop - first > MAX_CATEGORY_WORDS:
        raise DataError(
            f"A tree's category sets could take {4 * (stop - first):,} bytes and the limit is "
            f"{4 * MAX_CATEGORY_WORDS:,}. Number the categories from 0, or lower num_leaves."
        )
    words = np.empty(4 * stop if stop < _SPARE_WORDS else stop + first, np.uint32)
    words[:first] = store.words[:first]
    return store._replace(words=words)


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
def _describe(order: Array, tables: TreeTables, store: TreeStore, extent: Record) -> None:
    """Write each split in terms of values. The extent's words are zero, and enough."""
    boundaries, words = store.numbers[_BOUNDARY, extent.start :], store.words[extent.first_word :]
    sets = boundaries[0] = 0
    for i in range(len(order)):
        split, place = tables.splits[order[i]], extent.start + i
        feature = tables.features[split.feature]
        default = DEFAULT_LEFT if split.missing_left else 0
        store.decisions[place] = store.kinds[split.feature] | default
        if not feature.categorical:
            store.floats[_THRESHOLD, place] = store.edges[feature.offset + split.threshold]
            continue
        start = stop = boundaries[sets]
        for word in range(store.categories.shape[1]):
            bits = store.categories[place, word] = np.int64(tables.categories[order[i], word])
            number = 32 * word
            while bits:
                if bits & 1:
                    code = np.int64(store.edges[feature.offset + number])
                    stop = start + (code >> 5) + 1
                    words[stop - 1] |= 1 << (code & 31)
                bits, number = bits >> 1, number + 1
        store.floats[_THRESHOLD, place], boundaries[sets + 1] = sets, stop
        sets += 1
    extent.sets, extent.stop_word = sets, extent.first_word + boundaries[sets]


@subkernel
def write_tree(
    tables: TreeTables, order: Array, shrinkage: Shrinkage, store: TreeStore, number: int
) -> bool:
    """Write the tree whose splits are the nodes `order`. False means see `with_room_for`."""
    extent, before = store.extents[number], store.extents[max(number - 1, 0)]
    extent.start, extent.first_word = (before.stop, before.stop_word) if number else (0, 0)
    extent.stop, extent.stop_word = extent.start + len(order) + 1, extent.first_word
    for node in order:
        extent.stop_word += store.most_words[tables.splits[node].feature]
    if extent.stop_word > min(len(store.words), extent.first_word + MAX_CATEGORY_WORDS):
        return False
    for word in range(extent.first_word, extent.stop_word):
        store.words[word] = 0

    floats, counts, numbers = store.floats, store.counts, store.numbers
    leaf_nodes, hess_unit = numbers[LEAF_NODE, extent.start :], tables.rules[0].hess_unit
    _link(order, tables.nodes, tables.splits, store.branches[extent.start :], leaf_nodes)
    for at in range(extent.start, extent.stop - 1):
        node, branch = tables.nodes[order[at - extent.start]], store.branches[at]
        numbers[FEATURE, at] = tables.features[branch.feature].number
        numbers[LEFT, at], numbers[RIGHT, at] = branch.left, branch.right
        floats[_INTERNAL_VALUE, at] = node.output * shrinkage.rate
        floats[_INTERNAL_WEIGHT, at] = node.hess * hess_unit
        floats[GAIN, at] = tables.splits[order[at - extent.start]].gain
        counts[_INTERNAL_COUNT, at] = node.count
    for at in range(extent.start, extent.stop):
        node, limit = tables.nodes[numbers[LEAF_NODE, at]], shrinkage.limit
        floats[LEAF_VALUE, at] = min(max(node.output, -limit), limit) * shrinkage.rate
        floats[_LEAF_WEIGHT, at], counts[_LEAF_COUNT, at] = node.hess * hess_unit, node.count
    _describe(order, tables, store, extent)
    return True


def read_trees(store: TreeStore, count: int, rate: float) -> list[GrownTree]:
    """The first `count` trees, in memory of their own."""
    extents = store.extents[:count].tolist()
    _, size, _, num_words, _ = extents[-1]
    floats, counts = store.floats[:, :size].copy(), store.counts[:, :size].copy()
    numbers, decisions = store.numbers[:, :size].copy(), store.decisions[:size].copy()
    branches, categories = store.branches[:size].copy(), store.categories[:size].copy()
    words, grown = store.words[:num_words].copy(), []
    for start, stop, first_word, stop_word, sets in extents:
        splits, leaves = slice(start, stop - 1), slice(start, stop)
        tree = Tree(
            split_feature=numbers[FEATURE, splits],
            split_gain=floats[GAIN, splits],
            threshold=floats[_THRESHOLD, splits],
            decision_type=decisions[splits],
            left_child=numbers[LEFT, splits],
            right_child=numbers[RIGHT, splits],
            leaf_value=floats[LEAF_VALUE, leaves],
            leaf_weight=floats[_LEAF_WEIGHT, leaves],
            leaf_count=counts[_LEAF_COUNT, leaves],
            internal_value=floats[_INTERNAL_VALUE, splits],
            internal_weight=floats[_INTERNAL_WEIGHT, splits],
            internal_count=counts[_INTERNAL_COUNT, splits],
            cat_boundaries=numbers[_BOUNDARY, start : start + sets + 1],
            cat_threshold=words[first_word:stop_word],
            shrinkage=rate,
        )
        binned = BinnedTree(branches[splits], categories[splits], tree.leaf_value)
        grown.append(GrownTree(tree, binned, numbers[LEAF_NODE, leaves]))
    return grown
