"""Sixteen float32 values that kernels treat as one.

The width is fixed, and products are rounded before they are added, so a sum has the same bits on
every processor. LLVM maps the sixteen lanes onto whatever vector registers there are.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from hornbeam.runtime.kernel import CHECKED, Array, Scalar, inline

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType()
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_INT, len(picks)), picks)
    )


@_intrinsic
def _load(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _VECTOR), align=4)

    return _lanes(array, types.int64), emit


@_intrinsic
def _store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _VECTOR), align=4)

    return types.none(array, types.int64, _lanes), emit


@_intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start fetching the cache line of `array[at]`, to be written."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args, ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], shape)
        builder.call(function, [pointer, _INT(1), _INT(3), _INT(1)])

    return types.none(array, types.int64), emit


@_intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), args[0], _INT(0))
        return _shuffle(builder, first, [0] * LANES)

    return _lanes(types.float32), emit


@_intrinsic
def add_product(typing: Any, base: Any, left: Any, right: Any) -> Any:
    """`base + left * right`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], builder.fmul(args[1], args[2]))

    return _lanes(_lanes, _lanes, _lanes), emit


@_intrinsic
def lane_sum(typing: Any, value: Any) -> Any:
    """The sum of the lanes: the upper half is added to the lower until one is left."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            lower = _shuffle(builder, vector, list(range(half)))
            vector = builder.fadd(lower, _shuffle(builder, vector, list(range(half, 2 * half))))
        return builder.extract_element(vector, _INT(0))

    return types.float32(_lanes), emit


@inline
def load(array: Array, at: Scalar) -> Any:
    if CHECKED:
        assert 0 <= at <= len(array) - LANES, "lanes read out of bounds"
    return _load(array, at)


@inline
def store(array: Array, at: Scalar, value: Any) -> None:
    if CHECKED:
        assert 0 <= at <= len(array) - LANES, "lanes written out of bounds"
    _store(array, at, value)


@inline
def add_scaled(
    into: Array, at: Scalar, scale: Scalar, source: Array, origin: Scalar, width: Scalar
) -> None:
    """Add `scale` times `width` values from `source[origin:]` to `into[at:]`."""
    for lane in range(0, width, LANES):
        part = load(source, origin + lane)
        store(into, at + lane, add_product(load(into, at + lane), broadcast(scale), part))
