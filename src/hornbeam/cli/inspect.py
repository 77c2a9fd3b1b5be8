"""`hornbeam inspect`: each column of a file, as training would understand it; or a model."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hornbeam.cli.reading import FILE_HELP, add_reader_arguments, read_options
from hornbeam.columns.column import Array
from hornbeam.columns.files import TableFile, open_file
from hornbeam.columns.files.datasets import Roles, read_table
from hornbeam.columns.files.formats import expand, is_model_file
from hornbeam.columns.files.libsvm import LibSvmFile
from hornbeam.columns.files.sources import ColumnSource, infer_features
from hornbeam.columns.files.table import Survey
from hornbeam.columns.matching import spell_seconds
from hornbeam.columns.schema import TEMPORAL_KINDS, Feature, Schema
from hornbeam.errors import DataTypeError
from hornbeam.model.model import load
from hornbeam.runtime.display import aligned, counted, printable

_READINGS = {
    ",": "decimal comma",
    "mdy": "month first",
    "zeros": "leading zeros",
    "month": "no day",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"a model, or {FILE_HELP}")
    add_reader_arguments(parser)


def run(args: argparse.Namespace) -> None:
    first, *others = expand(args.file)
    if not others and args.format is None and is_model_file(first):
        print(load(first).describe())
        return
    file = open_file(args.file, read_options(args))
    describe = _describe_sparse if isinstance(file.files[0], LibSvmFile) else _describe_columns
    print("\n".join(describe(file)))


@dataclass
class _Tally:
    feature: Feature
    missing: int = 0
    low: float = np.inf
    high: float = -np.inf
    counts: Array = field(init=False)

    def __post_init__(self) -> None:
        self.counts = np.zeros(len(self.feature.categories or ()), dtype=np.int64)

    def add(self, values: Array) -> None:
        coded = self.feature.categories is not None
        present = values[values >= 0] if coded else values[~np.isnan(values)]
        self.missing += len(values) - len(present)
        if coded:
            self.counts += np.bincount(present.astype(np.int64), minlength=len(self.counts))
        elif len(present):
            self.low, self.high = min(self.low, present.min()), max(self.high, present.max())

    def summary(self) -> str:
        kind, categories = self.feature.kind, self.feature.categories
        if categories is not None:
            commonest = np.argsort(-self.counts, kind="stable")[:4]
            shown = ", ".join(printable(categories[code], 20) for code in commonest)
            return f"{len(categories):,} distinct: {shown}{', ...' * (len(categories) > 4)}"
        if self.low > self.high:
            return ""
        ends = [float(self.low), float(self.high)]
        if kind in TEMPORAL_KINDS:
            return " to ".join(spell_seconds(kind, end) for end in ends)
        if kind == "boolean":
            return ", ".join(dict.fromkeys(str(bool(end)).lower() for end in ends))
        return " to ".join(f"{end:.10g}" for end in ends)


def _heading(file: TableFile, num_rows: int, columns: str) -> str:
    parts = f" in {len(file.files)} files" if len(file.files) > 1 else ""
    return f"{counted(num_rows, 'row')}{parts}, {columns}; {file.layout}"


def _describe_columns(file: TableFile) -> Iterator[str]:
    wanted, everything = file.declared_types(), range(len(file.names))
    found = file.survey(everything, wanted)
    usable = [position for position in everything if _is_usable(file, position, found)]
    features = infer_features(file, usable, found, wanted)
    tallies = {position: _Tally(features[position]) for position in usable}
    schema = Schema(tuple(features[position] for position in usable))
    for batch in ColumnSource(schema, file, usable, found).batches():
        columns = (column for part in batch.parts for column in part.T)
        for tally, values in zip(tallies.values(), columns, strict=True):
            tally.add(values)
    rows = [["column", "type", "missing", "values"]]
    for position, name in enumerate(file.names):
        name = "(no name)" if position in file.nameless else name if file.named else str(position)
        if position not in tallies:
            rows.append([printable(name), "unusable", "", printable(file.stored_type(position))])
            continue
        tally, verdict = tallies[position], found.verdicts.get(position)
        is_read = verdict and (verdict.kind != "category" or verdict.reading == "zeros")
        note = _READINGS.get(verdict.reading or "") if verdict and is_read else None
        notes = ", ".join(filter(None, (tally.feature.unit, note)))
        kind = tally.feature.kind + (f" ({notes})" if notes else "")
        rows.append([printable(name), kind, f"{tally.missing:,}", tally.summary()])
    yield _heading(file, found.num_rows, counted(len(file.names), "column"))
    yield from aligned(rows, right={2})


def _is_usable(file: TableFile, position: int, found: Survey) -> bool:
    try:
        file.empty_column(position, found)
    except DataTypeError:
        return False
    return True


def _describe_sparse(file: TableFile) -> Iterator[str]:
    table = read_table(file, Roles())
    source = table.source
    stored = sum(batch.parts[0].nnz for batch in source.batches())
    width = len(source.schema.features)
    yield _heading(file, source.num_rows, counted(width, "numeric feature"))
    yield f"{counted(stored, 'value')} stored, {stored / (source.num_rows * width):.2%} of all"
    label = _Tally(Feature("label"))
    label.add(np.concatenate([part.label for part in file.files if isinstance(part, LibSvmFile)]))
    yield f"label: {label.summary() or 'none'}"
