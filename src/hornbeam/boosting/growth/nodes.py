"""Making a node's record: its sums, output, bounds, and what a split of it must gain."""

import numpy as np

from hornbeam.backends.gain import (
    free_gain,
    gain_at,
    leaf_output,
    least_hessian,
    shrink,
    splits_singly,
)
from hornbeam.backends.records import NOT_NEEDED, UNDECIDED, TreeTables
from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# Children with their parent's own output can seem to gain this share of it, by rounding alone.
ROUNDING_NOISE = 2.0**-48
# Keys of a node's stream that no feature has.
LEFT_KEY, RIGHT_KEY = 2**40, 2**40 + 1


@inline
def set_gain_floor(node: Record, rules: Record) -> None:
    grad, hess = node.grad * rules.grad_unit, node.hess * rules.hess_unit
    own_gain = free_gain(grad, hess, rules.l1, rules.l2)
    if rules.constrained:
        output = leaf_output(grad, hess, node.count, rules.l2, node, rules)
        own_gain = gain_at(output, grad, hess, rules.l1, rules.l2)
    node.gain_floor = own_gain + abs(own_gain) * ROUNDING_NOISE + rules.min_gain


@inline
def child_output(tables: TreeTables, child: Record) -> float:
    """As the search for its parent's split took it, within the parent's bounds."""
    parent, rules = tables.nodes[child.parent], tables.rules[0]
    feature, l2 = tables.features[tables.splits[child.parent].feature], rules.l2
    if feature.categorical and not splits_singly(feature, parent, rules):
        l2 += rules.cat_l2
    grad, hess = child.grad * rules.grad_unit, child.hess * rules.hess_unit
    return leaf_output(grad, hess, child.count, l2, parent, rules)


@inline
def _complete(node: Record, rules: Record, max_depth: int, monotone_factors: Array) -> None:
    node.left = node.slot = node.only_bin = -1
    node.source, node.forced = NOT_NEEDED, 0
    node.monotone_factor = monotone_factors[min(node.depth, len(monotone_factors) - 1)]
    hess = node.hess * rules.hess_unit
    node.hessian_floor = rules.min_hessian_rows * hess / max(node.count, 1)
    node.searched = (
        (node.depth < max_depth)
        & (node.count >= 2 * rules.min_count)
        & (hess >= 2 * least_hessian(node, rules))
    )
    set_gain_floor(node, rules)


@inline
def complete_root(tables: TreeTables, max_depth: int, monotone_factors: Array) -> None:
    """Fill in node 0, which has its sums and key."""
    root, rules = tables.nodes[0], tables.rules[0]
    root.parent, root.depth, root.leaf = -1, 0, 0
    root.lower, root.upper = -np.inf, np.inf
    weight = root.hess * rules.hess_unit + rules.l2
    root.output = -shrink(root.grad * rules.grad_unit, rules.l1) / weight if weight > 0 else 0.0
    if rules.max_delta_step > 0:
        root.output = max(-rules.max_delta_step, min(root.output, rules.max_delta_step))
    _complete(root, rules, max_depth, monotone_factors)
    tables.splits[0].feature = -1


@subkernel
def add_children(
    tables: TreeTables,
    number: int,
    first: int,
    max_depth: int,
    monotone_factors: Array,
    has_missing: Array,
) -> None:
    """Make the nodes `first` and `first + 1` from the split of node `number`."""
    parent, split, rules = tables.nodes[number], tables.splits[number], tables.rules[0]
    feature, left, right = (
        tables.features[split.feature],
        tables.nodes[first],
        tables.nodes[first + 1],
    )
    parent.left = first
    left.grad, right.grad = split.left_grad, parent.grad - split.left_grad
    left.hess, right.hess = split.left_hess, parent.hess - split.left_hess
    left.count, right.count = split.left_count, parent.count - split.left_count
    left.key, right.key = draw_bits(parent.key, LEFT_KEY), draw_bits(parent.key, RIGHT_KEY)
    if split.missing_left == UNDECIDED:
        # LightGBM's files read a missing value as 0 where training saw none.
        follows_zero = feature.zero_bin <= split.threshold
        split.missing_left = (
            left.count >= right.count if has_missing[split.feature] else follows_zero
        )

    for child in (left, right):
        child.parent, child.depth = number, parent.depth + 1
        child.lower, child.upper = parent.lower, parent.upper
        child.output = child_output(tables, child)
    if feature.monotone:
        low, high = (left, right) if feature.monotone > 0 else (right, left)
        low.upper = high.lower = (left.output + right.output) / 2
    for child in (left, right):
        _complete(child, rules, max_depth, monotone_factors)
