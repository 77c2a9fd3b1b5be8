import datetime
import pickle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.cli import main
from hornbeam.errors import DataError, HornbeamWarning, ModelFileError
from tests.engines import reviews
from tests.tables import trees_text

FLIGHTS = Path(__file__).parents[2] / "examples" / "flights.csv"
X = pd.DataFrame({"size": np.linspace(0, 3, 300, endpoint=False)})
THIRD = X["size"].astype(int).to_numpy()


def by_command(table, label, *more):
    table.to_csv("train.csv", index=False)
    assert main(["train", "train.csv", "--label", label, "--holdout", "0", *more]) == 0
    return hb.load("model.txt")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def flights():
    """The example's first rows, as a file."""
    Path("flights.csv").write_text("".join(FLIGHTS.read_text().splitlines(True)[:3000]))
    return "flights.csv"


def test_an_estimators_classes_reach_the_command_line():
    estimator = hb.LGBMClassifier(n_estimators=5).fit(X, THIRD + 1)
    estimator.booster_.save_model("model.txt")
    X.to_csv("new.csv", index=False)
    assert main(["predict", "new.csv", "--output", "out.csv"]) == 0
    assert_array_equal(pd.read_csv("out.csv")["prediction"], estimator.predict(X))
    assert set(estimator.predict(X)) == {1, 2, 3}


def test_further_training_matches_labels_by_value():
    by_command(X.assign(grade=THIRD + 1), "grade", "num_iterations=5")
    rows, params = THIRD < 2, {"objective": "multiclass", "num_class": 3}
    model = hb.train(params, hb.Dataset(X[rows], THIRD[rows] + 1), 20, init_model="model.txt").model
    assert model.classes == [1, 2, 3]
    assert (model.predict(X[rows]) == THIRD[rows] + 1).mean() > 0.98


def test_further_training_names_a_new_class():
    first = hb.LGBMClassifier(n_estimators=2).fit(X, np.where(THIRD, "dog", "cat"))
    first.booster_.save_model("model.txt")
    for earlier in (first, first.booster_, "model.txt"):
        with pytest.raises(DataError, match="'emu'"):
            hb.LGBMClassifier().fit(X, np.where(THIRD, "emu", "dog"), init_model=earlier)


def test_text_is_parsed_where_the_model_knows_dates_or_numbers(flights):
    model = by_command(pd.read_csv(flights), "delayed", "num_iterations=5")
    assert model.feature_importance()[model.feature_names.index("date")] > 0
    for table in (
        pd.read_csv(flights),
        pd.read_csv(flights, dtype=str),
        pl.read_csv(flights, infer_schema=False),
    ):
        assert_array_equal(model.predict_proba(table), model.predict_proba(flights))


def test_python_and_the_command_line_read_a_file_alike(flights):
    assert main(["train", flights, "--label", "delayed", "--holdout", "0", "num_iterations=5"]) == 0
    booster = hb.train({}, hb.Dataset(flights, params={"label_column": "name:delayed"}), 5)
    assert trees_text(booster) == trees_text(hb.Booster(model_file="model.txt"))
    assert booster.model.classes == hb.load("model.txt").classes == ["no", "yes"]
    assert booster.model.inputs == hb.load("model.txt").inputs


def test_dates_left_as_text_are_warned_of(flights):
    table = pd.read_csv(flights)
    with pytest.warns(HornbeamWarning, match=r"'date'.*(to_datetime|parse_dates)"):
        hb.Dataset(table.drop(columns="delayed"), table["delayed"]).construct()


def every_kind_of_column():
    """The label depends on each, and each lacks some values."""
    table, random = reviews(400), np.random.default_rng(2)
    steps = {name: random.integers(0, 4, 400) for name in "abcdefghi"}
    start, sizes = pd.Timestamp("2024-03-08"), ["S", "M", "L", "XL"]
    columns = {
        "review": table["review"],
        "number": steps["a"] / 3,
        "boolean": pd.array(steps["b"] > 1, "boolean"),
        "category": np.array(["007", "Oslo", "São Paulo", "a b"])[steps["c"]],
        "numbered category": pd.Categorical(steps["d"] * 1000 + 7),
        "ordinal": pd.Categorical.from_codes(steps["e"], sizes, ordered=True),
        "date": (start + pd.to_timedelta(steps["f"], "D")).date,
        "timestamp": start.tz_localize("America/New_York") + pd.to_timedelta(steps["g"] * 23, "h"),
        "time": [datetime.time(6 * step, 30) for step in steps["h"]],
        "duration": pd.to_timedelta(steps["i"], "min"),
    }
    frame = pd.DataFrame(columns).mask(random.random((400, len(columns))) < 0.05)
    return frame, 3 * table["good"] + sum(step % 2 for step in steps.values())


