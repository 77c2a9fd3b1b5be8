import datetime
import decimal
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam import launch
from hornbeam.errors import CommError, DataError, DataTypeError, HornbeamWarning, ParameterError
from tests.engines import FEATURES, PARAMS, reviews, shop_table
from tests.tables import trees_text

pytestmark = pytest.mark.engine
pytest.importorskip("pyspark", reason="pyspark is not installed")

from pyspark.ml.linalg import SparseVector, Vectors  # noqa: E402

from hornbeam.spark import (  # noqa: E402
    HornbeamClassifier,
    HornbeamRanker,
    HornbeamRegressor,
    HornbeamRegressorModel,
)

TABLE = shop_table()
SHOP = {"features_col": FEATURES, "num_workers": 2, **PARAMS}


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(TABLE)


def assert_same_trees(model, expected):
    assert trees_text(model.get_booster()) == trees_text(getattr(expected, "booster_", expected))
    assert model.get_booster().num_trees() > 1


def matrix_of(vectors):
    return np.stack([vector.toArray() for vector in vectors])


@pytest.mark.parametrize("workers", [1, 3])
def test_trees_are_those_of_to_pandas(frame, workers):
    frame = frame.where("count > 0").orderBy("late", "size")  # most ranks have one class
    model = HornbeamClassifier(label_col="late", weight_col="weight", **SHOP)
    table = frame.toPandas()
    expected = hb.LGBMClassifier(**PARAMS).fit(table[FEATURES], table["late"], table["weight"])
    assert_same_trees(model.setNumWorkers(workers).fit(frame), expected)


def test_columns_of_every_type_and_name(spark):
    random, start = np.random.default_rng(0), datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)
    rows = [
        (
            None if a % 5 == 0 else a, None if b % 7 == 0 else b % 2 == 0, decimal.Decimal(c) / 100,
            start.date() + datetime.timedelta(d), start + datetime.timedelta(hours=9 * e),
            None if f < 9 else "xyz"[f % 3], None, float(a + 40 * (b % 2) + c + d + e + f % 3 * 30),
        )
        for a, b, c, d, e, f in random.integers(0, 99, (400, 6)).tolist()
    ]  # fmt: skip
    types = "a int, b boolean, c decimal(9,2), d date, e timestamp, f string, g double, y double"
    names = ["a.b", "label", "x`y", "two words", "f0", "c0", "weight"]
    frame = spark.createDataFrame(rows, types).toDF(*names, "y")
    model = HornbeamRegressor(label_col="y", **SHOP | {"features_col": names}).fit(frame)
    table = frame.toPandas()
    expected = hb.LGBMRegressor(**PARAMS).fit(table[names], table["y"])
    assert_same_trees(model, expected)
    assert expected.feature_importances_[:6].all()
    scored = model.transform(frame)
    assert scored.schema[:-1] == frame.schema
    pd.testing.assert_frame_equal(
        scored.toPandas(), table.assign(prediction=expected.predict(table[names]))
    )


def test_text_labels_probabilities_leaves_and_shap(frame):
    frame = frame.selectExpr("*", "array('low', 'mid', 'top')[grade] AS word", "map(1, city) AS m")
    outputs = {"pred_contrib_col": "shap", "pred_leaf_col": "leaves"}
    model = HornbeamClassifier(label_col="word", **outputs, **SHOP).fit(frame)
    scored, x = model.transform(frame).toPandas(), TABLE[FEATURES]
    expected = hb.LGBMClassifier(**PARAMS).fit(x, scored["word"])
    assert_same_trees(model, expected)
    assert model.classes == ["low", "mid", "top"]
    assert_array_equal(scored["prediction"], expected.predict(x))
    assert_array_equal(matrix_of(scored["probability"]), expected.predict_proba(x))
    assert_array_equal(matrix_of(scored["rawPrediction"]), expected.predict(x, raw_score=True))
    assert_array_equal(matrix_of(scored["shap"]), expected.predict(x, pred_contrib=True))
    assert_array_equal(np.stack(scored["leaves"]), expected.predict(x, pred_leaf=True))
    assert model.transform(frame.limit(0)).count() == 0
    with pytest.raises(ParameterError, match="column 'rawPrediction' already"):
        model.transform(model.transform(frame))
    with pytest.raises(ParameterError, match="features_col names 'city'"):
        model.transform(frame.drop("city"))


@pytest.mark.parametrize("form", ["dense", "mixed", "array"])
def test_vector_columns(spark, form):
    x = TABLE[FEATURES[:3]].to_numpy(float)
    x[x < 0] = 0

    def cell(at, row):
        if form == "mixed" and (at % 3 or at > 500):
            return Vectors.sparse(3, np.flatnonzero(row), row[row != 0])
        return row.tolist() if form == "array" else Vectors.dense(row)

    rows = [(cell(at, row), int(TABLE["late"][at])) for at, row in enumerate(x)]
    frame = spark.createDataFrame(rows, ["features", "label"])
    model = HornbeamClassifier(num_workers=2, pred_contrib_col="shap", **PARAMS).fit(frame)
    expected = hb.LGBMClassifier(**PARAMS).fit(x, TABLE["late"])
    assert_same_trees(model, expected)
    features, _, raw, probability, prediction, shap = zip(
        *model.transform(frame).collect(), strict=True
    )
    assert [*map(repr, features)] == [repr(row[0]) for row in rows]
    assert_array_equal(matrix_of(raw)[:, 1], expected.predict(x, raw_score=True))
    assert_array_equal(matrix_of(probability), expected.predict_proba(x))
    assert_array_equal(prediction, expected.predict(x))
    assert_array_equal(matrix_of(shap), expected.predict(x, pred_contrib=True))
    assert isinstance(shap[0], SparseVector) == (form == "mixed")


