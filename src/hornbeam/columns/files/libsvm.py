"""LibSVM text: `label [qid:N] index:value ...`. Absent values are zeros.

Indices start at 0, as in LightGBM, unless the options say 1.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.column import Array
from hornbeam.columns.files import raw
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.schema import MAX_FEATURES
from hornbeam.errors import DataError

_LINE = re.compile(r"\s*([-+.\w]+(?=\s|$))?(\s*(qid|\d+):[-+.\w]+(?=\s|$))*\s*")


def resembles(sample: str) -> bool:
    lines = [line.partition("#")[0] for line in sample.splitlines()[:20]]
    has_pairs = any(":" in line for line in lines)
    return has_pairs and all(_LINE.fullmatch(line) for line in lines if ":" in line)


@dataclass(frozen=True)
class SparseRows:
    """`label` is NaN and `query` is -1 on lines that have none."""

    lines: list[int]
    label: Array
    query: Array
    matrix: Any


class LibSvmFile:
    """As a `RawFile` it has the label, the query if there is one, and then dense features."""

    layout = "LibSVM"
    named = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self._encoding = path, options.encoding
        self._first_index = options.first_index or 0
        self.width, self.has_first_column = 0, False
        labels, queries = [np.empty(0)], [np.empty(0, np.int64)]
        for rows in self.sparse_rows(MAX_FEATURES):
            self.width = max(self.width, int(rows.matrix.indices.max(initial=-1)) + 1)
            self.has_first_column |= bool((rows.matrix.indices == 0).any())
            labels.append(rows.label)
            queries.append(rows.query)
        self.label, self.query = np.concatenate(labels), np.concatenate(queries)
        self._leading = ["label", "qid"] if (self.query >= 0).any() else ["label"]
        self.names = self._leading + [f"Column_{index}" for index in range(self.width)]
        self.types: list[Any] | None = [pa.float64()] * len(self.names)

    def batches(self, positions: Sequence[int]) -> Iterator[raw.RawBatch]:
        size = max(1, raw.BATCH_CELLS // len(self.names))
        for rows in self.sparse_rows(self.width):
            for start in range(0, len(rows.lines), size):
                part = slice(start, start + size)
                leading = [rows.label[part], rows.query[part]][: len(self._leading)]
                dense = np.column_stack([*leading, rows.matrix[part].toarray()])
                columns = [pa.array(dense[:, position]) for position in positions]
                yield raw.RawBatch(columns, self.path, "line", rows.lines[part])

    def sparse_rows(self, width: int) -> Iterator[SparseRows]:
        """The rows as CSR arrays of `width` columns. Larger indices are left out."""
        for numbers, lines in raw.numbered_lines(self.path, self._encoding):
            bare = [line.partition("#")[0].strip() for line in lines]
            numbers = [number for number, line in zip(numbers, bare, strict=True) if line]
            if numbers:
                yield self._parse(numbers, list(filter(None, bare)), width)

    def _parse(self, numbers: list[int], lines: list[str], width: int) -> SparseRows:
        import scipy.sparse

        split = pc.ascii_split_whitespace(pa.array(lines, pa.large_string()))
        tokens, starts = split.flatten(), np.asarray(split.offsets)
        row_of = np.repeat(np.arange(len(lines)), np.diff(starts))

        def refuse(wrong: Array, fault: str) -> None:
            if len(wrong):
                raise DataError(
                    f"{tokens[int(wrong[0])].as_py()[:40]!r} on line {numbers[row_of[wrong[0]]]} "
                    f"of {self.path} {fault}. A LibSVM line is `label index:value index:value ...`."
                )

        def read(chosen: Array, side: int, kind: str) -> Array:
            text = pc.list_element(halves.take(chosen), side)
            try:
                return np.asarray(text.cast(kind))
            except pa.ArrowInvalid:
                refuse(chosen[[_first_failure(text, kind)]], "cannot be read")
                raise

        halves = pc.split_pattern(tokens, ":", max_splits=1)
        is_pair = np.asarray(pc.list_value_length(halves)) == 2
        is_query = np.asarray(pc.starts_with(tokens, "qid:"))
        labels, queries = np.flatnonzero(~is_pair), np.flatnonzero(is_query)
        refuse(labels[labels != starts[row_of[labels]]], "has no index")
        pairs = np.flatnonzero(is_pair & ~is_query)
        rows, indices = row_of[pairs], read(pairs, 0, "int64") - self._first_index
        outside = (indices < 0) | (indices >= MAX_FEATURES)
        last = self._first_index + MAX_FEATURES - 1
        refuse(pairs[outside], f"has an index outside {self._first_index} to {last}")
        keys = rows * MAX_FEATURES + indices
        order = np.argsort(keys, kind="stable")
        refuse(pairs[order[1:][np.diff(keys[order]) == 0]], "repeats an index")
        order = order[indices[order] < width]
        offsets = np.searchsorted(rows[order], np.arange(len(lines) + 1)).astype(np.int32)
        buffers = read(pairs, 1, "float64")[order], indices[order].astype(np.int32), offsets
        label, query = np.full(len(lines), np.nan), np.full(len(lines), -1)
        label[row_of[labels]] = read(labels, 0, "float64")
        query[row_of[queries]] = read(queries, 1, "int64")
        return SparseRows(
            numbers, label, query, scipy.sparse.csr_array(buffers, (len(lines), width))
        )


def _first_failure(text: Any, kind: str) -> int:
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            text[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
