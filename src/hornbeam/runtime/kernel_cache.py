"""Compiled kernels on disk.

Numba's own cache misses edits to a callee in another file and shares an unlocked index between
writers. Here each compiled signature is one file, written atomically and named by a digest of
everything that went into it, so a file is either right or absent.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize

from hornbeam.runtime import log
from hornbeam.runtime.files import atomic_write


@functools.cache
def cache_directory() -> Path | None:
    """The user's private cache folder, or None where there cannot be one."""
    try:
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        directory = Path(os.environ.get("HORNBEAM_CACHE_DIR") or base / "hornbeam") / "kernels"
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.stat()
    except (OSError, RuntimeError):
        return None
    # The files hold machine code: nobody but the user (or root, in an image) may supply them.
    if os.name == "posix" and (status.st_uid not in (0, os.getuid()) or status.st_mode & 0o022):
        return None
    return directory


@functools.cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def note_source(function: Callable[..., Any]) -> None:
    """Digest a function's file as it is imported. By the first call, the file may be another."""
    with contextlib.suppress(OSError):
        _file_digest(function.__code__.co_filename)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _ingredients(value: Any, names: list[str], seen: set[int]) -> Iterator[str]:
    """Describe `value` and whatever compiling it would freeze into machine code."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", None) or value
    if isinstance(value, int | float | str | bytes | np.generic | np.dtype):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, tuple):
        for item in value:
            yield from _ingredients(item, names, seen)
    elif isinstance(value, ModuleType) and value.__name__.startswith("hornbeam."):
        for name in names:
            if name in vars(value) and not isinstance(vars(value)[name], ModuleType):
                yield from _ingredients(vars(value)[name], names, seen)
    elif inspect.isfunction(value) and id(value) not in seen:
        seen.add(id(value))
        if value.__module__.partition(".")[0] in ("numba", "numpy", "llvmlite"):
            return
        yield f"{value.__qualname__} {_file_digest(value.__code__.co_filename)}"
        names = list(_names(value.__code__))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        for item in used + [cell.cell_contents for cell in value.__closure__ or ()]:
            yield from _ingredients(item, names, seen)
    elif inspect.isclass(value):
        yield repr(getattr(value, "_fields", None) or getattr(value, "__members__", ""))


@functools.cache
def _announce_compilation() -> None:
    log.notice("Compiling kernels for this machine; later runs load them from the cache.")


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache of one kernel, in the shape that Numba's dispatcher expects."""

    def __init__(self, function: Callable[..., Any], options: str) -> None:
        self._function = function
        self._options = options
        note_source(function)

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        directory = cache_directory()
        if directory is None:
            return None
        parts = [
            self._options,
            repr((signature, codegen.magic_tuple(), numba.__version__, np.__version__)),
            sys.version,
            _file_digest(str(Path(__file__).with_name("kernel.py"))),
            *(repr(getattr(argument, "fields", "")) for argument in signature),
            *_ingredients(self._function, [], set()),
        ]
        digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]
        return directory / f"{self._function.__name__}-{digest}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        path = self._path(sig, target_context.codegen())
        if path is not None:
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                payload = pickle.loads(path.read_bytes())
                return compiler.CompileResult._rebuild(target_context, *payload)
        _announce_compilation()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        path = self._path(sig, data.codegen)
        if path is not None and not data.library.has_dynamic_globals:
            with contextlib.suppress(OSError), atomic_write(path) as file:
                file.write(serialize.dumps(data._reduce()))
