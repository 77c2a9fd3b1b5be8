"""Queries, evaluations and file formats, with gensim as the oracle."""

import gensim
import numpy as np
import pytest

from hornbeam import KeyedVectors
from hornbeam.embedding import formats
from hornbeam.errors import DataError, HornbeamWarning, ModelFileError

WORDS = ["Bär", "木", *(f"w{i}" for i in range(14)), "W3", "W5"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)
OURS = KeyedVectors(WORDS, VECTORS)
THEIRS = gensim.models.KeyedVectors(5)
THEIRS.add_vectors(WORDS, VECTORS)


@pytest.mark.parametrize(
    "query",
    [
        {"positive": "w1"},
        {"positive": ["w1", "木"], "negative": ["w2"], "topn": 3},
        {"positive": [("w1", 0.3), ("w4", -2.0)], "topn": 100},
        {"positive": [VECTORS[3]], "restrict_vocab": 6},
        {"positive": [VECTORS[3], "w7"]},
        {"negative": "w1"},
    ],
)
def test_most_similar(query):
    ours, theirs = dict(OURS.most_similar(**query)), dict(THEIRS.most_similar(**query))
    assert list(ours) == list(theirs)
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize(
    "ask",
    [
        lambda wv: wv.similarity("w1", "木"),
        lambda wv: wv.distance("w1", "w2"),
        lambda wv: wv.n_similarity(["w1", "w2"], ["w3", "w4", "absent"]),
        lambda wv: wv.doesnt_match(["w1", "w2", "w3", "w9", "absent"]),
        lambda wv: wv.most_similar("w1", topn=None),
        lambda wv: wv.get_mean_vector(["w1", "w2", "absent"]),
        lambda wv: wv[["w2", "Bär"]],
    ],
)
def test_other_queries(ask):
    assert ask(OURS) == pytest.approx(ask(THEIRS), abs=1e-5)


def test_an_unknown_word_is_a_key_error():
    with pytest.raises(KeyError, match="'oak' is not in the vocabulary"):
        OURS.most_similar("oak")


@pytest.mark.parametrize(
    "options", [{}, {"case_insensitive": False}, {"dummy4unknown": True}, {"restrict_vocab": 12}]
)
def test_evaluations(tmp_path, options):
    random, words = np.random.default_rng(1), [*WORDS[:-2], "absent"]
    lines = [" ".join(random.choice(words, 4, replace=False)) for _ in range(400)]
    analogies, pairs = tmp_path / "analogies.txt", tmp_path / "pairs.tsv"
    analogies.write_text("\n".join([": one", *lines[:99], ": two", *lines[99:]]), "utf-8")
    scored = ["\t".join([*line.split()[:2], str(random.random())]) for line in lines]
    pairs.write_text("\n".join(["# comment", *scored]), "utf-8")

    def verdicts(wv):
        score, sections = wv.evaluate_word_analogies(str(analogies), **options)
        return score, [(s["section"], s["correct"], sorted(s["incorrect"])) for s in sections]

    assert verdicts(OURS) == verdicts(THEIRS)
    assert verdicts(OURS)[0] > 0
    ours, theirs = (wv.evaluate_word_pairs(str(pairs), **options) for wv in (OURS, THEIRS))
    assert np.hstack(ours) == pytest.approx(np.hstack(theirs), abs=2e-3)


def test_a_bad_evaluation_line_is_named(tmp_path):
    (tmp_path / "q").write_text("w1\tw2\t1\nw1;w2;3\n")
    with pytest.raises(DataError, match=r"line 2.*delimiter"):
        OURS.evaluate_word_pairs(tmp_path / "q")
    with pytest.raises(DataError, match=r"line 1.*four words"):
        OURS.evaluate_word_analogies(tmp_path / "q")


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.bin.gz", "v.vec.bz2"])
def test_files_go_to_and_from_gensim_exactly(tmp_path, monkeypatch, name):
    monkeypatch.setattr(formats, "_READ_BYTES", 64)
    path, binary = str(tmp_path / name), formats.is_binary_name(name)
    assert binary == ("bin" in name)
    for writer, reader in ((OURS, THEIRS), (THEIRS, OURS), (OURS, OURS)):
        writer.save_word2vec_format(path, binary=binary)
        loaded = reader.load_word2vec_format(path, binary=binary)
        assert loaded.index_to_key == WORDS
        assert np.array_equal(loaded.vectors, VECTORS)
    assert OURS.load_word2vec_format(path, binary=binary, limit=2).index_to_key == WORDS[:2]
    with pytest.raises(ModelFileError, match="binary="):
        OURS.load_word2vec_format(path, binary=not binary)


