"""The half of the CPU backend that holds a round's gradients and its selection of rows."""

import struct
from collections.abc import Callable
from functools import cached_property
from typing import cast

import numpy as np

from hornbeam.backends.cpu import gradients
from hornbeam.backends.cpu.masks import fill_masks, mask_of
from hornbeam.backends.cpu.routing import EVERY_WORD
from hornbeam.backends.protocol import (
    FIXED_POINT_BITS,
    IMPORTANCE_DIGIT_BITS,
    GradientLoop,
    Loss,
    PointwiseLoss,
    Rounding,
    RowDraw,
    Setup,
)
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.memory import aligned_empty
from hornbeam.runtime.team import TeamKernel, share, sharing, threads_for

EVERY_ROW = np.empty(0, bool)
# A pass over fewer rows than this takes less time than they take to reach another core.
ROWS_PER_THREAD = 1 << 12
_TILE_ROWS = 512
_TWO_INTEGERS, _TWO_FLOATS = struct.Struct("qq"), struct.Struct("dd")
# With a limit of zero a pass only measures.
_NO_ROUNDING = Rounding(0.0, 0.0, False, np.uint64(0), 0)


class RowGradients:
    def __init__(self, setup: Setup, scores: Array) -> None:
        self._threads, self._num_rows = setup.threads, scores.shape[1]
        self._row_threads = threads_for(self._num_rows, ROWS_PER_THREAD, setup.threads)
        self._tiles = aligned_empty(self._row_threads * 3 * _TILE_ROWS, float).reshape(
            -1, 3, _TILE_ROWS
        )
        self._summaries = np.zeros((self._row_threads, 4), np.int64)
        self._training_scores = scores
        self._keys = np.empty(0, np.int64) if setup.keys is None else np.array(setup.keys)
        self._eligible = EVERY_ROW if setup.eligible is None else setup.eligible
        self._positive = EVERY_ROW if setup.positive is None else setup.positive
        self._grad, self._hess = np.zeros((2, *scores.shape))
        self._fixed = aligned_empty(self._num_rows, gradients.GRADIENT)
        self._fixed_words = self._fixed.view(np.int64)
        # A loss and its inputs, while its gradients are not in `_grad` and `_hess`.
        self._deferred: tuple[PointwiseLoss, Array] | None = None
        self._last_roundings = [_NO_ROUNDING] * len(scores)
        # For which output and rounding `_fixed` was filled, and its sums.
        self._rounded: tuple[int, Rounding, int, int] | None = None
        # For each output, a loss and its inputs (None for stored gradients) and their kernel.
        self._rounders: dict[int, tuple[object, object, Callable[..., None]]] = {}
        self._importance: Array | None = None  # of the present gradients, for GOSS
        self._every_mask = mask_of(np.ones(self._num_rows, bool))
        self._masks = np.empty_like(self._every_mask), np.empty_like(self._every_mask)
        self.select_rows(None)

    def compute_gradients(self, loss: Loss, round: int) -> None:
        self._deferred = self._rounded = self._importance = None
        if loss.pointwise:
            loss = cast(PointwiseLoss, loss)
            self._deferred = loss, loss.inputs(self._training_scores, self._grad, self._threads)
        else:
            loss.gradients(self._training_scores, self._grad, self._hess, round, self._threads)

    def read_gradients(self) -> tuple[Array, Array]:
        if self._deferred is not None:
            (loss, inputs), self._deferred = self._deferred, None
            loss.fill(inputs, self._grad, self._hess, self._threads)
        return self._grad, self._hess

    def write_gradients(self, grad: Array, hess: Array) -> None:
        self._grad[: len(grad)], self._hess[: len(hess)] = grad, hess
        self._deferred = self._rounded = self._importance = None

    def read_importance(self) -> Array:
        if self._importance is None:
            out = np.empty(self._num_rows, np.int32)
            given = *self.read_gradients(), self._eligible, self._tiles
            self._share(gradients.find_importance, *given, out)
            self._importance = out
        return self._importance

    def count_importance(self, high_digit: int) -> Array:
        importance, digits = self.read_importance(), 1 << IMPORTANCE_DIGIT_BITS
        counts = np.zeros((self._row_threads, digits + gradients.SPARE_COUNTS), np.int64)
        self._share(gradients.count_importance, importance, high_digit, counts)
        return counts[:, :digits].sum(axis=0)  # type: ignore[no-any-return]

    def _share(self, compiled: TeamKernel, *arguments: object) -> None:
        share(compiled, self._row_threads, self._row_threads, *arguments)

    def select_rows(self, draw: RowDraw | None) -> None:
        self._selected = self._eligible
        if draw is not None:
            self._selected = np.empty(self._num_rows, bool)
            threads = self._row_threads
            self._draw_rows(threads, threads, *draw[:3], self._selected)
            if draw.importance >= 0:
                importance = self.read_importance()
                given = self._grad, self._hess, importance
                self._share(gradients.keep_important, *given, draw, self._selected)
            self._importance = None
        self.write_selection(self._selected)

    def write_selection(self, selected: Array) -> None:
        selected = np.ascontiguousarray(selected, bool)
        self._selected, self._rounded = selected, None
        self._selected_mask, self._left_out = self._every_mask, EVERY_WORD
        self._num_selected = self._num_rows
        if len(selected):
            self._selected_mask, self._left_out = self._masks
            self._num_selected = fill_masks(selected.view(np.uint8), *self._masks)

    @cached_property
    def _draw_rows(self) -> Callable[..., None]:
        leading = self._keys, self._eligible, self._positive
        return sharing(gradients.draw_rows, leading, (np.uint64(0), 1.0, 1.0, EVERY_ROW))

    def read_selection(self) -> Array:
        return self._selected if len(self._selected) else np.ones(self._num_rows, bool)

    def gradient_peaks(self, output: int) -> tuple[float, float]:
        # A power-of-two scale seldom changes, so this pass usually does the rounding too.
        grad_peak, hess_peak = _TWO_FLOATS.unpack(
            _TWO_INTEGERS.pack(*self._round(output, self._last_roundings[output]))
        )
        return grad_peak, hess_peak

    def _round_selected(self, output: int, rounding: Rounding) -> Array:
        """Fill `_fixed`; return its two sums and the number of selected rows."""
        if self._rounded is None or self._rounded[:2] != (output, rounding):
            self._round(output, rounding)
        quantized = rounding.limit < 1 << FIXED_POINT_BITS  # its scale is new in every round
        self._last_roundings[output] = _NO_ROUNDING if quantized else rounding
        assert self._rounded is not None
        return np.array((*self._rounded[2:], self._num_selected))

    def _round(self, output: int, rounding: Rounding) -> tuple[int, int]:
        """Fill `_fixed`, and return the bits of the two peaks."""
        self._rounder(output)(self._row_threads, self._row_threads, self._selected, rounding)
        grad_peaks, hess_peaks, grad_sums, hess_sums = self._summaries.T.tolist()
        self._rounded = output, rounding, sum(grad_sums), sum(hess_sums)
        return max(grad_peaks), max(hess_peaks)

    def _rounder(self, output: int) -> Callable[..., None]:
        """The rounding kernel, bound to where this output's gradients come from."""
        loss, inputs = self._deferred or (None, None)
        known = self._rounders.get(output)
        if known is not None and known[0] is loss and known[1] is inputs:
            return known[2]
        loop: GradientLoop = gradients.copy_stored
        given: tuple[object, ...] = self._grad[output], self._hess[output], None, ()
        if loss is not None and inputs is not None:
            loop = loss.loop
            given = inputs[output], loss.label, loss.weight, loss.class_constants(output)
        given += self._keys, self._tiles, self._fixed_words, self._summaries
        rounder = sharing(gradients.rounding_kernel(loop), given, (EVERY_ROW, _NO_ROUNDING))
        self._rounders[output] = loss, inputs, rounder
        return rounder
