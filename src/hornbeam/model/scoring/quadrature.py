"""Gauss-Legendre rules from the four operations alone, so the same bits on every machine."""

import functools
import math

import numpy as np

from hornbeam.runtime.kernel import Array

_NEWTON_STEPS = 6
_COSINE_TERMS = 14


@functools.cache
def gauss_legendre(order: int) -> tuple[Array, Array]:
    """The `order` points in (0, 1), ascending, and their weights."""
    roots = _cosine(math.pi * (np.arange(order, 0, -1) - 0.25) / (order + 0.5))
    for _ in range(_NEWTON_STEPS):
        value, slope = _legendre(order, roots)
        roots = roots - value / slope
    slope = _legendre(order, roots)[1]
    return (1 + roots) / 2, 1 / ((1 - roots) * (1 + roots) * slope * slope)


def _cosine(angles: Array) -> Array:
    total = np.ones(len(angles))
    for term in range(_COSINE_TERMS, 0, -1):
        total = 1 - total * angles * angles / (2 * term * (2 * term - 1))
    return total


def _legendre(order: int, x: Array) -> tuple[Array, Array]:
    """The value and slope of the Legendre polynomial."""
    before, value = np.ones(len(x)), x
    for degree in range(2, order + 1):
        before, value = value, ((2 * degree - 1) * x * value - (degree - 1) * before) / degree
    return value, order * (before - x * value) / ((1 - x) * (1 + x))
