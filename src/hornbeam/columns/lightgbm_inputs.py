"""Reading a table for a model that LightGBM trained, as LightGBM itself reads it.

LightGBM knows category values only in a pandas frame's category columns. Anywhere else a number is
already a code. What LightGBM refuses, such as strings and records, is read as for any model.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.columns.column import library_of
from hornbeam.columns.frames import Frame, open_frame
from hornbeam.columns.matching import listed, underscored
from hornbeam.columns.schema import Schema
from hornbeam.runtime import log


def taking_codes(schema: Schema) -> Schema:
    """The same features, but with numbers that are their own category codes."""
    features = schema.features
    if not schema.takes_numbers:
        features = tuple(replace(feature, categories=None) for feature in features)
    return Schema(features, schema.named)


def warn_if_codes_look_like_values(schema: Schema, file: object) -> None:
    """For a file of numbers, which is as likely to be the training frame written out."""
    names = [
        feature.name
        for feature in schema.features
        if any(not isinstance(value, str) and value != at for value, at in feature.codes.items())
    ]
    if names:
        log.warning(
            f"LightGBM trained the model, so {listed(names)} in {file} is read as LightGBM reads "
            "it: as category codes 0, 1, 2... If it holds the values, pass a frame or Parquet."
        )


def as_lightgbm_reads(data: Any, schema: Schema) -> tuple[Any, Schema]:
    """A table and a schema for which Hornbeam's own rules give LightGBM's numbers."""
    by_value = replace(schema, lightgbm_input=None)
    if isinstance(data, Mapping):
        return data, by_value
    if not library_of(data) and hasattr(data, "batches") and hasattr(data, "schema"):
        return data, taking_codes(schema) if data.schema.takes_numbers else by_value
    frame = open_frame(data)
    if frame is None:
        data = rounded_as_in_lightgbm(data)
        holds_text = isinstance(data, np.ndarray) and data.dtype.kind not in "biuf"
        return data, by_value if holds_text else taking_codes(schema)
    frame = _by_position_if_renamed(frame, schema)
    if library_of(data) == "pandas":
        return _with_own_codes(frame) if schema.lightgbm_input == "array" else frame, by_value
    has_values = not schema.takes_numbers or schema.loose_categories
    if has_values and all(frame.column(at).levels is None for at in range(len(frame.names))):
        return frame, taking_codes(schema)
    return frame, by_value


def rounded_as_in_lightgbm(data: Any) -> Any:
    """LightGBM reads an array as float32, unless it is of float64."""
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(data, list | tuple) and np.ndim(data[:1]) == 2:
            array = np.array(data)
            data = np.array(data, object) if array.dtype.kind in "US" else array
        is_plain = type(data) is np.ndarray and data.dtype.kind in "iuO"
        if is_plain and data.itemsize > 2 and not _holds_strings(data):
            return data.astype(np.float32)
    return data


def _holds_strings(array: Any) -> bool:
    return bool(array.dtype.hasobject) and any(isinstance(cell, str) for cell in array.flat)


def _by_position_if_renamed(frame: Frame, schema: Schema) -> Frame:
    """LightGBM ignores names. Hornbeam does too, unless they show that the order has changed."""
    wanted = [underscored(name) for name in schema.names]
    found = [underscored(name) for name in frame.names]
    if not (schema.named and frame.named) or len(found) != len(wanted) or found == wanted:
        return frame
    others = [name for name, own in zip(found, wanted, strict=True) if name != own]
    if not set(others).isdisjoint(wanted) or found == [str(at) for at in range(len(found))]:
        return frame
    log.warning(
        f"The model has no column named {listed(others)}. LightGBM trained it, so the columns are "
        "taken by position, as LightGBM takes them."
    )
    return replace(frame, named=False)


def _with_own_codes(frame: Frame) -> Frame:
    """For a model trained on an array, a category column stands for its pandas codes."""

    def native(position: int) -> Any:
        series = frame.native(position)
        if series.dtype.name != "category":
            return series
        if series.cat.categories.tolist() != list(range(len(series.cat.categories))):
            log.warning(
                f"LightGBM trained the model on an array, so column {frame.names[position]!r} is "
                "read as LightGBM reads it: by its category codes 0, 1, 2..., not by its values."
            )
        codes = series.array.codes
        return np.where(codes < 0, np.nan, codes)

    return replace(frame, native=native)
