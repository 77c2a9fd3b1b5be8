"""Questions about a forest that need no data, and small edits to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.errors import ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.tree import CATEGORICAL, Tree
from hornbeam.model.tree_table import JoinedTrees
from hornbeam.runtime.kernel import Array


def feature_importance(
    forest: Forest, importance_type: str = "split", num_rounds: int | None = None
) -> Array:
    """Each feature's number of splits (int32) or their total gain (float64)."""
    return importance_of(forest.trees_of(0, num_rounds), forest.num_features, importance_type)


def importance_of(trees: Sequence[Tree], num_features: int, importance_type: str) -> Array:
    if importance_type not in ("split", "gain"):
        raise ParameterError(f"importance_type must be 'split' or 'gain'; got {importance_type!r}.")
    joined = JoinedTrees(trees)
    features = joined.values("split_feature", np.int32)
    gains = joined.values("split_gain", np.float64)
    useful = gains > 0
    if importance_type == "split":
        return np.bincount(features[useful], minlength=num_features).astype(np.int32)
    return np.bincount(features[useful], gains[useful], num_features).astype(np.float64)


def split_value_histogram(
    forest: Forest, feature: int | str, bins: Any = None, clamp: bool = False
) -> tuple[Array, Array]:
    """`numpy.histogram` of a feature's thresholds; by default a bin for each distinct one.

    With `clamp`, a number of bins is brought to between 1 and that default.
    """
    names = forest.schema.names
    if feature not in (names if isinstance(feature, str) else range(len(names))):
        raise ParameterError(
            f"The model has no feature {feature!r}. Give one of its names, or a number from 0 to "
            f"{len(names) - 1}."
        )
    index = names.index(feature) if isinstance(feature, str) else feature
    thresholds = [np.empty(0)]
    for tree in forest.trees:
        chosen = tree.split_feature == index
        if (tree.decision_type[chosen] & CATEGORICAL).any():
            raise ParameterError(
                "Cannot compute split value histogram for the categorical feature "
                f"{names[index]!r}."
            )
        thresholds.append(tree.threshold[chosen])
    values = np.concatenate(thresholds)
    values = values[np.isfinite(values)]  # the others only part missing values from the rest
    most = max(len(np.unique(values)), 1)
    if clamp and isinstance(bins, int | np.integer):
        bins = min(max(int(bins), 1), most)
    return np.histogram(values, most if bins is None else bins)


def bounds(forest: Forest) -> tuple[float, float]:
    """The sums over all trees of the lowest and of the highest leaf value."""
    lower = upper = 0.0
    for tree in forest.trees:
        lower += float(tree.leaf_value.min())
        upper += float(tree.leaf_value.max())
    return lower, upper


def leaf_value(forest: Forest, tree: int, leaf: int) -> float:
    return float(_tree_with(forest, tree, leaf).leaf_value[leaf])


def set_leaf_value(forest: Forest, tree: int, leaf: int, value: float) -> None:
    if not np.isfinite(value):
        raise ParameterError(f"A leaf's value must be finite; got {value}.")
    forest.trees[tree] = _tree_with(forest, tree, leaf).with_leaf_value(leaf, value)


def shuffle_rounds(forest: Forest, start: int = 0, end: int = -1) -> None:
    """Put rounds `start` to `end` (to the last, if not positive) in a fixed, shuffled order."""
    start = max(start, 0)
    end = min(end, forest.num_rounds) if end > 0 else forest.num_rounds
    # RandomState's stream is frozen across NumPy's versions.
    order = np.random.RandomState(17).permutation(np.arange(start, end))
    shuffled = [tree for index in order.tolist() for tree in forest.trees_of(index, 1)]
    forest.trees[start * forest.trees_per_round : end * forest.trees_per_round] = shuffled


def _tree_with(forest: Forest, tree: int, leaf: int) -> Tree:
    if not 0 <= tree < len(forest.trees):
        raise ParameterError(f"tree_id is {tree}, but the model has {len(forest.trees)} trees.")
    found = forest.trees[tree]
    if not 0 <= leaf < found.num_leaves:
        raise ParameterError(f"leaf_id is {leaf}, but tree {tree} has {found.num_leaves} leaves.")
    return found
