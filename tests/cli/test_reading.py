"""A model reads a file, or a frame of it, as it read the one that it was trained on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb

ROWS = "".join(
    f"{i % 7}.5,${i % 4}.99,2023-{i % 12 + 1:02},1/31/{60 + i % 20}\n" for i in range(80)
)
FEW = "num_iterations=2 min_data_in_leaf=2 --holdout 0"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("types", ["", "--type price=category --type month=category"])
def test_predicting_and_training_on(hornbeam, types):
    Path("t.csv").write_text("y,price,month,day\n" + ROWS)
    hornbeam(f"train t.csv --label y --model first.txt --first-year 1950 {types} {FEW}")
    first, frame = hb.load("first.txt"), pd.read_csv("t.csv")
    assert first.transform("t.csv")[:, 2].max() < 365 * 86400 * 10
    np.testing.assert_array_equal(first.transform(frame), first.transform("t.csv"))

    hornbeam(f"train t.csv --label y --model more.txt input_model=first.txt {FEW}")
    expected = hb.load("more.txt")
    assert expected.inputs == first.inputs
    for data in (hb.Dataset("t.csv"), hb.Dataset(frame.drop(columns="y"), frame["y"])):
        more = hb.train({"min_data_in_leaf": 2}, data, 2, init_model="first.txt")
        np.testing.assert_array_equal(more.predict(frame), expected.predict("t.csv"))
