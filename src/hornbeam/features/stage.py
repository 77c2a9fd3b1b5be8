"""What a pipeline needs from a stage, and how a stage reads a batch."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from hornbeam.columns.schema import Feature
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.runtime.kernel import Array

# Gives the values of the feature at a position, as float64.
ColumnReader: TypeAlias = Callable[[int], Array]


class Derived(NamedTuple):
    """A feature that a stage adds."""

    name: str
    sources: tuple[int, ...]  # the positions of the earlier features that it is made of


class Stage(Protocol):
    """A fitted step. It holds only arrays and plain values, and is stored with the model."""

    kind: ClassVar[str]  # its name in the model file
    uses_labels: ClassVar[bool]

    def derived(self, features: Sequence[Feature]) -> list[Derived]:
        """The features that `apply` puts after the given ones."""
        ...

    def apply(self, batch: Batch) -> Batch:
        """The batch with the new features. A row's depend on that row alone."""
        ...

    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    def from_json(cls, document: Any) -> Self:
        """Raises LookupError, TypeError or ValueError if the document is damaged."""
        ...


def part_numbers(batch: Batch) -> dict[int, int]:
    """Which part begins at each position. A text column is always a part of its own."""
    starts = itertools.accumulate((part.shape[1] for part in batch.parts), initial=0)
    return {start: number for number, start in enumerate(starts)}


def dense(part: Any) -> Array:
    """A part of a batch as a NumPy array."""
    if isinstance(part, np.ndarray):
        return part
    return np.asarray(part.toarray() if hasattr(part, "toarray") else part.get())


def column_of(batch: Batch, position: int) -> Array:
    """One feature's values, as float64."""
    for part in batch.parts:
        if position < part.shape[1]:
            return dense(part[:, position : position + 1])[:, 0].astype(np.float64)
        position -= part.shape[1]
    raise IndexError(position)


def read_column(source: FeatureSource, position: int) -> Array:
    return np.concatenate([np.empty(0), *(column_of(each, position) for each in source.batches())])


def with_columns(batch: Batch, make: Callable[[ColumnReader], list[Array]]) -> Batch:
    """The batch with the columns that `make` works out from it."""
    columns = make(functools.cache(functools.partial(column_of, batch)))
    return Batch(batch.num_rows, (*batch.parts, np.array(columns).T))
