"""How the ranks share the work of a batch."""

from typing import Protocol

import numpy as np

from hornbeam.backends.protocol import Backend, Stage
from hornbeam.backends.records import FROM_ROWS, TreeTables
from hornbeam.comm import SUM, Communicator
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array


class Strategy(Protocol):
    def run(self, tables: TreeTables, jobs: Array, costs: Array | None) -> None:
        """Carry out the jobs, and leave the same splits in the tables of every rank."""


class Alone:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def run(self, tables: TreeTables, jobs: Array, costs: Array | None) -> None:
        self._backend.run(jobs, Stage.ALL, costs, range(len(tables.features)))


class DataParallel:
    def __init__(self, backend: Backend, comm: Communicator) -> None:
        self._backend, self._comm = backend, comm

    def run(self, tables: TreeTables, jobs: Array, costs: Array | None) -> None:
        backend, features = self._backend, range(len(tables.features))
        backend.run(jobs, Stage.PARTITION | Stage.BUILD, None, features)
        children = np.stack([jobs["left"], jobs["right"]], axis=1).ravel()
        nodes = tables.nodes[children[children >= 0]]
        slots = nodes["slot"][nodes["source"] == FROM_ROWS]
        backend.write_histograms(
            slots, 0, self._comm.allreduce(backend.read_histograms(slots), SUM)
        )
        backend.run(jobs, Stage.SUBTRACT | Stage.SEARCH, costs, features)


def make_strategy(config: Config, backend: Backend, comm: Communicator) -> Strategy:
    return Alone(backend) if comm.size == 1 else DataParallel(backend, comm)
