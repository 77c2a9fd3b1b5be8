"""What is known of each row besides its features: label, weight, query, position, starting score.

`make_targets` checks, once, whatever holds for every objective.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.comm import Communicator
from hornbeam.errors import DataError, DataTypeError
from hornbeam.runtime.kernel import Array


@dataclass(frozen=True)
class Targets:
    """One rank's rows. Arrays are contiguous; label, weight and init_score are float64.

    They are finite too, but for a label of several columns, whose objective says what it may hold.
    """

    label: Array  # (rows,), or (rows, columns) for two columns or more
    weight: Array | None = None
    group_offsets: Array | None = None  # query q is rows [offsets[q], offsets[q + 1])
    position: Array | None = None
    init_score: Array | None = None  # (trees per round, rows)
    row_id: Array | None = None
    column_index: int | None = None  # where the label is one of several targets

    @property
    def num_rows(self) -> int:
        return len(self.label)

    @property
    def num_columns(self) -> int:
        return 1 if self.label.ndim == 1 else int(self.label.shape[1])

    def column(self, index: int) -> "Targets":
        """One of several targets. Where it is missing, the weight is 0 and the label 1."""
        label, weight = self.label[:, index].copy(), self.weight
        if (missing := np.isnan(label)).any():
            label[missing] = 1.0
            weight = np.where(missing, 0.0, 1.0 if weight is None else weight)
        start = None if self.init_score is None else self.init_score[index : index + 1]
        return replace(self, label=label, weight=weight, init_score=start, column_index=index)

    def take(self, row_indices: Array) -> "Targets":
        """The given rows. A query keeps those of its rows that are taken."""
        rows = np.asarray(row_indices, dtype=np.int64)

        def pick(values: Array | None) -> Array | None:
            return None if values is None else values.take(rows, axis=-1)

        return Targets(
            label=self.label[rows],
            weight=pick(self.weight),
            group_offsets=_take_queries(self.group_offsets, rows),
            position=pick(self.position),
            init_score=pick(self.init_score),
            row_id=pick(self.row_id),
        )


def make_targets(
    num_rows: int,
    *,
    label: Any,
    weight: Any = None,
    group: Any = None,
    position: Any = None,
    init_score: Any = None,
    row_id: Any = None,
) -> Targets:
    """Check and convert. `group` holds the sizes of consecutive queries.

    `init_score` has a row for each row and a column for each class, or is flat, class after class.
    """
    if label is None:
        raise DataError("The dataset has no label. Pass one as Dataset(data, label=...).")
    return Targets(
        label=_label(label, num_rows),
        weight=None if weight is None else _weights(weight, num_rows),
        group_offsets=None if group is None else _group_offsets(group, num_rows),
        position=None if position is None else _integers(position, "position", num_rows),
        init_score=None if init_score is None else _init_scores(init_score, num_rows),
        row_id=None if row_id is None else _row_ids(row_id, num_rows),
    )


def row_keys(targets: Targets, comm: Communicator) -> Array:
    """What each row's random draws are keyed on: its id, or else its global position."""
    shares = comm.allgather_json([targets.num_rows, targets.row_id is not None])
    without = [rank for rank, (rows, has_ids) in enumerate(shares) if rows and not has_ids]
    if without and any(rows and has_ids for rows, has_ids in shares):
        raise DataError(f"row_id is missing on ranks {without}. Give it on every rank or on none.")
    if targets.row_id is not None:
        return targets.row_id
    first = sum(rows for rows, _ in shares[: comm.rank])
    return np.arange(first, first + targets.num_rows, dtype=np.int64)


def has_init_score(targets: Targets, comm: Communicator) -> bool:
    """Whether any rank has starting scores. A rank with no rows may be given none."""
    return any(comm.allgather_json(targets.init_score is not None))


def with_agreed_columns(targets: Targets, comm: Communicator) -> Targets:
    """Check that all ranks' labels have as many columns, and give those to a rank without rows."""
    counts = comm.allgather_json(targets.num_columns if targets.num_rows else None)
    given = sorted({count for count in counts if count is not None})
    if len(given) > 1:
        raise DataError(f"The label has {given[0]} columns on one rank and {given[1]} on another.")
    if targets.num_rows or not given:
        return targets
    return replace(targets, label=np.empty((0, given[0]) if given[0] > 1 else 0))


def raise_together(fault: str | None, comm: Communicator) -> None:
    """Raise the lowest rank's fault, if any rank has one."""
    for rank, message in enumerate(comm.allgather_json(fault)):
        if message:
            raise DataError(f"On rank {rank}: {message}" if comm.size > 1 else message)


