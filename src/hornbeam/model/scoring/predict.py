"""Predictions of a forest, in the shapes that LightGBM returns.

A row's result depends on that row alone: not on the threads, the other rows, or how the table is
stored. Any number of threads may predict from one forest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.columns.lightgbm_inputs import rounded_as_in_lightgbm
from hornbeam.columns.source import FeatureSource
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.scoring.contributions import contributions
from hornbeam.model.scoring.packed import PackedTrees
from hornbeam.model.scoring.scorer import Scorer
from hornbeam.model.tree import Tree
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import run_ranges
from hornbeam.tasks.links import by_row, link_of, spec_of

# How a device finds the raw scores (outputs, rows) or, given True, the leaves (rows, trees).
Walker = Callable[[PackedTrees, int, FeatureSource, bool], Array]

_KINDS = ("value", "raw", "leaf", "contrib")
# Each forest's recently used ranges of rounds, compiled. They are checked against its trees.
SCORERS: WeakKeyDictionary[Forest, dict[tuple[int, ...], Scorer]] = WeakKeyDictionary()
_SCORERS_KEPT = 3
_FEW_ROWS, _MANY_ROWS = 16, 1 << 20
# The objectives whose decision a wide margin settles. LightGBM stops no others early.
_MAY_STOP_EARLY = ("binary", "multiclass", "multiclassova", "lambdarank", "rank_xendcg")


@dataclass(frozen=True)
class EarlyStop:
    """Every `period` rounds, stop scoring the rows whose best class leads by over `margin`."""

    period: int = 10
    margin: float = 10.0

    def __post_init__(self) -> None:
        if self.period < 1 or not self.margin >= 0:
            raise ParameterError(
                "pred_early_stop_freq must be at least 1 and pred_early_stop_margin at least 0; "
                f"got {self.period} and {self.margin}."
            )


def add_raw_scores(
    trees: Sequence[Tree], trees_per_round: int, source: FeatureSource, scores: Array, threads: int
) -> None:
    """Add each tree's output in turn to `scores`, which repeats training's sums bit for bit."""
    if scores.shape != (trees_per_round, source.num_rows):
        raise DataError(
            f"Expected scores of shape {(trees_per_round, source.num_rows)}, got {scores.shape}."
        )
    scorer = Scorer(trees, len(source.schema.features), outputs=trees_per_round)
    scorer.for_each_block(
        source,
        lambda first, rows: scorer.add_scores(rows, scores, first),
        threads,
        cells_per_row=0 if scorer.packed.linear is None else len(trees),
    )


def predict(
    forest: Forest,
    source: FeatureSource,
    *,
    kind: str = "value",
    start_round: int = 0,
    num_rounds: int | None = None,
    threads: int = 0,
    early_stop: EarlyStop | None = None,
    walker: Walker | None = None,
) -> Any:
    """Predictions ("value"), raw scores ("raw"), leaf numbers ("leaf") or SHAP values ("contrib").

    As in LightGBM, a random forest's raw score is the sum of its trees, not their mean.
    """
    if kind not in _KINDS:
        raise ParameterError(f"The kind of prediction must be one of {_KINDS}; got {kind!r}.")
    if len(source.schema.features) != forest.num_features:
        raise DataError(
            f"The data has {len(source.schema.features)} features, but the model was trained on "
            f"{forest.num_features}. Pass the same columns as in training."
        )
    scorer = _scorer(forest, start_round, num_rounds)
    if kind == "contrib":
        return contributions(scorer, forest.trees_per_round, source, threads)
    if spec_of(forest.objective).name not in _MAY_STOP_EARLY:
        early_stop = None
    if walker is not None and early_stop is None and scorer.packed.linear is None:
        found = walker(scorer.packed, forest.trees_per_round, source, kind == "leaf")
        if kind == "value":
            run_ranges(lambda a, b: _finish(forest, scorer, found, a, b), source.num_rows, threads)
        return found if kind == "leaf" else by_row(found)
    if kind == "leaf":
        return _leaves(scorer, source, threads)

    scores = np.zeros((forest.trees_per_round, source.num_rows))

    def score(first: int, rows: Array) -> None:
        if early_stop is None:
            scorer.add_scores(rows, scores, first)
        else:
            _score_until_sure(scorer, rows, scores[:, first : first + len(rows)], early_stop)
        if kind == "value":
            _finish(forest, scorer, scores, first, first + len(rows))

    cells = 0 if scorer.packed.linear is None else len(scorer.packed.trees)
    scorer.for_each_block(source, score, threads, cells_per_row=cells)
    return by_row(scores)


def predict_array(
    forest: Forest, array: Array, raw: bool, start_round: int = 0, num_rounds: int | None = None
) -> Array | None:
    """`predict` for a few rows of plain numbers, without its set-up; None for any other array."""
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not forest.schema.takes_numbers:
        return None
    count, width = array.shape
    if not 0 < count <= _FEW_ROWS or width != len(forest.schema.features):
        return None
    if forest.schema.lightgbm_input:
        array = rounded_as_in_lightgbm(array)
    return predict_rows(forest, array.astype(np.float64, "C"), raw, start_round, num_rounds)


def predict_rows(
    forest: Forest, rows: Array, raw: bool, start_round: int = 0, num_rounds: int | None = None
) -> Array:
    """`predict` for a few rows of features, as a row-major float64 matrix."""
    scorer = _scorer(forest, start_round, num_rounds)
    if len(scorer.packed.features) != rows.shape[1]:
        rows = rows.take(scorer.packed.features, axis=1)
    scores = np.zeros((forest.trees_per_round, len(rows)))
    scorer.add_scores(rows, scores, 0)
    if not raw:
        _finish(forest, scorer, scores, 0, len(rows))
    return by_row(scores)


def prepare_for_batches(forest: Forest) -> None:
    """Do now the work that the first predictions would do."""
    _scorer(forest, 0, None).expect(_MANY_ROWS)


def _scorer(forest: Forest, start_round: int, num_rounds: int | None) -> Scorer:
    whole = start_round <= 0 and (num_rounds is None or num_rounds <= 0)
    trees = forest.trees if whole else forest.trees_of(start_round, num_rounds)
    key = (start_round, len(trees), len(forest.schema.features))
    compiled = SCORERS.get(forest, {})
    scorer = compiled.get(key)
    if scorer is None or scorer.packed.trees != trees:
        scorer = Scorer(trees, forest.num_features, outputs=forest.trees_per_round)
        # The dictionary is replaced, not changed, because other threads may be reading it.
        recent = list(compiled.items())[1 - _SCORERS_KEPT :]
        SCORERS[forest] = dict([*recent, (key, scorer)])
    return scorer


def _finish(forest: Forest, scorer: Scorer, scores: Array, start: int, stop: int) -> None:
    if forest.average_output and scorer.packed.trees:
        scores[:, start:stop] /= len(scorer.packed.trees) // forest.trees_per_round
    link_of(forest.objective).apply(scores, start, stop)


def _leaves(scorer: Scorer, source: FeatureSource, threads: int) -> Array:
    leaves = np.empty((source.num_rows, len(scorer.packed.trees)), np.int32)
    first_leaves = scorer.packed.leaf_starts[:-1].astype(np.int32)

    def find(first: int, rows: Array) -> None:
        found = leaves[first : first + len(rows)]
        scorer.find_leaves(rows, found)
        found -= first_leaves

    scorer.for_each_block(source, find, threads, cells_per_row=leaves.shape[1] // 2)
    return leaves


def _score_until_sure(scorer: Scorer, rows: Array, scores: Array, rule: EarlyStop) -> None:
    unsure = np.arange(len(rows))
    partial = np.zeros(scores.shape)
    for stage in scorer.stages(rule.period * len(scores)):
        stage.expect(len(rows))
        stage.add_scores(rows, partial, 0)
        scores[:, unsure] = partial
        if len(scores) == 1:
            margin = 2 * np.abs(partial[0])
        else:
            ordered = np.sort(partial, axis=0)
            margin = ordered[-1] - ordered[-2]
        going = ~(margin > rule.margin)
        if not going.any():
            return
        if not going.all():
            unsure, rows, partial = unsure[going], rows[going], partial.compress(going, axis=1)
