"""Where messages go: the terminal and `warnings`, or a logger that the user registers."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hornbeam.errors import HornbeamWarning


@dataclass(frozen=True)
class Sink:
    info: Callable[[str], object]
    warning: Callable[[str], object]


_sink: Sink | None = None


def redirect(sink: Sink | None) -> None:
    """Send every message to `sink`, or with None to the default places."""
    global _sink
    _sink = sink


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop every message of the block."""
    before = _sink
    redirect(Sink(lambda _: None, lambda _: None))
    try:
        yield
    finally:
        redirect(before)


def info(message: str) -> None:
    """Output that the user asked for, such as evaluation results."""
    (_sink.info if _sink else print)(message)


def notice(message: str) -> None:
    """A remark that must not mix with results on standard output."""
    if _sink:
        _sink.info(message)
    else:
        print(f"hornbeam: {message}", file=sys.stderr)


def warning(message: str) -> None:
    if _sink:
        _sink.warning(message)
    else:
        warnings.warn(message, HornbeamWarning, stacklevel=3)
