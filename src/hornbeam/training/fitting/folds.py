"""Which rows are held out of which training.

A fold number for each row follows from its label, its key and the seed alone, so it is the same
however the rows are shared among ranks. Every function is collective.
"""

import numpy as np

from hornbeam.comm import SUM, Communicator
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array

NEVER_HELD = -1
# Above this many rows, chance spreads the labels evenly enough, and no rank need see them all.
_MOST_STRATIFIED = 200_000


def stratified_folds(
    label: Array, keys: Array, are_classes: bool, count: int, seed: int, comm: Communicator
) -> Array:
    """Deal rows out in the order of their labels. The only row of a class is never held out."""
    draws = uniforms(stream(seed, "folds"), keys)
    if comm.allreduce(np.int64(len(keys)), SUM) > _MOST_STRATIFIED:
        return (draws * count).astype(np.int32)
    by_rank = comm.allgather(label)
    labels, draws = np.concatenate(by_rank), np.concatenate(comm.allgather(draws))
    order, folds = np.lexsort((draws, labels)), np.empty(len(labels), np.int32)
    # Each run of `count` neighbours is dealt in an order of its own.
    runs = np.arange(len(labels)) // count
    folds[order[np.lexsort((draws[order], runs))]] = np.arange(len(labels)) % count
    if are_classes:
        folds[order] = np.arange(len(labels)) % count
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        folds[sizes[classes] == 1] = NEVER_HELD
    return folds[sum(map(len, by_rank[: comm.rank])) :][: len(label)]


def grouped_folds(groups: Array, count: int, seed: int, comm: Communicator) -> Array:
    """Keep each group whole. The largest are dealt out first, so that folds are alike in size."""
    own, places, own_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    every, shared = np.unique(np.concatenate(comm.allgather(own)), return_inverse=True)
    sizes = np.bincount(shared, np.concatenate(comm.allgather(own_sizes)), len(every))
    order = np.lexsort((uniforms(stream(seed, "folds"), every), -sizes))
    turns, folds = np.arange(len(every)) % (2 * count), np.empty(len(every), np.int32)
    folds[order] = np.minimum(turns, 2 * count - 1 - turns)
    return folds[every.searchsorted(own)][places]


def latest_rows(times: Array, share: float, comm: Communicator) -> Array:
    """Fold 0 for about that share of the rows, the last in time. One instant is never parted."""
    every = np.sort(np.concatenate(comm.allgather(times[~np.isnan(times)])))
    if not len(every):
        return np.full(len(times), NEVER_HELD, np.int32)
    first = every[int(len(every) * (1 - share))]
    takes_most = every.searchsorted(first) < len(every) / 2 and first < every[-1]
    is_late = times > first if first == every[0] or takes_most else times >= first
    return np.where(is_late, 0, NEVER_HELD).astype(np.int32)
