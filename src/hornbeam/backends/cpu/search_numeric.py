"""The best threshold of a numeric feature, from its cumulative histogram.

Ties go to the lowest threshold, and then to sending missing values right.
"""

import numpy as np

from hornbeam.backends.gain import NOT_ALLOWED, children_gain, draw_below, free_gain
from hornbeam.backends.records import UNDECIDED
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# With fewer thresholds than this, setting up the vector loop costs more than it saves.
_VECTOR_THRESHOLDS = 8


@inline
def _sums_at(histogram: Array, place: int, extra: tuple[int, int, int]) -> tuple[int, int, int]:
    at = np.uint64(place)
    return histogram[0, at] + extra[0], histogram[1, at] + extra[1], histogram[2, at] + extra[2]


@inline
def _best_free(
    histogram: Array,
    first: int,
    count: int,
    extra: tuple[int, int, int],
    node: Record,
    rules: Record,
    gains: Array,
) -> tuple[float, int]:
    """`children_gain` at `count` thresholds when nothing is constrained, written to vectorise."""
    grad_unit, hess_unit, l1, l2 = rules.grad_unit, rules.hess_unit, rules.l1, rules.l2
    total_grad, total_hess, min_hessian = node.grad, node.hess, rules.min_hessian
    fewest, most = rules.min_count, node.count - rules.min_count
    # Floats that are not negative sort as their bits do, and integer maxima vectorise.
    best_bits = np.int64(0)
    for i in range(count):
        grad, hess, rows = _sums_at(histogram, first + i, extra)
        left_hess, right_hess = hess * hess_unit, (total_hess - hess) * hess_unit
        gain = free_gain(grad * grad_unit, left_hess, l1, l2)
        gain += free_gain((total_grad - grad) * grad_unit, right_hess, l1, l2)
        allowed = (rows >= fewest) & (rows <= most)
        allowed &= (left_hess >= min_hessian) & (right_hess >= min_hessian)
        gains[i] = gain if allowed else 0.0
        best_bits = max(best_bits, float_bits(gains[i]))
    if best_bits <= float_bits(node.gain_floor):
        return NOT_ALLOWED, 0
    best = count
    for i in range(count):
        best = min(best, i if float_bits(gains[i]) == best_bits else count)
    return gains[best], best


@subkernel
def search_numeric(
    histogram: Array,
    index: int,
    feature: Record,
    node: Record,
    rules: Record,
    gains: Array,
    found: Record,
) -> float:
    """Return the best gain of the children, and describe that split in `found`."""
    last = feature.num_bins - 2
    known = _sums_at(histogram, feature.offset + last, (0, 0, 0))
    missing = node.grad - known[0], node.hess - known[1], node.count - known[2]
    # The last threshold parts the missing values from all others.
    start, stop = 0, last + (missing[2] > 0)
    if node.only_bin >= 0:
        start, stop = node.only_bin, min(stop, node.only_bin + 1)
    elif rules.extra_trees and stop > 0:
        start = draw_below(node.key, index, stop)
        stop = start + 1

    best = NOT_ALLOWED
    for missing_left in range(1 + (missing[2] > 0)):
        extra = missing[0] * missing_left, missing[1] * missing_left, missing[2] * missing_left
        gain, threshold = NOT_ALLOWED, 0
        if stop - start >= _VECTOR_THRESHOLDS and not rules.constrained:
            gain, threshold = _best_free(histogram, feature.offset, stop, extra, node, rules, gains)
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
