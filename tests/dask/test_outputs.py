"""A label of several columns, and predictions with a column for each output."""

import numpy as np
import pytest

import hornbeam as hb
from tests.engines import FEATURES, PARAMS, shop_table

pytestmark = pytest.mark.engine
pytest.importorskip("distributed", reason="dask[distributed] is not installed")
dd = pytest.importorskip("dask.dataframe", reason="dask[dataframe] is not installed")

TABLE = shop_table(600).assign(large=lambda table: (table["size"] > 0) * 1)


@pytest.mark.parametrize(
    ("kind", "labels", "params"),
    [
        ("LGBMRegressor", ["amount", "gappy"], {"tree_output": "shared"}),
        ("LGBMRegressor", "amount", {"objective": "quantile", "alpha": [0.1, 0.9]}),
        ("LGBMRegressor", ["weight", "late"], {"objective": "cox"}),
        ("LGBMClassifier", ["late", "large"], {}),
    ],
)
def test_predictions_are_those_of_one_machine(client, kind, labels, params):
    frame, features = dd.from_pandas(TABLE, npartitions=4), FEATURES[::2]
    x, y = frame[features], frame[labels]
    model = getattr(hb, f"Dask{kind}")(client=client, **PARAMS, **params).fit(x, y)
    local = getattr(hb, kind)(**PARAMS, **params).fit(TABLE[features], TABLE[labels])
    assert np.array_equal(model.predict(x).compute(), local.predict(TABLE))
    assert model.score(x, y) == local.score(TABLE, TABLE[labels])
    if params.get("objective") == "cox":
        found = model.predict_survival(x, [0.7, 1.2]).compute()
        assert np.array_equal(found, local.predict_survival(TABLE, [0.7, 1.2]))
