"""The half of the CPU backend that holds a round's gradients and its selection of rows."""

from collections.abc import Callable
from functools import cached_property
from typing import cast

import numpy as np

from hornbeam.backends.cpu import gradients, sampling_jobs, selection
from hornbeam.backends.cpu.masks import fill_masks, mask_of
from hornbeam.backends.cpu.packing import (
    EQUAL,
    MAX_PACKED_ROWS,
    PACKING,
    PAIR,
    QUANTIZED,
    QUANTIZED_LIMIT,
)
from hornbeam.backends.cpu.root import SUMMARY, RoundingPass, round_rows
from hornbeam.backends.cpu.routing import EVERY_WORD
from hornbeam.backends.protocol import (
    FIXED_POINT_BITS,
    IMPORTANCE_DIGIT_BITS,
    GradientLoop,
    Loss,
    PointwiseLoss,
    Rounding,
    RowDraw,
    Sampling,
    Setup,
)
from hornbeam.runtime.jobs import empty_jobs
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.kernel_call import with_leading
from hornbeam.runtime.memory import aligned_empty
from hornbeam.runtime.team import TeamKernel, lend, muster, share, sharing, threads_for, write

EVERY_ROW = np.empty(0, bool)
# A pass over fewer rows than this takes less time than they take to reach another core.
ROWS_PER_THREAD = 1 << 12
_TILE_ROWS = 512
# With a limit of zero a pass only measures.
_NO_ROUNDING = Rounding(0.0, 0.0, False, np.uint64(0), 0)


