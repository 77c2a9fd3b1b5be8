"""Weights as whole units of about 2^-60 of their leaf's total, so that their sums are exact.

Where there are no weights, a row is one unit.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.runtime.kernel import Array, inline

# Shares of the weight this close count as equal, so that 0.1 + 0.2 balances 0.3.
TIE = 2.0**-48


class Found(NamedTuple):
    """What a selection finds for each leaf."""

    values: Array  # the least value with the needed units at or below it
    following: Array  # the next greater value
    reached: Array  # the units at or below `values`
    totals: Array  # all the leaf's units

    @staticmethod
    def zeros(num_leaves: int) -> "Found":
        return Found(*[np.zeros(num_leaves, kind) for kind in (float, float, np.int64, np.int64)])


def unit_scales(total_weights: Array) -> Array:
    scales: Array = np.ldexp(0.5, np.frexp(total_weights)[1])
    return scales


@inline
def unit_scale(total_weight: float) -> float:
    """`unit_scales` for one leaf."""
    return math.ldexp(0.5, math.frexp(total_weight)[1])


@inline
def weight_units(weight: float, scale: float) -> int:
    """A weight above zero has at least one unit."""
    return max(int(weight / scale * 2.0**60 + 0.5), 1) if weight > 0 else 0


@inline
def needed_units(total: int, level: float) -> int:
    return max(math.ceil(total * level - total * TIE), 1)
