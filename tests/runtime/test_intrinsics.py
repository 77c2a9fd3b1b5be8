import numpy as np

from hornbeam.runtime.intrinsics import for_each_interleaved
from hornbeam.runtime.kernel import inline, kernel


@inline
def add_square(i, values, out):
    out[i] += values[i] * values[i]


@kernel
def add_squares_twice(count, values, out):
    for_each_interleaved(count, add_square, (values, out))
    for_each_interleaved(count, add_square, (values, out))


def test_an_interleaved_loop_visits_each_place_once():
    values = np.arange(1.0, 150)
    for count in range(len(values)):
        out = np.zeros(len(values))
        add_squares_twice(count, values, out)
        assert np.array_equal(out, np.where(values <= count, 2 * values**2, 0))
