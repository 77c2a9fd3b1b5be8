"""Restoring monotone constraints to a tree whose leaf values were set after it was grown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hornbeam.model.tree import Tree


def enforce_monotone(tree: Tree, directions: Sequence[int]) -> Tree:
    """Part the two sides of each constrained split at the middle of their mean values."""
    if not any(directions):
        return tree
    order = [node for node, _, _ in tree.preorder()]
    values, left, right = (
        tree.leaf_value.copy(),
        tree.left_child.tolist(),
        tree.right_child.tolist(),
    )
    rows: dict[int, int] = {}
    mean: dict[int, float] = {}
    for node in reversed(order):
        if node < 0:
            rows[node], mean[node] = max(int(tree.leaf_count[~node]), 1), values[~node]
        else:
            a, b = left[node], right[node]
            rows[node] = rows[a] + rows[b]
            mean[node] = (mean[a] * rows[a] + mean[b] * rows[b]) / rows[node]
    bounds = {order[0]: (-np.inf, np.inf)}
    for node in order:
        lower, upper = bounds[node]
        if node < 0:
            values[~node] = min(max(values[~node], lower), upper)
            continue
        a, b = left[node], right[node]
        bounds[a] = bounds[b] = lower, upper
        if direction := directions[tree.split_feature[node]]:
            middle = min(max((mean[a] + mean[b]) / 2, lower), upper)
            low, high = (a, b) if direction > 0 else (b, a)
            bounds[low], bounds[high] = (lower, middle), (middle, upper)
    return replace(tree, leaf_value=values)
