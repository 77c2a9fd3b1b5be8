"""Exact sums of the rounded products of up to 256 pairs, none greater in size than a `bound`.

Two slices of a fixed-point number nearly always hold all their bits, and one pass then takes both.
Otherwise the products go through `add_terms`, for which `spare` is scratch.
"""

from hornbeam.boosting.statistics.leaf_sums import take_sum
from hornbeam.boosting.statistics.sums import add_terms, deposit
from hornbeam.runtime.intrinsics import bits_float, float_bits
from hornbeam.runtime.kernel import Array, Scalar, inline, subkernel
from hornbeam.runtime.simd import WIDTH, as_bits, load_floats, or_of_lanes, sum_of_lanes, zeros

_SLICE_BITS = 49
# A unit of the high slice is 2 to this power units of the low one.
_SHIFT = _SLICE_BITS + 1
# With a smaller exponent, the low slice's unit would be no normal float.
_LEAST_EXPONENT = 53
_NOT_SLICED = 0, 0, 0


@inline
def _slice(product: Scalar, rounders: tuple[int, int]) -> tuple[Scalar, Scalar, Scalar]:
    """The two slices, and the bits of what is left. Adding a rounder leaves a slice in its bits."""
    high_rounder, low_rounder = bits_float(rounders[0]), bits_float(rounders[1])
    high = product + high_rounder
    rest = product - (high - high_rounder)
    low = rest + low_rounder
    left_over = as_bits(rest - (low - low_rounder))
    return as_bits(high) - rounders[0], as_bits(low) - rounders[1], left_over


@inline
def _sum_slices(left: Array, right: Array, bound: float) -> tuple[int, int, int]:
    """The sums of both slices, and the low rounder's exponent; or _NOT_SLICED."""
    exponent = (float_bits(bound) >> 52) + 53 - _SLICE_BITS - _SHIFT
    if not _LEAST_EXPONENT <= exponent < 2047 - _SHIFT:
        return _NOT_SLICED
    rounders = ((exponent + _SHIFT) << 52) | (1 << 51), (exponent << 52) | (1 << 51)
    highs = lows = left_overs = zeros()
    for group in range(len(left) // WIDTH):
        products = load_floats(left, WIDTH * group) * load_floats(right, WIDTH * group)
        vectors = _slice(products, rounders)
        highs, lows, left_overs = highs + vectors[0], lows + vectors[1], left_overs | vectors[2]
    high, low, left_over = sum_of_lanes(highs), sum_of_lanes(lows), or_of_lanes(left_overs)
    for i in range(len(left) & -WIDTH, len(left)):
        parts = _slice(left[i] * right[i], rounders)
        high, low, left_over = high + parts[0], low + parts[1], left_over | parts[2]
    return (high, low, exponent) if bits_float(left_over) == 0 else _NOT_SLICED


@subkernel
def _add_singly(left: Array, right: Array, accumulator: Array, spare: Array) -> None:
    for i in range(len(left)):
        spare[i] = left[i] * right[i]
    add_terms(spare[: len(left)], accumulator)


@inline
def _round_slices(high: int, low: int, exponent: int) -> float:
    """As the sum of two floats that are exact, or differ only far below where that is rounded."""
    high, low = high + (low >> _SHIFT), low & (2**_SHIFT - 1)
    if abs(high) >= 2**53:
        low += (high & 255) << _SHIFT
        high, low = high & -256, (low & -256) | (256 if low & 255 else 0)
    unit: float = bits_float((exponent - 52) << 52)
    return (float(high) * 2.0**_SHIFT + float(low)) * unit


@inline
def add_products(
    left: Array, right: Array, bound: float, accumulator: Array, spare: Array, alone: bool
) -> float:
    """Add them to `accumulator`, and return 0.

    If they are `alone`, the accumulator is zero and stays so, and their rounded sum is returned.
    """
    high, low, exponent = _sum_slices(left, right, bound)
    if not exponent:
        _add_singly(left, right, accumulator, spare)
        return take_sum(accumulator) if alone else 0.0
    if alone:
        return _round_slices(high, low, exponent)
    deposit(accumulator, high, exponent + _SHIFT - 1)
    deposit(accumulator, low, exponent - 1)
    return 0.0
