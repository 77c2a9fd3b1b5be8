"""What a column holds, and how predictions vary along it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.columns.matching import spell_seconds
from hornbeam.columns.schema import TEMPORAL_KINDS, Feature, tidied
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.features.stage import dense
from hornbeam.model.summary import Profile, Shape, Trend
from hornbeam.runtime.display import printable
from hornbeam.runtime.kernel import Array
from hornbeam.training.assessment.curves import MOST_SERIES
from hornbeam.training.assessment.outcome import Form, Outcome, rounded

MISSING = "(missing)"
MOST_ROWS = 200_000  # of more, a sample describes the columns
_PROFILE_BINS, _SHAPE_BINS, _SHAPE_CATEGORIES = 10, 16, 9
_ROWS_A_BIN = 40
_FEWEST_ROWS = 5  # a smaller bin's mean is noise, and nearly gives its rows away


@dataclass(frozen=True, eq=False)
class ColumnValues:
    """One of a model's inputs as numbers, with NaN for missing. Text counts as its length."""

    position: int
    feature: Feature
    values: Array

    @property
    def name(self) -> str:
        return repr(printable(self.feature.name))

    @functools.cached_property
    def present(self) -> Array:
        """The values that are not missing, in order."""
        return np.sort(self.values[~np.isnan(self.values)])

    @functools.cached_property
    def tally(self) -> tuple[Array, Array]:
        """The distinct values, and how many rows have each."""
        distinct, counts = np.unique(self.present, return_counts=True)
        return distinct, counts

    def marks(self, bins: int) -> Array:
        """What parts the rows into at most this many bins; see `Profile`."""
        distinct, counts = self.tally
        if self.feature.is_categorical:
            commonest = np.argsort(-counts, kind="stable")[: bins - 1]
            return distinct[commonest[counts[commonest] > 1]]
        if len(distinct) > bins:
            distinct = np.unique(self.present[np.arange(1, bins) * len(self.present) // bins])
        marks: Array = distinct[(distinct < self.present[-1:].sum()) & np.isfinite(distinct)]
        return marks

    def bins(self, marks: Array) -> Array:
        """Each row's mark, or the next number for other values, or the one after for missing."""
        if self.feature.is_categorical:
            order = np.append(np.argsort(marks), len(marks))
            nearest = order[np.searchsorted(marks[order[:-1]], self.values)]
            found = np.where(np.append(marks, np.nan)[nearest] == self.values, nearest, len(marks))
        else:
            found = np.searchsorted(marks, self.values)
        return np.where(np.isnan(self.values), len(marks) + 1, found)

    def shares(self, marks: Array) -> Array:
        return np.bincount(self.bins(marks), minlength=len(marks) + 2) / len(self.values)


def read_columns(
    inputs: FeatureSource, features: Sequence[Feature], positions: Sequence[int]
) -> list[ColumnValues]:
    """A text column may have been turned into its lengths already."""
    pieces = [list(cells_of(batch, positions)) for batch in inputs.batches()]
    columns = []
    for position, own in zip(positions, zip(*pieces, strict=True), strict=True):
        feature, values = features[position], np.concatenate(own)
        if values.dtype.hasobject:
            values = np.array([len(tidied(text or "")) or np.nan for text in values])
        values = values.astype(np.float64) + 0.0
        if feature.is_categorical or feature.categories is not None:
            values[values < 0] = np.nan
        columns.append(ColumnValues(position, feature, values))
    return columns


def cells_of(batch: Batch, positions: Sequence[int]) -> Iterator[Array]:
    """The values of each of these columns, in their own type."""
    starts = np.cumsum([0, *(part.shape[1] for part in batch.parts)])
    for position in positions:
        number = int(np.searchsorted(starts, position, "right")) - 1
        offset = position - int(starts[number])
        yield dense(batch.parts[number][:, offset : offset + 1])[:, 0]


def spelled(feature: Feature, value: float, digits: int = 4) -> str:
    """A column's number as the user would write the value."""
    if value != value or (value < 0 and (feature.is_categorical or feature.categories)):
        return MISSING
    if feature.categories is not None:
        return str(feature.categories[int(value)])
    if feature.kind in TEMPORAL_KINDS and np.isfinite(value):
        return spell_seconds(feature.kind, value).replace("T", " ")
    if feature.kind == "boolean":
        return str(bool(value))
    if abs(value) < 1e15 and (value == round(value) or abs(value) >= 10**digits):
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def profile(column: ColumnValues) -> Profile:
    feature, present, marks = column.feature, column.present, column.marks(_PROFILE_BINS)
    if feature.is_categorical:
        typical = ", ".join(printable(spelled(feature, code), 20) for code in marks[:3])
    elif len(present):
        tail = len(present) // 20
        ends = dict.fromkeys(printable(spelled(feature, present[at])) for at in (tail, -1 - tail))
        typical = " to ".join(ends) + " characters" * (feature.kind == "text")
    else:
        typical = ""
    shares = rounded(column.shares(marks), 3)
    return Profile(column.position, len(column.tally[0]), typical, tuple(marks.tolist()), shares)


def unit_of(outcome: Outcome) -> str:
    """What a shape's trends are in."""
    if outcome.form is Form.SURVIVAL:
        return "time" if outcome.config.objective == "aft" else "risk"
    if outcome.form in (Form.BINARY, Form.MULTICLASS, Form.RANKING):
        is_probability = outcome.has_probabilities and outcome.form is not Form.RANKING
        return "probability" if is_probability else "score"
    return "value"


Track = tuple[str, Outcome, Array, Array | None]


def tracks_of(outcome: Outcome) -> list[Track]:
    """What to follow along each column: its name, rows, predictions, and any labels alike."""
    unit, parts = unit_of(outcome), outcome.parts
    if outcome.form is Form.MULTICLASS:
        tracks: list[Track] = [
            (outcome.names[at], outcome, outcome.predicted[at], outcome.label == at)
            for at in outcome.commonest_classes(MOST_SERIES)
        ]
    elif outcome.form is Form.BINARY:
        tracks = [(own.names[1], own, own.predicted[0], own.label) for own in parts[:MOST_SERIES]]
    elif outcome.config.levels:
        count = len(outcome.names)
        shown = sorted({0, count // 2, count - 1})
        tracks = [(outcome.names[at], outcome, outcome.predicted[at], None) for at in shown]
    else:
        tracks = [(parts[0].target, parts[0], parts[0].predicted[0], parts[0].label)]
    return tracks if unit in ("probability", "value") else [(*own[:3], None) for own in tracks]


def shape(column: ColumnValues, tracks: list[Track]) -> Shape:
    feature, present = column.feature, column.present
    is_scale = not feature.is_categorical
    most = min(max(len(present) // _ROWS_A_BIN, 3), _SHAPE_BINS) if is_scale else _SHAPE_CATEGORIES
    marks = column.marks(most)
    bins, count = column.bins(marks), len(marks) + 2
    sizes = np.bincount(bins, minlength=count)
    used = np.flatnonzero(sizes >= _FEWEST_ROWS)
    if is_scale:
        middles = np.append(present, np.nan)[
            np.minimum(np.cumsum(sizes) - (sizes + 1) // 2, len(present))
        ]
        names = [*(spelled(feature, value) for value in middles[:-1]), MISSING]
    else:
        names = [*(spelled(feature, code) for code in marks), "(others)", MISSING]
        _, rows, predicted, _ = tracks[0]
        heights = np.append(-rows.means_by(bins, predicted, count)[:-2], [np.inf, np.inf])
        used = used[np.argsort(heights[used], kind="stable")]

    def means(rows: Outcome, values: Array | None) -> tuple[float, ...]:
        return () if values is None else rounded(rows.means_by(bins, values, count)[used], 5)

    return Shape(
        column.position,
        tuple(printable(names[at], 24) for at in used),
        int(np.count_nonzero(used < count - 1)) if is_scale else 0,
        rounded(sizes[used] / len(bins), 2),
        tuple(
            Trend(name, means(rows, predicted), means(rows, observed))
            for name, rows, predicted, observed in tracks
        ),
    )
