import lightgbm
import numpy as np
import polars as pl
import pytest
import scipy.stats
from pytest import approx
from sklearn import metrics as sk

import hornbeam as hb
from hornbeam.errors import DataError, HornbeamWarning
from hornbeam.training.assessment.bootstrap import Bootstrap, interval
from hornbeam.training.assessment.thresholds import Thresholds
from tests.report.orders import FEATURES, QUERY_SIZE, TASKS, fields, orders, trained

TABLE = orders()
WEIGHTS = pytest.mark.parametrize("weight", [None, "weight"])


def weighted(weight):
    return {"sample_weight": None if weight is None else TABLE[weight]}


def constants(evaluation):
    return {name: evaluation.constant(name) for name in evaluation}


@WEIGHTS
@pytest.mark.parametrize("task", ["binary", "forest"])
def test_binary_metrics_are_scikit_learns(task, weight):
    model, y, by = trained(task), TABLE["late"] == "yes", weighted(weight)

    def expected(p):
        return {
            "auc": sk.roc_auc_score(y, p, **by),
            "average_precision": sk.average_precision_score(y, p, **by),
            "logloss": sk.log_loss(y, p, **by),
            "brier": sk.brier_score_loss(y, p, **by),
            "accuracy": sk.accuracy_score(y, p > 0.5, **by),
            "precision": sk.precision_score(y, p > 0.5, zero_division=0, **by),
            "recall": sk.recall_score(y, p > 0.5, **by),
            "f1": sk.f1_score(y, p > 0.5, **by),
            "mcc": sk.matthews_corrcoef(y, p > 0.5, **by),
        }

    found = model.evaluate(TABLE, "late", weight=weight)
    assert dict(found) == approx(expected(model.predict_proba(TABLE)[:, 1]))
    rate = np.average(y, weights=by["sample_weight"])
    assert constants(found) == approx(expected(np.full(len(y), rate)))
    assert found["binary_logloss"] == found["logloss"]


@WEIGHTS
def test_multiclass_metrics_are_scikit_learns(weight):
    model, y, by = trained("multiclass"), TABLE["grade"], weighted(weight)

    def expected(p):
        said = np.array(model.classes)[p.argmax(axis=1)]
        return {
            "accuracy": sk.accuracy_score(y, said, **by),
            "logloss": sk.log_loss(y, p, **by),
            "f1": sk.f1_score(y, said, average="macro", **by),
            "mcc": sk.matthews_corrcoef(y, said, **by),
        }

    found = model.evaluate(TABLE, "grade", weight=weight)
    assert dict(found) == approx(expected(model.predict_proba(TABLE)))
    shares = [np.average(y == each, weights=by["sample_weight"]) for each in model.classes]
    assert constants(found) == approx(expected(np.tile(shares, (len(y), 1))))


@WEIGHTS
def test_regression_metrics_are_scikit_learns(weight):
    model, y, by = trained("regression"), TABLE["amount"], weighted(weight)
    found, p = model.evaluate(TABLE, "amount", weight=weight), model.predict(TABLE)
    assert found["r2"] == approx(sk.r2_score(y, p, **by))
    assert found["rmse"] == approx(sk.root_mean_squared_error(y, p, **by))
    assert found["mae"] == approx(sk.mean_absolute_error(y, p, **by))
    errors = y.to_numpy() - y.to_numpy()[:, np.newaxis]
    best = np.average(np.abs(errors), axis=1, weights=by["sample_weight"]).min()
    assert found.constant("mae") == approx(best)


def test_several_targets_give_their_mean_and_each_its_own():
    model, y = trained("targets"), TABLE[["amount", "count"]].copy()
    y.loc[::3, "count"] = np.nan
    found, p, known = model.evaluate(TABLE[FEATURES].join(y)), model.predict(TABLE), y["count"] >= 0
    own = sk.r2_score(y["amount"], p[:, 0]), sk.r2_score(y["count"][known], p[known, 1])
    assert (found["r2[amount]"], found["r2[count]"], found["r2"]) == approx((*own, np.mean(own)))
    with pytest.raises(DataError, match="'count' as column 0"):
        model.evaluate(TABLE, ["count", "amount"])
    with pytest.raises(DataError, match="predicts 2 targets"):
        model.evaluate(TABLE, "amount")