def test_validation_rows_stop_training(spark):
    """They come first, so one rank has nothing else and one has none of them."""
    params = PARAMS | {"n_estimators": 60, "learning_rate": 0.7, "early_stopping_round": 3}
    table = TABLE.assign(held=TABLE.index < 550, start=TABLE["size"] / 2)
    model = HornbeamRegressor(
        label_col="amount", validation_indicator_col="held", init_score_col="start",
        **SHOP | params | {"num_workers": 3},
    ).fit(spark.createDataFrame(table))  # fmt: skip
    train, held = (
        hb.Dataset(rows[FEATURES], rows["amount"], init_score=rows["start"])
        for rows in (table[550:], table[:550])
    )
    history = {}
    expected = hb.train(
        params, train, valid_sets=held, valid_names="validation",
        callbacks=[hb.record_evaluation(history)],
    )  # fmt: skip
    assert_same_trees(model, expected)
    assert 0 < model.get_booster().best_iteration == expected.best_iteration < 50
    assert model.evals_result == history


def test_row_ids_make_the_order_irrelevant(spark):
    frame = spark.createDataFrame(TABLE.assign(id=TABLE.index)).repartition(4, "count")
    model = HornbeamRegressor(label_col="amount", row_id_col="id", **SHOP).fit(frame)
    assert_same_trees(model, hb.LGBMRegressor(**PARAMS).fit(TABLE[FEATURES], TABLE["amount"]))


def test_scattered_queries_are_kept_whole(spark):
    table = TABLE.assign(query=[f"q{n}" for n in np.random.default_rng(0).integers(0, 40, 1200)])
    model = HornbeamRanker(label_col="grade", group_col="query", **SHOP | {"num_workers": 3})
    model = model.fit(spark.createDataFrame(table))
    codes = pd.factorize(table["query"])[0]
    table = table.iloc[np.argsort(codes, kind="stable")]
    expected = hb.LGBMRanker(**PARAMS).fit(
        table[FEATURES], table["grade"], group=np.bincount(codes)
    )
    assert_same_trees(model, expected)


def test_feature_parallel_ranks_get_every_row(frame):
    model = HornbeamRegressor(label_col="amount", tree_learner="feature", **SHOP).fit(frame)
    assert_same_trees(model, hb.LGBMRegressor(**PARAMS).fit(TABLE[FEATURES], TABLE["amount"]))


def test_text_columns(spark):
    table, columns = reviews(), ["review", "stars"]
    frame = spark.createDataFrame(table)
    params = SHOP | {"features_col": columns, "label_col": "good", "text_feature": ["review"]}
    model = HornbeamClassifier(**params).fit(frame)
    expected = hb.LGBMClassifier(**PARAMS)
    assert_same_trees(model, expected.fit(table[columns], table["good"], text_feature=["review"]))
    assert model.transform(frame).where("prediction = good").count() == len(table)


def test_fewer_rows_than_workers(frame):
    estimator = HornbeamRegressor(label_col="amount", **SHOP | {"num_workers": 3})
    booster = estimator.fit(frame.limit(1)).get_booster()
    assert booster.predict(TABLE[:1])[0] == pytest.approx(TABLE["amount"][0])
    for empty in [frame.limit(0), frame.where("size > 99")]:
        with pytest.raises(DataError, match="no rows"):
            estimator.fit(empty)


def test_an_address_that_a_task_cannot_use_is_named(frame):
    estimator = HornbeamRegressor(label_col="amount", **SHOP)
    for param in (estimator.listen_address, estimator.advertise_address):
        with pytest.raises(CommError, match=r"^rank 0: the address \$NO_SUCH_IP names a variable"):
            estimator.fit(frame, {param: "$NO_SUCH_IP"})


def test_scoring_over_the_connect_of_spark_3_is_refused(spark):
    frame = type("DataFrame", (), {"__module__": "pyspark.sql.connect.dataframe"})()
    booster = hb.train(PARAMS, hb.Dataset(TABLE[FEATURES], TABLE["amount"]), 1)
    with pytest.raises(ParameterError, match="Spark Connect needs PySpark 4"):
        HornbeamRegressorModel(booster).transform(frame)


