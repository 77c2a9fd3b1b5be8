"""Summing a node's gradients by bin.

A thread first sums into its own cells, two int64 each: the gradient, and the hessian with the row
count in its low bits, so that one vector addition serves all three. `unpack` then moves the cells
into the node's cumulative histogram and leaves them zero.
"""

import numpy as np

from hornbeam.backends.cpu.blocks import COLUMN_CELLS, Blocks
from hornbeam.runtime.intrinsics import add_pair, prefetch
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, subkernel

# 2^17 hessians of 29 bits, moved up by 17 bits, just fit an int64.
_COUNT_BITS = 17
MAX_PACKED_ROWS = 2**_COUNT_BITS - 1
# Cells at the end of a thread's own, in which a bundled feature's bins are collected.
SPARE_CELLS = 256
_ROWS_AHEAD = 16
_COLUMN = np.uint64(2 * COLUMN_CELLS)


@inline
def _addend(gradients: Array, row: Scalar) -> tuple[int, int]:
    pair = gradients[row]
    return np.int64(pair.grad), (np.int64(pair.hess) << _COUNT_BITS) + 1  # type: ignore[return-value]


@inline
def _add_byte(cells: Array, data: Array, at: Scalar, column: Scalar, grad: int, hess: int) -> None:
    column = np.uint64(column)
    add_pair(cells, column * _COLUMN + np.uint64(2) * data[at + column], grad, hess)


@subkernel
def sum_dense(rows: Array, gradients: Array, packed: Blocks, block: Record, cells: Array) -> None:
    start, stride, narrow = np.uint64(block.start), np.uint64(block.stride), block.narrow
    data, data_wide = packed.data, packed.data_wide
    used = packed.used[block.first_column :][: block.used_columns]
    wide_cells = packed.cells[block.first_column + narrow :][: block.wide]
    first_wide = stride - np.uint64(2 * block.wide)
    for i in range(len(rows)):
        ahead = np.uint64(rows[np.uint64(min(i + _ROWS_AHEAD, len(rows) - 1))])
        prefetch(data, start + ahead * stride)
        prefetch(data, start + ahead * stride + stride - np.uint64(1))
        prefetch(gradients, ahead)
        grad, hess = _addend(gradients, rows[i])
        at = start + rows[i] * stride
        if len(used) == narrow:
            for four in range(narrow >> 2):
                _add_byte(cells, data, at, 4 * four, grad, hess)
                _add_byte(cells, data, at, 4 * four + 1, grad, hess)
                _add_byte(cells, data, at, 4 * four + 2, grad, hess)
                _add_byte(cells, data, at, 4 * four + 3, grad, hess)
            for left_over in range(narrow & 3):
                _add_byte(cells, data, at, narrow - 1 - left_over, grad, hess)
        else:
            for column in used:
                _add_byte(cells, data, at, column, grad, hess)
        at = (at + first_wide) >> np.uint64(1)
        for j in range(len(wide_cells)):
            add_pair(cells, 2 * np.int64(wide_cells[j] + data_wide[at + np.uint64(j)]), grad, hess)


@subkernel
def sum_sparse(rows: Array, gradients: Array, packed: Blocks, cells: Array) -> tuple[int, int]:
    """Return the sum over all the rows, from which `unpack` works out the zero bins."""
    starts, entries = packed.row_starts, packed.entries
    total_grad = total_hess = 0
    for i in range(len(rows)):
        prefetch(starts, rows[np.uint64(min(i + _ROWS_AHEAD, len(rows) - 1))])
        ahead = rows[np.uint64(min(i + _ROWS_AHEAD // 2, len(rows) - 1))]
        prefetch(gradients, ahead)
        prefetch(entries, starts[ahead])
        prefetch(entries, starts[ahead] + 16)
        prefetch(entries, starts[ahead] + 32)
        grad, hess = _addend(gradients, rows[i])
        total_grad, total_hess = total_grad + grad, total_hess + hess
        for at in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + np.uint64(1)])):
            add_pair(cells, 2 * np.int64(entries[at]), grad, hess)
    return total_grad, total_hess


@inline
def _accumulate(cells: Array, histogram: Array, feature: Record, first: bool) -> None:
    bins = slice(feature.offset, feature.offset + feature.num_bins)
    grads, hesses, counts = histogram[0][bins], histogram[1][bins], histogram[2][bins]
    grad = hess = 0
    for i in range(len(grads)):
        grad, hess = grad + cells[2 * i], hess + cells[2 * i + 1]
        cells[2 * i] = cells[2 * i + 1] = 0
        if first:
            grads[i], hesses[i], counts[i] = grad, hess >> _COUNT_BITS, hess & MAX_PACKED_ROWS
        else:
            grads[i] += grad
            hesses[i] += hess >> _COUNT_BITS
            counts[i] += hess & MAX_PACKED_ROWS


@subkernel
def unpack(
    cells: Array,
    total: tuple[int, int],
    packed: Blocks,
    block: Record,
    features: Array,
    histogram: Array,
    first: bool,
) -> None:
    """Add the cells to `histogram` or, if they are the `first` for this block, overwrite it."""
    members = packed.members[block.first_member : block.stop_member]
    for member in members:
        feature = features[member.feature]
        own = cells[2 * member.cell :]
        if not feature.active:
            if not member.codes:
                for i in range(2 * feature.num_bins):
                    own[i] = 0
            continue
        if member.codes:
            bundle, own = own, cells[len(cells) - 2 * SPARE_CELLS :]
            meanings = packed.decode[member.decode :][: member.codes]
            for code in range(len(meanings)):
                add_pair(own, 2 * np.int64(meanings[code]), bundle[2 * code], bundle[2 * code + 1])
        elif block.stride == 0:
            grad, hess = total
            for i in range(feature.num_bins):
                grad, hess = grad - own[2 * i], hess - own[2 * i + 1]
            add_pair(own, 2 * feature.zero_bin, grad, hess)
        _accumulate(own, histogram, feature, first)
    cleared = -1
    for member in members:
        if member.codes and member.column != cleared:
            bundle, cleared = cells[2 * member.cell :], member.column
            for i in range(2 * member.codes):
                bundle[i] = 0


@inline
def subtract(histogram: Array, sibling: Array, feature: Record) -> None:
    bins = slice(feature.offset, feature.offset + feature.num_bins)
    for lane in range(3):
        sums, taken = histogram[lane][bins], sibling[lane][bins]
        for i in range(len(sums)):
            sums[i] -= taken[i]
