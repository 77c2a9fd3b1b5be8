"""Rows listed leaf by leaf, so that each leaf's work runs over its own rows alone."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from hornbeam.backends.records import LeafRows
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_tasks

# Listing fewer rows than this is over before another thread has woken.
_LISTED_BY_A_THREAD = 1 << 16

# Each row's leaf, with -1 for none; or the same, listed.
RowsOfLeaves: TypeAlias = Array | LeafRows


@kernel
def _count_rows(leaf_of_row: Array, counts: Array) -> None:
    for leaf in leaf_of_row:
        counts[np.uint32(leaf + 1)] += 1


@kernel
def _place_pieces(counts: Array, starts: Array) -> None:
    """Turn each piece's count of a leaf into where its rows go. Leaf -1 comes first."""
    place = 0
    for slot in range(len(starts)):
        for piece in range(len(counts)):
            counts[piece, slot], place = place, place + counts[piece, slot]
        starts[slot] = place


@kernel
def _list_rows(leaf_of_row: Array, first_row: int, places: Array, rows: Array) -> None:
    for i in range(len(leaf_of_row)):
        slot = np.uint32(leaf_of_row[i] + 1)
        rows[np.uint64(places[slot])] = first_row + i
        places[slot] += 1


def count_rows(rows: RowsOfLeaves) -> int:
    """How many are in some leaf."""
    return int(rows.starts[-1] if isinstance(rows, LeafRows) else np.count_nonzero(rows >= 0))


def list_by_leaf(leaf_of_row: RowsOfLeaves, num_leaves: int, threads: int) -> LeafRows:
    """A counting sort, unless the rows are listed already."""
    if isinstance(leaf_of_row, LeafRows):
        return leaf_of_row
    leaf_of_row, size = np.ascontiguousarray(leaf_of_row, np.int32), len(leaf_of_row)
    pieces = max(1, min(threads, size // _LISTED_BY_A_THREAD))
    cuts = [size * piece // pieces for piece in range(pieces + 1)]
    leaves = [leaf_of_row[start:stop] for start, stop in pairwise(cuts)]
    # The padding keeps the threads' counters on cache lines of their own.
    counts = np.zeros((pieces, num_leaves + 17), np.int64)
    listed = LeafRows(np.empty(size, np.uint32), np.empty(num_leaves + 1, np.int64))
    run_tasks(lambda i: _count_rows(leaves[i], counts[i]), pieces, threads)
    _place_pieces(counts, listed.starts)
    run_tasks(lambda i: _list_rows(leaves[i], cuts[i], counts[i], listed.rows), pieces, threads)
    return listed


def leaf_of_each(rows: RowsOfLeaves, num_rows: int) -> Array:
    if not isinstance(rows, LeafRows):
        return np.ascontiguousarray(rows, np.int32)
    leaf_of_row, counts = np.full(num_rows, -1, np.int32), np.diff(rows.starts)
    leaf_of_row[rows.rows[rows.starts[0] : rows.starts[-1]]] = np.arange(len(counts)).repeat(counts)
    return leaf_of_row


def run_leaves(
    task: Callable[[int, int], object], starts: Array, leaves: range, threads: int, grain: int
) -> None:
    """Call `task(first, stop)` over `leaves`, in pieces of about equal rows, `grain` or more."""
    first, last = starts.item(leaves.start), starts.item(leaves.stop)
    pieces = min((last - first) // grain, 3 * threads)
    if threads == 1 or pieces < 2:
        task(leaves.start, leaves.stop)
        return
    inner = starts.searchsorted([first + (last - first) * i // pieces for i in range(1, pieces)])
    cuts = sorted({leaves.start, *inner.tolist(), leaves.stop})
    run_tasks(lambda i: task(cuts[i], cuts[i + 1]), len(cuts) - 1, threads)
