"""Collectives."""

import json
import threading
from typing import Any

import numpy as np

from hornbeam.comm.ops import BAND, BOR, BXOR, LAND, LOR, LXOR, MAX, MIN, PROD, SUM, Array, Op

__all__ = [
    "BAND",
    "BOR",
    "BXOR",
    "LAND",
    "LOR",
    "LXOR",
    "MAX",
    "MIN",
    "PROD",
    "SUM",
    "Communicator",
    "Op",
    "single",
]


class Communicator:
    def __init__(self, rank: int, slots: list[Any], gate: threading.Barrier | None) -> None:
        self.rank, self.size, self._slots, self._gate = rank, len(slots), slots, gate

    def _swap(self, value: Any) -> list[Any]:
        if self._gate is None:
            return [value]
        self._slots[self.rank] = value
        self._gate.wait()
        values = list(self._slots)
        self._gate.wait()
        return values

    def allgather(self, a: Any) -> list[Array]:
        return [part.copy() for part in self._swap(np.array(a))]

    def allreduce(self, a: Any, op: Op = SUM, *, out: Array | None = None) -> Array:
        total, *rest = self.allgather(a)
        for part in rest:
            op.combine(total, part, total)
        if out is None:
            return total
        out[...] = total
        return out

    def bcast(self, a: Any, root: int = 0) -> Array:
        return np.array(self._swap(np.array(a))[root])

    def barrier(self) -> None:
        self._swap(None)

    def allgather_json(self, value: Any) -> list[Any]:
        return [json.loads(text) for text in self._swap(json.dumps(value))]


def single() -> Communicator:
    return Communicator(0, [None], None)
