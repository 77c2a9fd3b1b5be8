"""The best threshold of a numeric feature, from its cumulative histogram.

Ties go to the lowest threshold, and then to sending missing values right.
"""

import numpy as np

from hornbeam.backends.gain import NOT_ALLOWED, children_gain, free_gain
from hornbeam.backends.records import UNDECIDED
from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# With fewer thresholds than this, setting up the vector loop costs more than it saves.
_VECTOR_THRESHOLDS = 8


@inline
def _best_free(
    grads: Array,
    hesses: Array,
    counts: Array,
    extra: tuple[int, int, int],
    node: Record,
    rules: Record,
    gains: Array,
) -> tuple[float, int]:
    """`children_gain` at every threshold when nothing is constrained, written to vectorise."""
    grad_unit, hess_unit, l1, l2 = rules.grad_unit, rules.hess_unit, rules.l1, rules.l2
    total_grad, total_hess, min_hessian = node.grad, node.hess, rules.min_hessian
    fewest, most = rules.min_count - extra[2], node.count - rules.min_count - extra[2]
    # Floats that are not negative sort as their bits do, and integer maxima vectorise.
    best_bits = np.int64(0)
    for i in range(len(grads)):
        grad, hess = grads[i] + extra[0], hesses[i] + extra[1]
        left_hess, right_hess = hess * hess_unit, (total_hess - hess) * hess_unit
        gain = free_gain(grad * grad_unit, left_hess, l1, l2)
        gain += free_gain((total_grad - grad) * grad_unit, right_hess, l1, l2)
        allowed = (counts[i] >= fewest) & (counts[i] <= most)
        allowed &= (left_hess >= min_hessian) & (right_hess >= min_hessian)
        gains[i] = gain if allowed else 0.0
        best_bits = max(best_bits, float_bits(gains[i]))
    if best_bits <= float_bits(node.gain_floor):
        return NOT_ALLOWED, 0
    best = len(grads)
    for i in range(len(grads)):
        best = min(best, i if float_bits(gains[i]) == best_bits else len(grads))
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
    bins = slice(feature.offset, feature.offset + feature.num_bins)
    grads, hesses, counts = histogram[0][bins], histogram[1][bins], histogram[2][bins]
    last = feature.num_bins - 2
    missing = node.grad - grads[last], node.hess - hesses[last], node.count - counts[last]
    # The last threshold parts the missing values from all others.
    start, stop = 0, last + (missing[2] > 0)
    if node.only_bin >= 0:
        start, stop = node.only_bin, min(stop, node.only_bin + 1)
    elif rules.extra_trees and stop > 0:
        start = np.int64(draw_bits(node.key, index) % np.uint64(stop))
        stop = start + 1

    best = NOT_ALLOWED
    for missing_left in range(1 + (missing[2] > 0)):
        extra = missing[0] * missing_left, missing[1] * missing_left, missing[2] * missing_left
        gain, threshold = NOT_ALLOWED, 0
        if stop - start >= _VECTOR_THRESHOLDS and not rules.constrained:
            gain, threshold = _best_free(grads[:stop], hesses, counts, extra, node, rules, gains)
        else:
            for i in range(start, stop):
                left = grads[i] + extra[0], hesses[i] + extra[1], counts[i] + extra[2]
                candidate = children_gain(
                    left[0], left[1], left[2], rules.l2, feature.monotone, node, rules
                )
                if candidate > gain:
                    gain, threshold = candidate, i
        if gain > best or (gain == best and gain > NOT_ALLOWED and threshold < found.threshold):
            best = gain
            found.threshold = threshold
            found.missing_left = missing_left if missing[2] > 0 else UNDECIDED
            found.left_grad = grads[threshold] + extra[0]
            found.left_hess = hesses[threshold] + extra[1]
            found.left_count = counts[threshold] + extra[2]
    return best
