"""The word2vec formats.

Both begin with the line "COUNT SIZE". Then each word is followed by a space and its vector: in the
text format as decimals up to the end of the line, in the binary one as little-endian float32.
"""

import collections
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from hornbeam.embedding.corpus import damage_as, opener
from hornbeam.embedding.sentences import Word
from hornbeam.errors import DataError, ModelFileError, ParameterError
from hornbeam.runtime import log
from hornbeam.runtime.files import atomic_write
from hornbeam.runtime.kernel import Array

_Path = str | os.PathLike[str]
_BOM = b"\xef\xbb\xbf"
_MAX_SIZE = 1 << 16
_READ_BYTES = 1 << 20


def is_binary_name(path: _Path) -> bool:
    """Whether the name ends in .bin, before any suffix of a compression."""
    return ".bin" in Path(path).suffixes[-1 if opener(path) is open else -2 :]


def has_header(path: _Path) -> bool:
    with damage_as(ModelFileError, path), opener(path)(path, "rb") as file:
        return bool(_header_fields(file, path))


def write_vectors(
    path: _Path, keys: list[Word], vectors: Array, binary: bool, header: bool
) -> None:
    words = list(map(str, keys))
    if len(set(words)) < len(words):
        twice = collections.Counter(words).most_common(1)[0][0]
        raise DataError(
            f"The word2vec formats cannot tell the number {twice} from the string {twice!r}, "
            "and both are words here. Use Word2Vec.save."
        )
    for word in words:
        if not word or " " in word or "\n" in word:
            raise DataError(
                f"The word2vec formats cannot hold the word {word!r}: a word must not be empty or "
                "contain a space or line break. Join phrases with '_', or use Word2Vec.save."
            )

    def write(file: IO[bytes]) -> None:
        if header:
            file.write(b"%d %d\n" % vectors.shape)
        decimals = b" ".join([b"%.9g"] * vectors.shape[1])
        for word, vector in zip(words, vectors.astype("<f4", copy=False), strict=True):
            values = vector.tobytes() if binary else decimals % tuple(vector.tolist())
            file.write(b"%b %b\n" % (word.encode(), values))

    with atomic_write(path) as file:
        if opener(path) is open:
            write(file)
        else:
            with opener(path)(file, "wb") as compressed:
                write(compressed)


def read_vectors(
    path: _Path, binary: bool, encoding: str, errors: str, limit: int | None, no_header: bool
) -> tuple[list[str], Array]:
    if binary and no_header:
        raise ParameterError("no_header=True is for text files: a binary one always has a header.")
    words: dict[str, None] = {}
    values, seen = bytearray(), 0
    try:
        with damage_as(ModelFileError, path), opener(path)(path, "rb") as file:
            count, size = (None, 0) if no_header else _header(file, path)
            entries = (
                _binary_entries(file, size, path) if binary else _text_entries(file, size, path)
            )
            for spelling, vector in itertools.islice(entries, limit):
                seen += 1
                word = spelling.decode(encoding, errors)
                if word not in words:
                    words[word], size = None, len(vector) // 4
                    values += vector
    except UnicodeDecodeError as error:
        raise ModelFileError(
            f"{path}: word {seen} is not {encoding} ({error.reason}). "
            "Check binary=, or pass encoding= or unicode_errors='replace'."
        ) from None
    if count is not None and seen != count and seen != limit:
        raise ModelFileError(
            f"{path} announces {count} words but holds {seen}: it is cut short or damaged, "
            f"or binary={binary} is wrong."
        )
    if count is None and not seen and limit != 0:
        raise ModelFileError(f"{path} holds no vectors: it is empty or cut short.")
    vectors = np.frombuffer(values, "<f4").reshape(len(words), size)
    if not np.isfinite(vectors).all():
        word = list(words)[int(np.isfinite(vectors).all(axis=1).argmin())]
        raise ModelFileError(f"{path}: the vector of {word!r} holds NaN or infinity.")
    if seen > len(words):
        log.warning(f"{path} repeats {seen - len(words)} words; the first vector of each is kept.")
    return list(words), vectors


def _refuse_other_savings(first_line: bytes, path: _Path) -> None:
    if b"\0" in first_line:
        raise ModelFileError(
            f"{path} has zero bytes in its first line: it is UTF-16 text, an archive or a whole "
            "model. Save the vectors as UTF-8, or with save_word2vec_format."
        )
    if b"\r" in first_line.strip():
        raise ModelFileError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")


def _header_fields(file: IO[bytes], path: _Path) -> list[bytes]:
    _refuse_other_savings(line := file.readline(100), path)
    fields = line.removeprefix(_BOM).split()
    return fields if len(fields) == 2 and all(map(bytes.isdigit, fields)) else []


def _header(file: IO[bytes], path: _Path) -> tuple[int, int]:
    if not (fields := _header_fields(file, path)):
        raise ModelFileError(
            f"{path} does not begin with the number of words and the vector size. "
            "For a text file without that line, such as GloVe's, pass no_header=True."
        )
    if not 0 < int(fields[1]) <= _MAX_SIZE:
        raise ModelFileError(f"{path}: the vector size must be from 1 to {_MAX_SIZE}.")
    return int(fields[0]), int(fields[1])


def _text_entries(file: IO[bytes], size: int, path: _Path) -> Iterator[tuple[bytes, bytes]]:
    for number, line in enumerate(file, 2 if size else 1):
        if number == 1:
            _refuse_other_savings(line := line.removeprefix(_BOM), path)
        # A word may hold a tab, so other white space ends it only where a space will not do.
        word, _, numbers = line.partition(b" ")
        fields = [word, *numbers.split()]
        if not (word and size and len(fields) == size + 1) and not (fields := line.split()):
            continue
        # Only white space shows that a number is whole, and only a line break that a first line is.
        if not (line[-1:].isspace() if size else line.endswith((b"\n", b"\r"))):
            raise ModelFileError(
                f"{path}, line {number}: the file ends without a line break, so it may be cut "
                "short in its last number. If it is whole, add a line break at its end; "
                "if it is binary, pass binary=True."
            )
        size = size or len(fields) - 1
        try:
            vector = np.array(list(map(float, fields[1:])), "<f4")
        except ValueError:
            vector = np.zeros(0, "<f4")
        if len(vector) != size or not size:
            raise ModelFileError(
                f"{path}, line {number}: expected a word and {size} numbers with decimal points. "
                "If the file is binary, pass binary=True; a text column's must be named .bin."
            )
        yield fields[0], vector.tobytes()


def _binary_entries(file: IO[bytes], size: int, path: _Path) -> Iterator[tuple[bytes, bytes]]:
    buffer, start = file.read(_READ_BYTES), 0
    first_line = buffer.partition(b"\n")[0].split()[1:]
    if len(first_line) == size > 1 and not b"".join(first_line).strip(b"0123456789.+-eE"):
        raise ModelFileError(f"{path} is in the text format: pass binary=False.")
    while True:
        space = buffer.find(b" ", start)
        if 0 <= space < len(buffer) - 4 * size:
            yield buffer[start:space].lstrip(b"\n"), buffer[space + 1 : space + 1 + 4 * size]
            start = space + 1 + 4 * size
        elif len(buffer) - start < _READ_BYTES and (more := file.read(_READ_BYTES)):
            buffer, start = buffer[start:] + more, 0
        elif buffer[start:].strip():
            raise ModelFileError(f"{path} ends inside a vector: it is cut short, or not binary.")
        else:
            return
