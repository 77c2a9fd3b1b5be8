"""One Newton step for each leaf's linear model, from exact sums over its rows.

A leaf of k terms has k + 1 unknowns, of which the first is the constant. Its sums are the upper
triangle of the normal equations, row by row, each row followed by its right-hand side.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.boosting.linear.design import (
    BLOCK,
    Design,
    column_span,
    row_span,
    share_leaves,
    threads_of,
)
from hornbeam.boosting.statistics.leaf_sums import accumulate, take_sum
from hornbeam.boosting.statistics.products import add_products
from hornbeam.boosting.statistics.sums import ACCUMULATOR_SIZE, largest_size
from hornbeam.comm import MAX, SUM, Communicator
from hornbeam.model.tree import LinearLeaves, Tree
from hornbeam.runtime.kernel import Array, inline, kernel, subkernel
from hornbeam.runtime.simd import WIDTH
from hornbeam.runtime.team import Part, team_kernel

# A feature of which the earlier ones leave less than this share unexplained adds only noise.
_COLLINEAR = 1e-10


class Fit(NamedTuple):
    """The settings, and what is found for each leaf or term."""

    grad: Array
    hess: Array
    ridge: float
    limit: float
    means: Array
    spreads: Array  # the greatest distance from the mean
    slopes: Array
    constants: Array  # a leaf that has no fit keeps the one it has


# The rows of a thread's scratch array, which ends with a row for each unknown. The first unknown's
# values are ones.
_DESCENT, _CURVATURE, _WEIGHTED, _SPARE, _PEAKS, _CENTRED = range(6)


class _Totals(NamedTuple):
    """Where a leaf's sums go. If they are `alone`, being those of one block, they are rounded."""

    accumulators: Array
    rounded: Array
    alone: bool


def _scratch(widest: int, threads: int) -> Array:
    room = np.empty((threads, _CENTRED + widest + 1, max(BLOCK, widest + 1)))
    room[:, _CENTRED] = 1
    return room


@inline
def _add(totals: _Totals, place: int, left: Array, right: Array, bound: float, room: Array) -> None:
    accumulator, alone = totals.accumulators[place], totals.alone
    total = add_products(left, right, bound, accumulator, room[_SPARE], alone)
    if alone:
        totals.rounded[place] = total


@inline
def _round(totals: _Totals, count: int) -> None:
    for place in range(0 if totals.alone else count):
        totals.rounded[place] = take_sum(totals.accumulators[place])


@inline
def _width(design: Design, leaf: int) -> int:
    width: int = design.terms.offsets[leaf + 1] - design.terms.offsets[leaf]
    return width


@inline
def _num_sums(width: int) -> int:
    return (width + 1) * (width + 4) // 2


@subkernel
def _add_columns(design: Design, leaf: int, totals: _Totals, room: Array) -> None:
    for term in range(_width(design, leaf)):
        column = design.values[column_span(design, leaf, term)][: design.fitted_counts[leaf]]
        for start in range(0, len(column), BLOCK):
            block = column[start : start + BLOCK]
            _add(totals, term, block, room[_CENTRED], largest_size(block), room)


