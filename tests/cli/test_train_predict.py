import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb

QUICK = "num_iterations=10 learning_rate=0.5"
EXAMPLE = Path(__file__).parents[2] / "examples" / "flights.csv"


def test_the_example_trains_and_predicts(hornbeam):
    trained = hornbeam("train --label delayed", EXAMPLE, "num_iterations=20")
    assert "objective=binary, with yes as positive" in trained.err
    assert "15,000 rows and 12 features" in trained.out
    assert "3,000 held-out rows" in trained.out
    assert 0.68 < float(trained.out.split("auc ")[1].split(",")[0]) < 0.85
    assert len(hornbeam("predict", EXAMPLE).rows) == 15_000
    assert EXAMPLE.stat().st_size < 1_000_000


def test_the_model_is_the_one_that_python_trains(hornbeam, frame):
    frame.to_parquet("t.parquet")
    assert "objective=regression" in hornbeam(f"train t.parquet --label amount {QUICK}").err
    features = frame.drop(columns="amount")
    expected = hb.train({"learning_rate": 0.5}, hb.Dataset(features, frame.amount), 10)
    predicted = [float(row["prediction"]) for row in hornbeam("predict train.csv").rows]
    assert predicted == expected.predict(features).tolist()


def test_text_classes_come_back_as_text(hornbeam, frame):
    summary = hornbeam(f"train train.csv --label LATE {QUICK}").out
    assert summary.index("size, cm") < summary.find("noise") % len(summary)
    Path("new.csv").write_text('id,City,noise,"size, cm"\n01,007,1,0.1\n=1+1,Oslo,1,0.1\n')
    rows = hornbeam("predict new.csv --keep id").rows
    assert [list(row.values())[:2] for row in rows] == [["01", "yes"], ["'=1+1", "no"]]
    assert float(rows[0]["probability_yes"]) > 0.9 > 0.1 > float(rows[1]["probability_yes"])


@pytest.mark.parametrize(
    ("values", "settings", "objective", "columns"),
    [
        ([0, 1], "", "binary", ["probability_1"]),
        ([-1, 1], "", "binary", ["probability_1"]),
        ([False, True], "", "binary", ["probability_True"]),
        ([1, 2, 3], "", "multiclass", ["probability_1", "probability_2", "probability_3"]),
        (list("abc"), "", "multiclass", ["probability_a", "probability_b", "probability_c"]),
        ([0, 1, 2], "objective=ova", "multiclassova", [f"probability_{i}" for i in range(3)]),
        ([1, 2, 3], "objective=l2", "regression", []),
        ([1, 5, 20], "", "regression", []),
    ],
)
def test_the_objective_follows_from_the_label(hornbeam, values, settings, objective, columns):
    x = np.arange(90) % len(values)
    pd.DataFrame({"x": x, "y": np.take(values, x)}).to_csv("t.csv", index=False)
    hornbeam(f"train t.csv --label y num_iterations=10 learning_rate=1 {settings}")
    assert hb.Booster(model_file="model.txt").params["objective"] == objective
    predicted = pd.read_csv(io.StringIO(hornbeam("predict t.csv").out))
    assert list(predicted) == ["prediction", *columns]
    assert predicted.prediction[: len(values)].tolist() == pytest.approx(values)


def test_validation_labels_are_matched_by_value(hornbeam, frame):
    table = pd.read_csv("train.csv", dtype=str)
    table[table.late == "yes"].iloc[:, ::-1].to_csv("valid.csv", index=False)
    out = hornbeam(
        f"train train.csv --label late --valid valid.csv metric=binary_error {QUICK}"
    ).out
    assert "On valid.csv: binary_error 0\n" in out
    assert "held-out" not in out
    table.assign(late="maybe").to_csv("valid.csv", index=False)
    failed = hornbeam("train train.csv --label late --valid valid.csv", status=1)
    assert "'maybe', which is not a known class, on line 2 of valid.csv" in failed.err


def test_the_trial_decides_the_rounds_when_stopping_early(hornbeam, frame):
    hornbeam("train train.csv --label noise objective=l2 early_stopping_round=3 learning_rate=0.5")
    assert hb.Booster(model_file="model.txt").num_trees() < 10


def test_continuing_keeps_classes(hornbeam, frame):
    hornbeam("train train.csv --label late --model a.txt --holdout 0 num_iterations=3")
    hornbeam("train train.csv --label late --model b.txt input_model=a.txt num_iterations=3")
    hornbeam("train train.csv --label late --model c.txt --holdout 0 num_iterations=6")
    assert (
        hornbeam("predict train.csv --model b.txt").out
        == hornbeam("predict train.csv --model c.txt").out
    )


