"""`Explanation`: the top reasons for each row's prediction, in the user's columns and values."""

import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hornbeam.columns.casts.time_text import utc_offsets
from hornbeam.columns.column import Column
from hornbeam.columns.schema import Feature
from hornbeam.columns.source import Batch
from hornbeam.errors import ParameterError
from hornbeam.model.model import Model
from hornbeam.report.contributions import Contributions
from hornbeam.report.markup import notebook_table
from hornbeam.report.rows import Rows
from hornbeam.report.wording import number
from hornbeam.runtime.display import aligned, counted, printable
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind, LinkFunction
from hornbeam.tasks.task import Task
from hornbeam.training.assessment.columns import MISSING, cells_of, spelled

OTHERS, BASE = "(other columns)", "(base)"
ROWS_SHOWN, _LINES_SHOWN = 5, 60
_SCALES = {
    LinkFunction.IDENTITY: "the prediction",
    LinkFunction.SQUARE: "the square root of the prediction",
    LinkFunction.EXP: "the logarithm of the prediction",
    LinkFunction.SIGMOID: "the score behind the probability",
    LinkFunction.SOFTMAX: "the score behind the probability",
    LinkFunction.EXP_OF_SECOND: "the mean, and to the logarithm of std",
}


class Reason(NamedTuple):
    """`output` is the class, target or quantile whose `prediction` is explained, if any."""

    row: int
    output: str
    prediction: float
    column: str
    value: str
    contribution: float


_TYPES = {int: pa.int64(), str: pa.string(), float: pa.float64()}
SCHEMA = pa.schema({name: _TYPES[kind] for name, kind in Reason.__annotations__.items()})


@dataclass(frozen=True, repr=False)
class Explanation:
    """`explanation[row]` lists a row's reasons, the strongest first, and then what the other
    columns add and the base from which all rows start. For each output they sum to its score.
    """

    _reasons: Any
    _num_rows: int
    _scale: str

    def __len__(self) -> int:
        return self._num_rows

    def __getitem__(self, row: int) -> list[Reason]:
        first = range(self._num_rows)[operator.index(row)]
        size = len(self._reasons) // self._num_rows
        return [Reason(**each) for each in self._reasons.slice(first * size, size).to_pylist()]

    def __iter__(self) -> Iterator[list[Reason]]:
        return map(self.__getitem__, range(self._num_rows))

    def to_arrow(self) -> Any:
        """A table with a line for each `Reason`."""
        return self._reasons

    def to_pandas(self) -> Any:
        """`to_arrow` as a frame."""
        return self._reasons.to_pandas()

    def _table(self) -> tuple[str, list[tuple[str, ...]]]:
        lines: list[tuple[str, ...]] = [("row", "prediction", "column", "value", "contribution")]
        shown = 0
        while shown < min(len(self), ROWS_SHOWN) and len(lines) < _LINES_SHOWN:
            for _, reasons in itertools.groupby(self[shown], lambda reason: reason.output):
                lines += _lines(list(reasons)) if len(lines) < _LINES_SHOWN else []
            shown += 1
        rows = counted(len(self), "row") + f" (the first {shown} are shown)" * (shown < len(self))
        return f"Reasons for {rows}. Contributions add up to {self._scale}.", lines

    def __repr__(self) -> str:
        caption, lines = self._table()
        return "\n".join([caption, *aligned(lines, right=(0, 4))])

    def _repr_html_(self) -> str:
        return notebook_table(*self._table(), right=(0, 4))


def _lines(reasons: list[Reason]) -> Iterator[tuple[str, ...]]:
    """Those of one output of one row, with the same decimals."""
    first = reasons[0]
    lead = str(first.row), f"{printable(first.output, 24)} {number(first.prediction)}".strip()
    for each in reasons[:_LINES_SHOWN]:
        sign = "+" * (each.contribution > 0 and each.column != BASE)
        amount = sign + number(each.contribution, first.contribution)
        yield *lead, printable(each.column), printable(each.value), amount
        lead = "", ""


def explain(model: Model, rows: Rows, top: int | None) -> Explanation:
    reasons = pa.Table.from_batches(reason_batches(model, rows, top), SCHEMA)
    scale = _SCALES.get(model.task.link.function, "the raw score")
    return Explanation(reasons, rows.inputs.num_rows, scale)


