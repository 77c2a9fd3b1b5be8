"""What a leaf outputs and what a split gains. Every backend repeats these operations in order."""

import numpy as np

from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.kernel import Record, Scalar, inline

NOT_ALLOWED = float("-inf")


@inline
def shrink(grad: float, l1: float) -> float:
    """The L1 penalty pulls a gradient sum towards zero."""
    return grad - max(-l1, min(grad, l1))


@inline
def free_gain(grad: float, hess: float, l1: float, l2: float) -> float:
    """Twice the fall in loss from a leaf that may take its best output."""
    shrunk = shrink(grad, l1)
    return shrunk * shrunk / (hess + l2)


@inline
def gain_at(output: float, grad: float, hess: float, l1: float, l2: float) -> float:
    """Twice the fall in loss from a leaf with the given output."""
    return -(2.0 * shrink(grad, l1) * output + (hess + l2) * output * output)


@inline
def leaf_output(
    grad: float, hess: float, count: int, l2: float, parent: Record, rules: Record
) -> float:
    """The output of a child of `parent`."""
    output = -shrink(grad, rules.l1) / (hess + l2)
    if rules.max_delta_step > 0:
        output = max(-rules.max_delta_step, min(output, rules.max_delta_step))
    if rules.path_smooth > 0:
        trust = count / rules.path_smooth
        output = (output * trust + parent.output) / (trust + 1.0)
    bounded: float = max(parent.lower, min(output, parent.upper))
    return bounded


@inline
def least_hessian(node: Record, rules: Record) -> float:
    """The smallest sum of hessians that a child of `node` may have."""
    least: float = max(rules.min_hessian, node.hessian_floor)
    return least


@inline
def children_gain(
    grad: int, hess: int, count: int, l2: float, monotone: int, node: Record, rules: Record
) -> float:
    """The summed gains of `node`'s children if the left one has these sums; -inf if not allowed."""
    left_grad, right_grad = grad * rules.grad_unit, (node.grad - grad) * rules.grad_unit
    left_hess, right_hess = hess * rules.hess_unit, (node.hess - hess) * rules.hess_unit
    if min(count, node.count - count) < rules.min_count:
        return NOT_ALLOWED
    if min(left_hess, right_hess) < least_hessian(node, rules):
        return NOT_ALLOWED
    l1 = rules.l1
    if not rules.constrained:
        return free_gain(left_grad, left_hess, l1, l2) + free_gain(right_grad, right_hess, l1, l2)
    left = leaf_output(left_grad, left_hess, count, l2, node, rules)
    right = leaf_output(right_grad, right_hess, node.count - count, l2, node, rules)
    if (monotone > 0 and left > right) or (monotone < 0 and left < right):
        return NOT_ALLOWED
    return gain_at(left, left_grad, left_hess, l1, l2) + gain_at(
        right, right_grad, right_hess, l1, l2
    )


@inline
def splits_singly(feature: Record, node: Record, rules: Record) -> bool:
    """Whether one category is set against the rest, in which case `cat_l2` does not apply."""
    return bool(feature.num_bins <= rules.max_cat_to_onehot or node.only_bin >= 0)


@inline
def draw_below(node_key: Scalar, feature: int, count: int) -> Scalar:
    """Which of a feature's `count` candidates an extra tree tries at this node."""
    return np.int64(draw_bits(node_key, feature) % np.uint64(count))
