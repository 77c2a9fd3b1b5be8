"""`Model`: a forest that knows its columns and its task."""

import functools
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from hornbeam.columns.features import MemorySource
from hornbeam.columns.inputs import open_inputs
from hornbeam.columns.records import RecordReader
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.errors import ModelFileError, ParameterError, writing
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.stage import dense
from hornbeam.features.storage import pipeline_from_json, pipeline_to_json
from hornbeam.model.file import text_format
from hornbeam.model.file.lightgbm_booster import lightgbm_booster
from hornbeam.model.file.text_reader import ModelFile, read_model
from hornbeam.model.forest import Forest
from hornbeam.model.intervals import ErrorModel
from hornbeam.model.reports.description import Description, describe
from hornbeam.model.reports.inspection import feature_importance
from hornbeam.model.scoring.predict import predict, predict_array, predict_rows
from hornbeam.model.summary import Summary
from hornbeam.model.tree import Tree
from hornbeam.params import PARAMETERS
from hornbeam.params.declaration import Role
from hornbeam.runtime.files import atomic_write
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count
from hornbeam.tasks.catalogue import Kind, LabelRule
from hornbeam.tasks.survival import BaselineHazard, aft_survival, checked_times
from hornbeam.tasks.task import Labels, Task

if TYPE_CHECKING:
    import onnx

    from hornbeam.report.evaluation import Evaluation
    from hornbeam.report.explanation import Explanation
    from hornbeam.report.writing import Report

_CONTRIBUTIONS_AT_ONCE = 1 << 23
_OWN_PARAMETERS = {name for name, each in PARAMETERS.items() if each.role is Role.OWN}


class _Measured(NamedTuple):
    """What `fit` learnt of these very trees from rows that they had not seen."""

    summary: Summary | None = None
    errors: ErrorModel | None = None
    trees: Sequence[Tree] = ()


