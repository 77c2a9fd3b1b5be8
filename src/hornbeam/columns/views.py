"""Views of some of a source's rows or columns."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from hornbeam.columns.column import Array
from hornbeam.columns.features import MemorySource
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import Batch, FeatureSource


@dataclass(frozen=True)
class ChosenRows:
    """The rows of `whole` at `indices`, which are in ascending order."""

    whole: FeatureSource
    indices: Array

    @property
    def schema(self) -> Schema:
        return self.whole.schema

    @property
    def num_rows(self) -> int:
        return len(self.indices)

    def batches(self) -> Iterator[Batch]:
        start = 0
        for batch in self.whole.batches():
            first, last = np.searchsorted(self.indices, [start, start + batch.num_rows])
            rows = self.indices[first:last] - start
            start += batch.num_rows
            if len(rows):
                yield Batch(len(rows), tuple(part[rows] for part in batch.parts))


@dataclass(frozen=True)
class FirstColumns:
    """As many of the columns of `whole` as `schema` has."""

    whole: FeatureSource
    schema: Schema

    @property
    def num_rows(self) -> int:
        return self.whole.num_rows

    def batches(self) -> Iterator[Batch]:
        for batch in self.whole.batches():
            parts, room = [], len(self.schema.features)
            for part in batch.parts:
                if room > 0:
                    parts.append(part if part.shape[1] <= room else part[:, :room])
                room -= part.shape[1]
            yield Batch(batch.num_rows, tuple(parts))


@dataclass(frozen=True)
class Beside:
    """The columns of `left`, and then those of a matrix with the same rows."""

    left: FeatureSource
    matrix: Array
    schema: Schema

    @property
    def num_rows(self) -> int:
        return self.left.num_rows

    def batches(self) -> Iterator[Batch]:
        start = 0
        for batch in self.left.batches():
            yield Batch(batch.num_rows, (*batch.parts, self.matrix[start : start + batch.num_rows]))
            start += batch.num_rows


@dataclass(frozen=True)
class Blanked:
    """`whole`, with every value of the columns at `positions` missing."""

    whole: FeatureSource
    positions: Collection[int]

    @property
    def schema(self) -> Schema:
        return self.whole.schema

    @property
    def num_rows(self) -> int:
        return self.whole.num_rows

    def batches(self) -> Iterator[Batch]:
        for batch in self.whole.batches():
            blank, parts, first = np.broadcast_to(np.nan, (batch.num_rows, 1)), [], 0
            for part in batch.parts:
                start, width = 0, part.shape[1]
                for column in sorted(
                    at - first for at in self.positions if 0 <= at - first < width
                ):
                    parts += [part[:, start:column], blank]
                    start = column + 1
                parts.append(part[:, start:] if start else part)
                first += width
            yield Batch(batch.num_rows, tuple(part for part in parts if part.shape[1]))


def in_memory(source: FeatureSource) -> FeatureSource:
    """The source, read once. What is in memory already is not copied."""
    return MemorySource(source.schema, source.num_rows, tuple(source.batches()))
