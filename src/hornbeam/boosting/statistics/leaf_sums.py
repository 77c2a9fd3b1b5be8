"""Exact sums of floats for each leaf, with the accumulators of `sums`."""

import math
from collections.abc import Callable

import numpy as np

from hornbeam.backends.records import LeafRows
from hornbeam.boosting.statistics.leaf_rows import RowsOfLeaves, list_by_leaf, run_leaves
from hornbeam.boosting.statistics.sums import (
    ACCUMULATOR_SIZE,
    LIMB_BITS,
    LIMB_MASK,
    LIMBS,
    NANS,
    NEGATIVE_INFINITIES,
    POSITIVE_INFINITIES,
    add_terms,
)
from hornbeam.comm import LOR, SUM, Communicator
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel, subkernel

# About 2.5 MiB of them.
_ACCUMULATORS_AT_ONCE = 1 << 12
# The carry out of a limb reaches no further than this many above it.
_CARRY_LIMBS = 3
_GATHERED_AT_ONCE = 1024
_TERMS_FOR_A_THREAD = 1 << 16


@inline
def _carry(limbs: Array, sign: Scalar) -> Scalar:
    """Multiply by `sign` and bring every limb into range. The last carry is -1 if negative."""
    carry = 0
    for i in range(len(limbs)):
        carry += sign * limbs[i]
        limbs[i] = carry & LIMB_MASK
        carry >>= LIMB_BITS
    return carry


@inline
def _round_limbs(accumulator: Array) -> float:
    low, high = 0, LIMBS - 1
    while low < high and not (accumulator[np.uint64(low)] | accumulator[np.uint64(low + 1)]):
        low += 2
    while high > low and not (accumulator[np.uint64(high)] | accumulator[np.uint64(high - 1)]):
        high -= 2
    high = min(high + 1 + _CARRY_LIMBS, LIMBS)
    limbs = accumulator[low:high]
    negative = _carry(limbs, np.int64(1)) < 0
    if negative:
        _carry(limbs, np.int64(-1))
    # Keep the top 62 bits, and let the lowest of them record that any lower bit is set.
    integer, length, exponent = 0, 0, high * LIMB_BITS - 1074
    for i in range(len(limbs) - 1, -1, -1):
        room = min(LIMB_BITS, 62 - length)
        kept = limbs[i] >> (LIMB_BITS - room)
        length = length + room if length else max((float_bits(float(kept)) >> 52) - 1022, 0)
        integer = (integer << room) | kept | (kept << (LIMB_BITS - room) != limbs[i])
        exponent, limbs[i] = exponent - room, 0
    return math.ldexp(float(-integer if negative else integer), exponent)


@subkernel
def take_sum(accumulator: Array) -> float:
    """The correctly rounded sum. The accumulator is left at zero."""
    total = _round_limbs(accumulator)
    if accumulator[POSITIVE_INFINITIES] | accumulator[NEGATIVE_INFINITIES] | accumulator[NANS]:
        total = math.inf if accumulator[POSITIVE_INFINITIES] else 0.0
        total -= math.inf if accumulator[NEGATIVE_INFINITIES] else 0.0
        total = math.nan if accumulator[NANS] else total
        accumulator[POSITIVE_INFINITIES] = accumulator[NEGATIVE_INFINITIES] = accumulator[NANS] = 0
    return total


@kernel
def _round(accumulators: Array, out: Array) -> None:
    for index in range(len(out)):
        out[index] = take_sum(accumulators[index])


def accumulate(
    add: Callable[[int, int, Array], object],
    offsets: Array,
    starts: Array,
    comm: Communicator,
    threads: int,
) -> Array:
    """Correctly rounded sums over all ranks, of which leaf i has `offsets[i]:offsets[i + 1]`.

    `add(first, stop, accumulators)` adds the terms of those leaves, to accumulators that begin
    with the first one's. `starts` are those of the leaves' rows.
    """
    num_leaves, sums = len(offsets) - 1, np.empty(offsets[-1])
    grain = max(_TERMS_FOR_A_THREAD * num_leaves // max(len(sums), 1), 1024)

    def sum_batch(leaves: range) -> None:
        base, end = offsets[leaves.start], offsets[leaves.stop]
        accumulators = np.zeros((end - base, ACCUMULATOR_SIZE), np.int64)

        def add_leaves(first: int, stop: int) -> None:
            add(first, stop, accumulators[offsets[first] - base :])

        run_leaves(add_leaves, starts, leaves, threads, grain)
        if comm.size > 1:
            used = comm.allreduce(accumulators.any(axis=0), LOR)
            accumulators[:, used] = comm.allreduce(np.ascontiguousarray(accumulators[:, used]), SUM)
        _round(accumulators, sums[base:end])

    first = 0
    while first < num_leaves:
        stop = min(int(offsets.searchsorted(offsets[first] + _ACCUMULATORS_AT_ONCE)), num_leaves)
        sum_batch(range(first, stop))
        first = stop
    return sums


@kernel
def _add_series(
    values: Array, listed: LeafRows, first: int, stop: int, accumulators: Array, scratch: Array
) -> None:
    for leaf in range(first, stop):
        end = listed.starts[leaf + 1]
        for start in range(listed.starts[leaf], end, len(scratch)):
            rows = listed.rows[start : min(start + len(scratch), end)]
            for series in range(len(values)):
                own = values[series]
                for i in range(len(rows)):
                    scratch[i] = own[rows[i]]
                add_terms(scratch[: len(rows)], accumulators[(leaf - first) * len(values) + series])


def leaf_sums(
    values: Array, leaf_of_row: RowsOfLeaves, num_leaves: int, comm: Communicator, threads: int = 1
) -> Array:
    """The correctly rounded sums, over all ranks, of each series in each leaf.

    `values` is (series, rows) and the result (series, leaves). Rows of leaf -1 are left out.
    """
    values = np.ascontiguousarray(values, np.float64)
    listed = list_by_leaf(leaf_of_row, num_leaves, threads)

    def add(first: int, stop: int, accumulators: Array) -> None:
        _add_series(values, listed, first, stop, accumulators, np.empty(_GATHERED_AT_ONCE))

    sums = accumulate(add, np.arange(num_leaves + 1) * len(values), listed.starts, comm, threads)
    return np.ascontiguousarray(sums.reshape(num_leaves, len(values)).T)
