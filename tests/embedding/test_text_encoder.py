import collections
import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from hornbeam import KeyedVectors, comm, launch
from hornbeam.embedding import text_encoder, text_fitting
from hornbeam.embedding.text_encoder import TextEncoder
from hornbeam.embedding.text_fitting import TextOptions, fit_encoder
from hornbeam.embedding.tokeniser import tokenise
from hornbeam.errors import DataError, ModelFileError
from tests.embedding.corpora import topical_sentences

TEXTS = [" ".join(words) for words in topical_sentences(600)] + ["the same"] * 5


def fitted(texts, ranks=None, threads=1, **options):
    counts = collections.Counter(texts)
    return fit_encoder(counts, TextOptions(**options), ranks or comm.single(), threads)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't  STOP!", ["don", "'", "t", "stop", "!"]),
        ("Call 0871 for £15", ["call", "0871", "#0000", "for", "£", "15"]),
        ("STRAßE cafe\u0301 ﬁn", ["strasse", "café", "fin"]),
        ("我爱abc🌳", ["我", "爱", "abc", "🌳"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        (" \n", []),
    ],
)
def test_tokens(text, tokens):
    assert tokenise(text) == tokens


def test_features_are_tf_idf_and_its_product_with_the_vectors(monkeypatch):
    monkeypatch.setattr(text_encoder, "_TEXTS_AT_ONCE", 100)
    encoder = fitted(TEXTS, max_tokens=40, vector_size=8)
    dense, tokens = encoder.encode(TEXTS)

    def tf_idf(words):
        return TfidfVectorizer(analyzer=tokenise, vocabulary=words).fit_transform(TEXTS).toarray()

    pooled = tf_idf(encoder.words) @ encoder.vectors
    assert tokens.has_canonical_format
    assert np.allclose(tokens.toarray(), tf_idf(encoder.words[:40]), atol=1e-6)
    assert np.allclose(dense[:, 3:], pooled / np.linalg.norm(pooled, axis=1)[:, None], atol=1e-6)
    assert len(encoder.feature_names) == dense.shape[1] + tokens.shape[1] == 3 + 8 + 40


def test_unknown_words_give_zeros_and_missing_text_gives_nan():
    dense, tokens = fitted(TEXTS, vector_size=2).encode([" Oak 42 ", None, "", " \t"])
    assert dense[0].tolist() == pytest.approx([6, 2, 1 / 6, 0, 0])
    assert np.isnan(dense[1:]).all()
    assert tokens.nnz == 0


@pytest.mark.parametrize("room", [5000, 10**7])
def test_the_encoder_is_the_same_however_rows_are_ordered_and_divided(monkeypatch, room):
    monkeypatch.setattr(text_fitting, "SAMPLE_CHARACTERS", room)
    texts = np.random.default_rng(0).permutation(TEXTS * 2).tolist()
    shards = [texts[:700], [], texts[700:]]
    found = launch.run_threads(lambda c, part: fitted(part, c, 2).to_json(), 3, shards=shards)
    assert found == [fitted(TEXTS * 2).to_json()] * 3


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "glove.txt"])
def test_vectors_from_a_file_serve_words_that_training_never_saw(tmp_path, name):
    vectors = KeyedVectors(["The", "oak", "elm", "the"], [[1, 0], [0, 1], [0, 1], [5, 5]])
    vectors.save_word2vec_format(
        tmp_path / name, binary=name == "v.bin", write_header=name != "glove.txt"
    )
    encoder = fitted(TEXTS, vectors=tmp_path / name)
    the, oak, elm, without = encoder.encode(["the", "oak", "elm", "t0w0"])[0][:, 3:]
    assert oak.tolist() == elm.tolist() != the.tolist()
    assert (the.argmax(), oak.argmax(), without.any()) == (0, 1, False)
    with pytest.raises(DataError, match="none of the column's words"):
        fitted(["birch"], vectors=vectors)


@pytest.mark.parametrize("texts", [[], ["once"], ["twice"] * 2, ["\ud800 a"] * 9])
def test_columns_with_next_to_no_text(texts):
    encoder = TextEncoder.from_json(json.loads(json.dumps(fitted(texts).to_json())))
    assert encoder.encode(["once", "a"])[0][:, 0].tolist() == [4, 1]
    assert encoder.encode([])[1].shape == (0, encoder.num_tokens)


@pytest.mark.parametrize(
    "change",
    [
        {"num_tokens": 10**6},
        {"vector_size": 3},
        {"weights": "AAAA"},
        {"words": 1},
        {"vectors": "?"},
    ],
)
def test_a_damaged_encoder_is_refused(change):
    with pytest.raises(ModelFileError, match="damaged"):
        TextEncoder.from_json(fitted(TEXTS[:50], vector_size=2).to_json() | change)
