"""Summing a node's gradients by bin, into a thread's own cells.

A cell is two int64 in the form PAIR (see `packing`), so that one vector addition serves for
gradient, hessian and count; and a row's gradient is two int32. In the forms of one word, cells and
rows' gradients are one int64 each. Kernels are compiled for each kind: `narrow` is None for pairs.
"""

import numpy as np

from hornbeam.backends.cpu.blocks import COLUMN_CELLS, HEAD_BYTES, Blocks
from hornbeam.backends.cpu.row_adder import add_row, head_of, pair_of
from hornbeam.backends.cpu.sparse_rows import SparseRows
from hornbeam.runtime.intrinsics import add_pair, prefetch, prefetch_near, with_constant
from hornbeam.runtime.kernel import Array, Record, Scalar, inline, subkernel

_ROWS_AHEAD, _ROWS_NEAR = 48, 6
_CLOSE_ROWS = 2
# The rows of a table up to this size are in a near cache without being fetched ahead.
_CACHED_BYTES = 1 << 19
_COLUMN = np.uint64(COLUMN_CELLS)
# A tile of rows is summed a strip of columns at a time, so that fewer cells compete for the cache.
# Scattered rows take whole cache lines each, so fewer of them stay there from strip to strip.
_STRIP_COLUMNS, _CLOSE_TILE_ROWS, _SCATTERED_TILE_ROWS = HEAD_BYTES, 4096, 256
# With few columns, counting them in every row would take as long as the additions.
_for_bytes, _for_wide = with_constant(_STRIP_COLUMNS), with_constant(2)


@inline
def addend_of(gradients: Array, row: Scalar, narrow: bool | None) -> tuple[Scalar, Scalar]:
    """What a row adds to a cell. Here and below, a narrow cell's second word is left out or 0."""
    return pair_of(gradients, row) if narrow is None else (gradients[row], 0)


@inline
def read_cell(cells: Array, cell: Scalar, narrow: bool | None) -> tuple[int, int]:
    if narrow is not None:
        return cells[np.uint64(cell)], 0
    first = np.uint64(2) * np.uint64(cell)
    return cells[first], cells[first + np.uint64(1)]


@inline
def write_cell(cells: Array, cell: Scalar, words: tuple[int, int], narrow: bool | None) -> None:
    if narrow is not None:
        cells[np.uint64(cell)] = words[0]
    else:
        first = np.uint64(2) * np.uint64(cell)
        cells[first], cells[first + np.uint64(1)] = words


@inline
def add_to_cell(cells: Array, cell: Scalar, addend: tuple[int, int], narrow: bool | None) -> None:
    if narrow is None:
        add_pair(cells, np.uint64(2) * np.uint64(cell), addend[0], addend[1])
    else:
        cells[np.uint64(cell)] += addend[0]


@inline
def _add_listed(
    cells: Array,
    listed: Array,
    at: Scalar,
    stop: Scalar,
    addend: tuple[int, int],
    narrow: bool | None,
) -> None:
    """Add to each of the cells `listed[at:stop]`, in groups as `add_row` does."""
    while at + np.uint64(4) <= stop:
        first, second = listed[at], listed[at + np.uint64(1)]
        third, fourth = listed[at + np.uint64(2)], listed[at + np.uint64(3)]
        add_to_cell(cells, first, addend, narrow)
        add_to_cell(cells, second, addend, narrow)
        add_to_cell(cells, third, addend, narrow)
        add_to_cell(cells, fourth, addend, narrow)
        at += np.uint64(4)
    for rest in range(3):
        if at + np.uint64(rest) < stop:
            add_to_cell(cells, listed[at + np.uint64(rest)], addend, narrow)


