"""Rows that the user's own class reads on demand, so that the raw table need not fit in memory."""

import abc
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.columns.features import as_features
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import Batch
from hornbeam.errors import DataError


class Sequence(abc.ABC):
    """Subclass this, and give `Dataset` one instance or a list of them, one below the other."""

    batch_size = 4096

    @abc.abstractmethod
    def __getitem__(self, idx: int | slice | list[int]) -> Any:
        """One row for an integer, a matrix of rows for a slice or a list."""

    @abc.abstractmethod
    def __len__(self) -> int:
        """The number of rows."""


def sequences_in(data: Any) -> list[Sequence]:
    """`data` as a list of sequences; empty if it is another kind of table."""
    parts = data if isinstance(data, list) else [data]
    return parts if parts and all(isinstance(part, Sequence) for part in parts) else []


def open_sequences(data: Any) -> Any:
    """`data` as a source if it is made of sequences, and otherwise as it is."""
    return SequenceSource.of(parts) if (parts := sequences_in(data)) else data


@dataclass(frozen=True)
class SequenceSource:
    parts: list[Sequence]
    schema: Schema
    num_rows: int

    @staticmethod
    def of(parts: list[Sequence]) -> "SequenceSource":
        filled = [part for part in parts if len(part)]
        if not filled:
            raise DataError("The Sequence has no rows.")
        return SequenceSource(filled, Schema.numbered(np.size(filled[0][0])), sum(map(len, filled)))

    def batches(self) -> Iterator[Batch]:
        for number, part in enumerate(self.parts):
            step = part.batch_size or Sequence.batch_size
            for start in range(0, len(part), step):
                stop = min(start + step, len(part))
                # A copy, as a reader may fill the same buffer again.
                rows = np.array(part[start:stop])
                expected = (stop - start, len(self.schema.features))
                if rows.shape != expected:
                    raise DataError(
                        f"Sequence {number} gave shape {rows.shape} for rows {start}:{stop}, "
                        f"where {expected} was expected."
                    )
                yield from as_features(rows, schema=self.schema).batches()
