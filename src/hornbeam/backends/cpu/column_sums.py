"""Summing a node's gradients by bin straight from the columns, for `low_memory`.

That spares the copy of the bins by row. The price is that a small node's rows lie on cache lines of
their own in every column, where a row of the copy has all its bins on one or two.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.cpu.blocks import Blocks
from hornbeam.backends.cpu.histogram import add_to_cell, addend_of
from hornbeam.data.rows import BinnedRows
from hornbeam.runtime.intrinsics import prefetch
from hornbeam.runtime.kernel import Array, Record, inline, subkernel

# This many rows' numbers and gradients stay in the first-level cache from column to column.
_TILE_ROWS = 1024
_ROWS_AHEAD = 48
# The processor fetches ahead by itself where rows lie closer together than this.
_FAR_APART = 8


class DenseColumns(NamedTuple):
    narrow: Array
    wide: Array
    tiles: Array  # rows' gradients, (threads, _TILE_ROWS)

    @staticmethod
    def of(rows: BinnedRows, threads: int) -> "DenseColumns":
        return DenseColumns(rows.narrow, rows.wide, np.empty((threads, _TILE_ROWS), np.int64))


@inline
def _add_column(
    rows: Array, gradients: Array, column: Array, cells: Array, narrow: bool | None
) -> None:
    """`gradients` are in the order of `rows`."""
    scattered = rows[len(rows) - 1] - rows[0] > _FAR_APART * len(rows)
    fetching = max(len(rows) - _ROWS_AHEAD, 0) if scattered else 0
    for i in range(min(len(rows), _ROWS_AHEAD) if scattered else 0):
        prefetch(column, rows[i])
    for i in range(fetching):
        prefetch(column, rows[np.uint64(i + _ROWS_AHEAD)])
        add_to_cell(cells, column[rows[i]], addend_of(gradients, i, narrow), narrow)
    for i in range(np.uint64(fetching), np.uint64(len(rows))):
        add_to_cell(cells, column[rows[i]], addend_of(gradients, i, narrow), narrow)


@subkernel
def sum_columns(
    rows: Array,
    gradients: Array,
    packed: Blocks,
    block: Record,
    features: Array,
    columns: DenseColumns,
    cells: Array,
    thread: int,
    narrow: bool | None,
) -> None:
    """`sum_dense` for blocks that were laid out but not filled."""
    gathered, num_narrow = columns.tiles[thread], len(columns.narrow)
    for first in range(0, len(rows), _TILE_ROWS):
        tile = rows[first : first + _TILE_ROWS]
        for i in range(len(tile)):
            gathered[i] = gradients[tile[i]]
        for member in packed.members[block.first_member : block.stop_member]:
            if not features[member.feature].active:
                continue
            own = cells[(2 if narrow is None else 1) * member.cell :]
            if member.column < num_narrow:
                _add_column(tile, gathered, columns.narrow[member.column], own, narrow)
            else:
                _add_column(tile, gathered, columns.wide[member.column - num_narrow], own, narrow)
