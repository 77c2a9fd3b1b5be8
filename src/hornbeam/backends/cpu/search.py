"""The best split of a node over some features. Ties go to the lowest feature."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.cumulative import TWO_VALUED
from hornbeam.backends.cpu.packing import Histogram, count_at, read_sums
from hornbeam.backends.cpu.search_categorical import search_categorical
from hornbeam.backends.cpu.search_numeric import MARGIN, bound_scale, search_numeric
from hornbeam.backends.gain import children_gain
from hornbeam.backends.records import SPLIT, TreeTables
from hornbeam.runtime.intrinsics import lock, unlock
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# A smaller factor could take a gain below the normal floats, where rounding is coarse.
_LEAST_FACTOR = 1e-30
_NO_FEATURE = 2**31 - 1


class SearchScratch(NamedTuple):
    """Each array has a row per thread."""

    floats: Array
    lists: Array
    found: Array

    @staticmethod
    def allocate(threads: int, most_bins: int) -> "SearchScratch":
        # Spare elements keep the threads' rows off each other's cache lines.
        return SearchScratch(
            np.empty((threads, 2 * most_bins + 16)),
            np.empty((threads, 4, most_bins + 16), np.uint32),
            np.empty((threads, 5), SPLIT),
        )


@inline
def _beats(found: Record, best: Record) -> bool:
    return bool(
        found.gain > best.gain or (found.gain == best.gain and found.feature < best.feature)
    )


@inline
def _offer(found: Record, chosen: Array, number: int, tables: TreeTables, locks: Array) -> None:
    """Make `found` the split of node `number`, if it beats the one there."""
    lock(locks, number)
    split = tables.splits[number]
    if _beats(found, split):
        tables.splits[number] = found
        if tables.features[found.feature].categorical:
            split.threshold = 0
            for word in range(tables.categories.shape[1]):
                tables.categories[number, word] = 0
            for i in range(found.threshold):
                tables.categories[number, chosen[i] >> 5] |= 1 << (chosen[i] & 31)
    unlock(locks, number)


@inline
def _is_plain(histogram: Histogram, feature: Record, node: Record) -> bool:
    """Whether the feature is numeric, and none of the node's rows lacks it."""
    known = count_at(histogram, feature.offset + feature.num_bins - 2)
    return not feature.categorical and known == node.count


@inline
def _bin_count(histogram: Histogram, feature: Record, number: int) -> int:
    before = count_at(histogram, feature.offset + number - 1) if number else 0
    return count_at(histogram, feature.offset + number) - before  # type: ignore[no-any-return]


@inline
def _net_gain(children: float, feature: Record, node: Record) -> float:
    gain: float = (children - node.gain_floor) * feature.factor
    return gain * node.monotone_factor if feature.monotone else gain


@inline
def _least_useful(best: float, cost: float, feature: Record, node: Record) -> float:
    """A little less than the children must gain for a split to reach the `best` net gain."""
    factor = feature.factor * node.monotone_factor if feature.monotone else feature.factor
    above_floor = (best + cost) / factor if factor > _LEAST_FACTOR else 0.0
    least: float = node.gain_floor + above_floor - MARGIN * (abs(node.gain_floor) + above_floor)
    return least


@subkernel
def search_block(
    histogram: Histogram,
    members: Array,
    wanted: tuple[int, int],
    costs: Array,
    number: int,
    tables: TreeTables,
    locks: Array,
    scratch: SearchScratch,
    thread: int,
) -> None:
    """Search node `number` on the `wanted` range of features among `members`."""
    rules, node = tables.rules[0], tables.nodes[number]
    floats, lists = scratch.floats[thread], scratch.lists[thread]
    # Other threads write the node's split, so this one keeps its own best until the end. The gain
    # on record only rises, so reading it without the lock lets no winner slip.
    found, best, best_categories = scratch.found[thread, 0], scratch.found[thread, 1], lists[3]
    best.gain, best.feature = tables.splits[number].gain, _NO_FEATURE
    scale = bound_scale(rules)
    for member in members:
        index = member.feature
        feature = tables.features[np.uint64(index)]
        cost = costs[np.uint64(index)] if len(costs) else 0.0
        if not (feature.active and wanted[0] <= index < wanted[1] and cost < np.inf):
            continue
        # Most sparse features can be passed over for less than a search takes to set up.
        if feature.num_bins == TWO_VALUED and _is_plain(histogram, feature, node):
            left = read_sums(histogram, feature.offset, 0)
            only = children_gain(left[0], left[1], left[2], rules.l2, feature.monotone, node, rules)
            if _net_gain(only, feature, node) - cost < best.gain:
                continue
        elif node.count - _bin_count(histogram, feature, feature.zero_bin) < rules.min_count:
            continue
        least = _least_useful(best.gain, cost, feature, node)
        if feature.categorical:
            in_units = least * scale.per_gain
            children = search_categorical(
                histogram, feature, node, rules, in_units, floats, lists, found
            )
        else:
            children = search_numeric(histogram, feature, node, rules, scale, least, found)
        found.gain, found.feature = _net_gain(children, feature, node) - cost, index
        if children > node.gain_floor and found.gain > 0 and _beats(found, best):
            scratch.found[thread, 1] = found
            for i in range(found.threshold if feature.categorical else 0):
                best_categories[i] = lists[0, i]
    if best.feature != _NO_FEATURE:
        _offer(best, best_categories, number, tables, locks)
