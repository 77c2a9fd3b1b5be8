import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hornbeam as hb


@pytest.fixture
def model(hornbeam, frame):
    hornbeam("train train.csv --label late --holdout 0 num_iterations=5")
    return hb.load("model.txt")


def test_evaluate(hornbeam, model):
    expected = model.evaluate("train.csv")
    assert hornbeam("evaluate train.csv --output metrics.csv").out == f"{expected}\n"
    assert_allclose(pd.read_csv("metrics.csv")["value"], list(expected.values()))
    assert hornbeam("evaluate train.csv --output -").rows[0]["metric"] == "auc"
    pd.read_csv("train.csv", dtype=str).rename(columns={"late": "truth"}).assign(id=1).to_csv(
        "other.csv", index=False, sep=";"
    )
    assert "no column 'late'" in hornbeam("evaluate other.csv", status=1).err
    assert f"{expected['auc']:.3f}" in hornbeam("evaluate other.csv --label truth").out
    assert "labelled rows" in hornbeam("evaluate", status=1).err


def test_explain(hornbeam, model, monkeypatch):
    hornbeam("explain train.csv --top 1 --output reasons.parquet")
    expected = model.explain("train.csv", top=1).to_pandas()
    pd.testing.assert_frame_equal(pd.read_parquet("reasons.parquet"), expected)
    Path("new.csv").write_text('"size, cm",city,noise\n0.5,=1+1,3\n')
    assert "'=1+1" in [row["value"] for row in hornbeam("explain new.csv").rows]
    assert hornbeam("explain train.csv --top 0", status=1).out == ""
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = hornbeam("explain train.csv").out
    assert "Reasons for 5 rows" in shown and "all 400 rows" in shown


def test_report(hornbeam, model):
    assert "Wrote report.html" in hornbeam("report train.csv").out
    assert Path("report.html").read_text("utf-8") == model.report("own.html", "train.csv").html
    assert "would be lost" in hornbeam("report train.csv --output model.txt", status=1).err
    assert "missing.csv" in hornbeam("report missing.csv", status=1).err
