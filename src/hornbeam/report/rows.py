"""The rows that a user passes to be measured or explained: a table in memory, or a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam.columns.column import Column, library_of
from hornbeam.columns.files import ReadOptions, TableFile, open_features, options_of
from hornbeam.columns.files.datasets import Roles, matches_by_position, read_table
from hornbeam.columns.files.libsvm import LibSvmFile
from hornbeam.columns.files.lightgbm_style import open_for_schema, read_as_trained
from hornbeam.columns.files.sources import ColumnSource
from hornbeam.columns.files.table import folded
from hornbeam.columns.frames import Frame, names_as_text, open_frame
from hornbeam.columns.inputs import is_path, open_inputs, reading
from hornbeam.columns.matching import listed, locate_features, suggestion, with_levels
from hornbeam.columns.source import FeatureSource
from hornbeam.columns.table import Table
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.report.labels import label_width, targets_for
from hornbeam.runtime.display import printable
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count


@dataclass(frozen=True)
class Rows:
    """`inputs` are the model's columns. `originals(positions)` gives some of them as the user has
    them, with the categories that the model does not know, where the table can say.
    """

    inputs: FeatureSource
    originals: Callable[[Sequence[int]], dict[int, Column]]
    title: str


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    targets: Targets
    label_names: tuple[str, ...]  # empty if the label came as values


@dataclass(frozen=True)
class Fields:
    """Each is a column's name or the values. A label may be several names."""

    label: Any = None
    weight: Any = None
    group: Any = None

    def refuse_without_rows(self) -> None:
        for name in (name for name, value in vars(self).items() if value is not None):
            raise DataError(f"A {name} needs its rows. Give the data too.")


def read_rows(
    model: Model, data: Any, options: ReadOptions | None = None, label: str | None = None
) -> Rows:
    """`label` is the column to skip in a file whose columns are matched by position."""
    if is_path(data):
        params = {"label_column": label or model.forest.label_index}
        with reading(data):
            source = open_features(data, model.inputs, params, options or options_of(data))
        return _rows_of_file(source, data)
    table = open_inputs(data, model.inputs, {})
    source = model.pipeline.read_inputs(table, thread_count(0))
    return Rows(source, lambda positions: _from_frame(table, model, positions), "the given table")


def read_labelled(
    model: Model, data: Any, fields: Fields, options: ReadOptions | None = None
) -> Labelled:
    if is_path(data):
        with reading(data):
            table = _file_table(model, data, fields, options or options_of(data))
        rows = _rows_of_file(table.source, data)
    else:
        table = _frame_table(model, open_inputs(data, model.inputs, {}), fields)
        rows = read_rows(model, table.source)
    if not rows.inputs.num_rows:
        raise DataError("The data has no rows.")
    return Labelled(rows, targets_for(model, table, rows.inputs.num_rows), table.label_names)


def raw_scores(model: Model, inputs: FeatureSource) -> Array:
    """(outputs, rows), before the link."""
    threads = thread_count(0)
    scores = model._predict(model.pipeline.read(inputs, threads), kind="raw", threads=threads)
    by_output: Array = scores.reshape(inputs.num_rows, model.task.outputs).T
    return np.ascontiguousarray(by_output / averaged_rounds(model.forest))


def averaged_rounds(forest: Forest) -> int:
    """What the sum of the trees is divided by, which only a random forest's is."""
    return max(forest.num_rounds, 1) if forest.average_output else 1


def _label_names(label: Any, columns: Sequence[str], num_rows: int | None) -> list[str] | None:
    """The names, if that is what `label` holds. A list of words may be values too."""
    if isinstance(label, str | int):
        return [str(label)]
    if isinstance(label, list | tuple) and label and all(isinstance(v, str) for v in label):
        is_column_of_words = len(set(label)) < len(label) or len(label) == num_rows
        return list(label) if set(label) <= set(columns) or not is_column_of_words else None
    return None


def _default_label(model: Model, columns: Sequence[str], fields: Fields) -> list[str]:
    """The model's own label or, failing that, the one column that has no other use."""
    own, by_folded = model.task.labels.names, {folded(name): name for name in columns}
    if own and all(folded(name) in by_folded for name in own):
        return [name if name in columns else by_folded[folded(name)] for name in own]
    used = {folded(name) for f in model.inputs.features for name in (f.name, f.alias) if name}
    used |= {folded(name) for name in (fields.weight, fields.group) if isinstance(name, str)}
    spare = [name for name in columns if folded(name) not in used]
    if len(spare) == 1 == label_width(model):
        return spare
    if own:
        fault = f"The data has no column {listed(own)}, which the model predicts"
    elif not spare:
        fault = "The data has no label column"
    else:
        fault = f"The model does not say which of {listed(spare)} is its label"
    raise DataError(f"{fault}. Give the label, with label= in Python or --label in a command.")