@pytest.mark.parametrize(
    ("content", "no_header"),
    [("\ufeff2 2\r\na 1 2 \r\n\r\nb\t3  4 ", False), ("\ufeffa 1 2\nb 3 4\n\n", True)],
)
def test_text_files_as_editors_save_them(tmp_path, content, no_header):
    (tmp_path / "v").write_bytes(content.encode())
    loaded = KeyedVectors.load_word2vec_format(tmp_path / "v", no_header=no_header)
    assert (loaded.index_to_key, loaded.vectors.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "binary", "message"),
    [
        (b"a 1 2\n", False, "no_header=True"),
        (b"99999999999 2\na 1 2\n", False, "announces 99999999999 words but holds 1"),
        (b"1 2\na 1 2\nb 1 2\n", False, "announces 1 words but holds 2"),
        (b"2 2\na 1 2\nb 1\n", False, "line 3"),
        (b"1 2\na 1 2.5", False, "line 2.*cut short in its last number.*add a line break"),
        (b"1 2\na 1,5 2\n", False, "decimal points"),
        (b"1 2\na 1 nan\n", False, "'a' holds NaN"),
        (b"1 2\n\xe4 1 2\n", False, "encoding="),
        (b"1 2\ra 1 2\r", False, "CR alone"),
        ("1 2\na 1 2\n".encode("utf-16"), False, "UTF-16"),
        (b"1 99999999999\n", True, "vector size"),
        (b"1 2\na \0\0\0\0\0", True, "cut short"),
    ],
)
def test_damaged_files_are_refused(tmp_path, content, binary, message):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(ModelFileError, match=message):
        KeyedVectors.load_word2vec_format(tmp_path / "v", binary=binary)


@pytest.mark.parametrize(
    ("content", "message"), [(b"a 1 2\rb 3 4\r", "CR alone"), ("a 1".encode("utf-16"), "UTF-16")]
)
def test_other_savings_are_named_without_a_header_too(tmp_path, content, message):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(ModelFileError, match=message):
        KeyedVectors.load_word2vec_format(tmp_path / "v", no_header=True)


@pytest.mark.parametrize("binary", [False, True])
def test_words_with_other_white_space_come_back(tmp_path, binary):
    words = ["\t", "a\tb", "c\r", "\u00a0"]
    KeyedVectors(words, np.eye(4)).save_word2vec_format(tmp_path / "v", binary=binary)
    assert KeyedVectors.load_word2vec_format(tmp_path / "v", binary=binary).index_to_key == words


def test_a_mean_takes_row_numbers_as_it_takes_words():
    assert np.array_equal(OURS.get_mean_vector([0, 1]), OURS.get_mean_vector(WORDS[:2]))


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
@pytest.mark.parametrize("read", [formats.has_header, KeyedVectors.load_word2vec_format])
def test_a_damaged_archive_is_named(tmp_path, suffix, read):
    (path := tmp_path / f"v{suffix}").write_text("1 2\nnot-compressed 1 2\n")
    with pytest.raises(ModelFileError, match="cannot be decompressed"):
        read(path)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.txt.gz", "v.bin.gz", "v.bin.bz2", "v.xz"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    path, binary = tmp_path / name, formats.is_binary_name(name)
    KeyedVectors(WORDS[:3], VECTORS[:3]).save_word2vec_format(path, binary=binary)
    whole = path.read_bytes()
    # The line break after a binary vector is optional: gensim writes none.
    for length in range(len(whole) - (name == "v.bin")):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError):
            KeyedVectors.load_word2vec_format(path, binary=binary)


@pytest.mark.parametrize("limit", [None, 3])
def test_a_file_without_a_header_cut_inside_any_line_is_refused(tmp_path, limit):
    path = tmp_path / "v"
    KeyedVectors(WORDS[:3], VECTORS[:3]).save_word2vec_format(path, write_header=False)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        if not whole[:length].endswith(b"\n"):
            with pytest.raises(ModelFileError):
                KeyedVectors.load_word2vec_format(path, no_header=True, limit=limit)


def test_a_repeated_word_keeps_its_first_vector(tmp_path):
    (tmp_path / "v").write_text("2 1\na 1\na 2\n")
    with pytest.warns(HornbeamWarning, match="repeats 1"):
        assert KeyedVectors.load_word2vec_format(tmp_path / "v").vectors.tolist() == [[1]]


def test_a_word_with_a_space_is_not_written(tmp_path):
    with pytest.raises(DataError, match="'new york'"):
        KeyedVectors(["new york"], [[1]]).save_word2vec_format(tmp_path / "v")
    assert not list(tmp_path.iterdir())
