"""The half of the CPU backend that holds a round's gradients and its selection of rows."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from hornbeam.backends.cpu import gradients
from hornbeam.backends.cpu.masks import mask_of
from hornbeam.backends.protocol import IMPORTANCE_DIGIT_BITS, Loss, Rounding, RowDraw, Setup
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges

EVERY_ROW = np.empty(0, bool)
# A pass over fewer rows than this is over before another thread has woken.
GRAIN = 1 << 16
# From this many rows on, pointwise gradients are not stored. Working them out a tile at a time,
# once for their peak and once to round them, takes about as long and saves 16 bytes a row.
_ROWS_TO_RECOMPUTE = 1 << 21
_TILE_ROWS = 1 << 15


class RowGradients:
    def __init__(self, setup: Setup, scores: Array) -> None:
        self._threads, self._num_rows, self._training_scores = (
            setup.threads,
            scores.shape[1],
            scores,
        )
        self._keys = np.empty(0, np.int64) if setup.keys is None else np.array(setup.keys)
        self._eligible = EVERY_ROW if setup.eligible is None else setup.eligible
        self._positive = EVERY_ROW if setup.positive is None else setup.positive
        self._grad, self._hess = np.zeros((2, *scores.shape))
        self._deferred: Loss | None = None
        self.select_rows(None)

    def compute_gradients(self, loss: Loss, round: int) -> None:
        defers = loss.pointwise and len(self._grad) == 1 and self._num_rows >= _ROWS_TO_RECOMPUTE
        self._deferred, self._round = loss if defers else None, round
        if not defers:
            loss.gradients(self._training_scores, self._grad, self._hess, round, self._threads)

    def read_gradients(self) -> tuple[Array, Array]:
        if self._deferred is not None:
            loss, self._deferred = self._deferred, None
            loss.gradients(
                self._training_scores, self._grad, self._hess, self._round, self._threads
            )
        return self._grad, self._hess

    def write_gradients(self, grad: Array, hess: Array) -> None:
        self._grad[...], self._hess[...], self._deferred = grad, hess, None

    def _pieces(self, output: int, start: int, stop: int) -> Iterator[tuple[slice, Array, Array]]:
        """The rows start:stop with their gradients and hessians, in one piece or in tiles."""
        if self._deferred is None:
            yield slice(start, stop), self._grad[output, start:stop], self._hess[output, start:stop]
            return
        tile = np.empty((2, _TILE_ROWS))
        for first in range(start, stop, _TILE_ROWS):
            rows = slice(first, min(first + _TILE_ROWS, stop))
            grad, hess = tile[0, : rows.stop - first], tile[1, : rows.stop - first]
            self._deferred.fill_rows(rows, output, self._training_scores[output, rows], grad, hess)
            yield rows, grad, hess

    def count_importance(self, high_digit: int) -> Array:
        count = partial(
            gradients.count_importance, *self.read_gradients(), self._eligible, high_digit
        )

        def count_range(start: int, stop: int) -> Array:
            counts = np.zeros(1 << IMPORTANCE_DIGIT_BITS, np.int64)
            count(start, stop, counts)
            return counts

        total: Array = np.sum(run_ranges(count_range, self._num_rows, self._threads, GRAIN), axis=0)
        return total

    def select_rows(self, draw: RowDraw | None) -> None:
        self._selected = self._eligible
        if draw is not None:
            self._selected = np.empty(self._num_rows, bool)
            if draw.importance >= 0:
                self.read_gradients()
            run_ranges(partial(self._draw_range, draw), self._num_rows, self._threads, GRAIN)
        self._left_out, self._selected_mask = ~self._selected, mask_of(self.read_selection())
        self._num_selected = int(np.bitwise_count(self._selected_mask).sum())

    def _draw_range(self, draw: RowDraw, start: int, stop: int) -> None:
        own, eligible, selected = slice(start, stop), self._eligible, self._selected
        gradients.draw_rows(
            self._keys[own], eligible[own], self._positive[own], draw, selected[own]
        )
        if draw.importance >= 0:
            gradients.keep_important(self._grad, self._hess, eligible, draw, start, stop, selected)

    def read_selection(self) -> Array:
        return self._selected if len(self._selected) else np.ones(self._num_rows, bool)

    def gradient_peaks(self, output: int) -> tuple[float, float]:
        def peaks_of(start: int, stop: int) -> list[tuple[int, int]]:
            pieces = self._pieces(output, start, stop)
            return [gradients.peak_bits(g, h, self._selected[rows]) for rows, g, h in pieces]

        ranges = run_ranges(peaks_of, self._num_rows, self._threads, 2 * GRAIN)
        bits = [max(lane) for lane in zip(*chain.from_iterable(ranges), strict=True)]
        grad_peak, hess_peak = np.array(bits).view(np.float64).tolist()
        return grad_peak, hess_peak

    def _round_selected(self, output: int, rounding: Rounding, fixed: Array) -> Array:
        """Fill `fixed` with rounded pairs; return their sums and the number of selected rows."""

        def round_range(start: int, stop: int) -> list[tuple[int, int]]:
            sums = []
            for rows, grad, hess in self._pieces(output, start, stop):
                arrays = grad, hess, self._selected[rows], self._keys[rows]
                out = fixed[2 * rows.start : 2 * rows.stop]
                sums.append(gradients.round_gradients(*arrays, rounding, out))
            return sums

        ranges = run_ranges(round_range, self._num_rows, self._threads, GRAIN)
        lanes = zip(*chain.from_iterable(ranges), strict=True)
        return np.array([*map(sum, lanes), self._num_selected])
