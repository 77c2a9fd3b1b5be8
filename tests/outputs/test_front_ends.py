"""Many outputs through the estimators and the command line give the model of `train`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

import hornbeam as hb
from hornbeam.errors import DataError, ParameterError
from tests.cli.conftest import hornbeam  # noqa: F401
from tests.outputs import references
from tests.outputs.jobs import SIGNAL, SMALL, WEIGHT, X, job
from tests.tables import trees_text

FEATURES = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
SETTINGS = "num_leaves=8 min_data_in_leaf=5 num_threads=1 num_iterations=4"


def framed(label):
    return pd.DataFrame(label).add_prefix("y")


@pytest.mark.parametrize("name", ["targets", "quantiles", "normal", "cox", "aft_bounds"])
def test_the_regressor(name):
    params, label = job(name, n_estimators=15)
    y = framed(label) if label.ndim == 2 else label
    fitted = hb.HornbeamRegressor(**params).fit(FEATURES, y, WEIGHT, eval_set=[(FEATURES, y)])
    expected = hb.train(params, hb.Dataset(FEATURES, y, weight=WEIGHT))
    assert np.array_equal(fitted.predict(FEATURES), expected.predict(FEATURES))
    assert fitted.booster_.model.output_names == expected.model.output_names
    early = hb.HornbeamRegressor(**params, validation_fraction=0.2)
    assert (cross_val_score(early, FEATURES, y, cv=2) > 0).all()


def test_scores_are_r2_over_the_known_labels_and_concordance():
    params, label = job("targets", n_estimators=3)
    fitted = hb.HornbeamRegressor(**params).fit(X, label)
    pairs = zip(label.T, fitted.predict(X).T, strict=True)
    each = [r2_score(own[~np.isnan(own)], found[~np.isnan(own)]) for own, found in pairs]
    assert fitted.score(X, label) == pytest.approx(np.mean(each))
    params, label = job("aft_bounds", n_estimators=3)
    fitted = hb.HornbeamRegressor(**params).fit(X, label)
    expected = references.concordance(-fitted.predict(X), *label.T, WEIGHT)
    assert fitted.score(X, label, WEIGHT) == pytest.approx(expected)
    assert np.array_equal(fitted.predict_survival(X, [2]), fitted.booster_.predict_survival(X, 2))


def test_the_classifier_takes_several_binary_targets():
    params, label = job("labels", n_estimators=5)
    y = np.nan_to_num(label[:, :2]).astype(int)
    fitted = pickle.loads(pickle.dumps(hb.HornbeamClassifier(**SMALL, n_estimators=5).fit(X, y)))
    expected = hb.train(params, hb.Dataset(X, y))
    assert np.array_equal(fitted.predict_proba(X), expected.predict(X))
    assert np.array_equal(fitted.decision_function(X), expected.predict(X, raw_score=True))
    assert np.array_equal(fitted.predict(X), expected.predict(X) > 0.5)
    assert fitted.fit(X, y[:, 0]).predict(X).shape == (len(X),)
    with pytest.raises(ParameterError, match="class_weight needs a y of one column"):
        hb.HornbeamClassifier(class_weight="balanced").fit(X, y)


def test_cv_names_a_faulty_row_of_the_whole_label():
    params, label = job("cox")
    label[800, 0] = -1
    with pytest.raises(DataError, match="time of row 800"):
        hb.cv(params, hb.Dataset(X, label))


@pytest.mark.parametrize(
    ("name", "settings", "times", "columns"),
    [
        ("targets", "", "", "prediction_y0 prediction_y1 prediction_y2"),
        (
            "labels",
            "",
            "",
            "prediction_y0 prediction_y1 prediction_y2 "
            "probability_y0 probability_y1 probability_y2",
        ),
        (
            "quantiles",
            "objective=quantile alpha=0.1,0.5,0.55,0.9",
            "",
            "prediction_0.1 prediction_0.5 prediction_0.55 prediction_0.9",
        ),
        ("normal", "objective=normal", "", "prediction_mean prediction_std"),
        ("cox", "objective=cox", "--times 2,3.5", "prediction survival_2 survival_3.5"),
        (
            "aft_bounds",
            "objective=aft aft_distribution=extreme",
            "--times 2,3.5",
            "prediction survival_2 survival_3.5",
        ),
    ],
)
def test_the_command_line(hornbeam, name, settings, times, columns):  # noqa: F811
    params, label = job(name)
    y = framed(label)
    pd.concat([y.iloc[:, :1], FEATURES, y.iloc[:, 1:]], axis=1).to_csv("rows.csv", index=False)
    labels = " ".join(f"--label {column}" for column in y)
    assert "held-out rows" in hornbeam(f"train rows.csv {labels} {settings} {SETTINGS}").out
    hornbeam(
        f"train rows.csv {labels} {SETTINGS} input_model=model.txt",
        "--model",
        "more.txt",
        "--valid",
        "rows.csv",
    )
    expected = hb.train(params, hb.Dataset(FEATURES, y), 8)
    assert trees_text(hb.Booster(model_file="more.txt")) == trees_text(expected)
    found = pd.DataFrame(hornbeam(f"predict rows.csv --model more.txt {times}").rows).astype(float)
    last = expected.predict_survival(FEATURES, [2, 3.5]) if times else expected.predict(FEATURES)
    assert list(found) == columns.split() and np.allclose(found.iloc[:, -last.shape[1] :], last)


def test_several_labels_in_a_file_without_a_header(hornbeam):  # noqa: F811
    label = np.column_stack([SIGNAL, X[:, 0] > 0])
    np.savetxt("rows.tsv", np.column_stack([X[:, 0], label, X[:, 2]]), delimiter="\t")
    hornbeam(f"train rows.tsv --label 1 --label 2 {SETTINGS}")
    found = pd.DataFrame(hornbeam("predict rows.tsv").rows).astype(float)
    assert np.allclose(
        found, hb.train(SMALL, hb.Dataset(X[:, [0, 2]], label), 4).predict(X[:, [0, 2]])
    )


def test_a_line_without_any_label_is_named(hornbeam):  # noqa: F811
    FEATURES.assign(y=SIGNAL, z=SIGNAL).reindex(range(-1, 100)).to_csv(
        "rows.csv", index=False, na_rep="NA"
    )
    assert "has a value on line 2" in hornbeam(f"train rows.csv --label y --label z {SETTINGS}").err


def test_the_command_line_names_faults_in_several_labels(hornbeam):  # noqa: F811
    table = FEATURES.assign(time=1.0, event=1, word="no")
    table.loc[700, "event"] = 3
    table.to_csv("rows.csv", index=False)
    for labels, message in [
        ("--label time --label event objective=cox", "event of row 700 is 3"),
        ("--label time --label word", "'word' holds text on line 2"),
        ("--label time --label time", "the same column twice"),
    ]:
        assert message in hornbeam(f"train rows.csv {labels}", status=1).err
