"""What `fit` is asked to learn from, and the part that each column plays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.columns.column import Column, as_column
from hornbeam.columns.declarations import categorical_positions
from hornbeam.columns.features import advise, as_features
from hornbeam.columns.matching import feature_values, infer_feature
from hornbeam.columns.schema import Feature
from hornbeam.columns.table import Table, as_classes
from hornbeam.comm import Communicator
from hornbeam.errors import DataError, DataTypeError, ParameterError
from hornbeam.features.stage import read_column
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.task import Labels
from hornbeam.training.fitting.arguments import column_position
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
    valid_groups: Any = None  # for ranking, if `groups` does not name a column of `valid` too


def check_request(request: Request, is_ranking: bool) -> None:
    if request.valid_groups is not None and not is_ranking:
        raise ParameterError("valid has a third part, which is for the queries of a ranking only.")
    if request.time is True:
        raise ParameterError("time must name a column, hold a value for each row, or be False.")
    if request.valid is not None and request.time is not None and request.time is not False:
        raise ParameterError("valid and time each choose the rows to measure on. Give only one.")
    if request.table.init_score is not None:
        raise ParameterError("fit starts anew, and takes no initial scores. For those, use train.")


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
    groups = None if request.groups is None else _group_numbers(request.groups, source, comm)
    time = _times(request.time, source)
    if (name := _name(request.groups)) is not None:
        # New rows belong to new groups, so a group's name tells nothing about them.
        kept = tuple(feature for feature in features if feature.name != name)
        if not kept:
            raise DataError(f"The table has no column to learn from, besides the groups' {name!r}.")
        if not schema.named:  # columns go by position, so it keeps its place
            kept = tuple(Feature(name, "empty") if f.name == name else f for f in features)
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
        position = column_position(source.schema.names, argument, what)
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


def _group_numbers(groups: Any, source: Any, comm: Communicator) -> Array:
    """Each row's group, as its position among those of all ranks."""
    column = _column(groups, source, "groups")
    if not (present := column.present()).all():
        raise DataError(f"Row {present.argmin()} has no group. Give it one, or drop the row.")
    places, own = as_classes(column)
    return Labels(shared_classes(own, comm) or ()).encode(places, own).astype(np.int64)


def _times(time: Any, source: Any) -> Any:
    if time is None or time is False:
        return time
    column = _column(time, source, "time")
    if column.levels is None or not len(column.values):
        return column.values.astype(np.float64)
    if (dates := _as_dates(infer_feature("time", column, declared=True))) is None:
        raise DataTypeError("time must hold dates or numbers, but holds text or categories.")
    return feature_values(dates, column).astype(np.float64)


def with_queries(request: Request, named: Any, objective: str, comm: Communicator) -> Request:
    """For ranking, the groups become the tables' queries. `named` is `groups` as it was given."""
    table, valid = request.table, request.valid
    if table.group is None:
        if request.groups is None:
            raise DataError(f"Objective {objective} needs groups=, which names each row's query.")
        table = replace(table, group=_query_sizes(request.groups, comm))
    if valid is not None and valid.group is None:
        groups = _name(named) if request.valid_groups is None else request.valid_groups
        if groups is None:
            raise DataError("For ranking, valid needs its queries too: pass (X, y, groups).")
        source = as_features(valid.source, free_text=_Everything())
        source = as_features(source, schema=shared_schema(source.schema, source, comm))
        valid = replace(valid, group=_query_sizes(_group_numbers(groups, source, comm), comm))
    return replace(request, table=table, valid=valid, groups=None)


def _query_sizes(groups: Array, comm: Communicator) -> Array:
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    every = np.concatenate(comm.allgather(groups[starts]))
    if len(np.unique(every)) < len(every):
        raise DataError("For ranking, the rows of each group must be together. Sort them by group.")
    return np.diff(starts, append=len(groups))
