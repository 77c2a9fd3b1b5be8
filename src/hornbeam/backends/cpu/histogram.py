"""Summing a node's gradients by bin.

A thread first sums into its own cells, two int64 each: the gradient, and the hessian with the row
count in its low bits, so that one vector addition serves all three. `unpack` then moves the cells
into the node's cumulative histogram and leaves them zero. Quantized gradients are so small that all
three fit one int64, which halves the memory that the additions touch.
"""

import numpy as np

from hornbeam.backends.cpu.blocks import COLUMN_CELLS, Blocks
from hornbeam.backends.cpu.prefix_sums import GROUP, accumulate_groups
from hornbeam.backends.cpu.row_adder import COUNT_BITS, add_row, addend_of
from hornbeam.runtime.intrinsics import add_pair, prefetch, prefetch_near
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, subkernel

MAX_PACKED_ROWS = 2**COUNT_BITS - 1
# Cells at the end of a thread's own, for the running sums of a bundle's codes.
SPARE_CELLS = 260
# The bins of a feature with two values; the third is the missing bin.
TWO_VALUED = 3
_ROWS_AHEAD, _ROWS_NEAR = 48, 6
_CLOSE_ROWS = 2
# The rows of a table up to this size are in a near cache without being fetched ahead.
_CACHED_BYTES = 1 << 19
_COLUMN = np.uint64(COLUMN_CELLS)
# In a narrow cell the hessian and count take this many bits, and the gradient the rest.
_NARROW_BITS = 40
NARROW_LIMIT = 2 ** (_NARROW_BITS - 2 * COUNT_BITS - 1) - 1


@inline
def _narrowed(grad: int, hess: int) -> int:
    return (grad << _NARROW_BITS) + hess


@inline
def _add(cells: Array, narrow: Array | None, cell: Scalar, grad: int, hess: int) -> None:
    if narrow is None:
        add_pair(cells, np.uint64(2) * cell, grad, hess)
    else:
        narrow[cell] += _narrowed(grad, hess)


@inline
def _add_listed(
    cells: Array,
    narrow: Array | None,
    listed: Array,
    at: Scalar,
    stop: Scalar,
    grad: int,
    hess: int,
) -> None:
    """Add to each of the cells `listed[at:stop]`, in groups as `add_row` does."""
    while at + np.uint64(4) <= stop:
        first, second = listed[at], listed[at + np.uint64(1)]
        third, fourth = listed[at + np.uint64(2)], listed[at + np.uint64(3)]
        _add(cells, narrow, np.uint64(first), grad, hess)
        _add(cells, narrow, np.uint64(second), grad, hess)
        _add(cells, narrow, np.uint64(third), grad, hess)
        _add(cells, narrow, np.uint64(fourth), grad, hess)
        at += np.uint64(4)
    for rest in range(3):
        if at + np.uint64(rest) < stop:
            _add(cells, narrow, np.uint64(listed[at + np.uint64(rest)]), grad, hess)


@inline
def _widen(narrow: Array, cells: Array, count: int) -> None:
    for i in range(count):
        hess = narrow[i] << (64 - _NARROW_BITS) >> (64 - _NARROW_BITS)
        cells[2 * i], cells[2 * i + 1], narrow[i] = (narrow[i] - hess) >> _NARROW_BITS, hess, 0


@inline
def _prefetch_row(
    rows: Array, i: int, gradients: Array, data: Array, start: Scalar, stride: Scalar
) -> None:
    ahead = np.uint64(rows[np.uint64(i + _ROWS_AHEAD)])
    prefetch(data, start + ahead * stride)
    prefetch(data, start + ahead * stride + stride - np.uint64(1))
    prefetch(gradients, ahead)
    near = np.uint64(rows[np.uint64(i + _ROWS_NEAR)])
    prefetch_near(data, start + near * stride)
    prefetch_near(data, start + near * stride + stride - np.uint64(1))
    prefetch_near(gradients, near)


@inline
def _add_bytes(
    cells: Array, narrow: Array | None, data: Array, at: Scalar, count: int, grad: int, hess: int
) -> None:
    if narrow is None:
        add_row(cells, data, at, count, (grad, hess))
    else:
        add_row(narrow, data, at, count, (_narrowed(grad, hess),))


@subkernel
def sum_dense(
    rows: Array, gradients: Array, packed: Blocks, block: Record, cells: Array, narrow: Array | None
) -> None:
    start, stride, num_bytes = np.uint64(block.start), np.uint64(block.stride), block.narrow
    data, data_wide = packed.data, packed.data_wide
    used = packed.used[block.first_column : block.first_column + block.used_columns]
    # Picking out the used columns costs more for each, so it pays only if they are few.
    skips_columns = 5 * len(used) < 3 * num_bytes
    num_wide, last = np.uint64(block.wide), len(rows) - 1
    # The processor fetches ahead by itself where the rows lie close together.
    scattered = last > 0 and rows[last] - rows[0] > _CLOSE_ROWS * last
    fetching = len(rows) - _ROWS_AHEAD if scattered and len(data) > _CACHED_BYTES else 0
    if fetching <= 0 and not skips_columns and not num_wide:
        # With few columns, the choices of the loop below would take as long as the additions.
        for i in range(len(rows)):
            grad, hess = addend_of(gradients, rows[i])
            _add_bytes(cells, narrow, data, start + rows[i] * stride, num_bytes, grad, hess)
    else:
        for i in range(len(rows)):
            if i < fetching:
                _prefetch_row(rows, i, gradients, data, start, stride)
            grad, hess = addend_of(gradients, rows[i])
            at = start + rows[i] * stride
            if skips_columns:
                for column in used:
                    _add(cells, narrow, column * _COLUMN + data[at + column], grad, hess)
            else:
                _add_bytes(cells, narrow, data, at, num_bytes, grad, hess)
            if num_wide:
                end = (at + stride) >> np.uint64(1)
                _add_listed(cells, narrow, data_wide, end - num_wide, end, grad, hess)
    if narrow is not None:
        _widen(narrow, cells, block.cells)


