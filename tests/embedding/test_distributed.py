import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest

from hornbeam import Word2Vec, comm, launch
from hornbeam.embedding import DistributedWord2Vec, JobResult, Word2VecJob, shared_corpus
from hornbeam.embedding.trainer import Trainer
from hornbeam.errors import CheckpointError, CommError, ParameterError
from hornbeam.paramserver import Checkpoints
from hornbeam.paramserver.remote import RemoteTable
from tests.embedding.corpora import SMALL, topic_purity, topical_sentences, write_corpus

SENTENCES = topical_sentences()
EXACT = SMALL | {"sg": 1, "hs": 1, "deterministic": True, "workers": 2}


@pytest.fixture(scope="module")
def alone():
    return Word2Vec(SENTENCES, **EXACT)


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus.txt", SENTENCES)


@pytest.mark.parametrize(("servers", "workers"), [(0, 1), (1, 1), (2, 2), (3, 1), (1, 9)])
def test_any_ranks_and_any_division_give_the_same_model(alone, monkeypatch, servers, workers):
    monkeypatch.setattr(shared_corpus, "PIECE", 3000)
    ranks = servers + workers
    cuts = [0, *sorted(np.random.default_rng(ranks).choice([0, 7, 900, 2400], ranks - 1)), None]
    shards = [SENTENCES[cuts[rank] : cuts[rank + 1]] or None for rank in range(ranks)]
    result, *others = launch.run_threads(
        DistributedWord2Vec(servers=servers, **EXACT), ranks, shards=shards
    )
    assert others == [None] * (ranks - 1)
    assert result.model.wv.index_to_key == alone.wv.index_to_key
    assert np.array_equal(result.model.wv.vectors, alone.wv.vectors)
    assert np.array_equal(result.model._outputs, alone._outputs)
    assert result.model.losses == pytest.approx(alone.losses)
    assert result.words == 3 * sum(map(len, SENTENCES))
    assert (result.bytes_moved > 0) == (servers > 0)


def test_every_mode_learns_and_geo_moves_least(corpus):
    moved = {}
    for mode in ("sync", "async", "geo"):
        job = DistributedWord2Vec(
            corpus, servers=2, mode=mode, sg=1, workers=2, **SMALL | {"epochs": 6}
        )
        result = launch.run_threads(job, 4)[0]
        assert topic_purity(result.model.wv) > 0.95
        moved[mode] = result.bytes_moved
    assert moved["geo"] < moved["async"] / 4


def test_by_default_two_workers_learn_as_fast_as_one_process():
    options = SMALL | {"sg": 1, "workers": 1, "vector_size": 64, "epochs": 4}
    single = Word2Vec(SENTENCES, **options)
    job = DistributedWord2Vec(servers=2, **options)
    result = launch.run_threads(job, 4, shards=[SENTENCES, None, None, None])[0]
    assert (job.layout.mode, job.layout.precision) == ("geo", "bfloat16")
    assert result.model.losses[-1] == pytest.approx(single.losses[-1], rel=0.012)


def test_pickles_of_version_1_load():
    job, result = pickle.loads((Path(__file__).parent / "data" / "job-v1.pickle").read_bytes())
    assert (type(job), type(result)) == (Word2VecJob, JobResult)
    again = launch.run_threads(job, 2, shards=[[list("abcab")] * 9, None])[0]
    assert np.array_equal(again.model.wv.vectors, result.model.wv.vectors)
    assert np.array_equal(result.model.wv[0], result.model.wv["a"])


def test_a_worker_pulls_a_small_part_of_a_large_table(monkeypatch):
    sizes, ipull = [], RemoteTable.ipull
    monkeypatch.setattr(
        RemoteTable, "ipull", lambda t, ids: sizes.append(len(ids)) or ipull(t, ids)
    )
    sentences = [[f"{i}.{j}" for j in range(10)] for i in range(2000)]
    launch.run_threads(DistributedWord2Vec(**SMALL | {"epochs": 1}), 2, shards=[sentences, None])
    assert 0 < max(sizes) < 40_000 / 20


@pytest.mark.parametrize("victim", [0, 3], ids=["server", "worker"])
def test_a_job_resumes_after_a_rank_is_killed(alone, corpus, tmp_path, victim, new_children):
    options = EXACT | {"checkpoint_dir": tmp_path / "saved", "checkpoints_per_epoch": 2}
    job = DistributedWord2Vec(corpus, servers=2, **options)

    def doomed(c):
        save, train_round = Checkpoints.save, Trainer.train_round

        def die_if(now):
            return now and c.rank == victim and os.kill(os.getpid(), signal.SIGKILL)

        # The server dies while the other one writes step 4; the worker in the last epoch.
        Checkpoints.save = lambda self, step, *rest: die_if(step == 4) or save(self, step, *rest)
        Trainer.train_round = lambda t, table, n: die_if(n == 14) or train_round(t, table, n)
        return job(c)

    with pytest.raises(CommError, match=f"rank {victim}"):
        launch.run(doomed, 4)
    assert not new_children()
    assert Checkpoints(tmp_path / "saved").latest() == (3 if victim == 0 else 4)

    resumed = launch.run_threads(DistributedWord2Vec(corpus, servers=3, **options), 4)[0]
    assert np.array_equal(resumed.model.wv.vectors, alone.wv.vectors)
    assert 0 < resumed.words < 2 * sum(map(len, SENTENCES))


@pytest.mark.parametrize("mode", ["async", "geo"])
def test_the_last_checkpoint_holds_every_push(corpus, tmp_path, mode):
    job = DistributedWord2Vec(
        corpus, servers=2, mode=mode, checkpoint_dir=tmp_path / "saved", **SMALL
    )
    first, again = (launch.run_threads(job, 4)[0] for _ in range(2))
    assert again.words == 0
    assert np.array_equal(again.model.wv.vectors, first.model.wv.vectors)


def test_another_jobs_checkpoint_is_refused(tmp_path):
    def run(sentences, **more):
        DistributedWord2Vec(servers=0, checkpoint_dir=tmp_path, **SMALL, **more)(
            comm.single(), sentences
        )

    run(SENTENCES[:99])
    for sentences, more in ((SENTENCES[:99], {"window": 2}), (SENTENCES[98::-1], {})):
        with pytest.raises(CheckpointError, match="another job"):
            run(sentences, **more)


@pytest.mark.parametrize(
    ("ranks", "options", "message"),
    [
        (2, {"servers": 2}, "leave no worker"),
        (2, {"servers": 0}, "at least one server"),
        (2, {"mode": "geo", "deterministic": True}, "needs mode='sync'"),
        (2, {"mode": "fast"}, "mode must be one of"),
        (2, {"vector_sise": 3}, "Did you mean 'vector_size'"),
    ],
)
def test_impossible_jobs_are_refused(ranks, options, message):
    with pytest.raises(ParameterError, match=message):
        launch.run_threads(DistributedWord2Vec("corpus.txt", **options), ranks)


def test_ranks_must_agree_on_parameters():
    with pytest.raises(CommError, match="window"):
        launch.run_threads(lambda c: DistributedWord2Vec(window=1 + c.rank)(c, SENTENCES), 2)
