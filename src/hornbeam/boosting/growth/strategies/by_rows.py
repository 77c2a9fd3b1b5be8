"""`tree_learner=data`: every rank sums its own rows, and searches the totals of some features.

A large batch goes in parts of a few expansions. While one part's histograms travel, the next part's
are built and the previous part's are searched. A rank keeps its features for the whole tree, so
it has the totals of every parent, and only the smaller child's histogram travels.
"""

from typing import NamedTuple

from hornbeam.backends.protocol import Backend, Stage
from hornbeam.backends.records import FROM_ROWS, TreeTables
from hornbeam.boosting.growth.strategies.base import Strategy, agree_on_splits, nodes_of
from hornbeam.boosting.growth.strategies.exchange import Exchange, NodeHistograms, divide
from hornbeam.comm import Communicator, Request
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array

# A part is worth a collective of its own once it has this many bins: about 2 MB.
PART_BINS = 1 << 17
_BUILDING, _SEARCHING = Stage.PARTITION | Stage.BUILD, Stage.SUBTRACT | Stage.SEARCH


class _Travelling(NamedTuple):
    expansions: slice
    local: NodeHistograms
    request: Request[Array]


class DataParallel(Strategy):
    def __init__(self, config: Config, backend: Backend, comm: Communicator) -> None:
        super().__init__(config, backend, comm)
        self._exchange = Exchange(config, backend, comm)

    def start_tree(self, tables: TreeTables) -> TreeTables:
        self._division = divide(tables.features, tables.features["active"][None] != 0, self._comm)
        return tables

    def run(self, tables: TreeTables, expansions: Array, costs: Array | None) -> None:
        parts = min(len(expansions), len(expansions) * self._division.most_bins // PART_BINS)
        if parts > 1:
            self._run_overlapped(tables, expansions, costs, parts)
        else:
            local = self._build(tables, expansions)
            if len(local.nodes):
                block = self._exchange.total(local, self._division)
                self._exchange.take(local, self._division, block)
            self._backend.run(expansions, _SEARCHING, costs, self._division.own)
        agree_on_splits(tables, nodes_of(expansions), self._comm)

    def _run_overlapped(
        self, tables: TreeTables, expansions: Array, costs: Array | None, parts: int
    ) -> None:
        previous = None
        for part in range(parts):
            own = slice(len(expansions) * part // parts, len(expansions) * (part + 1) // parts)
            local = self._build(tables, expansions[own])
            current = _Travelling(own, local, self._exchange.start_total(local, self._division))
            if previous is not None:
                self._search(previous, expansions, costs)
            previous = current
        self._search(current, expansions, costs)

    def _build(self, tables: TreeTables, expansions: Array) -> NodeHistograms:
        self._backend.run(expansions, _BUILDING, None, range(0))
        nodes = tables.nodes.take(nodes_of(expansions))
        return self._exchange.collect(nodes.compress(nodes["source"] == FROM_ROWS))

    def _search(self, part: _Travelling, expansions: Array, costs: Array | None) -> None:
        self._exchange.take(part.local, self._division, part.request.wait())
        costs = None if costs is None else costs[part.expansions]
        self._backend.run(expansions[part.expansions], _SEARCHING, costs, self._division.own)
