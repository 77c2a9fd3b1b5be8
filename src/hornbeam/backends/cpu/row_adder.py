"""The innermost step of a histogram: adding one row to a cell in each of its columns.

A loop over the columns spends about a third of its instructions on addresses and leftovers. Here
every column has code of its own, with its cells at a constant offset, and a jump leaves that chain
at the row's last column. A group of bins is read as one word, and a row's first groups are read
during the row before, so that the processor knows early which cells clash.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hornbeam.backends.cpu.blocks import COLUMN_CELLS, HEAD_BYTES, MAX_BLOCK_COLUMNS
from hornbeam.backends.cpu.packing import COUNT_BITS
from hornbeam.runtime.intrinsics import element_address, intrinsic

_GROUP = 4
_I64 = ir.IntType(64)
_HEAD = types.UniTuple(types.uint64, HEAD_BYTES // 8)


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


def _read(context: Any, builder: Any, kind: Any, array: Any, index: Any, bits: int) -> Any:
    """So many bits of an array of the Numba type `kind`, from its element `index` on."""
    span = bits // kind.dtype.bitwidth
    address = element_address(context, builder, (kind, types.int64), (array, index), span)
    return builder.load(builder.bitcast(address, ir.IntType(bits).as_pointer()), align=1)


@intrinsic
def head_of(_: Any, data: Any, at: Any) -> Any:
    """The HEAD_BYTES from `data[at]` on, for `add_row`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (array, start), step = arguments, 64 // data.dtype.bitwidth
        places = (builder.add(start, _I64(step * i)) for i in range(HEAD_BYTES // 8))
        words = [_read(context, builder, data, array, place, 64) for place in places]
        return cgutils.pack_array(builder, words)

    return _HEAD(data, types.uint64), generate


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
def add_row(_: Any, cells: Any, data: Any, at: Any, head: Any, columns: Any, addend: Any) -> Any:
    """For each j below `columns`, add `addend` to cell `data[at + j]`.

    `addend` is a tuple of int64, and a cell is as many elements of `cells`. If `data` is bytes,
    each column's cells are counted from `j * COLUMN_CELLS`. `head` is `head_of(data, at)`.
    """
    bits = data.dtype.bitwidth
    step = _I64(COLUMN_CELLS if data.dtype == types.uint8 else 0)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell_array, data_array, start, head_words, count, parts = arguments
        lanes = cgutils.unpack_tuple(builder, parts)
        kind = ir.VectorType(_I64, len(lanes))
        vector = kind(None)
        for lane, value in enumerate(lanes):
            vector = builder.insert_element(vector, value, _I64(lane))

        def read_group(first: Any) -> Any:
            """The bins of a group, from column `first` on, in the low bits of a word."""
            place, offset = builder.add(start, first), builder.mul(first, _I64(bits))
            word = builder.zext(
                _read(context, builder, data, data_array, place, _GROUP * bits), _I64
            )
            for number, held in enumerate(cgutils.unpack_tuple(builder, head_words)):
                is_there = builder.icmp_unsigned("==", builder.lshr(offset, _I64(6)), _I64(number))
                held = builder.lshr(held, builder.and_(offset, _I64(63)))
                word = builder.select(is_there, held, word)
            return word

        def add_to(first: Any, word: Any, j: int) -> None:
            stored = builder.and_(builder.lshr(word, _I64(bits * j)), _I64(2**bits - 1))
            cell = builder.add(stored, builder.mul(builder.add(first, _I64(j)), step))
            given = cell_array, builder.mul(cell, _I64(len(lanes)))
            place = element_address(context, builder, (cells, types.int64), given, len(lanes))
            place = builder.bitcast(place, kind.as_pointer())
            builder.store(builder.add(builder.load(place, align=8), vector), place, align=8)

        def add_group(number: int) -> None:
            first = _I64(_GROUP * number)
            word = read_group(first)
            for j in range(_GROUP):
                add_to(first, word, j)

        groups, leftovers = builder.udiv(count, _I64(_GROUP)), builder.urem(count, _I64(_GROUP))
        grouped = builder.sub(count, leftovers)
        _count_up(builder, groups, MAX_BLOCK_COLUMNS // _GROUP, add_group)
        last = read_group(grouped)
        _count_up(builder, leftovers, _GROUP - 1, lambda j: add_to(grouped, last, j))

    return types.void(cells, data, types.uint64, _HEAD, types.int64, addend), generate
