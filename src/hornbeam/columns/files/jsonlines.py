"""JSON Lines: an object to a line. Values are handed on as spelled, to be typed like CSV cells."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.raw import RawBatch, numbered_lines
from hornbeam.errors import DataError

_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


class JsonLinesFile:
    layout = "JSON Lines"
    named = True
    types: list[Any] | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self._encoding = path, options.encoding
        keys: dict[str, Any] = {}
        for numbers, lines in numbered_lines(path, self._encoding):
            for record in map(self._record, numbers, lines):
                keys.update(record)
        self.names = list(keys)

    def batches(self, positions: Sequence[int]) -> Iterator[RawBatch]:
        for numbers, lines in numbered_lines(self.path, self._encoding):
            records = list(map(self._record, numbers, lines))
            columns = [self._cells(self.names[position], records, lines) for position in positions]
            yield RawBatch(columns, self.path, "line", numbers)

    def _record(self, number: int, line: str) -> dict[str, Any]:
        try:
            record = _decode(line)
        except (ValueError, RecursionError) as error:
            record = error
        if not isinstance(record, dict):
            reason = f" ({record.msg})" if isinstance(record, json.JSONDecodeError) else ""
            raise DataError(
                f"Line {number} of {self.path} is not a whole JSON object{reason}. JSON Lines has "
                "one object on each line, with no brackets or commas between them."
            )
        return record

    def _cells(self, key: str, records: list[dict[str, Any]], lines: list[str]) -> Any:
        cells = [record.get(key) for record in records]
        for row, cell in enumerate(cells):
            if cell is not None and type(cell) is not str:
                value = cell if type(cell) is bool else json.loads(lines[row])[key]
                cells[row] = json.dumps(value, ensure_ascii=False)
        try:
            return pa.array(cells, pa.string())
        except UnicodeError:
            raise DataError(f"{key!r} in {self.path} holds half of a surrogate pair.") from None
