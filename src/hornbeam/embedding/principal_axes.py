"""The few directions in which a sample of vectors is longest, by subspace iteration.

It is a kernel because BLAS would start threads of its own beside those that train.
"""

from typing import NamedTuple

import numpy as np

from hornbeam.embedding.lanes import LANES, add_product, add_scaled, broadcast, lane_sum, load
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel

_AXES = 16
_ITERATIONS = 3
# Of the first axis's second moment. Below this an axis is rounding error, and is left at zero.
_NEGLIGIBLE = 1e-3


class PrincipalAxes(NamedTuple):
    axes: Array  # orthonormal or zero rows
    moments: Array  # the vectors' mean square along each axis; they are not centred
    rest: float  # and along any other direction, on average


def principal_axes(sample: Array, size: int) -> PrincipalAxes:
    """`sample` has rows of `size` values, padded with zeros to whole groups of lanes."""
    count = min(_AXES, size)
    axes = sample[np.arange(count) * len(sample) // count] + sample.mean(axis=0)
    moments = np.zeros(count)
    _iterate(sample, axes, moments, np.empty_like(axes[0]))
    whole = float(np.einsum("ij,ij", sample, sample)) / len(sample)
    rest = max(0.0, whole - float(moments.sum())) / max(1, size - int(np.count_nonzero(moments)))
    return PrincipalAxes(axes, moments, rest)


@inline
def dot(left: Array, right: Array) -> Scalar:
    products = broadcast(0)
    for at in range(0, len(left), LANES):
        products = add_product(products, load(left, at), load(right, at))
    return lane_sum(products)


@kernel
def _iterate(sample: Array, axes: Array, moments: Array, image: Array) -> None:
    width = len(image)
    for _ in range(_ITERATIONS):
        for number in range(len(axes)):
            axis = axes[number]
            for column in range(width):
                image[column] = 0
            length = np.sqrt(dot(axis, axis))
            for i in range(len(sample) if length > 0 else 0):
                add_scaled(image, 0, dot(sample[i], axis) / length, sample[i], 0, width)
            for earlier in range(number):
                add_scaled(image, 0, -dot(image, axes[earlier]), axes[earlier], 0, width)
            length = np.sqrt(dot(image, image))
            counts = length / len(sample) > (_NEGLIGIBLE * moments[0] if number else 0.0)
            moments[number] = length / len(sample) if counts else 0.0
            for column in range(width):
                axis[column] = image[column] / length if counts else 0.0
