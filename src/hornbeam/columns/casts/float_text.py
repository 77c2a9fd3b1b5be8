"""Floats as Spark spells them: `1.0`, `0.001`, `1.0E7`, `1.0E-4`, `NaN`, `-Infinity`.

Arrow finds the shortest digits that read back as the same value; a kernel lays them out.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.casts.buffers import Column, from_buffers, text_buffers, to_flags, valid_rows
from hornbeam.columns.casts.integer_text import digit_count, put_digits
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

_MINUS, _POINT, _ZERO, _SMALL_E, _E, _SMALL_N, _SMALL_I = b"-.0eEni"
_NAN = np.frombuffer(b"NaN", np.uint8)
_INFINITY = np.frombuffer(b"Infinity", np.uint8)
_WIDEST = len("-1.2345678901234567E-308")

# Spark shows at least two digits, and below these sizes the second is not always 0: 4.9E-324.
_COARSE_BELOW = {pa.float32(): 1e-43, pa.float64(): 1.03e-322}


def float_text(floats: Column) -> Column:
    if floats.type == pa.float16():
        floats = floats.cast(pa.float32())
    shortest = floats.cast(pa.large_string())
    coarse = pc.and_(pc.less(pc.abs(floats), _COARSE_BELOW[floats.type]), pc.not_equal(floats, 0))
    if (rows := to_flags(coarse)).any():
        two_digits = [f"{value:.1e}" for value in floats.filter(coarse).to_pylist()]
        shortest = pc.replace_with_mask(
            shortest, pa.array(rows), pa.array(two_digits, pa.large_string())
        )
    offsets = np.zeros(len(floats) + 1, np.int64)
    text = np.empty(_WIDEST * len(floats), np.uint8)
    _lay_out(*text_buffers(shortest), offsets, text)
    return from_buffers(pa.large_string(), len(floats), valid_rows(floats), offsets, text)


@kernel
def _lay_out(source_offsets: Array, source: Array, offsets: Array, text: Array) -> None:
    at = 0
    for row in range(len(offsets) - 1):
        start, stop = source_offsets[row], source_offsets[row + 1]
        if start < stop and source[start] == _MINUS:
            at = _put(text, at, _MINUS)
            start += 1
        if start == stop:
            pass
        elif source[start] == _SMALL_N:
            for letter in range(len(_NAN)):
                at = _put(text, at, _NAN[letter])
        elif source[start] == _SMALL_I:
            for letter in range(len(_INFINITY)):
                at = _put(text, at, _INFINITY[letter])
        else:
            digits, exponent = _read_decimal(source, start, stop)
            at = _put_decimal(text, at, digits, exponent)
        offsets[row + 1] = at


@inline
def _put(text: Array, at: Scalar, byte: Scalar) -> Scalar:
    text[np.uint64(at)] = byte
    return at + 1


@inline
def _read_decimal(source: Array, start: Scalar, stop: Scalar) -> tuple[Scalar, Scalar]:
    """The number as `digits * 10**exponent`, where `digits` does not end in 0."""
    digits = exponent = zeros = 0
    in_fraction = False
    while start < stop and source[start] != _SMALL_E:
        byte = source[np.uint64(start)]
        start += 1
        exponent -= in_fraction
        if byte == _POINT:
            in_fraction = True
        elif byte == _ZERO:
            zeros += 1
        else:
            for _ in range(zeros + 1):
                digits *= 10
            digits += byte - _ZERO
            zeros = 0
    if start < stop:
        written = 0
        for place in range(start + 2, stop):
            written = 10 * written + source[place] - _ZERO
        exponent += -written if source[start + 1] == _MINUS else written
    return digits, exponent + zeros if digits else 0


@inline
def _put_decimal(text: Array, at: Scalar, digits: Scalar, exponent: Scalar) -> Scalar:
    count = digit_count(np.uint64(digits))
    power = count + exponent - 1
    plain = -3 <= power < 7
    if plain and power < 0:
        at = _put(text, _put(text, at, _ZERO), _POINT)
        return put_digits(text, at, digits, -exponent)
    whole = power + 1 if plain else 1
    # Pad with zeros so that one digit follows the point, then move the whole part left of it.
    end = put_digits(text, at + 1, digits, count)
    end = put_digits(text, end, 0, max(0, whole + 1 - count))
    for place in range(at, at + whole):
        text[place] = text[place + 1]
    text[at + whole] = _POINT
    if plain:
        return end
    end = _put(text, end, _E)
    if power < 0:
        end = _put(text, end, _MINUS)
    return put_digits(text, end, abs(power), digit_count(np.uint64(abs(power))))
