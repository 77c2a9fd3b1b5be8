"""The one way to compile a function.

Kernels are serial, run without the GIL and trust their indices. `HORNBEAM_CHECKED=1` adds bounds
checks to all of them, and turns on the invariants written as `if CHECKED: assert ...`.
"""

import os
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast, overload

import numba
import numpy.typing as npt

from hornbeam.runtime.kernel_cache import KernelCache

CHECKED = os.environ.get("HORNBEAM_CHECKED", "0") not in ("", "0")

Array: TypeAlias = npt.NDArray[Any]
# One element of a record array, or a machine integer or float inside a kernel.
Record: TypeAlias = Any
Scalar: TypeAlias = Any

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compile(function: _Function, **options: bool) -> _Function:
    dispatcher = numba.njit(
        function, boundscheck=CHECKED, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    if not options.get("no_cpython_wrapper"):
        dispatcher._cache = KernelCache(function, f"{CHECKED} {options}")
    return cast(_Function, dispatcher)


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
        return _compile(target, nogil=True, _nrt=allocates, fastmath=fastmath)

    return decorate if function is None else decorate(function)


def inline(function: _Function) -> _Function:
    """A small piece of other kernels, merged into each caller. Python cannot call it."""
    return _compile(function, _nrt=False, fastmath=False, forceinline=True, no_cpython_wrapper=True)


def subkernel(function: _Function) -> _Function:
    """A larger piece of other kernels. Python cannot call it, so it compiles sooner."""
    return _compile(function, _nrt=False, fastmath=False, no_cpython_wrapper=True)
