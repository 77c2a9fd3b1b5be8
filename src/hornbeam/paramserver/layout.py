"""What the servers and workers of one table agree on, and the messages between them.

Ranks 0 to `servers` - 1 are the servers and the rest are workers. Row r lives on server
r mod `servers`, which spreads the busy rows of a table that is sorted by frequency.
"""

import dataclasses
import enum
import numbers
from dataclasses import dataclass

import numpy as np

from hornbeam.comm import Communicator
from hornbeam.errors import CommError, ParameterError
from hornbeam.paramserver.precision import PRECISIONS
from hornbeam.runtime.kernel import Array

MODES = ("sync", "async", "geo")


class Tag(enum.IntEnum):
    """A server answers each worker in order. A refusal is its reason, as UTF-8 in uint8."""

    PULL = 1  # int64 row numbers on that server; answered with the rows
    PUSH = 2  # int64 order, then row numbers; a DELTAS message follows; answered with no rows
    DELTAS = 3
    FLUSH = 4  # not answered
    CHECKPOINT = 5  # the int64 step; answered once stored
    CLOSE = 6  # answered with no rows
    ANSWER = 7


@dataclass(frozen=True)
class Layout:
    """`staleness` is how many flushes a worker may be ahead of the slowest, except in `sync` mode.

    In `geo` mode a worker talks to the servers only at every `geo_steps`-th flush.
    `precision` is that of rows and deltas on their way; the servers always keep float32.
    """

    num_rows: int
    width: int
    servers: int = 1
    mode: str = "sync"
    staleness: int = 2
    geo_steps: int = 4
    precision: str = "float32"

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ParameterError(f"mode must be one of {', '.join(MODES)}; got {self.mode!r}.")
        if self.precision not in PRECISIONS:
            raise ParameterError(
                f"precision must be {' or '.join(PRECISIONS)}; got {self.precision!r}."
            )
        for name in ("num_rows", "width", "servers", "staleness", "geo_steps"):
            value, least = getattr(self, name), int(name != "staleness")
            if not isinstance(value, numbers.Integral) or int(value) < least:
                raise ParameterError(f"{name} must be a whole number from {least}; got {value!r}.")
            object.__setattr__(self, name, int(value))

    def ids_of(self, server: int) -> Array:
        """The ids of the rows that this server holds, in its order."""
        return np.arange(server, self.num_rows, self.servers)

    def join(self, comm: Communicator, *, as_server: bool) -> Communicator:
        """Check that all ranks agree, and return a communicator for this table alone."""
        if comm.size <= self.servers:
            raise ParameterError(
                f"{self.servers} servers among {comm.size} ranks leave no worker. Start more ranks."
            )
        if as_server != (comm.rank < self.servers):
            raise ParameterError(
                f"Rank {comm.rank} took the wrong role: ranks below {self.servers} call serve(), "
                "and the others connect()."
            )
        layouts = comm.allgather_json(dataclasses.asdict(self))
        for rank, layout in enumerate(layouts):
            if layout != layouts[0]:
                raise CommError(
                    f"Rank 0 has the layout {layouts[0]}, but rank {rank} has {layout}."
                )
        return comm.split(0)
