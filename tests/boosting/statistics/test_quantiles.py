from fractions import Fraction

import numpy as np
import pytest

from hornbeam.boosting.statistics.quantiles import kth_largest, leaf_quantiles
from hornbeam.comm import single
from hornbeam.launch import run_threads


def reference(values, counts, level):
    """Each value repeated `count` times, and the middle of all minimisers of the pinball loss."""
    ordered = np.sort(np.repeat(values, counts))
    if not len(ordered):
        return np.nan
    place = Fraction(str(level)) * len(ordered)
    if place.denominator == 1:
        return 0.5 * ordered[int(place) - 1] + 0.5 * ordered[int(place)]
    return ordered[int(place)]


def quantile(values, weight, level=0.5):
    arrays = np.array(values, float), np.array(weight, float), np.zeros(len(values))
    return leaf_quantiles(*arrays, 1, level, single())[0]


@pytest.mark.parametrize("scale", [1e-300, 1e-6, 1, 3, 1e6, 1e300])
def test_the_scale_of_weights_does_not_matter(scale):
    assert quantile([0, 10, 20], np.array([0.1, 0.8, 0.1]) * scale) == 10
    assert quantile([0, 10, 20], np.array([0.1, 0.2, 0.3]) * scale) == 15
    assert quantile([0, 10, 100], np.array([1e6, 1e-6, 1e6]) * scale) == 10


def test_a_row_of_weight_zero_is_no_neighbour():
    assert quantile([0, 1, 10], [1, 0, 1]) == 5


@pytest.mark.parametrize("seed", range(24))
def test_against_the_reference_on_any_ranks(seed):
    rng = np.random.default_rng(seed)
    size, level = int(rng.integers(1, 500)), [0.5, 0.9, 0.1, 0.001][seed % 4]
    values = [
        rng.normal(size=size),
        rng.integers(-3, 4, size) * rng.choice([-1.0, 1.0], size),
        np.ldexp(rng.normal(size=size), rng.integers(-1000, 1000, size)),
    ][seed % 3]
    counts = rng.integers(0, 4, size) if seed < 16 else np.ones(size, int)
    leaves = rng.integers(-1, 8, size)
    # Each leaf has its own scale of weights.
    weight = counts * 10.0 ** (3 * leaves - 9) if seed < 16 else None
    ranks = 1 + seed % 5
    parts = np.split(rng.permutation(size), np.sort(rng.integers(0, size, ranks - 1)))

    def run(comm):
        rows = parts[comm.rank]
        own = None if weight is None or not len(rows) else weight[rows]
        return leaf_quantiles(values[rows], own, leaves[rows], 9, level, comm)

    expected = [reference(values[leaves == i], counts[leaves == i], level) for i in range(9)]
    np.testing.assert_array_equal(run_threads(run, ranks), [expected] * ranks)


def test_many_rows_on_threads():
    rng = np.random.default_rng(0)
    values, leaves = rng.normal(size=200_000), rng.integers(0, 5, 200_000)
    expected = [np.median(values[leaves == leaf]) for leaf in range(5)]
    assert leaf_quantiles(values, None, leaves, 5, 0.5, single(), 3).tolist() == expected


@pytest.mark.parametrize("cuts", [[], [0, 1, 170]])
def test_kth_largest(cuts):
    values = np.random.default_rng(0).normal(size=300).round(1)
    parts, places = np.split(values, cuts), [1, 2, 150, 299, 300, 301]
    expected = [np.sort(values)[::-1][min(k, 300) - 1] for k in places]

    def run(comm):
        return [kth_largest(parts[comm.rank], k, comm) for k in places]

    assert run_threads(run, len(parts)) == [expected] * len(parts)


@pytest.mark.parametrize("order", ["ascending", "descending", "constant", "organ pipe"])
@pytest.mark.parametrize("level", [0.001, 0.5, 0.999])
def test_rows_in_any_order(order, level):
    steps = np.arange(30_000.0)
    values = {"ascending": steps, "descending": -steps, "constant": 0 * steps}.get(
        order, np.minimum(steps, steps[::-1])
    )
    found = leaf_quantiles(values, None, np.zeros(len(values)), 1, level, single())
    assert found.tolist() == [reference(values, 1, level)]
