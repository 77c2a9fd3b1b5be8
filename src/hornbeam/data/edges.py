"""Choosing one feature's bins from its sorted sample."""

import numpy as np

from hornbeam.data.bins import MAX_VALUE_BINS, ZERO_TOLERANCE
from hornbeam.runtime.kernel import Array, inline, kernel

_LARGEST = float(np.finfo(np.float64).max)
# Categories beyond `max_bin` still get bins until this share of the rows is covered.
_CATEGORY_COVERAGE = 0.99


@kernel
def count_values(ordered: Array, zeros: int, keep_zero: bool, values: Array, counts: Array) -> int:
    """Write the distinct values of `ordered` and `zeros` more zeros; return how many there are."""
    size = 0
    for value in ordered:
        if abs(value) <= ZERO_TOLERANCE:
            zeros += 1
            continue
        if value > 0 and zeros > 0 and keep_zero:
            values[size], counts[size] = 0.0, zeros
            size, zeros = size + 1, 0
        if size > 0 and values[size - 1] == value:
            counts[size - 1] += 1
        else:
            values[size], counts[size] = value, 1
            size += 1
    if zeros > 0 and keep_zero:
        values[size], counts[size] = 0.0, zeros
        size += 1
    return size


@inline
def _edge_between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    # Neighbouring floats have nothing between them, and an infinity has no useful middle.
    edge = middle if low <= middle < high else low
    return max(edge, -_LARGEST) if high > -_LARGEST else edge


@kernel
def cut_evenly(values: Array, counts: Array, max_bins: int, min_rows: int, edges: Array) -> int:
    """Write the upper edges of bins with about equal numbers of rows; return how many.

    A heavy value, one that would fill a bin alone, gets its own, and the light ones share the rest.
    Where there is a bin for every value, zero and the two signs are parted however few their rows.
    """
    total = 0
    for count in counts:
        total += count
    one_each = len(values) <= max_bins
    max_bins = max_bins if one_each else max(1, min(max_bins, total // min_rows))
    heavy = total / max_bins
    light_rows, light_bins = total, max_bins
    for count in counts:
        if count >= heavy:
            light_rows, light_bins = light_rows - count, light_bins - 1

    size = held = 0
    for i in range(len(values) - 1):
        held += counts[i]
        if one_each:
            full = held >= min_rows or values[i] <= 0 <= values[i + 1]
        elif counts[i] >= heavy:
            full, light_rows = True, light_rows - (held - counts[i])
        else:
            due = light_rows / 2 if counts[i + 1] >= heavy else light_rows / 1
            full = held * max(light_bins, 1) >= due
            if full:
                light_rows, light_bins = light_rows - held, light_bins - 1
        if full and size < max_bins - 1:
            edges[size] = _edge_between(values[i], values[i + 1])
            size, held = size + 1, 0
    edges[size] = np.inf
    return size + 1


def common_categories(codes: Array, counts: Array, max_bins: int, min_rows: int) -> Array:
    """The categories that get a bin, in ascending order."""
    order = np.argsort(-counts, kind="stable")
    ranked = counts[order]
    covered_before = np.cumsum(ranked) - ranked
    rank = np.arange(len(ranked))
    wanted = (covered_before < _CATEGORY_COVERAGE * ranked.sum()) | (rank < max_bins - 1)
    frequent = (ranked >= min_rows) | (rank < 2)
    return np.sort(codes[order[wanted & frequent][:MAX_VALUE_BINS]])
