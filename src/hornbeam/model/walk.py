"""Finding leaves by walking down from the root, which suits few rows and very wide tables.

A single walk waits for memory at every step. So many walks advance together, a level at a time,
and those that reach a leaf drop out of the list without a branch.
"""

import numpy as np

from hornbeam.model.intrinsics import stack_int32
from hornbeam.model.packed import goes_right
from hornbeam.model.tree import ZERO_THRESHOLD
from hornbeam.runtime.kernel import Array, inline, kernel

_WALKS = 256


@inline
def descend(
    splits: Array, words: Array, rows: Array, nodes: Array, active: Array, count: int,
    first_row: int, row_step: int,
) -> None:  # fmt: skip
    """Take `nodes[:count]` down to leaves. Walk `i` is that of row `first_row + i * row_step`."""
    remaining = np.uint64(0)
    for walk in range(np.uint64(count)):
        active[remaining] = walk
        remaining += np.uint64(nodes[walk] >= 0)
    while remaining:
        kept = np.uint64(0)
        for place in range(remaining):
            walk = np.uint32(active[place])
            split = splits[np.uint32(nodes[walk])]
            value = rows[np.uint64(first_row + walk * row_step), split.column]
            child = split.children[goes_right(split, words, value)]
            nodes[walk] = child
            active[kept] = walk
            kept += np.uint64(child >= 0)
        remaining = kept


@kernel
def walk_trees(
    splits: Array, words: Array, roots: Array, leaf_values: Array, rows: Array,
    scores: Array, offset: int, leaves: Array | None,
) -> None:  # fmt: skip
    """Add leaf values to `scores[:, offset:]` or, given `leaves`, write the leaves there."""
    nodes = stack_int32(_WALKS)
    active = stack_int32(_WALKS)
    classes = len(scores)
    # All the rows pass a group of trees while it is in the cache.
    for first in range(0, len(roots), _WALKS):
        count = min(_WALKS, len(roots) - first)
        for row in range(len(rows)):
            for tree in range(count):
                nodes[tree] = roots[np.uint64(first + tree)]
            descend(splits, words, rows, nodes, active, count, row, 0)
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