def test_ranking_weights_and_ignored_columns(hornbeam, frame):
    table = frame.assign(y=(frame.amount * 2).astype(int), q=np.arange(400) // 10, w=1.5)
    table.to_csv("t.csv", index=False)
    result = hornbeam(f"train t.csv --label y --group q --weight w --ignore amount {QUICK}")
    assert "objective=lambdarank" in result.err
    assert "On 80 held-out rows: ndcg@1" in result.out
    assert hb.Booster(model_file="model.txt").feature_name() == ["size, cm", "city", "noise"]


def test_a_label_in_any_place_of_a_file_with_no_header(hornbeam, frame):
    table = frame[["size, cm", "noise", "amount"]]
    table.to_csv("with.tsv", sep="\t", header=False, index=False)
    table.iloc[:, :2].to_csv("without.tsv", sep="\t", header=False, index=False)
    hornbeam(f"train with.tsv --label 2 {QUICK}")
    assert hornbeam("predict with.tsv").out == hornbeam("predict without.tsv").out


def test_other_outputs(hornbeam, frame):
    hornbeam(f"train train.csv --label late --holdout 0 {QUICK}")
    hornbeam("predict train.csv --output parts.parquet predict_contrib=true")
    hornbeam("predict train.csv --output scores.out raw_score=true")
    parts = pd.read_parquet("parts.parquet")
    assert list(parts) == ["size, cm", "city", "noise", "(expected)"]
    np.testing.assert_allclose(parts.sum(axis=1), pd.read_csv("scores.out").score, atol=1e-9)
    assert len(hornbeam("predict train.csv leaf_index=true").rows[0]) == 10
    Path("none.csv").write_text(Path("train.csv").read_text("utf-8").split("\n")[0])
    assert hornbeam("predict none.csv").out == '"prediction","probability_yes"\n'


def test_an_unknown_parameter_gets_one_suggestion(hornbeam, frame):
    err = hornbeam(f"train train.csv --label late num_leafs=3 {QUICK}").err
    assert err.count("warning: Unknown parameter 'num_leafs'") == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv --label y", "absent.csv: No such file"),
        ("train train.csv", "--label 'late'"),
        ("train train.csv --label latte", "Did you mean 'late'?"),
        ("train train.csv --label late num_leaves=1", "num_leaves"),
        ("train train.csv --label late num_leaves", "not of the form key=value"),
        ("train train.csv --label late objective=l2", "regression needs numbers"),
        ("train train.csv --label city objective=binary", "needs two classes"),
        ("train train.csv --label noise objective=binary", "line 2 of train.csv"),
        ("train train.csv --label late --weight city", "'city' must hold numbers"),
        ("train train.csv --label late --model train.csv", "would be lost"),
        ("train train.csv --label late --model no/model.txt", "no folder"),
        ("train train.csv --label late --holdout 1", "--holdout"),
        ("train train.csv --label late output_model=m.txt", "--model in place of"),
        ("predict train.csv", "model.txt: No such file"),
        ("predict train.csv --model train.csv", "model"),
    ],
)
def test_a_mistake_is_one_line(hornbeam, frame, command, message):
    result = hornbeam(command, status=1)
    (line,) = result.err.splitlines()
    assert line.startswith("hornbeam: error: ")
    assert message in line
    assert not result.out
    assert not Path("model.txt").exists()


def test_a_terminal_gets_a_progress_bar(hornbeam, frame, monkeypatch):
    command = f"train train.csv --label late {QUICK}"
    assert "0/10" not in hornbeam(command).err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "0/10" in hornbeam(command).err


def test_a_closed_pipe_ends_quietly(hornbeam, frame):
    hornbeam(f"train train.csv --label late --holdout 0 {QUICK}")
    command = [sys.executable, "-m", "hornbeam", "predict", "train.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141


def test_help_lists_the_commands(hornbeam):
    assert "warm-up" in hornbeam("--help").out
    assert hb.__version__ in hornbeam("--version").out
    assert "invalid choice" in hornbeam("trian", status=2).err


def test_kept_columns_have_the_rows_that_the_model_reads(hornbeam):
    Path("t.csv").write_text("0,1,2,3\n" + "".join(f"{i},{i * i},7,{i % 3}\n" for i in range(9)))
    hornbeam("train t.csv --header --label 3 --model m.txt objective=l2 num_iterations=1")
    lines = hornbeam("predict t.csv --model m.txt --keep 1").out.splitlines()
    assert [line.split(",")[0].strip('"') for line in lines[1:]] == [str(i * i) for i in range(9)]
