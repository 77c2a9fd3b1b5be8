"""Bootstrap intervals for metrics that are functions of sums over rows.

Rows are dealt into a few hundred blocks, and the blocks are resampled. A sum varies as it would if
rows were resampled, and the cost does not grow with their number.
"""

import functools

import numpy as np

from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array

_BLOCKS, _RESAMPLES = 400, 400
_BITS = 50  # of a block's sum, which leaves room for 2 ** 13 of them in an integer


def draws(purpose: str, count: int, below: int) -> Array:
    """Whole numbers that look random, and are the same every time."""
    return (uniforms(stream(0, purpose), np.arange(count)) * below).astype(np.int64)


@functools.lru_cache(maxsize=2)
def _times_drawn(blocks: int) -> Array:
    drawn = draws("bootstrap", _RESAMPLES * blocks, blocks).reshape(_RESAMPLES, blocks)
    cells = drawn + blocks * np.arange(_RESAMPLES)[:, np.newaxis]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)


class Bootstrap:
    """A sample is an array: a statistic of the rows as they are, then of each resample."""

    def __init__(self, weight: Array) -> None:
        count = len(weight)
        self._weight, self._blocks = weight, min(count, _BLOCKS)
        self._block = np.arange(count) if count <= _BLOCKS else draws("blocks", count, _BLOCKS)
        self.total = self.sum(np.ones(count))

    def sum(self, terms: Array) -> Array:
        """The sample of the weighted sum."""
        return self._resampled(np.bincount(self._block, terms * self._weight, self._blocks))

    def mean(self, terms: Array) -> Array:
        mean: Array = self.sum(terms) / self.total
        return mean

    def sums_by(self, classes: Array, terms: Array, count: int) -> Array:
        """The sample of the weighted sum over each class's rows."""
        cells = classes * self._blocks + self._block
        sums = np.bincount(cells, terms * self._weight, count * self._blocks)
        return np.array([self._resampled(own) for own in sums.reshape(count, self._blocks)])

    def _resampled(self, sums: Array) -> Array:
        sample = np.full(1 + _RESAMPLES, np.cumsum(sums)[-1])
        if np.isfinite(sample[0]):
            # Whole numbers have the same sum in any order.
            shift = _BITS - int(np.frexp(np.abs(sums).max())[1])
            units = np.rint(np.ldexp(sums, shift)).astype(np.int64)
            sample[1:] = np.ldexp((_times_drawn(self._blocks) @ units).astype(np.float64), -shift)
        return sample


def interval(sample: Array) -> tuple[float, float]:
    """The central 95% of the resamples in which the statistic is defined."""
    found = np.sort(sample[1:][np.isfinite(sample[1:])])
    if not len(found) or not np.isfinite(sample[0]):
        return np.nan, np.nan
    tail = len(found) // 40
    return float(min(found[tail], sample[0])), float(max(found[-1 - tail], sample[0]))
