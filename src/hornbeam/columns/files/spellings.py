"""The ways in which people write numbers, booleans, dates and times.

A reading is one convention, such as "a comma is the decimal mark". It turns trimmed strings into
an Arrow array that is null wherever a string does not follow it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.column import Array
from hornbeam.columns.files.options import FIRST_YEAR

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
} | {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)?"
)
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
_D, _M, _Y = r"(?P<day>\d{1,2})", r"(?P<month>\d{1,2})", r"(?P<year>\d{4}|\d\d)"
_DAYS = "mon|tue|wed|thu|fri|sat|sun"
_NAME, _WEEKDAY = r"(?P<month>[a-z]{3,9})\.?", rf"(?:(?:{_DAYS})[a-z]*,? )?"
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
# Dates with no day. Codes such as 4711-01 are kept out by the range of the year.
_YYYY, _QUARTER = r"(?P<year>(?:1[5-9]|2[01])\d\d)", r"(?P<month>q[1-4])"
MONTH_AND_SHORT_YEAR = rf"{_NAME}(?:-| ?'){_YY}"
_MONTHS_OF_YEARS = (
    rf"{_YYYY}[-.]?{_MM}",
    rf"{_YYYY}(?:/|[- ]?m){_M}",
    rf"{_M}[-/.]{_YYYY}",
    rf"{_NAME},?[- /]?{_YYYY}",
    rf"{_YYYY}[- /]?{_NAME}",
    rf"{_YYYY}[- /]?{_QUARTER}",
    rf"{_QUARTER}[- /]?{_YYYY}",
    MONTH_AND_SHORT_YEAR,
)
# Whatever the patterns above can read matches this too.
_TEMPORAL_OUTLINE = rf"(?:(?:q|{_DAYS}|{'|'.join(name[:3] for name in _MONTHS)}).*)?\d.*"
MICROSECONDS_A_DAY = 86_400 * 10**6

_CURRENCY = r"[A-Z]{0,3}\p{Sc}|(?:USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|kr)\b\.?|zł|Kč"
_SIGN, _ANY_UNIT = rf"%|{_CURRENCY}", r"[\pL°][\pL°/²³]*"
# Whatever `forms` gives a form to matches this too. A plain number has no letter but "e".
_VALUE_OUTLINE = rf"(?s:{_TEMPORAL_OUTLINE}|[^a-df-z]*|.*(?:inf|{_SIGN}).*|true|false)"

# White space of every width, even none, and a byte order mark left by joining two files.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u2060\ufeff"


def trimmed(text: Any) -> Any:
    return pc.utf8_trim(text, _PADDING)


def matches(text: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$").fill_null(False))


def means_missing(text: Any, extra: tuple[str, ...]) -> Array:
    usual = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS))
    return np.asarray(pc.or_(usual, pc.is_in(text, pa.array(extra, pa.string()))))


def forms(text: Any) -> Array:
    """For each string, the first kind whose reading fits, "amount" for $5 or 5%, or else ""."""
    found = np.full(len(text), "", object)
    # The patterns are slow to compile, and most text is ruled out at a glance.
    if not matches(text, _VALUE_OUTLINE).any():
        return found
    may_be_temporal = matches(text, _TEMPORAL_OUTLINE)
    sources = [(kind, kind, text) for kind in READINGS_OF_KIND]
    for form, kind, source in (*sources, ("amount", "number", split_units(text)[0])):
        may_fit = may_be_temporal if kind in ("date", "month", "time") else True
        for reading in READINGS_OF_KIND[kind]:
            if len(open_rows := np.flatnonzero((found == "") & may_fit)):
                fits = READINGS[reading](source.take(open_rows)).is_valid()
                found[open_rows[np.asarray(fits)]] = form
    return found


def is_value(text: Any) -> Array:
    """Where some reading fits."""
    return np.asarray(forms(text) != "")


def split_units(text: Any, any_unit: bool = False) -> tuple[Any, Any]:
    """The strings without their currency or percent sign, and each one's sign or null.

    With `any_unit`, letters after a number, as in 12 kg, count as a sign too.
    """
    last = f"{_SIGN}|{_ANY_UNIT}" if any_unit else _SIGN
    bare, units = text, pa.nulls(len(text), text.type)
    for pattern in (
        rf"^(?P<head>.*\d)\pZ*(?P<unit>{last})(?P<tail>\)?)$",
        rf"^(?P<head>[-+(\x{{2212}}]?)\pZ*(?P<unit>{_SIGN})\pZ*(?P<tail>.+)$",
    ):
        if pc.any(found := pc.match_substring_regex(text, pattern)).as_py():
            parts = pc.extract_regex(pc.if_else(found, text, None), pattern)
            head, unit, tail = parts.flatten()
            number = pc.binary_join_element_wise(head, tail, pa.scalar("", text.type))
            # Accountants write a loss in brackets, and nothing as a dash.
            number = pc.replace_substring_regex(number, r"^\((.*)\)$", r"-\1")
            number = pc.replace_substring_regex(number, "^-$", "0")
            bare, units = pc.coalesce(number, bare), pc.coalesce(unit, units)
    return bare, units


def is_currency(unit: str) -> bool:
    return bool(matches(pa.array([unit]), _CURRENCY)[0])


def are_seasons(text: Any) -> bool:
    """Whether all are like 2010-11, a year and the next, of which some would pass for months."""
    text = text.drop_null()
    if not matches(text, r"\d{4}[-/]\d\d").all():
        return False
    return all((int(cell[:4]) + 1) % 100 == int(cell[5:]) for cell in text.to_pylist())


def _numbers(text: Any, mark: str) -> Any:
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    group = f"[{group} '\u00a0\u202f\u2019]"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (mark == ".")  # 12,50,000, as in India
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{lakhs})"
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


def _month(fields: Any, first_year: int) -> tuple[Array, Array]:
    """The month as NumPy counts it, and whether there is such a month."""
    year = _whole(fields, "year")
    short = np.asarray(pc.binary_length(fields.field("year"))) == 2
    year = np.where(short, first_year + (year - first_year) % 100, year)
    found = pc.index_in(fields.field("month"), pa.array(list(_MONTH_NUMBERS))).fill_null(-1)
    month = np.array([*_MONTH_NUMBERS.values(), 0])[np.asarray(found)]
    return ((year - 1970) * 12 + month - 1).astype("M8[M]"), (year > 0) & (month > 0)


def _instants(fields: Any, first_year: int) -> tuple[Array, Array]:
    """Microseconds since 1970 in UTC, and whether there is such a date."""
    month, is_month = _month(fields, first_year)
    date = month.astype("M8[D]") + (_whole(fields, "day") - 1)
    clock, valid = _clock(fields)
    offset = (_whole(fields, "hours") * 60 + _whole(fields, "minutes")) * 60 * 10**6
    offset = np.where(np.asarray(pc.equal(fields.field("sign"), "-")), -offset, offset)
    valid &= is_month & (date.astype("M8[M]") == month)
    return date.astype(np.int64) * MICROSECONDS_A_DAY + clock - offset, valid


def _extract(
    text: Any, patterns: Sequence[str], read: Callable[[Any], tuple[Array, Array]], kind: Any
) -> Any:
    ticks, known = np.zeros(len(text), np.int64), np.zeros(len(text), bool)
    text = pc.ascii_lower(text)
    for pattern in patterns:
        open_rows = np.flatnonzero(~known)
        rows = open_rows[matches(text.take(open_rows), pattern)]
        if len(rows):
            ticks[rows], known[rows] = read(pc.extract_regex(text.take(rows), f"^{pattern}$"))
    return pa.array(ticks, kind, mask=~known)


def _dates(text: Any, order: str, first_year: int) -> Any:
    days = (*_UNAMBIGUOUS_DATES, *_DATES_BY_ORDER[order])
    patterns = [rf"{day}(?:(?:t|,? +){_CLOCK}{_ZONE})?" for day in days]
    return _extract(text, patterns, lambda found: _instants(found, first_year), pa.timestamp("us"))


def _months(text: Any, first_year: int) -> Any:
    def first_instants(fields: Any) -> tuple[Array, Array]:
        month, valid = _month(fields, first_year)
        return month.astype("M8[us]").astype(np.int64), valid

    return _extract(text, _MONTHS_OF_YEARS, first_instants, pa.timestamp("us"))


def has_zone(text: Any) -> bool:
    return bool(matches(text, r".*:\d\d(?:[.,]\d+)? ?(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?)").any())


@functools.cache
def readings(first_year: int) -> dict[str, Callable[[Any], Any]]:
    """Every reading by name, with two-digit years in the century that begins with `first_year`."""
    return {
        ".": functools.partial(_numbers, mark="."),
        ",": functools.partial(_numbers, mark=","),
        **{
            order: functools.partial(_dates, order=order, first_year=first_year)
            for order in _DATES_BY_ORDER
        },
        "month": functools.partial(_months, first_year=first_year),
        "boolean": _booleans,
        "time": lambda text: _extract(text, [_CLOCK], _clock, pa.time64("us")),
    }


READINGS = readings(FIRST_YEAR)
READINGS_OF_KIND = {
    "number": (".", ","),
    "date": tuple(_DATES_BY_ORDER),
    "month": ("month",),
    "boolean": ("boolean",),
    "time": ("time",),
}
KIND_OF_READING = {name: kind for kind, names in READINGS_OF_KIND.items() for name in names}
