"""pandas' sparse columns as parts of batches, of which no more than a few rows are ever dense."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.columns.column import Array, native_numbers
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import Batch

_DENSE_CELLS = 1 << 20


@dataclass(frozen=True)
class SparseColumn:
    """Numbers or booleans: `values` in the ascending `rows`, and `fill` in all others."""

    kind: str
    rows: Array
    values: Array
    fill: float


def as_sparse_column(series: Any) -> SparseColumn | None:
    """None for a pandas series of anything but sparse numbers or booleans."""
    if type(series.dtype).__name__ != "SparseDtype" or series.dtype.subtype.kind not in "biuf":
        return None
    array, subtype = series.array, series.dtype.subtype
    fill = array.fill_value if isinstance(array.fill_value, int | float | np.generic) else np.nan
    rows, values = array.sp_index.to_int_index().indices, native_numbers(array.sp_values)
    # pandas gives the gaps the column's own precision.
    fill = subtype.type(fill) if subtype.kind == "f" else fill
    return SparseColumn("boolean" if subtype.kind == "b" else "number", rows, values, float(fill))


class SparseFrameSource:
    """Dense and sparse columns side by side.

    Neighbours whose gaps are zeros become one CSR part. Other gaps, such as NaN, have no sparse
    form in a batch, so they are filled in a block of rows at a time.
    """

    def __init__(
        self, schema: Schema, num_rows: int, columns: Sequence[Array | SparseColumn]
    ) -> None:
        self.schema, self.num_rows = schema, num_rows
        self._parts: list[tuple[Any, float]] = []
        for fill, run in itertools.groupby(columns, _spelled_fill):
            if fill is None:
                self._parts += [(np.asarray(column)[:, np.newaxis], 0.0) for column in run]
            else:
                self._parts.append((_as_csr(list(run), num_rows), float(fill)))

    def batches(self) -> Iterator[Batch]:
        filled = sum(part.shape[1] for part, fill in self._parts if fill != 0)
        if not filled:
            yield Batch(self.num_rows, tuple(part for part, _ in self._parts))
            return
        step = max(1, _DENSE_CELLS // filled)
        for start in range(0, max(self.num_rows, 1), step):
            parts = tuple(_filled(part[start : start + step], fill) for part, fill in self._parts)
            yield Batch(parts[0].shape[0], parts)


def _spelled_fill(column: Array | SparseColumn) -> str | None:
    # As text, because NaN differs from itself.
    return repr(column.fill) if isinstance(column, SparseColumn) else None


def _as_csr(columns: list[Any], num_rows: int) -> Any:
    import scipy.sparse

    starts = np.cumsum([0, *(len(column.rows) for column in columns)])
    values = np.concatenate([column.values for column in columns], dtype=np.float64)
    rows = np.concatenate([column.rows for column in columns])
    return scipy.sparse.csc_array((values, rows, starts), (num_rows, len(columns))).tocsr()


def _filled(part: Any, fill: float) -> Any:
    if fill == 0:
        return part
    entries, dense = part.tocoo(), np.full(part.shape, fill)
    dense[entries.coords] = entries.data
    return dense
