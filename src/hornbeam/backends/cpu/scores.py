"""Adding a finished tree to the scores of rows whose leaves are known."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.masks import add_to_mask
from hornbeam.backends.cpu.node_rows import LISTED, NodeRows
from hornbeam.backends.cpu.partition import (
    first_not_below,
)
from hornbeam.backends.cpu.vectors import WORD
from hornbeam.backends.records import record
from hornbeam.runtime.intrinsics import prefetch
from hornbeam.runtime.kernel import Array, inline, kernel
from hornbeam.runtime.team import Part, run_job, span_of, team_kernel

_SCORED_WORDS = 512
_SCORES_IN_LINE = 8

# A leaf that was expanded on a wrong guess has its rows in several unexpanded nodes.
FRAGMENT = record(node="i8", value="f8")


class Leaves(NamedTuple):
    """The tree that is being added."""

    fragments: Array  # FRAGMENT, with room for all nodes
    next_rows: Array  # int64 (threads, nodes): how far a thread has come in each fragment's list
    sizes: Array  # int64: the output, and the number of fragments

    @staticmethod
    def allocate(nodes: int, threads: int) -> "Leaves":
        next_rows = np.empty((threads, nodes), np.int64)
        return Leaves(np.empty(nodes, FRAGMENT), next_rows, np.empty(2, np.int64))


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
def add_to_leaves(part: Part, rows: NodeRows, leaves: Leaves, all_scores: Array) -> None:
    """Add each fragment's value to its rows' scores."""
    (start, stop), next_rows = span_of(part, rows.mask_words), leaves.next_rows[part.thread]
    scores, fragments = all_scores[leaves.sizes[0]], leaves.fragments[: leaves.sizes[1]]
    for i in range(len(fragments)):
        segment = rows.segments[fragments[i].node]
        end = segment.stop if segment.mask == LISTED and start else segment.start
        next_rows[i] = first_not_below(rows.numbers, segment.start, end, WORD * start)
    for first in range(start, stop, _SCORED_WORDS):
        last = min(first + _SCORED_WORDS, stop)
        for row in range(WORD * first, WORD * last, _SCORES_IN_LINE):
            prefetch(scores, row)
        for i in range(len(fragments)):
            segment, value = rows.segments[fragments[i].node], fragments[i].value
            if segment.mask != LISTED:
                low, high = max(first, segment.first_word), min(last, segment.stop_word)
                add_to_mask(rows.words[segment.mask :], low, high, value, scores)
                continue
            at, end, limit = np.uint64(next_rows[i]), np.uint64(segment.stop), WORD * last
            while at < end and rows.numbers[at] < limit:
                scores[rows.numbers[at]] += value
                at += np.uint64(1)
            next_rows[i] = at


@kernel
def add_grown_tree(
    team: Array,
    job: Array,
    nodes: Array,
    leaves: Leaves,
    output: int,
    leaf_nodes: Array,
    leaf_values: Array,
) -> None:
    """`job` is an `add_to_leaves` with the same `leaves`."""
    leaves.sizes[0] = output
    leaves.sizes[1] = _list_fragments(nodes, leaf_nodes, leaf_values, leaves.fragments)
    threads = len(leaves.next_rows)
    run_job(team, job, threads, (0, threads, threads))
