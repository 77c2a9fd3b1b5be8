import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import hornbeam as hb
from hornbeam.errors import HornbeamWarning, ParameterError
from tests.engines import reviews
from tests.report.orders import FEATURES, TASKS, orders, trained

TABLE = orders(60)


def sums(explanation):
    by_output = explanation.to_pandas().groupby(["row", "output"], sort=False)
    return by_output["contribution"].sum().to_numpy().reshape(len(explanation), -1)


def values(reasons):
    return {each.column: each.value for each in reasons}


@pytest.mark.parametrize("top", [2, None])
@pytest.mark.parametrize("task", TASKS)
def test_reasons_add_up_to_the_prediction_before_its_link(task, top, monkeypatch):
    monkeypatch.setattr("hornbeam.report.contributions._CELLS_AT_ONCE", 200)
    model = trained(task)
    found, raw = model.explain(TABLE, top=top), model.predict(TABLE, raw_score=True).reshape(60, -1)
    shown = found.to_pandas().groupby(["row", "output"], sort=False)["prediction"].first()
    if task == "multiclass":
        expected, predicted = raw.max(axis=1, keepdims=True), model.predict_proba(TABLE).max(axis=1)
        assert [reasons[0].output for reasons in found] == model.predict(TABLE).tolist()
    elif model.classes:
        predicted = model.predict_proba(TABLE)[:, 1]
        expected = np.log(predicted / (1 - predicted))[:, np.newaxis]
    else:
        expected = np.sort(raw) if task == "quantiles" else raw
        predicted = (model.predict_proba if task == "multilabel" else model.predict)(TABLE)
    assert_allclose(sums(found), expected, atol=1e-9)
    assert_allclose(shown, predicted.ravel(), atol=1e-9)
    assert "(base)" in repr(found) and "(base)" in found._repr_html_()


def test_reasons_are_the_largest_shap_values():
    model = trained("binary")
    shap = hb.Booster(model_str=model._text()).predict(TABLE, pred_contrib=True)
    for reasons, row in zip(model.explain(TABLE, top=2), shap, strict=True):
        first = np.argsort(-np.abs(row[:-1]))[:2]
        columns = [*(FEATURES[at] for at in first), "(other columns)", "(base)"]
        assert [each.column for each in reasons] == columns
        assert [each.contribution for each in reasons[:2]] == row[first].tolist()


def test_a_linear_leafs_part_goes_to_the_column_that_moves_it():
    x = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["steep", "flat"])
    params = {"linear_tree": True, "num_leaves": 4, "learning_rate": 0.5}
    model = hb.train(params, hb.Dataset(x, 10 * x["steep"] + 0.3 * x["flat"]), 20).model
    reasons = model.explain(x).to_pandas().query("column == 'steep'")
    assert_allclose(reasons["contribution"], 10 * (x["steep"] - x["steep"].mean()), atol=0.2)


def test_values_are_the_users_own(tmp_path):
    record = {"size": 0.1, "gappy": None, "city": "Paris", "day": "2024-02-29"}
    pd.DataFrame([record]).to_csv(tmp_path / "new.csv", index=False)
    for data in (record, pd.DataFrame([record]), tmp_path / "new.csv"):
        expected = {**record, "size": "0.1", "gappy": "(missing)", "(base)": ""}
        assert values(trained("binary").explain(data)[0]) == expected


def test_derived_features_count_for_their_columns():
    table = reviews()
    table["sent"] = pd.date_range("2024-07-01 09:30", periods=300, freq="h", tz="Asia/Tokyo")
    data = hb.Dataset(table[["review", "sent"]], table["good"], text_feature=["review"])
    model = hb.train({"objective": "binary", "calendar_features": True}, data, 5).model
    found = model.explain(table[:3])
    assert found[0][0].column == "review"
    assert values(found[0])["review"] == table["review"][0]
    assert values(found[0])["sent"] == "2024-07-01 09:30:00"
    assert_allclose(sums(found)[:, 0], model.predict(table[:3], raw_score=True))


def test_lightgbms_model_and_sparse_rows(tmp_path):
    x = TABLE[["size", "city"]].astype({"city": "category"})
    theirs = lightgbm.LGBMRegressor(n_estimators=5, min_child_samples=3, n_jobs=1, verbose=-1)
    theirs.fit(x, TABLE["amount"]).booster_.save_model(tmp_path / "model.txt")
    found = hb.load(tmp_path / "model.txt").explain(x)
    assert_allclose(sums(found)[:, 0], theirs.predict(x))
    assert [values(reasons)["city"] for reasons in found] == x["city"].tolist()

    matrix = scipy.sparse.random(300, 40, 0.3, "csr", random_state=0)
    model = hb.train({}, hb.Dataset(matrix, matrix[:, :3].sum(axis=1).A1), 5).model
    assert_allclose(sums(model.explain(matrix))[:, 0], model.predict(matrix))


def test_no_rows_and_bad_counts():
    model = trained("binary")
    assert list(model.explain(TABLE[:0])) == [] and "0 rows" in repr(model.explain(TABLE[:0]))
    with pytest.raises(ParameterError, match="top must be"):
        model.explain(TABLE, top=0)
    with pytest.raises(IndexError):
        model.explain(TABLE)[60]


def test_a_notebook_gets_values_as_text():
    with pytest.warns(HornbeamWarning, match="not seen"):
        found = trained("binary").explain(TABLE.assign(city="<img src=x>\x1b[2J"))
    assert "<img" not in found._repr_html_() and "&lt;img" in found._repr_html_()
    assert "\x1b" not in repr(found)
