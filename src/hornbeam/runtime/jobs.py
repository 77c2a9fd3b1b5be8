"""A function and its arguments written into memory, from where any thread can call it.

A job is an int64 array: the address of a small entry function, and then the arguments. It holds no
references, so whoever writes it keeps the arguments alive.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils

from hornbeam.runtime.intrinsics import intrinsic
from hornbeam.runtime.kernel import Array

_JOB_WORDS = 1024
_I64 = ir.IntType(64)
# The job's address, the number of a part, the count of parts, and the thread.
_ENTRY = (types.int64,) * 4


def empty_job() -> Array:
    return np.zeros(_JOB_WORDS, np.int64)


def empty_jobs(count: int) -> Array:
    return np.zeros((count, _JOB_WORDS), np.int64)


def _emit_entry(context: Any, module: Any, function: Any, arguments: Any, layout: Any) -> Any:
    convention = context.call_conv
    kind = convention.get_function_type(types.none, _ENTRY)
    entry = ir.Function(module, kind, module.get_unique_name("job"))
    entry.linkage = "internal"
    entry.attributes.add("noinline")
    # Left to itself LLVM uses half of AVX-512's width. llvmlite has no name for the attribute.
    set.add(entry.attributes, '"prefer-vector-width"="512"')
    builder = ir.IRBuilder(entry.append_basic_block())
    address, *part = convention.decode_arguments(builder, _ENTRY, entry)
    stored = builder.load(builder.inttoptr(address, layout.as_pointer()), align=8)
    signature = function.get_call_type(context.typing_context, (arguments, *_ENTRY[1:]), {})
    context.get_function(function, signature)(builder, [builder.extract_value(stored, 1), *part])
    convention.return_native_none(builder)
    return entry


@intrinsic
def write_job(_: Any, job: Any, function: Any, arguments: Any) -> Any:
    """The job will call `function(arguments, number, count, thread)`, which is a kernel's piece."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        layout = ir.LiteralStructType([_I64, context.get_value_type(arguments)])
        assert context.get_abi_sizeof(layout) <= 8 * _JOB_WORDS, "too many arguments for a job"
        entry = _emit_entry(context, builder.module, function, arguments, layout)
        stored = cgutils.make_anonymous_struct(builder, [builder.ptrtoint(entry, _I64), values[2]])
        memory = context.make_array(job)(context, builder, values[0]).data
        builder.store(stored, builder.bitcast(memory, layout.as_pointer()), align=8)

    return types.void(job, function, arguments), generate


@intrinsic
def call_job(_: Any, address: Any, number: Any, count: Any, thread: Any) -> Any:
    """Call the job at `address`. Return 0, or what `raise_again` needs to raise its error."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.none, _ENTRY).as_pointer()
        entry = builder.load(builder.inttoptr(values[0], kind.as_pointer()))
        status, _ = convention.call_function(builder, entry, types.none, _ENTRY, values)
        return builder.select(status.is_error, builder.ptrtoint(status.excinfoptr, _I64), _I64(0))

    return types.int64(*_ENTRY), generate


@intrinsic
def raise_again(_: Any, error: Any) -> Any:
    """Raise what `call_job` caught, if anything. Without allocation every error is a constant."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        details = builder.inttoptr(values[0], callconv.excinfo_ptr_t)
        status = SimpleNamespace(code=callconv.RETCODE_USEREXC, excinfoptr=details)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, values[0])):
            context.call_conv.return_status_propagate(builder, status)

    return types.void(types.int64), generate
