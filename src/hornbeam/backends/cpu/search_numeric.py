"""The best threshold of a numeric feature, from its cumulative histogram.

Ties go to the lowest threshold, and then to sending missing values right.

Most thresholds fall far short of the node's best split so far. No constraint or L1 penalty can
raise a gain above `grad² / (hess + l2)` summed over the two children, and that bound is compared
with the best without dividing. Only thresholds that pass have their gains worked out.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.packing import Histogram, count_at, read_sums
from hornbeam.backends.gain import (
    NOT_ALLOWED,
    children_gain,
    draw_below,
    free_gain,
    gain_at,
    leaf_output,
    least_hessian,
)
from hornbeam.backends.protocol import FIXED_POINT_BITS
from hornbeam.backends.records import UNDECIDED
from hornbeam.runtime.intrinsics import lowest_bit
from hornbeam.runtime.kernel import Record, Scalar, inline
from hornbeam.runtime.simd import EXACT_BELOW, WIDTH, as_floats, flag_bits, greatest, zeros

# Far more than rounding can take from a bound or add to a gain, as a share of either.
MARGIN = 2.0**-30
# Where the units and the penalty lie within this factor of 1, no gain or bound underflows.
_SAFE_SCALE = 1e60
# The sums of a larger node may not be exact as floats. Its search takes little of its time.
_VECTOR_ROWS = EXACT_BELOW >> FIXED_POINT_BITS
_ALL_LANES = 2**WIDTH - 1


class BoundScale(NamedTuple):
    """The bound is taken in the units of the histogram."""

    l2: float
    per_gain: float  # turns a gain into such units, less the MARGIN; NaN lets every threshold pass


@inline
def bound_scale(rules: Record) -> BoundScale:
    grad_unit, hess_unit = rules.grad_unit, rules.hess_unit
    safe = min(grad_unit, hess_unit) > 1 / _SAFE_SCALE
    safe &= max(max(grad_unit, hess_unit), rules.l2) < _SAFE_SCALE
    per_gain = (1 - MARGIN) * hess_unit / (grad_unit * grad_unit)
    return BoundScale(rules.l2 / hess_unit, per_gain if safe else np.nan)


@inline
def _sums_at(histogram: Histogram, place: int, extra: tuple[int, int, int]) -> tuple[int, int, int]:
    grad, hess, count = read_sums(histogram, place, 0)
    return grad + extra[0], hess + extra[1], count + extra[2]


@inline
def _children_gains(
    grad: Scalar, hess: Scalar, count: Scalar, monotone: int, node: Record, rules: Record
) -> tuple[Scalar, Scalar]:
    """`children_gain` for vectors: the gains, and which of them are allowed."""
    left_grad, right_grad = grad * rules.grad_unit, (node.grad - grad) * rules.grad_unit
    left_hess, right_hess = hess * rules.hess_unit, (node.hess - hess) * rules.hess_unit
    allowed = min(count, node.count - count) >= rules.min_count
    allowed = allowed & (min(left_hess, right_hess) >= least_hessian(node, rules))
    l1, l2 = rules.l1, rules.l2
    if not rules.constrained:
        gains = free_gain(left_grad, left_hess, l1, l2) + free_gain(right_grad, right_hess, l1, l2)
        return gains, allowed
    left = leaf_output(left_grad, left_hess, count, l2, node, rules)
    right = leaf_output(right_grad, right_hess, node.count - count, l2, node, rules)
    gains = gain_at(left, left_grad, left_hess, l1, l2)
    gains = gains + gain_at(right, right_grad, right_hess, l1, l2)
    return gains, allowed & (left * monotone <= right * monotone)


@inline
def _best_of_many(
    histogram: Histogram,
    feature: Record,
    thresholds: int,
    extra: tuple[int, int, int],
    node: Record,
    rules: Record,
    scale: BoundScale,
    wanted: float,
) -> tuple[float, int]:
    """The best of at least WIDTH thresholds, if it gains `wanted`; else any that gains less."""
    start, last = feature.offset, feature.offset + thresholds - WIDTH
    # In a small node most thresholds leave too few rows on one side.
    fewest, most = rules.min_count - extra[2], node.count - rules.min_count - extra[2]
    while start < last and count_at(histogram, start + WIDTH - 1) < fewest:
        start += WIDTH
    while start < last and count_at(histogram, last) > most:
        last -= WIDTH
    last = max(last, feature.offset)

    total_grad, total_hess = np.float64(node.grad), np.float64(node.hess)
    best, threshold, bar = NOT_ALLOWED, 0, wanted * scale.per_gain
    for first in range(start, last + WIDTH, WIDTH):
        at = min(first, last)
        grads, hesses, _ = read_sums(histogram, at, zeros())
        grad, hess = as_floats(grads + extra[0]), as_floats(hesses + extra[1])
        right_grad, left_weight = total_grad - grad, hess + scale.l2
        right_weight = (total_hess - hess) + scale.l2
        shortfall = bar * right_weight - right_grad * right_grad
        if flag_bits(grad * grad * right_weight <= shortfall * left_weight) == _ALL_LANES:
            continue
        count = as_floats(read_sums(histogram, at, zeros())[2] + extra[2])
        gains, allowed = _children_gains(grad, hess, count, feature.monotone, node, rules)
        better = allowed & (gains > best)
        if flag_bits(better):
            best = greatest(gains, better)
            lane = np.int64(lowest_bit(flag_bits(better & (gains >= best))))
            threshold, bar = at - feature.offset + lane, max(wanted, best) * scale.per_gain
    return best, threshold


@inline
def search_numeric(
    histogram: Histogram,
    feature: Record,
    node: Record,
    rules: Record,
    scale: BoundScale,
    wanted: float,
    found: Record,
) -> float:
    """Return the best gain of the children, and describe that split in `found`.

    If it is below `wanted`, a worse split or none may be returned.
    """
    last = feature.num_bins - 2
    known = _sums_at(histogram, feature.offset + last, (0, 0, 0))
    missing = node.grad - known[0], node.hess - known[1], node.count - known[2]
    # The last threshold parts the missing values from all others.
    start, stop = 0, last + (1 if missing[2] > 0 else 0)
    if node.only_bin >= 0:
        start, stop = node.only_bin, min(stop, node.only_bin + 1)
    elif rules.extra_trees and stop > 0:
        start = draw_below(node.key, feature.number, stop)
        stop = start + 1

    best = NOT_ALLOWED
    for missing_left in range(2 if missing[2] > 0 else 1):
        extra = missing[0] * missing_left, missing[1] * missing_left, missing[2] * missing_left
        gain, threshold = NOT_ALLOWED, 0
        if stop - start >= WIDTH and node.count < _VECTOR_ROWS:
            gain, threshold = _best_of_many(
                histogram, feature, stop, extra, node, rules, scale, max(wanted, best)
            )
        else:
            for i in range(start, stop):
                left = _sums_at(histogram, feature.offset + i, extra)
                candidate = children_gain(
                    left[0], left[1], left[2], rules.l2, feature.monotone, node, rules
                )
                if candidate > gain:
                    gain, threshold = candidate, i
        if gain > best or (gain == best and gain > NOT_ALLOWED and threshold < found.threshold):
            best = gain
            found.threshold = threshold
            found.missing_left = missing_left if missing[2] > 0 else UNDECIDED
            left = _sums_at(histogram, feature.offset + threshold, extra)
            found.left_grad, found.left_hess, found.left_count = left
    return best
