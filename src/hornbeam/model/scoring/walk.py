"""Finding leaves by walking down from the root, which suits few rows and very wide tables.

A single walk waits for memory at every step. So many walks advance together, a level at a time,
and those that reach a leaf drop out of the list without a branch.
"""

import numpy as np

from hornbeam.model.scoring.intrinsics import LANES, stack_array
from hornbeam.model.scoring.packed import goes_right
from hornbeam.model.tree import ZERO_THRESHOLD
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel


@inline
def descend(
    splits: Array,
    words: Array,
    rows: Array,
    nodes: Array,
    count: Scalar,
    first_row: int,
    row_step: int,
) -> None:
    """Take `nodes[:count]` down to leaves. Walk `i` is that of row `first_row + i * row_step`."""
    walks, places = stack_array(LANES, np.uint32), stack_array(LANES, np.int32)
    going = np.uint64(count)
    for entry in range(going):
        walks[entry], places[entry] = entry, nodes[entry]
    while going:
        kept = np.uint64(0)
        for entry in range(going):
            walk, place = walks[entry], places[entry]
            nodes[walk], walks[kept], places[kept] = place, walk, place
            kept += np.uint64(place >= 0)
        going = kept
        for entry in range(going):
            split = splits[np.uint32(places[entry])]
            value = rows[np.uint64(first_row + walks[entry] * row_step), split.column]
            places[entry] = split.children[goes_right(split, words, value)]


@kernel
def walk_trees(
    splits: Array, words: Array, roots: Array, leaf_values: Array, rows: Array,
    scores: Array, offset: int, leaves: Array | None,
) -> None:  # fmt: skip
    """Add leaf values to `scores[:, offset:]` or, given `leaves`, write the leaves there."""
    nodes = stack_array(LANES, np.int32)
    classes = len(scores)
    # All the rows pass a group of trees while it is in the cache.
    for first in range(0, len(roots), LANES):
        count = min(LANES, len(roots) - first)
        for row in range(len(rows)):
            for tree in range(count):
                nodes[tree] = roots[np.uint64(first + tree)]
            descend(splits, words, rows, nodes, count, row, 0)
            if leaves is not None:
                for tree in range(count):
                    leaves[row, first + tree] = ~nodes[tree]
                continue
            for earliest in range(min(classes, count)):
                target = (first + earliest) % classes
                total = scores[target, offset + row]
                for tree in range(earliest, count, classes):
                    total += leaf_values[np.uint32(~nodes[np.uint64(tree)])]
                scores[target, offset + row] = total


@kernel
def add_linear_outputs(
    leaf_values: Array, constant: Array, offsets: Array, columns: Array, coefficients: Array,
    rows: Array, leaves: Array, scores: Array, offset: int,
) -> None:  # fmt: skip
    for row in range(len(rows)):
        target = 0
        for tree in range(leaves.shape[1]):
            leaf = np.uint32(leaves[row, tree])
            output = constant[leaf]
            for term in range(np.uint64(offsets[leaf]), np.uint64(offsets[leaf + 1])):
                value = rows[row, np.uint64(columns[term])]
                if value != value:
                    output = leaf_values[leaf]
                    break
                output += coefficients[term] * (value if abs(value) > ZERO_THRESHOLD else 0.0)
            scores[target, offset + row] += output
            target = target + 1 if target + 1 < len(scores) else 0
