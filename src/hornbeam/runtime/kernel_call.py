"""Kernels with their leading arguments given, for Python or for another kernel to call.

A kernel that another calls by name is optimised once more inside each caller, and has to be known
where the caller is written. A `KernelCall` is an ordinary argument, and is compiled only once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numba
from numba import types
from numba.core import cgutils

from hornbeam.runtime.intrinsics import intrinsic
from hornbeam.runtime.kernel import pinned

_Result = TypeVar("_Result")

_addresses: dict[object, int] = {}


class KernelCall(NamedTuple):
    """A kernel that returns nothing or a bool, with its leading arguments."""

    address: int
    arguments: tuple[Any, ...]


def with_leading(
    compiled: Callable[..., _Result], arguments: tuple[Any, ...], examples: tuple[Any, ...] = ()
) -> Callable[..., _Result]:
    """A `pinned` kernel with its leading arguments given. The rest must be like `examples`."""
    return partial(pinned(compiled, *arguments, *examples), *arguments)


def bind(
    compiled: Callable[..., Any], arguments: tuple[Any, ...], examples: tuple[Any, ...]
) -> KernelCall:
    """A call must pass further arguments of exactly the types of `examples`. Nothing checks."""
    entry_point = pinned(compiled, *arguments, *examples)
    if entry_point not in _addresses:
        signature = tuple(map(numba.typeof, (*arguments, *examples)))
        result = cast(Any, compiled).overloads[signature]
        _addresses[entry_point] = result.library.get_pointer_to_function(
            result.fndesc.llvm_func_name
        )
    return KernelCall(_addresses[entry_point], arguments)


def _caller(result: Any) -> Callable[..., Any]:
    def make_call(_: Any, call: Any, further: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            convention, kinds = context.call_conv, (*call[1], *further)
            address, leading = cgutils.unpack_tuple(builder, arguments[0])
            values = cgutils.unpack_tuple(builder, leading)
            values += cgutils.unpack_tuple(builder, arguments[1])
            kind = convention.get_function_type(result, kinds)
            function = builder.inttoptr(address, kind.as_pointer())
            status, value = convention.call_function(builder, function, result, kinds, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        return result(call, further), generate

    return intrinsic(make_call)


# Inside a kernel, `invoke(call, further)` makes the call with the tuple of further arguments after
# its own. `ask` is the same for a kernel that returns a bool.
invoke, ask = _caller(types.none), _caller(types.boolean)
