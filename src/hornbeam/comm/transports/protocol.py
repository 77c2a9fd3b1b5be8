"""The contract between the matching of messages and whatever carries them.

A transport delivers frames between two ranks in the order sent, and never blocks outside `wait`.
Every method but `wait` is called under the engine's lock, and one thread at a time is in `wait`.
"""

from collections.abc import Callable
from typing import Any, Protocol

from hornbeam.comm.frames import Header

Callback = Callable[[], None]


class Receiver(Protocol):
    limit: int

    def accept(self, peer: int, header: Header, note: bytes) -> tuple[memoryview, Callback]:
        """Where a frame's payload goes, and what to call once it is there."""

    def lose(self, peer: int, how: str) -> None:
        """Nothing more will come from `peer`."""


class Transport(Protocol):
    def send(self, peer: int, head: bytes, payload: memoryview, on_sent: Callback | None) -> bool:
        """True if the payload is free for reuse already; otherwise `advance` calls `on_sent`."""

    def wait(self, timeout: float, eager: bool) -> Any:
        """Sleep until there may be work, and return a hint for `advance`.

        `eager` says that the thread has nothing else to do, so spinning costs nothing.
        """

    def advance(self, hint: Any, receiver: Receiver) -> bool:
        """Move what can be moved without blocking. True if anything was."""

    def interrupt(self) -> None:
        """End the current or next `wait` early."""

    def is_flushed(self) -> bool:
        """Whether everything given to `send` has left."""

    def close(self, orderly: bool) -> None:
        """Release everything. `orderly` says that every peer was heard to stop sending."""
