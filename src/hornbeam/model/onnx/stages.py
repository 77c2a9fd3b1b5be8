"""The ONNX form of each stage of a pipeline. A feature is a value of shape (rows, 1)."""

import numpy as np

from hornbeam.columns.matching import listed
from hornbeam.errors import ParameterError
from hornbeam.features.calendar import FARTHEST, CalendarColumn, CalendarStage
from hornbeam.features.crosses import CrossStage
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.stage import Stage
from hornbeam.features.statistics import KEY_BITS, Lookup, StatisticsStage
from hornbeam.features.zones import CYCLE_DAYS, CYCLE_SECONDS, CYCLE_START, zone_table
from hornbeam.model.onnx.graph import Value

_OPERATORS = {"-": "Sub", "+": "Add", "*": "Mul", "/": "Div"}
_HOUR, _DAY = 3600, 86_400
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468  # to 1970


def with_derived_features(pipeline: Pipeline, inputs: list[Value]) -> list[Value]:
    features = list(inputs)
    for stage in pipeline.stages:
        match stage:
            case CalendarStage():
                for date in stage.dates:
                    features += _calendar_parts(date, features[date.position])
            case StatisticsStage():
                for lookup in stage.lookups:
                    features += _looked_up(lookup, features)
            case CrossStage():
                for left, sign, right in stage.crosses:
                    result = features[left].apply(_OPERATORS[sign], features[right])
                    features.append((abs(result) < np.inf).where(result, np.nan))
            case _:
                raise _refusal(pipeline, stage)
    return features


def _refusal(pipeline: Pipeline, stage: Stage) -> ParameterError:
    features = pipeline.outputs.features
    sources = sorted({position for each in stage.derived(features) for position in each.sources})
    return ParameterError(
        f"ONNX cannot hold the model's {stage.kind} features, of "
        f"{listed([features[position].name for position in sources])}. Export the trees alone, "
        "with to_onnx(transformed=True) or hornbeam export --transformed, and give them "
        "model.transform(data)."
    )


def _looked_up(lookup: Lookup, features: list[Value]) -> list[Value]:
    def key_part(codes: Value) -> Value:
        is_code = codes.apply("GreaterOrEqual", 0.0) & (codes < 2.0 ** (KEY_BITS - 1))
        return is_code.where(codes + 1.0, 0.0).cast(np.int64)

    keys, *others = (key_part(features[position]) for position in lookup.positions)
    for other in others:
        keys = keys * 2**KEY_BITS + other
    found = keys.place_among(lookup.keys).look_up(lookup.values).cast(np.float64)
    if lookup.subtracted_from is not None:
        return [features[lookup.subtracted_from] - found]
    return [found.columns([column]) for column in range(len(lookup.names))]


def _calendar_parts(date: CalendarColumn, seconds: Value) -> list[Value]:
    known = abs(seconds) < FARTHEST
    whole = known.where(seconds, 0.0).apply("Floor").cast(np.int64)
    if date.zone is not None:
        whole += _utc_offsets(whole, date.zone)
    days, clock = whole // _DAY, whole % _DAY
    parts = {"minute": clock % _HOUR // 60, "hour": clock // _HOUR, "weekday": (days + 3) % 7}
    if not set(date.parts) <= set(parts):
        parts |= _parts_of_year(days)
    return [known.where(parts[name].cast(np.float64), np.nan) for name in date.parts]


def _parts_of_year(days: Value) -> dict[str, Value]:
    # With years that begin in March, a leap day is the last of its year, century and cycle.
    in_cycle = (days + _DAYS_FROM_MARCH_OF_YEAR_0) % CYCLE_DAYS
    year = (in_cycle - in_cycle // 1460 + in_cycle // 36_524 - in_cycle // (CYCLE_DAYS - 1)) // 365
    in_year = in_cycle - (year * 365 + year // 4 - year // 100)
    month = (in_year * 5 + 2) // 153
    years = np.arange(400)
    leap = year.look_up(((years % 4 == 0) & (years % 100 != 0) | (years == 0)).astype(np.int64))
    return {
        "day": in_year - (month * 153 + 2) // 5 + 1,
        "month": (month + 2) % 12 + 1,
        "day_of_year": (in_year + leap + 59) % (leap + 365) + 1,
    }


def _utc_offsets(seconds: Value, zone: str) -> Value:
    """A binary search of the zone's table, written out."""
    table = zone_table(zone)
    seconds = (seconds > CYCLE_START).where(
        (seconds - CYCLE_START) % CYCLE_SECONDS + CYCLE_START, seconds
    )
    steps = len(table.changes).bit_length()
    changes = np.full(2**steps, np.iinfo(np.int64).max)
    changes[1 : len(table.changes) + 1] = table.changes
    passed = seconds * 0
    for step in reversed(range(steps)):
        further = passed + 2**step
        passed = seconds.apply("Less", further.look_up(changes)).where(passed, further)
    return passed.look_up(np.array(table.offsets))
