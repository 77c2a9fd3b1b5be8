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
from hornbeam.runtime.kernel import Array, Record, Scalar, inline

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
        self._joined = JoinedTrees(trees)
        self.leaf_starts = self._joined.starts("leaf_value")
        self.split_starts = self.leaf_starts - np.arange(len(trees) + 1)
        self.split_counts = np.diff(self.split_starts)
        self.tree_of_split = np.repeat(np.arange(len(trees)), self.split_counts)
        self.roots = np.where(
            self.split_counts > 0, self.split_starts[:-1], ~self.leaf_starts[:-1]
        ).astype(np.int32)
        self.leaf_values = self.joined("leaf_value", np.float64)
        # The extra word is what an empty set at the very end reads, and then ignores.
        self.words = np.append(self.joined("cat_threshold", np.uint32), np.uint32(0))
        self.decision_types = self.joined("decision_type", np.int8)

        used = self.joined("split_feature", np.int32)
        self.linear = self._linear_leaves()
        if features is None:
            features = np.union1d(used, used[:0] if self.linear is None else self.linear.features)
            if len(features) and features[-1] >= num_features:
                raise DataError(
                    f"The trees read feature {features[-1]}, but the data has only {num_features} "
                    "features. Pass the same columns as in training."
                )
            if num_features <= 2 * len(features) + 32:
                features = np.arange(num_features)  # copying whole rows beats picking from them
        self.features = features
        if self.linear is not None:
            self.linear.features = np.searchsorted(features, self.linear.features)

        self.splits = np.zeros(len(used), SPLIT)
        self.splits["column"] = np.searchsorted(features, used)
        self._link_children()
        self._set_tests()

    def joined(self, name: str, dtype: type) -> Array:
        """One of the trees' arrays, end to end."""
        return self._joined.values(name, dtype)

    @functools.cached_property
    def steps_per_row(self) -> float:
        """How many splits a row passes in all the trees, if it is like the training rows."""
        counts = self.joined("internal_count", np.float64)
        at_root = np.maximum(counts[self.split_starts[self.tree_of_split]], 1)
        if_balanced = np.log2(self.split_counts + 1).sum()
        return float(max(np.minimum(counts / at_root, 1).sum(), if_balanced, 1))

    def _link_children(self) -> None:
        first_split = self.split_starts[self.tree_of_split]
        first_leaf = self.leaf_starts[self.tree_of_split]
        for side, name in enumerate(("left_child", "right_child")):
            child = self.joined(name, np.int32)
            self.splits["children"][:, side] = child + np.where(child < 0, -first_leaf, first_split)

    def _set_tests(self) -> None:
        threshold = self.joined("threshold", np.float64)
        missing = self.decision_types & MISSING_MASK
        default_right = self.decision_types & DEFAULT_LEFT == 0
        zero_right = np.where(missing == MISSING_ZERO, default_right, threshold < 0)
        nan_right = np.where(missing == MISSING_NONE, zero_right, default_right)
        self.splits["turns"] = _ABOVE + _ZERO * zero_right + _NAN * nan_right

        categorical = self.decision_types & CATEGORICAL != 0
        if categorical.any():
            owner = self.tree_of_split[categorical]
            boundaries = self.joined("cat_boundaries", np.int64)
            first_set = self._joined.starts("cat_boundaries")[owner]
            first_word = self._joined.starts("cat_threshold")[owner]
            which = first_set + threshold[categorical].astype(np.int64)
            self.splits["categorical"] = categorical
            self.splits["first_word"][categorical] = first_word + boundaries[which]
            threshold[categorical] = 32 * (boundaries[which + 1] - boundaries[which])
        self.splits["threshold"] = threshold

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
