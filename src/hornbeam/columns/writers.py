"""Writing a stream of record batches as the kind of file that its name asks for.

The file appears whole or not at all. In CSV and TSV all text is quoted and nothing else is, so
`"007"` stays text and `""` differs from a missing value.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hornbeam.columns.casts.api import cast
from hornbeam.columns.casts.buffers import TEXT_TYPES
from hornbeam.errors import DataTypeError, HornbeamWarning, ParameterError
from hornbeam.runtime.files import atomic_write

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".feather", ".ipc")
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_CODECS = {".gz": "gzip", ".zst": "zstd"}

# Spreadsheets run such a cell even when it is quoted. A number or a lone sign runs nothing.
_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^\s*[=+\-@]$|^\s*[+-](\d*[.,]?\d+([eE][+-]?\d+)?|Infinity)$"


def output_format(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """The suffix that names the format, and the compression."""
    name = Path(Path(path).name.lower())
    codec = _CODECS.get(name.suffix)
    suffix = Path(name.stem).suffix if codec else name.suffix
    if suffix in (*_DELIMITERS, *_JSON_LINES) or (suffix in _PARQUET + _ARROW and not codec):
        return suffix, codec
    raise ParameterError(
        f"The name {os.fspath(path)!r} does not say what to write. End it in .parquet, .arrow, "
        ".csv, .tsv or .jsonl; the last three may add .gz or .zst."
    )


def write_table(path: str | os.PathLike[str], batches: Any, *, verbatim: bool = False) -> None:
    """Write a `pyarrow.RecordBatchReader`. `verbatim` is as for `write_csv`."""
    suffix, codec = output_format(path)
    with atomic_write(path) as file:
        if suffix in _PARQUET:
            _write_parquet(file, batches)
        elif suffix in _ARROW:
            _write_arrow(file, batches)
        else:
            pieces = (
                _json_pieces(batches)
                if suffix in _JSON_LINES
                else _csv_pieces(batches, _DELIMITERS[suffix], verbatim)
            )
            # Compressed pieces end to end are a valid file in both formats.
            for piece in pieces:
                file.write(pa.compress(piece, codec) if codec else piece)


def write_csv(
    file: BinaryIO, batches: Any, *, delimiter: str = ",", verbatim: bool = False
) -> None:
    """Write a `pyarrow.RecordBatchReader` to an open file, under a header.

    Unless `verbatim`, text that a spreadsheet would run as a formula gets an apostrophe before it,
    with a warning.
    """
    file.writelines(_csv_pieces(batches, delimiter, verbatim))


def _csv_pieces(batches: Any, delimiter: str, verbatim: bool) -> Iterator[Any]:
    names = batches.schema.names
    guarded: dict[str, None] = {}

    def cells(name: str, column: Any) -> Any:
        column = _readable(column)
        if pa.types.is_nested(column.type):
            column = cast(column, pa.large_string())
        if verbatim or column.type != pa.large_string():
            return column
        risky = pc.match_substring_regex(column, _FORMULA)
        if pc.any(risky).as_py():
            risky = pc.and_not(risky, pc.match_substring_regex(column, _HARMLESS))
        if not pc.any(risky).as_py():
            return column
        guarded[name] = None
        return pc.if_else(risky, pc.binary_replace_slice(column, 0, 0, "'"), column)

    def lines(columns: list[Any]) -> Any:
        if len(columns) == 1 and columns[0].null_count:
            return _lone_column_lines(columns[0])
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table(columns, names), sink, options)
        return sink.getvalue()

    yield lines([cells(name, pa.array([name])) for name in names])
    for batch in batches:
        yield lines(_each_column(cells, batch))
    if guarded:
        warnings.warn(
            f"Text in {', '.join(map(repr, guarded))} starts like a spreadsheet formula, so an "
            "apostrophe was put before it. To keep it as it is, write Parquet or use "
            "hornbeam cast --verbatim.",
            HornbeamWarning,
            stacklevel=2,
        )


def _lone_column_lines(column: Any) -> bytes:
    """Missing values as NA: alone on its line, an empty cell is a line that readers skip."""
    cells = column.cast(pa.large_string()).to_pylist()
    if column.type == pa.large_string():
        cells = [None if cell is None else '"' + cell.replace('"', '""') + '"' for cell in cells]
    return "".join(f"{'NA' if cell is None else cell}\n" for cell in cells).encode()


def _json_pieces(batches: Any) -> Iterator[bytes]:
    def values(_: str, column: Any) -> Any:
        column = _readable(column)
        if pa.types.is_temporal(column.type):
            column = column.cast(pa.large_string())
        return column.to_pylist()

    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    names = batches.schema.names
    if len(set(names)) < len(names):
        raise DataTypeError("JSON Lines cannot hold two columns of one name. Write CSV instead.")
    yield b""  # A compressed file needs a piece even when there are no rows.
    for batch in batches:
        rows = zip(*_each_column(values, batch), strict=True)
        yield "".join(encode(dict(zip(names, row, strict=True))) + "\n" for row in rows).encode()


def _write_parquet(file: BinaryIO, batches: Any) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(file, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_arrow(file: BinaryIO, batches: Any) -> None:
    # The file format allows one dictionary a column, and a stream may bring one a batch.
    schema = pa.schema(
        field.with_type(_decoded(pa.nulls(0, field.type)).type) for field in batches.schema
    )
    with pa.ipc.new_file(file, schema) as writer:
        for batch in batches:
            writer.write_table(pa.table([_decoded(column) for column in batch], schema=schema))


def _decoded(column: Any) -> Any:
    if not pa.types.is_dictionary(column.type):
        return column
    if column.type.value_type in (pa.string(), pa.string_view()):
        return cast(column, pa.string())
    return column.dictionary_decode()


def _readable(column: Any) -> Any:
    """The column with no dictionary or extension, and with text or UTF-8 bytes as large strings."""
    column = _decoded(column)
    if str(column.type) == "extension<arrow.uuid>":
        column = pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    elif isinstance(column, pa.ExtensionArray):
        column = column.storage
    is_bytes = column.type in _BYTES or pa.types.is_fixed_size_binary(column.type)
    return column.cast(pa.large_string()) if is_bytes or column.type in TEXT_TYPES else column


def _each_column(prepare: Callable[[str, Any], Any], batch: Any) -> list[Any]:
    prepared = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        try:
            prepared.append(prepare(name, column))
        except (DataTypeError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise DataTypeError(
                f"Column {name!r} of type {column.type} cannot be written as text. "
                "Write .parquet or .arrow instead."
            ) from None
    return prepared
