"""Numba types for WIDTH float64 or int64 at once, so that a scalar formula also serves for vectors.

Arithmetic, `min`, `max` and comparisons work lane by lane and round as they do on scalars; a
number beside a vector stands for itself in every lane. Comparisons give a vector of flags.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from hornbeam.runtime.intrinsics import element_address, intrinsic, splat

WIDTH = 8
# `as_floats` is exact for integers below this in size.
EXACT_BELOW = 2**51
# Where such an integer is added to the bits of this float, it is added to its value.
BIAS, BIAS_BITS = 1.5 * 2.0**52, 0x4338 << 48

_I64 = ir.IntType(64)


class _Floats(types.Type):  # type: ignore[misc]
    lane, layout = types.float64, ir.VectorType(ir.DoubleType(), WIDTH)


class _Integers(types.Type):  # type: ignore[misc]
    lane, layout = types.int64, ir.VectorType(_I64, WIDTH)


class _Flags(types.Type):  # type: ignore[misc]
    lane, layout = types.boolean, ir.VectorType(ir.IntType(1), WIDTH)


_FLOATS, _INTEGERS, _FLAGS = _Floats("floats"), _Integers("integers"), _Flags("flags")
for _family in (_Floats, _Integers, _Flags):
    register_model(_family)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.layout))


def _define(function: Any, vector: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Let a binary `function` take this kind of vector. It gives one, unless `result` says else."""

    def result_type(a: Any, b: Any) -> Any:
        return (result or vector) if vector in (a, b) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def spread(value: Any, kind: Any) -> Any:
            if kind == vector:
                return value
            return splat(builder, context.cast(builder, value, kind, vector.lane), WIDTH)

        return emit(builder, *map(spread, arguments, signature.args))

    type_callable(function)(lambda _: result_type)
    family = type(vector)
    for kinds in ((family, family), (family, types.Number), (types.Number, family)):
        lower_builtin(function, *kinds)(generate)


_define(operator.add, _FLOATS, ir.IRBuilder.fadd)
_define(operator.sub, _FLOATS, ir.IRBuilder.fsub)
_define(operator.mul, _FLOATS, ir.IRBuilder.fmul)
_define(operator.truediv, _FLOATS, ir.IRBuilder.fdiv)
_define(operator.gt, _FLOATS, lambda code, a, b: code.fcmp_ordered(">", a, b), _FLAGS)
_define(operator.ge, _FLOATS, lambda code, a, b: code.fcmp_ordered(">=", a, b), _FLAGS)
_define(operator.le, _FLOATS, lambda code, a, b: code.fcmp_ordered("<=", a, b), _FLAGS)
_define(min, _FLOATS, lambda code, a, b: code.select(code.fcmp_ordered("<", b, a), b, a))
_define(max, _FLOATS, lambda code, a, b: code.select(code.fcmp_ordered(">", b, a), b, a))
type_callable(operator.neg)(lambda _: lambda a: a if a == _FLOATS else None)
lower_builtin(operator.neg, _Floats)(lambda _, code, signature, values: code.fneg(values[0]))
_define(operator.and_, _FLAGS, ir.IRBuilder.and_)
_define(operator.add, _INTEGERS, ir.IRBuilder.add)
_define(operator.sub, _INTEGERS, ir.IRBuilder.sub)
_define(operator.mul, _INTEGERS, ir.IRBuilder.mul)
_define(operator.and_, _INTEGERS, ir.IRBuilder.and_)
_define(operator.or_, _INTEGERS, ir.IRBuilder.or_)
_define(operator.lshift, _INTEGERS, ir.IRBuilder.shl)
_define(operator.rshift, _INTEGERS, ir.IRBuilder.ashr)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """To the int64 or the vector at `array[index]`, which are the first two arguments."""
    span = 1 if kind == types.int64 else WIDTH
    address = element_address(context, builder, signature.args, arguments, span)
    return builder.bitcast(address, context.get_value_type(kind).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(cgutils.int32_t, WIDTH)([*lanes]))


@intrinsic
def zeros(_: Any) -> Any:
    """A vector of integers."""
    return _INTEGERS(), lambda *_: _Integers.layout(None)


@intrinsic
def load_like(_: Any, array: Any, index: Any, like: Any) -> Any:
    """`array[index]`; or if `like` is a vector, the WIDTH int64 from there on."""
    kind = like if like == _INTEGERS else types.int64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, kind), align=8)

    return kind(array, index, kind), generate


@intrinsic
def load_floats(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, _FLOATS), align=8)

    return _FLOATS(array, index), generate


@intrinsic
def as_bits(_: Any, floats: Any) -> Any:
    """The bits of a float64, or of a vector of them, as integers."""
    kind = _INTEGERS if floats == _FLOATS else types.int64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(kind))

    return kind(floats), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write an int64, or a vector of them, from `array[index]` on."""
    kind = value if value == _INTEGERS else types.int64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, kind), align=8)

    return types.void(array, index, kind), generate


@intrinsic
def as_floats(_: Any, integers: Any) -> Any:
    """Only AVX-512 has an instruction for this, and two additions beat its substitute."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.add(arguments[0], _Integers.layout([BIAS_BITS] * WIDTH))
        return builder.fsub(builder.bitcast(bits, _Floats.layout), _Floats.layout([BIAS] * WIDTH))

    return _FLOATS(_INTEGERS), generate


@intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """The even lanes of two vectors of integers, and the odd ones."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = arguments
        halves = [_shuffle(builder, first, second, range(odd, 2 * WIDTH, 2)) for odd in (0, 1)]
        return cgutils.pack_array(builder, halves)

    return types.UniTuple(_INTEGERS, 2)(_INTEGERS, _INTEGERS), generate


@intrinsic
def running_sums(_: Any, integers: Any, before: Any) -> Any:
    """Each lane plus all lower ones and the last lane of `before`. LLVM cannot vectorise this."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, earlier = arguments
        for bit in range(WIDTH.bit_length() - 1):
            lanes = range(WIDTH - (1 << bit), 2 * WIDTH - (1 << bit))
            sums = builder.add(sums, _shuffle(builder, _Integers.layout(None), sums, lanes))
        return builder.add(sums, _shuffle(builder, earlier, earlier, [WIDTH - 1] * WIDTH))

    return _INTEGERS(_INTEGERS, _INTEGERS), generate


@intrinsic
def last_lane(_: Any, integers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], _I64(WIDTH - 1))

    return types.int64(_INTEGERS), generate


def _reducer(operation: str) -> Callable[..., Any]:
    def reduce(_: Any, integers: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.FunctionType(_I64, [_Integers.layout])
            name = f"llvm.vector.reduce.{operation}.v{WIDTH}i64"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, name), arguments
            )

        return types.int64(_INTEGERS), generate

    return intrinsic(reduce)


# Over the lanes of a vector of integers. The sum wraps round.
sum_of_lanes, or_of_lanes = _reducer("add"), _reducer("or")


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
        best = builder.select(arguments[1], arguments[0], _Floats.layout([-math.inf] * WIDTH))
        for bit in reversed(range(WIDTH.bit_length() - 1)):
            other = _shuffle(builder, best, best, (i ^ (1 << bit) for i in range(WIDTH)))
            best = builder.select(builder.fcmp_ordered(">", other, best), other, best)
        return builder.extract_element(best, _I64(0))

    return types.float64(_FLOATS, _FLAGS), generate
