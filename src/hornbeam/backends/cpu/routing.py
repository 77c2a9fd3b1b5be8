"""Sending binned rows down a finished tree, and adding their leaves' values to their scores."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.masks import list_mask
from hornbeam.backends.cpu.partition import (
    SCRATCH_BYTES,
    divide,
    put_back,
    rule_of,
)
from hornbeam.backends.cpu.vectors import WORD
from hornbeam.backends.records import BRANCH, BinnedTree
from hornbeam.runtime.kernel import Array, inline
from hornbeam.runtime.team import Part, sharing, span_of, team_kernel, threads_for

# Rows go down a tree this many words at a time, so that their numbers and scores stay in the cache.
_ROUTED_WORDS = 256
_ROWS_PER_THREAD = 2048
EVERY_WORD = np.empty(0, np.uint64)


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


@team_kernel
def _route(
    part: Part,
    features: Array,
    columns: Columns,
    scratch_by_thread: Array,
    tree: BinnedTree,
    mask: Array,
    scores: Array,
    segments_by_thread: Array,
) -> None:
    start, stop = span_of(part, -(-len(scores) // WORD))
    scratch, segments = scratch_by_thread[part.thread], segments_by_thread[part.thread]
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


class Router:
    """Adds trees to the scores of one set of rows."""

    def __init__(self, features: Array, columns: Columns, num_rows: int, threads: int) -> None:
        self._leading = features, columns
        self._threads = threads_for(num_rows, _ROWS_PER_THREAD, threads)

    @cached_property
    def _route(self) -> Callable[..., None]:
        scratch = np.empty((self._threads, 2 * WORD * _ROUTED_WORDS + SCRATCH_BYTES), np.uint32)
        tree = BinnedTree(np.empty(0, BRANCH), np.empty((0, 0), np.uint32), np.empty(1))
        examples = tree, EVERY_WORD, np.empty(0), np.empty((0, 0, 2), np.int64)
        return sharing(_route, (*self._leading, scratch), examples)

    def add(self, tree: BinnedTree, mask: Array, scores: Array) -> None:
        """To the rows of `mask`, or to all if that is EVERY_WORD."""
        if len(tree.branches) == 0 and len(mask) == 0:
            scores += tree.leaf_values[0]
            return
        tree = BinnedTree(
            np.ascontiguousarray(tree.branches, BRANCH),
            np.ascontiguousarray(tree.categories, np.uint32),
            np.ascontiguousarray(tree.leaf_values, np.float64),
        )
        segments = np.empty((self._threads, len(tree.branches) + 1, 2), np.int64)
        self._route(self._threads, self._threads, tree, mask, scores, segments)
