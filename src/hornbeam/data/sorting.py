"""Sorting a feature's sample, which is most of the time that choosing bins takes.

NumPy's vector sort is several times as fast as sorting by the digits of the bits, except on AMD's
Zen 4, where it is ten times slower.
"""

import llvmlite.binding
import numpy as np

from hornbeam.runtime.kernel import Array, kernel

_DIGIT_BITS = 11
_DIGIT = np.uint64(2**_DIGIT_BITS - 1)
_FEW_VALUES = 1 << 14
SORTS_BY_DIGITS = llvmlite.binding.get_host_cpu_name() == "znver4"
# Up to this many are sorted by insertion, without a call from Python.
_MOST_BY_INSERTION = 48


@kernel
def _sort_by_digit(keys: Array, shift: int, places: Array, out: Array) -> None:
    """A stable counting sort. `places` holds a zero for each digit."""
    for key in keys:
        places[(key >> np.uint64(shift)) & _DIGIT] += 1
    before = 0
    for digit in range(len(places)):
        places[digit], before = before, before + places[digit]
    for key in keys:
        digit = (key >> np.uint64(shift)) & _DIGIT
        out[places[digit]] = key
        places[digit] += 1


@kernel
def _sort_handfuls(starts: Array, values: Array) -> None:
    for feature in range(len(starts) - 1):
        own = values[starts[feature] : starts[feature + 1]]
        for i in range(1, len(own) if len(own) <= _MOST_BY_INSERTION else 0):
            value, place = own[i], i
            while place > 0 and not own[place - 1] <= value and not np.isnan(value):
                own[place], place = own[place - 1], place - 1
            own[place] = value


def sort_features(starts: Array, values: Array) -> Array:
    """Each feature's values as ascending float64, with NaN last. `values` is overwritten."""
    for feature in np.flatnonzero(np.diff(starts) > _MOST_BY_INSERTION).tolist():
        _sort_many(values[starts[feature] : starts[feature + 1]])
    ordered = values.astype(np.float64, copy=False)
    _sort_handfuls(starts, ordered)
    return ordered


def _sort_many(values: Array) -> None:
    if len(values) < _FEW_VALUES or not SORTS_BY_DIGITS:
        values.sort()
    else:
        sort_by_digits(values)


def sort_by_digits(values: Array) -> None:
    keys = values.view(f"u{values.itemsize}")
    spare = np.empty_like(keys)
    # Whole numbers and widened float32 differ in few of their bits.
    varying = int(np.bitwise_or.reduce(keys) ^ np.bitwise_and.reduce(keys))
    while varying:
        shift = (varying & -varying).bit_length() - 1
        _sort_by_digit(keys, shift, np.zeros(2**_DIGIT_BITS, np.uint32), spare)
        keys, spare = spare, keys
        varying &= -1 << (shift + _DIGIT_BITS)
    # By their bits, floats run from 0 up to infinity and NaN, then from -0 down likewise.
    minus_zero, minus_infinity = np.array([-0.0, -np.inf], values.dtype).view(keys.dtype)
    bounds = keys.searchsorted(minus_zero), keys.searchsorted(minus_infinity, "right")
    positive, negative, not_numbers = np.split(keys.view(values.dtype), bounds)
    values[:] = np.concatenate([negative[::-1], positive, not_numbers])
