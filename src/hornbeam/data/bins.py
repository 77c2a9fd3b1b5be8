"""The bins of a table: for each feature, the few ranges or categories that trees can tell apart.

A feature's value bins come first, in ascending order. Its last bin is always the missing bin,
which for a categorical feature also holds the categories too rare to have a bin of their own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hornbeam.runtime.kernel import Array

# LightGBM's predictor reads anything this small as zero, so training must too.
ZERO_TOLERANCE = float(np.float32(1e-35))
# With the missing bin, a bin's number then fits 16 bits.
MAX_VALUE_BINS = 65_535
# The bins of all features together are numbered in 31 bits.
MAX_TOTAL_BINS = 2**31 - 1


@dataclass(frozen=True)
class Bins:
    offsets: Array  # int64: feature f has the bins offsets[f]:offsets[f + 1]
    values: Array  # float64 per bin: its inclusive upper edge, or its category; NaN if missing
    categorical: Array  # bool per feature
    ranges: Array  # float64 (features, 2): the least and greatest value sampled
    density: Array  # float64 per feature: the share of sampled values that were not zero
    use_missing: bool
    zero_as_missing: bool

    @property
    def num_features(self) -> int:
        return len(self.categorical)

    @property
    def total(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def counts(self) -> Array:
        """Bins per feature, the missing bin included."""
        return np.diff(self.offsets)

    @cached_property
    def zero_bins(self) -> Array:
        """Per feature, the bin that 0 falls in."""
        starts, missing = self.offsets[:-1], self.counts - 1
        below_zero = np.concatenate([[0], np.cumsum(self.values < 0)])
        numeric = missing if self.zero_as_missing else np.diff(below_zero[self.offsets])
        category = np.where(self.values[starts] == 0, 0, missing)
        return np.where(self.categorical, category, numeric).astype(np.int64)

    def of(self, feature: int) -> Array:
        """The upper edges or categories of one feature's value bins."""
        return self.values[self.offsets[feature] : self.offsets[feature + 1] - 1]

    def only_features(self, kept: Array) -> "Bins":
        return replace(
            self,
            offsets=np.concatenate([[0], np.cumsum(self.counts[kept])]).astype(np.int64),
            values=self.values[np.repeat(kept, self.counts)],
            categorical=self.categorical[kept],
            ranges=self.ranges[kept],
            density=self.density[kept],
        )

    def beside(self, other: "Bins") -> "Bins":
        return Bins(
            np.concatenate([self.offsets, other.offsets[1:] + self.total]),
            np.concatenate([self.values, other.values]),
            np.concatenate([self.categorical, other.categorical]),
            np.concatenate([self.ranges, other.ranges]),
            np.concatenate([self.density, other.density]),
            self.use_missing,
            self.zero_as_missing,
        )
