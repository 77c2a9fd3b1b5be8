"""Trees that repeat the splits of the tree before them, as those of a shared tree's outputs do.

Each run of such trees in a round is a *group*. Only its first tree is walked, and a leaf's values
for all the group's outputs lie side by side, so that they are added at once.
"""

import numpy as np

from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.tree_table import starts_of
from hornbeam.runtime.kernel import Array, inline, kernel

_GROUPS_AT_ONCE = 16  # their values stay in the cache while a block's rows pass


def group_starts(packed: PackedTrees, outputs: int) -> Array:
    """The first tree of each group, and lastly the number of trees."""
    repeats = np.zeros(len(packed.trees) + 1, np.bool_)
    _find_repeats(packed.splits, packed.words, packed.split_starts, outputs, repeats)
    return np.flatnonzero(~repeats)


class SharedLeaves:
    """What the leaves of the groups' first trees, numbered across those trees, stand for."""

    def __init__(self, packed: PackedTrees, outputs: int, starts: Array) -> None:
        firsts, self._widths = starts[:-1], np.diff(starts)
        self._targets = firsts % outputs
        self._leaf_starts = starts_of(packed.split_counts[firsts] + 1)
        self._value_starts = packed.leaf_starts[starts]
        self._group_of_tree = np.repeat(np.arange(len(firsts)), self._widths)
        self._shifts = packed.leaf_starts[:-1] - self._leaf_starts[self._group_of_tree]
        self._values = np.empty_like(packed.leaf_values)
        _interleave(packed.leaf_values, self._value_starts, self._widths, self._values)

    def add_scores(self, leaves: Array, scores: Array, offset: int) -> None:
        """Add to `scores[:, offset:]` the values of `leaves`, of shape (rows, groups)."""
        own = scores[:, offset : offset + len(leaves)]
        totals = own.T.copy()
        _add_values(
            self._values, self._value_starts, self._leaf_starts, self._widths, self._targets,
            leaves, totals,
        )  # fmt: skip
        own[:] = totals.T

    def leaves_of_all_trees(self, leaves: Array) -> Array:
        found: Array = leaves[:, self._group_of_tree] + self._shifts
        return found


@inline
def _same_splits(splits: Array, words: Array, first: int, count: int) -> bool:
    """Whether the `count` splits from `first` on are those of the tree before, moved along."""
    for index in range(first, first + count):
        one, other = splits[index - count], splits[index]
        if one.column != other.column or one.threshold != other.threshold:
            return False
        if one.turns != other.turns or one.categorical != other.categorical:
            return False
        for side in range(2):
            child = one.children[side]
            if other.children[side] != (child + count if child >= 0 else child - count - 1):
                return False
        for word in range(np.int64(one.threshold) // 32 if one.categorical else 0):
            if words[one.first_word + word] != words[other.first_word + word]:
                return False
    return True


@kernel
def _find_repeats(splits: Array, words: Array, starts: Array, outputs: int, repeats: Array) -> None:
    for tree in range(1, len(starts) - 1):
        first, count = starts[tree], starts[tree + 1] - starts[tree]
        if tree % outputs and first - starts[tree - 1] == count:
            repeats[tree] = _same_splits(splits, words, first, count)


@kernel
def _interleave(by_tree: Array, starts: Array, widths: Array, by_leaf: Array) -> None:
    for group in range(len(widths)):
        first, width = starts[group], widths[group]
        leaves = (starts[group + 1] - first) // width
        for tree in range(width):
            for leaf in range(leaves):
                by_leaf[first + leaf * width + tree] = by_tree[first + tree * leaves + leaf]


@kernel
def _add_values(
    values: Array, value_starts: Array, leaf_starts: Array, widths: Array, targets: Array,
    leaves: Array, totals: Array,
) -> None:  # fmt: skip
    for first in range(0, len(widths), _GROUPS_AT_ONCE):
        groups = range(np.uint64(first), np.uint64(min(first + _GROUPS_AT_ONCE, len(widths))))
        for row in range(np.uint64(len(leaves))):
            for group in groups:
                width, target = widths[group], np.uint64(targets[group])
                leaf = leaves[row, group] - leaf_starts[group]
                start = np.uint64(value_starts[group] + leaf * width)
                for output in range(np.uint64(width)):
                    totals[row, target + output] += values[start + output]
