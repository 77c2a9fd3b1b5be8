"""Casting the columns of a table file, batch by batch.

The file reader settles how numbers and dates are written (decimal commas, day first, words for no
value). Numbers then reach the cast as tidied text, not as floats, so no digit is lost on the way.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.casts.api import UnfitValueError, cast
from hornbeam.columns.casts.buffers import TEXT_TYPES, Column, DataType, null_unless
from hornbeam.columns.casts.spelling import is_number
from hornbeam.columns.files import ReadOptions, TableFile, open_file, spellings
from hornbeam.columns.files.survey import Evidence
from hornbeam.columns.files.verdicts import Verdict
from hornbeam.errors import DataError, DataTypeError, ParameterError


def cast_file(
    pattern: str | os.PathLike[str],
    casts: list[tuple[str, DataType]],
    options: ReadOptions,
    errors: Literal["raise", "null"],
) -> Any:
    """A `RecordBatchReader` of the whole table, with the named columns cast."""
    table = _CastTable(open_file(pattern, options), casts, errors)
    return table.cast_batches()


class _CastTable(TableFile):
    def __init__(
        self, table: TableFile, casts: list[tuple[str, DataType]], errors: Literal["raise", "null"]
    ) -> None:
        super().__init__(table.pattern, table.files, table.options)
        self.errors = errors
        self.targets: dict[int, DataType] = {}
        for name, target in casts:
            if (position := self.position(name)) in self.targets:
                raise ParameterError(f"Column {self.names[position]!r} is given two types.")
            self.targets[position] = target
        self.read_as = {
            position: "number" if is_number(target) else "date"
            for position, target in self.targets.items()
            if (is_number(target) or pa.types.is_temporal(target)) and self._is_written(position)
        }

    def _is_written(self, position: int) -> bool:
        stored = self.stored_type(position)
        if stored is not None and pa.types.is_dictionary(stored):
            stored = stored.value_type
        return stored is None or stored in TEXT_TYPES

    def declared_types(self) -> dict[int, str]:
        return super().declared_types() | self.read_as

    def decide(
        self, evidence: dict[int, Evidence], wanted: Mapping[int, str]
    ) -> dict[int, Verdict]:
        asked = evidence.keys() & self.read_as.keys()
        for position in asked if self.errors == "null" else ():
            self._forgive_strays(evidence[position], self.read_as[position])
        verdicts = super().decide(evidence, wanted)
        for position in asked:
            if verdicts[position].kind == "number":
                verdicts[position] = replace(verdicts[position], type=pa.large_string())
        return verdicts

    def _forgive_strays(self, evidence: Evidence, kind: str) -> None:
        """Let the readings that fit the most cells stand; the other cells become null."""
        given = self.options.decimal if kind == "number" else self.options.date_order
        readings = [given] if given else spellings.READINGS_OF_KIND[kind]
        most = max(evidence.fits[reading] for reading in readings)
        for reading in readings:
            if evidence.fits[reading] == most:
                evidence.misfits.pop(reading, None)
        if len(evidence.units) > 1:
            evidence.units.clear()

    def convert(self, cells: Any, verdict: Verdict | None) -> Any:
        if verdict is None or (verdict.kind, verdict.type) != ("number", pa.large_string()):
            return super().convert(cells, verdict)
        numbers = super().convert(cells, replace(verdict, type=pa.float64()))
        text = null_unless(pc.invert(pc.is_nan(numbers)), cells.cast(pa.large_string()))
        if verdict.unit:
            text = spellings.split_units(spellings.trimmed(text), any_unit=True)[0]
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        text = pc.replace_substring_regex(text, f"[^-+0-9a-zA-Z{verdict.reading}]", "")
        return pc.replace_substring(text, ",", ".")

    def cast_batches(self) -> Any:
        as_text = [self.names[p] for p in self.targets if p not in self.read_as]
        source = self.record_batches(as_text=as_text)
        schema = source.schema
        for position, target in self.targets.items():
            field = schema.field(position)
            if pa.types.is_timestamp(target) and pa.types.is_timestamp(field.type):
                target = self.targets[position] = pa.timestamp(target.unit, field.type.tz)
            # A cast that does not exist is refused before anything is written.
            self._cast(position, pa.nulls(0, field.type), 0)
            schema = schema.set(position, pa.field(field.name, target))

        def batches() -> Iterator[Any]:
            first_row = 0
            for batch in source:
                columns = [
                    self._cast(position, column, first_row) if position in self.targets else column
                    for position, column in enumerate(batch.columns)
                ]
                yield from pa.table(columns, schema=schema).to_batches()
                first_row += batch.num_rows

        return pa.RecordBatchReader.from_batches(schema, batches())

    def _cast(self, position: int, column: Column, first_row: int) -> Any:
        name, target = self.names[position], self.targets[position]
        if column.type in TEXT_TYPES and target == pa.bool_():
            text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
            column = null_unless(~spellings.means_missing(text, self.options.missing), text)
        elif column.type in TEXT_TYPES and pa.types.is_integer(target):
            # Whole numbers in a column with gaps are often saved as 3.0.
            column = pc.replace_substring_regex(column, r"\.0*$", "")
        try:
            return cast(column, target, errors=self.errors)
        except UnfitValueError as error:
            raise DataError(
                f"Column {name!r}, {self.place(first_row + error.row)}: {error.problem}. "
                "Choose another type, or pass --errors null to leave such cells empty."
            ) from None
        except DataTypeError as error:
            raise DataTypeError(f"Column {name!r}: {error}") from None
