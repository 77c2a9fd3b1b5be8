import os
import subprocess
import sys
from pathlib import Path

import gensim
import numpy as np
import psutil
import pytest

from hornbeam import KeyedVectors, Word2Vec
from hornbeam.cli import main
from tests.comm.ranks import mpiexec
from tests.embedding.corpora import topical_sentences, write_corpus

CONFIG = """\
vector_size: 20
min_count: 1
sample: 1e-2
sg: 1
hs: 1
epochs: 2
deterministic: true
"""
COMMAND = [sys.executable, "-m", "hornbeam", "embed", "corpus.txt", "-c", "config.yaml"]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The vectors of CONFIG from Python, with the corpus and the file in the working folder."""
    monkeypatch.chdir(tmp_path)
    sentences = [[], ["alone"], *topical_sentences(2000)]
    write_corpus(tmp_path / "corpus.txt", sentences)
    (tmp_path / "config.yaml").write_text(CONFIG)
    model = Word2Vec(
        sentences, vector_size=20, min_count=1, sample=0.01, sg=1, hs=1, epochs=2,
        deterministic=True, verbose=False,
    )  # fmt: skip
    return model.wv.vectors


def written():
    return KeyedVectors.load_word2vec_format("v.bin", binary=True).vectors


def test_arguments_override_the_file_and_the_suffix_picks_the_format(expected, capsys):
    Path("config.yaml").write_text(CONFIG.replace("epochs: 2", "epochs: 9\noutput: v.txt"))
    assert main([*COMMAND[3:], "epochs=2", "--model", "m.npz", "max_final_vocab=None"]) == 0
    assert "epoch 2/2" in capsys.readouterr().err
    assert np.array_equal(
        gensim.models.KeyedVectors.load_word2vec_format("v.txt").vectors, expected
    )
    assert np.array_equal(Word2Vec.load("m.npz").wv.vectors, expected)


@pytest.mark.parametrize("ranks", [[], ["--worker-num", "1", "--server-num", "1"]])
def test_checked_runs_finish_cleanly_with_the_unchecked_vectors(expected, ranks):
    environment = os.environ | {"HORNBEAM_CHECKED": "1", "EMBED_TEST": str(Path.cwd())}
    done = subprocess.run(
        [*COMMAND, "-o", "v.bin", *ranks], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert np.array_equal(written(), expected)
    left = [
        p
        for p in psutil.process_iter(["environ"])
        if environment["EMBED_TEST"] == (p.info["environ"] or {}).get("EMBED_TEST")
    ]
    assert left == []


@pytest.mark.engine
def test_under_mpiexec(expected):
    arguments = [*COMMAND[3:], "-o", "v.bin", "--mpi", "--server-num", "2"]
    done = mpiexec(4, f"from hornbeam.cli import main; raise SystemExit(main({arguments}))")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(written(), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--output"),
        ("-o corpus.txt", "is an input too"),
        ("-o v.bin --model ./v.bin", "two outputs"),
        ("-o v.bin checkpoint_dir=corpus.txt/saved min_count=100000", "Not a directory"),
        ("-o v.bin verbose=no", "verbose must be"),
        ("-o v.bin self=1", "Unknown word2vec parameter"),
        ("-o absent/v.bin", "no folder absent"),
        ("-o v.bin vector_sise=3", "Did you mean 'vector_size'"),
        ("-o v.bin window=wide", "window must be a whole number"),
        ("-o v.bin more.txt", "give their folder"),
        ("-o v.bin min_count=100000", "vocabulary is empty"),
        ("-o v.bin --worker-num 2 --server-num 0", "at least one server"),
        ("-o v.bin -c corpus.txt", "'key: value'"),
    ],
)
def test_mistakes_are_one_clear_line(expected, capsys, arguments, message):
    assert main(["embed", "corpus.txt", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert not Path("v.bin").exists()


def test_nothing_is_written_into_a_corpus_folder(tmp_path, capsys):
    write_corpus(tmp_path / "corpus.txt", topical_sentences(20))
    assert main(["embed", str(tmp_path), "-o", str(tmp_path / "v.txt")]) == 1
    assert "corpus's folder" in capsys.readouterr().err
