"""How a bin's sum of gradients, sum of hessians and count of rows share int64 words.

Every form is linear, so packed bins add and subtract as their sums do. The fewer the words, the
less memory each step of a tree touches. The formulas serve for numbers and for vectors alike.

    form       words
    UNPACKED   gradient; hessian; count
    PAIR       gradient; hessian and count
    EQUAL      gradient and count, where all rows have the same hessian
    QUANTIZED  gradient, hessian and count, where no row's values exceed QUANTIZED_LIMIT
"""

from typing import NamedTuple

import numpy as np

from hornbeam.backends.records import record
from hornbeam.runtime.kernel import Array, Record, Scalar, inline
from hornbeam.runtime.simd import load_like, store

UNPACKED, PAIR, EQUAL, QUANTIZED = range(4)
# The sum of 2^17 values of 29 bits, moved up by 17 bits, just fits an int64.
COUNT_BITS = 17
MAX_PACKED_ROWS = 2**COUNT_BITS - 1
# In a QUANTIZED word the hessian and count take this many bits, and the gradient the rest.
_LOW_BITS = 40
QUANTIZED_LIMIT = 2 ** (_LOW_BITS - 2 * COUNT_BITS - 1) - 1

PACKING = record(
    form="i8",  # of a thread's cells; never UNPACKED
    hessian="u4",  # every row's, if the form is EQUAL. Vectors multiply 32 bits in one step
    most_rows="i8",  # of a node whose histogram has that form too. Larger ones are UNPACKED
)


class Histogram(NamedTuple):
    words: Array  # int64 (3, bins), of which its form uses the first rows
    form: int
    hessian: int


@inline
def histogram_of(words: Array, count: int, packing: Record) -> Histogram:
    """That of a node with `count` rows, as the `words` of its slot hold it."""
    form = packing.form if count <= packing.most_rows else UNPACKED
    return Histogram(words, form, packing.hessian)


@inline
def words_in(form: int) -> int:
    return 3 if form == UNPACKED else 2 if form == PAIR else 1


@inline
def pack(sums: tuple[Scalar, Scalar, Scalar], form: int) -> tuple[Scalar, Scalar]:
    """The two words of a packed form. Where it has only one, the second means nothing."""
    grad, hess, count = sums
    low = (hess << COUNT_BITS) + count
    if form == PAIR:
        return grad, low
    return (grad << COUNT_BITS) + count if form == EQUAL else (grad << _LOW_BITS) + low, low


@inline
def unpack(first: Scalar, second: Scalar, form: int, hessian: int) -> tuple[Scalar, Scalar, Scalar]:
    if form == PAIR:
        return first, second >> COUNT_BITS, second & MAX_PACKED_ROWS
    count = first & MAX_PACKED_ROWS
    if form == EQUAL:
        return first >> COUNT_BITS, count * np.int64(hessian), count
    low = first << (64 - _LOW_BITS) >> (64 - _LOW_BITS)
    return (first - low) >> _LOW_BITS, low >> COUNT_BITS, count


@inline
def read_sums(histogram: Histogram, place: Scalar, like: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """Those of one bin; or if `like` is a vector, of as many bins from `place` on."""
    words, form = histogram.words, histogram.form
    first = second = load_like(words[0], place, like)
    if form <= PAIR:
        second = load_like(words[1], place, like)
    if form == UNPACKED:
        return first, second, load_like(words[2], place, like)
    return unpack(first, second, form, histogram.hessian)


@inline
def write_sums(histogram: Histogram, place: Scalar, sums: tuple[Scalar, Scalar, Scalar]) -> None:
    words, form = histogram.words, histogram.form
    first, second = sums[:2] if form == UNPACKED else pack(sums, form)
    store(words[0], place, first)
    if form <= PAIR:
        store(words[1], place, second)
    if form == UNPACKED:
        store(words[2], place, sums[2])


@inline
def count_at(histogram: Histogram, place: Scalar) -> Scalar:
    word = histogram.words[np.uint64(words_in(histogram.form) - 1), np.uint64(place)]
    return word & (-1 if histogram.form == UNPACKED else MAX_PACKED_ROWS)
