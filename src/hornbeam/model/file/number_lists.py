"""Kernels that read the `key=1 2 3` lines of many trees straight from the file's bytes.

The text must end with a line break, at which every loop here stops.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hornbeam.runtime.intrinsics import bits_float
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

_LINE_END, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _SMALL_E, _EQUALS = b"\n -+.0e="
_MOST_DIGITS = 18
# Any 18 digits times these powers of ten are neither subnormal nor infinite.
_LEAST_POWER, _MOST_POWER = -307, 289


def _power_of_ten(power: int) -> tuple[int, int, int]:
    """Its leading 128 bits, rounded down, as two words; and the place of the first of them."""
    scaled = (10 ** max(power, 0) << 1200) // 10 ** max(-power, 0)
    leading = scaled >> scaled.bit_length() - 128
    return leading >> 64, leading % 2**64, scaled.bit_length() - 1201


POWERS_OF_TEN = np.array(
    [_power_of_ten(power) for power in range(_LEAST_POWER, _MOST_POWER + 1)],
    [("high", "u8"), ("low", "u8"), ("place", "i8")],
)


@intrinsic  # type: ignore[untyped-decorator]
def _high_product(_: Any, left: Any, right: Any) -> Any:
    """The upper word of a product of two words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _leading_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _eight_bytes(_: Any, text: Any, at: Any) -> Any:
    """`text[at : at + 8]` as a little-endian word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, types.int64), generate


@kernel
def locate_keys(text: Array, line_ends: Array, keys: Array, starts: Array) -> int:
    """Set `starts[key, tree]` to where that line's values start, and count the trees.

    `keys` has a row of bytes for each key, up to its `=`, and key 0 begins a tree. The count is -1
    if a line is of no key, or repeats one.
    """
    tree, key, start = -1, 0, 0
    for end in line_ends:
        if start < end:
            for _ in range(len(keys)):
                length = 0
                while text[start + length] == keys[key, length] != _EQUALS:
                    length += 1
                if text[start + length] == keys[key, length]:
                    break
                key = key + 1 if key + 1 < len(keys) else 0
            else:
                return -1
            tree += key == 0
            if not 0 <= tree < starts.shape[1] or starts[key, tree] >= 0:
                return -1
            starts[key, tree] = start + length + 1
        start = end + 1
    return tree + 1


@inline
def _after_spaces(text: Array, at: Scalar) -> Scalar:
    while text[np.uint64(at)] == _SPACE:
        at += 1
    return at


@inline
def _ends_word(byte: Scalar) -> Scalar:
    return (byte == _SPACE) | (byte == _LINE_END)


@inline
def _append_digits(text: Array, at: Scalar, number: Scalar) -> tuple[Scalar, Scalar]:
    """`number` followed by the digits at `at`, wrapping if they are too many; and their end."""
    while True:
        digit = np.uint64(text[np.uint64(at)]) - np.uint64(_ZERO)
        if digit > np.uint64(9):
            return number, at
        number = number * np.uint64(10) + digit
        at += 1


@inline
def _append_many_digits(text: Array, at: Scalar, number: Scalar) -> tuple[Scalar, Scalar]:
    """`_append_digits`, eight at a time while there are that many."""
    while at + 8 <= len(text):
        digits = _eight_bytes(text, at) ^ np.uint64(0x3030303030303030)
        if (digits | digits + np.uint64(0x0606060606060606)) & np.uint64(0xF0F0F0F0F0F0F0F0):
            break
        twos = digits * np.uint64(10) + (digits >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
        fours = twos * np.uint64(100) + (twos >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
        eight = fours * np.uint64(10_000) + (fours >> np.uint64(32)) & np.uint64(0xFFFFFFFF)
        number = number * np.uint64(10**8) + eight
        at += 8
    return _append_digits(text, at, number)


@kernel
def read_integers(text: Array, starts: Array, counts: Array, values: Array) -> bool:
    """Read `counts[i]` integers from the line at `starts[i]`. False if a line is not just that."""
    filled = np.uint64(0)
    for line in range(len(starts)):
        at = starts[line]
        for _ in range(counts[line]):
            at = _after_spaces(text, at)
            negative = text[np.uint64(at)] == _MINUS
            first = at + negative
            size, at = _append_digits(text, first, np.uint64(0))
            if not (0 < at - first <= _MOST_DIGITS and _ends_word(text[np.uint64(at)])):
                return False
            values[filled] = np.int64(size) * (1 - 2 * negative)
            filled += np.uint64(1)
        if text[_after_spaces(text, at)] != _LINE_END:
            return False
    return True


@inline
def _nearest_float(digits: Scalar, power: Scalar, powers: Array) -> Scalar:
    """`digits * 10**power` correctly rounded, or NaN where 128 bits of the power cannot tell."""
    if digits == 0:
        return 0.0
    if not _LEAST_POWER <= power <= _MOST_POWER:
        return np.nan
    ten, shift = powers[np.uint64(power - _LEAST_POWER)], _leading_zeros(digits)
    digits <<= shift
    carried = _high_product(digits, ten.low)
    low = digits * ten.high + carried
    high = _high_product(digits, ten.high) + np.uint64(low < carried)
    # The true product is above these two words by less than 2 in the last place.
    top = high >> np.uint64(63)
    dropped = np.uint64(10) + top
    half = np.uint64(1) << dropped - np.uint64(1)
    rest = high & half + half - np.uint64(1)
    if low + np.uint64(2) <= np.uint64(2) and rest + np.uint64(low != 0) == half:
        return np.nan
    mantissa = (high >> dropped) + np.uint64(rest >= half)
    exponent = ten.place + 63 + np.int64(top) - np.int64(shift)
    # The mantissa's leading bit, or the one it has rounded up to, adds itself to the exponent.
    return bits_float((exponent + 1022 << 52) + np.int64(mantissa))


@inline
def _read_float(text: Array, at: Scalar, powers: Array) -> tuple[Scalar, Scalar]:
    """The word at `at` and where it ends. Any word but a plain decimal number is NaN."""
    negative = text[np.uint64(at)] == _MINUS
    first = at + negative
    digits, at = _append_digits(text, first, np.uint64(0))
    length, power = at - first, 0
    plain = length > 0
    if text[np.uint64(at)] == _POINT:
        point = first = at + 1
        if length == 1 and digits == 0:
            length = 0
            while text[np.uint64(first)] == _ZERO:
                first += 1
        digits, at = _append_many_digits(text, first, digits)
        length, power = length + at - first, point - at
    if text[np.uint64(at)] == _SMALL_E:
        sign = text[np.uint64(at + 1)]
        first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        written, at = _append_digits(text, first, np.uint64(0))
        plain &= 0 < at - first <= 3
        power += np.int64(written) * (1 - 2 * (sign == _MINUS))
    while not _ends_word(text[np.uint64(at)]):
        plain = False
        at += 1
    size = _nearest_float(digits, power, powers) if plain and length <= _MOST_DIGITS else np.nan
    return size * (1 - 2 * negative), at


@kernel
def read_floats(
    text: Array, starts: Array, counts: Array, powers: Array, values: Array, unread: Array
) -> int:
    """As `read_integers`, but a word that is left to Python, such as `inf`, is NaN.

    Those words are counted, and `unread` gets the start and end of each. The count is -1 if a line
    has the wrong number of words.
    """
    filled, num_unread = np.uint64(0), 0
    for line in range(len(starts)):
        at = starts[line]
        for _ in range(counts[line]):
            first = _after_spaces(text, at)
            value, at = _read_float(text, first, powers)
            if value != value:
                if at == first:
                    return -1
                unread[num_unread, 0], unread[num_unread, 1] = first, at
                num_unread += 1
            values[filled] = value
            filled += np.uint64(1)
        if text[_after_spaces(text, at)] != _LINE_END:
            return -1
    return num_unread
