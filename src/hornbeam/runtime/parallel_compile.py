"""Sharing a cold start's compiling among processes, as Numba compiles one function at a time.

Processes that share a cache claim each kernel before they compile it, so none is compiled twice.
The first miss of a training starts helper processes, which work through the `compile_plan`, and a
training that has to wait for a kernel does the same meanwhile.
"""

import atexit
import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hornbeam.runtime.compile_plan import PlannedKernel, read_plan
from hornbeam.runtime.file_lock import try_lock
from hornbeam.runtime.pool import thread_count

# The longest kernel takes over a quarter of the time, so more would mostly wait.
_MOST_HELPERS = 2
# A process that holds a claim for longer may have been stopped.
_PATIENCE_SECONDS = 120.0
_POLL_SECONDS = 0.02
_HELPER = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from hornbeam.runtime.parallel_compile import help_out; help_out()"
)

# Numba's compiler lock guards these.
_claimed: list[Path] = []
_tried: set[str] = set()
_is_training, _may_start_helpers = False, True


@contextlib.contextmanager
def claim(dispatcher: Any, signature: tuple[Any, ...]) -> Iterator[None]:
    """Enter once the kernel is stored, or no other process is compiling it."""
    global _is_training
    lock = dispatcher._cache.lock_if_missing(signature)
    if lock is None or lock in _claimed:
        yield
        return
    if not _is_training and _leads_to_longest(dispatcher.py_func):
        _is_training = True
        _start_helpers()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with _try_claim(lock) as is_ours:
            if is_ours or time.monotonic() > deadline:
                yield
                return
        # Not from inside a kernel's compilation, as the planned one might call that kernel.
        if _claimed or not _is_training or not _compile_next():
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _try_claim(lock: Path) -> Iterator[bool]:
    with try_lock(lock) as is_ours:
        _claimed.append(lock)
        try:
            yield is_ours
        finally:
            _claimed.pop()


def _longest_first() -> list[PlannedKernel]:
    return sorted(read_plan(), key=lambda planned: -planned.kilobytes)


def _compile_next() -> bool:
    """Compile the longest planned kernel that is neither stored nor claimed, if there is one."""
    for planned in _longest_first():
        if planned.name in _tried:
            continue
        _tried.add(planned.name)
        with contextlib.suppress(Exception):  # whoever really needs the kernel will hear of it
            dispatcher, signature = planned.resolve()
            if lock := dispatcher._cache.lock_if_missing(signature):
                with _try_claim(lock) as is_ours:
                    if is_ours:
                        dispatcher.compile(signature)
                        return True
    return False


def help_out() -> None:
    """The program of a helper process."""
    forgo_helpers()
    while _compile_next():
        pass


def forgo_helpers() -> None:
    """For a process that is one of several which keep the cores busy already."""
    global _may_start_helpers
    _may_start_helpers = False


def _start_helpers() -> None:
    if not _may_start_helpers or not _is_unclaimed(_longest_first()[0]):
        return
    # An application that embeds Python is its own `executable`. Windows has no claims.
    if sys.platform == "win32" or not Path(sys.executable or "").name.startswith("python"):
        return
    for _ in range(min(thread_count() - 1, _MOST_HELPERS)):
        with contextlib.suppress(OSError, RuntimeError):  # no more processes, or threads
            helper = subprocess.Popen(
                [sys.executable, "-c", _HELPER, *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            atexit.register(helper.kill)
            threading.Thread(target=helper.wait, name="hornbeam-compile", daemon=True).start()


def _leads_to_longest(kernel: Any) -> bool:
    """Whether it is among the plan's first kernels, which only training needs."""
    plan = read_plan()
    leading = plan[: plan.index(_longest_first()[0]) + 1]
    return f"{kernel.__module__}:{kernel.__qualname__}" in [planned.name for planned in leading]


def _is_unclaimed(planned: PlannedKernel) -> bool:
    """Whether it has to be compiled, and nobody has begun."""
    with contextlib.suppress(Exception):
        dispatcher, signature = planned.resolve()
        lock = dispatcher._cache.lock_if_missing(signature)
        return lock is not None and not lock.exists()
    return False
