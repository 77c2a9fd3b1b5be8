"""Word2vec's parameters: gensim's names and defaults, checked once."""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hornbeam.embedding.lanes import LANES
from hornbeam.errors import ParameterError

_WHOLE_NUMBERS = {
    "vector_size": (1, 1 << 16),
    "window": (1, 10_000),
    "min_count": (0, 1 << 62),
    "max_vocab_size": (1, 1 << 62),
    "max_final_vocab": (1, 1 << 62),
    "seed": (-(1 << 63), 1 << 64),
    "workers": (1, 1024),
    "negative": (0, 1000),
    "epochs": (1, 1 << 31),
    "batch_words": (1, 1 << 22),
    "logical_shards": (1, 1024),
    "sg": (0, 1),
    "hs": (0, 1),
    "cbow_mean": (0, 1),
    "shrink_windows": (0, 1),
    "deterministic": (0, 1),
}
_REAL_NUMBERS = {
    "alpha": (0.0, 1000.0),
    "min_alpha": (0.0, 1000.0),
    "sample": (0.0, math.inf),
    "ns_exponent": (-4.0, 4.0),
}


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ParameterError(f"{name} must be a whole number from {low} to {high}; got {value!r}.")
    return int(value)


@dataclass(frozen=True)
class Settings:
    vector_size: int = 100
    alpha: float = 0.025
    window: int = 5
    min_count: int = 5
    max_vocab_size: int | None = None
    sample: float = 1e-3
    seed: int = 1
    workers: int = 3
    min_alpha: float = 1e-4
    sg: int = 0
    hs: int = 0
    negative: int = 5
    ns_exponent: float = 0.75
    cbow_mean: int = 1
    epochs: int = 5
    batch_words: int = 10_000
    max_final_vocab: int | None = None
    shrink_windows: bool = True
    deterministic: bool = False
    logical_shards: int = 8

    def __post_init__(self) -> None:
        for name, bounds in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is not None or not name.startswith("max_"):
                kind = bool if isinstance(getattr(Settings, name), bool) else int
                object.__setattr__(self, name, kind(whole_number(name, value, *bounds)))
        for name, (low, high) in _REAL_NUMBERS.items():
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
                raise ParameterError(f"{name} must be from {low} to {high}; got {value!r}.")
            object.__setattr__(self, name, float(value))
        if not self.hs and not self.negative:
            raise ParameterError("With hs=0 and negative=0 nothing is learnt: set one of them.")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Settings":
        known = [field.name for field in dataclasses.fields(cls)]
        for name in values.keys() - set(known):
            close = difflib.get_close_matches(str(name), known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise ParameterError(f"Unknown word2vec parameter {name!r}. {advice}")
        return cls(**values)

    @property
    def row_width(self) -> int:
        """`vector_size` padded with zeros to whole groups of lanes."""
        return -(-self.vector_size // LANES) * LANES

    @property
    def rows_per_word(self) -> int:
        """The table is the word vectors, then negative sampling's, then the Huffman nodes'."""
        return 1 + bool(self.negative) + self.hs
