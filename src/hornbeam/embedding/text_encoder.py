"""A fitted way to turn one column's texts into numbers.

A text becomes three measures of its form, the TF-IDF-weighted sum of its words' vectors, and the
TF-IDF of each frequent token; the last two are scaled to length 1. Every text is computed alone
and in a fixed order, so its features are the same bits in any batch and on any machine.
"""

import base64
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hornbeam.columns.schema import tidied
from hornbeam.embedding.tokeniser import tokenise
from hornbeam.errors import ModelFileError
from hornbeam.runtime.kernel import Array, kernel, subkernel

MEASURES = ("length", "digits", "capitals")
_TEXTS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class TextEncoder:
    words: list[str]  # the first `num_tokens` have a feature each
    num_tokens: int
    weights: Array  # float32: each word's inverse document frequency
    vectors: Array  # float16, a row for each word

    @property
    def feature_names(self) -> list[str]:
        vector = (f"vector_{index}" for index in range(self.vectors.shape[1]))
        return [*MEASURES, *vector, *(f"token_{word}" for word in self.words[: self.num_tokens])]

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @functools.cached_property
    def _wide_vectors(self) -> Array:
        return self.vectors.astype(np.float32)

    def encode(self, texts: Sequence[str | None]) -> tuple[Array, Any]:
        """The dense features (NaN for a missing or blank text) and the sparse ones."""
        starts = range(0, max(1, len(texts)), _TEXTS_AT_ONCE)
        parts = [self._encode(texts[start : start + _TEXTS_AT_ONCE]) for start in starts]
        if len(parts) == 1:
            return parts[0]
        dense, tokens = zip(*parts, strict=True)
        return np.concatenate(dense), sparse.vstack(tokens, format="csr")

    def _encode(self, texts: Sequence[str | None]) -> tuple[Array, Any]:
        # File readers tidy values and read a blank one as missing, so the same is done here.
        trimmed = [tidied(text or "") for text in texts]
        find = self._index.get
        rows = [sorted(map(find, tokenise(text), itertools.repeat(-1))) for text in trimmed]
        offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.int32, offsets[-1])
        pooled, values = np.zeros((len(rows), self.vectors.shape[1])), np.empty(len(ids))
        _weigh(ids, offsets, self.weights, self._wide_vectors, self.num_tokens, pooled, values)
        measures = np.array([_measure(text) for text in trimmed]).reshape(-1, len(MEASURES))
        dense = np.hstack([measures, pooled]).astype(np.float32)
        dense[np.isnan(measures[:, 0])] = np.nan
        entries = (values[: offsets[-1]].astype(np.float32), ids[: offsets[-1]], offsets)
        return dense, sparse.csr_array(entries, shape=(len(rows), self.num_tokens))

    def to_json(self) -> dict[str, Any]:
        return {
            "words": self.words,
            "num_tokens": self.num_tokens,
            "vector_size": self.vectors.shape[1],
            "weights": base64.b64encode(self.weights.astype("<f4").tobytes()).decode(),
            "vectors": base64.b64encode(self.vectors.astype("<f2").tobytes()).decode(),
        }

    @classmethod
    def from_json(cls, document: Any) -> "TextEncoder":
        try:
            words, count, size = (document[key] for key in ("words", "num_tokens", "vector_size"))
            weights = np.frombuffer(base64.b64decode(document["weights"], validate=True), "<f4")
            vectors = np.frombuffer(base64.b64decode(document["vectors"], validate=True), "<f2")
            if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
                raise ValueError("its words are not strings")
            if not (isinstance(count, int) and 0 <= count <= len(words) and 0 <= size <= 1 << 16):
                raise ValueError("its sizes are impossible")
            if not (np.isfinite(vectors).all() and np.isfinite(weights).all()):
                raise ValueError("it holds NaN or infinity")
            return cls(words, count, weights.reshape(len(words)), vectors.reshape(len(words), size))
        except (KeyError, TypeError, ValueError) as error:
            raise ModelFileError(f"The stored text encoder is damaged: {error}.") from None


def _measure(text: str) -> tuple[float, float, float]:
    if not text:
        return np.nan, np.nan, np.nan
    return len(text), sum(map(str.isdigit, text)), sum(map(str.isupper, text)) / len(text)


@subkernel
def scale_to_unit(vector: Array) -> None:
    squares = 0.0
    for column in range(len(vector)):
        squares += vector[column] * vector[column]
    for column in range(len(vector) if squares else 0):
        vector[column] /= np.sqrt(squares)


@kernel
def _weigh(
    ids: Array,
    offsets: Array,
    weights: Array,
    vectors: Array,
    num_tokens: int,
    pooled: Array,
    values: Array,
) -> None:
    """Fill `pooled`, and turn the sorted ragged `ids` (-1 is unknown) into CSR with `values`."""
    read = written = 0
    for row in range(len(pooled)):
        first, end, squares = written, offsets[row + 1], 0.0
        while read < end:
            word, weight = ids[read], 0.0
            while read < end and ids[read] == word:
                weight += 1
                read += 1
            if word < 0:
                continue
            weight *= weights[word]
            for column in range(pooled.shape[1]):
                pooled[row, column] += weight * vectors[word, column]
            if word < num_tokens:
                ids[written], values[written] = word, weight
                squares += weight * weight
                written += 1
        offsets[row + 1] = written
        for entry in range(first, written):
            values[entry] /= np.sqrt(squares)
        scale_to_unit(pooled[row])
