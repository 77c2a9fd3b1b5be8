"""The stage for columns of free text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hornbeam.columns.schema import Feature
from hornbeam.columns.source import Batch
from hornbeam.features.stage import Derived, part_numbers

if TYPE_CHECKING:
    from hornbeam.embedding.text_encoder import TextEncoder


@dataclass(frozen=True, eq=False)
class TextStage:
    """A text column's own place takes its texts' lengths, and its other features are appended."""

    kind: ClassVar[str] = "text"
    uses_labels: ClassVar[bool] = False

    encoders: Mapping[int, "TextEncoder"]  # by their columns' positions

    def derived(self, features: Sequence[Feature]) -> list[Derived]:
        return [
            Derived(f"{features[position].name}.{suffix}", (position,))
            for position, encoder in self.encoders.items()
            for suffix in encoder.feature_names[1:]
        ]

    def apply(self, batch: Batch) -> Batch:
        parts, numbers = list(batch.parts), part_numbers(batch)
        for position, encoder in self.encoders.items():
            distinct: dict[str | None, int] = {}
            texts = parts[numbers[position]][:, 0]
            rows = np.array([distinct.setdefault(text, len(distinct)) for text in texts], np.int64)
            dense, tokens = encoder.encode(list(distinct))
            if len(distinct) < len(rows):
                dense, tokens = dense[rows], tokens[rows]
            parts[numbers[position]] = dense[:, :1]
            parts += [part for part in (dense[:, 1:], tokens) if part.shape[1]]
        return Batch(batch.num_rows, tuple(parts))

    def to_json(self) -> dict[str, Any]:
        encoders = self.encoders.items()
        return {"columns": [{"position": at, **encoder.to_json()} for at, encoder in encoders]}

    @classmethod
    def from_json(cls, document: Any) -> Self:
        from hornbeam.embedding.text_encoder import TextEncoder  # loads SciPy

        return cls({each["position"]: TextEncoder.from_json(each) for each in document["columns"]})
