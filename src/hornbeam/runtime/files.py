"""Writing a file so that a reader finds the old contents or the new, never a part."""

import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# Windows replaces no file that is open, and a virus scanner opens every new one for a moment.
_REPLACE_PAUSES = (0.01, 0.05, 0.2, 0.5) if os.name == "nt" else ()


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` when the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or device (/dev/stdout) must be written to, not replaced.
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(6)}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        _replace(target, draft)
    finally:
        draft.unlink(missing_ok=True)


def _replace(target: Path, draft: Path) -> None:
    """Hours of training may be in `draft`, so it is kept even if it cannot have its name."""
    for pause in _REPLACE_PAUSES:
        with contextlib.suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    try:
        draft.replace(target)
    except OSError as error:
        kept = target.with_stem(f"{target.stem[:100]}.new-{secrets.token_hex(3)}")
        draft.rename(kept)
        raise type(error)(
            error.errno,
            f"Cannot replace it ({error.strerror}), perhaps because another program has it open. "
            f"The new contents are in {kept}",
            os.fspath(target),
        ) from None
