import math
from fractions import Fraction

import numpy as np
import pytest

from hornbeam.boosting.statistics.leaf_sums import leaf_sums
from hornbeam.boosting.statistics.sums import column_sums, exact_mean, exact_sum
from hornbeam.comm import single
from hornbeam.launch import run_threads


def wild_values(seed, size):
    rng = np.random.default_rng(seed)
    low, high = sorted(rng.integers(-1080, 1010, 2)) if seed % 2 else (-3, 3)
    values = np.ldexp(rng.normal(size=size), rng.integers(low, high + 1, size))
    return rng.permutation(np.concatenate([values, -values[: size // 2]]))


def one_leaf_sum(values):
    return leaf_sums(np.array([values], float), np.zeros(len(values)), 1, single())[0, 0]


@pytest.mark.parametrize("seed", range(30))
def test_sums_are_correctly_rounded(seed):
    values = wild_values(seed, 3 + seed**2 * 4)
    assert float(exact_sum(values, single())) == one_leaf_sum(values) == math.fsum(values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], 0),
        ([5e-324] * 3, 1.5e-323),
        ([1.7e308, 1.7e308, 1, -1.7e308, -1.7e308], 1),
        ([-1.7e308, -1.7e308], -math.inf),
        ([1, 2.0**-53], 1),
        ([1, 2.0**-53, 2.0**-900], 1 + 2.0**-52),
        ([-1, -(2.0**-53), -(2.0**-900)], -1 - 2.0**-52),
        ([2 - 2.0**-52] * 4096, 8192 - 2.0**-40),
        ([1, math.inf], math.inf),
        ([1, -math.inf], -math.inf),
        ([math.inf, -math.inf], math.nan),
        ([1, math.nan], math.nan),
    ],
)
def test_extremes(values, expected):
    np.testing.assert_equal(float(exact_sum(np.array(values), single())), float(expected))
    np.testing.assert_equal(one_leaf_sum(values), float(expected))


def test_threads_and_ranks_give_the_same_sum():
    values = wild_values(2, 100_000)
    parts = np.split(values, [0, 1, 80_000])
    sums = run_threads(lambda comm: float(exact_sum(parts[comm.rank], comm, threads=3)), 4)
    assert sums == [math.fsum(values)] * 4


def test_a_mean_is_rounded_once_and_ignores_weight_zero():
    values = np.array([0.1, 0.2, 1e17, math.nan, -1e17])
    mean = exact_mean(values, np.array([1.0, 4, 2, 0, 2]), single())
    assert mean == float((Fraction(0.1) + 4 * Fraction(0.2)) / 9)


def test_leaf_sums_over_ranks():
    rng = np.random.default_rng(0)
    values = np.stack([wild_values(seed, 400) for seed in range(5)])
    leaves = rng.integers(-1, 6, 600)
    parts = np.split(np.arange(600), [0, 50])
    expected = [[math.fsum(series[leaves == leaf]) for leaf in range(7)] for series in values]

    def run(comm):
        rows = parts[comm.rank]
        # So many leaves that the series go in several batches.
        return leaf_sums(values[:, rows], leaves[rows], 12_000, comm, 2)[:, :7].tolist()

    assert run_threads(run, 3) == [expected] * 3


@pytest.mark.parametrize("weighted", [False, True])
def test_column_sums_are_correctly_rounded(weighted):
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 4)) * 10.0 ** random.integers(-200, 200, (3000, 4))
    weight = random.integers(0, 3, 3000) / 3 if weighted else None
    terms = values * (weight[:, None] if weighted else 1)
    totals = column_sums(values, weight, single())
    assert [float(total) for total in totals] == [math.fsum(column) for column in terms.T]
