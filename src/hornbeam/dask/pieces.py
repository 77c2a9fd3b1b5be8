"""Cutting the arguments of `fit` into pieces of the same rows, and joining them again on a rank."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from hornbeam.api.raw_data import take_raw
from hornbeam.comm import Communicator
from hornbeam.errors import DataError, DataTypeError
from hornbeam.sklearn.inputs import Rows

Piece = dict[str, Any]  # one partition of X, y and so on, under the names of the fields of `Rows`
Part = list[list[Piece]]  # for the training set and then each other set, some of its pieces

_ARGUMENTS = {"weight": "sample_weight"}


def is_collection(value: Any) -> bool:
    return dask.is_dask_collection(value) and hasattr(value, "ndim")


def partitions(collection: Any) -> list[Any]:
    """Delayed runs of whole rows.

    Optimised one by one, X and y of the same frame could be cut or shuffled differently.
    """
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(whole_rows.to_delayed(optimize_graph=False).ravel())
    return list(collection.to_delayed(optimize_graph=False))


def cut(fields: Mapping[str, Any], prefix: str = "") -> list[Piece]:
    """Pieces whose values are delayed. `prefix` comes before the arguments' names in errors."""
    table, by_field = fields["X"], {}
    for field, values in fields.items():
        if values is None and field not in ("X", "y"):
            continue
        name = prefix + _ARGUMENTS.get(field, field)
        if not is_collection(values):
            raise DataTypeError(
                f"{name} must be a Dask array, dataframe or series, but is a "
                f"{type(values).__name__}. Convert it with dask.array.from_array."
            )
        if field != "group" and _has_known_chunks(table) and _has_known_chunks(values):
            if len(values) != len(table):
                raise DataError(f"{name} has {len(values):,} rows, but X has {len(table):,}.")
            values = values.rechunk({0: table.chunks[0]})
        by_field[field] = partitions(values)
        if len(by_field[field]) != len(by_field["X"]):
            raise DataError(
                f"{name} has {len(by_field[field])} partitions, but {prefix}X has "
                f"{len(by_field['X'])}. Partition them alike."
            )
    return [dict(zip(by_field, each, strict=True)) for each in zip(*by_field.values(), strict=True)]


def _has_known_chunks(values: Any) -> bool:
    return isinstance(values, da.Array) and not np.isnan(values.shape[0])


def bundle(sets: list[list[Piece]]) -> list[Any]:
    """A delayed `Part` for each piece of the training set, which draws the others to its worker."""
    count = len(sets[0])

    def share(pieces: list[Piece], at: int) -> list[Piece]:
        return pieces[at * len(pieces) // count : (at + 1) * len(pieces) // count]

    check = dask.delayed(_checked_part)
    return [check([share(pieces, at) for pieces in sets], at) for at in range(count)]


def _checked_part(part: Part, position: int) -> Part:
    """Joined first, pieces of unequal lengths could add up alike and pair the wrong rows."""
    for number, pieces in enumerate(part):
        for piece, field in itertools.product(pieces, pieces[0] if pieces else ()):
            rows = piece["X"].shape[0]
            found = np.sum(np.asarray(piece[field])) if field == "group" else piece[field].shape[0]
            if found != rows:
                place = f"evaluation set {number - 1}" if number else f"partition {position}"
                fix = "keep each query in one partition" if field == "group" else "cut them alike"
                raise DataError(
                    f"In {place}, X has {rows:,} rows but {_ARGUMENTS.get(field, field)} covers "
                    f"{found:,}: {fix}."
                )
    return part


def join(shard: Mapping[int, Part]) -> list[Rows]:
    """This rank's rows of each set. It always has a piece of the training set."""
    by_set = [[*itertools.chain(*shares)] for shares in zip(*shard.values(), strict=True)]
    train = _joined(by_set[0])
    none = Rows(*(take_raw(each, np.empty(0, int)) for each in (train.X, train.y)))
    if train.group is not None:
        none = replace(none, group=np.empty(0, int))
    return [train, *(_joined(pieces) if pieces else none for pieces in by_set[1:])]


def _joined(pieces: list[Piece]) -> Rows:
    # An empty partition often has the wrong types.
    pieces = [piece for piece in pieces if piece["X"].shape[0]] or pieces[:1]
    fields = [field for field in pieces[0] if field != "row_id"]
    return Rows(**{field: stack([piece[field] for piece in pieces]) for field in fields})


def stack(blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if hasattr(blocks[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(blocks, uniform=True)  # unlike pandas', it unites differing categories
    return da.core.concatenate_lookup.dispatch(type(blocks[0]))(blocks, axis=0)


def row_positions(shard: Mapping[int, Part], comm: Communicator) -> Any:
    """Where this rank's training rows lie in the whole collection."""
    own = [(position, part[0][0]["X"].shape[0]) for position, part in shard.items()]
    lengths = dict(itertools.chain(*comm.allgather_json(own)))
    starts = np.cumsum([0, *(lengths[position] for position in range(len(lengths)))])
    return np.concatenate([np.arange(starts[at], starts[at + 1]) for at in shard])
