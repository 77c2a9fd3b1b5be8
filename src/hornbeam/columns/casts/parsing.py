"""Reading values from text. Each function gives null for a row that is not what it reads.

The text is a large string column, already trimmed but for integers and dates. Arrow's readers stop
at the first bad row without naming it, take `0xFF` for -1, and let long decimals wrap, so they are
given only the rows that they read rightly.
"""

import contextlib
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.casts.buffers import (
    Column,
    DataType,
    null_unless,
    numpy_dtype,
    text_buffers,
    to_flags,
    unscaled_type,
    where_valid,
)
from hornbeam.columns.casts.time_text import date_of_day, day_of_date
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

_PLUS, _MINUS, _ZERO, _SPACE, _TAB, _RETURN = b"+-0 \t\r"
_FINITE = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_NOT_FINITE = r"(?i)^[+-]?(inf|infinity|nan)$"
_FALSE_WORDS = ("false", "f", "no", "n", "0")
_TRUE_WORDS = ("true", "t", "yes", "y", "1")


def read_booleans(text: Column) -> Column:
    words = pa.array(_FALSE_WORDS + _TRUE_WORDS, text.type)
    return pc.greater_equal(pc.index_in(pc.ascii_lower(text), words), len(_FALSE_WORDS))


def read_integers(text: Column, kind: DataType) -> Column:
    dtype = numpy_dtype(kind)
    bounds = np.iinfo(dtype)
    bits, accepted = np.empty(len(text), np.uint64), np.empty(len(text), np.bool_)
    lowest, highest = np.uint64(-bounds.min), np.uint64(bounds.max)
    _read_integers(*text_buffers(text), lowest, highest, bits, accepted)
    return where_valid(bits.astype(dtype, copy=False), kind, accepted, text)


def read_floats(text: Column, kind: DataType) -> Column:
    """`kind` is float32 or float64. A finite number that would become infinite is refused."""
    try:
        floats = text.cast(kind)
    except pa.ArrowInvalid:
        numeric = pc.match_substring_regex(text, f"{_FINITE}|{_NOT_FINITE}")
        floats = null_unless(numeric, text).cast(kind)
    finite = pc.is_finite(floats)
    if not finite.false_count:
        return floats
    return null_unless(pc.or_(finite, pc.match_substring_regex(text, _NOT_FINITE)), floats)


def read_decimals(text: Column, kind: DataType, *, rounded: bool = False) -> Column:
    """Digits beyond the scale are refused, or with `rounded` go to the nearest, halves outward."""
    whole = kind.precision - kind.scale
    if 0 <= kind.scale < kind.precision:
        fraction = rf"(\.\d{{1,{kind.scale}}})?" if kind.scale else ""
        plain = pc.match_substring_regex(text, rf"^-?\d{{1,{whole}}}{fraction}$")
        decimals = null_unless(plain, text).cast(kind)
    else:
        decimals = pa.nulls(len(text), kind)
    if decimals.null_count == text.null_count:
        return decimals
    rest = pa.array(to_flags(pc.and_(decimals.is_null(), pc.match_substring_regex(text, _FINITE))))
    context = decimal.Context(kind.precision, decimal.ROUND_HALF_UP)
    context.traps[decimal.Inexact] = not rounded
    step = decimal.Decimal(f"1e{-kind.scale}")

    def unscaled(number: str) -> decimal.Decimal | None:
        with contextlib.suppress(decimal.DecimalException):
            fitted = decimal.Decimal(number, context).quantize(step, context=context)
            return fitted.scaleb(kind.scale, context)
        return None

    exact = pa.array(map(unscaled, text.filter(rest).to_pylist()), unscaled_type(kind))
    # Arrow can replace rows of plain bytes, but not of every decimal type.
    plain_bytes = pa.binary(kind.byte_width)
    return pc.replace_with_mask(decimals.view(plain_bytes), rest, exact.view(plain_bytes)).view(
        kind
    )


def read_dates(text: Column) -> Column:
    days, accepted = np.empty(len(text), np.int32), np.empty(len(text), np.bool_)
    _read_dates(*text_buffers(text), days, accepted)
    return where_valid(days, pa.date32(), accepted, text)


@inline
def _is_space(byte: Scalar) -> Scalar:
    return byte == _SPACE or _TAB <= byte <= _RETURN


@inline
def _trimmed(text: Array, start: Scalar, stop: Scalar) -> tuple[Scalar, Scalar]:
    while start < stop and _is_space(text[np.uint64(start)]):
        start += 1
    while start < stop and _is_space(text[np.uint64(stop - 1)]):
        stop -= 1
    return start, stop


@inline
def _read_sign(text: Array, at: Scalar, stop: Scalar) -> tuple[Scalar, Scalar]:
    byte = text[np.uint64(at)] if at < stop else _ZERO
    return byte == _MINUS, at + ((byte == _MINUS) | (byte == _PLUS))


@inline
def _read_digits(text: Array, at: Scalar, stop: Scalar) -> tuple[Scalar, Scalar]:
    """The longest run of digits that a uint64 holds, and the position after it."""
    number, tenth_of_most = np.uint64(0), np.uint64((2**64 - 1) // 10)
    while at < stop:
        digit = np.uint64(text[np.uint64(at)]) - np.uint64(_ZERO)
        longer = number * np.uint64(10) + digit
        if digit > np.uint64(9) or number > tenth_of_most or longer < digit:
            break
        number = longer
        at += 1
    return number, at


@kernel
def _read_integers(
    offsets: Array, text: Array, lowest: Scalar, highest: Scalar, bits: Array, accepted: Array
) -> None:
    """`lowest` is the magnitude of the least value allowed."""
    for row in range(len(bits)):
        start, stop = _trimmed(text, offsets[row], offsets[row + 1])
        negative, first = _read_sign(text, start, stop)
        magnitude, end = _read_digits(text, first, stop)
        accepted[row] = first < end == stop and magnitude <= (lowest if negative else highest)
        bits[row] = np.uint64(0) - magnitude if negative else magnitude


@inline
def _read_date_part(text: Array, at: Scalar, stop: Scalar) -> tuple[Scalar, Scalar]:
    """A dash and one or two digits; anything else reads as 0, which is no month or day."""
    if at == stop or text[at] != _MINUS:
        return 0, at
    number, end = _read_digits(text, at + 1, min(stop, at + 3))
    return np.int64(number), end


@kernel
def _read_dates(offsets: Array, text: Array, days: Array, accepted: Array) -> None:
    for row in range(len(days)):
        start, stop = _trimmed(text, offsets[row], offsets[row + 1])
        negative, first = _read_sign(text, start, stop)
        digits, year_end = _read_digits(text, first, min(stop, first + 7))
        year = -np.int64(digits) if negative else np.int64(digits)
        month, end = _read_date_part(text, year_end, stop)
        day, end = _read_date_part(text, end, stop)
        days[row] = day_of_date(year, month, day)
        # Neither 30 February nor a day beyond 32 bits survives the way back.
        back_year, back_month, back_day = date_of_day(np.int64(days[row]))
        exists = back_year == year and back_month == month and back_day == day
        accepted[row] = exists and end == stop and year_end - first >= 4