def _refuse_features(model: Model, label_names: Sequence[str]) -> None:
    features = {f.name for f in model.inputs.features if f.kind != "empty" and model.inputs.named}
    for name in features.intersection(label_names):
        raise DataError(f"The label cannot be column {name!r}, which the model predicts from.")


def _frame_table(model: Model, data: Any, fields: Fields) -> Table:
    frame = open_frame(data)
    columns = frame.names if frame else []
    num_rows = frame.num_rows if frame else np.shape(data)[0]
    names = _label_names(names_as_text(fields.label, frame), columns, num_rows)
    if fields.label is None:
        names = _default_label(model, columns, fields)
    _refuse_features(model, names or ())
    taken = []

    def column(name: str) -> Any:
        if frame is None or name not in columns:
            hint = suggestion(name, columns) if frame else " Its columns have no names."
            raise DataError(f"The data has no column {name!r}.{hint}")
        taken.append(name)
        return frame.native(columns.index(name))

    label, weight, group = fields.label, fields.weight, fields.group
    if names:
        label = column(names[0]) if len(names) == 1 else {name: column(name) for name in names}
    if isinstance(weight, str):
        weight = column(weight)
    if isinstance(group, str):
        queries = column(group)
        group = _query_sizes(Frame([group], 0, lambda _: queries).column(0), group)
    if frame is not None and not set(model.feature_names) <= set(columns):
        data = _without(data, frame, set(taken) - set(model.feature_names))
    return Table(data, label=label, weight=weight, group=group, label_names=tuple(names or ()))


def _without(data: Any, frame: Frame, names: set[str]) -> Any:
    """For a model that matches columns by position."""
    kept = [at for at, name in enumerate(frame.names) if name not in names]
    if library_of(data) == "pandas":
        return data.iloc[:, kept]
    return Frame(
        [frame.names[at] for at in kept], frame.num_rows, lambda at: frame.native(kept[at])
    )


def _query_sizes(column: Column, name: str) -> Array:
    queries = with_levels(column).values
    starts = np.flatnonzero(np.diff(queries, prepend=-2))
    if (queries < 0).any():
        raise DataError(f"The group column {name!r} has no value in row {queries.argmin()}.")
    if len(starts) > len(np.unique(queries)):
        raise DataError(f"The rows of a query are not together. Sort the rows by {name!r}.")
    return np.diff(starts, append=len(queries))


def _file_table(model: Model, path: Any, fields: Fields, options: ReadOptions) -> Table:
    file = open_for_schema(path, {}, options, model.inputs)
    names = _label_names(fields.label, file.names, None)
    if fields.label is None:
        names = _default_label_of_file(model, file, fields)
    places = [file.position(name) for name in names or ()]
    if file.named:
        _refuse_features(model, [file.names[at] for at in places])
    by_name = {
        role: file.position(name)
        for role, name in (("weight", fields.weight), ("group", fields.group))
        if isinstance(name, str)
    }
    roles = Roles(weight=by_name.get("weight"), group=by_name.get("group"))
    if places:
        label_type = "category" if model.task.labels.are_words else None
        roles = replace(roles, label=places[0], more_labels=(*places[1:],), label_type=label_type)
    table = read_as_trained(file, roles, model.inputs, read_table)
    given = {k: v for k, v in vars(fields).items() if v is not None and k not in by_name}
    if places:
        given.pop("label", None)
    return replace(table, **given)


def _default_label_of_file(model: Model, file: TableFile, fields: Fields) -> list[str]:
    if isinstance(file.files[0], LibSvmFile):
        return ["0"]
    if file.named or label_width(model) > 1:
        named = [name for at, name in enumerate(file.names) if at not in file.nameless]
        return _default_label(model, named, fields)
    if matches_by_position(file, model.inputs) and len(file.names) <= len(model.feature_names):
        raise DataError(f"{file.pattern} has no more columns than the model takes, so no label.")
    return [str(model.forest.label_index)]


def _rows_of_file(source: FeatureSource, path: Any) -> Rows:
    return Rows(source, lambda at: _from_file(source, at), printable(Path(path).name, 80))


def _from_file(source: FeatureSource, positions: Sequence[int]) -> dict[int, Column]:
    if not isinstance(source, ColumnSource) or not source.num_rows:
        return {}
    places = {at: place for at in positions if (place := source.places[at]) is not None}
    batches = [batch.columns for batch in source.file.raw_batches([*places.values()]) if places]
    return {
        at: source.file.column(pa.concat_arrays(cells), place, source.found)
        for (at, place), cells in zip(places.items(), zip(*batches, strict=True), strict=True)
    }


def _from_frame(table: Any, model: Model, positions: Sequence[int]) -> dict[int, Column]:
    if not positions or (frame := open_frame(table)) is None:
        return {}
    try:
        places = locate_features(model.inputs, frame.names)
    except DataError:  # LightGBM's models take renamed columns by position
        places = list(range(len(frame.names)))
    return {at: frame.column(places[at], may_mix=True) for at in positions}
