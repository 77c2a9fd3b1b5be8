"""The short way from one record, a dict of plain values, to the numbers that the trees compare.

It gives just what a table of that one row gives. A record for which a table would give an error or
a warning, or which holds a value of any other type, it declines, so that it is read as a table.
"""

import datetime
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from hornbeam.columns.schema import Feature, Schema
from hornbeam.columns.unseen import near_miss

# Raises ValueError or OverflowError to decline.
_Reader: TypeAlias = Callable[[Any], float]

_NUMBERS: tuple[type, ...] = (float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQfd"))
_STRINGS: tuple[type, ...] = (str, np.str_)
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=datetime.UTC)
_ISO_CLOCK = r"([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_TIME = re.compile(_ISO_CLOCK, re.ASCII)
_ISO_INSTANT = re.compile(rf"\d{{4}}-\d\d-\d\d([T ]{_ISO_CLOCK}(Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)
_UNSEEN_VALUES_KEPT, _DATES_KEPT = 256, 8192


class RecordReader:
    """For a schema that has no text columns."""

    def __init__(self, schema: Schema) -> None:
        self._declines_all = bool(schema.loose_categories)
        self._cells = [(each.alias or each.name, _readers_for(each)) for each in schema.features]

    def read(self, record: dict[Any, Any]) -> list[float] | None:
        """A number for each feature, or None if the record is declined."""
        if self._declines_all:
            return None
        try:
            return [readers[type(value := record[name])](value) for name, readers in self._cells]
        except (KeyError, ValueError, OverflowError):
            return None


class _Readers(dict[type, _Reader]):
    """By the type of a value. Those of pandas are known by name, so as not to import it."""

    def __init__(self, missing: float, readers: Mapping[type | str, _Reader]) -> None:
        absent: tuple[type | str, ...] = (type(None), "NAType", "NaTType")
        self._known = dict(readers) | dict.fromkeys(absent, lambda _: missing)

    def __missing__(self, kind: type) -> _Reader:
        key = kind.__name__ if kind.__module__.startswith("pandas") else kind
        self[kind] = self._known[key]
        return self[kind]


def _readers_for(feature: Feature) -> _Readers:
    if feature.categories is not None:
        unknown = math.nan if feature.kind == "ordinal" else -1.0
        return _Readers(unknown, _category_readers(feature, unknown))
    return _readers_of_kind(feature.kind, feature.first_year)


@functools.cache
def _readers_of_kind(kind: str, first_year: int | None) -> _Readers:
    readers: dict[type | str, _Reader] = {float: _only_nan}
    if kind in ("date", "timestamp"):
        readers |= {datetime.date: _date, datetime.datetime: _instant, "Timestamp": _timestamp}
        readers |= {np.datetime64: _datetime64, str: functools.partial(_spelled, first_year)}
    elif kind == "time":
        readers |= {datetime.time: _time, str: _iso_time}
    elif kind == "duration":
        readers |= {datetime.timedelta: _seconds}
    elif kind == "empty":
        readers = dict.fromkeys(_NUMBERS, lambda value: float(value) * math.nan)
        readers |= dict.fromkeys(_STRINGS, lambda _: math.nan)
    else:
        readers = dict.fromkeys(_NUMBERS, float)
        readers[str] = _plain_number
    return _Readers(math.nan, readers)


def _category_readers(feature: Feature, unknown: float) -> dict[type | str, _Reader]:
    codes = {value: float(code) for value, code in feature.codes.items()}
    types = set(map(type, codes))

    @functools.lru_cache(_UNSEEN_VALUES_KEPT)
    def of_other_text(value: str) -> float:
        if (code := feature.code_of(value)) >= 0:
            return float(code)
        if str not in types or near_miss(feature, [value]):
            raise ValueError
        return unknown

    def of_text(value: str) -> float:
        return codes[value] if value in codes else of_other_text(str(value))

    def of_number(value: Any) -> float:
        value = value.item() if isinstance(value, np.generic) else value
        if abs(value) >= 2**63 or (value not in codes and value == value and types != {int}):
            raise ValueError
        return codes.get(value, unknown)

    readers: dict[type | str, _Reader] = {"Interval": lambda value: of_text(str(value))}
    return readers | dict.fromkeys(_STRINGS, of_text) | dict.fromkeys(_NUMBERS, of_number)


def _only_nan(value: float) -> float:
    if value == value:
        raise ValueError
    return value


def _seconds(length: datetime.timedelta) -> float:
    return length.days * 86_400 + length.seconds + length.microseconds / 10**6


def _date(value: datetime.date) -> float:
    return (value.toordinal() - _EPOCH.toordinal()) * 86_400.0


def _instant(value: datetime.datetime) -> float:
    # The subtraction of pandas' subclass is many times slower.
    epoch = _EPOCH if value.tzinfo is None else _EPOCH_UTC
    return _seconds(datetime.datetime.__sub__(value, epoch))


def _timestamp(value: Any) -> float:
    if value.nanosecond or not datetime.MINYEAR <= value.year <= datetime.MAXYEAR:
        raise ValueError
    return _instant(value)


def _datetime64(value: np.datetime64) -> float:
    plain = value.item()
    if isinstance(plain, datetime.date):
        return _instant(plain) if isinstance(plain, datetime.datetime) else _date(plain)
    if plain is None:
        return math.nan
    if value.dtype != "M8[ns]":
        raise ValueError
    whole, rest = divmod(plain, 10**9)
    return whole + rest / 10**9


def _plain_number(text: str) -> float:
    if not _PLAIN_NUMBER.fullmatch(text):
        raise ValueError
    return float(text)


def _spelled(first_year: int | None, text: str) -> float:
    if _ISO_INSTANT.fullmatch(text):
        return _instant(datetime.datetime.fromisoformat(text))
    if len(text) > 80 or (seconds := _date_as_in_files(text, first_year)) is None:
        raise ValueError
    return seconds


@functools.lru_cache(_DATES_KEPT)  # the files' rules take milliseconds, and a service's dates recur
def _date_as_in_files(text: str, first_year: int | None) -> float | None:
    from hornbeam.columns.text_values import seconds_of  # loads PyArrow

    return seconds_of(text, first_year)


def _time(value: datetime.time) -> float:
    if value.tzinfo is not None:
        raise ValueError
    return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 10**6


def _iso_time(text: str) -> float:
    if not _ISO_TIME.fullmatch(text):
        raise ValueError
    return _time(datetime.time.fromisoformat(text))
