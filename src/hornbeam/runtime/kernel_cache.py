"""Compiled kernels on disk: in the user's cache, and in the packs that a wheel carries.

Numba's own cache misses edits to a callee in another file, shares an unlocked index between
writers and runs whatever it reads. Here each compiled signature is one file, named by `kernel_key`,
written atomically and checked against its own digest, so a file is either right or not used.
"""

import contextlib
import functools
import hashlib
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numba.core import caching, compiler, serialize

from hornbeam.runtime import log
from hornbeam.runtime.files import atomic_write
from hornbeam.runtime.kernel_key import kernel_key, note_source
from hornbeam.runtime.kernel_packs import packs_for

# Any user may read, so that a cache filled by root serves them all.
_FOLDER_MODE = 0o755
_DIGEST_BYTES = hashlib.sha256().digest_size

_announced: set[str] = set()


@dataclass(frozen=True)
class CacheFolder:
    """Where the user's kernels are kept."""

    path: Path | None  # None if they cannot even be read
    problem: str = ""  # why no more can be stored, if so


@functools.cache
def cache_folder() -> CacheFolder:
    try:
        base = os.environ.get("HORNBEAM_CACHE_DIR") or (
            Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hornbeam"
        )
    except RuntimeError:
        return CacheFolder(None, "this user has no home folder")
    path = Path(base).absolute() / "kernels"
    try:
        path.mkdir(mode=_FOLDER_MODE, parents=True, exist_ok=True)
        status = path.stat()
    except OSError as error:
        return CacheFolder(None, f"{path} cannot be made ({error.strerror})")
    # The files hold machine code: nobody but the user (or root, in an image) may supply them.
    if os.name == "posix" and status.st_uid not in (0, os.getuid()):
        return CacheFolder(None, f"{path} belongs to another user")
    if os.name == "posix" and status.st_mode & 0o022:
        return CacheFolder(None, f"other users can write to {path}")
    if not os.access(path, os.R_OK | os.X_OK):
        return CacheFolder(None, f"this user may not read {path}")
    if not os.access(path, os.W_OK):
        return CacheFolder(path, f"{path} is read-only")
    return CacheFolder(path)


@functools.cache
def _own_folder(processor: str, features: str) -> Path | None:
    """The part of the cache for one kind of processor."""
    path = cache_folder().path
    return path and path / f"{processor}-{hashlib.sha256(features.encode()).hexdigest()[:8]}"


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    """A stored kernel, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return payload if digest == _digest(path.name, payload) else None


def problems_met() -> set[str]:
    """Why kernels that this process compiled were not stored."""
    return _announced - {""}


def _announce_compilation(problem: str) -> None:
    if problem in _announced:
        return
    _announced.add(problem)
    if problem:
        log.notice(
            f"Compiling kernels, and every run will, because {problem}. "
            "Set HORNBEAM_CACHE_DIR to a folder of your own to keep them."
        )
    else:
        log.notice("Compiling kernels for this machine; later runs load them from the cache.")


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache of one kernel, in the shape that Numba's dispatcher expects."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._key = functools.cache(functools.partial(kernel_key, dispatcher))
        note_source(dispatcher.py_func)

    def _folders(self) -> tuple[Path | None, list[Path]]:
        """The user's folder for this processor, and the packs that it can run."""
        triple, processor, features = self._dispatcher.targetctx.codegen().magic_tuple()
        return _own_folder(processor, features), packs_for(triple, features)

    def _find(self, signature: tuple[Any, ...]) -> bytes | None:
        own, packs = self._folders()
        found = (_read(folder / self._key(signature)) for folder in (own, *packs) if folder)
        return next(filter(None, found), None)

    def lock_if_missing(self, signature: tuple[Any, ...]) -> Path | None:
        """The file to lock while compiling, if the kernel has to be compiled and can be stored."""
        own, _ = self._folders()
        if signature in self._dispatcher.overloads or self._find(signature):
            return None
        _announce_compilation(cache_folder().problem)
        if own is None or cache_folder().problem:
            return None
        with contextlib.suppress(OSError):  # saving will say why
            own.mkdir(mode=_FOLDER_MODE, parents=True, exist_ok=True)
        return own / f".{self._key(signature)}.lock"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        payload = self._find(tuple(sig))
        return payload and compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, data: Any) -> None:
        own, _ = self._folders()
        if own is None or cache_folder().problem or data.library.has_dynamic_globals:
            return
        key = self._key(tuple(sig))
        # The annotated source is large, and only a debugger reads it.
        payload = serialize.dumps(data._replace(type_annotation=None)._reduce())
        try:
            with atomic_write(own / key) as file:
                file.write(_digest(key, payload) + payload)
        except OSError as error:
            _announce_compilation(f"{own} cannot be written ({error.strerror})")
