"""One rank's share of a table in files: an even range of its rows, with queries kept whole.

A rank reads only the files, and of Parquet only the row groups, that hold its rows. The ranks pool
what they learn about the columns, so that all read them as one process would.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam.columns.column import Array
from hornbeam.columns.files import FileTable, TableFile, side_files
from hornbeam.columns.files.binary import ParquetFile
from hornbeam.columns.files.datasets import Roles, read_columns, read_table
from hornbeam.columns.files.libsvm import LibSvmFile
from hornbeam.columns.files.raw import RawBatch, RawFile
from hornbeam.columns.files.sources import ColumnSource
from hornbeam.columns.files.survey import Distinct, Evidence
from hornbeam.columns.schema import Schema
from hornbeam.columns.views import ChosenRows
from hornbeam.comm import LAND, Communicator
from hornbeam.errors import DataError
from hornbeam.training.agreement import digest
from hornbeam.training.schemas import shared_schema


def read_share(
    file: TableFile, roles: Roles, schema: Schema | None, categorical: Any, comm: Communicator
) -> FileTable:
    """Like `read_table`, and collective."""
    if comm.size == 1:
        return read_table(file, roles, schema, categorical)
    _check_same_files(file, comm)
    if isinstance(file.files[0], LibSvmFile):
        return _share_of_sparse(read_table(file, roles, schema, categorical), comm)
    counts = _count_rows(file.files, comm)
    if (total := sum(counts)) == 0:
        raise DataError(f"{file.pattern} has no rows.")
    beside = side_files.read([part.path for part in file.files], total, file.options.encoding)
    rows = _even_share(total, beside.get("group"), comm)
    query_column = None if "group" in beside else roles.group
    if query_column is not None:
        starts = comm.allgather_json(_next_query(file, counts, query_column, rows.start, comm))
        rows = range(*[*starts, total][comm.rank :][:2])
    table = read_columns(_SharedFile(file, counts, rows, comm), roles, schema, categorical)
    if query_column is not None:
        _check_sorted(file, _hashed_queries(table.file, query_column, rows.start), comm)
    assert isinstance(table.source, ColumnSource)
    source = replace(
        table.source, schema=schema or shared_schema(table.source.schema, table.source, comm)
    )
    return replace(table, source=source, **_fields_of(rows, beside))


def _check_same_files(file: TableFile, comm: Communicator) -> None:
    listing = [(part.path.name, part.path.stat().st_size) for part in file.files]
    seen = comm.allgather_json(digest(repr(listing).encode()))
    if others := [rank for rank, own in enumerate(seen) if own != seen[0]]:
        raise DataError(
            f"Rank 0 and rank {others[0]} find different files at {file.pattern}. "
            "Put the table where every rank can read all of it."
        )


def _count_rows(files: list[RawFile], comm: Communicator) -> list[int]:
    own = files[len(files) * comm.rank // comm.size : len(files) * (comm.rank + 1) // comm.size]
    counts = [
        sum(file.row_groups())
        if isinstance(file, ParquetFile)
        else sum(batch.num_rows for batch in file.batches([]))
        for file in own
    ]
    return [count for share in comm.allgather_json(counts) for count in share]


def _even_share(total: int, group: Array | None, comm: Communicator) -> range:
    """Rounded up, so that rank 0 always has a row."""
    ends = [-(-total * rank // comm.size) for rank in (comm.rank, comm.rank + 1)]
    if group is not None:
        offsets = np.append(0, np.cumsum(group))
        ends = offsets[offsets.searchsorted(ends)].tolist()
    return range(*ends)


def _next_query(
    file: TableFile, counts: list[int], position: int, row: int, comm: Communicator
) -> int:
    """The first row from `row` on with which a query begins."""
    if row == 0:
        return 0
    rest = _SharedFile(file, counts, range(row - 1, sum(counts)), comm)
    _, size = next(_queries(rest, position))
    return row - 1 + size


def _queries(file: TableFile, position: int) -> Iterator[tuple[Any, int]]:
    """The name and the size of each in turn."""
    cells = (
        cell for batch in file.raw_batches([position]) for cell in batch.columns[0].to_pylist()
    )
    names = (cell.strip() if file.is_text and cell else cell for cell in cells)
    return ((name, sum(1 for _ in same)) for name, same in itertools.groupby(names))


def _hashed_queries(share: TableFile, position: int, row: int) -> Array:
    """For each query of a share that begins at `row`, a hash of its name, and its first row."""
    found = []
    for name, size in _queries(share, position):
        found.append((int(digest(repr(name).encode()), 16), row))
        row += size
    return np.array(found, np.uint64).reshape(-1, 2)


def _check_sorted(file: TableFile, queries: Array, comm: Communicator) -> None:
    """Refuse a query that is in two shares. Equal hashes meet on one rank."""
    judges = queries[:, 0] % comm.size
    met = np.concatenate(comm.alltoall([queries[judges == rank] for rank in range(comm.size)]))
    returns = np.delete(met[:, 1], np.unique(met[:, 0], return_index=True)[1])
    if rows := [*itertools.chain(*comm.allgather_json(np.sort(returns)[:1].tolist()))]:
        raise DataError(
            f"An earlier query comes back on {file.place(min(rows))}. Sort the rows by query."
        )


def _fields_of(rows: range, whole: dict[str, Any]) -> dict[str, Any]:
    fields = {name: values[rows.start : rows.stop].copy() for name, values in whole.items()}
    if "group" in whole:
        ends = np.cumsum(whole["group"])
        fields["group"] = whole["group"][(ends > rows.start) & (ends <= rows.stop)]
    return fields


def _share_of_sparse(table: FileTable, comm: Communicator) -> FileTable:
    """Only all of its lines tell how wide a LibSVM table is, so every rank passes over them."""
    rows = _even_share(table.source.num_rows, table.group, comm)
    names = ("label", *side_files.FIELDS.values())
    whole = {name: values for name in names if (values := getattr(table, name)) is not None}
    counts = [len(part.label) for part in table.file.files if isinstance(part, LibSvmFile)]
    return replace(
        table,
        source=ChosenRows(table.source, np.arange(rows.start, rows.stop)),
        file=_SharedFile(table.file, counts, rows, comm),
        **_fields_of(rows, whole),
    )


class _Window:
    """The `rows` of a file, which keep their places in it."""

    def __init__(self, file: RawFile, rows: range) -> None:
        self._file, self._rows = file, rows
        self.path, self.names, self.named = file.path, file.names, file.named
        self.types, self.layout = file.types, file.layout

    def batches(self, positions: Sequence[int]) -> Iterator[RawBatch]:
        file, rows, start = self._file, self._rows, 0
        if not rows:
            return
        if isinstance(file, ParquetFile):
            file = file.from_row(rows.start)
            start = file.first_row
        for batch in file.batches(positions):
            own = slice(max(rows.start - start, 0), min(rows.stop - start, batch.num_rows))
            if own.start < own.stop:
                columns = [column[own] for column in batch.columns]
                yield replace(batch, columns=columns, numbers=batch.numbers[own])
            start += batch.num_rows
            if start >= rows.stop:
                return


class _SharedFile(TableFile):
    def __init__(
        self, whole: TableFile, counts: list[int], rows: range, comm: Communicator
    ) -> None:
        super().__init__(whole.pattern, whole.files, whole.options)
        starts = itertools.accumulate(counts, initial=0)
        self.files = [
            _Window(file, range(max(rows.start - start, 0), min(rows.stop - start, count)))
            for file, start, count in zip(whole.files, starts, counts, strict=False)
        ]
        self._comm = comm

    def is_blank(self, position: int) -> bool:
        return bool(self._comm.allreduce(super().is_blank(position), LAND))

    def pool_evidence(self, evidence: list[Evidence]) -> None:
        shares = self._comm.allgather_json([found.to_json() for found in evidence])
        for found, *by_rank in zip(evidence, *shares, strict=True):
            found.take_all(by_rank)
        self.pool_values(evidence)

    def pool_values(self, evidence: list[Evidence]) -> None:
        own = [found.distinct.values().to_pylist() for found in evidence]
        for found, *by_rank in zip(evidence, *self._comm.allgather_json(own), strict=True):
            found.distinct = Distinct(math.inf)
            found.distinct.add(pa.array(itertools.chain(*by_rank), pa.large_string()))
