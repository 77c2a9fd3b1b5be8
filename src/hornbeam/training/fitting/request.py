"""The arguments of `fit`, sorted into tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.columns.column import Column, as_column
from hornbeam.columns.features import advise, as_features, categorical_positions
from hornbeam.columns.frames import Frame, open_frame
from hornbeam.columns.inputs import is_path, reading
from hornbeam.columns.matching import listed, suggestion
from hornbeam.columns.schema import Feature
from hornbeam.columns.table import Table, as_classes, label_column
from hornbeam.comm import Communicator
from hornbeam.errors import DataError, DataTypeError, ParameterError
from hornbeam.features.stage import read_column
from hornbeam.params import PARAMETERS, hints, main_name, parse_values
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.task import Labels
from hornbeam.training.labels import shared_classes
from hornbeam.training.recipes.text import looks_like_text, text_choices, text_positions
from hornbeam.training.schemas import shared_schema


@dataclass(frozen=True)
class Request:
    """One rank's rows. `groups` and `time` are the names of columns of the table, or values."""

    table: Table
    valid: Table | None = None
    groups: Any = None
    time: Any = None  # False for "do not look for time order"
    is_boolean: bool = False  # whether the label's 0 and 1 stand for False and True


def open_rows(data: Any, label: Any, weight: Any, comm: Communicator) -> tuple[Table, bool]:
    """The table without the columns that `label` and `weight` name; and if its label is boolean."""
    if label is None:
        raise ParameterError("fit needs a label: the name of a column, or a value for each row.")
    if is_path(data):
        return _open_file(data, label, weight, comm)
    frame = open_frame(data)
    names, rest = _label_names(label, frame), data
    if names or isinstance(weight, str):
        if frame is None:
            raise ParameterError(
                f"The data has no column names, so {(*names, weight)[0]!r} is none."
            )
        if names:
            columns = _chosen(frame, [_position(frame.names, name, "label") for name in names])
            label = columns if len(names) > 1 else columns.native(0)
        left_out = {*names, weight} if isinstance(weight, str) else {*names}
        if isinstance(weight, str):
            weight = frame.native(_position(frame.names, weight, "weight"))
        rest = _chosen(frame, [at for at, name in enumerate(frame.names) if name not in left_out])
    elif isinstance(name := getattr(label, "name", None), str) and name:
        names = (name,)
    column = label_column(label)
    table = Table(rest, label=label, weight=weight, label_names=names)
    if column is not None and column.kind == "category":
        numbers, classes = as_classes(column)
        table = replace(table, label=numbers, classes=classes)
    return table, column is not None and column.kind == "boolean"


def _label_names(label: Any, frame: Frame | None) -> tuple[str, ...]:
    """A list of words is the rows' classes, unless it names columns and is not as long as those."""
    if isinstance(label, str):
        return (label,)
    if frame is None or not isinstance(label, list | tuple) or not label:
        return ()
    are_words = all(isinstance(name, str) for name in label)
    are_names = are_words and (len(label) != frame.num_rows or set(label) <= set(frame.names))
    return tuple(label) if are_names and len(label) <= len(frame.names) else ()


def _position(names: Sequence[str], name: str, argument: str) -> int:
    if name not in names:
        raise ParameterError(
            f"{argument} names {name!r}, but the columns are {listed(names)}."
            f"{suggestion(name, names)}"
        )
    return names.index(name)


def _chosen(frame: Frame, positions: list[int]) -> Frame:
    names = [frame.names[position] for position in positions]
    return Frame(names, frame.num_rows, lambda at: frame.native(positions[at]), frame.named)


def _open_file(path: Any, label: Any, weight: Any, comm: Communicator) -> tuple[Table, bool]:
    from hornbeam.columns.files import open_file, options_of  # loads PyArrow
    from hornbeam.columns.files.datasets import Roles
    from hornbeam.training.shares import read_share

    names = [label] if isinstance(label, str | int) else label
    if not isinstance(names, list | tuple) or not isinstance(weight, str | None):
        raise ParameterError("With a file, label and weight are the names of its columns.")
    by_name = isinstance(names[0], str) or None
    with reading(path):
        file = open_file(path, replace(options_of(path), header=options_of(path).header or by_name))
        first, *others = (file.position(str(name)) for name in names)
        roles = Roles(first, None if weight is None else file.position(weight))
        roles = replace(roles, more_labels=tuple(others))
        table = read_share(file, roles, None, None, comm)
    table = replace(table, label_index=None if file.named else first)
    return table, table.label_kind == "boolean"


