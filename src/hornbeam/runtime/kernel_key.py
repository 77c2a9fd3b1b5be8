"""The name of a compiled kernel: a digest of all that went into it, but for the processor.

It holds no path, and no version that the machine code does not depend on, so kernels compiled on
one machine are found on another.
"""

import contextlib
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite.binding
import llvmlite.ir
import numba
import numpy as np

_LIBRARIES = ("numba", "numpy", "llvmlite")


def kernel_key(dispatcher: Any, signature: tuple[Any, ...]) -> str:
    """Names the machine code of the kernel `dispatcher` for arguments of the given Numba types."""
    parts = [_toolchain(), repr(signature), *_classes(signature), *_describe(dispatcher, [], set())]
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]
    return f"{dispatcher.py_func.__name__}-{digest}"


def note_source(function: Callable[..., Any]) -> None:
    """Digest a function's file as it is imported. By the first call, the file may be another."""
    with contextlib.suppress(OSError):
        _file_digest(function.__code__.co_filename)


@functools.cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@functools.cache
def _toolchain() -> str:
    settings = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "USING_SVML")
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    values = [int(getattr(numba.config, name) or 0) for name in settings]
    return repr(
        (versions, getattr(sys, "abiflags", ""), llvmlite.binding.get_process_triple(), values)
    )


def _classes(kinds: Any) -> Iterator[str]:
    """The named tuples among Numba types, whose own names leave out their modules and fields."""
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield _class(kind.instance_class)
        if isinstance(kind, numba.types.BaseTuple):
            yield from _classes(kind)


def _class(value: type) -> str:
    members = getattr(value, "_fields", None) or getattr(value, "__members__", "")
    return f"{value.__module__}.{value.__qualname__} {members!r}"


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _bytecode(code: CodeType) -> str:
    """What Numba reads of a function. Comments, and the rest of its file, are no part of it."""
    constants = [
        sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
        for constant in code.co_consts
        if not isinstance(constant, CodeType)
    ]
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars
    return repr((code.co_code, code.co_exceptiontable, constants, code.co_names, arguments))


def _describe(value: Any, names: list[str], seen: set[int]) -> Iterator[str]:
    """`value` and whatever compiling it would freeze into machine code.

    `names` are those that its user mentions, and so the attributes of a module that matter.
    """
    value = getattr(value, "_defn", None) or value  # an intrinsic's function
    if value is None or isinstance(value, int | float | str | bytes | np.generic | np.dtype):
        yield repr(value)
    elif isinstance(value, numba.types.Type | llvmlite.ir.Type):
        yield str(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple | list | dict):
        yield _class(type(value))
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe(item, names, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.startswith("hornbeam."):
            for name in names:
                if name in vars(value) and not isinstance(vars(value)[name], ModuleType):
                    yield from _describe(vars(value)[name], names, seen)
    elif inspect.isclass(value):
        yield _class(value)
    elif hasattr(value, "py_func") or inspect.isfunction(value):
        yield from _function(value, seen)
    else:
        yield getattr(value, "__name__", "")


def _function(value: Any, seen: set[int]) -> Iterator[str]:
    function = getattr(value, "py_func", value)
    if function.__module__.partition(".")[0] in _LIBRARIES:
        yield function.__name__
        return
    yield f"{function.__module__}.{function.__qualname__}"
    if id(value) in seen:
        return
    seen.add(id(value))
    codes = list(_nested(function.__code__))
    if function is value:
        # Python that runs while compiling, as an intrinsic does, can use anything in its file.
        yield _file_digest(function.__code__.co_filename)
    else:
        yield repr(sorted(value.targetoptions.items()))
        yield from map(_bytecode, codes)
    names = [name for code in codes for name in code.co_names]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    for item in (*used, *(function.__defaults__ or ())):
        yield from _describe(item, names, seen)
