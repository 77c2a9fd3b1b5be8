"""One Newton step for each leaf's linear model, from exact sums over its rows.

A leaf of k terms has k + 1 unknowns, of which the first is the constant. Its sums are the upper
triangle of the normal equations, row by row, each row followed by its right-hand side.
"""

import math
from dataclasses import replace

import numpy as np

from hornbeam.boosting.linear.design import BLOCK, Design, column_span, row_span
from hornbeam.boosting.linear.terms import Terms
from hornbeam.boosting.statistics.leaf_sums import accumulate
from hornbeam.boosting.statistics.sums import add_products, largest_size
from hornbeam.comm import MAX, SUM, Communicator
from hornbeam.model.tree import LinearLeaves, Tree
from hornbeam.runtime.kernel import Array, inline, kernel

# A feature of which the earlier ones leave less than this share unexplained adds only noise.
_COLLINEAR = 1e-10
_ONES = np.ones(BLOCK)


@kernel
def _add_columns(
    design: Design, ones: Array, first: int, stop: int, accumulators: Array, spare: Array
) -> None:
    offsets = design.terms.offsets
    for leaf in range(first, stop):
        for term in range(offsets[leaf + 1] - offsets[leaf]):
            column = design.values[column_span(design, leaf, term)][: design.fitted_counts[leaf]]
            accumulator = accumulators[offsets[leaf] - offsets[first] + term]
            for start in range(0, len(column), BLOCK):
                block = column[start : start + BLOCK]
                add_products(block, ones, largest_size(block), accumulator, spare)


@kernel
def _add_equations(
    design: Design,
    means: Array,
    gradients: tuple[Array, Array],
    spreads: Array,
    first: int,
    stop: int,
    accumulators: Array,
    room: Array,
) -> None:
    """Also raise `spreads` to each term's greatest distance from its mean."""
    grad, hess = gradients
    descent, curvature, weighted, spare, peaks = room[0], room[1], room[2], room[3], room[4]
    centred, done = room[5:], 0
    for leaf in range(first, stop):
        first_term = design.terms.offsets[leaf]
        unknowns = design.terms.offsets[leaf + 1] - first_term + 1
        count = design.fitted_counts[leaf] if unknowns > 1 else 0
        rows = design.listed.rows[row_span(design, leaf)][:count]
        for start in range(0, len(rows), BLOCK):
            block = rows[start : start + BLOCK]
            size, ones, peaks[0] = len(block), centred[0], 1.0
            for i in range(size):
                descent[i], curvature[i], ones[i] = -grad[block[i]], hess[block[i]], 1.0
            for term in range(unknowns - 1):
                column = design.values[column_span(design, leaf, term)][start:]
                mean, out = means[first_term + term], centred[term + 1]
                for i in range(size):
                    out[i] = column[i] - mean
                peaks[term + 1] = largest_size(out[:size])
                spreads[first_term + term] = max(spreads[first_term + term], peaks[term + 1])
            descent_peak = largest_size(descent[:size])
            curvature_peak, place = largest_size(curvature[:size]), done
            for row in range(unknowns):
                own = centred[row, :size]
                for i in range(size):
                    weighted[i] = own[i] * curvature[i]
                for other in range(row, unknowns):
                    bound = peaks[other] * (peaks[row] * curvature_peak)
                    add_products(centred[other, :size], weighted, bound, accumulators[place], spare)
                    place += 1
                add_products(own, descent, peaks[row] * descent_peak, accumulators[place], spare)
                place += 1
        done += unknowns * (unknowns + 3) // 2


@inline
def _solve(system: Array, solution: Array) -> None:
    """Gaussian elimination of a symmetric system whose last column is its right-hand side.

    LAPACK's order of operations depends on the processor. A collinear unknown is left at 0.
    """
    size = len(solution)
    for i in range(size):
        solution[i] = system[i, i] * _COLLINEAR
    for i in range(size):
        if not system[i, i] > solution[i]:
            system[i, i] = np.inf
        for below in range(i + 1, size):
            factor = system[i, below] / system[i, i]
            for j in range(below, size + 1):
                system[below, j] -= factor * system[i, j]
    for i in range(size - 1, -1, -1):
        rest = system[i, size]
        for j in range(i + 1, size):
            rest -= system[i, j] * solution[j]
        solution[i] = rest / system[i, i]


@kernel
def _solve_leaves(
    terms: Terms,
    statistics: tuple[Array, Array, Array, Array],
    ridge: float,
    limit: float,
    model: tuple[Array, Terms, Array],
    system: Array,
) -> None:
    """Write the `model`, without its slopes of zero. A leaf that has no fit keeps its constant."""
    counts, means, spreads, sums = statistics
    constants, used, coefficients = model
    place = size = used.offsets[0] = 0
    for leaf in range(len(constants)):
        first_term = terms.offsets[leaf]
        width = terms.offsets[leaf + 1] - first_term
        for row in range(width + 1):
            for column in range(row, width + 2):
                system[row, column], place = sums[place], place + 1
            system[row, row] += ridge if row else 0.0
        solution = system[-1, : width + 1]
        _solve(system, solution)
        if counts[leaf] > width > 0 and largest_size(solution) < np.inf:
            largest_output = abs(solution[0])
            for term in range(width):
                largest_output += abs(solution[term + 1]) * spreads[first_term + term]
            damping = limit / largest_output if largest_output > limit else 1.0
            constants[leaf] = solution[0] * damping
            for term in range(width):
                slope = solution[term + 1] * damping
                if slope != 0:
                    constants[leaf] -= slope * means[first_term + term]
                    used.features[size] = terms.features[first_term + term]
                    coefficients[size], size = slope, size + 1
        used.offsets[leaf + 1] = size


def fit_linear_leaves(
    tree: Tree,
    design: Design,
    gradients: tuple[Array, Array],
    ridge: float,
    limit: float,
    comm: Communicator,
    threads: int,
) -> Tree:
    """No fitted row's output exceeds `limit` in size."""
    terms, starts = design.terms, design.listed.starts
    widths = terms.offsets[1:] - terms.offsets[:-1]
    widest, counts = int(widths.max()), comm.allreduce(design.fitted_counts, SUM)

    def add_columns(first: int, stop: int, accumulators: Array) -> None:
        _add_columns(design, _ONES, first, stop, accumulators, np.empty(BLOCK))

    # Centring keeps features such as timestamps from vanishing in their own squares.
    means = accumulate(add_columns, terms.offsets, starts, comm, threads)
    means /= np.maximum(counts, 1).repeat(widths)
    spreads = np.zeros(len(means))

    def add_equations(first: int, stop: int, accumulators: Array) -> None:
        room = np.empty((widest + 6, max(BLOCK, widest + 1)))
        _add_equations(design, means, gradients, spreads, first, stop, accumulators, room)

    offsets = np.zeros(len(widths) + 1, np.int64)
    ((widths + 1) * (widths + 4) // 2).cumsum(out=offsets[1:])
    sums = accumulate(add_equations, offsets, starts, comm, threads)
    if limit < math.inf:
        spreads = comm.allreduce(spreads, MAX)

    constants, coefficients = tree.leaf_value.copy(), np.empty(len(means))
    used = Terms(np.empty_like(terms.offsets), np.empty_like(terms.features))
    statistics, model = (counts, means, spreads, sums), (constants, used, coefficients)
    _solve_leaves(terms, statistics, ridge, limit, model, np.empty((widest + 2, widest + 2)))
    size = used.offsets[-1]
    linear = LinearLeaves(constants, used.offsets, used.features[:size], coefficients[:size])
    return replace(tree, linear=linear)
