"""Weighting members by their out-of-fold loss, and joining their forests into one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from hornbeam.model.forest import Forest
from hornbeam.runtime.kernel import Array

_STEPS = 12


def blend_weights(scores: Sequence[Array], loss: Callable[[Array], float]) -> list[float]:
    """Weights that add up to 1: in each step, the member that helps most gets one more share."""
    if len(scores) == 1:
        return [1.0]
    shares, total = [0] * len(scores), 0.0 * scores[0]
    best, least = shares, math.inf
    for step in range(1, _STEPS + 1):
        losses = [loss((total + each) / step) for each in scores]
        chosen = losses.index(min(losses))
        shares = [share + (member == chosen) for member, share in enumerate(shares)]
        total = total + scores[chosen]
        if losses[chosen] < least or step == 1:
            best, least = shares, losses[chosen]
    return [share / sum(best) for share in best]


def joined(forests: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """One forest whose raw score is the weighted sum of theirs.

    Their rounds are interleaved, so that its first rounds are a rough model too. Their features
    are all the first ones of the widest, whose header it takes.
    """
    rounds = sorted(
        (number / forest.num_rounds, index, number)
        for index, forest in enumerate(forests)
        for number in range(forest.num_rounds)
    )
    trees = [
        tree.scaled(weights[index])
        for _, index, number in rounds
        for tree in forests[index].trees_of(number, 1)
    ]
    widest = max(forests, key=lambda forest: forest.num_features)
    parameters = widest.parameters | {"num_iterations": str(len(rounds)), "boosting": "gbdt"}
    return replace(widest.copy(), trees=trees, parameters=parameters, state={})
