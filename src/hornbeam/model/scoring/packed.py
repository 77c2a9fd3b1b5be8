"""Trees laid end to end in a few arrays, which is the form that kernels read.

Children and leaves are numbered across all the trees. A split reads a *column* of a block of rows;
the columns are the features that the trees use, so unused features of a wide table cost nothing.
"""

import functools
from collections.abc import Sequence

import numpy as np

from hornbeam.errors import DataError
from hornbeam.model.scoring.intrinsics import choose
from hornbeam.model.tree import (
    CATEGORICAL,
    DEFAULT_LEFT,
    MISSING_MASK,
    MISSING_NONE,
    MISSING_ZERO,
    ZERO_THRESHOLD,
    LinearLeaves,
    Tree,
)
from hornbeam.model.tree_table import JoinedTrees, starts_of
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, kernel

SPLIT = np.dtype(
    [
        ("threshold", "f8"),  # if categorical, the number of bits in the set
        ("children", "i4", 2),
        ("column", "u4"),
        ("first_word", "u4"),
        ("turns", "u1"),  # bit c is set if case c of `goes_right` turns right
        ("categorical", "?"),
    ],
    align=True,
)
_ABOVE, _ZERO, _NAN = 0b00010, 0b01100, 0b10000

# Leaves are numbered in int32, and the words of category sets in uint32.
MAX_LEAVES = 2**31 - 1
MAX_CATEGORY_BYTES = 4 * (2**32 - 1)


@inline
def goes_right(split: Record, words: Array, value: float) -> Scalar:
    """1 or 0. It never branches on the value, because no such branch is predictable."""
    if split.categorical:
        inside = (value > -1.0) & (abs(value) < split.threshold)  # -0.5 is code 0
        code = np.uint64(choose(inside, np.int64(value), 0))
        word = words[split.first_word + (code >> np.uint64(5))]
        return (np.uint64(word) >> (code & np.uint64(31))) & np.uint64(inside) ^ np.uint64(1)
    case = (value > split.threshold) + 2 * (abs(value) <= ZERO_THRESHOLD) + 4 * (value != value)
    return (np.uint64(split.turns) >> np.uint64(case)) & np.uint64(1)


