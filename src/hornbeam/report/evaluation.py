"""`Evaluation`: a model's metrics on labelled rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from hornbeam.columns.files import ReadOptions
from hornbeam.columns.matching import listed
from hornbeam.errors import DataError
from hornbeam.model.model import Model
from hornbeam.model.summary import Estimate
from hornbeam.report.markup import notebook_table
from hornbeam.report.rows import Fields, raw_scores, read_labelled
from hornbeam.report.wording import figures, measured_on
from hornbeam.runtime.display import aligned, printable
from hornbeam.training.assessment.metrics import estimates
from hornbeam.training.assessment.outcome import Outcome

_SYNONYMS = {
    **dict.fromkeys(("binary_logloss", "multi_logloss", "cross_entropy", "log_loss"), "logloss"),
    "l1": "mae",
}


class Evaluation(Mapping[str, float]):
    """Each metric's value by its name, as in `evaluation["auc"]`.

    With several targets that is the mean over them, and `evaluation["r2[price]"]` is one's own.
    """

    def __init__(self, metrics: tuple[Estimate, ...], num_rows: int, caption: str) -> None:
        self.num_rows, self._caption = num_rows, caption
        self._metrics = {e.name + f"[{e.target}]" * bool(e.target): e for e in metrics}

    def __getitem__(self, name: str) -> float:
        return self._estimate(name).value

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def interval(self, name: str) -> tuple[float, float]:
        """The metric's 95% bootstrap interval."""
        estimate = self._estimate(name)
        return estimate.low, estimate.high

    def constant(self, name: str) -> float:
        """The metric for a model that predicts the same for every row."""
        return self._estimate(name).constant

    def to_arrow(self) -> Any:
        """A table with the columns metric, value, low, high and constant."""
        numbers = {
            field: [getattr(each, field) for each in self._metrics.values()]
            for field in ("value", "low", "high", "constant")
        }
        return pa.table({"metric": list(self), **numbers})

    def to_pandas(self) -> Any:
        """`to_arrow` as a frame, with the metrics as its index."""
        return self.to_arrow().to_pandas().set_index("metric")

    def _estimate(self, name: str) -> Estimate:
        if (found := self._metrics.get(_SYNONYMS.get(name, name))) is None:
            raise KeyError(f"There is no metric {name!r}. There are {listed(list(self), 12)}.")
        return found

    def _table(self) -> tuple[str, list[tuple[str, ...]]]:
        rows = [(printable(name, 60), *figures(each)) for name, each in self._metrics.items()]
        return self._caption, [("metric", "model", "95% interval", "constant"), *rows]

    def __repr__(self) -> str:
        caption, rows = self._table()
        return "\n".join([printable(caption, 200), *aligned(rows, right=(1, 2, 3))])

    def _repr_html_(self) -> str:
        return notebook_table(*self._table(), right=(1, 2, 3))


def evaluate(
    model: Model, data: Any, fields: Fields, options: ReadOptions | None = None
) -> Evaluation:
    if data is None:
        if (summary := model.summary) is None:
            raise DataError("Give labelled rows to measure the model on.")
        fields.refuse_without_rows()
        caption = measured_on(summary.title, summary.num_rows)
        return Evaluation(summary.metrics, summary.num_rows, caption)
    labelled = read_labelled(model, data, fields, options)
    rows, targets, names = labelled.rows, labelled.targets, labelled.label_names
    outcome = Outcome.of(model, targets, raw_scores(model, rows.inputs))
    caption = measured_on(rows.title, targets.num_rows)
    caption += f", with the label {listed(names)}" * bool(names)
    return Evaluation(estimates(outcome), targets.num_rows, caption)