class RowGradients:
    def __init__(self, setup: Setup, scores: Array) -> None:
        self._threads, self._num_rows = setup.threads, scores.shape[1]
        self._row_threads = threads_for(self._num_rows, ROWS_PER_THREAD, setup.threads)
        self._tiles = aligned_empty(self._row_threads * 3 * _TILE_ROWS, float).reshape(
            -1, 3, _TILE_ROWS
        )
        self._training_scores = scores
        self._keys = np.empty(0, np.int64) if setup.keys is None else np.array(setup.keys)
        self._eligible = EVERY_ROW if setup.eligible is None else setup.eligible
        self._positive = EVERY_ROW if setup.positive is None else setup.positive
        self._grad, self._hess = np.zeros((2, *scores.shape))
        self._fixed = aligned_empty(self._num_rows, np.int64)
        self._equal_hessians = setup.equal_hessians  # until they turn out to differ
        self._form = self._form_for(setup.likely_limit)
        self._every_mask = mask_of(np.ones(self._num_rows, bool))
        most_rows = -1 if setup.shares_histograms else MAX_PACKED_ROWS
        self._pass = RoundingPass(
            empty_jobs(len(scores)),
            np.zeros(len(scores), gradients.ROUNDING),
            np.array([(self._form, 0, most_rows)], PACKING),
            np.zeros((self._row_threads, 4), np.int64),
            np.zeros(1, SUMMARY),
            np.empty_like(self._every_mask),
        )
        # A loss and its inputs, while its gradients are not in `_grad` and `_hess`.
        self._deferred: tuple[PointwiseLoss, Array] | None = None
        self._roundings = [_NO_ROUNDING] * len(scores)  # as in `_pass`
        # The output whose present gradients the summary describes, and `_fixed` holds.
        self._measured: int | None = None
        # For each output, what its job was written for: a loss and its inputs (None for stored
        # gradients), the selection, and all the arguments, which the job does not keep alive.
        self._written: list[tuple[object, ...]] = [(None,) * 4] * len(scores)
        self._importance: Array | None = None  # of the present gradients, for GOSS
        self._drawn = np.empty(self._num_rows, bool)
        self._unselected_mask = np.empty_like(self._every_mask)
        self._count_field = self._pass.summary["count"]
        self._last_draw = np.zeros(1, sampling_jobs.LAST_DRAW)
        self._last_draw_known = self._last_draw["known"]
        self.select_rows(None)

    def compute_gradients(self, loss: Loss, round: int) -> None:
        self._deferred = self._measured = self._importance = None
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
        self._deferred = self._measured = self._importance = None

    def read_importance(self) -> Array:
        if self._importance is None:
            out = np.empty(self._num_rows, np.int32)
            given = *self.read_gradients(), self._eligible, self._tiles
            self._share(selection.find_importance, *given, out)
            self._importance = out
        return self._importance

    def count_importance(self, high_digit: int) -> Array:
        importance, digits = self.read_importance(), 1 << IMPORTANCE_DIGIT_BITS
        counts = np.zeros((self._row_threads, digits + selection.SPARE_COUNTS), np.int64)
        self._share(selection.count_importance, importance, high_digit, counts)
        return counts[:, :digits].sum(axis=0)  # type: ignore[no-any-return]

    def _share(self, compiled: TeamKernel, *arguments: object) -> None:
        share(compiled, self._row_threads, self._row_threads, *arguments)

    def select_rows(self, draw: RowDraw | None) -> None:
        self._selected, self._last_draw_known[0] = self._eligible, False
        if draw is not None:
            self._selected = self._drawn
            threads = self._row_threads
            self._draw_rows(threads, threads, *draw[:3])
            if draw.importance >= 0:
                importance = self.read_importance()
                given = self._grad, self._hess, importance, self._drawn
                self._share(selection.keep_important, *given, draw.amplification, draw.importance)
            self._importance = None
        self.write_selection(self._selected)

    def write_selection(self, selected: Array) -> None:
        selected = np.ascontiguousarray(selected, bool)
        self._selected, self._measured, self._last_draw_known[0] = selected, None, False
        if len(selected):
            self._left_out = self._unselected_mask
            count = fill_masks(selected.view(np.uint8), self._pass.selected, self._left_out)
        else:
            self._pass.selected[:], self._left_out = self._every_mask, EVERY_WORD
            count = self._num_rows
        self._count_field[0] = count

    @property
    def _num_selected(self) -> int:
        return self._count_field.item()  # type: ignore[no-any-return]

    def _drawing(self) -> tuple[tuple[Array, ...], tuple[object, ...]]:
        """The leading arguments of `draw_rows`, and examples of the others."""
        return (self._keys, self._eligible, self._positive, self._drawn), (np.uint64(0), 1.0, 1.0)

    @cached_property
    def _draw_rows(self) -> Callable[..., None]:
        return sharing(selection.draw_rows, *self._drawing())

    def _write_selecting(
        self, job: Array, sampling: Sampling, loss: PointwiseLoss, streams: Array
    ) -> object:
        """Write `SamplingJobs.select`. Return what is to be kept for as long."""
        threads, goss, filling = self._row_threads, None, None
        if sampling.top:
            jobs, importance = empty_jobs(2), np.empty(self._num_rows, np.int32)
            stored = self._grad, self._hess
            filling = self._training_scores[0], loss.label, loss.weight, loss.class_constants(0)
            write(loss.fill_kernel, jobs[0], (*filling, self._grad[0], self._hess[0]))
            ranking = *stored, self._eligible, self._tiles, importance
            write(selection.find_importance, jobs[1], ranking)
            keeping = *stored, importance, self._drawn
            keep = lend(selection.keep_important, threads, keeping, (1.0, 0))
            goss = sampling_jobs.Goss(muster(threads), threads, jobs, importance, keep)
        masks = self._pass.selected, self._unselected_mask
        chosen = sampling_jobs.Selection(
            self._drawn.view(np.uint8), *masks, self._pass.summary, self._last_draw
        )
        draw = lend(selection.draw_rows, threads, *self._drawing())
        write(sampling_jobs.select, job, arguments := (streams, sampling, draw, goss, chosen))
        return arguments, filling

    def leave_selection_to_jobs(self, sampling: Sampling) -> None:
        self._selected, self._left_out = self._drawn, self._unselected_mask
        if sampling.top:  # the job stores the gradients, and amplifies some
            self._deferred = None

    def read_selection(self) -> Array:
        return self._selected if len(self._selected) else np.ones(self._num_rows, bool)

    def gradient_peaks(self, output: int) -> tuple[float, float]:
        # A power-of-two scale seldom changes, so this pass usually does the rounding too.
        if self._measured != output:
            self._round(output)
        return self._pass.summary.item()[:2]  # type: ignore[no-any-return]

    def _form_for(self, limit: int) -> int:
        if limit <= QUANTIZED_LIMIT:
            return QUANTIZED
        return EQUAL if self._equal_hessians and limit == 1 << FIXED_POINT_BITS else PAIR

    def _round_selected(self, output: int, rounding: Rounding) -> Array:
        """Fill `_fixed`; return its two sums and the number of selected rows."""
        form = self._form_for(rounding.limit)
        if form != self._form or rounding != self._roundings[output] or self._measured != output:
            self._measured = None
            self._pass.packing["form"] = self._form = form
            self._pass.roundings[output] = self._roundings[output] = rounding
            self._round(output)
        *_, grad, hess, count, fits = self._pass.summary.item()
        if not fits:
            self._equal_hessians = False
            return self._round_selected(output, rounding)
        if rounding.limit < 1 << FIXED_POINT_BITS:  # a quantized scale is new in every round
            self._pass.roundings[output] = self._roundings[output] = _NO_ROUNDING
        return np.array((grad, hess, count))

    def _round(self, output: int) -> None:
        self._write_job(output)
        self._round_rows(muster(self._row_threads), self._pass, output)
        self._measured = output

    @cached_property
    def _round_rows(self) -> Callable[..., None]:
        return with_leading(round_rows, (), (muster(1), self._pass, 0))

    def _write_job(self, output: int) -> None:
        """See that this output's job reads the gradients from where they now come."""
        loss, inputs = self._deferred or (None, None)
        known, work = self._written[output], self._pass
        if known[0] is loss and known[1] is inputs and known[2] is self._selected:
            return
        loop: GradientLoop = gradients.copy_stored
        given: tuple[object, ...] = self._grad[output], self._hess[output], None, ()
        if loss is not None and inputs is not None:
            loop = loss.loop
            given = inputs[output], loss.label, loss.weight, loss.class_constants(output)
        given += self._keys, self._tiles, self._fixed, work.by_part, self._selected
        given += work.roundings[output:], work.packing
        self._written[output] = None, None, None, known  # in case of Ctrl-C
        write(gradients.rounding_kernel(loop), work.jobs[output], given)
        self._written[output] = loss, inputs, self._selected, given
