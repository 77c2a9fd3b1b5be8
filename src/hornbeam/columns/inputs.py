"""Data that is not a table in memory: a file's path, or records as a web service passes them."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hornbeam.columns.column import library_of, unwrapped
from hornbeam.columns.frames import are_records, columns_of_records
from hornbeam.columns.schema import Schema
from hornbeam.columns.table import Table
from hornbeam.errors import MissingFileError


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


@contextlib.contextmanager
def reading(path: Any) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise MissingFileError(f"The data file {error.filename or path} does not exist.") from None


def open_labelled(
    path: Any,
    params: Mapping[str, Any],
    schema: Schema | None,
    label_given: bool,
    text: Iterable[Any] = (),
    usual_label: int = 0,
    words: bool = False,
    continued: Schema | None = None,
) -> Table:
    """A file as LightGBM's parameters describe it. `words` says that its label is text.

    `continued` has the inputs of the model that is to train on.
    """
    from hornbeam.columns.files import open_table, options_of  # loads PyArrow

    options = options_of(path)
    as_text = {name: "category" for name in text if isinstance(name, str)}
    options = dataclasses.replace(options, types={**options.types, **as_text}, model=continued)
    with reading(path):
        found = open_table(
            path, params, schema=schema, options=options,
            label_given=label_given, usual_label=usual_label, words=words,
        )  # fmt: skip
    # The same rows in memory bring no name for their label, and are to give the same model file.
    return dataclasses.replace(found, label_names=())


def open_inputs(data: Any, schema: Schema, params: Mapping[str, Any]) -> Any:
    """Rows to predict for, as `as_features` takes them. `params` say how to read a file."""
    if is_path(data):
        from hornbeam.columns.files import open_features, options_of  # loads PyArrow

        with reading(data):
            return open_features(data, schema, params, options_of(data))
    data = unwrapped(data)
    if library_of(data) == "pandas" and hasattr(type(data), "to_frame"):
        # A Series is a row, as from frame.iloc[0], unless it could be the model's only column.
        return data.to_frame().T if len(schema.features) > 1 or len(data) == 1 else data
    data = [data] if is_record(data) else data
    if are_records(data):
        return columns_of_records(data)
    return {name: [] for name in schema.names} if isinstance(data, list) and not data else data


def is_record(data: Any) -> bool:
    """Whether `data` maps names to single values, and not to columns."""
    is_mapping = isinstance(data, Mapping) and not library_of(data)  # as SciPy's DOK is
    return is_mapping and any(_is_cell(value) for value in data.values())


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")
