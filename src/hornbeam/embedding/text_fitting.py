"""Fitting a `TextEncoder` to a column that may be spread over ranks.

It is fitted on the distinct texts with the lowest hashes, in the order of their hashes. That
sample is the same however the rows are ordered or divided, and so is the encoder.
"""

import collections
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hornbeam.columns.schema import tidied
from hornbeam.comm import Communicator
from hornbeam.embedding.formats import has_header, is_binary_name
from hornbeam.embedding.settings import whole_number
from hornbeam.embedding.text_encoder import TextEncoder, scale_to_unit
from hornbeam.embedding.tokeniser import fold, tokenise
from hornbeam.embedding.vectors import KeyedVectors
from hornbeam.embedding.word2vec import Word2Vec
from hornbeam.errors import DataError, ParameterError
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import log_of

SAMPLE_CHARACTERS = 10_000_000
_CHARACTERS_PER_TEXT = 10_000
_ROWS_FOR_A_VECTOR = 2
_ROWS_FOR_A_FEATURE = 5
# Small columns get more epochs, up to about this many tokens in all.
_TOKENS_TO_TRAIN = 4_000_000


@dataclass(frozen=True)
class TextOptions:
    vectors: str | os.PathLike[str] | KeyedVectors | None = None
    vector_size: int = 32
    max_tokens: int = 2000
    max_words: int = 20_000

    def __post_init__(self) -> None:
        whole_number("vector_size", self.vector_size, 0, 4096)
        whole_number("max_tokens", self.max_tokens, 0, 1 << 20)
        whole_number("max_words", self.max_words, 1, 1 << 24)
        if not isinstance(self.vectors, str | os.PathLike | KeyedVectors | None):
            kind = type(self.vectors).__name__
            raise ParameterError(f"vectors must be a path or hornbeam.KeyedVectors; got a {kind}.")


def fit_encoder(
    rows: Mapping[str, int], options: TextOptions, comm: Communicator, threads: int
) -> TextEncoder:
    """`rows` says how many of this rank's rows have each text. Collective."""
    merged: collections.Counter[str] = collections.Counter()
    for part in comm.allgather_json(_sample(rows)):
        merged.update(part)
    fitted = _fit(_sample(merged), options, threads).to_json() if comm.rank == 0 else None
    return TextEncoder.from_json(comm.allgather_json(fitted)[0])


def _sample(rows: Mapping[str, int]) -> dict[str, int]:
    """A text in the sample of all rows is in that of every rank that has it: counts are exact."""
    counts: collections.Counter[str] = collections.Counter()
    for text, count in rows.items():
        if count and (start := tidied(text)[:_CHARACTERS_PER_TEXT].rstrip()):
            counts[start] += count
    sample, room = {}, SAMPLE_CHARACTERS
    for text in sorted(counts, key=_digest):
        if (room := room - len(text)) < 0:
            break
        sample[text] = counts[text]
    return sample


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _fit(sample: dict[str, int], options: TextOptions, threads: int) -> TextEncoder:
    sentences = [tokenise(text) for text in sample]
    rows: collections.Counter[str] = collections.Counter()
    for tokens, count in zip(sentences, sample.values(), strict=True):
        rows.update(dict.fromkeys(tokens, count))
    ranked = sorted(rows, key=lambda word: (-rows[word], word))
    most = max(options.max_words, options.max_tokens)
    words = [word for word in ranked[:most] if rows[word] >= _ROWS_FOR_A_VECTOR]
    num_tokens = sum(rows[word] >= _ROWS_FOR_A_FEATURE for word in words[: options.max_tokens])
    if options.vectors is not None:
        words, vectors = _borrow_vectors(options.vectors, ranked, num_tokens, most)
    elif words and options.vector_size:
        vectors = _train_vectors(sentences, words, options.vector_size, threads)
    else:
        words, vectors = words[:num_tokens], np.zeros((num_tokens, 0))
    _centre_and_scale(vectors, np.zeros(vectors.shape[1]))
    rarity = (1 + sum(sample.values())) / np.array([1 + rows[word] for word in words], np.float64)
    weights = (1 + log_of(rarity)).astype(np.float32)
    return TextEncoder(words, num_tokens, weights, vectors.astype(np.float16))


def _train_vectors(sentences: list[list[str]], words: list[str], size: int, threads: int) -> Array:
    wanted = set(words)
    sentences = [[word for word in tokens if word in wanted] for tokens in sentences]
    tokens = sum(map(len, sentences))
    model = Word2Vec(
        sentences,
        vector_size=size,
        sg=1,
        window=10,
        min_count=1,
        epochs=min(20, max(3, _TOKENS_TO_TRAIN // tokens)),
        # Below this, blocks are too short to be worth handing to another thread.
        workers=threads if tokens > 300_000 else 1,
        deterministic=True,
        verbose=False,
    )
    return model.wv[words].astype(np.float64)


def _borrow_vectors(
    source: str | os.PathLike[str] | KeyedVectors, ranked: list[str], num_tokens: int, most: int
) -> tuple[list[str], Array]:
    """The column's words that have a vector, then as many of the others as there is room for."""
    if isinstance(source, KeyedVectors):
        given = source
        if not np.isfinite(given.vectors).all():
            raise DataError("The given vectors hold NaN or infinity.")
    else:
        binary = is_binary_name(source)
        no_header = not binary and not has_header(source)
        given = KeyedVectors.load_word2vec_format(source, binary=binary, no_header=no_header)
    row_of: dict[str, int] = {}
    for row, word in enumerate(given.index_to_key):
        row_of.setdefault(fold(str(word)), row)
    if ranked and not any(word in row_of for word in ranked):
        raise DataError(
            f"The given vectors have none of the column's words, such as {ranked[0]!r}."
        )
    known = (word for word in ranked[num_tokens:] if word in row_of)
    words = list(dict.fromkeys([*ranked[:num_tokens], *known, *row_of]))[:most]
    rows = np.array([row_of.get(word, -1) for word in words], np.int64)
    return words, np.where(rows[:, None] >= 0, given.vectors[rows], 0).astype(np.float64)


@kernel
def _centre_and_scale(vectors: Array, mean: Array) -> None:
    """Word vectors share a large common part that says nothing of a text. Zero rows stay zero."""
    for row in range(len(vectors)):
        for column in range(len(mean)):
            mean[column] += vectors[row, column] / len(vectors)
    for row in range(len(vectors)):
        is_zero = True
        for column in range(len(mean)):
            is_zero &= vectors[row, column] == 0
        for column in range(0 if is_zero else len(mean)):
            vectors[row, column] -= mean[column]
        scale_to_unit(vectors[row])
