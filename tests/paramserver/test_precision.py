import numpy as np
import pytest

from hornbeam import launch, paramserver
from hornbeam.errors import ParameterError
from hornbeam.paramserver.precision import decode, encode


def test_bfloat16_rounds_to_the_nearest_of_eight_bits():
    values = np.random.default_rng(0).normal(size=999) * 10.0 ** np.linspace(-30, 30, 999)
    values = np.append(values, [0, 1 + 2**-8, 1 + 3 * 2**-8, np.inf, -np.inf]).astype(np.float32)
    fraction, exponent = np.frexp(values)
    expected = np.ldexp(np.rint(fraction * 256) / 256, exponent)
    assert np.array_equal(decode(encode(values, "bfloat16")), expected)
    nans = np.array([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001], np.uint32).view(np.float32)
    assert np.isnan(decode(encode(nans, "bfloat16"))).all()


@pytest.mark.parametrize("servers", [1, 2])
def test_servers_keep_changes_too_small_for_the_messages(servers):
    layout = paramserver.Layout(2, 100, servers, precision="bfloat16")

    def rank(comm):
        if comm.rank < servers:
            return paramserver.serve(comm, layout)
        with paramserver.connect(comm, layout) as table:
            for delta in (1, 2**-12):
                table.push([0, 1], np.full((2, 100), delta))
                table.flush()
            return table.pull([0, 1]), table.traffic

    *held, (pulled, traffic) = launch.run_threads(rank, servers + 1)
    assert (np.concatenate(held) == 1 + 2**-12).all()
    assert pulled.dtype == np.float32
    assert (pulled == 1).all()
    assert (traffic.received, traffic.sent // 100) == (400, 8)


def test_an_unknown_precision_is_refused():
    with pytest.raises(ParameterError, match="float32 or bfloat16"):
        paramserver.Layout(1, 1, precision="half")
