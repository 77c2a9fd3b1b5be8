"""Every door takes the tables that `Dataset` takes, and keeps their names."""

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb
from hornbeam.errors import HornbeamWarning, ParameterError

DRAW = np.random.default_rng(0)
FRAME = pd.DataFrame({"size": DRAW.random(120), "town": DRAW.choice(["Ayr", "Bath", "Cork"], 120)})
FRAME.index = DRAW.permutation(120)
Y = (FRAME["size"] + (FRAME["town"] == "Bath") > 0.7).astype(int)
SMALL = {"num_iterations": 3, "num_threads": 1, "min_child_samples": 5, "min_data_per_group": 5}


class OnDevice:
    """Like cuDF's frames and series: pandas' interface, and no silent copy to NumPy."""

    def __init__(self, held):
        self._held, self.iloc, self.shape = held, held.iloc, held.shape
        if held.ndim == 2:
            self.columns = held.columns

    def __len__(self):
        return len(self._held)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a host NumPy array is not allowed")

    def to_arrow(self):
        return (pa.Table if self._held.ndim == 2 else pa.Array).from_pandas(self._held)


def as_narwhals(held):
    return narwhals.from_native(held, allow_series=True)


NAMED = {
    "dict of lists": (lambda frame: frame.to_dict("list"), list),
    "dict of device series": (lambda frame: {k: OnDevice(v) for k, v in frame.items()}, OnDevice),
    "structured": (lambda frame: frame.to_records(index=False), np.array),
    "narwhals": (as_narwhals, as_narwhals),
    "narwhals of Polars": (lambda frame: as_narwhals(pl.from_pandas(frame)), as_narwhals),
    "cuDF": (OnDevice, OnDevice),
}
UNNAMED = {
    "object array": (pd.DataFrame.to_numpy, np.array),
    "lists": (lambda frame: frame.to_numpy().tolist(), list),
}
TABLES = NAMED | UNNAMED


@pytest.mark.parametrize("estimator", [hb.LGBMClassifier, hb.LGBMRegressor])
@pytest.mark.parametrize("kind", TABLES)
def test_estimators(estimator, kind):
    table, column = TABLES[kind]
    expected = estimator(**SMALL).fit(FRAME, Y, Y + 1, eval_set=[(FRAME[:50], Y[:50])])
    held_out = [(table(FRAME[:50]), column(Y[:50]))]
    model = estimator(**SMALL).fit(table(FRAME), column(Y), column(Y + 1), eval_set=held_out)
    assert model.evals_result_ == expected.evals_result_
    assert list(getattr(model, "feature_names_in_", [])) == ["size", "town"] * (kind in NAMED)
    for fitted in (model, expected):
        scores = fitted.predict(table(FRAME), raw_score=True)
        np.testing.assert_array_equal(scores, expected.predict(FRAME, raw_score=True))


@pytest.mark.parametrize("kind", NAMED)
def test_names_are_kept_where_all_columns_are_numbers(kind):
    numbers, (table, _) = FRAME.assign(town=np.arange(120.0)), NAMED[kind]
    model = hb.LGBMRegressor(**SMALL).fit(table(numbers), Y)
    assert model.feature_name_ == ["size", "town"]
    swapped = table(numbers[["town", "size"]])
    np.testing.assert_array_equal(model.predict(swapped), model.predict(numbers))


@pytest.mark.parametrize("kind", TABLES)
def test_the_other_doors(kind):
    def results(table, column):
        X, y = table(FRAME), column(Y)
        data = hb.Dataset(X, y, weight=column(Y + 1), free_raw_data=False)
        booster = hb.train(SMALL, data)
        rows = data.subset([3, 5]).construct().get_data()
        return [
            *(booster.predict(X), booster.model.transform(X), booster.predict(rows)),
            booster.refit(X, y).predict(X, pred_contrib=True),
            hb.cv(SMALL, data, nfold=2)["valid l2-mean"],
        ]

    for found, expected in zip(results(*TABLES[kind]), results(pd.DataFrame, list), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_gaps_files_and_numbers_as_strings(tmp_path):
    gaps = FRAME[["size"]].mask(FRAME[["size"]] > 0.8)
    expected = hb.LGBMRegressor(**SMALL).fit(gaps, Y).predict(gaps)
    gaps.assign(other=1).to_parquet(tmp_path / "t.parquet", index=False)
    for X in (
        np.ma.masked_greater(FRAME[["size"]].to_numpy(), 0.8),
        gaps.astype("Float64").to_numpy(object),
        gaps.map(repr).to_numpy(object),
        [gaps[:60].to_numpy(), gaps[60:].to_numpy()],
        tmp_path / "t.parquet",
    ):
        np.testing.assert_array_equal(hb.LGBMRegressor(**SMALL).fit(X, Y).predict(X), expected)


@pytest.mark.parametrize(
    ("estimator", "classes", "class_weight"),
    [
        (hb.LGBMClassifier, ["0", "1"], {"1": 5, "0": 1}),
        (hb.LGBMClassifier, ["0", "1"], {1: 5}),
        (hb.LGBMClassifier, ["01", "1"], {"1": 5}),
        (hb.LGBMClassifier, [False, True], {1: 5}),
        (hb.LGBMClassifier, ["no", "yes"], {"yes": 5, "no": 1, "absent": 2}),
        (hb.LGBMRegressor, [0.25, 0.5], {0.5: 5}),
    ],
)
def test_class_weights_are_found_by_value(estimator, classes, class_weight):
    y = np.array(classes)[Y]
    model = estimator(**SMALL, class_weight=class_weight).fit(FRAME, y)
    expected = estimator(**SMALL).fit(FRAME, y, sample_weight=1 + 4 * Y)
    np.testing.assert_array_equal(*(m.predict(FRAME, raw_score=True) for m in (model, expected)))


def test_a_misspelt_class_is_named():
    with pytest.raises(ParameterError, match="names 'Yes', which is not a class"):
        hb.LGBMClassifier(class_weight={"Yes": 5}).fit(FRAME, np.array(["no", "yes"])[Y])


@pytest.mark.parametrize(
    "rounds",
    [
        {"num_iterations": 5, "num_boost_round": 50},
        {"num_boost_round": 50, "num_iterations": 5},
        {"num_boost_round": 50, "n_iter": 5},
        {"n_estimators": 50, "num_boost_round": 5},
    ],
)
def test_rounds_given_twice(rounds):
    with pytest.warns(HornbeamWarning, match="=5 and .*=50 set the same parameter"):
        assert hb.LGBMRegressor(num_threads=1, **rounds).fit(FRAME, Y).n_iter_ == 5
