import gzip
import tracemalloc

import numpy as np
import pytest

from hornbeam.embedding import corpus
from hornbeam.embedding.corpus import END, read_corpus
from hornbeam.errors import DataError, DataTypeError

SENTENCES = [["der", "Bär", "läuft"], ["木"], ["der", "木", "🌳", "der"]]
CLEAN = "der Bär läuft\n木\nder 木 🌳 der\n"


def sentences_of(source):
    raw = read_corpus(source)
    store = raw.renumbered({word: number for number, word in enumerate(raw.words)})
    text = " ".join("|" if i == END else raw.words[i] for i in store.read(0, len(store)))
    return [part.split() for part in text.split("|")[:-1]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("\n", " \n\n \n"),
        CLEAN.replace(" ", "\t\u00a0 "),
    ],
)
@pytest.mark.parametrize("size", [5, 6, 7, 1000])
def test_any_saving_and_any_read_size_gives_the_same_sentences(tmp_path, monkeypatch, text, size):
    monkeypatch.setattr(corpus, "_CHARACTERS_AT_ONCE", size)
    monkeypatch.setattr(corpus, "PIECE", size - 3)
    (tmp_path / "c.txt").write_bytes(text.encode())
    assert sentences_of(tmp_path / "c.txt") == SENTENCES


def test_a_folder_is_read_in_name_order_without_hidden_files(tmp_path):
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress("木\nder 木 🌳 der".encode()))
    (tmp_path / "a.txt").write_text("der Bär läuft", encoding="utf-8")
    (tmp_path / ".DS_Store").write_bytes(b"\0\xff")
    assert sentences_of(tmp_path) == SENTENCES


def test_a_generator_is_counted():
    raw = read_corpus(iter(words) for words in SENTENCES)
    assert dict(zip(raw.words, raw.counts, strict=True)) == {
        "der": 3, "Bär": 1, "läuft": 1, "木": 2, "🌳": 1,
    }  # fmt: skip
    assert raw.sentences == 3


def test_unknown_words_and_emptied_sentences_are_dropped():
    store = read_corpus(SENTENCES).renumbered({"der": 0, "🌳": 1})
    assert store.read(0, len(store)).tolist() == [0, END, 0, 1, 0, END]


def test_one_huge_line_takes_less_memory_than_its_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(corpus, "_CHARACTERS_AT_ONCE", 4096)
    (tmp_path / "line.txt").write_text("a b c d " * 100_000)
    tracemalloc.start()
    raw = read_corpus(tmp_path / "line.txt")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 400_000
    assert raw.sentences == 1
    assert np.array_equal(raw.tokens.read(399_996, 400_001), [0, 1, 2, 3, END])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", "Bär".encode("latin-1"), "Save it as UTF-8"),
        ("c.txt", "a b".encode("utf-16-le"), "Save it as UTF-8"),
        ("c.txt", b"x" * 400_000, "separated by white space"),
        ("c.gz", gzip.compress(b"a b c " * 100)[:-9], "cannot be decompressed"),
    ],
    ids=["latin-1", "utf-16", "no spaces", "cut short"],
)
def test_a_file_that_is_no_corpus_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read_corpus(tmp_path / name)


@pytest.mark.parametrize(
    ("sentences", "message"),
    [(["not split"], "Sentence 0 is a str"), ([[1.5]], "must be strings"), ([[["a"]]], "strings")],
)
def test_sentences_must_be_lists_of_words(sentences, message):
    with pytest.raises(DataTypeError, match=message):
        read_corpus(sentences)
