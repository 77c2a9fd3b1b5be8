"""The stage that combines two numbers, as trees can only with many splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hornbeam.columns.schema import Feature
from hornbeam.columns.source import Batch
from hornbeam.features.stage import ColumnReader, Derived, with_columns
from hornbeam.runtime.kernel import Array

OPERATIONS = {"-": np.subtract, "+": np.add, "*": np.multiply, "/": np.divide}


class Cross(NamedTuple):
    left: int
    operation: str
    right: int


@dataclass(frozen=True, eq=False)
class CrossStage:
    """A result that is not finite, as of a division by zero, is missing."""

    kind: ClassVar[str] = "crosses"
    uses_labels: ClassVar[bool] = True  # to choose the columns

    crosses: tuple[Cross, ...]

    def derived(self, features: Sequence[Feature]) -> list[Derived]:
        return [
            Derived(f"{features[left].name}{operation}{features[right].name}", (left, right))
            for left, operation, right in self.crosses
        ]

    def columns(self, read: ColumnReader) -> list[Array]:
        with np.errstate(all="ignore"):
            results = [OPERATIONS[sign](read(a), read(b)) for a, sign, b in self.crosses]
        return [np.where(np.isfinite(values), values, np.nan) for values in results]

    def apply(self, batch: Batch) -> Batch:
        return with_columns(batch, self.columns)

    def to_json(self) -> dict[str, Any]:
        return {"crosses": [list(cross) for cross in self.crosses]}

    @classmethod
    def from_json(cls, document: Any) -> Self:
        crosses = tuple(Cross(*each) for each in document["crosses"])
        if not all(cross.operation in OPERATIONS for cross in crosses):
            raise ValueError("a cross has an unknown operation")
        return cls(crosses)
