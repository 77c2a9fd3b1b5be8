"""Exact quantiles over the rows of all ranks."""

import numpy as np

from hornbeam.boosting.statistics import quickselect, radix_select
from hornbeam.boosting.statistics.leaf_rows import RowsOfLeaves, leaf_of_each, list_by_leaf
from hornbeam.boosting.statistics.radix_select import order_key
from hornbeam.boosting.statistics.weight_units import TIE, Found
from hornbeam.comm import Communicator
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

__all__ = ["kth_largest", "leaf_quantiles", "order_key", "settle_tie"]

_NONE = np.empty(0)


@inline
def settle_tie(found: Found, leaf: int, level: float) -> Scalar:
    """The leaf's quantile, as `leaf_quantiles` defines it."""
    total, reached = found.totals[leaf], found.reached[leaf]
    if reached < total and reached <= total * level + total * TIE:
        return 0.5 * found.values[leaf] + 0.5 * found.following[leaf]
    return found.values[leaf] if total else np.nan


@kernel
def _settle_ties(found: Found, level: float) -> None:
    for leaf in range(len(found.values)):
        found.values[leaf] = settle_tie(found, leaf, level)


def leaf_quantiles(
    values: Array,
    weight: Array | None,
    leaf_of_row: RowsOfLeaves,
    num_leaves: int,
    level: float,
    comm: Communicator,
    threads: int = 1,
) -> Array:
    """The value that minimises each leaf's weighted pinball loss; NaN for a leaf of no weight.

    That is the least value with `level` of the weight at or below it. Where the share is exactly
    `level`, all values up to the next are as good, and the middle is taken. Leaf -1 is left out.
    """
    values, level = np.ascontiguousarray(values, np.float64), float(level)
    if comm.size > 1:
        leaves = leaf_of_each(leaf_of_row, len(values))
        found = radix_select.select(values, weight, leaves, num_leaves, level, comm, threads)
    else:
        listed = list_by_leaf(leaf_of_row, num_leaves, threads)
        found = quickselect.select(
            values, _NONE if weight is None else weight, level, listed, threads
        )
    _settle_ties(found, level)
    return found.values


def kth_largest(values: Array, k: int, comm: Communicator, threads: int = 1) -> float:
    """The `k`-th largest of all ranks' values, from k = 1. The smallest if there are fewer."""
    values = np.ascontiguousarray(values, np.float64)
    if comm.size == 1 and len(values):
        place = max(len(values) - max(k, 1), 0)
        return float(np.partition(values, place)[place]) + 0.0
    leaves = np.zeros(len(values), np.int32)
    selection = radix_select.Selection(values, None, leaves, 1, comm, threads)
    return float(selection.find(np.maximum(selection.totals - max(k, 1) + 1, 1))[0][0])
