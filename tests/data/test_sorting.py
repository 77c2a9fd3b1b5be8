import numpy as np
import pytest

from hornbeam.data.sample import Sample, join
from hornbeam.data.sorting import sort_features

ODD = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-40, -1e-40]
DRAWS = {
    "normal": lambda random, size: random.normal(size=size),
    "negative": lambda random, size: -random.exponential(size=size),
    "whole": lambda random, size: random.integers(0, 300, size),
    "constant": lambda random, size: np.full(size, 7),
    "timestamps": lambda random, size: 1.7e9 + random.random(size),
    "odd": lambda random, size: random.choice(ODD, size) * random.integers(1, 4, size),
}


@pytest.fixture(autouse=True, params=[False, True], ids=["numpy", "digits"])
def either_sort(request, monkeypatch):
    monkeypatch.setattr("hornbeam.data.sorting.SORTS_BY_DIGITS", request.param)


def sorted_floats(pieces):
    joined = join([Sample(0, np.array([0, len(p)]), p) for p in pieces], 0, 1)
    return sort_features(joined.starts, joined.values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("draw", DRAWS)
def test_equal_to_numpys_sort(draw, dtype):
    random = np.random.default_rng(0)
    for size in (0, 5, 40, 500, 40_000):
        values = DRAWS[draw](random, size).astype(dtype)
        given = values.copy()
        found = sorted_floats(np.array_split(given, 3))
        assert found.dtype == np.float64
        np.testing.assert_array_equal(found, np.sort(values))
        np.testing.assert_array_equal(given, values)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.uint64, np.float16, np.longdouble])
def test_any_real_type(dtype):
    values = np.random.default_rng(0).integers(0, 100, 40_000).astype(dtype)
    np.testing.assert_array_equal(sorted_floats([values]), np.sort(values).astype(float))
