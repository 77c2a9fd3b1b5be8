import gensim
import numpy as np
import pytest

from hornbeam.embedding.blocks import make_block
from hornbeam.embedding.corpus import END
from hornbeam.embedding.sampling import make_sampling
from hornbeam.embedding.schedule import Schedule
from hornbeam.embedding.settings import Settings

COUNTS = 50_000 // np.arange(1, 301)


def oracle(**parameters):
    model = gensim.models.Word2Vec(vector_size=4, min_count=1, **parameters)
    model.build_vocab_from_freq({str(word): int(count) for word, count in enumerate(COUNTS)})
    return lambda name: [model.wv.get_vecattr(str(word), name) for word in range(len(COUNTS))]


@pytest.mark.parametrize("sample", [0, 1e-3, 1e-5, 2000])
def test_subsampling_is_gensims(sample):
    expected = np.array(oracle(sample=sample)("sample_int")) / 2**32
    assert make_sampling(COUNTS, Settings(sample=sample)).keep == pytest.approx(expected, rel=1e-3)


def test_huffman_codes_are_as_short_as_gensims():
    parent = make_sampling(COUNTS, Settings(hs=1)).parent

    def depth(node):
        return 0 if parent[node] < 0 else 1 + depth(parent[node])

    expected = COUNTS @ [len(code) for code in oracle(hs=1)("code")]
    assert COUNTS @ [depth(word) for word in range(len(COUNTS))] == expected


@pytest.mark.parametrize("exponent", [0.75, 0, 1, -0.5])
def test_negatives_follow_the_powered_counts(exponent):
    settings = Settings(ns_exponent=exponent, sample=0)
    tokens = np.zeros(1000, np.int32)
    noise = make_block(tokens, 0, 0, settings, make_sampling(COUNTS, settings), 500).noise
    expected = COUNTS ** float(exponent) / (COUNTS ** float(exponent)).sum()
    assert np.bincount(noise) / len(noise) == pytest.approx(expected, rel=0.02)


def test_a_block_thins_frequent_words_and_keeps_sentence_ends():
    settings = Settings()
    sampling = make_sampling(COUNTS, settings)
    block = make_block(np.tile(np.int32([299, 0, END]), 5000), 0, 0, settings, sampling, 0)
    assert block.words_read == 10_000
    assert (block.sentences.values[block.sentences.offsets[:5000]] == 299).all()
    assert (block.sentences.values == 0).sum() == pytest.approx(5000 * sampling.keep[0], rel=0.15)


@pytest.mark.parametrize("tokens", [1, 2, 1999, 16_001, 1_234_567])
@pytest.mark.parametrize("workers", [1, 3, 11])
def test_the_workers_blocks_cover_each_token_once(tokens, workers):
    schedule = Schedule.plan(tokens, Settings(deterministic=True), workers)
    place = 0
    for worker in range(workers):
        first = place
        for shard in schedule.shards_of(worker, workers):
            for turn in range(schedule.rounds):
                start, stop = schedule.block(shard, turn)
                assert start == place
                place = stop
        assert schedule.tokens_of(worker, workers) == (first, place)
    assert place == tokens
