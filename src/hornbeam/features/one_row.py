"""A pipeline's stages as one list of instructions, which a kernel follows for a single row.

NumPy would spend a millisecond on the calls. The bits are those of each stage's `apply`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam.columns.casts.time_text import date_of_day, day_of_date
from hornbeam.features.calendar import FARTHEST, CalendarColumn, CalendarStage
from hornbeam.features.crosses import CrossStage
from hornbeam.features.stage import Stage
from hornbeam.features.statistics import KEY_BITS, Lookup, StatisticsStage
from hornbeam.features.zones import CYCLE_SECONDS, CYCLE_START, ZoneTable, zone_table
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

_SUBTRACT, _ADD, _MULTIPLY, _DIVIDE, _LOOK_UP = range(5)
_MINUTE, _HOUR, _WEEKDAY, _DAY, _MONTH, _DAY_OF_YEAR = range(5, 11)
_CROSSES = {"-": _SUBTRACT, "+": _ADD, "*": _MULTIPLY, "/": _DIVIDE}
_PARTS = {"minute": _MINUTE, "hour": _HOUR, "weekday": _WEEKDAY, "day": _DAY, "month": _MONTH}
_PARTS["day_of_year"] = _DAY_OF_YEAR
_NONE = -1


class _Instruction(NamedTuple):
    """It appends `width` features. For a date, the keys and values are its `ZoneTable`."""

    operation: int
    first: int  # the positions of the features that it reads
    second: int = _NONE
    subtracted_from: int = _NONE
    first_key: int = 0
    num_keys: int = 0
    first_value: int = 0  # of `width` for each key, and then for any other
    width: int = 1


class RowProgram:
    def __init__(self, stages: Sequence[Stage]) -> None:
        """Raises NotImplementedError for a stage that has no such form."""
        self._listed: list[_Instruction] = []
        self._tables: list[tuple[Array, Array]] = [(np.empty(0, np.int64), np.empty(0, np.float32))]
        for stage in stages:
            match stage:
                case CalendarStage():
                    for date in stage.dates:
                        self._add_date(date)
                case StatisticsStage():
                    for lookup in stage.lookups:
                        self._add_lookup(lookup)
                case CrossStage():
                    self._listed += [_Instruction(_CROSSES[s], a, b) for a, s, b in stage.crosses]
                case _:
                    raise NotImplementedError(stage.kind)
        self._instructions = np.array(self._listed, np.int64).reshape(-1, len(_Instruction._fields))
        self._keys, self._values = map(np.concatenate, zip(*self._tables, strict=True))
        self._width = sum(instruction.width for instruction in self._listed)

    def outputs(self, inputs: list[float]) -> Array:
        """The pipeline's outputs, as a matrix of one row."""
        row = np.empty((1, len(inputs) + self._width))
        row[0, : len(inputs)] = inputs
        _follow(self._instructions, self._keys, self._values, row, len(inputs))
        return row

    def _add_table(self, keys: Array, values: Array) -> tuple[int, int, int]:
        first_key, first_value = (sum(map(len, each)) for each in zip(*self._tables, strict=True))
        self._tables.append((keys, values.astype(np.float32).ravel()))
        return first_key, len(keys), first_value

    def _add_date(self, date: CalendarColumn) -> None:
        changes, offsets = ZoneTable([], [0]) if date.zone is None else zone_table(date.zone)
        table = self._add_table(np.array(changes, np.int64), np.array(offsets))
        self._listed += [
            _Instruction(_PARTS[part], date.position, _NONE, _NONE, *table) for part in date.parts
        ]

    def _add_lookup(self, lookup: Lookup) -> None:
        first, second = (*lookup.positions, _NONE)[:2]
        number = _NONE if lookup.subtracted_from is None else lookup.subtracted_from
        table, width = self._add_table(lookup.keys, lookup.values), len(lookup.names)
        self._listed.append(_Instruction(_LOOK_UP, first, second, number, *table, width))


@inline
def _count_up_to(keys: Array, first: Scalar, count: Scalar, key: Scalar) -> Scalar:
    """How many of `count` ascending keys, from `first` on, are at most `key`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[first + middle] <= key else (low, middle)
    return low


@inline
def _key_of(code: float) -> Scalar:
    return np.int64(code + 1) if 0 <= code < 2 ** (KEY_BITS - 1) else 0


@inline
def _cross(operation: Scalar, left: float, right: float) -> float:
    if operation <= _ADD:
        result = left + right if operation == _ADD else left - right
    else:
        result = left * right if operation == _MULTIPLY else left / right
    return result if abs(result) < np.inf else np.nan


@inline
def _calendar_part(operation: Scalar, local_second: Scalar) -> Scalar:
    days, clock = local_second // 86_400, local_second % 86_400
    if operation <= _HOUR:
        return clock // 3600 if operation == _HOUR else clock % 3600 // 60
    if operation == _WEEKDAY:
        return (days + 3) % 7
    year, month, day = date_of_day(days)
    if operation == _DAY_OF_YEAR:
        return days - day_of_date(year, 1, 1) + 1
    return month if operation == _MONTH else day


@kernel
def _follow(instructions: Array, keys: Array, values: Array, row: Array, filled: int) -> None:
    for at in range(len(instructions)):
        operation, first, second, number, first_key, num_keys, first_value, width = instructions[at]
        if operation < _LOOK_UP:
            row[0, filled] = _cross(operation, row[0, first], row[0, second])
        elif operation == _LOOK_UP:
            key = _key_of(row[0, first])
            if second != _NONE:
                key = (key << KEY_BITS) + _key_of(row[0, second])
            place = _count_up_to(keys, first_key, num_keys, key) - 1
            if place < 0 or keys[first_key + place] != key:
                place = num_keys
            for column in range(width):
                value = np.float64(values[first_value + place * width + column])
                row[0, filled + column] = value if number == _NONE else row[0, number] - value
        elif abs(row[0, first]) < FARTHEST:
            instant = in_cycle = np.int64(np.floor(row[0, first]))
            if instant > CYCLE_START:
                in_cycle = CYCLE_START + (instant - CYCLE_START) % CYCLE_SECONDS
            offset = values[first_value + _count_up_to(keys, first_key, num_keys, in_cycle)]
            row[0, filled] = _calendar_part(operation, instant + np.int64(offset))
        else:
            row[0, filled] = np.nan
        filled += width
