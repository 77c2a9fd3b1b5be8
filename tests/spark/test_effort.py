"""With `effort`, the model file is that of `hornbeam.fit`."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import ParameterError
from tests.fit.tables import orders

pytestmark = pytest.mark.engine
pytest.importorskip("pyspark", reason="pyspark is not installed")

from hornbeam.spark import HornbeamClassifier, HornbeamRanker, HornbeamRegressor  # noqa: E402

X, Y = orders()
TABLE = X.assign(amount=Y, late=Y > 1, grade=np.digitize(Y, [0, 2]))
TABLE = TABLE.assign(query=np.arange(300) // 10, held=np.arange(300) > 240)
PARAMS = {"effort": "fast", "n_estimators": 4, "verbosity": -1}
SETTINGS = {"features_col": list(X), "num_workers": 2, **PARAMS}


def test_a_classifier(spark):
    frame = spark.createDataFrame(TABLE)
    model = HornbeamClassifier(label_col="late", **SETTINGS).fit(frame)
    expected = hb.fit(X, TABLE["late"], **PARAMS)
    assert model.get_booster().model_to_string() == expected._text()
    found = model.transform(frame).toPandas()["probability"]
    assert np.array_equal(np.array(found.tolist()), expected.predict_proba(X))


def test_a_regressor_with_validation_rows(spark):
    estimator = HornbeamRegressor(label_col="amount", validation_indicator_col="held", **SETTINGS)
    model, held = estimator.fit(spark.createDataFrame(TABLE)), TABLE["held"]
    expected = hb.fit(X[~held], Y[~held], valid=(X[held], Y[held]), **PARAMS)
    assert model.get_booster().model_to_string() == expected._text()


def test_a_ranker(spark):
    estimator = HornbeamRanker(label_col="grade", group_col="query", **SETTINGS)
    expected = hb.fit(X, TABLE["grade"], groups=TABLE["query"], objective="lambdarank", **PARAMS)
    model = estimator.fit(spark.createDataFrame(TABLE))
    assert model.get_booster().model_to_string() == expected._text()


def test_an_unknown_effort(spark):
    with pytest.raises(ParameterError, match="effort must be one of"):
        HornbeamRegressor(effort="huge")
