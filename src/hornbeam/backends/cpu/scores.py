"""Adding a finished tree to the scores of rows whose leaves are known."""

import numpy as np

from hornbeam.backends.cpu.masks import add_to_mask
from hornbeam.backends.cpu.node_rows import LISTED, NodeRows
from hornbeam.backends.cpu.partition import (
    first_not_below,
)
from hornbeam.backends.cpu.vectors import WORD
from hornbeam.backends.records import record
from hornbeam.runtime.intrinsics import prefetch
from hornbeam.runtime.kernel import Array, inline
from hornbeam.runtime.team import Part, span_of, team_kernel

_SCORED_WORDS = 512
_SCORES_IN_LINE = 8

# A leaf that was expanded on a wrong guess has its rows in several unexpanded nodes.
FRAGMENT = record(node="i8", value="f8", next_row="i8")


@team_kernel
def add_vectors(part: Part, values: Array, leaves: Array, scores: Array) -> None:
    """Add to each output's scores its own value of each row's leaf."""
    start, stop = span_of(part, len(leaves))
    own_leaves = leaves[start:stop]
    for output in range(len(values)):
        own_values, own_scores = values[output], scores[output, start:stop]
        for i in range(len(own_leaves)):
            own_scores[i] += own_values[np.uint32(own_leaves[i])]


@inline
def _list_fragments(nodes: Array, leaf_nodes: Array, leaf_values: Array, fragments: Array) -> int:
    """List the unexpanded nodes at or below each leaf with that leaf's value; return how many."""
    size = len(leaf_nodes)
    for leaf in range(size):
        fragments[leaf].node, fragments[leaf].value = leaf_nodes[leaf], leaf_values[leaf]
    i = 0
    while i < size:
        left = nodes[fragments[i].node].left
        if left < 0:
            i += 1
        else:
            fragments[i].node, fragments[size].node, fragments[size].value = (
                left,
                left + 1,
                fragments[i].value,
            )
            size += 1
    return size


@team_kernel
def add_to_leaves(
    part: Part,
    nodes: Array,
    rows: NodeRows,
    scratch: Array,
    leaf_nodes: Array,
    leaf_values: Array,
    scores: Array,
) -> None:
    """Add each leaf's value to its rows' scores. `scratch` is FRAGMENT (threads, nodes)."""
    (start, stop), fragments = span_of(part, rows.mask_words), scratch[part.thread]
    fragments = fragments[: _list_fragments(nodes, leaf_nodes, leaf_values, fragments)]
    for fragment in fragments:
        segment = rows.segments[fragment.node]
        end = segment.stop if segment.mask == LISTED else segment.start
        fragment.next_row = first_not_below(rows.numbers, segment.start, end, WORD * start)
    for first in range(start, stop, _SCORED_WORDS):
        last = min(first + _SCORED_WORDS, stop)
        for row in range(WORD * first, WORD * last, _SCORES_IN_LINE):
            prefetch(scores, row)
        for fragment in fragments:
            segment, value, at = (
                rows.segments[fragment.node],
                fragment.value,
                np.uint64(fragment.next_row),
            )
            if segment.mask != LISTED:
                low, high = max(first, segment.first_word), min(last, segment.stop_word)
                add_to_mask(rows.words[segment.mask :], low, high, value, scores)
                continue
            end, limit = np.uint64(segment.stop), WORD * last
            while at < end and rows.numbers[at] < limit:
                scores[rows.numbers[at]] += value
                at += np.uint64(1)
            fragment.next_row = at
