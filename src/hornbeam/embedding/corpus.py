"""A corpus, read once and kept as token ids.

The ids of all sentences lie end to end, each sentence closed by `END`, in memory while they are
few and in a temporary file after that. A place in this stream names the same token on any rank.
"""

import bz2
import collections
import contextlib
import gzip
import itertools
import lzma
import os
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from hornbeam.embedding.sentences import Word, as_word, sentences_of
from hornbeam.errors import DataError, DataTypeError, ParameterError
from hornbeam.runtime.kernel import Array

END = -1
PIECE = 1 << 20
MEMORY_BYTES = 64 << 20

# A path, or anything that `sentences_of` reads.
Source: TypeAlias = str | os.PathLike[str] | Iterable[Any]

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def opener(path: str | os.PathLike[str]) -> Callable[..., IO[Any]]:
    """`open`, or its counterpart for the compression that the suffix names."""
    chosen: Callable[..., IO[Any]] = _OPENERS.get(Path(path).suffix, open)
    return chosen


@contextlib.contextmanager
def damage_as(kind: type[Exception], path: str | os.PathLike[str]) -> Iterator[None]:
    """Raise `kind` if the compressed file that is being read proves to be damaged."""
    try:
        yield
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        # bz2 and gzip report damage as an OSError too, but one without the system's number.
        if getattr(error, "errno", None):
            raise
        raise kind(f"{path} cannot be decompressed: {error}") from None


class TokenStore:
    """The part of a token stream that begins at place `first`."""

    def __init__(self, first: int = 0) -> None:
        self.first = self.stop = first
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self.stop - self.first

    def append(self, tokens: Array) -> None:
        self._file.seek(0, os.SEEK_END)
        self._file.write(tokens.astype(np.int32, copy=False).tobytes())
        self.stop += len(tokens)

    def read(self, start: int, stop: int) -> Array:
        with self._lock:
            self._file.seek(4 * (start - self.first))
            return np.frombuffer(self._file.read(4 * (stop - start)), np.int32)

    def pieces(self) -> Iterator[Array]:
        for start in range(self.first, self.stop, PIECE):
            yield self.read(start, min(start + PIECE, self.stop))


@dataclass(frozen=True)
class RawCorpus:
    """Every distinct word, numbered as first seen."""

    words: list[Word]
    counts: Array
    tokens: TokenStore
    sentences: int

    def renumbered(self, index: dict[Word, int]) -> TokenStore:
        """The stream in a vocabulary's ids, without unknown words and empty sentences."""
        unknown = -2
        new_id = np.array([*(index.get(word, unknown) for word in self.words), END], np.int32)
        store, previous = TokenStore(), END
        for piece in self.tokens.pieces():
            ids = new_id[piece]
            ids = np.concatenate([np.array([previous], np.int32), ids[ids != unknown]])
            store.append(ids[1:][(ids[1:] != END) | (ids[:-1] != END)])
            previous = ids[-1]
        return store


def choose_source(sentences: Any, corpus_file: Any) -> Source:
    if (sentences is None) == (corpus_file is None):
        raise ParameterError("Give either sentences or corpus_file, and not both.")
    if isinstance(sentences, str | bytes | os.PathLike):
        raise ParameterError("sentences takes lists of words; give a path as corpus_file.")
    if sentences is None and not isinstance(corpus_file, str | os.PathLike):
        raise ParameterError(f"corpus_file must be a path; got a {type(corpus_file).__name__}.")
    source: Source = corpus_file if sentences is None else sentences
    return source


def read_corpus(source: Source) -> RawCorpus:
    """Read a file or a folder of files (a sentence a line), or an iterable of lists of words."""
    numbers: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    numbers[_BREAK] = END
    tokens, counts, sentences = TokenStore(), np.zeros(0, np.int64), 0
    is_path = isinstance(source, str | os.PathLike)
    for words in _path_words(Path(source)) if is_path else _sentence_words(source):  # type: ignore[arg-type]
        try:
            ids = np.fromiter(map(numbers.__getitem__, words), np.int32, len(words))
        except TypeError as error:
            raise DataTypeError(
                f"A sentence must be a list of strings or integers ({error})."
            ) from None
        tokens.append(ids)
        known = ids[ids != END]
        sentences += len(ids) - len(known)
        if len(numbers) > len(counts):
            counts = np.concatenate([counts, np.zeros(len(numbers), np.int64)])
        np.add.at(counts, known, 1)
    del numbers[_BREAK]
    distinct = list(map(as_word, numbers))
    if len(set(distinct)) < len(distinct):
        raise DataTypeError("The corpus has some words both as bytes and as strings. Decode them.")
    return RawCorpus(distinct, counts[: len(numbers)], tokens, sentences)


_BREAK = object()
_WORDS_AT_ONCE = 1 << 15
_CHARACTERS_AT_ONCE = 1 << 17


def _sentence_words(corpus: Any) -> Iterator[list[Any]]:
    words: list[Any] = []
    for sentence in sentences_of(corpus):
        words.extend(sentence)
        words.append(_BREAK)
        if len(words) >= _WORDS_AT_ONCE:
            yield words
            words = []
    yield words


def _path_words(path: Path) -> Iterator[list[Any]]:
    if not path.exists():
        raise DataError(f"The corpus {path} does not exist.")
    if path.is_dir():
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith("."):
                yield from _path_words(entry)
        return
    try:
        with damage_as(DataError, path), opener(path)(path, "rt", encoding="utf-8-sig") as file:
            yield from _file_words(file, path)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None


def _file_words(file: IO[str], path: Path) -> Iterator[list[Any]]:
    """Read by size and not by line, because a whole corpus may be one line."""
    unfinished, line_is_open = "", False
    while text := file.read(_CHARACTERS_AT_ONCE):
        if "\0" in text:
            raise DataError(f"{path} is not UTF-8 text (it has zero bytes). Save it as UTF-8.")
        words: list[Any] = []
        for line in (unfinished + text).split("\n"):
            words += line.split()
            words.append(_BREAK)
        words.pop()
        unfinished = "" if text[-1].isspace() else words.pop()
        if len(unfinished) > _CHARACTERS_AT_ONCE:
            raise DataError(
                f"{path} has a word of over {_CHARACTERS_AT_ONCE} characters. "
                "Words must be separated by white space."
            )
        line_is_open = text[-1] != "\n"
        yield words
    if line_is_open:
        yield [unfinished, _BREAK] if unfinished else [_BREAK]
