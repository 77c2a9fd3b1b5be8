"""The one way to compile a function.

Kernels are serial, run without the GIL and trust their indices. `HORNBEAM_CHECKED=1` adds bounds
checks to all of them, and turns on the invariants written as `if CHECKED: assert ...`.
"""

import gc
import itertools
import os
import secrets
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast, overload

import llvmlite.binding
import numba
import numpy.typing as npt
from numba._dispatcher import compute_fingerprint
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler_lock import global_compiler_lock
from numba.core.sigutils import normalize_signature

from hornbeam.runtime.kernel_cache import KernelCache
from hornbeam.runtime.parallel_compile import claim
from hornbeam.runtime.pieces import Piece, PieceCompiler

CHECKED = os.environ.get("HORNBEAM_CHECKED", "0") not in ("", "0")

Array: TypeAlias = npt.NDArray[Any]
# One element of a record array, or a machine integer or float inside a kernel.
Record: TypeAlias = Any
Scalar: TypeAlias = Any

_Function = TypeVar("_Function", bound=Callable[..., Any])

_entry_points: dict[tuple[object, bytes], Any] = {}

_OPTIONS: dict[str, Any] = {
    "boundscheck": CHECKED,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _lock_compiler() -> None:
    global_compiler_lock.acquire()
    llvmlite.binding.ffi.lib._lock.__enter__()


def _unlock_compiler() -> None:
    llvmlite.binding.ffi.lib._lock.__exit__()
    global_compiler_lock.release()


def _number_symbols_apart() -> None:
    """Only a serial number parts the symbols of two closures, which two processes may compile."""
    FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


_number_symbols_apart()
# A fork waits for other threads to leave the compiler, or the child would find it locked for good.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock_compiler, after_in_parent=_unlock_compiler, after_in_child=_unlock_compiler
    )
    os.register_at_fork(after_in_child=_number_symbols_apart)


def _piece(function: _Function, forceinline: bool) -> _Function:
    options = {"nopython": True, "_nrt": False, "fastmath": False, "no_cpython_wrapper": True}
    options |= _OPTIONS | {"forceinline": forceinline}
    return cast(_Function, Piece(function, targetoptions=options, pipeline_class=PieceCompiler))


def _compiler_of(dispatcher: Any) -> Callable[[Any], Any]:
    """The kernel's `compile`, taking turns with other processes."""
    compile = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        arguments, _ = normalize_signature(signature)
        with global_compiler_lock, claim(dispatcher, tuple(arguments)):
            # Numba makes so many objects that Python's collector would take a fifth of the time.
            was_enabled = gc.isenabled()
            gc.disable()
            try:
                return compile(signature)
            finally:
                if was_enabled:
                    gc.enable()

    return compile_in_turn


@overload
def kernel(function: _Function, /) -> _Function: ...
@overload
def kernel(*, allocates: bool = ..., fastmath: bool = ...) -> Callable[[_Function], _Function]: ...
def kernel(function: Any = None, /, *, allocates: bool = False, fastmath: bool = False) -> Any:
    """Compile on first call, and cache on disk.

    Without `allocates` a kernel can neither make nor return an array. In exchange it does no
    reference counting, whose atomic updates make threads that share arrays wait for each other.
    `fastmath` is for results that no model's bits depend on.
    """

    def decorate(target: _Function) -> _Function:
        options = _OPTIONS | {"nogil": True, "_nrt": allocates, "fastmath": fastmath}
        dispatcher = numba.njit(target, **options)
        dispatcher._cache = KernelCache(dispatcher)
        dispatcher.compile = _compiler_of(dispatcher)
        return cast(_Function, dispatcher)

    return decorate if function is None else decorate(function)


def pinned(compiled: _Function, *examples: Any) -> _Function:
    """A kernel for arguments of exactly the types of `examples`, which no call checks again.

    Working out the types of tuples of arrays takes longer than a small batch's work does.
    """
    key = compiled, compute_fingerprint(examples)
    if key not in _entry_points:
        _entry_points[key] = cast(Any, compiled).compile(tuple(map(numba.typeof, examples)))
    return cast(_Function, _entry_points[key])


def inline(function: _Function) -> _Function:
    """A small piece of other kernels, merged into each caller. Python cannot call it."""
    return _piece(function, forceinline=True)


def subkernel(function: _Function) -> _Function:
    """A larger piece of other kernels. Python cannot call it, so it compiles sooner."""
    return _piece(function, forceinline=False)
