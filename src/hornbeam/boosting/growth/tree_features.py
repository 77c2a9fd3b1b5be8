"""Which features a tree may use: the share `feature_fraction` that has the lowest draws."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import TreeTables
from hornbeam.boosting.growth.node_features import NodeFeatures, order_statistic, share_of
from hornbeam.data.binned import BinnedData
from hornbeam.runtime.hashing import draw_uniform
from hornbeam.runtime.kernel import Array, Scalar, subkernel


class FeatureDraw(NamedTuple):
    fraction: float
    usable: Array  # the features that have bins to split between
    numbers: Array  # in the user's table: of those, and then of the features that were left out
    draws: Array  # scratch: float64 (2, numbers)


def make_feature_draw(fraction: float, data: BinnedData) -> FeatureDraw:
    usable = np.flatnonzero(data.bins_in_use)
    numbers = np.concatenate([data.subset.numbers[usable], data.subset.left_out], dtype=np.int64)
    return FeatureDraw(float(fraction), usable, numbers, np.empty((2, len(numbers))))


@subkernel
def draw_features(
    stream: Scalar, draw: FeatureDraw, tables: TreeTables, limits: NodeFeatures
) -> None:
    """Set which features are active, among those left out too."""
    draws, count = draw.draws[0], len(draw.numbers)
    for i in range(count):
        draws[i] = draw.draws[1, i] = draw_uniform(stream, draw.numbers[i])
    rank = share_of(count, draw.fraction) - 1
    highest = order_statistic(draw.draws[1], count, rank) if count else 0.0
    for feature in tables.features:
        feature.active = 0
    for i in range(len(draw.usable)):
        tables.features[draw.usable[i]].active = draws[i] <= highest
    for i in range(len(limits.left_out)):
        limits.left_out_active[i] = draws[len(draw.usable) + i] <= highest
