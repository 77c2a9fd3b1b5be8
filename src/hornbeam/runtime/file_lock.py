"""A lock between processes, which the system frees if its holder dies."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Yield False if another process holds `path`.

    This only saves work from being done twice. So where there are no locks it yields True, and it
    removes the file though another process may just have opened it.
    """
    with contextlib.ExitStack() as held:
        is_free = True
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(held.enter_context(path.open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                held.callback(path.unlink, missing_ok=True)
            except OSError as error:
                is_free = not isinstance(error, BlockingIOError)
        yield is_free
