"""Several features with few bins in one byte.

A bundle numbers the combinations of its features' bins that occur. One-hot columns have few, so
dozens of them fit a byte and cost one addition a row. Nothing is lost, so models do not change.
"""

from dataclasses import dataclass

import numpy as np

from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges

_MAX_CODES = 256
# Every histogram pays for each code of each feature, so small tables get small bundles.
_ROWS_PER_CODE = 64
_GRAIN = 1 << 17


@dataclass
class Bundle:
    features: list[int]
    codes: Array  # uint8 per row
    bins: Array  # uint8 (features, codes): what each code stands for


@kernel
def _mark_pairs(codes: Array, bins: Array, seen: Array) -> None:
    for i in range(len(codes)):
        seen[codes[i], bins[i]] = True


@kernel
def _renumber(codes: Array, bins: Array, numbers: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = numbers[codes[i], bins[i]]


def _try_adding(
    bundle: Bundle, feature: int, column: Array, num_bins: int, limit: int, threads: int
) -> bool:
    codes = bundle.codes

    def pairs_in(start: int, stop: int) -> Array:
        seen = np.zeros((bundle.bins.shape[1], num_bins), bool)
        _mark_pairs(codes[start:stop], column[start:stop], seen)
        return seen

    seen = np.any(run_ranges(pairs_in, len(codes), threads, _GRAIN), axis=0)
    old_codes, new_bins = np.nonzero(seen)
    if len(old_codes) > limit:
        return False
    numbers = (np.cumsum(seen) - 1).astype(np.uint8).reshape(seen.shape)
    # A lone feature's codes are its own column, which must stay as it is.
    out = np.empty_like(codes) if len(bundle.features) == 1 else codes
    run_ranges(
        lambda a, b: _renumber(codes[a:b], column[a:b], numbers, out[a:b]),
        len(codes),
        threads,
        _GRAIN,
    )
    bundle.features.append(feature)
    bundle.codes = out
    bundle.bins = np.vstack([bundle.bins[:, old_codes], new_bins.astype(np.uint8)])
    return True


def bundle_features(
    features: list[int], columns: Array, bin_counts: Array, threads: int
) -> list[Bundle]:
    """Group the narrow `features`, whose rows are `columns`. Most bundles hold just one."""
    limit = min(_MAX_CODES, columns.shape[1] // _ROWS_PER_CODE)
    bundles: list[Bundle] = []
    growing = None
    for feature, column in zip(features, columns, strict=True):
        num_bins = int(bin_counts[feature])
        few = num_bins <= limit // 4
        if few and growing and _try_adding(growing, feature, column, num_bins, limit, threads):
            continue
        bundles.append(Bundle([feature], column, np.arange(num_bins, dtype=np.uint8)[None]))
        if few:
            growing = bundles[-1]
    return bundles
