"""The stage that gives each category, or pair of them, what training found for its rows."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam.columns.schema import Feature
from hornbeam.columns.source import Batch
from hornbeam.features.stage import ColumnReader, Derived, with_columns
from hornbeam.runtime.kernel import Array

# Category codes are below 2^24, and a key holds each code plus one in this many bits.
KEY_BITS = 25


def keys_of(columns: Sequence[Array]) -> Array:
    """One integer for each row's combination of one or two codes. Missing is a value too."""
    keys = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        is_code = (codes >= 0) & (codes < 2 ** (KEY_BITS - 1))
        keys = (keys << KEY_BITS) + np.where(is_code, codes + 1, 0).astype(np.int64)
    return keys


@dataclass(frozen=True, eq=False)
class Lookup:
    """Some numbers for each key. `values` has a row for each of `keys`, and a last for others."""

    positions: tuple[int, ...]  # of the one or two category features
    names: tuple[str, ...]  # of the columns of `values`
    keys: Array  # int64, ascending
    values: Array  # float32
    subtracted_from: int | None = None  # if a position, the result is that feature less the value

    def rows_of(self, wanted: Array) -> Array:
        """The rows of `values` for these keys."""
        rows: Array = self.keys.searchsorted(wanted)
        rows[self.keys.take(rows, mode="clip") != wanted] = len(self.keys)
        return rows

    def columns(self, read: ColumnReader) -> list[Array]:
        rows = self.rows_of(keys_of([read(position) for position in self.positions]))
        found = list(self.values[rows].T.astype(np.float64))
        if self.subtracted_from is None:
            return found
        return [read(self.subtracted_from) - values for values in found]


@dataclass(frozen=True, eq=False)
class StatisticsStage:
    kind: ClassVar[str] = "statistics"
    uses_labels: ClassVar[bool] = True

    lookups: tuple[Lookup, ...]

    def derived(self, features: Sequence[Feature]) -> list[Derived]:
        found = []
        for lookup in self.lookups:
            group, number = (
                "&".join(features[at].name for at in lookup.positions),
                lookup.subtracted_from,
            )
            if number is None:
                found += [Derived(f"{group}.{name}", lookup.positions) for name in lookup.names]
            else:
                name = f"{features[number].name}-{lookup.names[0]}_by_{group}"
                found.append(Derived(name, (number, *lookup.positions)))
        return found

    def columns(self, read: ColumnReader) -> list[Array]:
        return [values for lookup in self.lookups for values in lookup.columns(read)]

    def apply(self, batch: Batch) -> Batch:
        return with_columns(batch, self.columns)

    def to_json(self) -> dict[str, Any]:
        return {"lookups": [_lookup_to_json(lookup) for lookup in self.lookups]}

    @classmethod
    def from_json(cls, document: Any) -> Self:
        return cls(tuple(map(_lookup_from_json, document["lookups"])))


def _lookup_to_json(lookup: Lookup) -> dict[str, Any]:
    return {
        "positions": list(lookup.positions),
        "names": list(lookup.names),
        "keys": base64.b64encode(lookup.keys.astype("<i8").tobytes()).decode(),
        "values": base64.b64encode(lookup.values.astype("<f4").tobytes()).decode(),
        "subtracted_from": lookup.subtracted_from,
    }


def _lookup_from_json(document: Any) -> Lookup:
    positions, names = tuple(document["positions"]), tuple(map(str, document["names"]))
    keys = np.frombuffer(base64.b64decode(document["keys"], validate=True), "<i8")
    values = np.frombuffer(base64.b64decode(document["values"], validate=True), "<f4")
    number = document["subtracted_from"]
    if len(positions) not in (1, 2) or not len(keys) or (keys[1:] <= keys[:-1]).any():
        raise ValueError("a lookup's keys are not in order")
    if number is not None and len(names) != 1:
        raise ValueError("a lookup has several values to subtract")
    return Lookup(positions, names, keys, values.reshape(len(keys) + 1, len(names)), number)
