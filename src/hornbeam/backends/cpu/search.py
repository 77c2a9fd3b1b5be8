"""The best split of a node over some features. Ties go to the lowest feature."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.search_categorical import search_categorical
from hornbeam.backends.cpu.search_numeric import search_numeric
from hornbeam.backends.records import SPLIT, TreeTables
from hornbeam.runtime.intrinsics import lock, unlock
from hornbeam.runtime.kernel import Array, subkernel


class SearchScratch(NamedTuple):
    """Each array has a row per thread."""

    floats: Array
    lists: Array
    found: Array

    @staticmethod
    def allocate(threads: int, most_bins: int) -> "SearchScratch":
        # Spare elements keep the threads' rows off each other's cache lines.
        return SearchScratch(
            np.empty((threads, most_bins + 16)),
            np.empty((threads, 3, most_bins + 16), np.uint32),
            np.empty((threads, 4), SPLIT),
        )


@subkernel
def search_feature(
    histogram: Array,
    index: int,
    cost: float,
    number: int,
    tables: TreeTables,
    locks: Array,
    scratch: SearchScratch,
    thread: int,
) -> None:
    """Make feature `index` the split of node `number`, if it beats the one there."""
    rules, feature, node = tables.rules[0], tables.features[index], tables.nodes[number]
    floats, lists, found = scratch.floats[thread], scratch.lists[thread], scratch.found[thread, 0]
    if feature.categorical:
        children = search_categorical(histogram, index, feature, node, rules, floats, lists, found)
    else:
        children = search_numeric(histogram, index, feature, node, rules, floats, found)
    if not children > node.gain_floor:
        return
    gain = (children - node.gain_floor) * feature.factor
    if feature.monotone:
        gain *= node.monotone_factor
    gain -= cost
    split = tables.splits[number]
    # The gain on record only rises, so reading it without the lock can let no winner slip.
    if not (gain > 0 and gain >= split.gain):
        return
    lock(locks, number)
    if gain > split.gain or (gain == split.gain and index < split.feature):
        split.gain, split.feature = gain, index
        split.threshold, split.missing_left = found.threshold, found.missing_left
        split.left_grad, split.left_hess = found.left_grad, found.left_hess
        split.left_count = found.left_count
        if feature.categorical:
            split.threshold = 0
            words = tables.categories[number]
            for i in range(len(words)):
                words[i] = 0
            for chosen in lists[0][: found.threshold]:
                words[chosen >> 5] |= 1 << (chosen & 31)
    unlock(locks, number)
