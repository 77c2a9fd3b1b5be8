"""Rounds that need nothing of Python between their trees, so that one kernel can train many."""

from functools import cached_property
from typing import cast

from hornbeam.backends.protocol import PointwiseLoss, Sampling
from hornbeam.boosting.growth.assemble import GrownTree, Shrinkage
from hornbeam.boosting.growth.grower import Grower
from hornbeam.boosting.linear.compiled import (
    MOST_LEAVES,
    MOST_TERMS,
    CompiledLinearLeaves,
    widest_leaf,
)
from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.sampling import RowSampler, leaves_out_rows
from hornbeam.boosting.scores import Scores
from hornbeam.params import Config
from hornbeam.runtime.pool import thread_count

# With more rows, Python's part in drawing them or in fitting linear leaves is too small to matter.
_MOST_ROWS = 1 << 16
# The grower does not count that work towards Ctrl-C's wait, so a series has at most about this many
# steps of it. A row takes a step for each product of its leaf's terms, and a few more.
_STEPS_IN_A_SERIES, _STEPS_FOR_A_ROW = 1 << 28, 64


class AlikeRounds:
    """For plain boosting of a pointwise loss with one output, after the first round.

    Such a loss takes the scores themselves as its `inputs`, which the kernel's jobs rely on.
    Never with several ranks, which might choose different paths and then fall out of step.
    """

    def __init__(
        self,
        config: Config,
        objective: Objective,
        grower: Grower,
        scores: Scores,
        sampling: Sampling,
        all_eligible: bool,
    ) -> None:
        self._config, self._loss = config, cast(PointwiseLoss, objective)
        self._grower, self._scores, self._all_eligible = grower, scores, all_eligible
        self._lender = grower.lender if scores.data.num_rows <= _MOST_ROWS else None
        self._widest = 0  # the most terms of a leaf that the kernel fits
        self._draws_rows = bool(self._lender) and leaves_out_rows(config) and not config.linear_tree
        if self._draws_rows:
            grower.sample_with(sampling, self._loss)

    @cached_property
    def _fits_linear_leaves(self) -> bool:
        """Have the grower's kernel fit them, if it can."""
        config, store, raw = self._config, self._grower.store, self._scores.raw_features(0)
        self._widest = widest_leaf(store, raw)
        is_small = store.most_leaves <= MOST_LEAVES and self._widest <= MOST_TERMS
        if not (self._lender and is_small):
            return False
        fitting = config.linear_lambda, thread_count(config.num_threads)
        self._grower.finish_with(
            CompiledLinearLeaves(self._lender, self._loss, raw, store, *fitting)
        )
        return True

    def _shortened(self, rounds: range) -> range:
        steps = self._scores.data.num_rows * (_STEPS_FOR_A_ROW + self._widest**2)
        return rounds[: 1 + _STEPS_IN_A_SERIES // steps]

    def train(self, rounds: range, sampler: RowSampler, shrinkage: Shrinkage) -> list[GrownTree]:
        """The first few rounds' trees, which are in the training scores.

        There is none if the first round is not of this kind, or finds no split.
        """
        unsampled, is_linear = sampler.unsampled(rounds), self._config.linear_tree
        if unsampled and self._all_eligible and (not is_linear or self._fits_linear_leaves):
            self._scores.backend.compute_gradients(self._loss, rounds.start)
            sampler.select(rounds.start)
            return self._grower.boost(
                self._shortened(unsampled) if is_linear else unsampled, 0, shrinkage
            )
        if not unsampled and self._draws_rows:
            self._scores.backend.compute_gradients(self._loss, rounds.start)
            sampler.forget_selection()
            return self._grower.boost(self._shortened(rounds), 0, shrinkage, sampler.stream_of)
        return []
