"""Exact order statistics over all ranks, by radix selection.

Each pass counts a leaf's candidates into buckets between the lowest and the highest of them, and
keeps the bucket that holds the answer. Only the counts travel between ranks.
"""

from dataclasses import dataclass

import numpy as np

from hornbeam.boosting.statistics.leaf_sums import leaf_sums
from hornbeam.boosting.statistics.weight_units import (
    TIE,
    Found,
    needed_units,
    unit_scales,
    weight_units,
)
from hornbeam.comm import MAX, MIN, SUM, Communicator
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.pool import run_ranges, run_tasks

_MAGNITUDE = (1 << 63) - 1


@inline
def order_key(value: Scalar) -> Scalar:
    """An int64 that sorts as `value` does. Both zeros have the same key."""
    bits = float_bits(value + 0.0)
    return bits ^ ((bits >> 63) & _MAGNITUDE)


@kernel
def _list_candidates(
    values: Array,
    weight: Array | None,
    leaf_of_row: Array,
    scales: Array,
    keys: Array,
    units: Array,
    leaves: Array,
    totals: Array,
) -> int:
    count = np.uint64(0)
    for i in range(len(values)):
        leaf = np.uint64(max(leaf_of_row[i], 0))
        share: Scalar = 1 if leaf_of_row[i] >= 0 else 0
        if weight is not None:
            share = weight_units(weight[i], scales[leaf]) if share else 0
        keys[count], units[count], leaves[count] = order_key(values[i]), share, leaf
        totals[leaf] += share
        count += np.uint64(share > 0)
    return int(np.int64(count))


@kernel
def _find_bounds(keys: Array, leaves: Array, count: int, bounds: Array) -> None:
    for i in range(count):
        leaf = leaves[i]
        bounds[0, leaf] = max(bounds[0, leaf], ~keys[i])
        bounds[1, leaf] = max(bounds[1, leaf], keys[i])


@kernel
def _count_buckets(
    keys: Array,
    units: Array,
    leaves: Array,
    count: int,
    low: Array,
    dropped_bits: Array,
    counts: Array,
) -> None:
    for i in range(count):
        leaf = leaves[i]
        counts[leaf, np.uint64(keys[i] - low[leaf]) >> dropped_bits[leaf]] += units[i]


@kernel
def _choose_buckets(counts: Array, needed: Array, below: Array, within: Array, out: Array) -> None:
    for leaf in range(len(counts)):
        for bucket in range(counts.shape[1]):
            out[leaf], within[leaf] = bucket, counts[leaf, bucket]
            if below[leaf] + within[leaf] >= needed[leaf]:
                break
            below[leaf] += within[leaf]


@kernel
def _keep_bucket(
    keys: Array,
    units: Array,
    leaves: Array,
    count: int,
    low: Array,
    dropped_bits: Array,
    chosen: Array,
) -> int:
    kept = np.uint64(0)
    for i in range(count):
        key, leaf = keys[i], leaves[i]
        keys[kept], units[kept], leaves[kept] = key, units[i], leaf
        kept += np.uint64(np.uint64(key - low[leaf]) >> dropped_bits[leaf] == chosen[leaf])
    return int(np.int64(kept))


@kernel
def _find_next(
    values: Array, weight: Array | None, leaf_of_row: Array, floor: Array, out: Array
) -> None:
    for i in range(len(values)):
        leaf = np.uint64(max(leaf_of_row[i], 0))
        counts = (leaf_of_row[i] >= 0) & (values[i] > floor[leaf])
        if weight is not None:
            counts &= weight[i] > 0
        out[leaf] = min(out[leaf], values[i] if counts else np.inf)


@dataclass
class _Candidates:
    """The rows of one range that may still hold their leaf's answer: the first `count`."""

    keys: Array
    units: Array
    leaves: Array
    totals: Array
    count: int = 0


