"""Integers as decimal text: the CPU's `measure` and `write`.

A device offers the same two functions; choosing chunks and allocating them is shared. In both,
`values` is a one-dimensional array of any integer dtype, and `valid` is a boolean array, or None
when no row is null. A null row has no bytes.
"""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from hornbeam.runtime.kernel import CHECKED, Array, Scalar, inline, kernel
from hornbeam.runtime.pool import run_ranges

_POWERS_OF_TEN = np.array([10**exponent for exponent in range(20)], np.uint64)
_FOUR_DIGITS = np.frombuffer("".join(f"{n:04}" for n in range(10_000)).encode(), np.uint32)
_MINUS, _ZERO = b"-0"
_WIDEST = 21  # Twenty digits and the place of a sign.


def measure(values: Array, valid: Array | None, block_rows: int, threads: int) -> Array:
    """The int64 bytes of text in each run of `block_rows` rows; the last run may be shorter."""
    sizes = np.empty(-(-len(values) // block_rows), np.int64)

    def measure_blocks(first: int, last: int) -> None:
        rows = slice(first * block_rows, last * block_rows)
        _measure(*_kernel_input(values, valid, rows), block_rows, sizes[first:last])

    run_ranges(measure_blocks, len(sizes), threads, grain=max(1, (1 << 15) // block_rows))
    return sizes


def write(
    values: Array,
    valid: Array | None,
    rows: Array,
    starts: Array,
    ends: Array,
    data: Array,
    threads: int,
) -> None:
    """Write the text into `data` (uint8), and where each row ends into `ends` (int32 or int64).

    The rows come as measured pieces: piece `k` is `values[rows[k]:rows[k + 1]]` and fills exactly
    `data[starts[k]:starts[k + 1]]`. `rows` runs from 0 to `len(values)`; `starts` may begin later
    than 0, and no other byte of `data` may be touched.
    """

    def write_pieces(first: int, last: int) -> None:
        for k in range(first, last):
            piece = slice(rows[k], rows[k + 1])
            text = data[starts[k] : starts[k + 1]]
            _write(*_kernel_input(values, valid, piece), starts[k], ends[piece], text)

    run_ranges(write_pieces, len(rows) - 1, threads, grain=1)


def _kernel_input(values: Array, valid: Array | None, rows: slice) -> tuple[Array, bool, Array]:
    """Rows in the one form that the kernels are compiled for."""
    signed = values.dtype.kind == "i"
    bits = np.ascontiguousarray(values[rows], np.int64 if signed else np.uint64).view(np.uint64)
    flags = np.empty(0, np.bool_) if valid is None else valid[rows]
    bits.flags.writeable = flags.flags.writeable = False
    return bits, signed, flags


@inline
def _sign_and_magnitude(bits: Scalar, signed: bool) -> tuple[Scalar, Scalar]:
    negative = (bits >> np.uint64(63)) & np.uint64(signed)
    return np.int64(negative), (bits ^ (np.uint64(0) - negative)) + negative


@inline
def digit_count(magnitude: Scalar) -> Scalar:
    """Decimal digits of a uint64, without a branch."""
    odd = magnitude | np.uint64(1)
    # 1233 / 4096 is log10(2), closely enough that the guess is right or one too few.
    guess = ((np.uint64(64) - leading_zeros(odd)) * np.uint64(1233)) >> np.uint64(12)
    return np.int64(guess) + (odd >= _POWERS_OF_TEN[guess])


@inline
def put_digits(text: Array, at: Scalar, magnitude: Scalar, width: Scalar) -> Scalar:
    """Write `magnitude` as `width` digits from `at`, and return the position after them."""
    rest = np.uint64(magnitude)
    for place in range(width - 1, -1, -1):
        text[np.uint64(at + place)] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + width


@intrinsic  # type: ignore[untyped-decorator]
def _store_four(_: Any, text: Any, at: Any, word: Any) -> Any:
    """One unaligned store of a uint32 at `text[at]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        base = context.make_array(signature.args[0])(context, builder, args[0]).data
        target = builder.bitcast(builder.gep(base, [args[1]]), args[2].type.as_pointer())
        builder.store(args[2], target, align=1)

    return types.void(text, types.int64, types.uint32), generate


@inline
def _put_twenty_digits(text: Array, end: Scalar, magnitude: Scalar) -> None:
    if CHECKED:
        assert 20 <= end <= len(text)
    four, eight = np.uint64(10**4), np.uint64(10**8)
    upper, top = magnitude // eight, magnitude // np.uint64(10**16)
    low, middle = magnitude - upper * eight, upper - top * eight
    _store_four(text, end - 20, _FOUR_DIGITS[top])
    _store_four(text, end - 16, _FOUR_DIGITS[middle // four])
    _store_four(text, end - 12, _FOUR_DIGITS[middle % four])
    _store_four(text, end - 8, _FOUR_DIGITS[low // four])
    _store_four(text, end - 4, _FOUR_DIGITS[low % four])


@kernel
def _measure(bits: Array, signed: bool, valid: Array, block_rows: int, sizes: Array) -> None:
    for block in range(len(sizes)):
        total = 0
        stop = min(len(bits), (block + 1) * block_rows)
        for row in range(np.uint64(block * block_rows), np.uint64(stop)):
            negative, magnitude = _sign_and_magnitude(bits[row], signed)
            total += (negative + digit_count(magnitude)) * (len(valid) == 0 or valid[row])
        sizes[block] = total


@kernel
def _write(bits: Array, signed: bool, valid: Array, base: int, ends: Array, text: Array) -> None:
    """Fill `text` from its end.

    Every row stores twenty digits and a sign whatever its length, so no branch depends on the
    value; the rows before it then overwrite the surplus.
    """
    end = len(text)
    for countdown in range(len(bits) - 1, -1, -1):
        row = np.uint64(countdown)
        negative, magnitude = _sign_and_magnitude(bits[row], signed)
        digits = digit_count(magnitude)
        size = (negative + digits) * (len(valid) == 0 or valid[row])
        ends[row] = base + end
        if end >= _WIDEST:
            _put_twenty_digits(text, end, magnitude)
            text[np.uint64(end - digits - 1)] = _MINUS
        elif size > end:
            raise RuntimeError("The column was changed while it was being cast.")
        elif size:
            text[end - size] = _MINUS
            put_digits(text, end - digits, magnitude, digits)
        end -= size
    if end:
        raise RuntimeError("The column was changed while it was being cast.")
