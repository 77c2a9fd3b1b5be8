"""What every format's reader offers, and the text stream that the line-based ones share."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TextIO

import pyarrow as pa

from hornbeam.errors import DataError

# A text file is parsed this many characters at a time, and a binary one this many cells.
BLOCK_CHARACTERS = 1 << 23
BATCH_CELLS = 1 << 21

DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".lz4": lambda path: pa.input_stream(path, compression="lz4"),
}


@dataclass(frozen=True)
class RawBatch:
    """Some rows of the columns asked for. `numbers` says where each row is in its file."""

    columns: list[Any]
    path: Path
    unit: str
    numbers: Sequence[int]

    @property
    def num_rows(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]} of {self.path}"


class RawFile(Protocol):
    """`types` is None for a format that has only text. A column without a name has ""."""

    path: Path
    names: list[str]
    named: bool
    types: list[Any] | None
    layout: str

    def batches(self, positions: Sequence[int]) -> Iterator[RawBatch]: ...


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file's text, decompressed by its suffix, with every kind of line end as a newline."""
    decompress = DECOMPRESSORS.get(path.suffix.lower())
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with decompress(path) if decompress else path.open("rb") as stream:
        try:
            yield io.TextIOWrapper(stream, codec)
        except UnicodeError as error:
            raise not_text(path, encoding, error) from None
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise DataError(f"{path} is damaged or cut short: {error}.") from None


def not_text(path: Path, encoding: str, error: UnicodeError | None = None) -> DataError:
    near = ""
    if isinstance(error, UnicodeDecodeError):
        near = f" near {error.object[max(0, error.start - 15) : error.start + 10]!r}"
    return DataError(
        f"{path} is not {encoding} text{near}. Name its encoding, such as cp1252 or utf-16: "
        "--encoding cp1252, or in Python hornbeam.columns.DataFile(path, encoding='cp1252')."
    )


def block_characters(width: int) -> int:
    """Each column of a block costs some Python, so the blocks of a wide table are longer."""
    return BLOCK_CHARACTERS * min(1 + width // 1000, 4)


def read_block(stream: TextIO, size: int | None = None) -> str:
    """The next whole lines, the last one ended; "" at the end of the file."""
    block = stream.read(size or BLOCK_CHARACTERS)
    if block and not block.endswith("\n"):
        block += stream.readline()
    return block if not block or block.endswith("\n") else block + "\n"


def numbered_lines(path: Path, encoding: str) -> Iterator[tuple[list[int], list[str]]]:
    """Blocks of the lines that are not blank, with their numbers."""
    with open_text(path, encoding) as stream:
        first = 1
        while block := read_block(stream, BLOCK_CHARACTERS // 4):
            lines = block.split("\n")[:-1]
            kept = [index for index, line in enumerate(lines) if line and not line.isspace()]
            if kept:
                yield [first + index for index in kept], [lines[index] for index in kept]
            first += len(lines)