def test_forecasts():
    y, p = TABLE["amount"], trained("quantiles").predict(TABLE)
    found = trained("quantiles").evaluate(TABLE, "amount")
    losses = [
        sk.mean_pinball_loss(y, q, alpha=a) for q, a in zip(p.T, (0.1, 0.5, 0.9), strict=True)
    ]
    assert found["quantile"] == approx(np.mean(losses))
    assert found["coverage"] == approx(y.between(p[:, 0], p[:, 2]).mean())
    single = trained("quantile")
    expected = sk.mean_pinball_loss(y, single.predict(TABLE), alpha=0.8)
    assert single.evaluate(TABLE, "amount")["quantile"] == approx(expected)
    normal = scipy.stats.norm(*trained("normal").predict(TABLE).T)
    found = trained("normal").evaluate(TABLE, "amount")
    assert found["nll"] == approx(-normal.logpdf(y).mean())
    assert found["coverage"] == approx(y.between(*normal.interval(0.9)).mean())


def test_ranking_needs_its_queries():
    model, gains = trained("ranking"), 2.0 ** TABLE["count"].to_numpy().reshape(-1, QUERY_SIZE) - 1
    found = model.evaluate(TABLE, "count", group="query")
    scores = model.predict(TABLE).reshape(gains.shape)
    assert found["ndcg@3"] == approx(sk.ndcg_score(gains, scores, k=3))
    assert found.constant("ndcg@10") == approx(sk.ndcg_score(gains, 0 * scores, k=10))
    assert found == model.evaluate(TABLE, "count", group=[QUERY_SIZE] * len(gains))
    with pytest.raises(DataError, match="group="):
        model.evaluate(TABLE, "count")
    with pytest.raises(DataError, match="Sort the rows by 'city'"):
        model.evaluate(TABLE, "count", group="city")


@pytest.mark.parametrize(("task", "sign"), [("cox", 1), ("aft", -1)])
def test_concordance_counts_the_pairs(task, sign):
    risk, time, event = sign * trained(task).predict(TABLE), *TABLE[["time", "event"]].to_numpy().T
    before = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = before & (event[:, None] == 1)
    right = (np.sign(risk[:, None] - risk) + 1) / 2
    assert trained(task).evaluate(TABLE)["concordance"] == approx(right[pairs].mean())


@pytest.mark.parametrize("task", TASKS)
def test_every_task_beats_a_constant_within_an_interval(task, tmp_path):
    found = trained(task).evaluate(TABLE, **fields(task))
    for name, value in found.items():
        low, high = found.interval(name)
        assert low <= value <= high
    main = next(iter(found))
    low, high = found.interval(main)
    assert high < found.constant(main) if main == "quantile" else low > found.constant(main)
    assert main in repr(found) and main in found._repr_html_()
    assert found.to_pandas().loc[main, "value"] == found[main]
    TABLE.to_parquet(tmp_path / "rows.parquet")
    assert trained(task).evaluate(tmp_path / "rows.parquet", **fields(task)) == found


def test_intervals_are_those_of_resampling_the_rows():
    random = np.random.default_rng(0)
    y = random.random(1500) < 0.2
    scores = (y + random.normal(size=len(y))).round(1)
    cuts, boot = Thresholds(scores, 1.0 * y, np.ones(len(y))), Bootstrap(np.ones(len(y)))
    resamples = random.integers(0, len(y), (200, len(y)))
    for sample, metric in [
        (cuts.auc(boot), sk.roc_auc_score),
        (cuts.average_precision(boot), sk.average_precision_score),
        (boot.mean(scores), lambda _, values: values.mean()),
    ]:
        spread = np.std([metric(y[rows], scores[rows]) for rows in resamples])
        low, high = interval(sample)
        assert high - low == approx(3.92 * spread, rel=0.2)


