"""Each leaf's design matrix: its own rows' values of its own features."""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import LeafRows
from hornbeam.boosting.linear.raw_features import RawFeatures, read_feature
from hornbeam.boosting.linear.terms import Terms, terms_of
from hornbeam.boosting.statistics.leaf_rows import RowsOfLeaves, list_by_leaf
from hornbeam.boosting.statistics.sums import largest_size
from hornbeam.comm import LOR, Communicator
from hornbeam.model.tree import LinearLeaves, Tree
from hornbeam.runtime.kernel import Array, inline, kernel
from hornbeam.runtime.team import Part, TeamKernel, share, team_kernel, threads_for

# Rows are worked on this many at a time, so that all their terms stay in the first-level cache.
BLOCK = 256
_ROWS_FOR_A_THREAD = 1 << 10
# Ctrl-C is seen after about this many.
_VALUES_IN_A_CALL = 1 << 25
# A feature that is infinite in a leaf, or too large to square, gets no slope there.
_TOO_LARGE = 1e100
NO_BAG, NO_WEIGHT = np.empty(0, bool), np.empty(0)


class Design(NamedTuple):
    """In each leaf the rows to fit come first: those that are in the bag and lack no term."""

    terms: Terms
    listed: LeafRows
    fitted_counts: Array  # int64 per leaf
    value_starts: Array  # int64 per leaf: where its matrix, (terms, rows), begins in `values`
    values: Array
    widest: int  # the most terms in any leaf
    largest_first: Array  # the leaves, in the order in which threads take them


def threads_of(design: Design, threads: int) -> int:
    """How many of `threads` the design's rows can keep busy."""
    return threads_for(len(design.listed.rows), _ROWS_FOR_A_THREAD, threads)


def share_leaves(compiled: TeamKernel, design: Design, threads: int, *arguments: object) -> None:
    """For a kernel that takes the design first, and has a part for each of `largest_first`."""
    leaves, calls = len(design.fitted_counts), 1 + len(design.values) // _VALUES_IN_A_CALL
    share(compiled, threads, leaves, design, *arguments, calls=calls)


@inline
def row_span(design: Design, leaf: int) -> slice:
    return slice(design.listed.starts[leaf], design.listed.starts[leaf + 1])


@inline
def column_span(design: Design, leaf: int, term: int) -> slice:
    """Where the values of the leaf's own `term`-th feature are."""
    count = design.listed.starts[leaf + 1] - design.listed.starts[leaf]
    start = design.value_starts[leaf] + term * count
    return slice(start, start + count)


@inline
def _put_bag_first(rows: Array, in_bag: Array) -> int:
    count = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[count] = rows[count], row
        count += np.uint64(in_bag[row])
    return int(np.int64(count))


@inline
def _put_missing_last(design: Design, leaf: int, width: int, checked: Array) -> None:
    """Take the rows that are NaN in the column `checked` out of those to fit."""
    rows, count = design.listed.rows[row_span(design, leaf)], design.fitted_counts[leaf]
    for i in range(count - 1, -1, -1):
        if np.isnan(checked[i]):
            count -= 1
            rows[i], rows[count] = rows[count], rows[i]
            for term in range(width):
                column = design.values[column_span(design, leaf, term)]
                column[i], column[count] = column[count], column[i]
    design.fitted_counts[leaf] = count


@team_kernel
def fill_leaf(
    part: Part, design: Design, raw: RawFeatures, in_bag: Array, weight: Array, too_large: Array
) -> None:
    """`in_bag` and `weight` are empty where all rows count."""
    leaf = design.largest_first[part.number]
    rows, first_term = design.listed.rows[row_span(design, leaf)], design.terms.offsets[leaf]
    features = design.terms.features[first_term : design.terms.offsets[leaf + 1]]
    if len(in_bag):
        design.fitted_counts[leaf] = _put_bag_first(rows, in_bag)
    for start in range(0, len(rows), BLOCK):
        for term in range(len(features)):
            out = design.values[column_span(design, leaf, term)][start:]
            read_feature(raw, features[term], rows[start : start + BLOCK], out)
    for term in range(len(features)):
        column = design.values[column_span(design, leaf, term)]
        if largest_size(column) <= _TOO_LARGE:
            continue
        for i in range(len(rows)):
            if abs(column[i]) > _TOO_LARGE and (len(weight) == 0 or weight[rows[i]] > 0):
                too_large[first_term + term] = True
        _put_missing_last(design, leaf, len(features), column)


