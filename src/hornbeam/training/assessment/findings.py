"""What a reader should be warned of: in a column, in the result, or since training."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from hornbeam.model.summary import Estimate, Profile
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import log_of
from hornbeam.training.assessment.columns import ColumnValues
from hornbeam.training.assessment.outcome import Form, Outcome, total

_FEW_ROWS = 50
_LEAK_BINS, _LEAK_EXPLAINS = 100, 0.93
_IDENTIFIER_DISTINCT = 0.9
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|number|no)$)|[a-z]I[dD]$")
_MOSTLY_MISSING = 0.9
_DRIFTED = 0.25  # the population stability index from which a change is customarily "large"
_LEAST_SHARE = 0.001


def leak(column: ColumnValues, outcome: Outcome) -> Iterator[str]:
    """Whether each row's label follows from the other rows that have about its value here."""
    count = len(column.values)
    if count < _FEW_ROWS or outcome.form is Form.SURVIVAL or column.feature.kind == "text":
        return
    most = count if column.feature.is_categorical else min(_LEAK_BINS, count // 5)
    bins = column.bins(column.marks(most))
    others = np.bincount(bins)[bins] - 1
    for part in outcome.parts[:3]:
        distinct, level, counts = np.unique(part.label, return_inverse=True, return_counts=True)
        if len(distinct) < 2:
            continue
        if outcome.form is Form.MULTICLASS:
            pairs = np.unique(bins * len(distinct) + level, return_inverse=True)[1]
            agreement = (np.bincount(pairs)[pairs] - 1) / np.maximum(others, 1)
            left = (1 - total(agreement) / count) / (1 - total(np.square(counts / count)))
        else:
            # Ranks, so that a few large labels do not decide.
            rank = (np.cumsum(counts) - counts / 2)[level] - count / 2
            guess = (np.bincount(bins, rank)[bins] - rank) / np.maximum(others, 1)
            left = total(np.square(rank - guess)) / total(np.square(rank))
        if 1 - left >= _LEAK_EXPLAINS:
            yield (
                f"Column {column.name} nearly is the label: alone it explains {1 - left:.0%} of "
                "it. If it is not known at the time of a prediction, leave it out, or these "
                "results are too good."
            )
            return


def column_warnings(column: ColumnValues, unseen: float) -> Iterator[str]:
    """An identifier, or a column that is mostly empty. `unseen` is as for `drift`."""
    feature, present, count = column.feature, column.present, len(column.values)
    if count < _FEW_ROWS:
        return
    distinct = len(column.tally[0])
    if feature.is_categorical:
        is_identifier = distinct >= _IDENTIFIER_DISTINCT * count
    else:
        # Large amounts are all different too, but they neither count up nor are named so.
        is_identifier = bool(
            feature.kind == "number"
            and distinct == count
            and (present == np.rint(present)).all()
            and (present[-1] - present[0] < 2 * count or _IDENTIFIER_NAME.search(feature.name))
        )
    if is_identifier:
        yield (
            f"Column {column.name} looks like an identifier: {distinct:,} different values in "
            f"{count:,} rows. What a model learns from one seldom holds for new rows."
        )
    elif (missing := (count - len(present)) / count - unseen) >= _MOSTLY_MISSING:
        yield f"Column {column.name} is missing in {missing:.0%} of the rows."


def score_warnings(metrics: Sequence[Estimate], num_rows: int) -> Iterator[str]:
    """A model is of some use if its main metric, or any loss, clearly beats a constant's."""
    main = metrics[0]
    losses = [e for e in metrics if not (e.higher_is_better or e.target or e.name == "coverage")]
    beats = main.higher_is_better and main.low > main.constant
    if np.isfinite(main.value) and not (beats or any(e.high < e.constant for e in losses)):
        yield "On these rows the model is not clearly better than one constant prediction for all."
    if np.isnan(main.value) and num_rows > 1:
        yield f"These rows' labels are all alike, so they cannot show the model's {main.name}."
    if num_rows < _FEW_ROWS:
        yield f"The results rest on very few rows ({num_rows}), and even their intervals are rough."


def stability_index(before: Array, after: Array) -> float:
    before, after = np.maximum(before, _LEAST_SHARE), np.maximum(after, _LEAST_SHARE)
    return total((after - before) * log_of(after / before))


def drift(
    column: ColumnValues, now: Profile, then: Profile, rows_then: int, unseen: float
) -> Iterator[str]:
    """`unseen` is the share of rows that seem missing, but hold a category that is new."""
    before, after = np.array(then.shares), column.shares(np.array(then.marks))
    after[-2:] += min(unseen, after[-1]) * np.array([1, -1])
    # Two samples of one population differ by about a quarter of this.
    noise = 4 * len(before) * (1 / rows_then + 1 / len(column.values))
    if stability_index(before, after) < _DRIFTED + noise:
        return
    moved = int(np.abs(after - before).argmax())
    if abs(after[-1] - before[-1]) >= 0.5 * abs(after[moved] - before[moved]):
        change = f"it is missing in {after[-1]:.0%} of these rows, and was in {before[-1]:.0%}"
    elif now.typical != then.typical:
        change = f"it is mostly {now.typical}, and was {then.typical}"
    else:
        change = f"about {total(np.abs(after - before)) / 2:.0%} of the rows have other values"
    yield f"Column {column.name} has drifted since training: {change}."
