"""Trained word vectors, and the questions that can be asked of them."""

import numbers
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hornbeam.embedding import evaluation, formats
from hornbeam.embedding.evaluation import unit_rows
from hornbeam.errors import DataError, ParameterError
from hornbeam.runtime.kernel import Array

_Path = str | os.PathLike[str]


class UnknownWordError(DataError, KeyError):
    """A word has no vector."""

    __str__ = DataError.__str__


class KeyedVectors:
    """Row i of `vectors` belongs to the word `index_to_key[i]`.

    An integer in place of a word is a row number, unless some of the words are integers.
    """

    _has_integer_words = False  # for pickles that lack it

    def __init__(self, words: Iterable[Any], vectors: Any, counts: Array | None = None) -> None:
        self.index_to_key: list[Any] = list(words)
        self.key_to_index = {word: number for number, word in enumerate(self.index_to_key)}
        self.vectors: Array = np.asarray(vectors, np.float32)
        self.counts = counts
        kinds = set(map(type, self.index_to_key))
        self._has_integer_words = any(issubclass(kind, numbers.Integral) for kind in kinds)
        if self.vectors.ndim != 2 or len(self.vectors) != len(self.index_to_key):
            raise DataError(
                f"{len(self.index_to_key)} words need a matrix with as many rows; "
                f"got shape {self.vectors.shape}."
            )
        if len(self.key_to_index) != len(self.index_to_key):
            twice = next(w for i, w in enumerate(self.index_to_key) if self.key_to_index[w] != i)
            raise DataError(f"The word {twice!r} is listed twice.")

    @property
    def vector_size(self) -> int:
        return int(self.vectors.shape[1])

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.index_to_key)

    def __contains__(self, word: object) -> bool:
        return self._find(word) is not None

    def __repr__(self) -> str:
        return f"KeyedVectors<vector_size={self.vector_size}, {len(self)} keys>"

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, str | bytes | numbers.Real):
            return self.get_vector(key)
        return self.vectors[[self.get_index(word) for word in key]]

    def get_index(self, key: Any) -> int:
        if (row := self._find(key)) is None:
            raise UnknownWordError(f"The word {key!r} is not in the vocabulary.")
        return row

    def _find(self, key: Any) -> int | None:
        if isinstance(key, numbers.Integral) and not self._has_integer_words:
            return int(key) if 0 <= int(key) < len(self) else None
        if isinstance(key, bytes) and key not in self.key_to_index:
            key = key.decode(errors="surrogateescape")
        return self.key_to_index.get(key)

    def get_vector(self, key: Any, norm: bool = False) -> Array:
        """A read-only view of the word's vector, or with `norm` a copy of length 1."""
        vector: Array = self.vectors[self.get_index(key)]
        vector.flags.writeable = False
        return unit_rows(vector) if norm else vector

    def get_vecattr(self, key: Any, attr: str) -> int:
        if attr != "count" or self.counts is None:
            raise ParameterError(f"These vectors have no attribute {attr!r}.")
        return int(self.counts[self.get_index(key)])

    def get_normed_vectors(self) -> Array:
        return unit_rows(self.vectors)

    def get_mean_vector(
        self, keys: Sequence[Any], *, pre_normalize: bool = True, ignore_missing: bool = True
    ) -> Array:
        known = [key for key in keys if not ignore_missing or key in self]
        rows = unit_rows(self[known]) if pre_normalize else self[known]
        return np.asarray(rows.sum(axis=0) / max(1, len(rows)))

    def similarity(self, w1: Any, w2: Any) -> float:
        """The cosine of the angle between two words."""
        return float(self.get_vector(w1, norm=True) @ self.get_vector(w2, norm=True))

    def distance(self, w1: Any, w2: Any) -> float:
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Sequence[Any], ws2: Sequence[Any]) -> float:
        """The cosine between the means of two lists of words."""
        if not len(ws1) or not len(ws2):
            raise ParameterError("n_similarity needs at least one word on each side.")
        first, second = (self.get_mean_vector(words, pre_normalize=False) for words in (ws1, ws2))
        return float(unit_rows(first) @ unit_rows(second))

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        *,
        restrict_vocab: int | None = None,
    ) -> Any:
        """The `topn` (word, cosine) pairs nearest to the sum of `positive` less `negative`.

        Each is a word, a vector, or a list of those or of (word, weight) pairs. The words asked
        about are left out. With `topn=None` the result is every word's cosine, as an array.
        """
        query, asked = np.zeros(self.vector_size, np.float32), set()
        terms = [*self._weighted(positive, 1.0), *self._weighted(negative, -1.0)]
        if not terms:
            raise ParameterError("most_similar needs at least one word or vector.")
        for term, weight in terms:
            if not isinstance(term, np.ndarray):
                asked.add(self.get_index(term))
                term = self.get_vector(term, norm=True)
            if term.shape != query.shape:
                raise DataError(f"Expected a vector of shape {query.shape}; got {term.shape}.")
            query += weight * term
        candidates = self.vectors[:restrict_vocab]
        cosines = candidates @ unit_rows(query) / evaluation.lengths(candidates)
        if topn is None:
            return cosines
        wanted = min(len(cosines), max(0, topn) + len(asked))
        best = np.argpartition(-cosines, wanted - 1)[:wanted] if wanted else np.zeros(0, np.int64)
        ranked = [i for i in best[np.lexsort((best, -cosines[best]))].tolist() if i not in asked]
        return [(self.index_to_key[i], float(cosines[i])) for i in ranked[: max(0, topn)]]

    def similar_by_word(
        self, word: Any, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        return self.most_similar(word, topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_vector(
        self, vector: Any, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        return self.most_similar(
            np.asarray(vector, np.float32), topn=topn, restrict_vocab=restrict_vocab
        )

    def doesnt_match(self, words: Sequence[Any]) -> Any:
        """The known word that is furthest from the mean of them all."""
        known = [word for word in words if word in self]
        if not known:
            raise UnknownWordError("None of these words is in the vocabulary.")
        return known[int((unit_rows(self[known]) @ self.get_mean_vector(known)).argmin())]

    def evaluate_word_analogies(
        self,
        analogies: _Path,
        restrict_vocab: int = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[float, list[dict[str, Any]]]:
        """The share of "a b c d" lines where b - a + c is nearest d, and the lines by section."""
        words = evaluation.WordLookup(self.index_to_key[:restrict_vocab], case_insensitive)
        return evaluation.analogies(analogies, words, self.vectors, dummy4unknown)

    def evaluate_word_pairs(
        self,
        pairs: _Path,
        delimiter: str = "\t",
        encoding: str = "utf8",
        restrict_vocab: int = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[Any, Any, float]:
        """Pearson's and Spearman's correlation with "a b score" lines, and the % left out."""
        words = evaluation.WordLookup(self.index_to_key[:restrict_vocab], case_insensitive)
        return evaluation.word_pairs(pairs, delimiter, encoding, words, self.vectors, dummy4unknown)

    def save_word2vec_format(
        self, fname: _Path, *, binary: bool = False, write_header: bool = True
    ) -> None:
        formats.write_vectors(fname, self.index_to_key, self.vectors, binary, write_header)

    @classmethod
    def load_word2vec_format(
        cls,
        fname: _Path,
        *,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        no_header: bool = False,
    ) -> "KeyedVectors":
        return cls(*formats.read_vectors(fname, binary, encoding, unicode_errors, limit, no_header))

    def _weighted(self, terms: Any, weight: float) -> list[tuple[Any, float]]:
        if terms is None:
            return []
        kinds = "f" if self._has_integer_words else "fiu"
        is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind in kinds
        if is_vector or isinstance(terms, str | bytes | numbers.Real):
            terms = [terms]
        return [term if isinstance(term, tuple) else (term, weight) for term in terms]
