"""Adding a finished tree to the scores of binned rows."""

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.masks import add_to_mask
from hornbeam.backends.cpu.node_rows import LISTED, NodeRows
from hornbeam.backends.cpu.partition import (
    SCRATCH_BYTES,
    divide,
    first_not_below,
    put_back,
    rule_of,
)
from hornbeam.backends.cpu.vectors import WORD
from hornbeam.backends.records import BinnedTree
from hornbeam.runtime.intrinsics import prefetch
from hornbeam.runtime.kernel import Array, kernel

# Rows go down a tree this many at a time, so that their numbers and scores stay in the cache.
_ROUTED_ROWS = 16384
_SCORED_WORDS = 512
_SCORES_IN_LINE = 8


@kernel
def route(
    rows: Array,
    tree: BinnedTree,
    features: Array,
    columns: Columns,
    flags: Array,
    spare: Array,
    segments: Array,
    scores: Array,
) -> None:
    """Add to `scores` the leaf values of the ascending `rows`, which are reordered."""
    for first in range(0, len(rows), len(spare)):
        segments[0, 0], segments[0, 1] = first, min(first + len(spare), len(rows))
        for number in range(len(tree.branches)):
            branch, start, stop = tree.branches[number], segments[number, 0], segments[number, 1]
            own, out = rows[start:stop], spare[: stop - start]
            rule = rule_of(branch, features)
            lefts = divide(own, columns, rule, tree.categories[number], flags, out)
            put_back(out, lefts, own, own[lefts:])
            for child, a, b in (
                (branch.left, start, start + lefts),
                (branch.right, start + lefts, stop),
            ):
                if child >= 0:
                    segments[child, 0], segments[child, 1] = a, b
                else:
                    value = tree.leaf_values[~child]
                    for row in rows[a:b]:
                        scores[row] += value


def route_scratch(tree: BinnedTree) -> tuple[Array, Array, Array]:
    flags, spare = np.empty(SCRATCH_BYTES, np.uint8), np.empty(_ROUTED_ROWS, np.uint32)
    return flags, spare, np.empty((len(tree.branches), 2), np.int64)


@kernel
def add_vectors(values: Array, leaves: Array, scores: Array, start: int, stop: int) -> None:
    """Add to each output's scores its own value of each row's leaf."""
    own_leaves = leaves[start:stop]
    for output in range(len(values)):
        own_values, own_scores = values[output], scores[output, start:stop]
        for i in range(len(own_leaves)):
            own_scores[i] += own_values[np.uint32(own_leaves[i])]


@kernel
def list_unexpanded(
    nodes: Array, leaf_nodes: Array, leaf_values: Array, unexpanded: Array, values: Array
) -> int:
    """List the unexpanded nodes at or below each leaf with that leaf's value; return how many.

    A leaf that was expanded on a wrong guess has its rows in several such nodes.
    """
    size = len(leaf_nodes)
    for leaf in range(size):
        unexpanded[leaf], values[leaf] = leaf_nodes[leaf], leaf_values[leaf]
    i = 0
    while i < size:
        left = nodes[unexpanded[i]].left
        if left < 0:
            i += 1
        else:
            unexpanded[i], unexpanded[size], values[size] = left, left + 1, values[i]
            size += 1
    return size


@kernel
def add_to_nodes(
    unexpanded: Array,
    values: Array,
    rows: NodeRows,
    start: int,
    stop: int,
    places: Array,
    scores: Array,
) -> None:
    """Add each node's value to the scores of those of its rows that lie in the words start:stop.

    `places` is scratch, an int64 for each node.
    """
    for i in range(len(unexpanded)):
        segment = rows.segments[unexpanded[i]]
        end = segment.stop if segment.mask == LISTED else segment.start
        places[i] = first_not_below(rows.numbers, segment.start, end, WORD * start)
    for first in range(start, stop, _SCORED_WORDS):
        last = min(first + _SCORED_WORDS, stop)
        for row in range(WORD * first, WORD * last, _SCORES_IN_LINE):
            prefetch(scores, row)
        for i in range(len(unexpanded)):
            segment, value, at = rows.segments[unexpanded[i]], values[i], np.uint64(places[i])
            if segment.mask != LISTED:
                low, high = max(first, segment.first_word), min(last, segment.stop_word)
                add_to_mask(rows.words[segment.mask :], low, high, value, scores)
                continue
            end, limit = np.uint64(segment.stop), WORD * last
            while at < end and rows.numbers[at] < limit:
                scores[rows.numbers[at]] += value
                at += np.uint64(1)
            places[i] = at
