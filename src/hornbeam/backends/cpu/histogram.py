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
    pair: Record = gradients[row]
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
def _accumulate(cells: Array, cell: int, histogram: Array, feature: Record, first: bool) -> None:
    grad = hess = 0
    for i in range(feature.num_bins):
        low, high = np.uint64(2 * (cell + i)), np.uint64(2 * (cell + i) + 1)
        grad, hess = grad + cells[low], hess + cells[high]
        cells[low] = cells[high] = 0
        at = np.uint64(feature.offset + i)
        histogram[0, at] = grad + (0 if first else histogram[0, at])
        histogram[1, at] = (hess >> _COUNT_BITS) + (0 if first else histogram[1, at])
        histogram[2, at] = (hess & MAX_PACKED_ROWS) + (0 if first else histogram[2, at])


@inline
def _clear(cells: Array, cell: int, count: int) -> None:
    for at in range(np.uint64(2 * cell), np.uint64(2 * (cell + count))):
        cells[at] = 0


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
    spare = len(cells) // 2 - SPARE_CELLS
    for number in range(np.uint64(block.first_member), np.uint64(block.stop_member)):
        member = packed.members[number]
        feature, cell = features[np.uint64(member.feature)], member.cell
        if member.codes:
            for code in range(member.codes):
                meaning, at = packed.decode[np.uint64(member.decode + code)], 2 * (cell + code)
                add_pair(
                    cells, 2 * (spare + meaning), cells[np.uint64(at)], cells[np.uint64(at + 1)]
                )
            _clear(cells, cell, member.codes * member.last)
            cell = spare
        elif block.stride == 0:
            grad, hess = total
            for at in range(cell, cell + feature.num_bins):
                grad, hess = grad - cells[np.uint64(2 * at)], hess - cells[np.uint64(2 * at + 1)]
            add_pair(cells, 2 * (cell + feature.zero_bin), grad, hess)
        if feature.active:
            _accumulate(cells, cell, histogram, feature, first)
        else:
            _clear(cells, cell, feature.num_bins)


@subkernel
def subtract(
    histogram: Array, sibling: Array, members: Array, wanted: tuple[int, int], features: Array
) -> None:
    """Subtract the `wanted` range of features among `members`, neighbours in one sweep."""
    start = stop = np.uint64(0)
    for i in range(len(members) + 1):
        offset, size = np.uint64(histogram.shape[1] + 1), 0
        if i < len(members):
            feature = features[members[i].feature]
            if not (feature.active and wanted[0] <= members[i].feature < wanted[1]):
                continue
            offset, size = np.uint64(feature.offset), feature.num_bins
        if offset != stop:
            for lane in range(3):
                for at in range(start, stop):
                    histogram[lane, at] -= sibling[lane, at]
            start = offset
        stop = offset + np.uint64(size)
