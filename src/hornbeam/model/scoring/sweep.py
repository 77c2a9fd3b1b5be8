"""Finding leaves by applying every split to a block of rows at once, which suits many rows.

A sweep does several times the comparisons of a walk, but makes up to 64 of them in an instruction
and never branches. `sweep_plan` explains the terms.
"""

import numpy as np

from hornbeam.model.scoring.intrinsics import LANES, choose, stack_array, sweep_steps
from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.scoring.sweep_plan import SweepPlan
from hornbeam.model.scoring.walk import descend
from hornbeam.model.tree import ZERO_THRESHOLD
from hornbeam.runtime.kernel import CHECKED, Array, Record, Scalar, inline, kernel

_CACHE_LINE = 64
_FEW_THRESHOLDS = 12  # up to here, comparing with each in vectors beats searching
_ROUNDS_AT_ONCE = 8  # whose values are added to a score while it is in a register
_SEARCHES = 8  # divides LANES, so the last group may run past the rows but not the arrays


def sweep_trees(
    packed: PackedTrees, plan: SweepPlan, rows: Array, scores: Array, offset: int,
    leaves: Array | None,
) -> None:  # fmt: skip
    """Add leaf values to `scores[:, offset:]` or, given `leaves`, write the leaves there."""
    band = _ROUNDS_AT_ONCE * len(scores)
    memory = np.zeros((plan.num_slots + band) * LANES + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    planes = memory[start : start - _CACHE_LINE].reshape(-1, LANES)
    codes = np.empty((len(plan.coders), LANES), np.uint32)
    _sweep(
        plan.coders, plan.thresholds, plan.fills, plan.tables, plan.steps, plan.step_starts,
        plan.is_deep, plan.exits, plan.exit_values, packed.splits, packed.words, packed.leaf_values,
        rows, scores, offset, leaves, np.zeros(LANES), codes, planes[band:], planes[:band].ravel(),
    )  # fmt: skip


@inline
def _search(
    coder: Record, thresholds: Array, values: Array, codes: Array, number: int, count: Scalar
) -> None:
    """Binary searches for several rows side by side, so that none waits for its own last step."""
    places = stack_array(_SEARCHES, np.uint64)
    for first in range(0, np.int64(count), _SEARCHES):
        for lane in range(_SEARCHES):
            places[lane] = coder.first
        span = coder.size + np.uint64(1)
        while span > 1:
            half = span >> np.uint64(1)
            for lane in range(_SEARCHES):
                middle = places[lane] + half
                above = values[np.uint64(first + lane)] > thresholds[middle - np.uint64(1)]
                places[lane] = choose(above, middle, places[lane])
            span -= half
        for lane in range(_SEARCHES):
            codes[number, np.uint64(first + lane)] = places[lane] - coder.first


@inline
def _encode(
    coder: Record, thresholds: Array, values: Array, codes: Array, number: int, count: Scalar
) -> None:
    outside = coder.size + np.uint64(1)
    if coder.categorical:
        for row in range(count):
            value = values[row]
            codes[number, row] = np.int64(value if -1.0 < value < coder.size else outside)
        return
    if coder.size <= _FEW_THRESHOLDS:
        for row in range(count):
            codes[number, row] = 0
        for place in range(coder.first, coder.first + coder.size):
            threshold = thresholds[place]
            for row in range(count):
                codes[number, row] += values[row] > threshold
    else:
        _search(coder, thresholds, values, codes, number, count)
    for row in range(count):
        value = values[row]
        code = outside + np.uint64(1) if abs(value) <= ZERO_THRESHOLD else codes[number, row]
        codes[number, row] = outside if value != value else code


@inline
def _add_rounds(
    exit_values: Array, step_starts: Array, first_tree: int, labels: Array, scores: Array,
    first_score: Scalar, count: Scalar,
) -> None:  # fmt: skip
    """Add in order the values of the trees of `_ROUNDS_AT_ONCE` rounds, from `first_tree` on."""
    first_labels = stack_array(_ROUNDS_AT_ONCE, np.uint64)
    for target in range(len(scores)):
        for later in range(_ROUNDS_AT_ONCE):
            tree = first_tree + later * len(scores) + target
            first_labels[later] = step_starts[tree] + tree
        own = np.uint64(target * _ROUNDS_AT_ONCE * LANES)
        for row in range(count):
            total = scores[target, first_score + row]
            for later in range(_ROUNDS_AT_ONCE):
                label = labels[own + row + np.uint64(later * LANES)]
                total += exit_values[first_labels[later] + label]
            scores[target, first_score + row] = total


@kernel
def _sweep(
    coders: Array, thresholds: Array, fills: Array, tables: Array, steps: Array, step_starts: Array,
    is_deep: Array, exits: Array, exit_values: Array, splits: Array, words: Array,
    leaf_values: Array, rows: Array, scores: Array, offset: int, leaves: Array | None,
    values: Array, codes: Array, planes: Array, labels: Array,
) -> None:  # fmt: skip
    """`labels` has `LANES` bytes for each output and, within that, each of a few rounds."""
    nodes = stack_array(LANES, np.int32)
    band = _ROUNDS_AT_ONCE * len(scores)
    for start in range(0, len(rows), LANES):
        count = np.uint64(min(LANES, len(rows) - start))
        first_row, first_score = np.uint64(start), np.uint64(offset + start)
        for number in range(len(coders)):
            column = coders[number].column
            for row in range(count):
                values[row] = rows[first_row + row, column]
            _encode(coders[number], thresholds, values, codes, number, count)

        filled = target = later = 0
        at_once = False
        for tree in range(len(is_deep)):
            if target == later == 0:
                shallow = 0
                while shallow < min(band, len(is_deep) - tree) and not is_deep[tree + shallow]:
                    shallow += 1
                at_once = leaves is None and shallow == band
            while filled < len(fills) and fills[filled].tree == tree:
                slot, coder, table = fills[filled].slot, fills[filled].coder, fills[filled].table
                for row in range(count):
                    planes[slot, row] = tables[table + codes[coder, row]]
                filled += 1

            first, stop = step_starts[tree], step_starts[tree + 1]
            if CHECKED:
                for step in range(first, stop):
                    assert steps[step].slot < len(planes)
            own = (target * _ROUNDS_AT_ONCE + later) * LANES
            sweep_steps(steps, first, stop - first, planes, labels, own)
            target += 1
            if target == len(scores):
                target, later = 0, (later + 1) % _ROUNDS_AT_ONCE
            if at_once:
                if target == later == 0:
                    first_tree = tree + 1 - band
                    _add_rounds(
                        exit_values, step_starts, first_tree, labels, scores, first_score, count
                    )
                continue

            first_label, output = np.uint64(first + tree), np.uint64(tree % len(scores))
            for row in range(count):
                nodes[row] = exits[first_label + labels[np.uint64(own) + row]]
            if is_deep[tree]:
                descend(splits, words, rows, nodes, count, start, 1)
            for row in range(count):
                leaf = np.uint32(~nodes[row])
                if leaves is None:
                    scores[output, first_score + row] += leaf_values[leaf]
                else:
                    leaves[first_row + row, tree] = leaf
