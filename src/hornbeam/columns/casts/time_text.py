"""Dates and timestamps as Spark spells them: `2024-02-29`, `+10000-01-01 12:30:00.25`.

The calendar is the proleptic Gregorian one, with a year 0. A timestamp with a time zone is shown
as the clocks of that zone showed it.
"""

import datetime
import zoneinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.casts.buffers import Column, from_buffers, raw_values, valid_rows
from hornbeam.columns.casts.integer_text import digit_count, put_digits
from hornbeam.errors import DataTypeError
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

_PLUS, _DASH, _SPACE, _COLON, _POINT, _ZERO = b"+- :.0"
_DAY = 86_400
_DAYS_IN_400_YEARS = 146_097
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468  # To 1970-01-01
_FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_WIDEST = len("+292277026596-12-04 15:30:07.123456789")
_YEAR_1600, _YEAR_2038 = -11_676_096_000, 2_145_916_800


def time_text(column: Column) -> Column:
    kind = column.type
    ticks = raw_values(column, f"i{kind.byte_width}").astype(np.int64)
    timed = pa.types.is_timestamp(kind)
    places = _FRACTION_DIGITS[kind.unit] if timed else 0
    seconds, fractions = np.divmod(ticks, 10**places)
    if timed:
        days, clock = np.divmod(seconds, _DAY)
        if kind.tz:
            carried, clock = np.divmod(clock + utc_offsets(seconds, kind.tz), _DAY)
            days += carried
    else:
        days, clock = ticks // (1 if kind == pa.date32() else 1000 * _DAY), fractions
    offsets = np.zeros(len(column) + 1, np.int64)
    text = np.empty(_WIDEST * len(column), np.uint8)
    valid = valid_rows(column)
    shown = np.ones(len(column), np.bool_) if valid is None else valid.copy()
    _write(days, clock, fractions, timed, places, shown, offsets, text)
    return from_buffers(pa.large_string(), len(column), valid, offsets, text)


def utc_offsets(seconds: Array, zone: str) -> Array:
    instants = np.clip(seconds, _YEAR_1600, _YEAR_2038)
    try:
        local = pc.local_timestamp(pa.array(instants, pa.timestamp("s", zone)))
    except pa.ArrowInvalid as error:
        raise DataTypeError(f"The time zone {zone!r} cannot be used: {error}") from None
    offsets: Array = raw_values(local, np.int64) - instants
    late = seconds > _YEAR_2038
    if late.any() and zone[0] not in "+-":
        # Arrow knows no summer time after 2037. Its rules repeat with the calendar, and take
        # effect on a quarter of an hour.
        in_cycle = _YEAR_2038 + (seconds[late] - _YEAR_2038) % (_DAYS_IN_400_YEARS * _DAY)
        quarters, inverse = np.unique(in_cycle // 900 * 900, return_inverse=True)
        rules = zoneinfo.ZoneInfo(zone)
        shifts = [datetime.datetime.fromtimestamp(t, rules).utcoffset() for t in quarters.tolist()]
        offsets[late] = np.array(shifts, "timedelta64[s]").astype(np.int64)[inverse]
    return offsets


@inline
def date_of_day(day: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """Year, month and day of the month, from days since 1970."""
    # With years that begin in March, a leap day is the last of its year, century and cycle.
    shifted = day + _DAYS_FROM_MARCH_OF_YEAR_0
    cycle, rest = shifted // _DAYS_IN_400_YEARS, shifted % _DAYS_IN_400_YEARS
    century = min(rest // 36_524, 3)
    rest -= century * 36_524
    olympiad, rest = rest // 1461, rest % 1461
    year = min(rest // 365, 3)
    rest -= year * 365
    month = (5 * rest + 2) // 153
    year += 400 * cycle + 100 * century + 4 * olympiad + (month >= 10)
    return year, (month + 2) % 12 + 1, rest - (153 * month + 2) // 5 + 1


@inline
def day_of_date(year: Scalar, month: Scalar, day: Scalar) -> Scalar:
    """The inverse of `date_of_day`."""
    years = year - (month < 3)
    in_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + in_year - _DAYS_FROM_MARCH_OF_YEAR_0


@inline
def _put_field(text: Array, at: Scalar, separator: Scalar, number: Scalar, width: Scalar) -> Scalar:
    text[at] = separator
    return put_digits(text, at + 1, number, width)


@kernel
def _write(
    days: Array,
    clock: Array,
    fractions: Array,
    timed: bool,
    places: int,
    shown: Array,
    offsets: Array,
    text: Array,
) -> None:
    at = 0
    for row in range(len(days)):
        if shown[row]:
            year, month, day = date_of_day(days[row])
            if not 0 <= year <= 9999:
                text[at] = _DASH if year < 0 else _PLUS
                at += 1
            at = put_digits(text, at, abs(year), max(4, digit_count(np.uint64(abs(year)))))
            at = _put_field(text, at, _DASH, month, 2)
            at = _put_field(text, at, _DASH, day, 2)
            if timed:
                at = _put_field(text, at, _SPACE, clock[row] // 3600, 2)
                at = _put_field(text, at, _COLON, clock[row] // 60 % 60, 2)
                at = _put_field(text, at, _COLON, clock[row] % 60, 2)
            if fractions[row]:
                at = _put_field(text, at, _POINT, fractions[row], places)
                while text[at - 1] == _ZERO:
                    at -= 1
        offsets[row + 1] = at
