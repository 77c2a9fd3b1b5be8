"""The ranks of one communicator, and how they are numbered in the job as a whole."""

import hashlib
import operator
from collections.abc import Sequence
from typing import Any

from hornbeam.comm.frames import too_large
from hornbeam.errors import ParameterError


class Group:
    """`members[r]` is the job's number for rank `r`; `context` keeps groups' messages apart."""

    def __init__(self, members: Sequence[int], rank: int, limit: int, context: int = 0) -> None:
        self.members = tuple(members)
        self.rank = rank
        self.size = len(self.members)
        self.limit = limit
        self.context = context
        self._children = 0

    def child(self, ranks: Sequence[int]) -> "Group":
        """The next subgroup. Members derive the same context, as all split in the same order."""
        self._children += 1
        members = [self.members[rank] for rank in ranks]
        lineage = repr((self.context, self._children, members)).encode()
        context = int.from_bytes(hashlib.blake2b(lineage, digest_size=8).digest())
        return Group(
            members, ranks.index(self.rank) if self.rank in ranks else -1, self.limit, context
        )

    def check_bytes(self, what: str, num_bytes: int) -> None:
        if not 0 <= num_bytes <= self.limit:
            raise too_large(what, num_bytes, self.limit)


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    try:
        if low <= (number := operator.index(value)) <= high:
            return number
    except TypeError:
        pass
    raise ParameterError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
