"""`Table`: rows to learn from, as every front end hands them to training."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from hornbeam.columns.column import Array, Column, as_column, library_of, plain_values, unwrapped
from hornbeam.columns.frames import open_frame
from hornbeam.columns.matching import feature_values, infer_feature
from hornbeam.columns.matrices import as_host_array
from hornbeam.columns.schema import Category, first_repeated
from hornbeam.columns.vectors import as_vector
from hornbeam.errors import DataError

FIELDS = ("label", "weight", "group", "position", "init_score", "row_id")


@dataclass(frozen=True)
class Table:
    """Nothing is checked yet: `source` is whatever `as_features` takes, and a field any column.

    `group` holds the queries' sizes. With `classes`, `label` holds positions in it.
    """

    source: Any
    _: KW_ONLY
    label: Any = None
    weight: Any = None
    group: Any = None
    position: Any = None
    init_score: Any = None
    row_id: Any = None
    classes: tuple[Category, ...] | None = None
    label_names: tuple[str, ...] = ()
    label_index: int | None = None  # the label's column, if the rows came from a file
    # What the user said of the columns.
    feature_name: Any = "auto"
    categorical_feature: Any = "auto"
    text_feature: Any = None

    @property
    def fields(self) -> dict[str, Any]:
        """Those that are given."""
        return {name: values for name in FIELDS if (values := getattr(self, name)) is not None}


def label_column(label: Any) -> Column | None:
    """The label, if it is a single column."""
    label = unwrapped(label)
    if not isinstance(label, dict) and (frame := open_frame(label)) is not None:
        return frame.column(0) if len(frame.names) == 1 else None
    if not library_of(label) and isinstance(label, list | tuple):
        is_flat = all(cell is None or np.isscalar(cell) for cell in label[:1])
        return as_column(label, "label") if is_flat else None
    if library_of(label) in ("", "cupy", "scipy"):
        return None
    if isinstance(label, np.ndarray):
        is_column = label.ndim > 0 and label.shape[1:] in ((), (1,))
        return as_column(np.asarray(label).reshape(len(label)), "label") if is_column else None
    return as_column(label, "label")


def label_matrix(label: Any) -> tuple[Array, tuple[str, ...]] | None:
    """A label of several columns as (rows, columns) with NaN for null, and any names of theirs."""
    if (frame := open_frame(label)) is not None:
        if len(frame.names) < 2:
            return None
        names = tuple(frame.names) if frame.named else ()
        if (twice := first_repeated(list(names))) is not None:
            raise DataError(f"The label has two columns named {twice!r}.")
        columns = [(repr(name), frame.native(at)) for at, name in enumerate(frame.names)]
    else:
        if isinstance(label, list | tuple) and not all(map(np.isscalar, label[:1])):
            label = as_host_array(label, "label")
        shape: tuple[int, ...] = getattr(label, "shape", ())
        if len(shape) != 2 or shape[1] < 2:
            return None
        if hasattr(label, "toarray") or library_of(label) == "cupy":
            label = label.toarray() if hasattr(label, "toarray") else label.get()
        array, names = label if np.ma.isMaskedArray(label) else np.asarray(label), ()
        if type(array) is np.ndarray and array.dtype.kind in "biuf":
            return np.array(array, np.float64, order="C"), names
        columns = [(str(at), values) for at, values in enumerate(array.T)]
    vectors = [as_vector(values, f"Column {name} of the label") for name, values in columns]
    return np.stack(vectors, axis=1, dtype=np.float64), names


def holds_words(column: Column | None) -> bool:
    return column is not None and column.levels is not None and bool(column.text_rows().any())


def plain_classes(values: Iterable[Any]) -> tuple[Category, ...]:
    """Classes as a model file holds them, the same from every library: 1.0 is 1."""
    plain = plain_values(list(values))
    return tuple(int(v) if isinstance(v, float) and v.is_integer() else v for v in plain)


def as_classes(column: Column) -> tuple[Array, tuple[Category, ...]]:
    """Each row's position among the column's distinct values, and those values in order."""
    if not (present := column.present()).all():
        raise DataError(
            f"The label of row {present.argmin()} is missing. Give it a class, or drop the row."
        )
    if column.levels is None:
        distinct, codes = np.unique(column.values, return_inverse=True)
        values = distinct.astype(bool) if column.kind == "boolean" else distinct
        return codes.astype(np.float64), plain_classes(values.tolist())
    feature = infer_feature("label", column, declared=True)
    return feature_values(feature, column).astype(np.float64), feature.categories or ()
