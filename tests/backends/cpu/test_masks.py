import numpy as np
import pytest

from hornbeam.backends.cpu.masks import (
    DIVIDE_SCRATCH,
    add_to_mask,
    divide_mask,
    fill_masks,
    list_mask,
    mask_of,
)
from hornbeam.backends.cpu.partition import Rule
from hornbeam.data.rows import NARROW, SPARSE, WIDE
from hornbeam.runtime.kernel import kernel
from tests.backends.cpu.test_partition import ZERO_BIN, stored

SIZES = (1, 63, 64, 65, 1000, 65_536, 70_001)
SHARES = (0, 0.002, 0.07, 0.5, 1)


@kernel
def divide(mask, words, columns, rule, categories, scratch, left, right):
    return divide_mask(mask, words, columns, rule, categories, scratch, left, right)


@kernel
def list_some(mask, word, out):
    return list_mask(mask, word, len(mask), out)


@kernel
def add(mask, first, stop, value, scores):
    add_to_mask(mask, first, stop, value, scores)


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize(
    ("storage", "num_bins"),
    [(NARROW, 9), (NARROW, 256), (WIDE, 1025), (WIDE, 8192), (WIDE, 65_536), (SPARSE, 300)],
)
def test_dividing_equals_a_boolean_mask(storage, num_bins, categorical):
    random = np.random.default_rng(0)
    for size in SIZES:
        for share in SHARES:
            held, varied = random.random(size) < share, random.random(size) < random.choice(SHARES)
            bins = np.where(varied, random.integers(0, num_bins, size), ZERO_BIN)
            first, stop = random.integers(1, num_bins), num_bins - random.integers(2)
            rule = Rule(0, categorical, np.uint32(first), np.uint32(stop - first), ZERO_BIN)
            chosen = random.random(-(-num_bins // 32) * 32) < random.choice(SHARES)
            categories = np.packbits(chosen, bitorder="little").view(np.uint32)
            goes_left = chosen[bins] if categorical else (bins < first) | (bins >= stop)

            mask, other = mask_of(held), ~mask_of(held)
            left, right = (mask, other) if random.integers(2) else (other, mask)
            scratch, cut = np.full(DIVIDE_SCRATCH, 0xA5A5, np.uint32), random.integers(len(mask))
            given = stored(bins, storage), rule, categories, scratch, left, right
            counts = [divide(mask, words, *given) for words in ((0, cut), (cut, len(mask)))]
            sides = held & goes_left, held & ~goes_left
            assert np.sum(counts, axis=0).tolist() == [side.sum() for side in sides]
            assert np.array_equal([left, right], [mask_of(side) for side in sides])


@pytest.mark.parametrize("room", [64, 100, 2**17])
def test_listing_goes_on_where_it_stopped_and_stays_in_its_room(room):
    random = np.random.default_rng(1)
    for size in SIZES:
        for share in SHARES:
            held = random.random(size) < share
            mask, out, word, listed = mask_of(held), np.full(room + 64, 7, np.uint32), 0, []
            while word < len(mask):
                count, word = list_some(mask, word, out[:room])
                listed += out[:count].tolist()
            assert listed == np.flatnonzero(held).tolist()
            assert (out[room:] == 7).all()


def test_only_the_masks_rows_are_scored():
    random = np.random.default_rng(2)
    for size in SIZES:
        held, scores = random.random(size) < 0.3, random.normal(size=size)
        mask = mask_of(held)
        first = random.integers(len(mask))
        expected = np.where(held & (np.arange(size) >= 64 * first), scores + 0.25, scores)
        add(mask, first, len(mask), 0.25, scores)
        assert np.array_equal(scores, expected)


def test_a_selection_and_the_other_rows_become_masks():
    random = np.random.default_rng(3)
    for size in SIZES:
        selected = random.random(size) < 0.6
        masks = np.full((2, -(-size // 64)), 7, np.uint64)
        assert fill_masks(selected.view(np.uint8), *masks) == selected.sum()
        assert np.array_equal(masks, [mask_of(selected), mask_of(~selected)])


def test_other_rows_keep_their_bits_beside_any_value():
    held, scores = np.arange(128) % 2 == 0, np.tile([1.0, -0.0, 1.0, 0.0], 32)
    for value in (0.0, -0.0, np.inf, np.nan):
        changed = scores.copy()
        add(mask_of(held), 0, 2, value, changed)
        assert changed[~held].tobytes() == scores[~held].tobytes()
        assert np.array_equal(changed[held], scores[held] + value, equal_nan=True)
