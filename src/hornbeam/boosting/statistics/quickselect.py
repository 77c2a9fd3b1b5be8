"""Order statistics of rows that are all in this process, leaf by leaf.

No loop over rows branches on their values: a pass weighs what lies below and at a pivot, and the
next keeps one side of it.
"""

import numpy as np

from hornbeam.backends.records import LeafRows
from hornbeam.boosting.statistics.leaf_sums import take_sum
from hornbeam.boosting.statistics.sums import ACCUMULATOR_SIZE, add_terms
from hornbeam.boosting.statistics.weight_units import Found, needed_units, unit_scale, weight_units
from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.kernel import Array, Scalar, inline
from hornbeam.runtime.team import Part, share, team_kernel, threads_for

_ROWS_FOR_A_THREAD = 1 << 11
_MOST_SAMPLED = 15


@inline
def _choose_pivot(values: Array, fraction: float, sample: Array) -> float:
    """A value near the wanted `fraction`, from hashed places so that no order of rows is slow."""
    size = _MOST_SAMPLED if len(values) > 400 else 3 if len(values) > 16 else 1
    draws = draw_bits(np.uint64(len(values)), 0)
    for i in range(size):
        draws *= np.uint64(6364136223846793005)
        value = values[((draws >> np.uint64(32)) * np.uint64(len(values))) >> np.uint64(32)]
        for j in range(i):
            sample[j], value = min(sample[j], value), max(sample[j], value)
        sample[i] = value
    # Erring towards the middle makes it likely that the smaller side is kept.
    place = int(fraction * size + (0.5 - fraction) * (size // 4))
    pivot: float = sample[max(0, min(place, size - 1))]
    return pivot


@inline
def _weigh(values: Array, units: Array, pivot: float) -> tuple[int, int]:
    """The units below the pivot, and those at or below it. Without `units` a row has one."""
    below = reached = 0
    if len(units):
        for i in range(len(values)):
            below += units[i] if values[i] < pivot else 0
            reached += units[i] if values[i] <= pivot else 0
    else:
        for i in range(len(values)):
            below += 1 if values[i] < pivot else 0
            reached += 1 if values[i] <= pivot else 0
    return below, reached


@inline
def _keep_side(values: Array, units: Array, pivot: float, sign: float) -> Scalar:
    """Move to the front the rows above the pivot, or with `sign` -1 below; return how many."""
    kept, bar = np.uint64(0), sign * pivot
    for i in range(len(values)):
        value = values[i]
        values[kept] = value
        if len(units):
            units[kept] = units[i]
        kept += np.uint64(sign * value > bar)
    return np.int64(kept)


@inline
def _select(
    values: Array, units: Array, total: int, needed: int, sample: Array
) -> tuple[float, int, float]:
    """The least value with `needed` units at or below it, those units, and the next value."""
    before, following = 0, np.inf
    while True:
        pivot = _choose_pivot(values, (needed - before) / total, sample)
        below, reached = _weigh(values, units, pivot)
        if before + below >= needed:
            size, total, following = _keep_side(values, units, pivot, -1.0), below, pivot
        else:
            size, total = _keep_side(values, units, pivot, 1.0), total - reached
            before += reached
            if before >= needed or size == 0:
                for value in values[:size]:
                    following = min(following, value)
                return pivot, before, following
        values, units = values[:size], units[:size]


@team_kernel
def select_leaf(
    part: Part,
    values: Array,
    weight: Array,
    level: float,
    listed: LeafRows,
    room: tuple[Array, Array, Array, Array],
    found: Found,
) -> None:
    """A part is a leaf. `room` is from `allocate_room`."""
    leaf, sample, accumulator = part.number, room[2][part.thread], room[3][part.thread]
    span = slice(listed.starts[leaf], listed.starts[leaf + 1])
    rows, own_values = listed.rows[span], room[0][span]
    own_units = room[1][span] if len(weight) else room[1][:0]
    size = total = len(rows)
    if len(weight):
        for i in range(size):
            own_values[i] = weight[rows[i]]
        add_terms(own_values, accumulator)
        scale, size, total = unit_scale(take_sum(accumulator)), 0, 0
        for row in rows:
            units = weight_units(weight[row], scale)
            own_values[np.uint64(size)], own_units[np.uint64(size)] = values[row] + 0.0, units
            size, total = size + (1 if units else 0), total + units
    else:
        for i in range(size):
            own_values[i] = values[rows[i]] + 0.0
    found.totals[leaf] = total
    if size:
        found.values[leaf], found.reached[leaf], found.following[leaf] = _select(
            own_values[:size], own_units[:size], total, needed_units(total, level), sample
        )


def useful_threads(rows: int, threads: int) -> int:
    return threads_for(rows, _ROWS_FOR_A_THREAD, threads)


def allocate_room(rows: int, is_weighted: bool, threads: int) -> tuple[Array, Array, Array, Array]:
    """A value and units for each listed row, and each thread's sample and accumulator."""
    return (
        np.empty(rows),
        np.empty(rows if is_weighted else 0, np.int64),
        np.empty((threads, 2 * _MOST_SAMPLED)),  # half spare, to keep threads on separate lines
        np.zeros((threads, ACCUMULATOR_SIZE), np.int64),
    )


def select(values: Array, weight: Array, level: float, listed: LeafRows, threads: int) -> Found:
    """Each leaf's value at `level` of its weight. `weight` is empty if there are none."""
    num_leaves, count = len(listed.starts) - 1, listed.starts.item(-1)
    found, threads = Found.zeros(num_leaves), useful_threads(count, threads)
    room = allocate_room(count, len(weight) > 0, threads)
    share(select_leaf, threads, num_leaves, values, weight, level, listed, room, found)
    return found
