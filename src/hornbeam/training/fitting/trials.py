"""Training one member in every fold, until the folds together stop improving."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from hornbeam.comm import Communicator
from hornbeam.model.forest import Forest
from hornbeam.model.scoring.predict import add_raw_scores
from hornbeam.model.tree import Tree
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count
from hornbeam.training.checkpoints import Checkpoints
from hornbeam.training.prepared import Prepared
from hornbeam.training.run import Run

# Rounds between measurements, which on a small table cost as much as a tree does.
STRIDE = 5
# Training stops when the learning rates of the rounds since the best add up to this.
_PATIENCE = 2.4
_PATIENCE_SHARE = 0.1
# An average of folds overfits later than each fold does, so rounds past the best are kept.
_OVERSHOOT = 1.35
# A member that is at its best sooner than this took steps too long, and is trained again.
_HASTY_ROUNDS, _UNHURRIED_ROUNDS, _MOST_SLOWING = 40, 80, 4


@dataclass(frozen=True)
class Split:
    """The rows that one fold trains on, and those that it is measured on."""

    train: Prepared
    held: Prepared | None


class Trial:
    """One member's training in one fold. It trains only as far as it is asked. Collective."""

    def __init__(
        self, params: Mapping[str, Any], split: Split, name: str, team: Communicator
    ) -> None:
        if folder := params.get("checkpoint_dir"):
            params = {**params, "checkpoint_dir": f"{folder}/{PurePath(name.replace(' ', '-'))}"}
        self._run, self._held = Run(params, split.train, team), split.held
        self.config = self._run.config
        if split.held is not None:
            self._run.add_validation(split.held)
        self._losses: dict[int, float] = {}  # by the number of rounds
        self._rounds = 0
        self._checkpoints: Checkpoints | None = None
        if folder:
            self._resume()

    def _resume(self) -> None:
        names = [] if self._held is None else ["held out"]
        saved = self._checkpoints = Checkpoints(
            self._run, names, None, None, self.config.num_iterations
        )
        saved.resume()
        self._rounds = len(saved.history)
        for step in range(self._rounds):
            for _, _, loss, _ in saved.replayed(step, {}):
                self._losses[step + 1] = loss

    def train_to(self, rounds: int) -> None:
        while self._rounds < rounds:
            self._run.step()
            self._rounds += 1
            results = []
            is_measured = self._rounds % STRIDE == 0 or self._rounds == self.config.num_iterations
            if is_measured and self._held is not None:
                (metric, value, higher_is_better), *_ = self._run.evaluate(1)
                loss = self._losses[self._rounds] = -value if higher_is_better else value
                results = [("held out", metric, loss, False)]
            if self._checkpoints:
                self._checkpoints.note_round(results, {})

    def loss_after(self, rounds: int) -> float:
        self.train_to(rounds)
        return self._losses[rounds]

    def forest(self, rounds: int) -> Forest:
        """The first rounds, as trees whose sum is the raw score."""
        self.train_to(rounds)
        forest = self._run.forest.copy()
        # DART rescales its earlier trees as it goes, so it cannot be cut short.
        forest.trees = forest.trees_of(0, 0 if self.config.boosting == "dart" else rounds)
        if forest.average_output:
            share = 1 / forest.num_rounds
            forest.trees, forest.average_output = [t.scaled(share) for t in forest.trees], False
        return forest

    def held_scores(self, trees: list[Tree]) -> Array:
        """The raw scores that some of this trial's trees give the held-out rows."""
        assert self._held is not None and self._held.view is not None
        outputs, view = self._run.forest.trees_per_round, self._held.view
        scores = np.zeros((outputs, view.num_rows))
        add_raw_scores(trees, outputs, view, scores, thread_count(self.config.num_threads))
        return scores


def train_in_folds(
    params: Mapping[str, Any],
    splits: Sequence[Split],
    name: str,
    team: Communicator,
    may_slow: bool,
    progress: Callable[[int], object],
) -> tuple[list[Trial], int]:
    """A member's trials, and how many of their rounds to keep. `may_slow` frees its rate."""
    # Folds draw differently, which makes their average steadier.
    trials = [
        Trial({**params, "seed": params.get("seed", 0) + fold}, split, f"{name} {fold}", team)
        for fold, split in enumerate(splits)
    ]
    best, rounds = best_rounds(trials, progress)
    if may_slow and best < _HASTY_ROUNDS and rounds < params["num_iterations"]:
        rate = params["learning_rate"] / min(_UNHURRIED_ROUNDS / best, _MOST_SLOWING)
        slower = {"early_stopping_round": _HASTY_ROUNDS, **params, "learning_rate": rate}
        return train_in_folds(slower, splits, f"{name} slowed", team, False, progress)
    return trials, min(rounds, round(best * _OVERSHOOT)) if len(trials) > 1 else best


def best_rounds(
    trials: Sequence[Trial], progress: Callable[[int], object] = int
) -> tuple[int, int]:
    """The rounds after which the trials' mean loss is least, and the rounds that were trained.

    `progress` is told of each few rounds that are done.
    """
    config = trials[0].config
    usual = min(math.ceil(_PATIENCE / config.learning_rate), 200)
    patience = config.early_stopping_round if config.early_stopping_round > 0 else usual
    best, least, rounds = 0, math.inf, 0
    while rounds < config.num_iterations and rounds - best < max(patience, _PATIENCE_SHARE * best):
        rounds = min(rounds + STRIDE, config.num_iterations)
        loss = math.fsum(trial.loss_after(rounds) for trial in trials) / len(trials)
        progress(STRIDE)
        if loss < least - config.early_stopping_min_delta or not best:
            best, least = rounds, math.inf if math.isnan(loss) else loss
    return best, rounds
