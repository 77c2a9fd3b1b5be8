"""Adding a finished tree to the scores of binned rows."""

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.masks import add_to_mask, list_mask
from hornbeam.backends.cpu.node_rows import LISTED, NodeRows
from hornbeam.backends.cpu.partition import (
    SCRATCH_BYTES,
    divide,
    first_not_below,
    put_back,
    rule_of,
)
from hornbeam.backends.cpu.vectors import WORD
from hornbeam.backends.records import BinnedTree, record
from hornbeam.runtime.intrinsics import prefetch
from hornbeam.runtime.kernel import Array, inline, kernel

# Rows go down a tree this many words at a time, so that their numbers and scores stay in the cache.
_ROUTED_WORDS = 256
_SCORED_WORDS = 512
_SCORES_IN_LINE = 8

# A leaf that was expanded on a wrong guess has its rows in several unexpanded nodes.
LEAF_PART = record(node="i8", value="f8", next_row="i8")


@inline
def _route_rows(
    rows: Array,
    tree: BinnedTree,
    features: Array,
    columns: Columns,
    scratch: Array,
    segments: Array,
    scores: Array,
) -> None:
    """Add to `scores` the leaf values of the ascending `rows`, which are reordered."""
    flags, spare = scratch[:SCRATCH_BYTES].view(np.uint8), scratch[SCRATCH_BYTES:]
    for row in rows[: 0 if len(tree.branches) else len(rows)]:
        scores[row] += tree.leaf_values[0]
    segments[0, 0], segments[0, 1] = 0, len(rows)
    for number in range(len(tree.branches)):
        branch, start, stop = tree.branches[number], segments[number, 0], segments[number, 1]
        own, out = rows[start:stop], spare[: stop - start]
        rule = rule_of(branch, features)
        lefts = divide(own, columns, rule, tree.categories[number], flags[:SCRATCH_BYTES], out)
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


@kernel
def route(
    tree: BinnedTree,
    features: Array,
    columns: Columns,
    mask: Array,
    scores: Array,
    start: int,
    stop: int,
    scratch: Array,
    segments: Array,
) -> None:
    """Add the tree to the scores of the rows in the words start:stop of `mask`, or if it is empty
    of all rows there."""
    rows = scratch[: (len(scratch) - SCRATCH_BYTES) // 2]
    while start < stop:
        if len(mask):
            size, start = list_mask(mask, start, stop, rows)
        else:
            size = min(len(rows), min(WORD * stop, len(scores)) - WORD * start)
            for i in range(size):
                rows[i] = WORD * start + i
            start += len(rows) // WORD
        _route_rows(rows[:size], tree, features, columns, scratch[len(rows) :], segments, scores)


def route_scratch(tree: BinnedTree, words: int) -> tuple[Array, Array]:
    scratch = np.empty(2 * WORD * min(words, _ROUTED_WORDS) + SCRATCH_BYTES, np.uint32)
    return scratch, np.empty((len(tree.branches) + 1, 2), np.int64)


@kernel
def add_vectors(values: Array, leaves: Array, scores: Array, start: int, stop: int) -> None:
    """Add to each output's scores its own value of each row's leaf."""
    own_leaves = leaves[start:stop]
    for output in range(len(values)):
        own_values, own_scores = values[output], scores[output, start:stop]
        for i in range(len(own_leaves)):
            own_scores[i] += own_values[np.uint32(own_leaves[i])]


@inline
def _list_parts(nodes: Array, leaf_nodes: Array, leaf_values: Array, parts: Array) -> int:
    """List the unexpanded nodes at or below each leaf with that leaf's value; return how many."""
    size = len(leaf_nodes)
    for leaf in range(size):
        parts[leaf].node, parts[leaf].value = leaf_nodes[leaf], leaf_values[leaf]
    i = 0
    while i < size:
        left = nodes[parts[i].node].left
        if left < 0:
            i += 1
        else:
            parts[i].node, parts[size].node, parts[size].value = left, left + 1, parts[i].value
            size += 1
    return size


@kernel
def add_to_leaves(
    nodes: Array,
    leaf_nodes: Array,
    leaf_values: Array,
    rows: NodeRows,
    scores: Array,
    start: int,
    stop: int,
    scratch: Array,
) -> None:
    """Add each leaf's value to the scores of those of its rows that lie in the words start:stop.

    `scratch` has a LEAF_PART for each node.
    """
    parts = scratch[: _list_parts(nodes, leaf_nodes, leaf_values, scratch)]
    for part in parts:
        segment = rows.segments[part.node]
        end = segment.stop if segment.mask == LISTED else segment.start
        part.next_row = first_not_below(rows.numbers, segment.start, end, WORD * start)
    for first in range(start, stop, _SCORED_WORDS):
        last = min(first + _SCORED_WORDS, stop)
        for row in range(WORD * first, WORD * last, _SCORES_IN_LINE):
            prefetch(scores, row)
        for part in parts:
            segment, value, at = rows.segments[part.node], part.value, np.uint64(part.next_row)
            if segment.mask != LISTED:
                low, high = max(first, segment.first_word), min(last, segment.stop_word)
                add_to_mask(rows.words[segment.mask :], low, high, value, scores)
                continue
            end, limit = np.uint64(segment.stop), WORD * last
            while at < end and rows.numbers[at] < limit:
                scores[rows.numbers[at]] += value
                at += np.uint64(1)
            part.next_row = at
