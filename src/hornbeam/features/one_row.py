"""A pipeline's stages in plain Python, which for a single row is many times quicker than NumPy.

Each gives the same bits as its stage's `apply`.
"""

import datetime
import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from hornbeam.features.calendar import FARTHEST, CalendarColumn, CalendarStage
from hornbeam.features.crosses import CrossStage
from hornbeam.features.stage import Stage
from hornbeam.features.statistics import KEY_BITS, Lookup, StatisticsStage
from hornbeam.features.zones import CYCLE_DAYS, zone_table

# From the features so far to some that follow them.
RowStep: TypeAlias = Callable[[list[float]], list[float]]

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_CODE_LIMIT = float(2 ** (KEY_BITS - 1))
_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "-": operator.sub,
    "+": operator.add,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else math.nan,
}
# From the date, and the seconds since midnight.
_PARTS: dict[str, Callable[[datetime.date, int], int]] = {
    "minute": lambda date, clock: clock % 3600 // 60,
    "hour": lambda date, clock: clock // 3600,
    "weekday": lambda date, clock: date.weekday(),
    "day": lambda date, clock: date.day,
    "month": lambda date, clock: date.month,
    "day_of_year": lambda date, clock: (date - datetime.date(date.year, 1, 1)).days + 1,
}


def row_steps(stages: Sequence[Stage]) -> list[RowStep] | None:
    """What extends a row of inputs to the pipeline's outputs; None if a stage has no such form."""
    steps: list[RowStep] = []
    for stage in stages:
        match stage:
            case CalendarStage():
                steps += map(_calendar_step, stage.dates)
            case StatisticsStage():
                steps += map(_lookup_step, stage.lookups)
            case CrossStage():
                steps.append(_cross_step(stage))
            case _:
                return None
    return steps


def _calendar_step(column: CalendarColumn) -> RowStep:
    zone = None if column.zone is None else zone_table(column.zone)
    parts = [_PARTS[name] for name in column.parts]

    def step(row: list[float]) -> list[float]:
        if not abs(seconds := row[column.position]) < FARTHEST:
            return [math.nan] * len(parts)
        whole = math.floor(seconds)
        days, clock = divmod(whole + zone.offset_at(whole) if zone else whole, 86_400)
        date = datetime.date.fromordinal(_EPOCH + days % CYCLE_DAYS)
        return [float(part(date, clock)) for part in parts]

    return step


def _lookup_step(lookup: Lookup) -> RowStep:
    places = {key: place for place, key in enumerate(lookup.keys.tolist())}
    positions, values, number = lookup.positions, lookup.values, lookup.subtracted_from

    def step(row: list[float]) -> list[float]:
        key = 0
        for position in positions:
            code = row[position]
            key = (key << KEY_BITS) + (int(code + 1) if 0 <= code < _CODE_LIMIT else 0)
        found: list[float] = values[places.get(key, -1)].tolist()
        return found if number is None else [row[number] - found[0]]

    return step


def _cross_step(stage: CrossStage) -> RowStep:
    crosses = [(_OPERATIONS[sign], left, right) for left, sign, right in stage.crosses]

    def step(row: list[float]) -> list[float]:
        results = [operation(row[left], row[right]) for operation, left, right in crosses]
        return [value if value - value == 0 else math.nan for value in results]

    return step
