import threading

import pytest

from hornbeam import launch


def test_shards_and_results_by_rank_with_no_thread_left():
    before = set(threading.enumerate())
    assert launch.run_threads(lambda c, shard: (c.rank, shard), shards="ab") == [(0, "a"), (1, "b")]
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("culprit", range(3))
def test_the_first_cause_is_raised_and_not_its_echoes(culprit):
    with pytest.raises(ZeroDivisionError):
        launch.run_threads(lambda c: 1 / 0 if c.rank == culprit else c.recv(), 3)