def reason_batches(model: Model, rows: Rows, top: int | None) -> Iterator[Any]:
    """Arrow batches of `SCHEMA`, so that a large file's reasons need not be in memory at once."""
    if top is not None and (not isinstance(top, int | np.integer) or top < 1):
        raise ParameterError(f"top must be a whole number from 1 up, but is {top!r}.")
    schema, contributions = model.inputs, Contributions(model)
    recoded = [
        at
        for at, feature in enumerate(schema.features)
        if schema.loose_categories or feature.kind in ("category", "ordinal", "timestamp")
    ]
    writer = _ReasonWriter(model, rows.originals(recoded), top or len(schema.features))
    start, step = 0, contributions.rows_at_once
    for batch in rows.inputs.batches():
        for first in range(0, batch.num_rows, step):
            parts = tuple(part[first : first + step] for part in batch.parts)
            piece = Batch(parts[0].shape[0], parts)
            yield writer.reasons(piece, start, contributions.of(piece))
            start += piece.num_rows


class _ReasonWriter:
    def __init__(self, model: Model, originals: dict[int, Column], top: int) -> None:
        self._task, self._features, self._originals = model.task, model.inputs.features, originals
        self._top = min(top, len(self._features))
        self._columns = pa.array([*model.feature_names, OTHERS, BASE])
        self._outputs = pa.array(_output_names(model.task))

    def reasons(self, batch: Batch, start: int, values: Array) -> Any:
        """`values` are the batch's contributions, and `start` is the number of its first row."""
        task, width, scores = self._task, len(self._features), values.sum(axis=2)
        if task.spec.kind is Kind.MULTICLASS:
            outputs = scores.argmax(axis=1)[:, np.newaxis]
        else:
            outputs = np.broadcast_to(np.arange(task.outputs), scores.shape)
        predictions = np.take_along_axis(task.link(scores), outputs, 1)
        # A row's quantiles are its scores in order.
        scored = np.argsort(scores, axis=1, kind="stable") if task.levels else outputs
        values = np.take_along_axis(values, scored[..., np.newaxis], 1)
        order = np.argsort(-np.abs(values[..., :-1]), axis=2, kind="stable")
        ranked, top = np.take_along_axis(values, order, 2), order[..., : self._top]
        amounts = [ranked[..., : self._top], values[..., -1:]]
        columns = [top, np.full((*outputs.shape, 1), width + 1)]
        if self._top < width:
            amounts.insert(1, ranked[..., self._top :].sum(axis=2, keepdims=True))
            columns.insert(1, np.full((*outputs.shape, 1), width))
        column = np.concatenate(columns, axis=2)
        row = np.repeat(np.arange(batch.num_rows), column[0].size)
        fields = [
            row + start,
            self._outputs.take(np.repeat(outputs, column.shape[2])),
            np.repeat(predictions, column.shape[2]),
            self._columns.take(column.ravel()),
            self._values(batch, start, row, column.ravel()),
            np.concatenate(amounts, axis=2).ravel(),
        ]
        return pa.record_batch(fields, schema=SCHEMA)

    def _values(self, batch: Batch, start: int, row: Array, column: Array) -> Array:
        texts, order = np.full(len(row), "", object), np.argsort(column, kind="stable")
        positions, firsts = np.unique(column[order], return_index=True)
        positions = positions[positions < len(self._features)].tolist()
        for position, cells, places in zip(
            positions, cells_of(batch, positions), np.split(order, firsts[1:]), strict=False
        ):
            feature, original = self._features[position], self._originals.get(position)
            if feature.kind == "text":
                texts[places] = [text or MISSING for text in cells[row[places]]]
            elif original is None or (feature.kind == "timestamp" and original.zone is None):
                texts[places] = _spelled(feature, cells[row[places]])
            else:
                texts[places] = _as_given(original, row[places] + start)
        return texts


def _output_names(task: Task) -> list[str]:
    if task.classes is None:
        return task.output_names or [""]
    # A classifier that met one class has a second, which has no name.
    return [*map(str, task.classes), "(other)"][task.outputs == 1 :]


def _as_given(column: Column, rows: Array) -> Array:
    values = column.values[rows]
    if column.levels is not None:
        codes, inverse = np.unique(values, return_inverse=True)
        levels = [MISSING if code < 0 else str(column.levels[code]) for code in codes.tolist()]
        return np.array(levels, object)[inverse]
    if column.zone is not None:
        values = values + utc_offsets(np.nan_to_num(values).astype(np.int64), column.zone)
    return _spelled(Feature("", column.kind), values)


def _spelled(feature: Feature, values: Array) -> Array:
    distinct, inverse = np.unique(values.astype(np.float64), return_inverse=True)
    with np.errstate(over="ignore"):
        digits = np.where(distinct.astype(np.float32) == distinct, 7, 15).tolist()
    texts = (spelled(feature, *each) for each in zip(distinct.tolist(), digits, strict=True))
    return np.array(list(texts), object)[inverse]
