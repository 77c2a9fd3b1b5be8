"""A file's columns as features, converted one batch at a time on every pass."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.columns.column import Column
from hornbeam.columns.features import batch_of_columns, warn_of_lookalikes
from hornbeam.columns.files.libsvm import LibSvmFile
from hornbeam.columns.files.raw import RawBatch
from hornbeam.columns.files.table import Survey, TableFile
from hornbeam.columns.matching import (
    feature_values,
    infer_feature,
    place_loose_categories,
    with_levels,
)
from hornbeam.columns.schema import Feature, Schema, merge_schemas, sort_categories
from hornbeam.columns.source import Batch
from hornbeam.columns.unseen import UnseenValues
from hornbeam.runtime.pool import run_tasks


@dataclass(frozen=True)
class ColumnSource:
    """`places` has each feature's position in the file, or None for one that is not read."""

    schema: Schema
    file: TableFile
    places: Sequence[int | None]
    found: Survey

    @property
    def num_rows(self) -> int:
        return self.found.num_rows

    def batches(self) -> Iterator[Batch]:
        unseen = [UnseenValues(feature) for feature in self.schema.features]
        for batch in self.file.raw_batches([p for p in self.places if p is not None]):
            yield self._convert(batch, unseen)
        if not self.file.unseen_reported:
            self.file.unseen_reported = True
            for tally in unseen:
                tally.warn()

    def _convert(self, batch: RawBatch, unseen: list[UnseenValues]) -> Batch:
        cells = dict(zip((p for p in self.places if p is not None), batch.columns, strict=True))
        threads = self.file.threads if batch.num_rows > 1000 else 1

        def read(index: int) -> Column:
            if (place := self.places[index]) is None:
                return Column("empty", np.broadcast_to(np.nan, batch.num_rows))
            return self.file.column(cells[place], place, self.found)

        columns = run_tasks(read, len(self.places), threads)
        features = place_loose_categories(self.schema, columns)
        if self.file.has_escapes:
            columns = list(map(_as_first_read, features, columns))
        values = list(map(feature_values, features, columns, unseen))
        return batch_of_columns(values, batch.num_rows)


def _as_first_read(feature: Feature, column: Column) -> Column:
    """Models of format version 1 know the values of an escaped file without their backslashes."""
    if column.levels is None or not feature.categories:
        return column
    levels = list(column.levels)
    for index, level in enumerate(levels):
        if isinstance(level, str) and "\\" in level and feature.code_of(level) < 0:
            forms = (re.sub(r"\\(.)", r"\1", level), level.replace("\\", ""))
            levels[index] = next((form for form in forms if feature.code_of(form) >= 0), level)
    return replace(column, levels=levels)


@dataclass(frozen=True)
class SparseSource:
    schema: Schema
    num_rows: int
    parts: Sequence[LibSvmFile]

    def batches(self) -> Iterator[Batch]:
        for part in self.parts:
            for rows in part.sparse_rows(len(self.schema.features)):
                yield Batch(len(rows.lines), (rows.matrix,))


def infer_features(
    file: TableFile, positions: Sequence[int], found: Survey, wanted: Mapping[int, str]
) -> dict[int, Feature]:
    """The feature that each of the surveyed columns makes."""
    features, coded = {}, []
    for position in positions:
        name = file.names[position]
        if position in found.levels:
            feature = Feature(name, "category", sort_categories(found.levels[position]))
            features[position] = feature.merging_lookalikes()
        elif position in found.verdicts:
            verdict = found.verdicts[position]
            features[position] = Feature(
                name, verdict.kind, unit=verdict.unit, first_year=verdict.first_year
            )
        else:
            column = file.empty_column(position, found)
            if column.levels is None and wanted.get(position) != "category":
                features[position] = Feature(name, column.kind, zone=column.zone)
            else:
                features[position] = Feature(name, "empty")
                coded.append(position)
    for batch in file.raw_batches(coded) if coded else ():
        for position, cells in zip(coded, batch.columns, strict=True):
            column = with_levels(file.column(cells, position, found))
            seen = infer_feature(file.names[position], column, position in wanted or None)
            both = [Schema((features[position],)), Schema((seen,))]
            if seen.kind == "ordinal" and features[position].categories not in (
                None,
                seen.categories,
            ):
                # Parts of the file disagree about the order, so the column has none.
                wanted = {**wanted, position: "category"}
                both = [Schema((replace(s.features[0], kind="category"),)) for s in both]
            features[position] = merge_schemas(both).features[0]
    for position in coded:
        if position not in wanted:
            warn_of_lookalikes(features[position])
    return features