def settle_columns(request: Request, comm: Communicator, threads: int) -> tuple[Request, list[str]]:
    """Read the features, with dates and free text found. Also says what was found. Collective."""
    table = request.table
    is_read = hasattr(table.source, "batches")
    source = as_features(
        table.source,
        feature_name=table.feature_name,
        categorical_feature=table.categorical_feature,
        threads=threads,
        free_text=_Everything(),
    )
    schema, remarks = shared_schema(source.schema, source, comm), []
    rows = sum(comm.allgather_json(source.num_rows))
    named = text_positions(table.text_feature, schema)
    declared = {*named, *(categorical_positions(table.categorical_feature, schema) or ())}
    text, features = dict(text_choices(table.text_feature)), list(schema.features)
    for position, feature in enumerate(features):
        if position in declared or feature.name == _name(request.groups) or not feature.categories:
            continue
        if table.text_feature is None and looks_like_text(feature, rows):
            text[feature.name] = None
            remarks.append(f"Column {feature.name!r} is read as free text.")
        elif not is_read and (dates := _as_dates(feature)):
            features[position] = dates
            remarks.append(f"Column {feature.name!r} is read as dates.")
        elif not is_read and comm.rank == 0:
            advise(feature, "text")
    source = as_features(source, schema=schema)
    if tuple(features) != schema.features:
        source = as_features(table.source, schema=replace(schema, features=tuple(features)))
    groups, time = _group_numbers(request.groups, source, comm), _times(request.time, source)
    if (name := _name(request.groups)) is not None:
        # New rows belong to new groups, so a group's name tells nothing about them.
        kept = tuple(feature for feature in features if feature.name != name)
        if not kept:
            raise DataError(f"The table has no column to learn from, besides the groups' {name!r}.")
        source = as_features(source, schema=replace(schema, features=kept))
    categorical = [features[at].name for at in declared - {*named} if features[at].name != name]
    table = replace(
        table,
        source=source,
        feature_name="auto",
        categorical_feature=categorical,
        text_feature=text,
    )
    return replace(request, table=table, groups=groups, time=time), remarks


class _Everything:
    def __contains__(self, item: object) -> bool:
        return True


def _name(argument: Any) -> str | None:
    return argument if isinstance(argument, str) else None


def _as_dates(feature: Feature) -> Feature | None:
    if not isinstance((feature.categories or (0,))[0], str):
        return None
    from hornbeam.columns.text_values import as_dates  # loads PyArrow

    return as_dates(feature)


def _column(argument: Any, source: Any, what: str) -> Column:
    if isinstance(argument, str):
        position = _position(source.schema.names, argument, what)
        feature, values = source.schema.features[position], read_column(source, position)
        if feature.is_categorical and feature.categories is not None:
            return Column(
                "category", np.nan_to_num(values, nan=-1).astype(np.int64), feature.categories
            )
        return Column("number", values)
    column = as_column(argument, what)
    if len(column.values) != source.num_rows:
        raise DataError(
            f"{what} has {len(column.values):,} values but the data has {source.num_rows:,} rows."
        )
    return column


def _group_numbers(groups: Any, source: Any, comm: Communicator) -> Array | None:
    """Each row's group, as its position among those of all ranks."""
    if groups is None:
        return None
    column = _column(groups, source, "groups")
    if not (present := column.present()).all():
        raise DataError(f"Row {present.argmin()} has no group. Give it one, or drop the row.")
    places, own = as_classes(column)
    return Labels(shared_classes(own, comm) or ()).encode(places, own).astype(np.int64)


def _times(time: Any, source: Any) -> Any:
    if time is None or time is False:
        return time
    column = _column(time, source, "time")
    if column.levels is not None:
        raise DataTypeError("time must hold dates or numbers, but holds text or categories.")
    return column.values.astype(np.float64)


def query_sizes(groups: Array, comm: Communicator) -> Array:
    """For ranking, the groups are the queries, and each one's rows must be together."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    every = np.concatenate(comm.allgather(groups[starts]))
    if len(np.unique(every)) < len(every):
        raise DataError("For ranking, the rows of each group must be together. Sort them by group.")
    return np.diff(starts, append=len(groups))


def checked_keywords(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters under their main names. A misspelt `weight=` must not pass with a warning."""
    for name in params:
        if main_name(name) is None:
            known = [*PARAMETERS, "weight", "groups", "time", "valid", "effort", "text_feature"]
            hint = hints.suggestion(name, dict(zip(known, known, strict=True)))
            raise ParameterError(f"fit has no argument {name!r}.{hint}")
    if callable(params.get("objective")):
        raise ParameterError(
            "fit takes an objective's name. For a function of your own, use train."
        )
    return parse_values(params)
