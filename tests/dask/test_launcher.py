import gc
import os
import signal
import threading
import time

import numpy as np
import pytest

from hornbeam import launch
from hornbeam.embedding import Word2VecJob
from hornbeam.errors import CommError, HornbeamWarning, ParameterError
from hornbeam.launch import dask as launcher
from tests.engines import WORD2VEC, die, first_time, reviews

pytestmark = pytest.mark.engine
dask = pytest.importorskip("dask", reason="dask is not installed")
distributed = pytest.importorskip("distributed", reason="dask[distributed] is not installed")


def on_each_worker(client, values, **options):
    workers = sorted(client.nthreads())
    return [
        client.submit(lambda v=value: v, workers=[workers[at % 3]], pure=False, **options)
        for at, value in enumerate(values)
    ]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_every_thread_is_free(client):
    parts = on_each_worker(client, "abc")
    assert launch.run_dask(lambda c, shard: c.size, parts, start_timeout=60) == [3] * 3


def test_parts_stay_where_they_are(client):
    def work(c, shard):
        return shard, distributed.get_worker().address, int(c.allreduce(np.array(len(shard))))

    shards, workers, totals = zip(
        *launch.run_dask(work, on_each_worker(client, "abcde")), strict=True
    )
    assert shards == ({0: "a", 3: "d"}, {1: "b", 4: "e"}, {2: "c"})
    assert list(workers) == sorted(client.nthreads())
    assert totals == (5, 5, 5)


def test_n_workers_deals_consecutive_runs(client):
    found = launch.run_dask(lambda c, shard: shard, on_each_worker(client, "abcde"), 2)
    assert found == [{0: "a", 1: "b"}, {2: "c", 3: "d", 4: "e"}]


def test_parts_are_released_unless_the_caller_holds_them(client):
    [held], slow = on_each_worker(client, "a"), dask.delayed(time.sleep)(0.5)
    gc.disable()
    try:
        launch.run_dask(lambda c, shard: None, [held, slow])
        wait_until(lambda: all(slow.key not in keys for keys in client.has_what().values()))
    finally:
        gc.enable()
    assert client.submit(str.upper, held).result() == "A"


def test_too_few_workers(client):
    with pytest.raises(ParameterError, match="n_workers is 4, but the Dask cluster has 3"):
        launch.run_dask(lambda c, shard: None, [dask.delayed(int)()], 4)


def test_word2vec_gives_the_local_vectors(client):
    sentences = [text.split() for text in reviews()["review"]]
    job = Word2VecJob(servers=1, verbose=False, **WORD2VEC)
    halves = [sentences[:100], sentences[100:]]
    found = launch.run_dask(
        lambda c, shard: job(c, (words for part in shard.values() for words in part)),
        on_each_worker(client, halves),
        2,
    )
    expected = launch.run_threads(job, shards=halves)
    np.testing.assert_array_equal(found[0].model.wv.vectors, expected[0].model.wv.vectors)


def test_a_ranks_own_error_is_the_one_raised(client):
    def work(c, shard):
        if c.rank == 2:
            raise KeyError("no such shop")
        c.barrier()

    with pytest.raises(KeyError, match="no such shop") as caught:
        launch.run_dask(work, on_each_worker(client, "abc"))
    assert "on rank 2" in str(caught.value.__cause__)
    assert_every_thread_is_free(client)


def test_an_error_in_the_data_is_raised(client):
    with pytest.raises(ValueError, match="invalid literal"):
        launch.run_dask(lambda c, shard: None, [dask.delayed(int)("x")])


def test_data_that_no_worker_may_compute_is_not_waited_for(client):
    part = client.submit(int, workers=["nobody"], pure=False)
    with pytest.raises(CommError, match=r"stood idle for 0\.5 s"):
        launch.run_dask(lambda c, shard: None, [part], start_timeout=0.5)


def test_interrupting_the_client_stops_the_ranks(client, tmp_path):
    def work(c, shard):
        (tmp_path / str(c.rank)).touch()
        c.recv()  # nobody sends

    def interrupt():
        wait_until(lambda: len([*tmp_path.iterdir()]) == 3)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        launch.run_dask(work, on_each_worker(client, "abc"))
    signal.signal(signal.SIGINT, previous)
    assert_every_thread_is_free(client)


def test_a_worker_that_never_starts_is_named(client, tmp_path):
    parts, busy = on_each_worker(client, "abc"), sorted(client.nthreads())[1]
    distributed.wait(parts)

    def occupy():
        (tmp_path / "busy").touch()
        while (tmp_path / "busy").exists():
            time.sleep(0.05)

    task = client.submit(occupy, workers=[busy])
    wait_until((tmp_path / "busy").exists)
    with pytest.raises(CommError, match=f"{busy} did not start its rank within 0.5 s"):
        launch.run_dask(lambda c, shard: None, parts, start_timeout=0.5)
    (tmp_path / "busy").unlink()
    task.result()
    assert_every_thread_is_free(client)


@pytest.mark.parametrize("last_step", ["barrier", "close"])
def test_a_frozen_worker_is_reported(client, tmp_path, last_step):
    def work(c, shard):
        getattr(c, last_step)()
        if c.rank == 1:
            (tmp_path / "pid").write_text(str(os.getpid()))
            signal.raise_signal(signal.SIGSTOP)  # after os.kill, this thread could still finish
        if last_step == "barrier":
            c.barrier()

    try:
        with pytest.raises(CommError, match="rank 1 is frozen"):
            launch.run_dask(work, on_each_worker(client, "abc"), heartbeat_timeout=2)
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGCONT)
    assert_every_thread_is_free(client)


def killing_rank_one(marker):
    def work(c, shard):
        if c.rank == 1 and first_time(marker):
            die()
        c.barrier()

    return work


def test_scattered_data_is_lost_with_its_worker(client, tmp_path):
    parts = [client.scatter(at, [w], hash=False) for at, w in enumerate(sorted(client.nthreads()))]
    with (
        pytest.warns(HornbeamWarning, match="Starting the job again"),
        pytest.raises(CommError, match=r"\(rank 1\) died .* part 1 of the data is gone"),
    ):
        launch.run_dask(killing_rank_one(tmp_path / "died"), parts)


def test_data_bound_to_a_lost_worker_is_not_waited_for(client, tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "STALLED_SECONDS", 1)
    with (
        pytest.warns(HornbeamWarning),
        pytest.raises(CommError, match=r"\(rank 1\) died .* no worker can compute the data"),
    ):
        launch.run_dask(killing_rank_one(tmp_path / "died"), on_each_worker(client, "abc"))


def test_retries_run_out(client, tmp_path):
    parts = on_each_worker(client, "abc", allow_other_workers=True)
    with pytest.raises(CommError, match=r"\(rank 1\) died or was retired, on attempt 1 of 1"):
        launch.run_dask(killing_rank_one(tmp_path / "died"), parts, 3, retries=0)