STAGES = {"calendar_features": True, "target_statistics": True, "feature_crosses": 4}


@pytest.fixture(scope="module", params=[{}, STAGES], ids=["plain", "derived"])
def trained(request):
    frame, label = every_kind_of_column()
    data = hb.Dataset(frame, label, text_feature=["review"])
    params = {"min_data_in_leaf": 5, "min_data_per_group": 5, **request.param}
    booster = hb.train(params, data, 20)
    assert (booster.feature_importance() > 0).all()
    return booster, frame


def test_lightgbm_predicts_the_same_from_what_the_trees_see(trained):
    booster, frame = trained
    frame = frame.assign(category=frame["category"].mask(frame.index < 3, "Paris"))
    for model in (booster, booster.model):
        matrix, theirs = model.transform(frame), model.to_lightgbm()
        assert matrix.dtype == np.float64 and matrix.shape[1] == theirs.num_feature() > 10
        assert_array_equal(theirs.predict(matrix), model.predict(frame, raw_score=True))


def test_a_sparse_matrix_stays_sparse():
    matrix = scipy.sparse.random(300, 9, 0.4, "csr", np.float32, random_state=0)
    model = hb.train({}, hb.Dataset(matrix, matrix.sum(axis=1).A1), 5).model
    assert scipy.sparse.issparse(model.transform(matrix))
    assert_array_equal(model.to_lightgbm().predict(model.transform(matrix)), model.predict(matrix))


def as_json(value):
    if pd.isna(value):
        return None
    if isinstance(value, datetime.timedelta):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else value


@pytest.mark.parametrize("spell", [lambda value: value, as_json], ids=["objects", "json"])
def test_records_give_what_the_table_gives(trained, spell):
    model, frame = trained[0].model, trained[1][:40]
    records = [{k: spell(v) for k, v in record.items()} for record in frame.to_dict("records")]
    expected = model.predict(frame)
    assert_array_equal(model.predict(records), expected)
    assert_array_equal(np.concatenate([model.predict(each) for each in records]), expected)
    reordered = {"unused": 1, **dict(reversed(records[0].items()))}
    assert_array_equal(model.predict(reordered), expected[:1])
    with pytest.raises(DataError, match="lacks the column 'number'"):
        model.predict({k: v for k, v in records[0].items() if k != "number"})
    assert model.predict([]).shape == (0,)


def test_saving_and_pickling_keep_the_model(trained):
    booster, frame = trained
    booster.model.save("model.txt")
    for model in (hb.load("model.txt"), pickle.loads(pickle.dumps(booster.model))):
        assert isinstance(model, hb.Model) and model.feature_names == list(frame)
        assert_array_equal(model.predict(frame), booster.predict(frame))
        assert "review" in repr(model.describe())


def test_load_reads_lightgbms_file_and_refuses_others():
    theirs = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(X, THIRD)
    theirs.booster_.save_model("model.txt")
    assert_array_equal(hb.load("model.txt").predict(X), theirs.predict(X))
    assert_allclose(hb.load("model.txt").predict_proba(X), theirs.predict_proba(X), rtol=1e-12)
    for path in (FLIGHTS, "absent.txt"):
        with pytest.raises(ModelFileError, match=Path(path).name):
            hb.load(path)


def test_a_boosters_model_ends_at_the_best_round_and_never_changes():
    booster = hb.train({}, hb.Dataset(X, THIRD), 5, keep_training_booster=True)
    model, before = booster.model, booster.predict(X)
    booster.update()
    booster.set_leaf_output(0, 0, 9.0)
    assert_array_equal(model.predict(X), before)
    booster.best_iteration = 2
    assert_array_equal(booster.model.predict(X), booster.predict(X, num_iteration=2))
    with pytest.raises(DataError, match="no probabilities"):
        model.predict_proba(X)
