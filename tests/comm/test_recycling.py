import numpy as np
import pytest

from hornbeam import comm, launch
from hornbeam.comm.arrays import bytes_of
from hornbeam.comm.recycling import BLOCK_BYTES, LEAST_BYTES, temporary

INT64 = np.dtype(np.int64)


def test_memory_is_used_again_once_it_is_dropped():
    address = temporary((LEAST_BYTES,), INT64).ctypes.data
    assert temporary((LEAST_BYTES // 4, 2), INT64).ctypes.data == address


@pytest.mark.parametrize("keep", [lambda a: a, lambda a: a[5:9].T, lambda a: bytes_of(a)[8:]])
def test_memory_is_not_used_again_while_a_view_of_it_lives(keep):
    kept = keep(temporary((LEAST_BYTES // 4, 2), INT64))
    others = [temporary((BLOCK_BYTES // 8,), INT64) for _ in range(8)]
    assert not any(np.may_share_memory(np.asarray(kept), other) for other in others)


def test_the_padding_of_records_is_zero():
    temporary((LEAST_BYTES,), INT64).fill(-1)
    padded = np.dtype([("flag", "u1"), ("value", "f8")], align=True)
    assert not any(bytes_of(temporary((LEAST_BYTES // 8,), padded)))


@pytest.mark.parametrize("shares", [(1, 1), (2, 0)])
def test_results_outlive_later_calls(shares):
    counts, values = [LEAST_BYTES * share for share in shares], np.arange(2 * LEAST_BYTES)

    def work(c):
        requests = [c.ireduce_scatter(values + i, comm.SUM, counts) for i in range(8)]
        return [request.wait() for request in requests]

    for i, blocks in enumerate(zip(*launch.run_threads(work, 2), strict=True)):
        assert np.array_equal(np.concatenate(blocks), 2 * (values + i))
        assert all(block.flags.owndata for block in blocks)
