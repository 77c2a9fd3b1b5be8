"""Every holder of a corpus gives the model of the plain lists; integers are words too."""

import collections
from pathlib import Path

import gensim
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyspark.sql import Row

import hornbeam as hb
from hornbeam import launch
from hornbeam.embedding import DistributedWord2Vec
from hornbeam.embedding.corpus import read_corpus
from hornbeam.errors import DataError, DataTypeError
from tests.embedding.corpora import SMALL, write_corpus

IDS = np.random.default_rng(0).choice([0, 1, 3, 50, -7, 2**40], (40, 5)).tolist()
TEXT = [[f"w{word}" for word in words] for words in IDS]
EXACT = SMALL | {"deterministic": True, "sample": 0}


class SparkLike:
    """Spark's frames and RDDs cannot be iterated, but through this method."""

    def __init__(self, rows):
        self.rows = rows

    def toLocalIterator(self):
        return iter(self.rows)


def table(sentences):
    return {"id": list(range(len(sentences))), "words": sentences}


HOLDERS = {
    "pandas column": pd.Series,
    "pandas frame": lambda s: pd.DataFrame(table(s)),
    "pandas from Arrow": lambda s: pa.table(table(s)).to_pandas(),
    "pandas of Arrow": lambda s: pa.table(table(s)).to_pandas(types_mapper=pd.ArrowDtype),
    "polars column": pl.Series,
    "polars frame": lambda s: pl.DataFrame(table(s)),
    "Arrow column": lambda s: pa.chunked_array([s[:7], s[7:]]),
    "Arrow table": lambda s: pa.table(table(s)),
    "Arrow reader": lambda s: pa.table(table(s)).to_reader(7),
    "dict of columns": table,
    "records": lambda s: [{"title": "a", "words": words} for words in s],
    "Spark rows": lambda s: [Row(id=1, words=words) for words in s],
    "Spark frame": lambda s: SparkLike([Row(words=words) for words in s]),
    "RDD": SparkLike,
}


def contents(source):
    corpus = read_corpus(source)
    tokens = corpus.tokens.read(0, len(corpus.tokens)).tolist()
    return [(type(word), word) for word in corpus.words], corpus.counts.tolist(), tokens


@pytest.mark.parametrize("sentences", [IDS, TEXT], ids=["integers", "strings"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_corpus(holder, sentences):
    assert contents(HOLDERS[holder]([None, *sentences])) == contents([[], *sentences])


def test_arrays_and_other_spellings_of_tokens(tmp_path):
    for ids in (np.array(IDS), np.array(IDS, float), [list(row) for row in np.array(IDS)]):
        assert contents(ids) == contents(IDS)
    lines = gensim.models.word2vec.LineSentence(str(write_corpus(tmp_path / "c.txt", TEXT)))
    split = pd.Series(map(" ".join, TEXT)).str.split()
    for text in (np.array(TEXT), np.array(TEXT, "S"), map(iter, TEXT), lines, split):
        assert contents(text) == contents(TEXT)
    assert contents([collections.Counter("abb"), np.nan, pd.NA]) == contents([["a", "b"], [], []])


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (pl.DataFrame({"text": ["a b", "c d"]}), r"None of the columns \['text'\].*Split"),
        ([Row(text="a b")], r"None of the columns \['text'\]"),
        ([{"text": "a b"}], r"None of the columns \['text'\]"),
        (pd.DataFrame({"a": TEXT, "b": TEXT}), r"\['a', 'b'\] all hold lists"),
        ([["a", None]], "Drop missing words"),
        ([[("a", "b")]], "Convert it with str"),
        ([["a", b"a"]], "both as bytes and as strings"),
        ([[b"\xff"]], "not UTF-8"),
        ([1, 2, 3], "Sentence 0 is a int"),
        (7, "must be a list of sentences"),
    ],
)
def test_what_is_no_corpus_is_refused(corpus, message):
    with pytest.raises(DataTypeError, match=message):
        hb.Word2Vec(corpus)


@pytest.fixture(scope="module")
def model():
    return hb.Word2Vec(IDS, **EXACT)


def test_an_integer_word_is_never_taken_for_a_row_number(model):
    wv = model.wv
    for row, word in enumerate(wv.index_to_key):
        assert wv.get_index(word) == wv.get_index(np.int64(word)) == row
        assert np.array_equal(wv[word], wv.vectors[row])
    assert 2 not in wv
    with pytest.raises(KeyError):
        wv[2]
    assert {word for word, _ in wv.most_similar(0)} == {1, 3, 50, -7, 2**40}
    assert wv.most_similar(np.array([0, 50])) == wv.most_similar([0, 50])


def test_integer_words_are_saved(model, tmp_path):
    model.save(tmp_path / "m")
    assert hb.Word2Vec.load(tmp_path / "m").wv.index_to_key == model.wv.index_to_key
    model.wv.save_word2vec_format(tmp_path / "v")
    loaded = hb.KeyedVectors.load_word2vec_format(tmp_path / "v")
    assert np.array_equal(loaded["50"], model.wv[50])
    mixed = hb.Word2Vec([[1, "1", "a"]], **SMALL).wv
    assert mixed.index_to_key == [1, "1", "a"]
    with pytest.raises(DataError, match="the number 1 from the string '1'"):
        mixed.save_word2vec_format(tmp_path / "v")


def test_version_2_files_load():
    wv = hb.Word2Vec.load(Path(__file__).parent / "data" / "model-v2.npz").wv
    assert (wv.index_to_key, wv.vectors.tolist()) == ([7, "a"], [[1, 2], [3, 4]])


def test_ranks_keep_integer_words(model):
    result = launch.run_threads(DistributedWord2Vec(**EXACT), 2, shards=[IDS[:9], IDS[9:]])[0]
    assert result.model.wv.index_to_key == model.wv.index_to_key
    assert np.array_equal(result.model.wv.vectors, model.wv.vectors)
