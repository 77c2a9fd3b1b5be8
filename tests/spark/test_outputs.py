"""A list of label columns, and a vector of predictions."""

import numpy as np
import pytest

import hornbeam as hb
from tests.engines import FEATURES, PARAMS, shop_table

pytestmark = pytest.mark.engine
pytest.importorskip("pyspark", reason="pyspark is not installed")

from hornbeam.spark import HornbeamClassifier, HornbeamRegressor  # noqa: E402

TABLE = shop_table(600).assign(large=lambda table: table["size"] > 0)


@pytest.mark.parametrize(
    ("labels", "params"),
    [
        (["amount", "gappy"], {"tree_output": "shared"}),
        (["weight", "late"], {"objective": "cox"}),
        (["late", "large"], {"objective": "binary"}),
    ],
)
def test_predictions_are_those_of_one_machine(spark, labels, params):
    is_binary, features = params.get("objective") == "binary", FEATURES[::2]
    frame, kind = (
        spark.createDataFrame(TABLE),
        HornbeamClassifier if is_binary else HornbeamRegressor,
    )
    model = kind(features_col=features, label_col=labels, num_workers=2, **PARAMS, **params).fit(
        frame
    )
    expected = hb.train(PARAMS | params, hb.Dataset(TABLE[features], TABLE[labels]))
    assert model.get_booster().model_to_string() == expected.model_to_string()
    found = model.transform(frame).toPandas()
    assert np.array_equal(np.array(found["prediction"].tolist()), expected.model.predict(TABLE))
    if is_binary:
        assert np.array_equal(np.array(found["probability"].tolist()), expected.predict(TABLE))