class Selection:
    """The candidates for each leaf's answer, of which `find` drops more in every pass."""

    def __init__(
        self,
        values: Array,
        weight: Array | None,
        leaf_of_row: Array,
        num_leaves: int,
        comm: Communicator,
        threads: int,
    ) -> None:
        self._num_leaves, self._comm, self._threads = num_leaves, comm, threads
        scales = np.ones(num_leaves)
        rows, weighted = comm.allreduce(np.array([len(values), weight is not None]), SUM).tolist()
        # Fewer buckets than a leaf has rows, and few enough in all to stay in the cache.
        most = min((rows // num_leaves).bit_length() - 2, 15 - num_leaves.bit_length())
        self._bits = min(max(most, 4), 11)
        if weighted:
            weight = np.ones(len(values)) if weight is None else weight
            totals = leaf_sums(weight[None], leaf_of_row, num_leaves, comm)[0]
            scales = unit_scales(totals)

        def list_range(start: int, stop: int) -> _Candidates:
            rows, size = slice(start, stop), stop - start
            keys, units = np.empty((2, size), np.int64)
            arrays = (keys, units, np.empty(size, np.uint32), np.zeros(num_leaves, np.int64))
            part = None if weight is None else weight[rows]
            count = _list_candidates(values[rows], part, leaf_of_row[rows], scales, *arrays)
            return _Candidates(*arrays, count)

        self._pieces = run_ranges(list_range, len(values), threads)
        self.totals = comm.allreduce(np.sum([p.totals for p in self._pieces], axis=0), SUM)

    def find(self, needed: Array) -> tuple[Array, Array]:
        """Each leaf's least value with `needed` units at or below it, and the units there are."""
        below, within = np.zeros_like(needed), self.totals.copy()
        chosen = np.zeros(self._num_leaves, np.uint64)
        low, high = self._bounds()
        while (low < high).any():
            span = (high - low).view(np.uint64).astype(np.float64)
            dropped_bits = np.maximum(np.frexp(span)[1] - self._bits, 0).astype(np.uint64)
            _choose_buckets(self._count(low, dropped_bits), needed, below, within, chosen)
            low, high = self._bounds((low, dropped_bits, chosen))
        values = (low ^ ((low >> 63) & _MAGNITUDE)).view(np.float64)
        return np.where(self.totals > 0, values, np.nan), below + within

    def _busy_threads(self) -> int:
        return self._threads if sum(piece.count for piece in self._pieces) > 1 << 16 else 1

    def _count(self, low: Array, dropped_bits: Array) -> Array:
        def count(index: int) -> Array:
            p, counts = self._pieces[index], np.zeros((self._num_leaves, 1 << self._bits), np.int64)
            _count_buckets(p.keys, p.units, p.leaves, p.count, low, dropped_bits, counts)
            return counts

        first, *others = run_tasks(count, len(self._pieces), self._busy_threads())
        return self._comm.allreduce(sum(others, first), SUM)

    def _bounds(self, bucket: tuple[Array, Array, Array] | None = None) -> tuple[Array, Array]:
        """The lowest and highest key of each leaf, after dropping all but those in `bucket`."""

        def narrow(index: int) -> Array:
            p = self._pieces[index]
            if bucket is not None:
                p.count = _keep_bucket(p.keys, p.units, p.leaves, p.count, *bucket)
            # The lowest is kept inverted, so that one maximum finds both.
            bounds = np.full((2, self._num_leaves), ~_MAGNITUDE, np.int64)
            _find_bounds(p.keys, p.leaves, p.count, bounds)
            return bounds

        local = np.max(run_tasks(narrow, len(self._pieces), self._busy_threads()), axis=0)
        inverted_low, high = self._comm.allreduce(local, MAX)
        return ~inverted_low, high


@kernel
def _find_needed(totals: Array, level: float, needed: Array) -> None:
    for leaf in range(len(totals)):
        needed[leaf] = needed_units(totals[leaf], level)


def select(
    values: Array,
    weight: Array | None,
    leaf_of_row: Array,
    num_leaves: int,
    level: float,
    comm: Communicator,
    threads: int,
) -> Found:
    """Each leaf's value at `level` of its weight. The next one is looked for only after a tie."""
    selection = Selection(values, weight, leaf_of_row, num_leaves, comm, threads)
    totals, needed = selection.totals, np.empty(num_leaves, np.int64)
    _find_needed(totals, level, needed)
    found, reached = selection.find(needed)
    if not ((reached <= totals * level + totals * TIE) & (reached < totals)).any():
        return Found(found, found, reached, totals)

    def find_next(start: int, stop: int) -> Array:
        rows, out = slice(start, stop), np.full(num_leaves, np.inf)
        part = None if weight is None else weight[rows]
        _find_next(values[rows], part, leaf_of_row[rows], found, out)
        return out

    following = comm.allreduce(np.min(run_ranges(find_next, len(values), threads), axis=0), MIN)
    return Found(found, following, reached, totals)
