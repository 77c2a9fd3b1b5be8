"""Turning a thread's cells into cumulative sums, eight bins at a time.

LLVM cannot vectorise a running sum. Here each cell takes one addition of a pair, and eight sums are
then transposed, so that a row of the histogram takes one store for them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hornbeam.backends.cpu.row_adder import COUNT_BITS
from hornbeam.runtime.intrinsics import element_address, emit_prefetch, intrinsic

GROUP = 8
# A store that misses the cache holds up all later ones, so its line is fetched this far ahead.
_GROUPS_AHEAD = 6
_I64 = ir.IntType(64)
_PAIR, _LANES = ir.VectorType(_I64, 2), ir.VectorType(_I64, GROUP)


@intrinsic
def accumulate_groups(_: Any, cells: Any, cell: Any, rows: Any, at: Any, groups: Any) -> Any:
    """Write the running sums of `groups` times GROUP cells from `cell` on, and zero the cells.

    `rows` are a histogram's gradients, hessians and counts, which are written from `at` on.
    Returns the last sum as a cell holds it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell_array, first_cell, row_arrays, first_bin, count = arguments

        def pointer(kind: Any, array: Any, index: Any, vector: Any) -> Any:
            kinds, values = (kind, types.int64), (array, index)
            address = element_address(context, builder, kinds, values, vector.count)
            return builder.bitcast(address, vector.as_pointer())

        def pick(first: Any, second: Any, *lanes: int) -> Any:
            return builder.shuffle_vector(
                first, second, ir.VectorType(cgutils.int32_t, len(lanes))(lanes)
            )

        def join(vectors: list[Any]) -> Any:
            if len(vectors) == 1:
                return vectors[0]
            half = len(vectors) // 2
            return pick(join(vectors[:half]), join(vectors[half:]), *range(4 * half))

        total = cgutils.alloca_once_value(builder, _PAIR(None))
        with cgutils.for_range(builder, count) as group:
            step = builder.mul(group.index, _I64(GROUP))
            start, sums = builder.mul(builder.add(first_cell, step), _I64(2)), [builder.load(total)]
            for i in range(GROUP):
                own = pointer(cells, cell_array, builder.add(start, _I64(2 * i)), _PAIR)
                sums.append(builder.add(sums[-1], builder.load(own, align=8)))
            builder.store(sums[-1], total)
            whole = ir.VectorType(_I64, 2 * GROUP)
            builder.store(whole(None), pointer(cells, cell_array, start, whole), align=8)

            # Shuffles that stay within pairs are the cheapest, so every other sum is joined first.
            even, odd = join(sums[1::2]), join(sums[2::2])
            firsts = [lane + side for lane in range(0, GROUP, 2) for side in (0, GROUP)]
            grads, packed = (pick(even, odd, *(lane + i for lane in firsts)) for i in (0, 1))
            hesses = builder.ashr(packed, _LANES([COUNT_BITS] * GROUP))
            counts = builder.and_(packed, _LANES([2**COUNT_BITS - 1] * GROUP))
            arrays = cgutils.unpack_tuple(builder, row_arrays)
            for array, lanes in zip(arrays, (grads, hesses, counts), strict=True):
                place = pointer(rows[0], array, builder.add(first_bin, step), _LANES)
                emit_prefetch(builder, builder.gep(place, [_I64(_GROUPS_AHEAD)]))
                builder.store(lanes, place, align=8)
        last = builder.load(total)
        return cgutils.pack_array(builder, [builder.extract_element(last, _I64(i)) for i in (0, 1)])

    signature = types.UniTuple(types.int64, 2)(cells, types.int64, rows, types.int64, types.int64)
    return signature, generate
