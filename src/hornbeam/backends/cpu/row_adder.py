"""The innermost step of a histogram: adding one row to a cell in each of its columns.

A loop over the columns spends about a third of its instructions on addresses and leftovers. Here
every column has code of its own, with its cells at a constant offset, and a jump leaves that chain
at the row's last column. Bins are read a group at a time, ahead of the group's stores, so that the
processor knows early which cells clash with those of the rows before.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hornbeam.backends.cpu.blocks import COLUMN_CELLS, MAX_BLOCK_COLUMNS
from hornbeam.backends.cpu.packing import COUNT_BITS
from hornbeam.runtime.intrinsics import element_address, intrinsic

_GROUP = 4
_I64 = ir.IntType(64)


@intrinsic
def pair_of(_: Any, gradients: Any, row: Any) -> Any:
    """A row's two int32 as a cell of the form PAIR, which never leaves its vector register."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored, wide = ir.VectorType(ir.IntType(32), 2), ir.VectorType(_I64, 2)
        address = element_address(context, builder, signature.args, arguments)
        pair = builder.load(builder.bitcast(address, stored.as_pointer()), align=4)
        pair = builder.shl(builder.sext(pair, wide), wide([0, COUNT_BITS]))
        pair = builder.add(pair, wide([0, 1]))
        return cgutils.pack_array(builder, [builder.extract_element(pair, _I64(i)) for i in (0, 1)])

    return types.UniTuple(types.int64, 2)(gradients, row), generate


def _count_up(builder: Any, count: Any, most: int, emit: Callable[[int], None]) -> None:
    """Emit steps 0 to `most` - 1 as one chain, which is left after `count` of them."""
    done = builder.append_basic_block()
    for step in range(most):
        block = builder.append_basic_block()
        branch = builder.cbranch(builder.icmp_signed(">", count, _I64(step)), block, done)
        branch.set_weights([99, 1])
        builder.position_at_end(block)
        emit(step)
    builder.branch(done)
    builder.position_at_end(done)


@intrinsic
def add_row(_: Any, cells: Any, data: Any, at: Any, columns: Any, addend: Any) -> Any:
    """For each j below `columns`, add `addend` to cell `data[at + j]`.

    `addend` is a tuple of int64, and a cell is as many elements of `cells`. If `data` is bytes,
    each column's cells are counted from `j * COLUMN_CELLS`.
    """
    step = _I64(COLUMN_CELLS if data.dtype == types.uint8 else 0)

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

        def cell_of(column: Any) -> Any:
            stored = builder.load(address(data, data_array, builder.add(start, column), 1))
            cell = builder.add(builder.zext(stored, _I64), builder.mul(column, step))
            place = address(cells, cell_array, builder.mul(cell, _I64(len(lanes))), len(lanes))
            return builder.bitcast(place, kind.as_pointer())

        def add_to(group: list[Any]) -> None:
            for place in [cell_of(column) for column in group]:
                builder.store(builder.add(builder.load(place, align=8), vector), place, align=8)

        def add_group(number: int) -> None:
            add_to([_I64(_GROUP * number + j) for j in range(_GROUP)])

        groups, leftovers = builder.udiv(count, _I64(_GROUP)), builder.urem(count, _I64(_GROUP))
        grouped = builder.sub(count, leftovers)
        _count_up(builder, groups, MAX_BLOCK_COLUMNS // _GROUP, add_group)
        _count_up(builder, leftovers, _GROUP - 1, lambda j: add_to([builder.add(grouped, _I64(j))]))

    return types.void(cells, data, types.uint64, types.int64, addend), generate
