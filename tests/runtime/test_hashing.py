import numpy as np

from hornbeam.runtime.hashing import stream, uniforms


def test_draws_are_the_published_splitmix64_sequence():
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert uniforms(np.uint64(0), np.arange(1, 4)).tolist() == [(b >> 11) / 2**53 for b in expected]


def test_streams_are_uniform_and_unrelated():
    first, second = (uniforms(stream(3, "bagging", step), np.arange(50_000)) for step in (0, 1))
    assert np.ptp(np.histogram(first, bins=10, range=(0, 1))[0]) < 400
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
