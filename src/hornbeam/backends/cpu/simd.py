"""A Numba type for WIDTH float64 at once, so that a scalar formula also serves as a vector one.

Arithmetic, `min`, `max` and comparisons work lane by lane and round as they do on scalars; a
number beside a vector stands for itself in every lane. Comparisons give a vector of flags.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from hornbeam.runtime.intrinsics import element_address, intrinsic, splat

WIDTH = 8
# `load_integers` is exact for integers below this in size.
EXACT_BELOW = 2**51
# Where such an integer is added to the bits of this float, it is added to its value.
BIAS, BIAS_BITS = 1.5 * 2.0**52, 0x4338 << 48

_I64 = ir.IntType(64)


class _Vector(types.Type):  # type: ignore[misc]
    pass


_FLOATS, _FLAGS = _Vector("float_vector"), _Vector("flag_vector")
_LAYOUTS = {
    _FLOATS: ir.VectorType(ir.DoubleType(), WIDTH),
    _FLAGS: ir.VectorType(ir.IntType(1), WIDTH),
}
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LAYOUTS[kind]))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _Vector):
        return value
    return splat(builder, context.cast(builder, value, kind, types.float64), WIDTH)


def _define(function: Any, result: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Let a binary `function` take vectors."""

    def result_type(a: Any, b: Any) -> Any:
        return result if isinstance(a, _Vector) or isinstance(b, _Vector) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *each) for each in given))

    type_callable(function)(lambda _: result_type)
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *kinds)(generate)


_define(operator.add, _FLOATS, ir.IRBuilder.fadd)
_define(operator.sub, _FLOATS, ir.IRBuilder.fsub)
_define(operator.mul, _FLOATS, ir.IRBuilder.fmul)
_define(operator.truediv, _FLOATS, ir.IRBuilder.fdiv)
_define(operator.and_, _FLAGS, ir.IRBuilder.and_)
_define(operator.gt, _FLAGS, lambda code, a, b: code.fcmp_ordered(">", a, b))
_define(operator.ge, _FLAGS, lambda code, a, b: code.fcmp_ordered(">=", a, b))
_define(operator.le, _FLAGS, lambda code, a, b: code.fcmp_ordered("<=", a, b))
_define(min, _FLOATS, lambda code, a, b: code.select(code.fcmp_ordered("<", b, a), b, a))
_define(max, _FLOATS, lambda code, a, b: code.select(code.fcmp_ordered(">", b, a), b, a))
type_callable(operator.neg)(lambda _: lambda a: a if a == _FLOATS else None)
lower_builtin(operator.neg, _Vector)(lambda _, code, signature, values: code.fneg(values[0]))


@intrinsic
def load_integers(_: Any, array: Any, index: Any, addend: Any) -> Any:
    """The WIDTH int64 from `array[index]` on, each plus `addend`, as floats.

    Only AVX-512 has an instruction for this, and two additions are faster than its substitute.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = element_address(context, builder, signature.args, arguments, WIDTH)
        pointer = builder.bitcast(address, ir.VectorType(_I64, WIDTH).as_pointer())
        biased = splat(builder, builder.add(arguments[2], _I64(BIAS_BITS)), WIDTH)
        bits = builder.add(builder.load(pointer, align=8), biased)
        floats = _LAYOUTS[_FLOATS]
        return builder.fsub(builder.bitcast(bits, floats), floats([BIAS] * WIDTH))

    return _FLOATS(array, index, types.int64), generate


@intrinsic
def flag_bits(_: Any, flags: Any) -> Any:
    """Bit i is the flag of lane i."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), _I64)

    return types.uint64(_FLAGS), generate


@intrinsic
def greatest(_: Any, values: Any, flags: Any) -> Any:
    """The greatest of the flagged lanes, none of which is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        best = builder.select(arguments[1], arguments[0], _LAYOUTS[_FLOATS]([-math.inf] * WIDTH))
        for bit in reversed(range(WIDTH.bit_length() - 1)):
            lanes = ir.VectorType(cgutils.int32_t, WIDTH)([i ^ (1 << bit) for i in range(WIDTH)])
            other = builder.shuffle_vector(best, best, lanes)
            best = builder.select(builder.fcmp_ordered(">", other, best), other, best)
        return builder.extract_element(best, _I64(0))

    return types.float64(_FLOATS, _FLAGS), generate
