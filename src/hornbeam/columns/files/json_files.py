"""JSON: an object to a line, or one document that holds the whole table.

Values are handed on as spelled, to be typed like CSV cells.
"""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from hornbeam.columns.files import raw
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.raw import RawBatch, numbered_lines, open_text
from hornbeam.errors import DataError

Record = dict[str, Any]


class _Number(str):
    """A JSON number as it was spelled."""


_decode = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number).decode


def open_json(path: Path, options: ReadOptions) -> "JsonLinesFile | JsonDocument":
    with open_text(path, options.encoding) as stream:
        top = list(itertools.islice(filter(None, map(str.strip, stream)), 2))
    # In a document of several lines, the first leaves a bracket open.
    has_lines = len(top) == 2 and all(line.startswith("{") for line in top) and top[0][-1] == "}"
    return JsonLinesFile(path, options) if has_lines or not top else JsonDocument(path, options)


class JsonLinesFile:
    layout = "JSON Lines"
    named = True
    types: list[Any] | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self._encoding = path, options.encoding
        keys: Record = {}
        for numbers, lines in numbered_lines(path, self._encoding):
            for record in map(self._record, numbers, lines):
                keys.update(record)
        self.names = list(keys)

    def batches(self, positions: Sequence[int]) -> Iterator[RawBatch]:
        for numbers, lines in numbered_lines(self.path, self._encoding):
            records = list(map(self._record, numbers, lines))
            columns = [_cells(self.path, self.names[position], records) for position in positions]
            yield RawBatch(columns, self.path, "line", numbers)

    def _record(self, number: int, line: str) -> Record:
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


class JsonDocument:
    """A table that is one JSON value. It is held in memory."""

    layout = "JSON"
    named = True
    types: list[Any] | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        with open_text(path, options.encoding) as stream:
            text = stream.read()
        try:
            self._records = _records_in(_decode(text))
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path} cannot be read as a table in JSON: {error}.") from None
        self.names = list(dict.fromkeys(itertools.chain.from_iterable(self._records)))

    def batches(self, positions: Sequence[int]) -> Iterator[RawBatch]:
        size = max(1, raw.BATCH_CELLS // max(8, len(positions)))
        for start in range(0, len(self._records), size):
            records = self._records[start : start + size]
            columns = [_cells(self.path, self.names[position], records) for position in positions]
            yield RawBatch(columns, self.path, "record", range(start + 1, start + 1 + len(records)))


def _records_in(document: Any) -> list[Record]:
    """The rows of a list of objects, of the layouts that pandas writes, or of a lone object."""
    if isinstance(document, dict):
        return _records_in_object(document)
    if not isinstance(document, list) or not _all(dict, document):
        raise ValueError('it must be a list of objects, such as [{"size": 3}, {"size": 4}]')
    return document


def _records_in_object(document: Record) -> list[Record]:
    values = list(document.values())
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and _all(list, rows):
        if any(len(row) != len(names) for row in rows):
            raise ValueError('each row of "data" must have a value for each of "columns"')
        if len(set(map(str, names))) < len(names):
            raise ValueError('"columns" has a name twice')
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    tables = [value for value in values if isinstance(value, list) and value and _all(dict, value)]
    if len(tables) > 1:
        raise ValueError("it holds several lists of objects. Save the one that is meant by itself")
    if tables:
        return tables[0]
    if values and _all(list, values):
        if len(set(map(len, values))) > 1:
            raise ValueError("its columns differ in length")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and _all(dict, values):
        # pandas numbers the rows, either outside the columns or inside them.
        index = list(dict.fromkeys(itertools.chain.from_iterable(values)))
        if all(map(str.isdecimal, index)):
            return [{name: cells.get(row) for name, cells in document.items()} for row in index]
        if all(map(str.isdecimal, document)):
            return values
        raise ValueError("its keys could be rows or columns. Save it as a list of objects")
    return [document]


def _all(kind: type, values: list[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)


def _cells(path: Path, key: str, records: list[Record]) -> Any:
    cells = [record.get(key) for record in records]
    for row, cell in enumerate(cells):
        if cell is not None and not isinstance(cell, str):
            cells[row] = json.dumps(_with_numbers(cell), ensure_ascii=False)
    try:
        return pa.array(cells, pa.string())
    except UnicodeError:
        raise DataError(f"{key!r} in {path} holds half of a surrogate pair.") from None


def _with_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    if isinstance(value, dict):
        return dict(zip(value, map(_with_numbers, value.values()), strict=True))
    return json.loads(value) if isinstance(value, _Number) else value
