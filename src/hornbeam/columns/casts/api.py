"""`cast` and `cast_batches`."""

import importlib
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from hornbeam.columns.casts import integer_text
from hornbeam.columns.casts.buffers import TEXT_TYPES, Column, DataType, valid_rows
from hornbeam.columns.casts.chunks import Capacity, bytes_beside_text, offset_dtype, plan_chunks
from hornbeam.columns.casts.conversion import can_convert, convert, what_fits
from hornbeam.columns.casts.inputs import as_chunks, as_type, is_stream
from hornbeam.columns.casts.memory import require_memory
from hornbeam.columns.casts.segments import measure_segments
from hornbeam.columns.casts.spelling import can_spell, spell
from hornbeam.errors import ColumnOverflowError, DataError, DataTypeError, ParameterError
from hornbeam.runtime.pool import run_tasks, thread_count

_CONVERTED_ROWS = 1 << 18
_LEAST_BUDGET = 64


class UnfitValueError(DataError):
    """A value that the target type cannot hold. `row` counts from 0."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f'Row {self.row}: {self.problem}. Pass errors="null" to make such values null.'


def cast(
    values: Any,
    type: Any,
    *,
    errors: Literal["raise", "null"] = "raise",
    overflow: Literal["split", "raise"] = "split",
    device: Literal["cpu", "cuda"] = "cpu",
    threads: int | None = None,
    offset_limit: int | None = None,
) -> Any:
    """Convert a column to the Arrow type `type`, and return a `pyarrow.ChunkedArray`.

    `values` is an Arrow or NumPy array, a pandas or Polars series, a list or a `Ragged`.
    A value that does not fit raises `DataError` with its row, or with `errors="null"` is null.

    Text is measured before it is allocated. If it is more than one chunk's offsets can address
    (or than `offset_limit`), it is split, or with `overflow="raise"` raises `ColumnOverflowError`.
    A result too large for the memory that is left raises `MemoryError`.
    """
    _check_choice("overflow", overflow, ("split", "raise"))
    caster = _Caster.checked(type, errors, device, threads, offset_limit)
    chunks = caster.open(values)
    if caster.makes_text:
        return pa.chunked_array(caster.whole_text(chunks, overflow), caster.target)
    return pa.chunked_array(caster.whole_conversion(chunks), caster.target)


def cast_batches(
    values: Any,
    type: Any,
    *,
    max_bytes: int = 64 << 20,
    errors: Literal["raise", "null"] = "raise",
    device: Literal["cpu", "cuda"] = "cpu",
    threads: int | None = None,
    offset_limit: int | None = None,
) -> Iterator[Any]:
    """As `cast`, but yield `pyarrow.Array`s whose buffers take at most `max_bytes` each.

    `values` is a column, or an iterator or list of columns, read one at a time as results are
    asked for. Errors count rows from the start of the stream.
    """
    _check_count("max_bytes", max_bytes, _LEAST_BUDGET)
    caster = _Caster.checked(type, errors, device, threads, offset_limit)
    opened = map(caster.open, values) if is_stream(values) else [caster.open(values)]
    return caster.stream(opened, int(max_bytes))


@dataclass(frozen=True)
class _Caster:
    """Casts columns to one type, with options that have been checked."""

    target: DataType
    errors: str
    device: str
    threads: int
    offset_limit: int

    @classmethod
    def checked(
        cls, kind: Any, errors: str, device: str, threads: int | None, offset_limit: int | None
    ) -> "_Caster":
        _check_choice("errors", errors, ("raise", "null"))
        _check_choice("device", device, ("cpu", "cuda"))
        target = as_type(kind)
        # No text comes near 2**62 bytes, and the planner's sums need room above the limit.
        highest = min(int(np.iinfo(offset_dtype(target)).max), 2**62)
        if offset_limit is not None:
            _check_count("offset_limit", offset_limit, 1)
            highest = min(highest, int(offset_limit))
        return cls(target, errors, device, thread_count(threads), highest)

    @property
    def makes_text(self) -> bool:
        return self.target in (pa.string(), pa.large_string())

    @property
    def kernels(self) -> ModuleType:
        if self.device == "cpu":
            return integer_text
        # By name, because the back ends are a layer above columns.
        return importlib.import_module("hornbeam.backends.cuda.integer_text")

    def open(self, values: Any) -> list[Any]:
        source, chunks = as_chunks(values, self.device)
        if self.device == "cuda":
            if not (self.makes_text and pa.types.is_integer(source)):
                raise ParameterError(
                    f'device="cuda" casts integers to strings, not {source} to {self.target}. '
                    'Use device="cpu".'
                )
            # With no GPU, even an empty column is an error.
            self.kernels.measure(np.empty(0, np.int64), None, 1, self.threads)
        if not (can_spell(source) if self.makes_text else can_convert(source, self.target)):
            raise DataTypeError(
                f"There is no cast from {source} to {self.target}. Numbers, booleans, dates, "
                "timestamps and nests of them become string or large_string; strings become any "
                "of the first four; numbers become numbers; dates and timestamps become each "
                "other, but a timestamp neither gains nor loses a time zone."
            )
        return chunks

    def whole_text(self, chunks: list[Any], overflow: str) -> list[Column]:
        segments = list(measure_segments(chunks, self.kernels, self.threads))
        num_rows = sum(map(len, chunks))
        num_bytes = sum(size for segment in segments for _, size in segment.blocks)
        what = f"The text of {num_rows:,} rows"
        if overflow == "raise" and num_bytes > self.offset_limit:
            raise ColumnOverflowError(
                f"{what} needs {num_bytes:,} bytes, and one {self.target} chunk holds at most "
                f'{self.offset_limit:,}. Use overflow="split" for several chunks, '
                "pa.large_string() for 64-bit offsets, or cast_batches to stream it."
            )
        require_memory(
            num_bytes + num_rows * bytes_beside_text(self.target),
            f"{what} ({num_bytes:,} bytes), with its offsets,",
        )
        plans = list(plan_chunks(segments, self._offset_capacity()))
        return [plan.build(self.target) for plan in plans] or [pa.array([], self.target)]

    def whole_conversion(self, chunks: list[Column]) -> list[Column]:
        if all(chunk.type == self.target for chunk in chunks):
            return chunks
        num_rows = sum(map(len, chunks))
        require_memory(
            num_rows * (self.target.bit_width + 1) // 8,
            f"A {self.target} column of {num_rows:,} rows",
        )
        parts = list(_slices(chunks, _CONVERTED_ROWS, 0))
        return run_tasks(lambda index: self._convert(*parts[index]), len(parts), self.threads)

    def stream(self, columns: Iterable[list[Any]], max_bytes: int) -> Iterator[Column]:
        first_row = 0
        for chunks in columns:
            if self.makes_text:
                segments = measure_segments(chunks, self.kernels, self.threads)
                for plan in plan_chunks(segments, self._batch_capacity(max_bytes), first_row):
                    yield plan.build(self.target)
            else:
                num_rows = min(_CONVERTED_ROWS, 8 * (max_bytes - 2) // (self.target.bit_width + 1))
                for part in _slices(chunks, num_rows, first_row):
                    yield self._convert(*part)
            first_row += sum(map(len, chunks))

    def _offset_capacity(self) -> Capacity:
        return Capacity(self.offset_limit, 0, "Use pa.large_string(), with no offset_limit.")

    def _batch_capacity(self, max_bytes: int) -> Capacity:
        per_row = bytes_beside_text(self.target)
        budget = max_bytes - offset_dtype(self.target).itemsize  # Less the offset of the start
        if budget <= self.offset_limit:
            return Capacity(budget, per_row, "Raise max_bytes.")
        # The budget is never exceeded either if the rows' costs count against the lower limit.
        way_out = self._offset_capacity().way_out
        return Capacity(min(budget, self.offset_limit + per_row), per_row, way_out)

    def _convert(self, column: Column, first_row: int) -> Column:
        result = convert(column, self.target)
        if self.errors == "null" or result.null_count == column.null_count:
            return result
        before, after = valid_rows(column), valid_rows(result)
        assert after is not None
        lost = ~after if before is None else before & ~after
        if not lost.any():  # The extra nulls were entries of a dictionary.
            return result
        row = int(lost.argmax())
        raise UnfitValueError(
            first_row + row,
            f"{_shown(column.slice(row, 1))} does not fit {self.target}, "
            f"which takes {what_fits(self.target)}",
        )


def _slices(chunks: list[Column], num_rows: int, first_row: int) -> Iterator[tuple[Column, int]]:
    for chunk in chunks:
        for start in range(0, len(chunk), num_rows):
            yield chunk.slice(start, num_rows), first_row + start
        first_row += len(chunk)


def _shown(cell: Column) -> str:
    text: str = spell(cell)[0].as_py()
    if getattr(cell.type, "value_type", cell.type) in TEXT_TYPES:
        return repr(text if len(text) <= 80 else text[:77] + "...")
    return text


def _check_choice(name: str, value: str, choices: tuple[str, str]) -> None:
    if value not in choices:
        raise ParameterError(f'{name} must be "{choices[0]}" or "{choices[1]}", not {value!r}.')


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ParameterError(f"{name} must be a whole number, at least {least}, not {value!r}.")
