"""CSV and TSV as cells of text, each row with its line number.

Arrow splits a block in which every line is one row of the usual width. Any other block, with
empty lines, uneven rows or cells of several lines, goes through the `csv` module.

A sample suggests the dialect, and every block is checked against it. One that contradicts it
changes it, if the rows so far read the same either way, and is otherwise refused.
"""

import contextlib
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
from hornbeam.columns.files.quoting import OFTEN_UNQUOTED, Dialect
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
        self._options = options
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
        self._reported: set[str] = set()
        self._threads = thread_count(options.threads)
        # In a narrow table that quotes its cells, lines of prose pass for rows by chance.
        self._doubts_long_cells = options.quotes is None and (
            delimiter in OFTEN_UNQUOTED
            or len(self.names) > 3
            or not self.dialect.count_quoted_cells(sample)
        )

    def batches(self, positions: Sequence[int]) -> Iterator[RawBatch]:
        for batch, following in itertools.pairwise(itertools.chain(self._blocks(), [None])):
            assert batch is not None
            rows = batch.num_rows - (following is None and self._ends_with_total(batch))
            columns = [batch.columns[position][:rows] for position in positions]
            yield RawBatch(columns, self.path, "line", batch.numbers[:rows])

    def _blocks(self) -> Iterator[RawBatch]:
        with open_text(self.path, self._encoding) as stream:
            above = "".join(itertools.islice(stream, self._layout.lines_before_data))
            line, settled = self._layout.lines_before_data + 1, self.dialect.telling_parts(above)
            while block := read_block(stream, block_characters(len(self.names))):
                count = block.count("\n")
                if (columns := self._split_evenly(block, count)) is not None:
                    batch = RawBatch(columns, self.path, "line", range(line, line + count))
                else:
                    text = _Text(block, stream, line)
                    batch, count = self._split_in_some_dialect(text, settled)
                    block = text.whole()
                settled |= self.dialect.telling_parts(block)
                line += count
                if (batch := _without_empty_rows(batch)).num_rows:
                    yield batch

    def _split_evenly(self, block: str, count: int) -> list[Any] | None:
        dialect, width = self.dialect, len(self.names)
        if not dialect.is_simple(block):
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

    def _split_in_some_dialect(self, text: "_Text", settled: set[str]) -> tuple[RawBatch, int]:
        """`settled` has the parts of the dialect on which the rows above depend."""
        rivals = self.dialect.rivals(text.whole(), self._options)
        if rivals := [rival for rival in rivals if not rival.differences(self.dialect) & settled]:
            for dialect in (self.dialect, *rivals):
                with contextlib.suppress(DataError):
                    split = self._split_carefully(text, dialect, strict=True)
                    self.dialect = dialect
                    return split
        return self._split_carefully(text, self.dialect, strict=False)

    def _split_carefully(
        self, text: "_Text", dialect: Dialect, strict: bool
    ) -> tuple[RawBatch, int]:
        """Also reads on to the end of the last row, and counts the lines used."""
        record_lines: list[str] = []

        def lines() -> Iterator[str]:
            for line in dialect.standard_lines(text.lines()):
                record_lines.append(line)
                yield line

        reader, width = dialect.reader(lines()), len(self.names)
        rows, numbers = [], []
        while reader.line_num < text.count:
            number = text.first_line + reader.line_num
            record_lines.clear()
            try:
                cells = next(reader)
            except csv.Error:
                raise self._unclosed(number, record_lines[0]) from None
            if dialect.quotes and '"' in record_lines[0]:
                self._check_quotes(dialect, number, record_lines, strict)
            if len(cells) != width:
                if not "".join(cells).strip():
                    continue
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise self._uneven(number, cells, record_lines[0])
            rows.append(cells[:width])
            numbers.append(number)
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        columns = [pc.if_else(pc.equal(cells, ""), None, cells) for cells in columns]
        return RawBatch(columns, self.path, "line", numbers), reader.line_num

    def _check_quotes(self, dialect: Dialect, number: int, lines: list[str], strict: bool) -> None:
        record = "".join(lines)
        if not dialect.closes_its_quotes(record) or (strict and dialect.has_bare_escape(record)):
            if strict or len(lines) > 1 or ('\\"' in record and not self._options.backslash):
                raise self._unclosed(number, record)
            self._warn_once(
                "loose quote",
                f"Line {number} of {self.path} has text after a closing quote, and the quotes are "
                f"dropped: {record.strip()[:60]!r}. Pass {self._spell('quotes', False)} if quotes "
                "are ordinary characters there.",
            )
        if len(lines) == 1 or not self._doubts_long_cells or self._layout.fields == 1:
            return
        widths = {line.count(dialect.delimiter) + 1 for line in lines if line.strip()}
        if widths == {self._layout.fields}:
            doubt = (
                f"Quotes join lines {number} to {number + len(lines) - 1} of {self.path} into one "
                "row, though each could be a row by itself. Say whether quotes enclose cells with "
                f"{self._spell('quotes', True, False)}."
            )
            # A model must go on reading a file that it may have been trained on.
            if strict or self._options.model is None:
                raise DataError(doubt)
            self._warn_once("joined lines", doubt)

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._reported:
            self._reported.add(topic)
            log.warning(message)

    def _unclosed(self, number: int, record: str) -> DataError:
        return DataError(
            f"A quote on line {number} of {self.path} is not closed where its cell ends. "
            f"Close it.{self._quoting_advice(record)}"
        )

    def _uneven(self, number: int, cells: list[str], record: str) -> DataError:
        text = self.dialect.delimiter.join(cells)
        return DataError(
            f"Line {number} of {self.path} has {len(cells)} cell{'s' * (len(cells) > 1)} where "
            f"the table has {len(self.names)}: {text[:60]!r}. Mend the line. The file is read as "
            f"{self.layout}; {self._spell('delimiter')} and {self._spell('skip_lines')} change "
            f"that.{self._quoting_advice(record)}"
        )

    def _quoting_advice(self, record: str) -> str:
        dialect, advice = self.dialect, ""
        if '\\"' in record and dialect.backslash == "plain":
            advice = f' Pass {self._spell("backslash", "quoted")} if \\" stands for a quote.'
        elif "\\" + dialect.delimiter in record and dialect.backslash != "anywhere":
            advice = f" Pass {self._spell('backslash', 'anywhere')} if \\ escapes the delimiter."
        elif "\\" in record and dialect.backslash != "plain":
            advice = f" Pass {self._spell('backslash', 'plain')} if \\ is an ordinary character."
        if '"' in record:
            meaning = "are ordinary characters there" if dialect.quotes else "enclose cells"
            advice += f" Pass {self._spell('quotes', not dialect.quotes)} if quotes {meaning}."
        return advice

    def _ends_with_total(self, batch: RawBatch) -> bool:
        last = ((cells, (cells[-1].as_py() or "").strip()) for cells in batch.columns)
        cells, word = next((cells, word) for cells, word in last if word)
        if batch.num_rows < 3 or not _TOTAL.fullmatch(word):
            return False
        if pc.sum(pc.equal(pc.utf8_trim_whitespace(cells), word)).as_py() > 1:
            return False
        message = f"Leaving out {batch.place(-1)}, a last row that begins with {word!r}."
        self._warn_once("total", message)
        return True


class _Text:
    """A block of `count` lines, which grows by those read to finish its last row."""

    def __init__(self, block: str, stream: TextIO, first_line: int) -> None:
        self._lines, self._stream, self.first_line = list(io.StringIO(block)), stream, first_line

    @property
    def count(self) -> int:
        return len(self._lines)

    def whole(self) -> str:
        return "".join(self._lines)

    def lines(self) -> Iterator[str]:
        yield from self._lines
        while line := self._stream.readline():
            self._lines.append(line.removesuffix("\n") + "\n")
            yield self._lines[-1]
        # The extra line makes a quote left open on the last line look like any other.
        yield "\n"


def _skip(stream: TextIO, lines: int) -> None:
    for _ in itertools.islice(stream, lines):
        pass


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
