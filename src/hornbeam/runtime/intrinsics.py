"""Machine operations that Numba has no spelling for. They can be called only from kernels.

Those that take an array take a contiguous one, and an index that is not negative.
"""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _numba_intrinsic

from hornbeam.runtime.kernel import CHECKED, Array, inline

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _numba_intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def element_address(context: Any, builder: Any, kinds: Any, values: Any, span: int = 1) -> Any:
    """The address of element values[1] of the array values[0], checked for `span` elements."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = context.cast(builder, values[1], kinds[1], types.int64)
    if CHECKED and span:
        cgutils.do_boundscheck(context, builder, index, array.nitems)
        cgutils.do_boundscheck(context, builder, builder.add(index, _I64(span - 1)), array.nitems)
    return builder.gep(array.data, [index])


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with `value` in every lane."""
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_I32, lanes)(None))


@intrinsic
def add_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """`array[index] += first; array[index + 1] += second` on int64, as one vector operation."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(_I64, 2)
        address = element_address(context, builder, signature.args, arguments, span=2)
        address = builder.bitcast(address, pair.as_pointer())
        addend = builder.insert_element(ir.Constant(pair, None), arguments[2], _I32(0))
        addend = builder.insert_element(addend, arguments[3], _I32(1))
        builder.store(builder.add(builder.load(address, align=8), addend), address, align=8)

    return types.void(array, index, types.int64, types.int64), generate


def emit_prefetch(builder: Any, address: Any, locality: int = 3) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    read, data = _I32(0), _I32(1)
    builder.call(
        function, [builder.bitcast(address, cgutils.voidptr_t), read, _I32(locality), data]
    )


def _prefetcher(locality: int) -> Callable[..., Any]:
    def fetch(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = element_address(context, builder, signature.args, arguments, span=0)
            emit_prefetch(builder, address, locality)

        return types.void(array, index), generate

    return intrinsic(fetch)


# Start fetching `array[index]`; an index out of range is harmless. `prefetch` is for what is far
# ahead: it fills the second-level cache, which can wait for more lines at once than the first.
prefetch, prefetch_near = _prefetcher(2), _prefetcher(3)


@intrinsic
def count_below(_: Any, array: Any, index: Any, value: Any) -> Any:
    """How many of the 16 floats or uint32 from `array[index]` on are below `value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(arguments[2].type, 16)
        address = element_address(context, builder, signature.args, arguments, span=16)
        values = builder.load(builder.bitcast(address, kind.as_pointer()), align=4)
        everywhere = splat(builder, arguments[2], 16)
        compare = builder.icmp_unsigned if kind.element == _I32 else builder.fcmp_ordered
        below = builder.bitcast(compare("<", values, everywhere), ir.IntType(16))
        return builder.ctpop(builder.zext(below, _I64))

    return types.int64(array, index, array.dtype), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of the lowest bit that is set, or 64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.uint64(types.uint64), generate


def _bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """The bits of a float64, as an int64."""
    return types.int64(types.float64), _bitcast


@intrinsic
def bits_float(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), _bitcast


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            element_address(context, builder, signature.args, arguments), "seq_cst", 8
        )

    return types.int64(array, index), generate


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an int64 element, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = element_address(context, builder, signature.args, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "seq_cst")

    return types.int64(array, index, types.int64), generate


@intrinsic
def atomic_replace(_: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Set an int64 element to `new` if it holds `old`, and return whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = element_address(context, builder, signature.args, arguments)
        outcome = builder.cmpxchg(address, arguments[2], arguments[3], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, index, types.int64, types.int64), generate


@intrinsic
def spin_hint(_: Any) -> Any:
    """Tell an x86 core that this is a waiting loop, so that its other thread gets the units."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if context.codegen().magic_tuple()[0].startswith("x86_64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            pause = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause")
            builder.call(pause, [])

    return types.void(), generate


@intrinsic
def yield_thread(_: Any) -> Any:
    """Let any thread that is waiting for this core run."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(_I32, [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.void(), generate


def with_constant(most: int) -> Callable[..., Any]:
    """Makes `call(piece, arguments, number)`, which is `piece(*arguments, number)`.

    The inline `piece` is compiled once more for each number from 1 to `most`, as a constant.
    """

    @intrinsic
    def call(_: Any, piece: Any, arguments: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            kinds = piece.get_call_type(context.typing_context, (*arguments, types.int64), {})
            function = context.get_function(piece, kinds)
            leading = cgutils.unpack_tuple(builder, values[1])
            other, done = builder.append_basic_block(), builder.append_basic_block()
            switch, cases = builder.switch(values[2], other), [(values[2], other)]
            for constant in range(1, most + 1):
                cases.append((_I64(constant), builder.append_basic_block()))
                switch.add_case(*cases[-1])
            for value, block in cases:
                builder.position_at_end(block)
                function(builder, [*leading, value])
                builder.branch(done)
            builder.position_at_end(done)

        return types.void(piece, arguments, types.int64), generate

    return call


@intrinsic
def for_each_interleaved(_: Any, count: Any, piece: Any, arguments: Any) -> Any:
    """Call the inline `piece(i, *arguments)` for each i below `count`, four vectors at a time.

    LLVM takes a long formula one vector at a time, and each of its steps then waits for the last.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kinds = piece.get_call_type(context.typing_context, (types.uint64, *arguments), {})
        function, rest = (
            context.get_function(piece, kinds),
            cgutils.unpack_tuple(builder, values[2]),
        )
        with cgutils.for_range(builder, values[0]) as loop:
            function(builder, [loop.index, *rest])
            latch = builder.block
        hint = builder.module.add_metadata(["llvm.loop.interleave.count", _I32(4)])
        # A loop's description begins with itself; the name only keeps it apart until then.
        own = builder.module.add_metadata([builder.module.get_unique_name("loop"), hint])
        own.operands = own, hint
        latch.terminator.set_metadata("llvm.loop", own)

    return types.void(types.int64, piece, arguments), generate


@inline
def lock(locks: Array, index: int) -> None:
    while not atomic_replace(locks, index, 0, 1):
        yield_thread()


@inline
def unlock(locks: Array, index: int) -> None:
    atomic_add(locks, index, -1)
