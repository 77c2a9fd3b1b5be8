"""Rows as they travel: float32, or bfloat16, which is a float32's upper half, held in uint16."""

import numpy as np

from hornbeam.runtime.kernel import Array, kernel

PRECISIONS = ("float32", "bfloat16")


def encode(rows: Array, precision: str) -> Array:
    """`rows` are float32 in C order."""
    if precision == "float32":
        return rows
    halves = np.empty(rows.shape, np.uint16)
    _round_to_bfloat16(rows.reshape(-1).view(np.uint32), halves.reshape(-1))
    return halves


def decode(message: Array) -> Array:
    if message.dtype != np.uint16:
        return message
    return np.asarray(np.left_shift(message, 16, dtype=np.uint32).view(np.float32))


@kernel
def _round_to_bfloat16(floats: Array, halves: Array) -> None:
    """To the nearest, and ties to even. A NaN is not rounded, which could carry it to zero."""
    for i in range(len(floats)):
        bits = np.int64(floats[i])
        is_nan = bits & 0x7FFFFFFF > 0x7F800000
        halves[i] = 0x7FC0 if is_nan else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