def test_labels_that_evaluators_would_misread_get_a_warning(frame):
    frame = frame.selectExpr("*", "2 * late - 1 AS label")
    with pytest.warns(HornbeamWarning, match="labels are not 0 to 1"):
        model = HornbeamClassifier(**SHOP).fit(frame)
    assert {row.prediction for row in model.transform(frame).collect()} == {-1, 1}


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"num_workers": 4}, ParameterError, "4 workers must all run at once.* slots for 3"),
        ({"label_col": "lat"}, ParameterError, "label_col names 'lat'.* Did you mean 'late'"),
        ({"label_col": "count"}, ParameterError, "'count' is also in features_col"),
        ({"label_col": "COUNT"}, ParameterError, "'COUNT' is also in features_col"),
        ({"features_col": ["size", "Size"]}, ParameterError, "lists 'size' twice"),
        ({"label_col": "amount"}, DataError, "classes are whole numbers.* HornbeamRegressor"),
        ({"features_col": ["size", "span"]}, DataTypeError, "'span' is of type interval year"),
        ({"weight_col": "city"}, DataTypeError, "weight_col must hold numbers, but column 'city'"),
        ({"weight_col": "gappy"}, DataError, "Column 'gappy' has nulls"),
        ({"features_col": ["size", "pair"]}, DataTypeError, "'pair' is of type array"),
        ({"features_col": "ragged"}, DataError, "'ragged' has vectors of lengths 0 and 8"),
        ({"validation_indicator_col": "never"}, DataError, "'never' is false in every row"),
        ({"label_col": "grade", "objective": "binary"}, ParameterError, "for the 3 classes"),
    ],
)
def test_mistakes_are_named(frame, params, error, message):
    extra = "array(size, size) AS pair", "array_repeat(1, int(count)) AS ragged", "false AS never"
    with pytest.raises(error, match=message):
        HornbeamClassifier(**SHOP | {"label_col": "late"} | params).fit(
            frame.selectExpr("*", *extra, "INTERVAL 1 YEAR AS span")
        )


def test_a_fit_survives_a_killed_task(spark, frame, tmp_path):
    params = PARAMS | {"n_estimators": 300}
    saving = {"checkpoint_dir": tmp_path, "checkpoint_period": 5, "label_col": "amount"}
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(HornbeamRegressor(**SHOP | params | saving).fit, frame)
        while not (fit.done() or any(tmp_path.iterdir())):
            time.sleep(0.01)
        jvm = psutil.Process(spark.sparkContext._gateway.proc.pid)
        pythons = [p for daemon in jvm.children() for p in daemon.children()]
        # Only a rank has sockets besides the one to Spark.
        os.kill(max(pythons, key=lambda p: len(p.net_connections())).pid, signal.SIGKILL)
        assert not fit.done()
        model = fit.result()
    assert_same_trees(model, hb.LGBMRegressor(**params).fit(TABLE[FEATURES], TABLE["amount"]))


def flare_like():
    """Ten columns of a few categories, mostly zero: the histograms are smaller than two splits."""
    random = np.random.default_rng(0)
    levels = [6, 6, 4, 2, 3, 3, 2, 2, 2, 1]
    x = np.column_stack([random.integers(0, n, 1066) * (random.random(1066) < 0.5) for n in levels])
    return x, x[:, 0] % 2 + x[:, 2] + random.random(1066) * 2 > 2, {}


def one_feature_of_two_bins():
    x = np.random.default_rng(0).integers(0, 2, (1000, 1))
    return x, (x[:, 0] == 1) ^ (np.arange(1000) % 9 == 0), {"max_cat_threshold": 1000}


def test_solar_flare_shapes_in_checked_mode(spark, monkeypatch):
    # Spark starts other Python processes for another environment.
    monkeypatch.setitem(spark.sparkContext.environment, "HORNBEAM_CHECKED", "1")

    def is_checked(c, shard):
        from hornbeam.runtime.kernel import CHECKED

        return CHECKED

    assert launch.run_spark(is_checked, spark.range(100), 2) == [True, True]
    for x, y, params in [flare_like(), one_feature_of_two_bins()]:
        width = x.shape[1]
        params |= {"n_estimators": 10, "max_cat_to_onehot": 1, "categorical_feature": range(width)}
        rows = [
            (Vectors.sparse(width, np.flatnonzero(row), row[row != 0]), bool(label))
            for row, label in zip(x, y, strict=True)
        ]
        frame = spark.createDataFrame(rows, ["features", "label"]).repartition(2)
        model, table = HornbeamClassifier(num_workers=2, **params).fit(frame), frame.toPandas()
        data = hb.Dataset(scipy.sparse.csr_matrix(matrix_of(table["features"])), table["label"])
        params |= {"objective": "binary", "categorical_feature": [*range(width)]}
        assert_same_trees(model, hb.train(params, data))
        assert "cat_threshold" in trees_text(model.get_booster())


def test_the_estimator_chooses_where_tasks_listen(spark):
    frame = spark.range(50).selectExpr("id AS x", "id AS label")
    estimator = HornbeamRegressor(features_col=["x"], listenAddress="127.9.0.0/16", num_workers=2)
    with pytest.raises(CommError, match=r"has no address in 127\.9\.0\.0/16"):
        estimator.fit(frame)
