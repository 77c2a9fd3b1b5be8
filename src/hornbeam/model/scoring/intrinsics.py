"""The things that prediction's kernels cannot say in Python.

They are plain LLVM with no instruction set named, so they compile for any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Rows that one sweep of a tree handles: 4 registers with AVX-512, 8 with AVX2, 16 with NEON.
LANES = 256
# The code for so many rows is kept together, or AVX2's registers would overflow into memory.
_PIECE = 64


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def stack_array(typing_context: Any, count: Any, dtype: Any) -> Any:
    """An array of constant length on the kernel's stack."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        element = context.get_data_type(dtype.dtype)
        data = cgutils.alloca_once(builder, element, size=count.literal_value)
        length = context.get_constant(types.intp, count.literal_value)
        item = context.get_constant(types.intp, context.get_abi_sizeof(element))
        context.populate_array(
            array, data=data, shape=[length], strides=[item], itemsize=item, meminfo=None
        )
        return array._getvalue()

    return array_type(count, dtype), generate


@intrinsic  # type: ignore[untyped-decorator]
def choose(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, which the compiler may not turn into a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return if_true(types.boolean, if_true, if_true), generate


@intrinsic  # type: ignore[untyped-decorator]
def sweep_steps(
    typing_context: Any, steps: Any, first: Any, count: Any, planes: Any, labels: Any, at: Any
) -> Any:
    """Label `LANES` rows at once, keeping the labels in registers. With signed bytes, it means:

    label = 0
    for number, (slot, mask, limit, parent) in enumerate(steps[first : first + count], 1):
        if label == parent and (planes[slot, row] & mask) > limit:
            label = number
    labels[at + row] = label
    """
    byte = ir.IntType(8)
    vector = ir.VectorType(byte, _PIECE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(argument: int, offset: Any, kind: Any) -> Any:
            array = context.make_array(signature.args[argument])
            data = array(context, builder, arguments[argument]).data
            start = builder.bitcast(data, byte.as_pointer())
            return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

        def field(step: Any, name: str) -> Any:
            record = steps.dtype
            offset = builder.add(builder.mul(step, size(record.size)), size(record.offset(name)))
            return builder.load(address(0, offset, context.get_data_type(record.typeof(name))))

        def repeated(value: Any) -> Any:
            one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), _PIECE)(None))

        size = context.get_value_type(types.intp)
        states = {start: cgutils.alloca_once(builder, vector) for start in range(0, LANES, _PIECE)}
        for state in states.values():
            builder.store(vector(None), state)
        with cgutils.for_range(builder, arguments[2]) as loop:
            step = builder.add(arguments[1], loop.index)
            slot = builder.mul(builder.zext(field(step, "slot"), size), size(LANES))
            mask, limit, parent = (repeated(field(step, n)) for n in ("mask", "limit", "parent"))
            number = repeated(builder.trunc(builder.add(loop.index, size(1)), byte))
            for start, state in states.items():
                plane = builder.load(address(3, builder.add(slot, size(start)), vector), align=1)
                right = builder.icmp_signed(">", builder.and_(plane, mask), limit)
                label = builder.load(state)
                here = builder.icmp_unsigned("==", label, parent)
                builder.store(builder.select(builder.and_(here, right), number, label), state)
        for start, state in states.items():
            place = builder.add(arguments[5], size(start))
            builder.store(builder.load(state), address(4, place, vector), align=1)
        return context.get_dummy_value()

    return types.none(steps, types.intp, types.intp, planes, labels, types.intp), generate
