import hashlib
import inspect
import pickle
import re
from pathlib import Path

import gensim
import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import DataError, ModelFileError, ParameterError
from tests.embedding.corpora import SMALL, topic_purity, topical_sentences, write_corpus

SENTENCES = topical_sentences()
METHODS = [{"sg": 1}, {"sg": 0}, {"sg": 1, "hs": 1, "negative": 0}, {"hs": 1, "cbow_mean": 0}]


def test_the_arguments_are_gensims():
    theirs = inspect.signature(gensim.models.Word2Vec).parameters.values()
    ours = list(inspect.signature(hb.Word2Vec).parameters.values())[: len(theirs)]
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]
    assert hb.Word2Vec().settings == type(hb.Word2Vec().settings)()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("deterministic", [False, True])
def test_every_method_finds_the_topics(method, deterministic):
    model = hb.Word2Vec(SENTENCES, **SMALL | {"epochs": 6}, **method, deterministic=deterministic)
    assert topic_purity(model.wv) > 0.95
    assert model.losses[-1] < model.losses[0]
    assert model.wv.vectors.shape == (151, 20)


@pytest.mark.parametrize("method", METHODS)
def test_deterministic_vectors_do_not_depend_on_threads_or_input_form(method, tmp_path):
    def vectors(**more):
        return hb.Word2Vec(**SMALL, **method, deterministic=True, **more).wv.vectors.tobytes()

    one = vectors(sentences=SENTENCES, workers=1)
    assert vectors(sentences=iter(SENTENCES), workers=3) == one
    assert vectors(corpus_file=write_corpus(tmp_path / "c.txt", SENTENCES), workers=16) == one
    assert vectors(sentences=SENTENCES, workers=1, seed=2) != one


def test_deterministic_vectors_are_the_same_on_every_machine():
    sentences = [[str(i * j * j % 97) for j in range(9)] for i in range(2000)]
    model = hb.Word2Vec(sentences, **SMALL, sg=1, hs=1, deterministic=True)
    assert hashlib.sha256(model.wv.vectors.tobytes()).hexdigest()[:16] == "8e5892faf7bd8ad4"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "sentences", [[["a"]], [["a", "a", "a"]], [[], ["a"], ["b"], []], [["é", "木"] * 20_000]]
)
def test_odd_corpora_train(sentences, method):
    for deterministic in (False, True):
        model = hb.Word2Vec(sentences, **SMALL, **method, deterministic=deterministic)
        assert set(model.wv) == {word for words in sentences for word in words}
        assert np.isfinite(model.wv.vectors).all()


def test_the_vocabulary_is_chosen_by_count():
    sentences = [list("aaaabbbcccdde")]
    words = lambda **more: hb.Word2Vec(sentences, **SMALL | more).wv.index_to_key  # noqa: E731
    assert words(min_count=2) == list("abcd")
    assert words(max_final_vocab=2) == words(max_vocab_size=2) == list("ab")
    rule = {"a": gensim.utils.RULE_DISCARD, "e": gensim.utils.RULE_KEEP}
    assert words(min_count=3, trim_rule=lambda word, *_: rule.get(word)) == list("bce")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"sentences": [[], []]}, DataError, "vocabulary is empty: the corpus has no words"),
        ({"sentences": [["a"]]}, DataError, "vocabulary is empty.*min_count=5"),
        ({"sentences": "corpus.txt"}, ParameterError, "corpus_file"),
        ({"sentences": [], "corpus_file": "x"}, ParameterError, "not both"),
        ({"corpus_file": "absent.txt"}, DataError, "absent.txt does not exist"),
        ({"window": 0}, ParameterError, "window must be"),
        ({"vector_size": 2.5}, ParameterError, "vector_size must be"),
        ({"alpha": float("nan")}, ParameterError, "alpha must be"),
        ({"negative": 0}, ParameterError, "nothing is learnt"),
        ({"sentences": SENTENCES, "alpha": 900, "sg": 1}, ParameterError, "diverged"),
    ],
)
def test_mistakes_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        hb.Word2Vec(**arguments)


def test_a_callback_that_would_never_be_called_is_refused():
    with pytest.raises(ParameterError, match="on_epoch_end"):
        hb.Word2Vec([["a", "b"]] * 5, callbacks=[print])


def test_progress_and_callbacks(capsys):
    seen = []

    class Watch(gensim.models.callbacks.CallbackAny2Vec):
        def on_epoch_end(self, model):
            seen.append((model.get_latest_training_loss(), model.wv["the"].copy()))

    model = hb.Word2Vec(SENTENCES, **SMALL | {"verbose": True}, callbacks=[Watch()])
    shown = re.findall(r"epoch \d/3, 100%: loss ([\d.]+), [\d,]+ words/s", capsys.readouterr().err)
    assert list(map(float, shown)) == pytest.approx(model.losses, abs=1e-4)
    assert 0 < seen[0][0] < seen[1][0] < seen[2][0]
    assert np.array_equal(seen[2][1], model.wv["the"])
    assert not np.array_equal(seen[1][1], model.wv["the"])


def test_two_steps_equal_one():
    whole = hb.Word2Vec(SENTENCES, **SMALL, deterministic=True)
    model = hb.Word2Vec(**SMALL | {"epochs": 1}, deterministic=True)
    model.build_vocab(SENTENCES)
    model.epochs = 3
    trained, read = model.train(SENTENCES, total_examples=model.corpus_count)
    assert np.array_equal(model.wv.vectors, whole.wv.vectors)
    assert 0 < trained < read == 3 * sum(map(len, SENTENCES))
    with pytest.raises(DataError, match="generator"):
        model.train(iter([]))


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_model_continues_as_the_saved_one(tmp_path, method):
    model = hb.Word2Vec(SENTENCES[:500], **SMALL, **method, deterministic=True)
    model.save(tmp_path / "model")
    copies = [hb.Word2Vec.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    before, more = model.wv["the"].copy(), [[*words, "new"] for words in SENTENCES[500:900]]
    for each in (model, *copies):
        each.build_vocab(more, update=True)
        assert np.array_equal(each.wv["the"], before)
        each.train(more, epochs=1)
        assert np.array_equal(each.wv.vectors, model.wv.vectors)
    assert model.wv.index_to_key[-1] == "new"
    assert not np.array_equal(model.wv["the"], before)


def test_version_1_files_load():
    model = hb.Word2Vec.load(Path(__file__).parent / "data" / "model-v1.npz")
    assert (model.wv.index_to_key, model.hs, model.epochs_trained) == (["a", "木"], 1, 5)
    assert model.wv.vectors.tolist() == [[1, 2], [3, 4]]
    assert model.wv.get_vecattr("a", "count") == 2


def test_damaged_and_foreign_files_are_refused(tmp_path):
    path = tmp_path / "model.npz"
    hb.Word2Vec(SENTENCES[:50], **SMALL).save(path)
    whole = path.read_bytes()
    with np.load(path, allow_pickle=False) as stored:
        arrays = dict(stored)
    for change in ({"weights": arrays["weights"][1:]}, {"counts": np.array([{}])}):
        np.savez(path, **arrays | change)
        with pytest.raises(ModelFileError, match="not a usable"):
            hb.Word2Vec.load(path)
    cuts = [whole[:length] for length in range(1, len(whole), 397)]
    for content in (
        *cuts,
        whole[:-1],
        whole[:-30],
        whole[:9000] + b"flip" + whole[9004:],
        pickle.dumps({}),
        b"",
    ):
        path.write_bytes(content)
        with pytest.raises(ModelFileError):
            hb.Word2Vec.load(path)
