"""`tree_learner=data`: every rank sums its own rows, and searches the totals of some features.

A large batch goes in parts of a few jobs. While one part's histograms travel, the next part's
are built and the previous part's are searched. A rank keeps its features for the whole tree, so
it has the totals of every parent, and only the smaller child's histogram travels.
"""

from typing import NamedTuple

from hornbeam.backends.protocol import Backend, Stage
from hornbeam.backends.records import FROM_ROWS, TreeTables
from hornbeam.boosting.growth.strategies.base import Strategy, agree_on_splits, nodes_of
from hornbeam.boosting.growth.strategies.exchange import Exchange, Held, divide
from hornbeam.comm import Communicator, Request
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array

# A part is worth a collective of its own once it has this many bins: about 2 MB.
PART_BINS = 1 << 17
_BUILDING, _SEARCHING = Stage.PARTITION | Stage.BUILD, Stage.SUBTRACT | Stage.SEARCH


class _Travelling(NamedTuple):
    jobs: slice
    held: Held
    request: Request[Array]


class DataParallel(Strategy):
    def __init__(self, config: Config, backend: Backend, comm: Communicator) -> None:
        super().__init__(config, backend, comm)
        self._exchange = Exchange(config, backend, comm)

    def start_tree(self, tables: TreeTables) -> TreeTables:
        self._division = divide(tables.features, tables.features["active"][None] != 0, self._comm)
        return tables

    def run(self, tables: TreeTables, jobs: Array, costs: Array | None) -> None:
        parts = min(len(jobs), len(jobs) * self._division.most_bins // PART_BINS)
        if parts > 1:
            self._run_overlapped(tables, jobs, costs, parts)
        else:
            held = self._build(tables, jobs)
            if len(held.nodes):
                block = self._exchange.total(held, self._division)
                self._exchange.take(held, self._division, block)
            self._backend.run(jobs, _SEARCHING, costs, self._division.own)
        agree_on_splits(tables, nodes_of(jobs), self._comm)

    def _run_overlapped(
        self, tables: TreeTables, jobs: Array, costs: Array | None, parts: int
    ) -> None:
        previous = None
        for part in range(parts):
            own = slice(len(jobs) * part // parts, len(jobs) * (part + 1) // parts)
            held = self._build(tables, jobs[own])
            current = _Travelling(own, held, self._exchange.start_total(held, self._division))
            if previous is not None:
                self._search(previous, jobs, costs)
            previous = current
        self._search(current, jobs, costs)

    def _build(self, tables: TreeTables, jobs: Array) -> Held:
        self._backend.run(jobs, _BUILDING, None, range(0))
        nodes = tables.nodes.take(nodes_of(jobs))
        return self._exchange.hold(nodes.compress(nodes["source"] == FROM_ROWS))

    def _search(self, part: _Travelling, jobs: Array, costs: Array | None) -> None:
        self._exchange.take(part.held, self._division, part.request.wait())
        costs = None if costs is None else costs[part.jobs]
        self._backend.run(jobs[part.jobs], _SEARCHING, costs, self._division.own)
