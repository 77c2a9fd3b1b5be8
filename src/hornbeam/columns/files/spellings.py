"""The ways in which people write numbers, booleans, dates and times.

A reading is one convention, such as "a comma is the decimal mark". It turns trimmed strings into
an Arrow array that is null wherever a string does not follow it.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.column import Array

# In a column of text these stay text: NA is Namibia, and "none" is an answer.
SURELY_MISSING = ("na", "n/a", "#n/a", "#na", "nan", "-nan", "<na>", "nat", "null", "\\n")
MISSING_WORDS = ("", *SURELY_MISSING, "n.a.", "none", "?", ".", "-", "--", "\u2013", "\u2014")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    spelled: number
    for number, name in enumerate(_MONTHS, start=1)
    for spelled in (name, name[:3], name[:4], str(number), f"{number:02}")
}
_CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)?"
)
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
_D, _M, _Y = r"(?P<day>\d{1,2})", r"(?P<month>\d{1,2})", r"(?P<year>\d{4}|\d\d)"
_NAME, _WEEKDAY = r"(?P<month>[a-z]{3,9})\.?", r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_UNAMBIGUOUS_DATES = (
    rf"(?P<year>\d{{4}})[-/.]{_M}[-/.]{_D}",
    rf"(?P<year>\d{{4}})\. ?{_M}\. ?{_D}\.?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_D}\. ?{_M}\. ?(?P<year>\d{{4}})\.?",
    rf"{_WEEKDAY}{_D}(?:st|nd|rd|th|\.)?[- /]?{_NAME},?[- /]?{_Y}",
    rf"{_WEEKDAY}{_NAME}[- /]{_D}(?:st|nd|rd|th)?,?[- /]{_Y}",
)
# With a short year, points and dashes need two digits in every part: 1.2.10 is a version.
_DD, _MM, _YY = r"(?P<day>\d\d)", r"(?P<month>\d\d)", r"(?P<year>\d\d)"
_DATES_BY_ORDER = {
    "dmy": (rf"{_D}/{_M}/{_Y}", rf"{_D}-{_M}-(?P<year>\d{{4}})", rf"{_DD}[-.]{_MM}[-.]{_YY}"),
    "mdy": (rf"{_M}/{_D}/{_Y}", rf"{_M}-{_D}-(?P<year>\d{{4}})", rf"{_MM}-{_DD}-{_YY}"),
    "ymd": (rf"{_YY}[-/.]{_MM}[-/.]{_DD}",),
}
MICROSECONDS_A_DAY = 86_400 * 10**6

# White space of every width, even none, and a byte order mark left by joining two files.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u2060\ufeff"


def trimmed(text: Any) -> Any:
    return pc.utf8_trim(text, _PADDING)


def matches(text: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$").fill_null(False))


def means_missing(text: Any, extra: tuple[str, ...]) -> Array:
    usual = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS))
    return np.asarray(pc.or_(usual, pc.is_in(text, pa.array(extra, pa.string()))))


def is_value(text: Any) -> Array:
    """Where some reading fits."""
    fits = np.zeros(len(text), bool)
    for read in READINGS.values():
        if len(open_rows := np.flatnonzero(~fits)):
            fits[open_rows] = read(text.take(open_rows)).is_valid()
    return fits


def _numbers(text: Any, mark: str) -> Any:
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    group = f"[{group} '\u00a0\u202f\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    number = (
        rf"[-+\x{{2212}}]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"
    )
    text = pc.if_else(matches(text, number), text, None)
    if not pc.all(pc.string_is_ascii(text)).as_py() or matches(text, f".*{group}.*").any():
        text = pc.replace_substring_regex(pc.replace_substring(text, "\u2212", "-"), group, "")
    return pc.ascii_ltrim(pc.replace_substring(text, mark, "."), "+").cast(pa.float64())


def _booleans(text: Any) -> Any:
    return pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"])).cast(pa.bool_())


def _whole(fields: Any, name: str) -> Array:
    return np.asarray(pc.ascii_lpad(fields.field(name), 1, "0").cast(pa.int64()))


def _clock(fields: Any) -> tuple[Array, Array]:
    """Microseconds since midnight, and whether there is such a time."""
    hour, minute, second = (_whole(fields, name) for name in ("hour", "minute", "second"))
    am, pm = (np.asarray(pc.equal(fields.field("half"), half)) for half in ("am", "pm"))
    valid = (hour < np.where(am | pm, 13, 24)) & (minute < 60) & (second < 61)
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    nanoseconds = np.asarray(pc.ascii_rpad(fields.field("fraction"), 9, "0").cast(pa.int64()))
    return (hour * 3600 + minute * 60 + second) * 10**6 + nanoseconds // 1000, valid


def _instants(fields: Any) -> tuple[Array, Array]:
    """Microseconds since 1970 in UTC, and whether there is such a date."""
    year, day = _whole(fields, "year"), _whole(fields, "day")
    short = np.asarray(pc.binary_length(fields.field("year"))) == 2
    year = np.where(short, year + np.where(year < 69, 2000, 1900), year)
    found = pc.index_in(fields.field("month"), pa.array(list(_MONTH_NUMBERS))).fill_null(-1)
    month = np.array([*_MONTH_NUMBERS.values(), 0])[np.asarray(found)]
    first = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    date = first.astype("M8[D]") + (day - 1)
    clock, valid = _clock(fields)
    offset = (_whole(fields, "hours") * 60 + _whole(fields, "minutes")) * 60 * 10**6
    offset = np.where(np.asarray(pc.equal(fields.field("sign"), "-")), -offset, offset)
    valid &= (year > 0) & (month > 0) & (date.astype("M8[M]") == first)
    return date.astype(np.int64) * MICROSECONDS_A_DAY + clock - offset, valid


def _extract(
    text: Any, patterns: list[str], read: Callable[[Any], tuple[Array, Array]], kind: Any
) -> Any:
    ticks, known = np.zeros(len(text), np.int64), np.zeros(len(text), bool)
    text = pc.ascii_lower(text)
    for pattern in patterns:
        open_rows = np.flatnonzero(~known)
        rows = open_rows[matches(text.take(open_rows), pattern)]
        if len(rows):
            ticks[rows], known[rows] = read(pc.extract_regex(text.take(rows), f"^{pattern}$"))
    return pa.array(ticks, kind, mask=~known)


def _dates(text: Any, order: str) -> Any:
    days = (*_UNAMBIGUOUS_DATES, *_DATES_BY_ORDER[order])
    patterns = [rf"{day}(?:(?:t|,? +){_CLOCK}{_ZONE})?" for day in days]
    return _extract(text, patterns, _instants, pa.timestamp("us"))


def has_zone(text: Any) -> bool:
    return bool(matches(text, r".*:\d\d(?:[.,]\d+)? ?(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?)").any())


READINGS: dict[str, Callable[[Any], Any]] = {
    ".": functools.partial(_numbers, mark="."),
    ",": functools.partial(_numbers, mark=","),
    **{order: functools.partial(_dates, order=order) for order in _DATES_BY_ORDER},
    "boolean": _booleans,
    "time": lambda text: _extract(text, [_CLOCK], _clock, pa.time64("us")),
}
READINGS_OF_KIND = {
    "number": (".", ","),
    "date": tuple(_DATES_BY_ORDER),
    "boolean": ("boolean",),
    "time": ("time",),
}