@subkernel
def _add_equations(design: Design, fit: Fit, leaf: int, totals: _Totals, room: Array) -> None:
    """Centring keeps features such as timestamps from vanishing in their own squares."""
    descent, curvature, weighted = room[_DESCENT], room[_CURVATURE], room[_WEIGHTED]
    peaks, centred = room[_PEAKS], room[_CENTRED:]
    first_term, width = design.terms.offsets[leaf], _width(design, leaf)
    rows = design.listed.rows[row_span(design, leaf)][: design.fitted_counts[leaf]]
    for start in range(0, len(rows) if width else 0, BLOCK):
        block = rows[start : start + BLOCK]
        # Rows of zeros fill up the last vector.
        size, padded, peaks[0] = len(block), -(-len(block) // WIDTH) * WIDTH, 1.0
        for i in range(padded - WIDTH, padded):
            descent[i] = curvature[i] = 0.0
        for i in range(size):
            descent[i], curvature[i] = -fit.grad[block[i]], fit.hess[block[i]]
        for term in range(width):
            column = design.values[column_span(design, leaf, term)][start:]
            mean, out = fit.means[first_term + term], centred[term + 1]
            for i in range(padded - WIDTH, padded):
                out[i] = 0.0
            for i in range(size):
                out[i] = column[i] - mean
            peaks[term + 1] = largest_size(out[:padded])
            fit.spreads[first_term + term] = max(fit.spreads[first_term + term], peaks[term + 1])
        descent_peak, curvature_peak = (
            largest_size(descent[:padded]),
            largest_size(curvature[:padded]),
        )
        place = 0
        for row in range(width + 1):
            own, weighted_peak = centred[row, :padded], peaks[row] * curvature_peak
            for i in range(padded):
                weighted[i] = own[i] * curvature[i]
            for other in range(row, width + 1):
                bound = peaks[other] * weighted_peak
                _add(totals, place, centred[other, :padded], weighted, bound, room)
                place += 1
            _add(totals, place, own, descent, peaks[row] * descent_peak, room)
            place += 1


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


@subkernel
def _solve_leaf(
    design: Design, fit: Fit, leaf: int, count: int, sums: Array, system: Array
) -> None:
    """`system` is scratch: a row for each unknown and one for the solution."""
    first_term, width, place = design.terms.offsets[leaf], _width(design, leaf), 0
    for row in range(width + 1):
        for column in range(row, width + 2):
            system[row, column], place = sums[place], place + 1
        system[row, row] += fit.ridge if row else 0.0
    solution = system[-1, : width + 1]
    _solve(system, solution)
    if not (count > width > 0 and largest_size(solution) < np.inf):
        return
    largest_output = abs(solution[0])
    for term in range(width):
        largest_output += abs(solution[term + 1]) * fit.spreads[first_term + term]
    damping = fit.limit / largest_output if largest_output > fit.limit else 1.0
    fit.constants[leaf] = solution[0] * damping
    for term in range(first_term, first_term + width):
        fit.slopes[term] = solution[term - first_term + 1] * damping
        fit.constants[leaf] -= fit.slopes[term] * fit.means[term]


@team_kernel
def fit_leaf(
    part: Part, design: Design, fit: Fit, by_thread: tuple[Array, Array, Array, Array]
) -> None:
    leaf, thread = design.largest_first[part.number], part.thread
    accumulators, room, sums = by_thread[0][thread], by_thread[1][thread], by_thread[2][thread]
    width, count = _width(design, leaf), design.fitted_counts[leaf]
    totals = _Totals(accumulators, sums, 0 < count <= BLOCK and width > 0)
    _add_columns(design, leaf, totals, room)
    _round(totals, width)
    for term in range(width):
        fit.means[design.terms.offsets[leaf] + term] = sums[term] / max(count, 1)
    _add_equations(design, fit, leaf, totals, room)
    _round(totals, _num_sums(width))
    _solve_leaf(design, fit, leaf, count, sums, by_thread[3][thread])


def room_by_thread(widest: int, threads: int) -> tuple[Array, Array, Array, Array]:
    sums = np.empty((threads, (widest + 1) * (widest + 4) // 2))
    accumulators = np.zeros((*sums.shape, ACCUMULATOR_SIZE), np.int64)
    systems = np.empty((threads, widest + 2, widest + 2))
    return accumulators, _scratch(widest, threads), sums, systems


def _fit_alone(design: Design, fit: Fit, threads: int) -> None:
    """With all rows at hand, a leaf is finished while its values are in the cache."""
    threads = threads_of(design, threads)
    share_leaves(fit_leaf, design, threads, fit, room_by_thread(design.widest, threads))


@kernel
def _add_leaves(
    design: Design, fit: Fit | None, first: int, stop: int, accumulators: Array, room: Array
) -> None:
    """The leaves' equations or, without `fit`, their columns."""
    place = 0
    for leaf in range(first, stop):
        totals = _Totals(accumulators[place:], room[_SPARE, :0], False)
        if fit is None:
            _add_columns(design, leaf, totals, room)
            place += _width(design, leaf)
        else:
            _add_equations(design, fit, leaf, totals, room)
            place += _num_sums(_width(design, leaf))


@kernel
def _solve_leaves(design: Design, fit: Fit, counts: Array, sums: Array, system: Array) -> None:
    place = 0
    for leaf in range(len(counts)):
        _solve_leaf(design, fit, leaf, counts[leaf], sums[place:], system)
        place += _num_sums(_width(design, leaf))


def _fit_over_ranks(design: Design, fit: Fit, comm: Communicator, threads: int) -> None:
    """All leaves take each step together, so that the ranks exchange sums only a few times."""

    def total(fit: Fit | None, offsets: Array) -> Array:
        def add(first: int, stop: int, accumulators: Array) -> None:
            _add_leaves(design, fit, first, stop, accumulators, _scratch(design.widest, 1)[0])

        return accumulate(add, offsets, design.listed.starts, comm, threads)

    widths, counts = np.diff(design.terms.offsets), comm.allreduce(design.fitted_counts, SUM)
    fit.means[:] = total(None, design.terms.offsets) / np.maximum(counts, 1).repeat(widths)
    sums = total(fit, np.cumsum([0, *((widths + 1) * (widths + 4) // 2)]))
    fit.spreads[:] = comm.allreduce(fit.spreads, MAX)
    _solve_leaves(design, fit, counts, sums, np.empty((design.widest + 2,) * 2))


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
    means, spreads, slopes = np.zeros((3, len(design.terms.features)))
    fit = Fit(*gradients, float(ridge), limit, means, spreads, slopes, tree.leaf_value.copy())
    if comm.size == 1:
        _fit_alone(design, fit, threads)
    else:
        _fit_over_ranks(design, fit, comm, threads)
    terms, used = design.terms, slopes != 0
    if np.count_nonzero(used) < len(used):
        terms, slopes = terms.only(used), slopes[used]
    tree = tree.copy()
    tree.linear = LinearLeaves(fit.constants, *terms, slopes)
    return tree
