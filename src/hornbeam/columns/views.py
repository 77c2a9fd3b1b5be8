"""Views of some of a source's rows or columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hornbeam.columns.column import Array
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
