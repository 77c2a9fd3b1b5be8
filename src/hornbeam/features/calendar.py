"""The stage that reads dates and times as a calendar does: weekday, hour and so on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hornbeam.columns.frames import open_frame
from hornbeam.columns.schema import Feature
from hornbeam.columns.source import Batch
from hornbeam.features.stage import ColumnReader, Derived, with_columns
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array

_HOUR, _DAY = 3600, 86400
# The seconds after which each part comes round again.
PERIODS = {
    "minute": _HOUR,
    "hour": _DAY,
    "weekday": 7 * _DAY,
    "day": 31 * _DAY,
    "month": 366 * _DAY,
    "day_of_year": 366 * _DAY,
}
# Further from 1970 than this, about a million years, a number is not taken for an instant.
FARTHEST = 2.0**45


class CalendarColumn(NamedTuple):
    position: int
    zone: str | None  # whose clocks are read; None for UTC, or for times that have no zone
    parts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class CalendarStage:
    kind: ClassVar[str] = "calendar"
    uses_labels: ClassVar[bool] = False

    dates: tuple[CalendarColumn, ...]

    def derived(self, features: Sequence[Feature]) -> list[Derived]:
        return [
            Derived(f"{features[date.position].name}.{part}", (date.position,))
            for date in self.dates
            for part in date.parts
        ]

    def columns(self, read: ColumnReader) -> list[Array]:
        return [
            values
            for date in self.dates
            for values in calendar_parts(read(date.position), date.zone, date.parts)
        ]

    def apply(self, batch: Batch) -> Batch:
        return with_columns(batch, self.columns)

    def warn_of_lost_zones(self, table: Any, features: Sequence[Feature]) -> None:
        """Times with no zone are read as UTC, though they are likely to be local ones."""
        zoned = [date for date in self.dates if date.zone not in (None, "UTC")]
        if not zoned or not hasattr(table, "shape") or (frame := open_frame(table)) is None:
            return
        for date in zoned:
            if (name := features[date.position].name) not in frame.names:
                continue
            column = frame.column(at := frame.names.index(name), may_mix=True)
            # Python's own objects each have their zone, which the column does not show.
            is_typed = str(getattr(frame.native(at), "dtype", "")) != "object"
            if is_typed and column.kind in ("date", "timestamp") and column.zone is None:
                log.warning(
                    f"Column {name!r} has no time zone, so it is read as UTC, but in training it "
                    f"had {date.zone}. If its times are local, give it that zone."
                )

    def to_json(self) -> dict[str, Any]:
        return {"columns": [date._asdict() | {"parts": list(date.parts)} for date in self.dates]}

    @classmethod
    def from_json(cls, document: Any) -> Self:
        dates = tuple(
            CalendarColumn(each["position"], each["zone"], tuple(each["parts"]))
            for each in document["columns"]
        )
        for date in dates:
            if not {*date.parts} <= {*PERIODS} or not isinstance(date.zone, str | None):
                raise ValueError("it has an unknown part of a date, or zone")
        return cls(dates)


def calendar_parts(seconds: Array, zone: str | None, parts: Sequence[str]) -> list[Array]:
    """Parts of instants, given in seconds since 1970. Weekdays count from 0 for Monday."""
    known = np.abs(seconds) < FARTHEST
    whole = np.floor(np.where(known, seconds, 0.0)).astype(np.int64)
    if zone is not None:
        from hornbeam.columns.casts.time_text import utc_offsets  # loads PyArrow

        whole = whole + utc_offsets(whole, zone)
    days, clock = np.divmod(whole, _DAY)
    return [np.where(known, _part(name, days, clock), np.nan) for name in parts]


def _part(name: str, days: Array, clock: Array) -> Array:
    dates = days.astype("datetime64[D]")
    values: Array
    match name:
        case "minute":
            values = clock % _HOUR // 60
        case "hour":
            values = clock // _HOUR
        case "weekday":
            values = (days + 3) % 7
        case "month":
            values = dates.astype("datetime64[M]").astype(np.int64) % 12 + 1
        case _:
            start = dates.astype("datetime64[M]" if name == "day" else "datetime64[Y]")
            values = (dates - start).astype(np.int64) + 1
    return values
