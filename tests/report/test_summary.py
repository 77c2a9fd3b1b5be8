import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import confusion_matrix, roc_auc_score

import hornbeam as hb
from hornbeam.errors import ModelFileError
from hornbeam.model.summary import Summary
from hornbeam.report.rows import Fields, raw_scores, read_labelled
from hornbeam.training.summary import summarise
from tests.report.orders import FEATURES, fields, orders, trained

TABLE = orders()
# Written by `json.dumps(summary_of("binary").to_json())`. Every release must read it.
VERSION_1 = Path(__file__).with_name("summary-1.json")


def summary_of(task, model=None, table=TABLE, label=None):
    model = model or trained(task)
    labelled = read_labelled(model, table, Fields(**fields(task)) if task else Fields(label))
    inputs = labelled.rows.inputs
    return summarise(model, inputs, labelled.targets, raw_scores(model, inputs), "rows", ["Why."])


def test_version_1_is_read_whole():
    document = json.loads(VERSION_1.read_text())
    summary = Summary.from_json(document, len(FEATURES))
    assert summary.to_json() == document and summary.metrics[0].name == "auc"
    assert Summary.from_json(document | {"version": 2}, len(FEATURES)) is None


def test_a_summary_is_the_same_bits_everywhere():
    assert summary_of("binary").to_json() == json.loads(VERSION_1.read_text())


@pytest.mark.parametrize(
    "damage",
    [
        {"metrics": [{"name": "auc"}]},
        {"num_rows": "many"},
        {"curves": [{"kind": "roc", "series": [{"name": "", "x": [0.0], "y": []}]}]},
        {"profiles": [{"position": 9, "distinct": 1, "typical": "", "marks": [], "shares": []}]},
    ],
)
def test_damage_is_refused(damage):
    with pytest.raises(ModelFileError, match="summary is damaged"):
        Summary.from_json(json.loads(VERSION_1.read_text()) | damage, len(FEATURES))


def test_it_stays_with_the_trees_that_it_describes(tmp_path):
    model = trained("binary")
    model.summary = summary = summary_of("binary")
    model.save(tmp_path / "model.txt")
    booster = hb.Booster(model_file=tmp_path / "model.txt")
    assert booster.model.summary == summary
    assert hb.Booster(model_str=booster.model_to_string()).model.summary == summary
    assert pickle.loads(pickle.dumps(model)).summary == summary
    x, y = TABLE[FEATURES], TABLE["late"]
    for changed in [
        hb.Booster(model_str=booster.model_to_string(num_iteration=3)),
        hb.train({"objective": "binary"}, hb.Dataset(x, y), 1, init_model=booster),
        booster.refit(x, y),
        booster.set_leaf_output(0, 0, 1.0),
    ]:
        assert changed.model.summary is None and '"summary"' not in changed.model_to_string()


def test_curves_and_shapes_are_those_of_the_rows():
    summary, y = summary_of("binary"), TABLE["late"] == "yes"
    p = trained("binary").predict_proba(TABLE)[:, 1]
    (roc,) = next(curve.series for curve in summary.curves if curve.kind == "roc")
    assert np.trapezoid(roc.y, roc.x) == approx(roc_auc_score(y, p), abs=0.003)
    assert np.array_equal(summary.confusions[0].counts, confusion_matrix(y, p > 0.5))
    shape = next(each for each in summary.shapes if FEATURES[each.position] == "city")
    means = TABLE.assign(p=p, y=y).groupby("city")[["p", "y"]].mean().loc[list(shape.bins)]
    assert shape.trends[0].predicted == approx(means["p"].tolist(), rel=1e-4)
    assert shape.trends[0].observed == approx(means["y"].tolist(), rel=1e-4)
    gappy = next(each for each in summary.profiles if FEATURES[each.position] == "gappy")
    assert gappy.shares[-1] == approx(TABLE["gappy"].isna().mean(), abs=1e-3)


def test_survival_curves_are_kaplan_and_meiers():
    risk, series = trained("cox").predict(TABLE), summary_of("cox").curves[0].series[0]
    rows = TABLE[risk <= np.quantile(risk, 1 / 3, method="inverted_cdf")]
    data = stats.CensoredData.right_censored(rows["time"], rows["event"] == 0)
    assert series.y == approx(stats.ecdf(data).sf.evaluate(series.x), abs=0.01)


def test_a_large_tables_columns_are_described_from_a_sample(monkeypatch):
    whole = summary_of("ranking")
    monkeypatch.setattr("hornbeam.training.assessment.columns.MOST_ROWS", 200)
    sampled = summary_of("ranking")
    assert sampled.metrics == whole.metrics
    assert 100 < max(each.distinct for each in sampled.profiles) < 250


def test_its_size_is_bounded():
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 200))
    y = np.argsort(np.argsort(x[:, :20].sum(axis=1))) // 50
    model = hb.train({"objective": "multiclass", "num_class": 40}, hb.Dataset(x, y), 1).model
    assert len(json.dumps(summary_of(None, model, x, y).to_json())) < 50_000
