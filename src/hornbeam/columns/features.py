"""Any table in memory as a `FeatureSource`."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.columns.column import Array, Column, as_column, library_of, native_numbers
from hornbeam.columns.declarations import categorical_positions, declare, is_automatic
from hornbeam.columns.frames import (
    Frame,
    are_records,
    columns_of_records,
    frame_of_array,
    open_frame,
)
from hornbeam.columns.lightgbm_inputs import as_lightgbm_reads
from hornbeam.columns.matching import (
    check_width,
    feature_values,
    infer_feature,
    is_parsed_from_text,
    locate_features,
    place_loose_categories,
    with_text_parsed,
)
from hornbeam.columns.matrices import as_matrix
from hornbeam.columns.schema import Feature, Schema, first_repeated
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.columns.sparse_columns import SparseColumn, SparseFrameSource
from hornbeam.errors import DataError
from hornbeam.runtime import log
from hornbeam.runtime.pool import run_tasks

# Below this many cells, one copy costs less than handling each column as a part of its own. So it
# does with short columns, until the copy outgrows the cache.
_SMALL_TABLE, _SHORT_COLUMN, _CACHED_TABLE = 1 << 15, 1 << 11, 1 << 18


@dataclass(frozen=True)
class MemorySource:
    schema: Schema
    num_rows: int
    held: tuple[Batch, ...]

    def batches(self) -> Iterator[Batch]:
        return iter(self.held)


@dataclass(frozen=True)
class _MappedSource:
    schema: Schema
    inner: FeatureSource
    convert: Callable[[Batch], Batch] = lambda batch: batch

    @property
    def num_rows(self) -> int:
        return self.inner.num_rows

    def batches(self) -> Iterator[Batch]:
        return map(self.convert, self.inner.batches())


def as_features(
    data: Any,
    *,
    schema: Schema | None = None,
    feature_name: Any = "auto",
    categorical_feature: Any = "auto",
    threads: int = 1,
    free_text: Container[Any] = (),
) -> FeatureSource:
    """View `data` as features, copying as little as possible.

    Without `schema` one is inferred, with the help of `feature_name` and `categorical_feature`.
    With one, those two are not used: columns are matched to it by name and categories by value.
    `free_text` has the names or positions of columns that need no advice about their categories.
    """
    if are_records(data):
        data = columns_of_records(data)
    if schema is not None and schema.lightgbm_input:
        data, plain = as_lightgbm_reads(data, schema)
        source = as_features(data, schema=plain, threads=threads)
        if isinstance(source, MemorySource):
            return replace(source, schema=schema)
        return _MappedSource(schema, source)
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "iuf":
        return _from_matrix(native_numbers(data), schema, feature_name, categorical_feature)
    if not library_of(data) and hasattr(data, "batches") and hasattr(data, "schema"):
        if schema is None:
            return _MappedSource(declare(data.schema, feature_name, categorical_feature), data)
        return _conform(data, schema)
    frame = open_frame(data)
    if frame is None:
        if isinstance(data, list) and data and getattr(data[0], "ndim", 0) == 2:
            return _from_blocks(data, schema, feature_name, categorical_feature)
        matrix = as_matrix(data)
        if matrix.dtype.kind in "biuf":
            return _from_matrix(matrix, schema, feature_name, categorical_feature)
        frame = frame_of_array(matrix)
    if schema is None:
        return _from_new_frame(frame, feature_name, categorical_feature, threads, free_text)
    return _from_frame(frame, schema, threads)


def _from_matrix(
    matrix: Any, schema: Schema | None, feature_name: Any, categorical_feature: Any
) -> MemorySource:
    num_rows, width = matrix.shape
    batch = Batch(num_rows, (matrix,))
    if schema is None:
        _check_has_columns(width)
        schema = declare(Schema.numbered(width), feature_name, categorical_feature)
    else:
        check_width(schema, width)
        if not schema.takes_numbers:
            batch = _recode(batch, Schema.numbered(width), schema, range(width))
    return MemorySource(schema, num_rows, (batch,))


def _from_blocks(
    blocks: list[Any], schema: Schema | None, feature_name: Any, categorical_feature: Any
) -> MemorySource:
    """A list of matrices, one below the other."""
    batches: list[Batch] = []
    for number, block in enumerate(blocks):
        matrix = as_matrix(block)
        if matrix.dtype.kind not in "biuf" or matrix.shape[1] != blocks[0].shape[1]:
            raise DataError(
                f"Every array in the list must hold numbers in {blocks[0].shape[1]} columns, but "
                f"array {number} has {matrix.shape[1]} of type {matrix.dtype}."
            )
        source = _from_matrix(matrix, schema, feature_name, categorical_feature)
        batches += source.held
        schema = source.schema
    return MemorySource(source.schema, sum(batch.num_rows for batch in batches), tuple(batches))


def _check_has_columns(width: int) -> None:
    if width == 0:
        raise DataError("The data has no columns. Pass at least one feature.")


def _from_new_frame(
    frame: Frame,
    feature_name: Any,
    categorical_feature: Any,
    threads: int,
    free_text: Container[Any],
) -> FeatureSource:
    _check_has_columns(len(frame.names))
    if is_automatic(feature_name) and (twice := first_repeated(frame.names)) is not None:
        raise DataError(f"The table has several columns named {twice!r}. Give each its own name.")
    outline = declare(Schema(tuple(map(Feature, frame.names)), frame.named), feature_name, None)
    if frame.matrix is not None:
        return _from_matrix(
            native_numbers(frame.matrix), declare(outline, None, categorical_feature), None, None
        )
    chosen = categorical_positions(categorical_feature, outline)

    def read(position: int) -> tuple[Feature, Array | SparseColumn, str]:
        named, sparse = outline.features[position], frame.sparse.get(position)
        column = Column(sparse.kind, sparse.values) if sparse else frame.column(position)
        feature = infer_feature(named.name, column, None if chosen is None else position in chosen)
        return (
            replace(feature, alias=named.alias),
            sparse or feature_values(feature, column),
            column.kind,
        )

    features, values, kinds = zip(
        *_each_column(read, len(frame.names), frame, threads), strict=True
    )
    for position, feature in enumerate(features):
        is_text = any(key in free_text for key in (position, feature.name, feature.alias))
        if position not in (chosen or ()) and not is_text:
            advise(feature, kinds[position])
    return _source_of_columns(replace(outline, features=features), frame.num_rows, values)


def _source_of_columns(schema: Schema, num_rows: int, columns: Sequence[Any]) -> FeatureSource:
    if any(isinstance(column, SparseColumn) for column in columns):
        return SparseFrameSource(schema, num_rows, columns)
    return MemorySource(schema, num_rows, (batch_of_columns(columns, num_rows),))


def _each_column(task: Callable[[int], Any], count: int, frame: Frame, threads: int) -> list[Any]:
    return run_tasks(task, count, threads if frame.num_rows > _SMALL_TABLE else 1)


def warn_of_lookalikes(feature: Feature) -> None:
    if pair := feature.lookalikes():
        log.warning(
            f"Column {feature.name!r} has the categories {pair[0][:40]!a} and {pair[1][:40]!a}, "
            "which look the same but are kept apart. Clean the text if they are one value."
        )


def advise(feature: Feature, kind: str) -> None:
    """Warn of categories, made from a column of this kind, that are probably not meant."""
    if feature.categories and isinstance(feature.categories[0], str) and kind != "ordinal":
        from hornbeam.columns.text_values import warn_of_values_as_text  # loads PyArrow

        warn_of_values_as_text(feature, is_plain_text=kind == "text")
    warn_of_lookalikes(feature)


def _from_frame(frame: Frame, schema: Schema, threads: int) -> FeatureSource:
    if frame.named:
        positions = locate_features(schema, frame.names)
    else:
        check_width(schema, len(frame.names))
        positions = list(range(len(frame.names)))
    if frame.matrix is not None and positions == list(range(len(frame.names))):
        return _from_matrix(native_numbers(frame.matrix), schema, None, None)
    pairs = enumerate(zip(schema.features, positions, strict=True)) if frame.sparse else ()
    sparse = {i: frame.sparse[at] for i, (f, at) in pairs if at in frame.sparse and f.takes_numbers}

    def read(index: int) -> Column:
        if index in sparse:
            return Column(sparse[index].kind, sparse[index].values)
        return frame.column(positions[index], is_parsed_from_text(schema.features[index]))

    columns = _each_column(read, len(positions), frame, threads)
    features = place_loose_categories(schema, columns)
    columns = with_text_parsed(features, columns)
    values = _each_column(
        lambda i: sparse.get(i) or feature_values(features[i], columns[i]),
        len(columns),
        frame,
        threads,
    )
    return _source_of_columns(schema, frame.num_rows, values)


def batch_of_columns(columns: Sequence[Array], num_rows: int) -> Batch:
    most_cells = _CACHED_TABLE if num_rows <= _SHORT_COLUMN else _SMALL_TABLE
    if num_rows * len(columns) > most_cells or any(c.dtype.hasobject for c in columns):
        return Batch(num_rows, tuple(column[:, np.newaxis] for column in columns))
    matrix = np.empty((num_rows, len(columns)))
    for position, column in enumerate(columns):
        matrix[:, position] = column
    return Batch(num_rows, (matrix,))


def _conform(source: FeatureSource, schema: Schema) -> FeatureSource:
    own = source.schema
    if own is schema or own == schema:
        return source
    if own.named:
        positions = locate_features(schema, own.names)
    else:
        check_width(schema, len(own.features))
        positions = list(range(len(own.features)))
    return _MappedSource(schema, source, lambda batch: _recode(batch, own, schema, positions))


def _recode(batch: Batch, own: Schema, schema: Schema, positions: Sequence[int]) -> Batch:
    """A batch of `own` features as one of `schema`'s. Runs of unchanged columns stay one part."""
    places = [(part, index) for part in batch.parts for index in range(part.shape[1])]
    pieces: list[tuple[Any, int, int]] = []
    for feature, position in zip(schema.features, positions, strict=True):
        had, (part, index) = own.features[position], places[position]
        if not (had.takes_numbers and feature.takes_numbers):
            values = feature_values(feature, _column_of(had, part[:, index : index + 1]))
            pieces.append((values[:, np.newaxis], 0, 1))
        elif pieces and pieces[-1][0] is part and pieces[-1][2] == index:
            pieces[-1] = part, pieces[-1][1], index + 1
        else:
            pieces.append((part, index, index + 1))
    parts = (part if b - a == part.shape[1] else part[:, a:b] for part, a, b in pieces)
    return Batch(batch.num_rows, tuple(parts))


def _column_of(feature: Feature, part: Any) -> Column:
    if not isinstance(part, np.ndarray):
        part = part.get() if library_of(part) == "cupy" else part.toarray()
    values = part[:, 0]
    if feature.kind == "text":
        return as_column(values, f"Column {feature.name!r}")
    if feature.categories is None:
        return Column("number" if feature.takes_numbers else feature.kind, values)
    codes = np.where(values >= 0, values, -1).astype(np.int32)
    return Column(feature.kind, codes, feature.categories)
