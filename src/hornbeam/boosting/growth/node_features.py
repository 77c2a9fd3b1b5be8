"""Which features each node may split on: interaction constraints, and sampling by node.

These options are common and depend only on a node's path, so a kernel turns them into the costs
that `Backend.run` takes. The rarer ones are in `restrictions`.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import TreeTables
from hornbeam.boosting.growth.feature_costs import has_costs
from hornbeam.data.binned import BinnedData
from hornbeam.errors import ParameterError
from hornbeam.params import Config
from hornbeam.runtime.hashing import draw_uniform, stream
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel, subkernel


class NodeFeatures(NamedTuple):
    groups: Array  # bool (groups, features): all features on a path come from one group, if any
    fraction: float  # of the features that are otherwise open to a node
    stream: np.uint64
    cost_per_row: float  # of every split
    # Features that are too rare to split still take part in the draw, if the tree has drawn them.
    left_out: Array  # their numbers in the table
    left_out_active: Array
    draws: Array  # scratch: float64 (2, features and those left out)
    costs: Array  # the batch's, as for `Backend.run`; of length 0 if none of the options is set


def make_node_features(
    config: Config, data: BinnedData, max_batch: int, restricted: bool
) -> NodeFeatures:
    count, subset = data.subset.table_width, data.subset
    groups = np.zeros((len(config.interaction_constraints), count), bool)
    for members, group in zip(groups, config.interaction_constraints, strict=True):
        if not all(0 <= feature < count for feature in group):
            raise ParameterError(
                f"interaction_constraints has the group {list(group)}, but features are "
                f"numbered from 0 to {count - 1}."
            )
        members[list(group)] = True
    fraction = float(config.feature_fraction_bynode)
    # With penalties for features, `FeatureCosts` adds this to them before it is rounded.
    per_row = 0.0 if has_costs(config) else float(config.cegb_tradeoff * config.cegb_penalty_split)
    in_use = len(groups) or fraction < 1 or per_row or restricted
    left_out = subset.left_out[: 0 if len(groups) else None]
    return NodeFeatures(
        np.ascontiguousarray(groups[:, subset.numbers]),
        fraction,
        stream(config.feature_fraction_seed, "node features"),
        per_row,
        left_out,
        np.ones(len(left_out), bool),
        np.empty((2, data.num_features + len(left_out))),
        np.zeros((max_batch if in_use else 0, 2, data.num_features)),
    )


@inline
def _holds_path(group: Array, tables: TreeTables, node: int) -> bool:
    """Whether the group has the features of all splits above the node."""
    above = tables.nodes[node].parent
    while above >= 0 and group[tables.splits[above].feature]:
        above = tables.nodes[above].parent
    return bool(above < 0)


@inline
def share_of(count: int, fraction: float) -> int:
    return max(1, int(count * fraction + 0.5))


@subkernel
def order_statistic(values: Array, size: int, rank: int) -> Scalar:
    """Number `rank` in ascending order of the first `size` values, which are overwritten."""
    while True:
        pivot, below, equal = values[size // 2], 0, 0
        for i in range(size):
            below, equal = below + (values[i] < pivot), equal + (values[i] == pivot)
        if below <= rank < below + equal:
            return pivot
        side, kept = 1.0 if rank < below else -1.0, 0
        for i in range(size):
            value = values[np.uint64(kept)] = values[i]
            kept += value * side < pivot * side
        size, rank = kept, rank if rank < below else rank - below - equal


@inline
def _sample(tables: TreeTables, node: int, limits: NodeFeatures, costs: Array) -> None:
    """Keep the open features with the lowest draws; of equal draws, the lowest features."""
    draws, open_draws, key, size = limits.draws[0], limits.draws[1], tables.nodes[node].key, 0
    for feature in range(len(costs)):
        is_open = (costs[feature] < np.inf) & (tables.features[feature].active != 0)
        number = tables.features[feature].number
        draws[feature] = draw_uniform(limits.stream ^ key, number) if is_open else np.inf
        open_draws[np.uint64(size)] = draws[feature]
        size += is_open
    for i in range(len(limits.left_out)):
        draw = draw_uniform(limits.stream ^ key, limits.left_out[i])
        draws[len(costs) + i] = draw if limits.left_out_active[i] else np.inf
        open_draws[np.uint64(size)] = draw
        size += limits.left_out_active[i]
    if size == 0:
        return
    spare = share_of(size, limits.fraction)
    highest = order_statistic(open_draws, size, spare - 1)
    for feature in range(len(draws)):
        spare -= draws[feature] < highest
    for feature in range(len(costs)):
        spare -= draws[feature] == highest
        kept = (draws[feature] < highest) | ((draws[feature] == highest) & (spare >= 0))
        costs[feature] = costs[feature] if kept else np.inf


@subkernel
def fill_costs(tables: TreeTables, expansions: Array, limits: NodeFeatures) -> None:
    """Write `limits.costs` for the nodes of a batch."""
    for place in range(2 * min(len(expansions), len(limits.costs))):
        expansion, costs = expansions[place // 2], limits.costs[place // 2, place % 2]
        node = expansion.right if place % 2 else expansion.left
        if node < 0 or not tables.nodes[node].searched:
            continue
        cost = limits.cost_per_row * tables.nodes[node].count
        for feature in range(len(costs)):
            costs[feature] = np.inf if len(limits.groups) else cost
        for number in range(len(limits.groups)):
            group = limits.groups[number]
            for feature in range(len(costs) if _holds_path(group, tables, node) else 0):
                costs[feature] = cost if group[feature] else costs[feature]
        if limits.fraction < 1:
            _sample(tables, node, limits, costs)


@kernel
def refill_costs(tables: TreeTables, expansions: Array, limits: NodeFeatures) -> None:
    fill_costs(tables, expansions, limits)
