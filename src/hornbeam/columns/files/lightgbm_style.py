"""Opening a file as LightGBM's parameters describe it: `header`, `label_column` and the like."""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from hornbeam.columns.files.datasets import (
    FileTable,
    Roles,
    matches_by_position,
    read_columns,
    read_table,
)
from hornbeam.columns.files.delimited import DelimitedFile
from hornbeam.columns.files.libsvm import LibSvmFile
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.table import TableFile, folded, open_file
from hornbeam.columns.lightgbm_inputs import taking_codes, warn_if_codes_look_like_values
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import FeatureSource
from hornbeam.errors import DataError, DataTypeError

Pattern = str | os.PathLike[str]


def open_table(
    pattern: Pattern,
    params: Mapping[str, Any] | None = None,
    *,
    schema: Schema | None = None,
    options: ReadOptions | None = None,
    label_given: bool = False,
    usual_label: int = 0,
    words: bool = False,
    read: Callable[[TableFile, Roles, Schema | None, Any], FileTable] = read_table,
) -> FileTable:
    """A dataset whose label is column `usual_label` unless `label_column` says otherwise.

    `label_given` says that the caller has labels, so that a file with names need not hold any.
    `words` says that the labels are text, whatever they look like.
    """
    params = params or {}
    file = open_for_schema(pattern, params, options, schema)
    label = params.get("label_column")
    unlabelled = label_given and file.named and not label and not params.get("header")
    roles = roles_of(file, params, None if unlabelled else _numbered(file, label or usual_label))
    if label_given or words:
        roles = replace(roles, label_type="unread" if label_given else "category")
    table = read(file, roles, schema, params.get("categorical_feature") or None)
    if table.classes is not None and file.named and not (label or words):
        raise DataTypeError(
            f"The label column {table.label_name!r} of {file.pattern} holds text, such as "
            f"{table.classes[0]!r}. Name the label, be it this column or another, with "
            "label_column=name:COLUMN."
        )
    if schema and table.label is not None and not matches_by_position(file, schema):
        features = {feature.name for feature in schema.features if feature.kind != "empty"}
        if table.label_name in features:
            raise DataError(
                f"The label of {file.pattern} would be column {table.label_name!r}, which is a "
                "feature. Name the label with label_column=name:COLUMN."
            )
    return replace(table, label_index=roles.label)


def open_features(
    pattern: Pattern,
    schema: Schema,
    params: Mapping[str, Any] | None = None,
    options: ReadOptions | None = None,
) -> FeatureSource:
    """A file's rows as `schema`'s features. It may hold the label too, and with names anything."""
    params = params or {}
    file = open_for_schema(pattern, params, options, schema)
    roles, spare = Roles(), len(file.names) - len(schema.features)
    if (
        spare > 0
        and matches_by_position(file, schema)
        and not isinstance(file.files[0], LibSvmFile)
    ):
        label = params.get("label_column")
        named_unasked = file.named and not params.get("header")
        if not label and spare == 1 and (named_unasked or file.is_blank(len(file.names) - 1)):
            raise DataError(
                f"{file.pattern} has one column more than the model has features, and no names "
                "to match them by. Say which is the label, as in label_column=0, or remove it."
            )
        roles = Roles(_numbered(file, label or 0), label_type="unread")
    return read_as_trained(file, roles, schema).source


def read_as_trained(
    file: TableFile,
    roles: Roles,
    schema: Schema,
    read: Callable[[TableFile, Roles, Schema], FileTable] = read_columns,
) -> FileTable:
    """The file as `schema`'s features, by the rules of the library that trained the model."""
    if schema.lightgbm_input and isinstance(file.files[0], DelimitedFile | LibSvmFile):
        # LightGBM reads such a file, if it holds only numbers, and takes them as category codes.
        with contextlib.suppress(DataError):
            table = read(file, roles, taking_codes(schema))
            warn_if_codes_look_like_values(schema, file.pattern)
            return table
    return read(file, roles, schema)


def open_for_schema(
    pattern: Pattern, params: Mapping[str, Any], options: ReadOptions | None, schema: Schema | None
) -> TableFile:
    """The file as it is read for a model, whose names may tell whether it has a header."""
    options = options or ReadOptions()
    options = replace(options, threads=params.get("num_threads", options.threads))
    if options.header is None and params.get("header") is not None:
        options = replace(options, header=bool(params["header"]))
    if options.first_index is None and params.get("predict_disable_shape_check"):
        options = replace(options, first_index=0)
    options = replace(options, model=schema or options.model)
    # Names such as 2023 and 2024 look like data, except to someone who expects them.
    schema = options.model
    expects_names = options.header is None and schema is not None and schema.named
    file = open_file(pattern, replace(options, header=True) if expects_names else options)
    if schema and expects_names and isinstance(file.files[0], DelimitedFile):
        expected = {folded(feature.name) for feature in schema.features if feature.kind != "empty"}
        if not expected <= set(map(folded, file.names)):
            file = open_file(pattern, options)
    return file


def _numbered(file: TableFile, column: Any) -> int:
    """A column given by number, or as name:NAME."""
    if str(column).isdecimal() and int(column) < len(file.names):
        return int(column)
    return file.position(str(column).removeprefix("name:"))


def roles_of(file: TableFile, params: Mapping[str, Any], label: int | None) -> Roles:
    def find(column: Any) -> int:
        # LightGBM's numbers do not count the label's column.
        if label is not None and str(column).isdecimal() and int(column) >= label:
            column = int(column) + 1
        return _numbered(file, column)

    weight, group = (params.get(f"{role}_column", "") for role in ("weight", "group"))
    return Roles(
        label,
        None if weight == "" else find(weight),
        None if group == "" else find(group),
        frozenset(map(find, params.get("ignore_column", ()))),
        keep_places=True,
    )
