"""Weighting members by their out-of-fold loss."""

import math
from collections.abc import Callable, Sequence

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
