"""Exponentials and logarithms that give the same bits on every processor.

Library versions differ in the last place between platforms. These use only + - * /, comparisons
and bit operations, which IEEE 754 fixes exactly. Each condition compiles to a select, so loops over
them vectorise. `exp` and `log` are within 1 ulp of the true value, the others within 3.
"""

import math
from typing import Any

import numpy as np

from hornbeam.runtime.intrinsics import bits_float, float_bits
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

LOG2_E = 1.4426950408889634
# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
# Adding this rounds a small number to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_SMALLEST_NORMAL = 2.0**-1022


@inline
def exp(x: Scalar) -> Scalar:
    x = 710.0 if x > 710.0 else x
    x = -746.0 if x < -746.0 else x
    # x = k ln 2 + r with |r| <= ln 2 / 2, where Taylor's series to r^13 is exact to the last bit.
    rounded = x * LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    # 2^k in two factors, so that overflow and subnormal results come out by themselves.
    power = float_bits(rounded) - _ROUNDER_BITS
    half = power >> 1
    return series * bits_float((half + 1023) << 52) * bits_float((power - half + 1023) << 52)


@inline
def log(x: Scalar) -> Scalar:
    subnormal = x < _SMALLEST_NORMAL
    bits = float_bits(x * 2.0**54 if subnormal else x)
    # x = 2^k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2).
    power = (bits - _SQRT_HALF_BITS) >> 52
    f = bits_float(bits - (power << 52)) - 1.0
    k = (bits_float(power + _ROUNDER_BITS) - _ROUNDER) - (54.0 if subnormal else 0.0)
    # log(1 + f) = 2 atanh(s), with the series rearranged so that f itself is added last.
    s = f / (2.0 + f)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 3 + z * (2 / 5)) + z2 * (2 / 7 + z * (2 / 9))
    middle = (2 / 11 + z * (2 / 13)) + z2 * (2 / 15 + z * (2 / 17))
    tail = z * (low + z4 * (middle + z4 * (2 / 19 + z * (2 / 21))))
    half_square = 0.5 * f * f
    result = k * _LN2_HIGH + (f - (half_square - (s * (half_square + tail) + k * _LN2_LOW)))
    result = result if x < math.inf else x
    result = -math.inf if x == 0.0 else result
    return math.nan if x < 0.0 else result


@inline
def log1p(x: Scalar) -> Scalar:
    """log(1 + x), accurate near zero."""
    u = 1.0 + x
    lost = (x - (u - 1.0)) / u
    return log(u) + (lost if lost == lost else 0.0)


@inline
def expm1(x: Scalar) -> Scalar:
    """exp(x) - 1, accurate near zero."""
    u = exp(x)
    # The rounding error of u cancels between u - 1 and log(u).
    near_zero = x if u == 1.0 else (u - 1.0) * (x / log(u))
    return near_zero if abs(x) < 1.0 else u - 1.0


@inline
def softplus(x: Scalar) -> Scalar:
    """log(1 + exp(x)), without overflow."""
    return (x if x > 0.0 else 0.0) + log1p(exp(-abs(x)))


@kernel
def _exp_in_place(values: Array) -> None:
    for i in range(len(values)):
        values[i] = exp(values[i])


@kernel
def _log_in_place(values: Array) -> None:
    for i in range(len(values)):
        values[i] = log(values[i])


def exp_of(values: Any) -> Array:
    """`exp` of a number or an array, for callers outside kernels."""
    result = np.array(values, dtype=np.float64, order="C")
    _exp_in_place(result.reshape(-1))
    return result


def log_of(values: Any) -> Array:
    """`log` of a number or an array, for callers outside kernels."""
    result = np.array(values, dtype=np.float64, order="C")
    _log_in_place(result.reshape(-1))
    return result
