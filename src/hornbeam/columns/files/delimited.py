"""CSV and TSV as cells of text, each row with its line number.

Arrow splits a block in which every line is one row of the usual width. Any other block, with
empty lines, uneven rows or cells of several lines, goes through the `csv` module.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hornbeam.columns.files.dialect import find_dialect, find_layout
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.raw import RawBatch, block_characters, not_text, open_text, read_block
from hornbeam.errors import DataError
from hornbeam.runtime import log
from hornbeam.runtime.pool import thread_count

_SAMPLE_CHARACTERS, _SAMPLE_LINES = 1 << 15, 40
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}


class DelimitedFile:
    types: list[Any] | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self._encoding, self._spell = path, options.encoding, options.spell
        with open_text(path, self._encoding) as stream:
            _skip(stream, options.skip_lines or 0)
            sample = read_block(stream, _SAMPLE_CHARACTERS)
            sample += "".join(itertools.islice(stream, max(0, _SAMPLE_LINES - sample.count("\n"))))
        if sample.count("\0") > len(sample) // 4:
            raise not_text(path, self._encoding)
        sample = sample.removesuffix("\n") + "\n"
        self.dialect = find_dialect(sample, options)
        self._layout = find_layout(path, sample, self.dialect, options)
        self.names, self.named = self._layout.names, self._layout.named
        delimiter = self.dialect.delimiter
        header = f"header on line {self._layout.title_lines + 1}" if self.named else "no header"
        self.layout = f"separated by {_DELIMITER_NAMES.get(delimiter, repr(delimiter))}, {header}"
        self._total_reported, self._threads = False, thread_count(options.threads)

    def batches(self, positions: Sequence[int]) -> Iterator[RawBatch]:
        for batch, following in itertools.pairwise(itertools.chain(self._blocks(), [None])):
            assert batch is not None
            rows = batch.num_rows - (following is None and self._ends_with_total(batch))
            columns = [batch.columns[position][:rows] for position in positions]
            yield RawBatch(columns, self.path, "line", batch.numbers[:rows])

    def _blocks(self) -> Iterator[RawBatch]:
        with open_text(self.path, self._encoding) as stream:
            _skip(stream, self._layout.lines_before_data)
            line = self._layout.lines_before_data + 1
            while block := read_block(stream, block_characters(len(self.names))):
                count = block.count("\n")
                if (columns := self._split_evenly(block, count)) is not None:
                    batch = RawBatch(columns, self.path, "line", range(line, line + count))
                else:
                    batch, count = self._split_carefully(block, count, stream, line)
                line += count
                if (batch := _without_empty_rows(batch)).num_rows:
                    yield batch

    def _split_evenly(self, block: str, count: int) -> list[Any] | None:
        dialect, width = self.dialect, len(self.names)
        quoted = dialect.quotes and '"' in block
        if dialect.delimiter == " " or (quoted and _has_loose_quote(block)):
            return None
        names = [str(index) for index in range(self._layout.fields)]
        data = block.encode(errors="replace")
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    use_threads=self._threads > 1,
                    block_size=max(1 << 18, 256 * len(data) // count),
                    column_names=names,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.quotes and '"',
                    newlines_in_values=quoted,
                    escape_char=dialect.escape or False,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        if table.num_rows != count or not all(_blank(extra).all() for extra in columns[width:]):
            return None
        return columns[:width]

    def _split_carefully(
        self, block: str, count: int, stream: TextIO, first_line: int
    ) -> tuple[RawBatch, int]:
        """Also reads on in `stream` to the end of the last row, and counts the lines used."""
        record_lines: list[str] = []

        def lines() -> Iterator[str]:
            # The extra line makes a quote left open on the last line look like any other.
            for line in itertools.chain(io.StringIO(block), iter(stream.readline, ""), ["\n"]):
                record_lines.append(line)
                yield line

        reader, width = self.dialect.reader(lines()), len(self.names)
        rows, numbers = [], []
        while reader.line_num < count:
            number = first_line + reader.line_num
            record_lines.clear()
            try:
                cells = next(reader)
                if len(record_lines) > 1:
                    next(self.dialect.reader(record_lines, strict=True))
            except csv.Error:
                raise DataError(
                    f"A quote on line {number} of {self.path} is not closed where its cell ends. "
                    f"Close it, or pass {self._spell('quotes', False)} if quotes are ordinary "
                    "characters there."
                ) from None
            if len(cells) != width:
                if not "".join(cells).strip():
                    continue
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise self._uneven(number, cells)
            rows.append(cells[:width])
            numbers.append(number)
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        columns = [pc.if_else(pc.equal(cells, ""), None, cells) for cells in columns]
        return RawBatch(columns, self.path, "line", numbers), reader.line_num

    def _uneven(self, number: int, cells: list[str]) -> DataError:
        text = self.dialect.delimiter.join(cells)
        return DataError(
            f"Line {number} of {self.path} has {len(cells)} cell{'s' * (len(cells) > 1)} where "
            f"the table has {len(self.names)}: {text[:60]!r}. Mend the line. The file is read as "
            f"{self.layout}; {self._spell('delimiter')} and {self._spell('skip_lines')} change "
            "that."
        )

    def _ends_with_total(self, batch: RawBatch) -> bool:
        last = ((cells, (cells[-1].as_py() or "").strip()) for cells in batch.columns)
        cells, word = next((cells, word) for cells, word in last if word)
        if batch.num_rows < 3 or not _TOTAL.fullmatch(word):
            return False
        if pc.sum(pc.equal(pc.utf8_trim_whitespace(cells), word)).as_py() > 1:
            return False
        if not self._total_reported:
            log.warning(f"Leaving out {batch.place(-1)}, a last row that begins with {word!r}.")
            self._total_reported = True
        return True


def _skip(stream: TextIO, lines: int) -> None:
    for _ in itertools.islice(stream, lines):
        pass


def _has_loose_quote(block: str) -> bool:
    """Whether a quote follows a delimiter's padding, or may be open at the end of the block."""
    last_line = block[block.rfind("\n", 0, -1) + 1 :]
    return last_line.count('"') % 2 == 1 or ' "' in block


def _blank(cells: Any) -> Any:
    return np.asarray(pc.utf8_is_space(cells).fill_null(True))


def _without_empty_rows(batch: RawBatch) -> RawBatch:
    empty = np.ones(batch.num_rows, dtype=bool)
    for cells in batch.columns:
        empty &= _blank(cells)
        if not empty.any():
            return batch
    kept = np.flatnonzero(~empty)
    numbers = np.asarray(batch.numbers)[kept].tolist()
    return RawBatch([cells.take(kept) for cells in batch.columns], batch.path, batch.unit, numbers)
