"""Files of format 2 keep opening and giving their answers. Never write these files anew."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb

FOLDER = Path(__file__).parent / "stored"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
ROWS = pd.DataFrame(ANSWERS["rows"]).astype({"day": "datetime64[s]"})


def test_a_fitted_model():
    model = hb.load(FOLDER / "model-v2.txt")
    stages = {type(stage).__name__ for stage in model.pipeline.stages}
    assert stages == {"CalendarStage", "StatisticsStage", "CrossStage"}
    assert model.predict(ROWS).tolist() == ANSWERS["predictions"]
    assert model.predict_interval(ROWS, 0.8) == pytest.approx(np.array(ANSWERS["intervals"]))
    assert model.evaluate()["rmse"] == ANSWERS["rmse"]


def test_a_saved_dataset():
    path = FOLDER / "dataset-v2.bin"
    assert path.read_bytes().startswith(b"hornbeam-dataset 2\n")
    model = hb.train(ANSWERS["params"], hb.Dataset(path)).model
    assert model.classes == ["high", "low"] and model.pipeline.uses_labels
    assert model.predict_proba(ROWS) == pytest.approx(np.array(ANSWERS["probabilities"]))
