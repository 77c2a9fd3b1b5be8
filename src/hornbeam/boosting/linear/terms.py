"""Which features each leaf's linear model may use."""

from typing import NamedTuple

import numpy as np

from hornbeam.model.tree import CATEGORICAL, LinearLeaves, Tree
from hornbeam.runtime.kernel import Array, kernel


class Terms(NamedTuple):
    """Leaf i has the features `features[offsets[i]:offsets[i + 1]]`."""

    offsets: Array  # int32
    features: Array  # int32

    @classmethod
    def none(cls, num_leaves: int) -> "Terms":
        return cls(np.zeros(num_leaves + 1, np.int32), np.empty(0, np.int32))

    def only(self, kept: Array) -> "Terms":
        out = Terms(np.empty_like(self.offsets), np.empty_like(self.features))
        return Terms(out.offsets, out.features[: keep_terms(self, kept, out)])


@kernel
def keep_terms(terms: Terms, kept: Array, out: Terms) -> int:
    """Write the `kept` ones to `out`, which may be `terms` itself, and return how many they are."""
    start = size = out.offsets[0] = 0
    for leaf in range(len(terms.offsets) - 1):
        stop = terms.offsets[leaf + 1]
        for term in range(start, stop):
            out.features[size] = terms.features[term]
            size += kept[term]
        start, out.offsets[leaf + 1] = stop, size
    return size


def terms_of(linear: LinearLeaves) -> Terms:
    return Terms(linear.offsets, linear.features)


@kernel
def find_parents(left: Array, right: Array, parents: Array, depths: Array) -> int:
    """Return the sum of the leaves' depths. A leaf's place is its (negative) number as a child."""
    parents[0], depths[0], total = -1, 0, 0
    for split in range(len(left)):
        for child in (left[split], right[split]):
            parents[child], depths[child] = split, depths[split] + 1
            total += depths[child] if child < 0 else 0
    return total


@kernel
def list_paths(parents: Array, split_feature: Array, decision_type: Array, terms: Terms) -> None:
    features, size = terms.features, 0
    terms.offsets[0] = 0
    for leaf in range(len(terms.offsets) - 1):
        first, split = size, parents[~leaf]
        while split >= 0:
            feature, place = split_feature[split], first
            while place < size and features[place] < feature:
                place += 1
            is_new = place == size or features[place] != feature
            if is_new and not decision_type[split] & CATEGORICAL:
                for i in range(size, place, -1):
                    features[i] = features[i - 1]
                features[place], size = feature, size + 1
            split = parents[split]
        terms.offsets[leaf + 1] = size


def path_terms(tree: Tree) -> Terms:
    """For each leaf of a tree just grown, the numeric features split on above it, ascending."""
    nodes = 2 * tree.num_leaves - 1
    parents, depths = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    most = find_parents(tree.left_child, tree.right_child, parents, depths)
    terms = Terms(np.empty(tree.num_leaves + 1, np.int32), np.empty(most, np.int32))
    list_paths(parents, tree.split_feature, tree.decision_type, terms)
    return Terms(terms.offsets, terms.features[: terms.offsets[-1]])
