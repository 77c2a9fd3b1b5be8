"""Summing histograms over the ranks, so that each gets the totals of its own features."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.protocol import Backend
from hornbeam.boosting.growth.fixed_point import rounding_limit
from hornbeam.boosting.growth.strategies import wire
from hornbeam.boosting.growth.strategies.base import divide_features
from hornbeam.comm import SUM, Communicator, Request
from hornbeam.params import Config
from hornbeam.runtime.kernel import CHECKED, Array


class Division(NamedTuple):
    """Which features travel, and to whom."""

    features: Array  # FEATURE
    chosen: Array  # bool (nodes, features), or one row for all nodes
    bounds: Array  # see `divide_features`
    own: range  # this rank's features
    own_bins: slice
    most_bins: int  # that any one node sends


def divide(features: Array, chosen: Array, comm: Communicator) -> Division:
    bins = chosen * features["num_bins"]
    bounds = divide_features(bins.sum(axis=0), comm.size)
    own = range(*bounds[comm.rank :][:2].tolist())
    first = int(features["offset"][own.start]) if own else 0
    own_bins = slice(first, first + int(features["num_bins"][own.start : own.stop].sum()))
    return Division(features, chosen, bounds, own, own_bins, int(bins.sum(axis=1).max()))


class NodeHistograms(NamedTuple):
    """Node `nodes[n]` has its histogram in `histograms[places[n]]`, on the host."""

    histograms: Array
    places: Array
    nodes: Array


class Exchange:
    def __init__(self, config: Config, backend: Backend, comm: Communicator) -> None:
        self._backend, self._comm = backend, comm
        # A backend whose histograms are in the host's memory lets them be used in place.
        self._pool: Array | None = getattr(backend, "histogram_pool", None)
        self._limit = rounding_limit(config)
        # One may still be travelling while the other is filled.
        self._wires = [np.empty(0, np.int64), np.empty(0, np.int64)]
        self._lengths = np.empty(comm.size, np.int64)

    def collect(self, nodes: Array) -> NodeHistograms:
        slots = np.ascontiguousarray(nodes["slot"])
        if self._pool is not None:
            return NodeHistograms(self._pool, slots, nodes)
        places = np.arange(len(slots), dtype=slots.dtype)
        return NodeHistograms(self._backend.read_histograms(slots), places, nodes)

    def total(self, local: NodeHistograms, division: Division) -> Array:
        """This rank's block of the sums, which the next call but one overwrites."""
        words, counts, own = self._pack(local, division)
        return self._comm.reduce_scatter(words, SUM, counts, out=own)

    def start_total(self, local: NodeHistograms, division: Division) -> Request[Array]:
        """As `total`. At most two may be in flight, or done and not yet taken."""
        words, counts, own = self._pack(local, division)
        return self._comm.ireduce_scatter(words, SUM, counts, out=own, copy=False)

    def _pack(self, local: NodeHistograms, division: Division) -> tuple[Array, list[int], Array]:
        """The words, how many go to each rank, and this rank's block of them."""
        wires = self._wires
        wires.reverse()
        if len(wires[0]) < (room := 3 * len(local.nodes) * division.most_bins):
            wires[0] = np.empty(room, np.int64)
        wire.pack(*local, *division[:3], self._limit, wires[0], self._lengths)
        counts, rank = self._lengths.tolist(), self._comm.rank
        words, start = wires[0][: sum(counts)], sum(counts[:rank])
        return words, counts, words[start : start + counts[rank]]

    def take(self, local: NodeHistograms, division: Division, block: Array) -> None:
        """Give the backend the totals in `block`."""
        own = division.own
        wire.unpack(*local, *division[:2], own.start, own.stop, self._limit, block)
        if CHECKED:
            counts = local.histograms[local.places, 2, division.own_bins]
            sizes = division.features["num_bins"][own.start : own.stop]
            sent = np.repeat(division.chosen[:, own.start : own.stop], sizes, axis=1)
            fits = (counts >= 0) & (counts <= local.nodes["count"][:, None])
            assert (fits | ~sent).all(), "a bin has more rows than its node"
        if self._pool is None:
            self.write(local, division, local.histograms[:, :, division.own_bins])

    def write(self, local: NodeHistograms, division: Division, own_part: Array) -> None:
        """Replace this rank's features in the backend's histograms."""
        if own_part.size:
            slots, first_bin = np.ascontiguousarray(local.nodes["slot"]), division.own_bins.start
            self._backend.write_histograms(slots, first_bin, np.ascontiguousarray(own_part))