def first_fault(values: Array, valid: Array, what: str, place: str = "row") -> str | None:
    """Say where `valid` is first false, as in "The label of row 3 is nan"; None if nowhere."""
    if valid.all():
        return None
    row = int(valid.argmin())
    others = len(valid) - int(np.count_nonzero(valid)) - 1
    more = f" (the first of {others + 1:,} such values)" if others else ""
    return f"The {what} of {place} {row} is {str(values[row]).removesuffix('.0')}{more}"


def _numbers(values: Any, what: str) -> Array:
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" and array.size:
        raise DataTypeError(f"{what} must hold real numbers, but its type is {array.dtype}.")
    return array if array.size else np.empty(array.shape)


def _column(values: Any, what: str, num_rows: int | None) -> Array:
    array = _numbers(values, what)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{what} must be one column, but its shape is {array.shape}.")
    if num_rows is not None and len(array) != num_rows:
        raise DataError(
            f"{what} has {len(array):,} values but the data has {num_rows:,} rows. "
            "Give one value for each row."
        )
    return array


def _finite(values: Array, what: str) -> Array:
    # Writable, since a read-only array would make each kernel compile a second time.
    array: Array = np.require(values, np.float64, ["C", "A", "W"])
    if fault := first_fault(array, np.isfinite(array), what):
        raise DataError(f"{fault}, but it must be a finite number. Mend or drop the row.")
    return array


def _label(values: Any, num_rows: int) -> Array:
    array = _numbers(values, "label")
    if array.ndim != 2 or array.shape[1] < 2:
        return _finite(_column(array, "label", num_rows), "label")
    if len(array) != num_rows:
        raise DataError(
            f"label has shape {array.shape} but the data has {num_rows:,} rows. "
            "Give it a row for each, and a column for each target."
        )
    return np.require(array, np.float64, ["C", "A", "W"])


def _weights(values: Any, num_rows: int) -> Array:
    weight = _finite(_column(values, "weight", num_rows), "weight")
    if fault := first_fault(weight, weight >= 0, "weight"):
        raise DataError(f"{fault}, but weights cannot be negative. Use 0 to ignore a row.")
    return weight


def _integers(values: Any, what: str, num_rows: int | None, place: str = "row") -> Array:
    array = _column(values, what, num_rows)
    if array.dtype.kind == "f":
        array = array.astype(np.float64)
        whole = (array == np.rint(array)) & (np.abs(array) < 2.0**63)
        if fault := first_fault(array, whole, what, place):
            raise DataError(f"{fault}, but it must be a whole number that fits 64 bits.")
    return array.astype(np.int64)


def _row_ids(values: Any, num_rows: int) -> Array:
    ids = _integers(values, "row_id", num_rows)
    ordered = np.sort(ids)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        first, second = np.flatnonzero(ids == repeated[0])[:2]
        raise DataError(
            f"Rows {first} and {second} both have row_id {repeated[0]}. Give each row its own id."
        )
    return ids


def _group_offsets(values: Any, num_rows: int) -> Array:
    sizes = _integers(values, "group", None, "query")
    if fault := first_fault(sizes, sizes >= 0, "group size", "query"):
        raise DataError(f"{fault}, but a query cannot have fewer than 0 rows.")
    if (total := sum(sizes.tolist())) != num_rows:
        raise DataError(
            f"The group sizes add up to {total:,} but the data has {num_rows:,} rows. "
            "group holds the number of rows of each query in turn, not a query id for each row."
        )
    return np.concatenate([[0], np.cumsum(sizes)])


def _init_scores(values: Any, num_rows: int) -> Array | None:
    array = _numbers(values, "init_score")
    if array.ndim == 2 and len(array) == num_rows and array.shape[1]:
        by_class = array.T
    elif array.ndim == 1 and num_rows and array.size and array.size % num_rows == 0:
        by_class = array.reshape(-1, num_rows)
    elif array.size == num_rows == 0:
        return None
    else:
        raise DataError(
            f"init_score has shape {array.shape} but the data has {num_rows:,} rows. "
            "Give one value for each row, or one column of them for each class."
        )
    return np.stack([_finite(scores, "init_score") for scores in by_class])


def _take_queries(offsets: Array | None, rows: Array) -> Array | None:
    if offsets is None:
        return None
    query = np.searchsorted(offsets, rows, side="right") - 1
    starts = np.flatnonzero(np.diff(query, prepend=-1))
    queries, runs = np.unique(query[starts], return_counts=True)
    if (runs > 1).any():
        raise DataError(
            f"The chosen rows of query {queries[runs > 1][0]} are not next to each other. "
            "Sort the row indices."
        )
    return np.append(starts, len(rows))
