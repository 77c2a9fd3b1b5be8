"""LambdaRank: each pair of rows is pushed apart by what swapping them would do to NDCG.

Rows of a query with the same score and gain have the same gradient, and are handled as one cell.
The change in discount from a swap is averaged over all orders of the tied rows.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from hornbeam.boosting.objectives.base import Objective
from hornbeam.boosting.objectives.position_bias import PositionBias
from hornbeam.boosting.objectives.queries import Queries, end_of_tie
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, Scalar, inline
from hornbeam.runtime.portable_math import LOG2_E, exp, log1p
from hornbeam.runtime.team import Part, span_of, team_kernel

# The rows of the work array, which has a column for each cell, best score first.
_SCORE, _GAIN, _SIZE = 0, 1, 2
_DISCOUNT = 3  # the mean discount of the places that the cell's tie takes up
_TOP_SHARE = 4  # the share of those places that are above the truncation level
_TOP_DISCOUNT = 5  # the mean discount, with the places below that level counted as 0
_TIE_SWAP = 6  # the mean change in discount from a swap inside the tie
_POWER = 7  # exp(sigmoid score), over that of some better cell
_GRAD, _HESS, _PAIR_GRAD, _PAIR_HESS = 8, 9, 10, 11
_FIELDS = 12


@inline
def _make_cells(
    scores: Array, rows: Array, gain: Array, discounts: Array, top: Scalar, cells: Array
) -> Scalar:
    count = start = 0
    while start < len(rows):
        stop = end_of_tie(scores, rows, start)
        total = top_total = swaps = 0.0
        for place in range(stop - 1, start - 1, -1):
            if place < top:
                swaps += (stop - 1 - place) * discounts[place] - total
                top_total += discounts[place]
            total += discounts[place]
        size = stop - start
        share = 1.0 / size
        for place in range(start, stop):
            if place > start and gain[rows[place]] == gain[rows[place - 1]]:
                cells[_SIZE, count - 1] += 1.0
                continue
            cells[_SCORE, count], cells[_GAIN, count] = scores[rows[place]], gain[rows[place]]
            cells[_SIZE, count], cells[_DISCOUNT, count] = 1.0, total * share
            cells[_TOP_SHARE, count] = max(min(stop, top) - start, 0) * share
            cells[_TOP_DISCOUNT, count] = top_total * share
            cells[_TIE_SWAP, count] = 2.0 * swaps * share / (size - 1) if size > 1 else 0.0
            cells[_POWER, count] = cells[_GRAD, count] = cells[_HESS, count] = 0.0
            count += 1
        start = stop
    return count


@inline
def _pair_with_later_cells(
    cells: Array, i: Scalar, count: Scalar, softening: Scalar, steepness: Scalar
) -> Scalar:
    """Add the pairs of cell `i` to both sides' sums, and return the total size of their pushes.

    A pair's effect is divided by `softening + steepness * (difference in score)`.
    """
    score, gain, size, power = cells[_SCORE, i], cells[_GAIN, i], cells[_SIZE, i], cells[_POWER, i]
    top_share, top_discount = cells[_TOP_SHARE, i], cells[_TOP_DISCOUNT, i]
    tie_swap = cells[_TIE_SWAP, i]
    for later in range(count - i - 1):
        j = np.uint64(i + 1 + later)
        lead, gap, other = score - cells[_SCORE, j], gain - cells[_GAIN, j], cells[_POWER, j]
        swap = top_discount - top_share * cells[_DISCOUNT, j]
        both = power + other
        effect = abs(gap) * (tie_swap if lead == 0.0 else swap)
        effect /= both * both * (softening + steepness * lead)
        # The chance that the worse row wins is its power over `both`.
        push = effect * both * (other if gap > 0.0 else -power)
        curvature = effect * power * other
        cells[_GRAD, j] += push * size
        cells[_HESS, j] += curvature * size
        cells[_PAIR_GRAD, j] = push * cells[_SIZE, j]
        cells[_PAIR_HESS, j] = curvature * cells[_SIZE, j]
    grad = hess = total = 0.0
    for later in range(count - i - 1):
        j = np.uint64(i + 1 + later)
        grad += cells[_PAIR_GRAD, j]
        hess += cells[_PAIR_HESS, j]
        total += abs(cells[_PAIR_GRAD, j])
    cells[_GRAD, i] -= grad
    cells[_HESS, i] += hess
    return total * size


@team_kernel
def _fill_gradients(
    part: Part,
    scores: Array,
    ranked: Array,
    offsets: Array,
    gain: Array,
    best_dcg: Array,
    discounts: Array,
    top: int,
    sigmoid: float,
    normalise: bool,
    cells_by_thread: Array,
    grad: Array,
    hess: Array,
) -> None:
    (first, stop), cells = span_of(part, len(offsets) - 1), cells_by_thread[part.thread]
    for q in range(first, stop):
        rows = ranked[offsets[q] : offsets[q + 1]]
        count = _make_cells(scores, rows, gain, discounts, top, cells)
        by_distance = normalise and cells[_SCORE, 0] != cells[_SCORE, count - 1]
        softening, steepness = (0.01, 1.0) if by_distance else (1.0, 0.0)
        scale = sigmoid / best_dcg[q] if best_dcg[q] > 0.0 else 0.0
        total = 0.0
        for i in range(count - 1 if scale else 0):
            if cells[_TOP_SHARE, i] == 0.0:
                break
            # Once a query, unless its scores lie so far apart that the powers would underflow.
            if cells[_POWER, i] < 1e-100:
                later_scores, powers = cells[_SCORE, i:count], cells[_POWER, i:count]
                best = later_scores[0]
                for j in range(len(powers)):
                    powers[j] = exp(sigmoid * (later_scores[j] - best))
            total += _pair_with_later_cells(cells, i, count, softening, steepness)
        total *= 2.0 * scale
        if normalise and total > 0.0:
            scale *= log1p(total) * LOG2_E / total
        place = 0
        for i in range(count):
            for _ in range(int(cells[_SIZE, i])):
                grad[rows[place]] = cells[_GRAD, i] * scale
                hess[rows[place]] = cells[_HESS, i] * scale * sigmoid
                place += 1


def row_gains(config: Config, label: Array) -> Array:
    """What each row is worth to its query. The labels must have been checked as grades."""
    return np.array(config.label_gain, np.float64)[label.astype(np.intp)]


class Ranking(Objective):
    """An objective whose gradients come from whole queries, and are then weighted row by row."""

    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self._queries = Queries(targets, f"objective {self.name}", comm)

    @abstractmethod
    def query_arrays(self) -> dict[str, Array] | None:
        """What a device needs, besides `constants`, to repeat the gradients; None if it cannot."""

    def _apply_weights(self, grad: Array, hess: Array) -> None:
        if self.weight is not None:
            for values in (grad, hess):
                values[0, self._queries.ignored_rows] = 0.0
                values *= self.weight


class LambdaRank(Ranking):
    def __init__(self, config: Config, targets: Targets, comm: Communicator) -> None:
        super().__init__(config, targets, comm)
        self._top = config.lambdarank_truncation_level
        self._sigmoid, self._normalise = float(config.sigmoid), config.lambdarank_norm
        self.constants = (self._top, self._sigmoid, float(self._normalise))
        self._gain = row_gains(config, self.label)
        self._queries.order_by(self._gain)
        self._best_dcg = self._queries.best_dcg(self._gain, np.array([self._top])).reshape(-1)
        self._ranked = np.empty_like(self._queries.rows)
        self._bias = PositionBias.where_given(config, targets, comm)

    def gradients(self, scores: Array, grad: Array, hess: Array, round: int, threads: int) -> None:
        queries, ranked = self._queries, self._ranked
        seen = scores[0] + self._bias.of_rows(round) if self._bias else scores[0]
        threads = queries.busy_threads(threads)
        queries.rank(seen, ranked, threads)
        given = seen, ranked, queries.offsets, self._gain, self._best_dcg, queries.discounts
        settings = self._top, self._sigmoid, self._normalise
        cells = np.empty((threads, _FIELDS, queries.longest))
        queries.share(_fill_gradients, threads, *given, *settings, cells, grad[0], hess[0])
        self._apply_weights(grad, hess)
        if self._bias:
            self._bias.learn(round, grad[0], hess[0], threads)

    def query_arrays(self) -> dict[str, Array] | None:
        if self._bias:
            return None
        return {
            "rows": self._queries.rows,
            "offsets": self._queries.offsets,
            "gain": self._gain,
            "best_dcg": self._best_dcg,
            "discounts": self._queries.discounts,
        }

    def state(self, round: int) -> list[float]:
        return self._bias.state(round) if self._bias else []

    def restore(self, round: int, state: Sequence[float]) -> None:
        if self._bias:
            self._bias.restore(round, state)
