"""How a delimited file encloses its cells, and whether a piece of text bears that out."""

import csv
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.files.options import ReadOptions

_MAX_CELL_CHARACTERS = 1 << 24
# Text with these delimiters is commonly written with no quoting at all.
OFTEN_UNQUOTED = "\t|"
_UNESCAPED = {'"': '""', "\\": "\\"}


@dataclass(frozen=True)
class Dialect:
    """`backslash` says where one escapes the next character: nowhere ("plain"), before a quote or
    a backslash inside "quoted" cells as Spark writes them, or "anywhere".
    """

    delimiter: str
    quotes: bool
    backslash: str = "plain"

    def reader(self, lines: Iterable[str]) -> Any:
        """A `csv.reader` of lines that have been through `standard_lines`."""
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            escapechar="\\" if self.backslash == "anywhere" else None,
            skipinitialspace=True,
        )

    def standard_lines(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines with Spark's escapes rewritten as doubled quotes, which the readers know."""
        if self.backslash != "quoted" or not self.quotes:
            yield from lines
            return
        is_open = False

        def rewritten(cell: re.Match[str]) -> str:
            nonlocal is_open
            is_open = not cell["close"]
            return re.sub(r'\\(["\\])', lambda escape: _UNESCAPED[escape[1]], cell[0])

        for line in lines:
            reopened = '"' * is_open
            yield self._escaped_cell.sub(rewritten, reopened + line)[len(reopened) :]

    def is_simple(self, block: str) -> bool:
        """Whether each line is a row whose cells are bare, or wholly within standard quotes."""
        if self.delimiter == " " or (self.backslash != "plain" and "\\" in block):
            return False
        if not self.quotes or '"' not in block:
            return True
        mark = self._mark
        cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^" {mark}\n][^{mark}\n]*)?)'
        text = pa.array([block.encode(errors="replace")], pa.large_binary())
        return bool(pc.match_substring_regex(text, rf"^(?:{cell}[{mark}\n])*$")[0].as_py())

    def closes_its_quotes(self, record: str) -> bool:
        """Whether every cell of a standard record that begins with a quote ends with one."""
        if self.backslash == "anywhere":
            record = re.sub(r"(?s)\\.", "_", record)
        return self._record.fullmatch(record) is not None

    def has_bare_escape(self, record: str) -> bool:
        """Whether a quote is escaped outside quotes, which Spark never does."""
        return self.backslash == "quoted" and '\\"' in self._whole_cell.sub("", record)

    def count_quoted_cells(self, text: str) -> int:
        """Those that are closed on the line where they open."""
        return sum("\n" not in cell for cell in self._whole_cell.findall(text))

    def rivals(self, block: str, options: ReadOptions) -> list["Dialect"]:
        """The dialects that the options leave open for a block which contradicts this one."""
        found = []
        if options.backslash is None and self.quotes and "\\" in block:
            others = ("plain", "anywhere") if self.backslash == "quoted" else ("quoted",)
            found += [replace(self, backslash=other) for other in others]
        if options.quotes is None and self.delimiter in OFTEN_UNQUOTED and '"' in block:
            # Where most quotes do enclose a cell, one that does not is damage.
            opened = len(self._opening.findall(block))
            if not self.quotes or 2 * self.count_quoted_cells(block) <= opened:
                found.append(Dialect(self.delimiter, not self.quotes))
        return found

    def telling_parts(self, text: str) -> set[str]:
        """Which of "quotes", "quoted" and "anywhere" make a difference to how `text` is read."""
        parts = {"quotes"} if '"' in text and self._opening.search(text) else set()
        if "\\" in text:
            parts.add("anywhere")
            escapes = ('\\"', "\\\\")
            if any(escape in text for escape in escapes) and any(
                escape in cell[0]
                for cell in self._escaped_cell.finditer(text)
                for escape in escapes
            ):
                parts.add("quoted")
        return parts

    def differences(self, other: "Dialect") -> set[str]:
        """The parts, as in `telling_parts`, in which the two differ."""
        parts = {self.backslash} ^ {other.backslash}
        return parts | {"quotes"} if self.quotes != other.quotes else parts

    @property
    def _mark(self) -> str:
        return rf"\x{ord(self.delimiter):02x}"

    @functools.cached_property
    def _opening(self) -> re.Pattern[str]:
        return re.compile(rf'(?<![^{self._mark}\n]) *+"')

    @functools.cached_property
    def _escaped_cell(self) -> re.Pattern[str]:
        return re.compile(rf'(?s){self._opening.pattern}(?:[^"\\]++|\\.|"")*+(?P<close>"?)')

    @functools.cached_property
    def _whole_cell(self) -> re.Pattern[str]:
        padding = rf"(?:[^\S\n{self._mark}]|[\u200b\ufeff])*+"
        return re.compile(rf'{self._opening.pattern}(?:[^"]++|"")*+"{padding}(?=[{self._mark}\n])')

    @functools.cached_property
    def _record(self) -> re.Pattern[str]:
        bare = rf' *+(?!")[^{self._mark}\n]*+'
        return re.compile(rf"(?:(?:{self._whole_cell.pattern}|{bare})[{self._mark}\n])*+")
