"""Vector operations of the partition. Processors without them use the scalar loops alone."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config

from hornbeam.runtime.intrinsics import element_address, intrinsic

LANES = 16
_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# LLVM can spell a compression anywhere, but only AVX-512 does it faster than a scalar loop.
CAN_COMPRESS = "+avx512bw" in _FEATURES.split(",")

_ROWS, _FLAGS = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.IntType(8), LANES)


@intrinsic
def place_lanes(_: Any, rows: Any, flags: Any, left: Any, right: Any) -> Any:
    """Of the LANES uint32 at `rows`, write those flagged to `left` and the others to `right`.

    Each argument is a pair of an array and an index. The left rows run on from their index, and
    the right rows run back from the last of LANES places. Both write all LANES places. Returns
    the number of left rows.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(place: int, kind: Any) -> Any:
            pair = cgutils.unpack_tuple(builder, arguments[place], 2)
            address = element_address(context, builder, signature.args[place].types, pair, LANES)
            return builder.bitcast(address, kind.as_pointer())

        values = builder.load(pointer(0, _ROWS), align=4)
        mask = builder.icmp_unsigned("!=", builder.load(pointer(1, _FLAGS), align=1), _FLAGS(None))
        kind = ir.FunctionType(_ROWS, [_ROWS, mask.type, _ROWS])
        name = "llvm.experimental.vector.compress.v16i32"
        compress = cgutils.get_or_insert_function(builder.module, kind, name)
        lefts = builder.call(compress, [values, mask, values])
        rights = builder.call(compress, [values, builder.not_(mask), values])
        backwards = ir.Constant(_ROWS, list(range(LANES))[::-1])
        builder.store(lefts, pointer(2, _ROWS), align=4)
        builder.store(builder.shuffle_vector(rights, rights, backwards), pointer(3, _ROWS), align=4)
        count = builder.ctpop(builder.bitcast(mask, ir.IntType(LANES)))
        return builder.zext(count, ir.IntType(64))

    return types.uint64(rows, flags, left, right), generate
