"""Exact sums of floats.

Every float64 is a whole multiple of 2^-1074. An accumulator holds a sum of such whole numbers as
int64 limbs, each worth 2^28 times the one before, with room for the carries of 2^35 additions.
Accumulators add limb by limb, so threads and ranks can join theirs in any order, and the sum is
rounded once, at the end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hornbeam.comm import SUM, Communicator
from hornbeam.runtime.intrinsics import bits_float, float_bits
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel, subkernel
from hornbeam.runtime.pool import run_ranges

# Gives the terms of rows [start, stop) in a new float64 array.
Terms: TypeAlias = Callable[[int, int], Array]

LIMB_BITS = 28
LIMB_MASK = (1 << LIMB_BITS) - 1
LIMBS = 78
# After the limbs come the counts of the values that are not finite.
POSITIVE_INFINITIES, NEGATIVE_INFINITIES, NANS = LIMBS, LIMBS + 1, LIMBS + 2
ACCUMULATOR_SIZE = LIMBS + 3

_MAGNITUDE = (1 << 63) - 1
_FRACTION = (1 << 52) - 1
# A block's slices of 47 bits add up to at most 2^57, which three limbs can take.
_BLOCK = 1024
_SLICE_BITS = 47
# Terms are made in chunks that stay in the cache until they are summed.
_CHUNK = 1 << 15


@inline
def deposit(accumulator: Array, integer: Scalar, position: Scalar) -> None:
    """Add `integer` times 2^position."""
    limb = np.uint64(position) // np.uint64(LIMB_BITS)
    shift = position - np.int64(limb) * LIMB_BITS
    upper = integer >> (LIMB_BITS - shift)
    accumulator[limb] += (integer << shift) & LIMB_MASK
    accumulator[limb + np.uint64(1)] += upper & LIMB_MASK
    accumulator[limb + np.uint64(2)] += upper >> LIMB_BITS


@inline
def _add_value(accumulator: Array, value: Scalar) -> None:
    bits = float_bits(value)
    exponent = (bits >> 52) & 2047
    if exponent == 2047:
        accumulator[NANS if bits & _FRACTION else POSITIVE_INFINITIES - (bits >> 63)] += 1
    else:
        normal = 1 if exponent else 0
        integer = (bits & _FRACTION) | (normal << 52)
        deposit(accumulator, -integer if bits < 0 else integer, exponent - normal)


@inline
def largest_size(values: Array) -> float:
    """The greatest absolute value, or NaN if there is one. As integers, sizes order like floats."""
    largest = 0
    for i in range(len(values)):
        largest = max(largest, float_bits(values[i]) & _MAGNITUDE)
    size: float = bits_float(largest)
    return size


@subkernel
def add_terms(terms: Array, accumulator: Array) -> None:
    """Add `terms`, and overwrite them: a vector pass slices the top bits off a whole block."""
    for start in range(0, len(terms), _BLOCK):
        block = terms[start : start + _BLOCK]
        largest = float_bits(largest_size(block))
        while largest:
            exponent = (largest >> 52) + 53 - _SLICE_BITS
            # Subnormal, huge and non-finite values have no rounder.
            if largest <= _FRACTION or exponent > 2046:
                for i in range(len(block)):
                    _add_value(accumulator, block[i])
                break
            # Adding `rounder` leaves a term's top bits, as an integer, in the low bits.
            rounder_bits = (exponent << 52) | (1 << 51)
            rounder = bits_float(rounder_bits)
            total = largest = 0
            for i in range(len(block)):
                rounded = block[i] + rounder
                total += float_bits(rounded) - rounder_bits
                rest = block[i] - (rounded - rounder)
                block[i] = rest
                largest = max(largest, float_bits(rest) & _MAGNITUDE)
            deposit(accumulator, total, exponent - 1)


@kernel
def _add_chunk(terms: Array, accumulator: Array) -> None:
    add_terms(terms, accumulator)


@kernel
def _weigh(terms: Array, weight: Array) -> None:
    for i in range(len(terms)):
        terms[i] = terms[i] * weight[i] if weight[i] > 0.0 else 0.0


@kernel
def _used_limbs(accumulator: Array) -> tuple[int, int]:
    low, stop = 0, LIMBS
    while low < stop and not accumulator[stop - 1]:
        stop -= 1
    while low < stop and not accumulator[low]:
        low += 1
    return low, stop


@kernel
def _add_rows(terms: Array, accumulators: Array) -> None:
    for row in range(len(terms)):
        add_terms(terms[row], accumulators[row])


@dataclass(slots=True)
class Total:
    """A sum that has not been rounded yet."""

    units: int  # of 2^-1074
    not_finite: float = 0.0

    @classmethod
    def read(cls, accumulator: Array) -> "Total":
        (low, stop), units = _used_limbs(accumulator), 0
        for limb in reversed(accumulator[low:stop].tolist()):
            units = (units << LIMB_BITS) + limb
        positive, negative, nans = accumulator[LIMBS:].tolist()
        infinite = (math.inf if positive else 0.0) - (math.inf if negative else 0.0)
        return cls(units << LIMB_BITS * low, math.nan if nans else infinite)

    @classmethod
    def of_integer(cls, value: int) -> "Total":
        return cls(value << 1074)

    def __float__(self) -> float:
        return self / Total.of_integer(1)

    def __truediv__(self, other: "Total") -> float:
        """The correctly rounded quotient; NaN if `other` is zero or not finite."""
        if other.not_finite or not other.units:
            return math.nan
        try:
            return self.not_finite or self.units / other.units
        except OverflowError:
            return math.inf if (self.units > 0) == (other.units > 0) else -math.inf


def sum_terms(
    terms: Terms,
    size: int,
    weight: Array | None,
    comm: Communicator,
    threads: int = 1,
    grain: int = 1 << 15,
) -> Total:
    """The sum over all ranks of weight times term. A term of weight zero may be anything."""

    def add_range(first: int, last: int) -> Array:
        accumulator = np.zeros(ACCUMULATOR_SIZE, np.int64)
        for start in range(first, last, _CHUNK):
            stop = min(start + _CHUNK, last)
            chunk = terms(start, stop)
            if weight is not None:
                _weigh(chunk, weight[start:stop])
            _add_chunk(chunk, accumulator)
        return accumulator

    first, *others = run_ranges(add_range, size, threads, grain)
    total = sum(others, first)
    return Total.read(comm.allreduce(total, SUM) if comm.size > 1 else total)


def exact_sum(
    values: Array, comm: Communicator, weight: Array | None = None, threads: int = 1
) -> Total:
    """The sum over all ranks of `values`, or of their (rounded) products with `weight`."""

    def terms(start: int, stop: int) -> Array:
        return values[start:stop].astype(np.float64)

    return sum_terms(terms, len(values), weight, comm, threads)


def column_sums(values: Array, weight: Array | None, comm: Communicator) -> list[Total]:
    """`exact_sum` of each column, in one exchange."""
    terms = np.array(values.T, np.float64, order="C")
    if weight is not None:
        for column in terms:
            _weigh(column, weight)
    accumulators = np.zeros((len(terms), ACCUMULATOR_SIZE), np.int64)
    _add_rows(terms, accumulators)
    return [Total.read(each) for each in comm.allreduce(accumulators, SUM)]


def total_weight(weight: Array | None, num_rows: int, comm: Communicator) -> Total:
    """Where `weight` is None each of this rank's rows weighs 1."""
    return exact_sum(np.array([num_rows]) if weight is None else weight, comm)


def exact_mean(values: Array, weight: Array | None, comm: Communicator) -> float:
    return exact_sum(values, comm, weight) / total_weight(weight, len(values), comm)
