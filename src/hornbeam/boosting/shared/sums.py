"""Every output's sums of gradients and hessians in each leaf, in fixed point and so exact."""

import numpy as np

from hornbeam.boosting.growth.fixed_point import check_peaks, fixed_point_factors
from hornbeam.comm import MAX, SUM, Communicator
from hornbeam.runtime.intrinsics import float_bits
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges

# Rows are rounded this many at a time in a vector loop, and then added one by one.
_TILE = 1024
_VALUES_PER_TASK = 1 << 16


def row_grain(outputs: int) -> int:
    """The fewest rows of this many outputs that are worth a thread."""
    return max(_VALUES_PER_TASK // outputs, _TILE)


@kernel
def _find_peaks(values: Array, leaves: Array, start: int, stop: int, peaks: Array) -> None:
    """As integers the sizes order like the floats, with NaN on top."""
    own_leaves = leaves[start:stop]
    for output in range(len(values)):
        own, peak = values[output, start:stop], 0
        for i in range(len(own)):
            bits = float_bits(abs(own[i]))
            peak = max(peak, bits if own_leaves[i] >= 0 else 0)
        peaks[output] = peak


@kernel
def _add_by_leaf(
    grad: Array,
    hess: Array,
    factors: Array,
    leaves: Array,
    start: int,
    stop: int,
    tile: Array,
    sums: Array,
) -> None:
    """`sums` has a pair for each output and leaf, after a spare pair for the rows of leaf -1."""
    fixed_grad, fixed_hess = tile[0], tile[1]
    for first in range(start, stop, _TILE):
        rows = slice(first, min(first + _TILE, stop))
        own_leaves = leaves[rows]
        for output in range(len(grad)):
            own_grad, own_hess, own_sums = grad[output, rows], hess[output, rows], sums[output]
            grad_factor, hess_factor = factors[0, output], factors[1, output]
            for i in range(len(own_leaves)):
                scaled_grad, scaled_hess = own_grad[i] * grad_factor, own_hess[i] * hess_factor
                counts = own_leaves[i] >= 0
                fixed_grad[i] = np.int32(np.floor((scaled_grad if counts else 0.0) + 0.5))
                fixed_hess[i] = np.int32(np.floor((scaled_hess if counts else 0.0) + 0.5))
            for i in range(len(own_leaves)):
                pair = np.uint64(2) * np.uint64(np.uint32(own_leaves[i] + 1))
                own_sums[pair] += fixed_grad[i]
                own_sums[pair + np.uint64(1)] += fixed_hess[i]


def sums_by_leaf(
    grad: Array,
    hess: Array,
    leaves: Array,
    num_leaves: int,
    round: int,
    comm: Communicator,
    threads: int,
) -> Array:
    """(outputs, leaves, 2) sums of `grad` and `hess` over all ranks. Leaf -1 is left out."""
    outputs, rows = grad.shape

    def find_peaks(start: int, stop: int) -> Array:
        peaks = np.empty((2, outputs), np.int64)
        _find_peaks(grad, leaves, start, stop, peaks[0])
        _find_peaks(hess, leaves, start, stop, peaks[1])
        return peaks

    local = np.max(run_ranges(find_peaks, rows, threads, row_grain(outputs)), axis=0)
    peaks = comm.allreduce(local, MAX).view(np.float64)
    grad_peak, hess_peak = peaks.max(axis=1).tolist()
    check_peaks(grad_peak, hess_peak, round)
    factors = fixed_point_factors(peaks)

    def add(start: int, stop: int) -> Array:
        sums = np.zeros((outputs, 2 + 2 * num_leaves), np.int64)
        _add_by_leaf(grad, hess, factors, leaves, start, stop, np.empty((2, _TILE), np.int32), sums)
        return sums

    first, *others = run_ranges(add, rows, threads, row_grain(outputs))
    totals = comm.allreduce(sum(others, first), SUM).reshape(outputs, -1, 2)
    sums: Array = totals[:, 1:] / factors.T[:, None]
    return np.ascontiguousarray(sums)