@kernel
def place_matrices(
    offsets: Array, starts: Array, value_starts: Array, counts: Array
) -> tuple[int, int]:
    size = widest = 0
    for leaf in range(len(value_starts)):
        value_starts[leaf], width = size, offsets[leaf + 1] - offsets[leaf]
        counts[leaf] = starts[leaf + 1] - starts[leaf]
        size, widest = size + width * counts[leaf], max(widest, width)
    return size, widest


def _gather(
    raw: RawFeatures,
    terms: Terms,
    listed: LeafRows,
    counted: tuple[Array, Array],
    threads: int,
    earlier: Design | None,
) -> tuple[Design, Array]:
    """The design, and whether each term is too large. `counted` is the bag and the weights."""
    num_leaves = len(terms.offsets) - 1
    counts, value_starts = np.empty(num_leaves, np.int64), np.empty(num_leaves, np.int64)
    size, widest = place_matrices(terms.offsets, listed.starts, value_starts, counts)
    values = earlier.values if earlier and len(earlier.values) >= size else np.empty(size * 5 // 4)
    design = Design(terms, listed, counts, value_starts, values, widest, (-counts).argsort())
    too_large = np.zeros(len(terms.features), bool)
    share_leaves(fill_leaf, design, threads_of(design, threads), raw, *counted, too_large)
    return design, too_large


def make_design(
    raw: RawFeatures,
    terms: Terms,
    rows: RowsOfLeaves,
    in_bag: Array | None,
    weight: Array | None,
    comm: Communicator,
    threads: int,
    earlier: Design | None = None,
) -> Design:
    """A design to fit. Rows of weight zero must be out of the bag. Terms too large are dropped.

    It may take the memory of an `earlier` design, as new pages cost more than filling them does.
    """
    listed = list_by_leaf(rows, len(terms.offsets) - 1, threads)
    counted = NO_BAG if in_bag is None else in_bag, NO_WEIGHT if weight is None else weight
    design, too_large = _gather(raw, terms, listed, counted, threads, earlier)
    if comm.size > 1:
        too_large = comm.allreduce(too_large, LOR)
    if np.count_nonzero(too_large):
        design, _ = _gather(raw, terms.only(~too_large), listed, counted, threads, design)
    return design


def design_to_score(
    raw: RawFeatures, linear: LinearLeaves, leaf_of_row: Array, threads: int
) -> Design:
    terms, listed = terms_of(linear), list_by_leaf(leaf_of_row, len(linear.constant), threads)
    return _gather(raw, terms, listed, (NO_BAG, NO_WEIGHT), threads, None)[0]


@team_kernel
def add_leaf_outputs(
    part: Part, design: Design, model: tuple[Array, Array, Terms, Array], scores: Array, room: Array
) -> None:
    leaf, (leaf_values, constants, used, coefficients) = design.largest_first[part.number], model
    outputs, missing = room[part.thread, 0], room[part.thread, 1]
    rows = design.listed.rows[row_span(design, leaf)]
    features = design.terms.features[design.terms.offsets[leaf] :]
    for start in range(0, len(rows), BLOCK):
        block, term = rows[start : start + BLOCK], 0
        for i in range(len(block)):
            outputs[i], missing[i] = constants[leaf], 0.0
        for place in range(used.offsets[leaf], used.offsets[leaf + 1]):
            while features[term] != used.features[place]:
                term += 1
            column = design.values[column_span(design, leaf, term)][start:]
            slope = coefficients[place]
            for i in range(len(block)):
                outputs[i] += slope * column[i]
                missing[i] += 1.0 if np.isnan(column[i]) else 0.0
        for i in range(len(block)):
            scores[block[i]] += leaf_values[leaf] if missing[i] else outputs[i]


def add_outputs(design: Design, tree: Tree, scores: Array, threads: int) -> None:
    """Add what prediction would, to the bit, for a tree whose terms the design has, in order."""
    linear = tree.linear
    assert linear is not None
    model = tree.leaf_value, linear.constant, terms_of(linear), linear.coefficients
    # Leaves share the cache lines of the scores, so threads pay only on many rows.
    threads = threads_for(len(scores), 128 * _ROWS_FOR_A_THREAD, threads)
    room = np.empty((threads, 2, BLOCK))
    share_leaves(add_leaf_outputs, design, threads, model, scores, room)
