import math

import numpy as np
import pytest

from hornbeam.boosting.statistics.leaf_sums import take_sum
from hornbeam.boosting.statistics.products import add_products
from hornbeam.boosting.statistics.sums import ACCUMULATOR_SIZE
from hornbeam.runtime.kernel import kernel


@kernel
def total(left, right, bound, accumulator, spare, alone):
    found = add_products(left, right, bound, accumulator, spare, alone)
    return found if alone else take_sum(accumulator)


def check(left, right):
    products = left * right
    for alone in (False, True):
        accumulator = np.zeros(ACCUMULATOR_SIZE, np.int64)
        found = total(left, right, abs(products).max(), accumulator, np.empty(256), alone)
        assert found == math.fsum(products)
        assert not accumulator.any()


@pytest.mark.parametrize("scale", [1e-320, 1e-290, 1e-275, 1, 1e290, 1e305])
@pytest.mark.parametrize("spread", [0, 20, 200])
def test_sums_are_correctly_rounded(scale, spread):
    random = np.random.default_rng(spread)
    for size in [*range(1, 20), *random.integers(20, 257, 60)]:
        left = random.normal(random.choice([0, 3, -3]), 1, size) * scale
        check(left, np.ldexp(random.random(size), -random.integers(0, spread + 1, size)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("ones", [1, 8, 32, 64, 128, 250])
def test_the_last_bit_of_the_low_slice_decides_a_tie(ones, sign):
    half = np.spacing(float(ones)) / 2
    for odd in (0, 2):
        for nudge in (0, 2.0**-97, -(2.0**-97), 2.0**-90, -(2.0**-90)):
            terms = sign * np.array([1.0] * ones + [half, odd * half, nudge])
            check(terms, np.ones(len(terms)))