def test_the_label_is_found_or_asked_for(tmp_path):
    model, rows = trained("binary"), TABLE[[*FEATURES, "late"]]
    expected = model.evaluate(TABLE, "late")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows[FEATURES].to_csv(tmp_path / "bare.csv", index=False)
    for data, label in [
        (rows, None),
        (pl.from_pandas(rows), None),
        (rows.to_dict("records"), None),
        (tmp_path / "rows.csv", None),
        (tmp_path / "bare.csv", rows["late"]),
        (rows[FEATURES], rows["late"].tolist()),
        (rows[FEATURES], rows["late"] == "yes"),
    ]:
        assert dict(model.evaluate(data, label)) == approx(dict(expected))
    for data, label, message in [
        (TABLE, None, "which of 'amount', 'late'"),
        (rows[FEATURES], None, "no label column"),
        (rows, "lat", "Did you mean 'late'"),
        (rows, "city", "predicts from"),
        (TABLE, "grade", "not one of the model's classes"),
        (rows, rows["late"][:5], "5"),
        (rows[:0], None, "no rows"),
        (rows.assign(late=rows["late"].mask(rows.index == 7)), None, "row 7"),
        (None, None, "Give labelled rows"),
    ]:
        with pytest.raises(DataError, match=message):
            model.evaluate(data, label)
    with pytest.raises(DataError, match="holds text"):
        trained("regression").evaluate(rows)
    with pytest.raises(KeyError, match="There are 'auc'"):
        expected["rmse"]


def test_classes_are_matched_by_value():
    y = TABLE["count"].clip(upper=2) * 10 + 5
    model = hb.LGBMClassifier(n_estimators=5).fit(TABLE[FEATURES], y).booster_.model
    rows = TABLE[y > 5]
    found = model.evaluate(rows[FEATURES], y[y > 5])
    assert found["accuracy"] == approx((model.predict(rows) == y[y > 5]).mean())


def test_rows_of_one_class_have_no_auc():
    found = trained("binary").evaluate(TABLE[TABLE["late"] == "no"], "late")
    assert np.isnan(found["auc"]) and found["accuracy"] > 0.5


def test_lightgbms_models(tmp_path):
    x = TABLE[["size", "gappy", "city"]].astype({"city": "category"})
    theirs = lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(x, TABLE["late"])
    theirs.booster_.save_model(tmp_path / "frame.txt")
    with pytest.warns(HornbeamWarning, match="taken to be 'no', 'yes'"):
        found = hb.load(tmp_path / "frame.txt").evaluate(x.assign(late=TABLE["late"]))
    assert found["logloss"] == approx(sk.log_loss(TABLE["late"], theirs.predict_proba(x)))

    # One that was trained on an array takes columns by position, and a file's first as the label.
    rows = TABLE[["amount", "size", "count"]]
    matrix = rows.to_numpy()
    theirs = lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1)
    theirs.fit(matrix[:, 1:], matrix[:, 0]).booster_.save_model(tmp_path / "array.txt")
    rows.to_csv(tmp_path / "rows.csv", index=False, header=False)
    model, r2 = hb.load(tmp_path / "array.txt"), theirs.score(matrix[:, 1:], matrix[:, 0])
    for arguments in [(tmp_path / "rows.csv",), (rows, "amount"), (matrix[:, 1:], matrix[:, 0])]:
        assert model.evaluate(*arguments)["r2"] == approx(r2)


def test_a_custom_objectives_scores_are_not_taken_for_probabilities():
    def logistic(scores, data):
        p = 1 / (1 + np.exp(-scores))
        return p - data.get_label(), p * (1 - p)

    model = hb.train({"objective": logistic}, hb.Dataset(TABLE[FEATURES], TABLE["flag"]), 5).model
    found = model.evaluate(TABLE, "flag")
    assert found["auc"] == approx(sk.roc_auc_score(TABLE["flag"], model.predict(TABLE)))
    assert "logloss" not in found