class PackedTrees:
    """`features` are the ascending features of the columns, if the caller has chosen them."""

    def __init__(
        self, trees: Sequence[Tree], num_features: int, features: Array | None = None
    ) -> None:
        self.trees = trees = list(trees)
        self.num_features = num_features
        self._joined = joined = JoinedTrees(trees)
        self.leaf_starts, word_starts = joined.starts("leaf_value"), joined.starts("cat_threshold")
        _check_size(int(self.leaf_starts[-1]), 4 * int(word_starts[-1]))
        self.split_starts = self.leaf_starts - np.arange(len(trees) + 1)
        self.split_counts = np.diff(self.split_starts)
        self.roots = np.where(
            self.split_counts > 0, self.split_starts[:-1], ~self.leaf_starts[:-1]
        ).astype(np.int32)
        self.leaf_values = self.joined("leaf_value", np.float64)
        # The extra word is what an empty set at the very end reads, and then ignores.
        words = self.joined("cat_threshold", np.uint32) if word_starts[-1] else np.empty(0, "u4")
        self.words = np.append(words, np.uint32(0))
        self.decision_types = self.joined("decision_type", np.int8)
        self.num_categorical = np.count_nonzero(self.decision_types & CATEGORICAL)

        columns = self.joined("split_feature", np.int32)
        self.linear = self._linear_leaves()
        used = _distinct(
            columns if self.linear is None else np.append(columns, self.linear.features),
            num_features,
        )
        self.num_used = len(used)
        if features is None:
            # Copying whole rows beats picking from them.
            features = np.arange(num_features) if num_features <= 2 * len(used) + 32 else used
        self.features = features
        if len(features) < num_features:
            columns = np.searchsorted(features, columns).astype(np.int32)
        if self.linear is not None:
            self.linear.features = np.searchsorted(features, self.linear.features)

        self.splits = np.zeros(len(columns), SPLIT)
        set_starts, boundaries = word_starts, columns[:0]
        if self.num_categorical:
            set_starts = joined.starts("cat_boundaries")
            boundaries = self.joined("cat_boundaries", np.int32)
        _pack_splits(
            self.split_starts, columns, self.joined("threshold", np.float64), self.decision_types,
            self.joined("left_child", np.int32), self.joined("right_child", np.int32),
            boundaries, set_starts, word_starts, self.splits,
        )  # fmt: skip

    def joined(self, name: str, dtype: type) -> Array:
        """One of the trees' arrays, end to end."""
        return self._joined.values(name, dtype)

    @functools.cached_property
    def steps_per_row(self) -> float:
        """How many splits a row passes in all the trees, if it is like the training rows."""
        counts, has_splits = self.joined("internal_count", np.int64), self.split_counts > 0
        roots = self.split_starts[:-1][has_splits]
        passed = np.add.reduceat(counts, roots) / np.maximum(counts[roots], 1)
        if_balanced = np.log2(self.split_counts + 1).sum()
        return float(max(np.minimum(passed, self.split_counts[has_splits]).sum(), if_balanced, 1))

    def _linear_leaves(self) -> LinearLeaves | None:
        if all(tree.linear is None for tree in self.trees):
            return None
        each = [
            tree.linear
            or LinearLeaves(
                tree.leaf_value, np.zeros(tree.num_leaves + 1, int), np.empty(0, int), np.empty(0)
            )
            for tree in self.trees
        ]
        return LinearLeaves(
            constant=np.concatenate([leaves.constant for leaves in each]),
            offsets=starts_of(np.concatenate([np.diff(leaves.offsets) for leaves in each])),
            features=np.concatenate([leaves.features for leaves in each]),
            coefficients=np.concatenate([leaves.coefficients for leaves in each]),
        )


def _check_size(leaves: int, set_bytes: int) -> None:
    for size, limit, what in (
        (leaves, MAX_LEAVES, "leaves"),
        (set_bytes, MAX_CATEGORY_BYTES, "bytes of category sets"),
    ):
        if size > limit:
            raise DataError(
                f"The trees have {size:,} {what} and the limit is {limit:,}. Predict with fewer "
                "rounds at a time, using start_iteration and num_iteration."
            )


def _distinct(features: Array, num_features: int) -> Array:
    if features.max(initial=-1) >= num_features:
        raise DataError(
            f"The trees read feature {features.max()}, but the data has only {num_features} "
            "features. Pass the same columns as in training."
        )
    seen = np.zeros(num_features, np.bool_)
    seen[features] = True
    return np.flatnonzero(seen)


@kernel
def _pack_splits(
    split_starts: Array, columns: Array, thresholds: Array, decision_types: Array, left: Array,
    right: Array, boundaries: Array, set_starts: Array, word_starts: Array, splits: Array,
) -> None:  # fmt: skip
    for tree in range(len(split_starts) - 1):
        first_split = split_starts[tree]
        first_leaf = first_split + tree
        for index in range(np.uint64(first_split), np.uint64(split_starts[tree + 1])):
            split, decision = splits[index], decision_types[index]
            split.column, split.threshold = columns[index], thresholds[index]
            split.children[0] = left[index] + choose(left[index] < 0, -first_leaf, first_split)
            split.children[1] = right[index] + choose(right[index] < 0, -first_leaf, first_split)
            missing, default_right = decision & MISSING_MASK, decision & DEFAULT_LEFT == 0
            zero_right = default_right if missing == MISSING_ZERO else thresholds[index] < 0
            nan_right = zero_right if missing == MISSING_NONE else default_right
            split.turns = _ABOVE + _ZERO * zero_right + _NAN * nan_right
            if decision & CATEGORICAL:
                own_set = set_starts[tree] + np.int64(thresholds[index])
                split.categorical = True
                split.first_word = word_starts[tree] + boundaries[own_set]
                split.threshold = 32.0 * (boundaries[own_set + 1] - boundaries[own_set])
