"""The records that pass between the tree grower and a backend.

Sums of gradients and hessians are fixed-point integers, and are global: they cover every rank.
All records are aligned as a C compiler would align them.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.data.bins import Bins
from hornbeam.runtime.kernel import Array


def record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# Where a node's histogram comes from.
NOT_NEEDED = 0
FROM_ROWS = 1
FROM_SIBLING = 2  # its slot holds the parent's histogram, from which the sibling's is subtracted
KEPT = 3  # its slot holds it already

NODE = record(
    grad="i8",
    hess="i8",
    count="i8",
    output="f8",  # its value as a leaf, before shrinkage
    lower="f8",  # monotone constraints bound every output below it
    upper="f8",
    gain_floor="f8",  # what its two children's gains together must exceed
    hessian_floor="f8",  # `min_hessian_rows` as a sum of hessians
    monotone_factor="f8",  # scales the gain of a split on a monotone feature
    key="u8",  # the stream of its random draws: a hash of its path
    slot="i4",  # of its histogram in the pool, or -1
    source="i4",
    searched="i4",  # whether a split is wanted; it may need a histogram for its sibling's sake only
    only_bin="i4",  # if not -1, the one threshold or category that may be split at
    # The grower's own notes.
    parent="i4",
    left="i4",  # -1 until it is expanded; the right child is the next node
    depth="i4",
    leaf="i4",
    forced="i4",  # a forced split goes before all others
)

SPLIT = record(
    gain="f8",
    left_grad="i8",
    left_hess="i8",
    left_count="i8",
    feature="i4",  # -1: the node cannot be split
    threshold="i4",  # value bins up to this one go left; 0 for a categorical feature
    missing_left="i4",  # 0 for a categorical feature; a search may leave it UNDECIDED
)
# None of the node's rows lacks the feature. The grower picks a side before any partition.
UNDECIDED = -1

# Partition `parent` by its split into `left` and `right`, then find their splits.
# With `parent` and `right` -1, only find a split for the existing node `left`.
EXPANSION = record(parent="i4", left="i4", right="i4")

FEATURE = record(
    offset="i8",  # of its first bin in a histogram
    factor="f8",  # scales the gains of its splits
    number="i4",  # in the user's table, from which the backend may hold only some features
    num_bins="i4",  # the last is the missing bin
    zero_bin="i4",
    categorical="i4",
    monotone="i4",  # -1, 0 or 1
    active="i4",  # whether this tree may use it; if not, its histograms may hold anything
)


def feature_table(bins: Bins) -> Array:
    """A FEATURE for each feature, active and free of constraints."""
    table = np.zeros(bins.num_features, FEATURE)
    table["offset"], table["num_bins"] = bins.offsets[:-1], bins.counts
    table["zero_bin"], table["categorical"] = bins.zero_bins, bins.categorical
    table["number"] = np.arange(bins.num_features)
    table["factor"] = table["active"] = 1
    return table


def category_words(bins: Bins) -> int:
    """How many uint32 hold a bit for each bin of any categorical feature."""
    return -(-int(bins.counts[bins.categorical].max(initial=0)) // 32)


RULES = record(
    grad_unit="f8",  # the value of 1 in fixed point
    hess_unit="f8",
    l1="f8",
    l2="f8",
    max_delta_step="f8",
    path_smooth="f8",
    min_gain="f8",
    min_hessian="f8",  # above zero if l2 is zero, so that no gain divides by zero
    min_hessian_rows="f8",  # a child needs the hessian of this many of its parent's average rows
    cat_l2="f8",
    cat_smooth="f8",
    min_count="i8",  # at least 1
    min_data_per_group="i8",
    max_cat_threshold="i8",
    max_cat_to_onehot="i8",
    extra_trees="i4",
    constrained="i4",  # whether outputs are clipped, smoothed or bounded
)


class TreeTables(NamedTuple):
    """The tree being grown. The grower owns these host arrays; node 0 is the root."""

    rules: Array  # one RULES
    features: Array  # FEATURE per feature
    nodes: Array  # NODE per node
    splits: Array  # SPLIT per node: written by the backend
    categories: Array  # uint32 (nodes, words): a categorical split's left bins as bits; likewise


# As in the model file, a child below zero is the leaf ~child.
BRANCH = record(feature="i4", threshold="i4", missing_left="i4", left="i4", right="i4")


class BinnedTree(NamedTuple):
    """A finished tree in terms of bins. Every branch comes before its children."""

    branches: Array  # BRANCH; empty for a single leaf
    categories: Array  # uint32 (branches, words)
    leaf_values: Array  # float64


class TreeSeries(NamedTuple):
    """BinnedTrees end to end. Each has a place in the arrays for every leaf."""

    most_leaves: int
    extents: Array  # records with each tree's `start` and `stop`
    branches: Array
    categories: Array
    leaf_values: Array


# Listing rows may spoil this many places beyond them.
LISTING_SLACK = 64


class LeafRows(NamedTuple):
    """Leaf i has the rows `rows[starts[i]:starts[i + 1]]`."""

    rows: Array  # uint32
    starts: Array  # int64
