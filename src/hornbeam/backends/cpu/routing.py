"""Sending binned rows down a finished tree, and adding their leaves' values to their scores.

As masks, all rows meet every branch, but 64 at a time. As lists, each row meets only those of its
path, which is quicker for large trees or few rows.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.masks import DIVIDE_SCRATCH, flag_left, list_mask
from hornbeam.backends.cpu.partition import (
    SCRATCH_BYTES,
    divide,
    put_back,
    rule_of,
)
from hornbeam.backends.cpu.vectors import WORD, add_to_bytes
from hornbeam.backends.records import BRANCH, BinnedTree
from hornbeam.runtime.intrinsics import lowest_bit
from hornbeam.runtime.kernel import Array, Scalar, inline
from hornbeam.runtime.team import Loan, Part, lend, sharing, span_of, team_kernel, threads_for

# Rows go down a tree this many words at a time, so that their numbers and scores stay in the cache.
_ROUTED_WORDS = 256
_ROWS_PER_THREAD = 2048
# Masks find each row's leaf as a byte, in which 0 stands for a row that is left alone.
_LABEL_BITS, _MOST_MASKED_LEAVES = 8, 255
_MASKED_WORDS = 128
# The time for a row of the table as masks, and for a routed row as lists, in that of one branch.
_MASKED_ROW, _LISTED_ROW = 64, 600
EVERY_WORD = np.empty(0, np.uint64)
# The types of the kernels' last arguments.
_EXAMPLES = (
    BinnedTree(np.empty(0, BRANCH), np.empty((0, 0), np.uint32), np.empty(1)),
    EVERY_WORD,
    np.empty(0),
)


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
def _route_lists(
    part: Part,
    features: Array,
    columns: Columns,
    scratch_by_thread: Array,
    segments_by_thread: Array,
    tree: BinnedTree,
    mask: Array,
    scores: Array,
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


@inline
def _pass_on(own: Array, flags: Array, flip: Scalar, out: Array, adding: bool) -> None:
    for i in range(len(own)):
        out[i] = (own[i] & (flags[i] ^ flip)) | (out[i] if adding else np.uint64(0))


@inline
def _find_labels(
    tree: BinnedTree,
    features: Array,
    columns: Columns,
    words: tuple[int, int],
    masks: Array,
    scratch: Array,
) -> None:
    """`masks` has a row for each bit of the labels, all zero, and then one for each branch."""
    (first, count), flags = words, scratch.view(np.uint64)
    for number in range(len(tree.branches)):
        branch, own = tree.branches[number], masks[_LABEL_BITS + number, :count]
        rule = rule_of(branch, features)
        flag_left(own, first, columns, rule, tree.categories[number], scratch)
        for child, flip in ((branch.left, np.uint64(0)), (branch.right, ~np.uint64(0))):
            if child >= 0:
                _pass_on(own, flags, flip, masks[_LABEL_BITS + child], False)
            label = -child if child < 0 else 0
            while label:
                _pass_on(own, flags, flip, masks[lowest_bit(label)], True)
                label &= label - 1


@team_kernel
def _route_masks(
    part: Part,
    features: Array,
    columns: Columns,
    scratch_by_thread: Array,
    masks_by_thread: Array,
    tree: BinnedTree,
    mask: Array,
    scores: Array,
) -> None:
    start, stop = span_of(part, -(-len(scores) // WORD))
    scratch, masks = scratch_by_thread[part.thread], masks_by_thread[part.thread]
    labels, values = scratch.view(np.uint8), scratch[DIVIDE_SCRATCH:].view(np.float64)
    values[0] = -0.0  # which changes no number, not even 0.0 or -0.0
    for leaf in range(len(tree.branches) + 1):
        values[leaf + 1] = tree.leaf_values[leaf]
    for first in range(start, stop, _MASKED_WORDS):
        count = min(_MASKED_WORDS, stop - first)
        own_scores = scores[WORD * first : WORD * (first + count)]
        for i in range(count):
            masks[_LABEL_BITS, i] = mask[first + i] if len(mask) else ~np.uint64(0)
            for bit in range(_LABEL_BITS):
                masks[bit, i] = 0
        masks[_LABEL_BITS, count - 1] &= ~np.uint64(0) >> np.uint64(-len(own_scores) % WORD)
        _find_labels(tree, features, columns, (first, count), masks, scratch)
        for i in range(WORD * count):
            labels[i] = 0
        for i in range(count):
            for bit in range(_LABEL_BITS):
                add_to_bytes(masks[bit, i], 1 << bit, labels, WORD * i)
        for i in range(len(own_scores)):
            own_scores[i] += values[labels[i]]


def _masks_are_quicker(leaves: int, fraction: float) -> bool:
    return 1 < leaves <= min(_MOST_MASKED_LEAVES, _LISTED_ROW * fraction - _MASKED_ROW)


class Router:
    """Adds trees to the scores of one set of rows."""

    def __init__(self, features: Array, columns: Columns, num_rows: int, threads: int) -> None:
        self._leading = features, columns
        self._list_threads = threads_for(num_rows, _ROWS_PER_THREAD, threads)
        self._mask_threads = threads_for(num_rows, 4 * _ROWS_PER_THREAD, threads)

    @cached_property
    def _for_lists(self) -> tuple[object, ...]:
        size = 2 * WORD * _ROUTED_WORDS + SCRATCH_BYTES
        return *self._leading, np.empty((self._list_threads, size), np.uint32)

    @cached_property
    def _for_masks(self) -> tuple[object, ...]:
        scratch = np.empty((self._mask_threads, DIVIDE_SCRATCH + (2 << _LABEL_BITS)), np.uint32)
        shape = self._mask_threads, _LABEL_BITS + _MOST_MASKED_LEAVES, _MASKED_WORDS
        return *self._leading, scratch, np.empty(shape, np.uint64)

    def _segments(self, leaves: int) -> Array:
        return np.empty((self._list_threads, leaves, 2), np.int64)

    @cached_property
    def _by_lists(self) -> Callable[..., None]:
        return sharing(_route_lists, self._for_lists, (self._segments(0), *_EXAMPLES))

    @cached_property
    def _by_masks(self) -> Callable[..., None]:
        return sharing(_route_masks, self._for_masks, _EXAMPLES)

    def lend(self, most_leaves: int, fraction: float) -> Loan:
        """`add` for a kernel to give a tree that has a split, a mask and the scores."""
        if _masks_are_quicker(most_leaves, fraction):
            return lend(_route_masks, self._mask_threads, self._for_masks, _EXAMPLES)
        leading = *self._for_lists, self._segments(most_leaves)
        return lend(_route_lists, self._list_threads, leading, _EXAMPLES)

    def add(self, tree: BinnedTree, mask: Array, scores: Array, fraction: float = 1.0) -> None:
        """To the rows of `mask`, which are this `fraction` of all; or to all with EVERY_WORD."""
        leaves = len(tree.branches) + 1
        if leaves == 1 and len(mask) == 0:
            scores += tree.leaf_values[0]
            return
        tree = BinnedTree(
            np.ascontiguousarray(tree.branches, BRANCH),
            np.ascontiguousarray(tree.categories, np.uint32),
            np.ascontiguousarray(tree.leaf_values, np.float64),
        )
        if _masks_are_quicker(leaves, fraction):
            self._by_masks(self._mask_threads, self._mask_threads, tree, mask, scores)
        else:
            threads = self._list_threads
            self._by_lists(threads, threads, self._segments(leaves), tree, mask, scores)