class Model:
    """A trained model, from `hornbeam.fit`, `hornbeam.load` or `booster.model`.

    Its methods take any table that `Dataset` takes, a dict for one record, or a list of such
    dicts. Columns are matched by name, and results have a row for each row.
    """

    def __init__(self, forest: Forest, pipeline: Pipeline, labels: Labels) -> None:
        self.forest, self.pipeline = forest, pipeline
        self.task = Task(forest.objective, forest.trees_per_round, labels)
        self._measured = _Measured()

    @property
    def summary(self) -> Summary | None:
        """How the model did on rows that `fit` held out. Any change to the trees voids it."""
        return self._still_measured.summary

    @summary.setter
    def summary(self, summary: Summary | None) -> None:
        self._measure(summary, self._still_measured.errors)

    @property
    def inputs(self) -> Schema:
        return self.pipeline.inputs

    @property
    def feature_names(self) -> list[str]:
        """The columns that the model takes."""
        return self.inputs.names

    @property
    def classes(self) -> list[Any] | None:
        """A classifier's classes, in the order of `predict_proba`'s columns."""
        return None if self.task.classes is None else list(self.task.classes)

    @property
    def output_names(self) -> list[str]:
        """What each column of the predictions stands for; empty if there is only one."""
        return self.task.output_names

    def predict(self, data: Any, *, raw_score: bool = False, num_threads: int = 0) -> Array:
        """Each row's likeliest class or, if the model has no classes, its predicted value.

        Several targets, several quantiles or a distribution give a column for each output.
        """
        scores = self._scores(data, raw_score, num_threads)
        return scores if raw_score else self.task.decode(scores)

    def predict_proba(self, data: Any, *, num_threads: int = 0) -> Array:
        """Each row's probability of each of `classes`."""
        return self.task.probabilities(self._scores(data, False, num_threads))

    def predict_interval(self, data: Any, level: float = 0.9, *, num_threads: int = 0) -> Array:
        """For each row, the lower and upper end of a range that holds its label with that chance.

        The chance is over rows like those of training. Ranges are wider where errors were larger.
        """
        if not (isinstance(level, numbers.Real) and 0 < level < 1):
            raise ParameterError(f"level must be above 0 and below 1, as 0.9 is, but is {level!r}.")
        if (errors := self._still_measured.errors) is None:
            raise ParameterError(
                "Intervals need a regression of one label from hornbeam.fit, on four rows or more. "
                "Otherwise use objective='quantile' and alpha=[0.05, 0.95], whose predict gives "
                "the bounds."
            )
        threads = thread_count(num_threads)
        source = self._features(data, {}, threads)
        predicted = self._predict(source, kind="value", threads=threads)
        bounds = errors.interval(source, predicted, level, threads)
        return np.maximum(bounds, 0) if self.task.spec.labels is LabelRule.NON_NEGATIVE else bounds

    def predict_survival(self, data: Any, times: Any, *, num_threads: int = 0) -> Array:
        """For each row and each of `times`, the probability that the event has not come by then."""
        forest, spec = self.forest, self.task.spec
        if spec.kind is not Kind.SURVIVAL:
            raise ParameterError(
                f"predict_survival needs the objective cox or aft, but the model has {spec.name}."
            )
        times, scores = checked_times(times), self._scores(data, True, num_threads)
        if forest.average_output:
            scores = scores / max(forest.num_rounds, 1)
        if spec.name == "aft":
            return aft_survival(forest.objective, scores, times)
        if forest.baseline is None or forest.baseline.rounds != forest.num_rounds:
            raise ParameterError(
                f"The model has no baseline hazard for its {forest.num_rounds} rounds: some were "
                "cut or added after training. Booster.refit(X, label, decay_rate=1) on the "
                "training rows gives it one."
            )
        return forest.baseline.survival(scores, times)

    def _scores(self, data: Any, raw: bool, num_threads: int) -> Array:
        if (scores := self._scores_of_few_rows(data, raw)) is not None:
            return scores
        threads = thread_count(num_threads)
        source = self._features(data, {}, threads)
        return np.asarray(self._predict(source, kind="raw" if raw else "value", threads=threads))

    def transform(self, data: Any) -> Any:
        """The float64 matrix that the trees see, with NaN for what is missing or unknown.

        It is what `to_lightgbm()` predicts from. A sparse matrix of numbers stays sparse.
        """
        source = self._features(data, {}, thread_count(0))
        features = source.schema.features
        if hasattr(data, "tocsr") and not self.pipeline.stages and source.schema.takes_numbers:
            return data.tocsr().astype(np.float64)
        matrix, start = np.empty((source.num_rows, len(features))), 0
        for batch in source.batches():
            rows, column = matrix[start : start + batch.num_rows], 0
            for part in batch.parts:
                rows[:, column : column + part.shape[1]] = dense(part)
                column += part.shape[1]
            start += batch.num_rows
        for position in (at for at, each in enumerate(features) if each.categories is not None):
            matrix[matrix[:, position] < 0, position] = np.nan
        return matrix

    def feature_importance(self, importance_type: str = "gain", iteration: int = 0) -> Array:
        """For each column, the total gain ("gain") or the number ("split") of its splits."""
        return self.pipeline.by_input(feature_importance(self.forest, importance_type, iteration))

    def describe(self) -> Description:
        """A readable summary. A notebook shows it as HTML."""
        return describe(self.forest, self.pipeline, self.task)

    def evaluate(
        self, data: Any = None, label: Any = None, *, weight: Any = None, group: Any = None
    ) -> "Evaluation":
        """The task's usual metrics, with intervals, beside those of a constant prediction.

        `label`, `weight` and `group` are columns' names, or values as `Dataset` takes them. The
        label is by default the model's own. Without `data`, a model from `fit` gives its metrics
        on the rows that it held out.
        """
        from hornbeam.report.evaluation import evaluate
        from hornbeam.report.rows import Fields

        return evaluate(self, data, Fields(label, weight, group))

    def explain(self, data: Any, *, top: int | None = 5) -> "Explanation":
        """For each row, the `top` columns that move its prediction most; with None, all."""
        from hornbeam.report.explanation import explain
        from hornbeam.report.rows import read_rows

        return explain(self, read_rows(self, data), top)

    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        label: Any = None,
        *,
        weight: Any = None,
        group: Any = None,
    ) -> "Report":
        """Write one self-contained HTML page on the model. The rest is as for `evaluate`."""
        from hornbeam.report.rows import Fields
        from hornbeam.report.writing import write_report

        return write_report(self, path, data, Fields(label, weight, group))

    def save(self, path: str | os.PathLike[str]) -> Self:
        """Write the model file, atomically. `hornbeam.load`, `Booster` and LightGBM read it."""
        self._write(path)
        return self

    def to_lightgbm(self) -> Any:
        """The same trees as a `lightgbm.Booster`, which predicts from `transform(data)`."""
        model = self._for_lightgbm()
        # LightGBM would warn of each parameter that is Hornbeam's own.
        model.forest.parameters = {
            k: v for k, v in self.forest.parameters.items() if k not in _OWN_PARAMETERS
        }
        return lightgbm_booster(model._text(), self.forest.schema)

    def to_onnx(self, *, transformed: bool = False) -> "onnx.ModelProto":
        """An ONNX graph with an input for each column, whose outputs are `predict`'s and, for a
        classifier, `predict_proba`'s. With `transformed`, its one input is `transform(data)`.
        """
        return self._to_onnx(transformed, with_classes=True)

    def __repr__(self) -> str:
        return (
            f"<hornbeam.Model: {self.task.spec.name}, {len(self.inputs.features):,} columns, "
            f"{len(self.forest.trees):,} trees>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A model travels as its file's text, which later versions will go on reading.
        return from_text, (self._text(),)

    # The rest is for Hornbeam's own front ends.

    def _with(self, forest: Forest | None = None, labels: Labels | None = None) -> "Model":
        model = Model(forest or self.forest, self.pipeline, labels or self.task.labels)
        model._measured = self._measured
        return model

    def _measure(self, summary: Summary | None, errors: ErrorModel | None) -> None:
        self._measured = _Measured(summary, errors, list(self.forest.trees))

    @property
    def _still_measured(self) -> _Measured:
        return self._measured if self._measured.trees == self.forest.trees else _Measured()

    def _for_lightgbm(self) -> "Model":
        if (objective := self.task.lightgbm_objective) is None:
            outputs = f" with {self.task.outputs} outputs" if self.task.outputs > 1 else ""
            raise ParameterError(
                f"LightGBM cannot predict what objective {self.task.spec.name}{outputs} does. Use "
                "Hornbeam's own predict, which also gives SHAP values, or export to ONNX."
            )
        return self._with(replace(self.forest, objective=objective))

    def _up_to(self, num_rounds: int) -> "Model":
        """A copy with the first rounds; with all of them, unless `num_rounds` is positive."""
        return self._with(replace(self.forest.copy(), trees=self.forest.trees_of(0, num_rounds)))

    @functools.cached_property
    def _record_path(self) -> tuple[RecordReader, Callable[[list[float]], Array]] | None:
        """From a record to its inputs, and from those to the features; None if there is text."""
        if not self.pipeline.stages:
            return RecordReader(self.inputs), lambda inputs: np.array([inputs])
        from hornbeam.features.one_row import RowProgram  # loads PyArrow

        try:
            return RecordReader(self.inputs), RowProgram(self.pipeline.stages).outputs
        except NotImplementedError:
            return None

    def _scores_of_few_rows(self, data: Any, raw: bool, *rounds: int) -> Array | None:
        """The short way, for a record or a small array; None for data that must take the long one.

        `rounds` are the first and how many, as in `scoring.predict`.
        """
        if type(data) is dict and self._record_path:
            reader, features_of = self._record_path
            if (inputs := reader.read(data)) is not None:
                return predict_rows(self.forest, features_of(inputs), raw, *rounds)
        if type(data) is np.ndarray and not self.pipeline.stages:
            return predict_array(self.forest, data, raw, *rounds)
        return None

    def _to_onnx(self, transformed: bool, with_classes: bool) -> "onnx.ModelProto":
        from hornbeam.model.onnx.export import to_onnx

        parts = self.forest, self.pipeline, self.task
        return to_onnx(*parts, transformed=transformed, with_classes=with_classes)

    def _features(self, data: Any, params: Mapping[str, Any], threads: int) -> FeatureSource:
        """`params` say how to read a file."""
        table = open_inputs(data, self.inputs, {"label_column": self.forest.label_index, **params})
        return self.pipeline.read(table, threads)

    def _predict(self, source: FeatureSource, *, kind: str, **options: Any) -> Any:
        """As `scoring.predict`, but with SHAP values by input."""
        run: Any = functools.partial(predict, self.forest, kind=kind, **options)
        by_input = kind == "contrib" and self.pipeline.stages
        return self._contributions(source, run) if by_input else run(source)

    def _contributions(self, source: FeatureSource, run: Callable[[FeatureSource], Any]) -> Array:
        """Those by feature are many, so `run` gets few rows at a time."""
        outputs, columns = self.task.outputs, len(source.schema.features) + 1
        step = max(1, _CONTRIBUTIONS_AT_ONCE // (outputs * columns))
        width = len(self.inputs.features) + 1
        pieces = [np.empty((0, outputs, width))]
        for batch in source.batches():
            for start in range(0, batch.num_rows, step):
                parts = tuple(dense(part[start : start + step]) for part in batch.parts)
                size = len(parts[0])
                values = run(MemorySource(source.schema, size, (Batch(size, parts),)))
                pieces.append(self.pipeline.by_input(values.reshape(size, outputs, columns)))
        return np.concatenate(pieces).reshape(-1, outputs * width)

    def _text(self, *part: Any) -> str:
        """The model file. `part` are arguments of `text_format.to_text`."""
        sections = pipeline_to_json(self.pipeline)
        if (labels := self.task.labels) != Labels():
            sections["label"] = {"column": self.forest.label_index, **labels.to_json()}
        if self.forest.baseline is not None and not (part and part[0] > 0):  # from round 0 on
            sections["baseline_hazard"] = self.forest.baseline.to_json()
        if len(self.forest.trees_of(*part[:2])) == len(self.forest.trees):
            summary, errors, _ = self._still_measured
            sections |= {"summary": summary.to_json()} if summary else {}
            sections |= {"intervals": errors.to_json()} if errors else {}
        return text_format.to_text(self.forest, *part, sections=sections)

    def _write(self, path: str | os.PathLike[str], *part: Any) -> None:
        text = self._text(*part)
        with writing(path), atomic_write(path) as file:
            file.write(text.encode())


def load(path: str | os.PathLike[str]) -> Model:
    """The model in a file that Hornbeam or LightGBM saved."""
    with text_format.reading_model(path) as content:
        return from_text(content)


def from_text(text: str | bytes) -> Model:
    return _from_file(read_model(text))


def _from_file(file: ModelFile) -> Model:
    forest, labels = file.forest, Labels.from_json(file.sections.get("label"))
    if labels.classes is not None and len(labels.classes) not in (1, max(2, forest.num_class)):
        raise ModelFileError("The stored record of the label column is damaged.")
    if "baseline_hazard" in file.sections:
        forest.baseline = BaselineHazard.from_json(file.sections["baseline_hazard"])
    model = Model(forest, pipeline_from_json(file.sections, forest.schema), labels)
    summary = errors = None
    if "summary" in file.sections:
        summary = Summary.from_json(file.sections["summary"], len(model.inputs.features))
    if "intervals" in file.sections:
        errors = ErrorModel.from_json(file.sections["intervals"], forest.num_features)
    # Older releases keep sections that they do not know, even as they add or cut trees.
    if all(each.num_trees == len(forest.trees) for each in (summary, errors) if each):
        model._measure(summary, errors)
    return model