@subkernel
def sum_sparse(rows: Array, gradients: Array, packed: Blocks, cells: Array) -> tuple[int, int]:
    """Return the sum over all the rows, from which `unpack` works out the zero bins."""
    starts, entries, short = packed.row_starts, packed.entries, packed.short_entries
    total_grad, total_hess, last = 0, 0, len(rows) - 1
    for i in range(len(rows)):
        prefetch(starts, rows[np.uint64(min(i + _ROWS_AHEAD, last))])
        ahead = rows[np.uint64(min(i + _ROWS_AHEAD // 2, last))]
        prefetch(gradients, ahead)
        near = rows[np.uint64(min(i + _ROWS_NEAR, last))]
        prefetch_near(gradients, near)
        prefetch_near(starts, rows[np.uint64(min(i + _ROWS_AHEAD // 2 + _ROWS_NEAR, last))])
        grad, hess = addend_of(gradients, rows[i])
        total_grad, total_hess = total_grad + grad, total_hess + hess
        start, stop = np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + np.uint64(1)])
        if len(short):
            prefetch(short, starts[ahead])
            prefetch(short, starts[ahead] + 32)
            prefetch_near(short, starts[near])
            prefetch_near(short, starts[near] + 32)
            _add_listed(cells, None, short, start, stop, grad, hess)
        else:
            prefetch(entries, starts[ahead])
            prefetch(entries, starts[ahead] + 16)
            _add_listed(cells, None, entries, start, stop, grad, hess)
    # No bin lies before its place, so from the last one down each cell moves into an empty one.
    for place in range(len(packed.short_bins) - 1, -1, -1):
        low, high = np.uint64(2 * place), np.uint64(2 * place + 1)
        grad, hess, cells[low], cells[high] = cells[low], cells[high], 0, 0
        add_pair(cells, 2 * packed.short_bins[np.uint64(place)], grad, hess)
    return total_grad, total_hess


@inline
def _store(histogram: Array, at: Scalar, grad: int, hess: int, first: bool) -> None:
    histogram[0, at] = grad + (0 if first else histogram[0, at])
    histogram[1, at] = (hess >> COUNT_BITS) + (0 if first else histogram[1, at])
    histogram[2, at] = (hess & MAX_PACKED_ROWS) + (0 if first else histogram[2, at])


@inline
def _accumulate(cells: Array, cell: int, histogram: Array, bins: slice, first: bool) -> None:
    rows = histogram[0], histogram[1], histogram[2]
    groups = (bins.stop - bins.start) // GROUP if first else 0
    grad, hess = accumulate_groups(cells, cell, rows, bins.start, groups)
    for i in range(GROUP * groups, bins.stop - bins.start):
        low, high = np.uint64(2 * (cell + i)), np.uint64(2 * (cell + i) + 1)
        grad, hess = grad + cells[low], hess + cells[high]
        cells[low] = cells[high] = 0
        _store(histogram, np.uint64(bins.start + i), grad, hess, first)


@inline
def _accumulate_bundled(
    cells: Array, member: Record, decode: Array, feature: Record, histogram: Array, first: bool
) -> None:
    """With the codes in the order of their bins, each bin is one of the running sums."""
    codes, sums = cells[2 * member.cell :], cells[len(cells) - 2 * SPARE_CELLS :]
    order, ends = decode[member.decode :], decode[member.decode + member.codes :]
    grad = hess = 0
    for i in range(member.codes):
        grad += codes[np.uint64(2 * order[i])]
        hess += codes[np.uint64(2 * order[i] + 1)]
        sums[2 * i + 2], sums[2 * i + 3] = grad, hess
    for i in range(feature.num_bins):
        grad, hess = sums[np.uint64(2 * ends[i])], sums[np.uint64(2 * ends[i] + 1)]
        _store(histogram, np.uint64(feature.offset + i), grad, hess, first)


@inline
def _add_zeros(cells: Array, cell: int, count: int, zero_bin: int, total: tuple[int, int]) -> None:
    """What a sparse feature's `count` cells lack of the `total` belongs to its zero bin."""
    grad, hess = total
    for i in range(count):
        at = 2 * (cell + i)
        grad, hess = grad - cells[np.uint64(at)], hess - cells[np.uint64(at + 1)]
    add_pair(cells, 2 * (cell + zero_bin), grad, hess)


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
    for number in range(np.uint64(block.first_member), np.uint64(block.stop_member)):
        member = packed.members[number]
        feature, cell = features[np.uint64(member.feature)], member.cell
        if member.codes:
            if feature.active:
                _accumulate_bundled(cells, member, packed.decode, feature, histogram, first)
            _clear(cells, cell, member.codes * member.last)
            continue
        if block.stride == 0:
            # The loops of a two-valued feature unroll, given their length as a constant.
            if feature.num_bins == TWO_VALUED:
                _add_zeros(cells, cell, TWO_VALUED, feature.zero_bin, total)
                _accumulate(cells, cell, histogram, slice(cell, cell + TWO_VALUED), first)
                continue
            _add_zeros(cells, cell, feature.num_bins, feature.zero_bin, total)
        if feature.active:
            bins = slice(feature.offset, feature.offset + feature.num_bins)
            _accumulate(cells, cell, histogram, bins, first)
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
