"""One or more files as a single table whose columns each have one type."""

import functools
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.column import Column, as_column
from hornbeam.columns.files.delimited import DelimitedFile
from hornbeam.columns.files.formats import expand, open_raw
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.raw import RawBatch, RawFile
from hornbeam.columns.files.survey import Evidence
from hornbeam.columns.files.troubles import Trouble, refusal
from hornbeam.columns.files.verdicts import TEXT, Judge, Verdict, convert
from hornbeam.columns.matching import listed, locate_features, suggestion
from hornbeam.columns.schema import Feature, Schema, tidied
from hornbeam.errors import DataError
from hornbeam.runtime import log
from hornbeam.runtime.pool import run_tasks, thread_count

# A table whose cells take no more than this is parsed once and kept.
KEPT_BYTES = 1 << 26

# Enough of a column's values to tell text from spoiled numbers.
_CHECKED_LEVELS = 10_000


def folded(name: str) -> str:
    """A name without the differences that people do not mean: case, spacing and Unicode form."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", tidied(name)).casefold())


@dataclass(frozen=True)
class Survey:
    """What one pass found. `verdicts` covers the columns that are read from text.

    `levels` has the values of those that are categories, and `kept` the raw cells asked for.
    """

    num_rows: int
    verdicts: dict[int, Verdict]
    levels: dict[int, list[str]]
    kept: dict[int, list[Any]]


def open_file(pattern: str | os.PathLike[str], options: ReadOptions | None = None) -> "TableFile":
    options = options or ReadOptions()
    paths = expand(pattern)
    # Spark writes a partition of no rows as a file of no bytes.
    filled = [path for path in paths if path.stat().st_size] or paths
    if len(filled) < len(paths):
        log.warning(f"Leaving out {min(set(paths) - set(filled))}, which is empty.")
    return TableFile(os.fspath(pattern), [open_raw(path, options) for path in filled], options)


class TableFile:
    def __init__(self, pattern: str, files: list[RawFile], options: ReadOptions) -> None:
        self.pattern, self.files, self.options = pattern, files, options
        first = max(files, key=lambda file: len(file.names)) if not files[0].named else files[0]
        self.named, self.layout = first.named, first.layout
        self.nameless = {position for position, name in enumerate(first.names) if not name}
        self.names = _distinct_names(first.names)
        self._repeats_reported = self.unseen_reported = False
        if not self.names:
            raise DataError(f"{pattern} has no rows.")
        self._first, self.is_text = first, first.types is None
        self._stamps = [_stamp(file) for file in files]
        self._kept: tuple[list[int], list[RawBatch]] | None = None
        self.threads = thread_count(options.threads)

    @property
    def has_escapes(self) -> bool:
        """Whether a file has backslashes before its quotes, as Spark writes them."""
        return any(
            isinstance(file, DelimitedFile) and file.dialect.backslash == "quoted"
            for file in self.files
        )

    def position(self, name: str) -> int:
        """Of the column with this name, in any letter case, or failing that with this number."""
        if name in self.names:
            self._report_repeats([self.names.index(name)])
            return self.names.index(name)
        alike = [index for index, other in enumerate(self.names) if folded(other) == folded(name)]
        if len(alike) == 1:
            return alike[0]
        if not alike and name.isdecimal() and int(name) < len(self.names):
            return int(name)
        if not self.named:
            raise DataError(
                f"{self.pattern} has no column {name!r}: it has no header, so its columns are "
                f"numbered 0 to {len(self.names) - 1}. Pass {self.options.spell('header', True)} "
                "if it does have one."
            )
        raise DataError(
            f"{self.pattern} has no column {name!r}."
            + (suggestion(name, self.names) or f" Its columns are {listed(self.names, 20)}.")
        )

    def _report_repeats(self, used: Iterable[int]) -> None:
        """Warn, once, if columns that are to be used share their names with others."""
        given = self._first.names
        if self._repeats_reported or len(set(given)) == len(given):
            return
        repeated = {name for name, count in Counter(given).items() if name and count > 1}
        if repeated := repeated.intersection(given[position] for position in used):
            numbered = [new for old, new in zip(given, self.names, strict=True) if old in repeated]
            log.warning(
                f"{self.pattern} has several columns named {listed(sorted(repeated))}. "
                f"They are read as {listed(numbered)}."
            )
            self._repeats_reported = True

    def stored_type(self, position: int) -> Any:
        """The column's Arrow type in the files, or None where they hold only text."""
        if self.is_text:
            return None
        found = [file.types[at[position]] for file, at in self._aligned if file.types]
        try:
            schemas = [pa.schema([("column", kind)]) for kind in found]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            raise DataError(
                f"Column {self.names[position]!r} has different types in the files of "
                f"{self.pattern}: {', '.join(sorted(set(map(str, found))))}. Convert them to one."
            ) from None

    def declared_types(self) -> dict[int, str]:
        return {self.position(name): kind for name, kind in self.options.types.items()}

    def survey(
        self,
        positions: Sequence[int],
        wanted: Mapping[int, str],
        keep: Collection[int] = (),
        max_levels: float = math.inf,
        features: Mapping[int, Feature] | None = None,
    ) -> Survey:
        """Read every row, to count them and to type the columns of text among `positions`.

        A column's values are no longer collected once there are `max_levels` of them.
        `features` has what a model knows of the columns.
        """
        self._report_repeats(positions)
        is_text, features = self.is_text, features or {}
        textual = [p for p in positions if is_text or self.holds_text(p, wanted.get(p))]
        # Where a model supplies the categories, their columns have nothing left to tell.
        settled = {p for p in textual if wanted.get(p, is_text or "category") == "category"}
        settled = set() if max_levels else settled
        declared = {self.position(name) for name in self.options.types}
        evidence = {}
        for position in (p for p in textual if p not in settled):
            known = features.get(position, Feature(""))
            evidence[position] = Evidence(
                self.options.missing,
                wanted.get(position),
                max_levels,
                self.options.first_year or known.first_year,
                any_unit=position in declared or known.unit is not None,
            )
        read = list(dict.fromkeys(positions if is_text else [*evidence, *keep]))
        kept: dict[int, list[Any]] = {position: [] for position in keep}
        held: list[RawBatch] = []
        num_rows = size = 0
        for batch in self.raw_batches(read):
            cells = dict(zip(read, batch.columns, strict=True))
            self._observe(evidence, cells, batch)
            for position in keep:
                # A copy, or one column could keep the memory of its whole batch.
                kept[position].append(pa.concat_arrays([cells[position]]))
            num_rows += batch.num_rows
            size += sum(column.nbytes for column in batch.columns)
            held = [*held, batch] if is_text and size <= KEPT_BYTES else []
        if held:
            self._kept = read, held
        self.pool_evidence(list(evidence.values()))
        # A string column of a typed format stays text unless it is asked to be something else.
        stored = {p for p in evidence if not is_text and p not in wanted}
        judge = self._judge(evidence, wanted)
        verdicts = self.decide({p: e for p, e in evidence.items() if p not in stored}, wanted)
        verdicts |= {p: judge.stored_text(self.names[p], evidence[p]) for p in stored}
        for position in (features.keys() & verdicts.keys()) - declared:
            verdicts[position] = judge.with_unit_checked(
                features[position], evidence[position], verdicts[position]
            )
        levels = self._levels(evidence, verdicts, judge)
        self._report([verdicts[position].trouble for position in sorted(verdicts)])
        return Survey(num_rows, verdicts | dict.fromkeys(settled, TEXT), levels, kept)

    def _report(self, troubles: list[Trouble | None]) -> None:
        if grave := [trouble for trouble in troubles if trouble and trouble.refuses]:
            raise refusal(self.pattern, grave, self.options)
        for trouble in filter(None, troubles):
            log.warning(str(trouble))

    def pool_evidence(self, evidence: list[Evidence]) -> None:
        """A subclass that reads only some of a table's rows adds here what the others show."""

    def pool_values(self, evidence: list[Evidence]) -> None:
        """Likewise for the distinct values alone, after a second pass has collected them."""

    def holds_text(self, position: int, wanted: str | None = None) -> bool:
        kind = self.stored_type(position)
        if pa.types.is_dictionary(kind) and wanted not in (None, "category"):
            kind = kind.value_type
        return kind in (pa.string(), pa.large_string(), pa.string_view())

    def is_blank(self, position: int) -> bool:
        cells = (batch.columns[0] for batch in self.raw_batches([position]))
        trimmed = (self.convert(c, TEXT if self.is_text else None) for c in cells)
        return all(column.null_count == len(column) for column in trimmed)

    def _observe(
        self, evidence: dict[int, Evidence], cells: dict[int, Any], batch: RawBatch
    ) -> None:
        pairs = [(found, cells[position]) for position, found in evidence.items()]
        run_tasks(
            lambda i: pairs[i][0].observe(_as_string(pairs[i][1]), batch.place),
            len(pairs),
            self.threads if batch.num_rows > 1000 else 1,
        )

    def decide(
        self, evidence: dict[int, Evidence], wanted: Mapping[int, str]
    ) -> dict[int, Verdict]:
        """What each column is. A subclass that returns verdicts of its own extends `convert`."""
        judge = self._judge(evidence, wanted)
        return {p: judge.decide(self.names[p], e, wanted.get(p)) for p, e in evidence.items()}

    def _judge(self, evidence: dict[int, Evidence], wanted: Mapping[int, str]) -> Judge:
        first = self._first
        delimiter = first.dialect.delimiter if isinstance(first, DelimitedFile) else ""
        telling = [found for p, found in evidence.items() if wanted.get(p) != "category"]
        return Judge(telling, self.options, delimiter)

    def _levels(
        self, evidence: dict[int, Evidence], verdicts: dict[int, Verdict], judge: Judge
    ) -> dict[int, list[str]]:
        """The values of each category. Those that look like spoiled numbers get their trouble."""
        categories = [p for p, v in verdicts.items() if v.kind == "category" and not v.trouble]
        again = [position for position in categories if not evidence[position].distinct_is_complete]
        for batch in self.raw_batches(again) if again else ():
            for position, cells in zip(again, batch.columns, strict=True):
                evidence[position].distinct.add(pc.unique(_as_string(cells)))
        self.pool_values([evidence[position] for position in again])
        levels = {}
        for position in categories:
            found, verdict = evidence[position], verdicts[position]
            values = found.distinct.values()
            trimmed = pc.unique(convert(values, TEXT, self.options.missing)).drop_null()
            trouble = judge.check_category(self.names[position], found, verdict, trimmed)
            verdicts[position] = replace(verdict, trouble=trouble)
            levels[position] = self.convert(values, verdict).drop_null().unique().to_pylist()
        return levels

    def convert(self, cells: Any, verdict: Verdict | None) -> Any:
        if verdict is None:
            return cells
        if verdict.kind == "category" and not self.is_text:
            named = pa.array(self.options.missing, pa.string())
            cells = _as_string(cells)
            return pc.if_else(pc.is_in(cells, named), None, cells) if len(named) else cells
        return convert(_as_string(cells), verdict, self.options.missing)

    def column(self, cells: Any, position: int, found: Survey) -> Column:
        converted = self.convert(cells, found.verdicts.get(position))
        return as_column(converted, f"Column {self.names[position]!r}")

    def empty_column(self, position: int, found: Survey) -> Column:
        """No rows of the column: enough to learn its kind, or that it cannot be a feature."""
        return self.column(pa.nulls(0, self.stored_type(position) or pa.string()), position, found)

    def raw_batches(self, positions: Sequence[int]) -> Iterator[RawBatch]:
        if self._kept is not None and set(positions) <= set(self._kept[0]):
            index = {position: at for at, position in enumerate(self._kept[0])}
            for batch in self._kept[1]:
                yield replace(batch, columns=[batch.columns[index[p]] for p in positions])
            return
        types = [self.stored_type(position) for position in positions]
        for (file, at), stamp in zip(self._aligned, self._stamps, strict=True):
            for batch in file.batches([at[position] for position in positions]):
                if _stamp(file) != stamp:
                    raise DataError(f"{file.path} changed while it was being read.")
                pairs = zip(batch.columns, types, strict=True)
                columns = [c if kind in (None, c.type) else c.cast(kind) for c, kind in pairs]
                yield replace(batch, columns=columns)

    def place(self, row: int) -> str:
        """Where a row of the table is in its file, found by reading up to it."""
        for batch in (batch for file in self.files for batch in file.batches([])):
            if row < batch.num_rows:
                return batch.place(row)
            row -= batch.num_rows
        raise IndexError(row)

    def record_batches(self, as_text: Collection[str] = ()) -> Any:
        """The whole table as a `RecordBatchReader`. Text formats keep `as_text` columns as text."""
        positions = range(len(self.names))
        self._report_repeats(positions)
        plain = set(map(self.position, as_text))
        wanted, verdicts = self.declared_types(), {}
        if self.is_text:
            typed = [position for position in positions if position not in plain]
            verdicts = (
                dict.fromkeys(plain, TEXT)
                | self.survey(typed, wanted, (), _CHECKED_LEVELS).verdicts
            )
        elif wanted:
            verdicts = self.survey(list(wanted), wanted, (), _CHECKED_LEVELS).verdicts
        # Whole numbers too long for any Arrow integer are identifiers, and keep all their digits.
        # Nor do amounts lose their signs, or months gain a day, unless that is asked for.
        verdicts |= {
            position: TEXT
            for position, verdict in verdicts.items()
            if position not in wanted
            and (verdict.loses_digits or verdict.unit or verdict.reading == "month")
        }
        types = [verdicts[p].type if p in verdicts else self.stored_type(p) for p in positions]
        schema = pa.schema(zip(self.names, types, strict=True))
        batches = (
            pa.record_batch(
                [self.convert(cells, verdicts.get(p)) for p, cells in enumerate(batch.columns)],
                schema,
            )
            for batch in self.raw_batches(positions)
        )
        return pa.RecordBatchReader.from_batches(schema, batches)

    @functools.cached_property
    def _aligned(self) -> list[tuple[RawFile, Sequence[int]]]:
        """Each file, with its own position of each of the table's columns."""
        return [(file, self._align(file)) for file in self.files]

    def _align(self, file: RawFile) -> Sequence[int]:
        first, names = self._first, _distinct_names(file.names)
        if (file.named, file.types is None) == (first.named, first.types is None):
            if names == self.names:
                return range(len(names))
            if sorted(map(folded, names)) == sorted(map(folded, self.names)):
                return locate_features(Schema(tuple(map(Feature, self.names))), names, folded)
        odd = sorted(set(names) ^ set(self.names))
        difference = f"only one has {listed(odd)}" if odd else f"{file.layout}; {first.layout}"
        raise DataError(f"{file.path} and {first.path} are not parts of one table: {difference}.")


def _distinct_names(given: list[str]) -> list[str]:
    """A name for every column. Repeats are numbered as pandas numbers them: a, a.1, a.2."""
    names = [name or f"Column_{position}" for position, name in enumerate(given)]
    taken, repeats = set(names), dict[str, int]()
    for position, name in enumerate(names):
        if name in repeats:
            while names[position] in taken:
                repeats[name] += 1
                names[position] = f"{name}.{repeats[name]}"
            taken.add(names[position])
        repeats.setdefault(name, 0)
    return names


def _stamp(file: RawFile) -> tuple[int, int]:
    status = file.path.stat()
    return status.st_size, status.st_mtime_ns


def _as_string(cells: Any) -> Any:
    return cells if cells.type == pa.string() else cells.cast(pa.large_string())
