"""The innermost step of a histogram: adding one row to a cell in each of its byte columns.

A loop over the columns spends about a third of its instructions on addresses and leftovers. Here
every column has code of its own, with its cells at a constant offset, and a jump enters that chain
at the row's last column.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hornbeam.backends.cpu.blocks import COLUMN_CELLS, MAX_BLOCK_COLUMNS
from hornbeam.runtime.intrinsics import element_address, intrinsic

_I64 = ir.IntType(64)


@intrinsic
def add_row(_: Any, cells: Any, data: Any, at: Any, columns: Any, addend: Any) -> Any:
    """For each j below `columns`, add `addend` to cell `j * COLUMN_CELLS + data[at + j]`.

    `addend` is a tuple of int64, and a cell is as many elements of `cells`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell_array, data_array, start, count, parts = arguments
        lanes = cgutils.unpack_tuple(builder, parts)
        kind = ir.VectorType(_I64, len(lanes))
        vector = kind(None)
        for lane, value in enumerate(lanes):
            vector = builder.insert_element(vector, value, _I64(lane))

        def address(array_type: Any, array: Any, index: Any, span: int) -> Any:
            return element_address(
                context, builder, (array_type, types.int64), (array, index), span
            )

        following = done = builder.append_basic_block()
        entry = builder.switch(count, done)
        for column in range(MAX_BLOCK_COLUMNS):
            block = builder.append_basic_block()
            entry.add_case(column + 1, block)
            builder.position_at_end(block)
            byte = builder.load(address(data, data_array, builder.add(start, _I64(column)), 1))
            cell = builder.add(builder.zext(byte, _I64), _I64(column * COLUMN_CELLS))
            place = address(cells, cell_array, builder.mul(cell, _I64(len(lanes))), len(lanes))
            place = builder.bitcast(place, kind.as_pointer())
            builder.store(builder.add(builder.load(place, align=8), vector), place, align=8)
            builder.branch(following)
            following = block
        builder.position_at_end(done)

    return types.void(cells, data, types.uint64, types.int64, addend), generate
