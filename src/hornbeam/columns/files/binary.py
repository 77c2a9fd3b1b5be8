"""Parquet and Arrow IPC files, whose columns bring their own types."""

import bisect
import contextlib
import copy
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from hornbeam.columns.files import raw
from hornbeam.errors import DataError


class _BinaryFile:
    layout = ""
    named = True
    first_row = 0

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading() as file:
            schema = self._schema(file)
        self._stored_names: list[str] = schema.names
        # pandas stores an index that has no name as a column.
        self.names = ["" if name.startswith("__index_level_") else name for name in schema.names]
        self.types: list[Any] | None = schema.types

    def batches(self, positions: Sequence[int]) -> Iterator[raw.RawBatch]:
        size = max(1, raw.BATCH_CELLS // max(8, len(positions)))
        names: list[str] | None = [self._stored_names[position] for position in positions]
        keys: Sequence[int | str] = names or ()
        if len(set(self._stored_names)) < len(self._stored_names):
            names, keys = (
                None,
                positions,
            )  # A repeated name cannot pick its column, so all are read.
        start = self.first_row
        with self._reading() as file:
            for stored in self._record_batches(file, names, size):
                for offset in range(0, stored.num_rows, size):
                    batch = stored.slice(offset, size)
                    batch.validate(full=True)
                    rows = range(start, start + batch.num_rows)
                    yield raw.RawBatch(list(map(batch.column, keys)), self.path, "row", rows)
                    start = rows.stop

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Any]:
        with pa.OSFile(str(self.path)) as file:
            try:
                yield file
            except MemoryError:
                raise
            except (pa.ArrowException, OSError) as error:
                reason = str(error).partition("\n")[0]
                raise DataError(f"{self.path} cannot be read as {self.layout}: {reason}") from None

    def _schema(self, file: Any) -> Any:
        raise NotImplementedError

    def _record_batches(self, file: Any, names: list[str] | None, size: int) -> Iterator[Any]:
        raise NotImplementedError


class ParquetFile(_BinaryFile):
    layout = "Parquet"
    _first_group = 0

    def row_groups(self) -> list[int]:
        """How many rows each has."""
        with self._reading() as file:
            footer = self._open(file).metadata
            return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]

    def from_row(self, row: int) -> "ParquetFile":
        """The same file, read from the start of the row group that holds `row`."""
        starts, rest = list(itertools.accumulate(self.row_groups(), initial=0)), copy.copy(self)
        rest._first_group = bisect.bisect_right(starts, row) - 1
        rest.first_row = starts[rest._first_group]
        return rest

    def _schema(self, file: Any) -> Any:
        return self._open(file).schema_arrow

    def _record_batches(self, file: Any, names: list[str] | None, size: int) -> Iterator[Any]:
        parquet = self._open(file)
        # One row group a call, or the reader keeps every group it has passed.
        for group in range(self._first_group, parquet.num_row_groups):
            yield from parquet.iter_batches(size, row_groups=[group], columns=names)

    def _open(self, file: Any) -> Any:
        import pyarrow.parquet

        return pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)


class ArrowFile(_BinaryFile):
    layout = "Arrow IPC"

    def _schema(self, file: Any) -> Any:
        return self._open(file).schema

    def _record_batches(self, file: Any, names: list[str] | None, size: int) -> Iterator[Any]:
        reader = self._open(file)
        if isinstance(reader, pa.RecordBatchReader):
            yield from reader
        else:
            yield from map(reader.get_batch, range(reader.num_record_batches))

    def _open(self, file: Any) -> Any:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        return pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
