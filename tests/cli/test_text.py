import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.cli import main
from tests.embedding.corpora import topical_sentences


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews = [", ".join(words) for words in topical_sentences(400)]
    frame = pd.DataFrame({"review": [*reviews[:-2], "12", ""], "stars": np.arange(400) % 5})
    frame["liked"] = frame["review"].str.contains("t0|t1").astype(int)
    frame.to_csv("train.csv", index=False)
    return frame


def test_train_and_predict_from_raw_text(frame, capsys):
    train = "train train.csv --label liked --text Review --valid train.csv num_iterations=20"
    assert main(train.split()) == 0
    printed = capsys.readouterr()
    assert "review" in printed.out
    assert "warning" not in printed.err
    rows = hb.Dataset(frame[["review", "stars"]], frame["liked"], text_feature=["review"])
    expected = hb.train({"objective": "binary"}, rows, 20).predict(frame)

    assert main(["predict", "train.csv"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert found["probability_1"].to_numpy() == pytest.approx(expected)
    assert main(["predict", "train.csv", "predict_contrib=true"]) == 0
    assert list(pd.read_csv(io.StringIO(capsys.readouterr().out))) == [
        "review",
        "stars",
        "(expected)",
    ]


def test_vectors_from_a_file(frame):
    hb.KeyedVectors(["t0w0", "oak"], np.eye(2)).save_word2vec_format("v.bin", binary=True)
    train = "train train.csv --label liked --text review --text-vectors v.bin num_iterations=2"
    assert main(train.split()) == 0
    (column,) = hb.load("model.txt").pipeline.stages[0].to_json()["columns"]
    assert (column["vector_size"], column["words"][-1]) == (2, "oak")


def test_undeclared_text_gets_one_hint(frame, capsys):
    assert main(["train", "train.csv", "--label", "liked", "num_iterations=2"]) == 0
    (warning,) = (line for line in capsys.readouterr().err.splitlines() if "warning" in line)
    assert "--text" in warning


def test_two_workers_write_the_same_model(frame):
    train = "train train.csv --label liked --text review num_iterations=3 --holdout 0 --model"
    assert main([*train.split(), "one.txt"]) == 0
    assert main([*train.split(), "two.txt", "--worker-num", "2"]) == 0
    assert Path("two.txt").read_bytes() == Path("one.txt").read_bytes()
