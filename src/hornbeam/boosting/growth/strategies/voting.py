"""`tree_learner=voting`: the ranks vote on the features whose histograms are worth summing.

For each node a rank proposes the `top_k` features that split its own rows best. The `2 * top_k`
with most votes are summed and searched exactly. A feature that is best only over all the rows can
be missed, so the model depends on how the rows are divided.
"""

import numpy as np

from hornbeam.backends.protocol import Backend, Stage
from hornbeam.backends.records import TreeTables
from hornbeam.boosting.growth.strategies.base import Strategy, agree_on_splits, nodes_of
from hornbeam.boosting.growth.strategies.exchange import Exchange, NodeHistograms, divide
from hornbeam.comm import SUM, Communicator
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, Record, inline, kernel

# The votes of all ranks' favourites add up to this. Integers sum alike in any order.
_VOTES = 1 << 30


@inline
def _local_gain(
    left: tuple[int, int, int], total: tuple[int, int, int], min_count: float, l2: float
) -> float:
    """What parting `left` from `total` gains, in fixed-point units and with no constraint."""
    if not min_count <= left[2] <= total[2] - min_count:
        return 0.0
    right_grad, right_hess = total[0] - left[0], total[1] - left[1]
    children = float(left[0]) ** 2 / (max(left[1], 1) + l2)
    children += float(right_grad) ** 2 / (max(right_hess, 1) + l2)
    return children - float(total[0]) ** 2 / (max(total[1], 1) + l2)


@inline
def _best_local_gain(histogram: Array, feature: Record, min_count: float, l2: float) -> float:
    bins = slice(feature.offset, feature.offset + feature.num_bins)
    grads, hesses, counts = histogram[0][bins], histogram[1][bins], histogram[2][bins]
    total, best = (grads[-1], hesses[-1], counts[-1]), 0.0
    if feature.categorical:
        # Without a sort: each category alone, and together all that lie below the node's mean.
        below = before = (0, 0, 0)
        for i in range(len(grads) - 1):
            own = grads[i] - before[0], hesses[i] - before[1], counts[i] - before[2]
            before = grads[i], hesses[i], counts[i]
            best = max(best, _local_gain(own, total, min_count, l2))
            if float(own[0]) * total[1] < float(total[0]) * own[1]:
                below = below[0] + own[0], below[1] + own[1], below[2] + own[2]
        return max(best, _local_gain(below, total, min_count, l2))
    missing = total[0] - grads[-2], total[1] - hesses[-2], total[2] - counts[-2]
    for i in range(len(grads) - 1):
        best = max(best, _local_gain((grads[i], hesses[i], counts[i]), total, min_count, l2))
        if missing[2]:
            left = grads[i] + missing[0], hesses[i] + missing[1], counts[i] + missing[2]
            best = max(best, _local_gain(left, total, min_count, l2))
    return best


@kernel
def _rate_features(
    local: NodeHistograms, tables: TreeTables, allowed: Array, gains: Array, shares: Array
) -> None:
    """Each feature's gain on this rank's rows, and the share of each node's rows that is here."""
    rules = tables.rules[0]
    for n in range(len(local.nodes)):
        histogram = local.histograms[local.places[n]]
        for index in range(len(tables.features)):
            if allowed[n, index]:
                feature = tables.features[index]
                shares[n] = (
                    histogram[2, feature.offset + feature.num_bins - 1] / local.nodes[n].count
                )
                min_count, l2 = max(1.0, rules.min_count * shares[n]), rules.l2 / rules.hess_unit
                gains[n, index] = feature.factor * _best_local_gain(
                    histogram, feature, min_count, l2 * shares[n]
                )


def _highest(values: Array, count: int) -> Array:
    """True at the `count` highest of each row. Ties go to the lowest feature."""
    top = np.zeros(values.shape, bool)
    np.put_along_axis(top, np.argsort(-values, axis=1, kind="stable")[:, :count], True, axis=1)
    return top


class VotingParallel(Strategy):
    def __init__(self, config: Config, backend: Backend, comm: Communicator) -> None:
        super().__init__(config, backend, comm)
        self._exchange = Exchange(config, backend, comm)

    def run(self, tables: TreeTables, expansions: Array, costs: Array | None) -> None:
        backend, exchange, width = self._backend, self._exchange, len(tables.features)
        backend.run(expansions, Stage.ALL & ~Stage.SEARCH, None, range(width))
        pairs = np.column_stack([expansions["left"], expansions["right"]])
        searched = (pairs >= 0) & (tables.nodes["searched"][pairs] != 0)
        if not searched.any():
            backend.run(expansions, Stage.SEARCH, None, range(0))
            return
        costs = np.zeros((len(expansions), 2, width)) if costs is None else costs.copy()
        allowed = (costs[searched] < np.inf) & (tables.features["active"] != 0)
        local = exchange.collect(tables.nodes[pairs[searched]])
        elected = self._elect(local, tables, allowed)
        costs[searched] = np.where(elected, costs[searched], np.inf)

        division = divide(tables.features, elected, self._comm)
        own_sums = local.histograms[local.places, :, division.own_bins]
        exchange.take(local, division, exchange.total(local, division))
        backend.run(expansions, Stage.SEARCH, costs, division.own)
        # The children will be subtracted from this rank's own sums.
        exchange.write(local, division, own_sums)
        agree_on_splits(tables, nodes_of(expansions), self._comm)

    def _elect(self, local: NodeHistograms, tables: TreeTables, allowed: Array) -> Array:
        """A proposal counts by its gain beside the rank's best, and by the rank's share of rows."""
        top_k = self._config.top_k
        gains, shares = np.zeros(allowed.shape), np.zeros(len(allowed))
        _rate_features(local, tables, allowed, gains, shares)
        best = gains.max(axis=1, keepdims=True)
        proposed = _highest(gains, top_k) & (gains > 0)
        strength = np.divide(gains, best, out=np.zeros_like(gains), where=proposed)
        votes = self._comm.allreduce((strength * shares[:, None] * _VOTES).astype(np.int32), SUM)
        elected: Array = _highest(np.where(allowed, votes, -1), 2 * top_k) & allowed
        return elected
