"""One decision tree, as the arrays of LightGBM's model file.

Splits and leaves are numbered apart, and split 0 is the root. A child of 0 or more is a split, and
a negative child is the leaf `~child`. A tree is never changed in place, so forests share trees and
a compiled form stays true for as long as it holds the same objects.
"""

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.runtime.kernel import Array

# The bits of `decision_type`. Bits 2 and 3 say which values take the default direction.
CATEGORICAL = 1
DEFAULT_LEFT = 2
MISSING_NONE = 0
MISSING_ZERO = 4
MISSING_NAN = 8
MISSING_MASK = 12
MISSING_NAMES = {MISSING_NONE: "None", MISSING_ZERO: "Zero", MISSING_NAN: "NaN"}

# A value of no greater magnitude counts as zero.
ZERO_THRESHOLD = float(np.float32(1e-35))

# A tree's arrays, in the order of the file.
ARRAYS = (
    "split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child",
    "leaf_value", "leaf_weight", "leaf_count", "internal_value", "internal_weight",
    "internal_count", "cat_boundaries", "cat_threshold",
)  # fmt: skip


@dataclass(eq=False)
class LinearLeaves:
    """A linear model in each leaf; its terms are `offsets[leaf]` up to `offsets[leaf + 1]`.

    A row's output is `constant[leaf]` plus each term in order, or the tree's plain `leaf_value`
    if any of the leaf's features is NaN.
    """

    constant: Array  # float64
    offsets: Array  # int32
    features: Array  # int32
    coefficients: Array  # float64


@dataclass(eq=False)
class Tree:
    """The constructor trusts its arguments; `tree_text` checks those that come from a file."""

    split_feature: Array  # int32
    split_gain: Array  # float64
    threshold: Array  # float64; for a categorical split, an index into `cat_boundaries`
    decision_type: Array  # int8
    left_child: Array  # int32
    right_child: Array  # int32
    leaf_value: Array  # float64
    leaf_weight: Array  # float64
    leaf_count: Array  # int64
    internal_value: Array  # float64
    internal_weight: Array  # float64
    internal_count: Array  # int64
    cat_boundaries: Array  # int32 offsets into `cat_threshold`; [0] when there are none
    cat_threshold: Array  # uint32 bit sets of the categories that go left
    shrinkage: float
    linear: LinearLeaves | None = None

    @property
    def num_leaves(self) -> int:
        return len(self.leaf_value)

    @classmethod
    def constant(cls, value: float, count: int = 0) -> "Tree":
        """A single leaf that `count` training rows reached."""
        return cls(
            split_feature=np.empty(0, np.int32),
            split_gain=np.empty(0),
            threshold=np.empty(0),
            decision_type=np.empty(0, np.int8),
            left_child=np.empty(0, np.int32),
            right_child=np.empty(0, np.int32),
            leaf_value=np.array([value], np.float64),
            leaf_weight=np.zeros(1),
            leaf_count=np.array([count], np.int64),
            internal_value=np.empty(0),
            internal_weight=np.empty(0),
            internal_count=np.empty(0, np.int64),
            cat_boundaries=np.zeros(1, np.int32),
            cat_threshold=np.empty(0, np.uint32),
            shrinkage=1.0,
        )

    def copy(self) -> "Tree":
        """With the same arrays. Rounds need this, and `replace` takes several times as long."""
        tree = object.__new__(Tree)
        tree.__dict__ = self.__dict__.copy()
        return tree

    def scaled(self, rate: float) -> "Tree":
        """This tree with every output multiplied by `rate`."""
        linear = self.linear
        if linear is not None:
            terms = linear.offsets, linear.features
            linear = LinearLeaves(linear.constant * rate, *terms, linear.coefficients * rate)
        tree = self.copy()
        tree.leaf_value, tree.internal_value = self.leaf_value * rate, self.internal_value * rate
        tree.shrinkage, tree.linear = self.shrinkage * rate, linear
        return tree

    def shifted(self, bias: float) -> "Tree":
        """This tree with `bias` added to every output. As in LightGBM, its shrinkage reads 1."""
        linear = self.linear
        if linear is not None:
            linear = replace(linear, constant=linear.constant + bias)
        tree = self.copy()
        tree.leaf_value, tree.internal_value = self.leaf_value + bias, self.internal_value + bias
        tree.shrinkage, tree.linear = 1.0, linear
        return tree

    def with_leaf_value(self, leaf: int, value: float) -> "Tree":
        leaf_value = self.leaf_value.copy()
        leaf_value[leaf] = value
        return replace(self, leaf_value=leaf_value)

    def left_categories(self, split: int) -> Array:
        """The codes, ascending, that a categorical split sends left."""
        index = int(self.threshold[split])
        words = self.cat_threshold[self.cat_boundaries[index] : self.cat_boundaries[index + 1]]
        return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))

    def preorder(self) -> list[tuple[int, int, int]]:
        """(node, parent split, depth) with each node before its left and then its right subtree.

        Nodes are spelled as children are. The root has parent -1 and depth 0.
        """
        left, right = self.left_child.tolist(), self.right_child.tolist()
        order = []
        pending = [(0 if left else ~0, -1, 0)]
        while pending:
            node, _, depth = entry = pending.pop()
            order.append(entry)
            if node >= 0:
                pending += [(right[node], node, depth + 1), (left[node], node, depth + 1)]
        return order