@inline
def _prefetch_row(
    rows: Array, i: Scalar, gradients: Array, data: Array, start: Scalar, stride: Scalar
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
def _add_columns(
    rows: Array,
    span: tuple[int, int, int],
    gradients: Array,
    data: Array,
    layout: tuple[Scalar, Scalar],
    cells: Array,
    narrow: bool | None,
    columns: int,
) -> None:
    """`span` is the first place in `rows`, the one to stop at, and the one to stop fetching at."""
    (first, stop, fetching), (start, stride) = span, layout
    last, next_at = np.uint64(stop - 1), start + rows[first] * stride
    next_head = head_of(data, next_at)
    for i in range(np.uint64(first), np.uint64(stop)):
        if np.int64(i) < fetching:
            _prefetch_row(rows, np.int64(i), gradients, data, start, stride)
        addend, at, head = addend_of(gradients, rows[i], narrow), next_at, next_head
        next_at = start + rows[min(i + np.uint64(1), last)] * stride
        next_head = head_of(data, next_at)
        if narrow is None:
            add_row(cells, data, at, head, columns, addend)
        else:
            add_row(cells, data, at, head, columns, (addend[0],))


@subkernel
def sum_dense(
    rows: Array, gradients: Array, packed: Blocks, block: Record, cells: Array, narrow: bool | None
) -> None:
    start, stride, data = np.uint64(block.start), np.uint64(block.stride), packed.data
    used = packed.used[block.first_column : block.first_column + block.used_columns]
    # Picking out the used columns costs more for each, so it pays only if they are few.
    skips_columns, last = 2 * len(used) < block.narrow, len(rows) - 1
    # The processor fetches ahead by itself where the rows lie close together.
    scattered = last > 0 and rows[last] - rows[0] > _CLOSE_ROWS * last
    fetching = len(rows) - _ROWS_AHEAD if scattered and len(data) > _CACHED_BYTES else 0
    wide_start = np.uint64((block.start + block.stride) // 2 - block.wide)
    strips = 0 if skips_columns else -(-block.narrow // _STRIP_COLUMNS)
    tile = _SCATTERED_TILE_ROWS if scattered else _CLOSE_TILE_ROWS
    for first in range(0, len(rows), tile):
        stop = min(first + tile, len(rows))
        for i in range(first, stop if skips_columns else 0):
            if i < fetching:
                _prefetch_row(rows, i, gradients, data, start, stride)
            row = rows[np.uint64(i)]
            addend, at = addend_of(gradients, row, narrow), start + row * stride
            for column in used:
                add_to_cell(cells, column * _COLUMN + data[at + column], addend, narrow)
        for strip in range(strips):
            left, right = block.narrow * strip // strips, block.narrow * (strip + 1) // strips
            own = cells[left * COLUMN_CELLS * (2 if narrow is None else 1) :]
            layout = start + np.uint64(left), stride
            given = rows, (first, stop, fetching), gradients, data, layout, own, narrow
            _for_bytes(_add_columns, given, right - left)
        if block.wide:
            span = first, stop, 0 if block.narrow else fetching
            layout = wide_start, stride >> np.uint64(1)
            wide = rows, span, gradients, packed.data_wide, layout, cells, narrow
            _for_wide(_add_columns, wide, block.wide)


@subkernel
def sum_sparse(
    rows: Array, gradients: Array, sparse: SparseRows, block: int, cells: Array, narrow: bool | None
) -> tuple[int, int]:
    """Return the sum over all the rows, from which `move_cells` works out the zero bins."""
    starts, entries, short = sparse.starts[block], sparse.entries, sparse.short_entries
    total, last = (0, 0), len(rows) - 1
    for i in range(len(rows)):
        prefetch(starts, rows[np.uint64(min(i + _ROWS_AHEAD, last))])
        ahead = rows[np.uint64(min(i + _ROWS_AHEAD // 2, last))]
        prefetch(gradients, ahead)
        near = rows[np.uint64(min(i + _ROWS_NEAR, last))]
        prefetch_near(gradients, near)
        prefetch_near(starts, rows[np.uint64(min(i + _ROWS_AHEAD // 2 + _ROWS_NEAR, last))])
        addend = addend_of(gradients, rows[i], narrow)
        total = total[0] + addend[0], total[1] + addend[1]
        start, stop = np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + np.uint64(1)])
        if len(short):
            prefetch(short, starts[ahead])
            prefetch(short, starts[ahead] + 32)
            prefetch_near(short, starts[near])
            prefetch_near(short, starts[near] + 32)
            _add_listed(cells, short, start, stop, addend, narrow)
        else:
            prefetch(entries, starts[ahead])
            prefetch(entries, starts[ahead] + 16)
            _add_listed(cells, entries, start, stop, addend, narrow)
    # No bin lies before its place, so from the last one down each cell moves into an empty one.
    for place in range(sparse.first_places[block + 1] - 1, sparse.first_places[block] - 1, -1):
        moved = read_cell(cells, place, narrow)
        write_cell(cells, place, (0, 0), narrow)
        add_to_cell(cells, sparse.short_bins[np.uint64(place)], moved, narrow)
    return total
