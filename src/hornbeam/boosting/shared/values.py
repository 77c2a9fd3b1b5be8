"""From a shared structure and its leaves' sums to a `Tree` for each output."""

import numpy as np

from hornbeam.backends.gain import free_gain, shrink
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, inline, kernel


@inline
def _place(child: int, splits: int) -> int:
    """Below, a tree's nodes are in one row: its splits, and then its leaves."""
    return child if child >= 0 else splits + ~child


@kernel
def _describe_nodes(
    left: Array,
    right: Array,
    counts: Array,
    sums: Array,
    settings: tuple[float, float, float, float],
    values: Array,
    gains: Array,
) -> None:
    """Complete `sums` from the leaves up, and work out `values` and `gains` from the root down."""
    l1, l2, limit, smoothing = settings
    splits = len(left)
    for output in range(len(sums)):
        own, value = sums[output], values[output]
        for split in range(splits - 1, -1, -1):
            a, b = _place(left[split], splits), _place(right[split], splits)
            own[split, 0], own[split, 1] = own[a, 0] + own[b, 0], own[a, 1] + own[b, 1]
        for node in range(len(own)):
            step = -shrink(own[node, 0], l1) / (own[node, 1] + l2)
            value[node] = max(-limit, min(step, limit)) if own[node, 1] > 0 else 0.0
        for split in range(splits):
            gain = -free_gain(own[split, 0], own[split, 1], l1, l2)
            for child in (left[split], right[split]):
                node = _place(child, splits)
                gain += free_gain(own[node, 0], own[node, 1], l1, l2)
                if smoothing > 0:
                    trust = counts[node] / smoothing
                    value[node] = (value[node] * trust + value[split]) / (trust + 1.0)
            gains[output, split] = gain if 0 < gain < np.inf else 0.0


def trees_from_sums(structure: Tree, leaf_sums: Array, limit: float, config: Config) -> list[Tree]:
    """Each output's Newton steps, of at most `limit`, with its own weights and gains."""
    outputs, splits = len(leaf_sums), structure.num_leaves - 1
    sums = np.empty((outputs, 2 * splits + 1, 2))
    sums[:, splits:] = leaf_sums
    counts = np.concatenate([structure.internal_count, structure.leaf_count])
    values, gains = np.empty(sums.shape[:2]), np.empty((outputs, splits))
    settings = config.lambda_l1, config.lambda_l2, limit, config.path_smooth
    children = structure.left_child, structure.right_child
    _describe_nodes(*children, counts, sums, settings, values, gains)
    weights = np.ascontiguousarray(sums[:, :, 1])
    trees = [Tree(**vars(structure)) for _ in range(outputs)]  # `replace` takes twice as long
    for tree, gain, value, weight in zip(trees, gains, values, weights, strict=True):
        tree.split_gain, tree.internal_value, tree.leaf_value = gain, value[:splits], value[splits:]
        tree.internal_weight, tree.leaf_weight = weight[:splits], weight[splits:]
    return trees
