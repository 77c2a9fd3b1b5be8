"""The best set of categories to send left, from a feature's cumulative histogram.

With few categories each is tried alone. With many, those that have enough rows are ordered by
gradient / (hessian + cat_smooth), then by bin, and the sets tried are the first few from the low
end and then from the high end. The first of equal gains wins. The missing bin always goes right.
"""

import numpy as np

from hornbeam.backends.cpu.packing import Histogram, count_at, read_sums
from hornbeam.backends.gain import (
    NOT_ALLOWED,
    children_gain,
    draw_below,
    least_hessian,
    splits_singly,
)
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, subkernel


@inline
def _bin_sums(histogram: Histogram, feature: Record, number: Scalar) -> tuple[int, int, int]:
    grad, hess, count = read_sums(histogram, feature.offset + number, 0)
    if number == 0:
        return grad, hess, count
    before = read_sums(histogram, feature.offset + number - 1, 0)
    return grad - before[0], hess - before[1], count - before[2]


@inline
def _keep_first(ratios: Array, used: int, direction: int, kept: Array) -> None:
    """Fill `kept` with the places of the lowest (direction 1) or highest (-1) `used` ratios.

    Their keys are held, in the same order, after the ratios.
    """
    keys, one, size, worst = ratios[used:], np.uint64(1), np.uint64(0), np.inf
    for step in range(used):
        place = np.uint64(step if direction > 0 else used - 1 - step)
        key = ratios[place] * direction
        if size < np.uint64(len(kept)):
            size += one
        elif key >= worst:
            continue
        at = size - one
        while at > 0 and key < keys[at - one]:
            kept[at], keys[at] = kept[at - one], keys[at - one]
            at -= one
        kept[at], keys[at] = place, key
        worst = keys[size - one]


@inline
def _most_gain(grad: int, hess: int) -> float:
    if hess > 0:
        return float(grad) * float(grad) / hess
    return 0.0 if grad == 0 and hess == 0 else np.inf


@inline
def _list_usable(
    histogram: Histogram, feature: Record, node: Record, rules: Record, usable: Array, ratios: Array
) -> tuple[int, float]:
    """List the bins that have enough rows, with their ratios, and return how many there are.

    Also return what a child for each, and one for the rest, would gain in the histogram's units.
    No set of them gains more.
    """
    fewest, first = max(1.0, rules.cat_smooth), np.uint64(feature.offset)
    populous, before = np.uint64(0), 0
    for number in range(np.uint64(feature.num_bins - 1)):
        usable[populous], count = number, count_at(histogram, first + number)
        populous += np.uint64(count - before >= fewest)
        before = count
    used, rest_grad, rest_hess, bound = 0, node.grad, node.hess, 0.0
    for i in range(populous):
        grad, hess, _ = _bin_sums(histogram, feature, np.int64(usable[i]))
        weight = hess * rules.hess_unit + rules.cat_smooth
        ratios[np.uint64(used)], usable[np.uint64(used)] = (
            grad * rules.grad_unit / weight,
            usable[i],
        )
        used += weight > 0
        rest_grad, rest_hess, bound = (
            rest_grad - grad,
            rest_hess - hess,
            bound + _most_gain(grad, hess),
        )
    return used, bound + _most_gain(rest_grad, rest_hess)


@inline
def _search_single(
    histogram: Histogram,
    feature: Record,
    node: Record,
    rules: Record,
    found: Record,
    chosen: Array,
) -> float:
    start, stop = 0, feature.num_bins - 1
    if node.only_bin >= 0:
        start, stop = node.only_bin, node.only_bin + 1
    elif rules.extra_trees and stop > 0:
        start = draw_below(node.key, feature.number, stop)
        stop = start + 1
    best = NOT_ALLOWED
    for number in range(start, stop):
        grad, hess, count = _bin_sums(histogram, feature, number)
        gain = children_gain(grad, hess, count, rules.l2, 0, node, rules)
        if gain > best:
            best, chosen[0], found.threshold = gain, number, 1
            found.left_grad, found.left_hess, found.left_count = grad, hess, count
    return best


@subkernel
def search_categorical(
    histogram: Histogram,
    feature: Record,
    node: Record,
    rules: Record,
    wanted: float,
    ratios: Array,
    lists: Array,
    found: Record,
) -> float:
    """Return the best gain of the children, and describe that split in `found`.

    The left bins are the first `found.threshold` of `lists[0]`; the next two lists are scratch.
    Where no set can gain `wanted`, which is in the histogram's units, none may be returned.
    """
    chosen, usable = lists[0], lists[1]
    found.missing_left = 0
    if splits_singly(feature, node, rules):
        return _search_single(histogram, feature, node, rules, found, chosen)

    if node.count < 2 * rules.min_data_per_group:
        return NOT_ALLOWED
    used, bound = _list_usable(histogram, feature, node, rules, usable, ratios)
    kept = lists[2][: min(rules.max_cat_threshold, (used + 1) // 2)]
    if len(kept) == 0 or bound < wanted:
        return NOT_ALLOWED
    drawn = draw_below(node.key, feature.number, len(kept))

    best = NOT_ALLOWED
    for direction in (1, -1):
        _keep_first(ratios, used, direction, kept)
        grad = hess = count = count_at_last_try = 0
        for size in range(1, len(kept) + 1):
            sums = _bin_sums(histogram, feature, np.int64(usable[kept[size - 1]]))
            grad, hess, count = grad + sums[0], hess + sums[1], count + sums[2]
            if count < rules.min_count or hess * rules.hess_unit < least_hessian(node, rules):
                continue
            if min(count - count_at_last_try, node.count - count) < rules.min_data_per_group:
                continue
            count_at_last_try = count
            if rules.extra_trees and size != drawn + 1:
                continue
            gain = children_gain(grad, hess, count, rules.l2 + rules.cat_l2, 0, node, rules)
            if gain > best:
                best, found.threshold = gain, size
                found.left_grad, found.left_hess, found.left_count = grad, hess, count
                for i in range(size):
                    chosen[i] = usable[kept[i]]
    return best
