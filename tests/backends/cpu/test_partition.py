import numpy as np
import pytest

from hornbeam.backends.cpu.columns import Columns
from hornbeam.backends.cpu.partition import SCRATCH_BYTES, Rule, divide, put_back
from hornbeam.data.rows import NARROW, SPARSE, WIDE
from hornbeam.runtime.kernel import kernel

ROWS, BINS, ZERO_BIN = 30_000, 40, 7


@kernel
def partition(rows, columns, rule, categories, scratch, spare):
    lefts = divide(rows, columns, rule, categories, scratch, spare)
    put_back(spare, lefts, rows, rows[lefts:])
    return lefts


def stored(bins, storage):
    holders = np.flatnonzero(bins != ZERO_BIN)
    dense = bins[None].astype(np.uint8), bins[None].astype(np.uint16)
    sparse = np.array([0, len(holders)]), holders.astype(np.uint32), bins[holders].astype(np.uint16)
    return Columns(np.array([storage], np.int8), np.zeros(1, np.int64), *dense, *sparse)


@pytest.mark.parametrize("storage", [NARROW, WIDE, SPARSE])
@pytest.mark.parametrize("categorical", [False, True])
def test_equal_to_a_boolean_mask(storage, categorical):
    random = np.random.default_rng(0)
    for density in (0, 0.0003, 0.02, 0.5, 1):
        for count in (0, 1, 15, 33, 511, 512, 513, 1024, 5000, ROWS):
            bins = np.where(random.random(ROWS) < density, random.integers(0, BINS, ROWS), ZERO_BIN)
            rows = np.sort(random.choice(ROWS, count, replace=False)).astype(np.uint32)
            first, stop = np.sort(random.integers(1, BINS + 1, 2))
            rule = Rule(0, categorical, np.uint32(first), np.uint32(stop - first), ZERO_BIN)
            chosen = random.random(64) < 0.5
            left = (chosen[bins] if categorical else (bins < first) | (bins >= stop))[rows]
            expected = np.concatenate([rows[left], rows[~left]])
            categories = np.packbits(chosen, bitorder="little").view(np.uint32)
            scratch = np.full(SCRATCH_BYTES, 0xA5, np.uint8), np.empty_like(rows)
            assert partition(rows, stored(bins, storage), rule, categories, *scratch) == left.sum()
            assert np.array_equal(rows, expected)
