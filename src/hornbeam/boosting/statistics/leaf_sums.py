"""Exact sums of floats for each leaf, with the accumulators of `sums`."""

import math

import numpy as np

from hornbeam.boosting.statistics.sums import (
    ACCUMULATOR_SIZE,
    LIMB_BITS,
    LIMB_MASK,
    LIMBS,
    NANS,
    NEGATIVE_INFINITIES,
    POSITIVE_INFINITIES,
    add_value,
)
from hornbeam.comm import LOR, SUM, Communicator
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.pool import run_tasks

# About 20 MiB of them.
_ACCUMULATORS_AT_ONCE = 1 << 15


@kernel
def _add_by_leaf(values: Array, leaf_of_row: Array, accumulators: Array) -> None:
    for i in range(len(values)):
        if leaf_of_row[i] >= 0:
            add_value(accumulators[np.uint64(leaf_of_row[i])], values[i])


@inline
def _carry(accumulator: Array, sign: Scalar) -> Scalar:
    """Multiply by `sign` and bring every limb into range. The last carry is -1 if negative."""
    carry = 0
    for i in range(LIMBS):
        carry += sign * accumulator[i]
        accumulator[i] = carry & LIMB_MASK
        carry >>= LIMB_BITS
    return carry


@kernel
def _round(accumulators: Array, out: Array) -> None:
    for index in range(len(out)):
        accumulator = accumulators[index]
        negative = _carry(accumulator, np.int64(1)) < 0
        if negative:
            _carry(accumulator, np.int64(-1))
        # Keep the top 62 bits, and let the lowest of them record that any lower bit is set.
        integer, exponent = 0, LIMBS * LIMB_BITS - 1074
        for i in range(LIMBS - 1, -1, -1):
            room = LIMB_BITS
            while integer >> (62 - room):
                room -= 1
            kept = accumulator[i] >> (LIMB_BITS - room)
            integer = (integer << room) | kept | (kept << (LIMB_BITS - room) != accumulator[i])
            exponent -= room
        total = math.ldexp(float(-integer if negative else integer), exponent)
        if accumulator[POSITIVE_INFINITIES] or accumulator[NEGATIVE_INFINITIES]:
            total = math.inf if accumulator[POSITIVE_INFINITIES] else 0.0
            total -= math.inf if accumulator[NEGATIVE_INFINITIES] else 0.0
        out[index] = math.nan if accumulator[NANS] else total


def leaf_sums(
    values: Array, leaf_of_row: Array, num_leaves: int, comm: Communicator, threads: int = 1
) -> Array:
    """The correctly rounded sums, over all ranks, of each series in each leaf.

    `values` is (series, rows) and the result (series, leaves). Rows of leaf -1 are left out.
    """
    values = np.ascontiguousarray(values, np.float64)
    leaf_of_row = np.ascontiguousarray(leaf_of_row, np.int32)

    def sum_batch(batch: Array, out: Array) -> None:
        accumulators = np.zeros((len(batch), num_leaves, ACCUMULATOR_SIZE), np.int64)
        run_tasks(
            lambda i: _add_by_leaf(batch[i], leaf_of_row, accumulators[i]),
            len(batch),
            threads if batch.size > 1 << 15 else 1,
        )
        flat = accumulators.reshape(-1, ACCUMULATOR_SIZE)
        if comm.size > 1:
            used = comm.allreduce(flat.any(axis=0), LOR)
            flat[:, used] = comm.allreduce(np.ascontiguousarray(flat[:, used]), SUM)
        _round(flat, out.reshape(-1))

    sums = np.empty((len(values), num_leaves))
    step = max(_ACCUMULATORS_AT_ONCE // max(num_leaves, 1), 1)
    for first in range(0, len(values), step):
        sum_batch(values[first : first + step], sums[first : first + step])
    return sums
