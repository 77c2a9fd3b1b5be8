"""`Summary`: how a model did on some rows, and what those rows were like.

It holds totals and no rows, and is small enough to be stored with the model. `training.summary`
makes one, and `report` shows it.
"""

import dataclasses
import math
import typing
from dataclasses import dataclass
from typing import Any

from hornbeam.errors import ModelFileError

_VERSION = 1
_HIGHER_IS_BETTER = (
    *("auc", "average_precision", "accuracy", "precision", "recall", "f1", "mcc"),
    *("r2", "ndcg", "concordance"),
)


@dataclass(frozen=True)
class Estimate:
    """A metric with its 95% interval, and what the best constant prediction would score."""

    name: str
    value: float
    low: float
    high: float
    constant: float
    target: str = ""  # one of several; empty for all of them together

    @property
    def higher_is_better(self) -> bool:
        return self.name.partition("@")[0] in _HIGHER_IS_BETTER


@dataclass(frozen=True)
class Series:
    name: str
    x: tuple[float, ...]
    y: tuple[float, ...]


@dataclass(frozen=True)
class Curve:
    kind: str  # such as "roc"
    series: tuple[Series, ...]


@dataclass(frozen=True)
class Confusion:
    """`counts[actual][predicted]`, in rows or in their weight."""

    classes: tuple[str, ...]
    counts: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Trend:
    """The mean of one output in each bin, and of its label if that is in the same unit."""

    name: str
    predicted: tuple[float, ...]
    observed: tuple[float, ...]


@dataclass(frozen=True)
class Shape:
    """How predictions vary over the bins of one column. The first `ordered` bins are a scale."""

    position: int
    bins: tuple[str, ...]
    ordered: int
    shares: tuple[float, ...]  # of the rows
    trends: tuple[Trend, ...]


@dataclass(frozen=True)
class Profile:
    """How one column's values are spread.

    A category's `marks` are its commonest codes, and any other column's are the upper ends of its
    bins. `shares` has one for each mark, then one for all other values, then one for the missing.
    """

    position: int
    distinct: int
    typical: str
    marks: tuple[float, ...]
    shares: tuple[float, ...]


@dataclass(frozen=True)
class Summary:
    title: str  # which rows these are
    num_rows: int
    num_trees: int  # it describes the model only while that has exactly these
    unit: str  # of the trends: "probability", "value", "score", "risk" or "time"
    metrics: tuple[Estimate, ...]  # the main one first
    curves: tuple[Curve, ...]
    confusions: tuple[Confusion, ...]  # one, if the model chooses a class
    shapes: tuple[Shape, ...]
    profiles: tuple[Profile, ...]  # the most important column first
    warnings: tuple[str, ...]
    choices: tuple[str, ...]  # what `fit` chose, and warned of

    def to_json(self) -> dict[str, Any]:
        return {"version": _VERSION, **_encoded(self)}

    @staticmethod
    def from_json(document: Any, num_columns: int) -> "Summary | None":
        """None if a later release wrote it: the model predicts as well without."""
        try:
            if document["version"] != _VERSION:
                return None
            summary: Summary = _decoded(Summary, document)
            summary._check(num_columns)
        except (LookupError, TypeError, ValueError) as error:
            raise ModelFileError(f"The stored summary is damaged: {error!r}.") from None
        return summary

    def _check(self, num_columns: int) -> None:
        alike: list[list[tuple[Any, ...]]] = [
            *([each.x, each.y] for curve in self.curves for each in curve.series),
            *([each.classes, each.counts, *each.counts] for each in self.confusions),
            *([each.marks, each.shares[2:]] for each in self.profiles),
            *([s.bins, s.shares, *(each.predicted for each in s.trends)] for s in self.shapes),
        ]
        if any(len(set(map(len, lists))) > 1 for lists in alike):
            raise ValueError("lists that belong together differ in length")
        positions = [*(s.position for s in self.shapes), *(p.position for p in self.profiles)]
        if not all(0 <= position < num_columns for position in positions):
            raise ValueError("it describes a column that the model lacks")


def _encoded(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None  # JSON has no NaN
    if isinstance(value, tuple):
        return [_encoded(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {name: _encoded(item) for name, item in vars(value).items()}
    return value


def _decoded(kind: Any, value: Any) -> Any:
    if kind is float and value is None:
        return math.nan
    if type(value) is kind:
        return value
    if type(value) is list and typing.get_origin(kind) is tuple:
        item_kind = typing.get_args(kind)[0]
        return tuple(_decoded(item_kind, item) for item in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(*(_decoded(each.type, value[each.name]) for each in dataclasses.fields(kind)))
    raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
