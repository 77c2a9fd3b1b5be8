"""The looser bounds of `monotone_constraints_method`: `intermediate` and `advanced`.

Two leaves must be in order only if a change in one monotone feature can take a row from one to the
other: the split that parts them is on that feature, and their ranges of all other features overlap.
So a leaf is bounded by the present outputs of just those leaves. A child's ranges lie within its
parent's, so children that keep within their parent's bounds keep the tree monotone.

Splits on categories are taken not to narrow a leaf, which can only tighten its bounds.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import TreeTables, record
from hornbeam.boosting.growth.nodes import child_output, set_gain_floor
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# The bins `low` to `high` of one feature, and perhaps its missing values.
RANGE = record(low="i4", high="i4", missing="i4")
_HIGHEST = 2**31 - 1


class MonotoneBounds(NamedTuple):
    bounds_each_child: bool  # `advanced`: a child's output needs only keep within its own bounds
    ranges: Array  # scratch: a RANGE for each feature, whole between calls
    saved: Array  # scratch: a RANGE for each node


def make_monotone_bounds(config: Config, tables: TreeTables) -> MonotoneBounds | None:
    """None where the `basic` bounds serve, which every node inherits."""
    method = config.monotone_constraints_method
    if method == "basic" or not tables.features["monotone"].any():
        return None
    ranges = np.empty(len(tables.features), RANGE)
    ranges[:] = 0, _HIGHEST, 1
    return MonotoneBounds(method == "advanced", ranges, np.empty(len(tables.nodes), RANGE))


@inline
def _narrow(tables: TreeTables, node: int, ranges: Array) -> bool:
    """Keep what the split above `node` sends to it, and return whether anything is left."""
    parent = tables.nodes[node].parent
    split, is_left = tables.splits[parent], node == tables.nodes[parent].left
    if tables.features[split.feature].categorical:
        return True
    own = ranges[split.feature]
    if is_left:
        own.high = min(own.high, split.threshold)
    else:
        own.low = max(own.low, split.threshold + 1)
    own.missing &= (split.missing_left != 0) == is_left
    return bool(own.low <= own.high or own.missing != 0)


@inline
def _feature_above(tables: TreeTables, node: int) -> int:
    return tables.splits[tables.nodes[node].parent].feature  # type: ignore[no-any-return]


@inline
def _outputs_met(tables: TreeTables, top: int, bounds: MonotoneBounds) -> tuple[float, float]:
    """The least and greatest output of the leaves under `top` that overlap `bounds.ranges`.

    The feature of the split above `top` does not count.
    """
    nodes, ranges, free = tables.nodes, bounds.ranges, _feature_above(tables, top)
    least, greatest, node = np.inf, -np.inf, top
    while True:
        bounds.saved[node] = ranges[_feature_above(tables, node)]
        if _feature_above(tables, node) == free or _narrow(tables, node, ranges):
            if nodes[node].left >= 0:
                node = nodes[node].left
                continue
            least, greatest = min(least, nodes[node].output), max(greatest, nodes[node].output)
        # Climb to the next right child that has not been visited.
        while True:
            ranges[_feature_above(tables, node)] = bounds.saved[node]
            if node == top:
                return least, greatest
            if node == nodes[nodes[node].parent].left:
                node += 1
                break
            node = nodes[node].parent


@subkernel
def update_bounds(tables: TreeTables, leaf: int, bounds: MonotoneBounds) -> bool:
    """Bound a leaf by the tree as it stands, and return whether its bounds have changed."""
    nodes, lower, upper, node = tables.nodes, -np.inf, np.inf, leaf
    while node > 0:
        _narrow(tables, node, bounds.ranges)
        node = nodes[node].parent
    node = leaf
    while node > 0:
        direction = tables.features[_feature_above(tables, node)].monotone
        left = nodes[nodes[node].parent].left
        if direction:
            least, greatest = _outputs_met(tables, left + 1 if node == left else left, bounds)
            if (direction > 0) == (node == left):
                upper = min(upper, least)
            else:
                lower = max(lower, greatest)
        node = nodes[node].parent
    node = leaf
    while node > 0:
        own = bounds.ranges[_feature_above(tables, node)]
        own.low, own.high, own.missing = 0, _HIGHEST, 1
        node = nodes[node].parent
    changed: bool = lower != nodes[leaf].lower or upper != nodes[leaf].upper
    nodes[leaf].lower, nodes[leaf].upper = lower, upper
    set_gain_floor(nodes[leaf], tables.rules[0])
    return changed


@inline
def bound_children(tables: TreeTables, expansion: Record, bounds: MonotoneBounds) -> None:
    """Replace the `basic` bounds of two new leaves."""
    parent, left = tables.nodes[expansion.parent], np.int64(expansion.left)
    if bounds.bounds_each_child:
        # Each is also bounded by the other's output as it stands, so they stay in order.
        for number in range(left, left + 2):
            child = tables.nodes[number]
            update_bounds(tables, number, bounds)
            parent.lower, parent.upper = child.lower, child.upper
            child.output = child_output(tables, child)
    for number in range(left, left + 2):
        update_bounds(tables, number, bounds)
