"""With `effort`, the model file is that of `hornbeam.fit`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hornbeam as hb
from hornbeam.errors import ParameterError
from tests.fit.tables import orders

pytestmark = pytest.mark.engine
pytest.importorskip("distributed", reason="dask[distributed] is not installed")
dd = pytest.importorskip("dask.dataframe", reason="dask[dataframe] is not installed")

X, Y = orders()
TABLE = X.assign(amount=Y, late=Y > 1, grade=np.digitize(Y, [0, 2]), weight=1 + Y.abs())
FEATURES = list(X)
# num_leaves is the constructor's default. Being named, it binds the members too.
PARAMS = {"effort": "fast", "n_estimators": 4, "num_leaves": 31, "verbosity": -1}


@pytest.mark.parametrize(
    ("kind", "label", "table"),
    [
        ("Regressor", "amount", TABLE),
        ("Classifier", "late", TABLE.sort_values("day", ignore_index=True)),
    ],
)
def test_the_file_is_that_of_one_process(client, kind, label, table):
    frame = dd.from_pandas(table, npartitions=5)
    model = clone(getattr(hb, f"DaskLGBM{kind}")(client=client, **PARAMS))
    model.fit(frame[FEATURES], frame[label], sample_weight=frame["weight"])
    expected = hb.fit(table[FEATURES], table[label], weight=table["weight"], **PARAMS)
    assert model.booster_.model_to_string() == expected._text()
    assert np.array_equal(model.predict(frame[FEATURES]).compute(), expected.predict(table))
    assert "effort" not in model.to_local().get_params()


def test_ranking_with_a_validation_set(client):
    frame, query = dd.from_pandas(TABLE, npartitions=3), np.arange(300) // 10
    valid, sizes = (
        dd.from_pandas(TABLE[:60], npartitions=1),
        lambda count, parts: dd.from_pandas(pd.Series([10] * count), npartitions=parts),
    )
    model = hb.DaskLGBMRanker(client=client, **PARAMS).fit(
        frame[FEATURES], frame["grade"], group=sizes(30, 3),
        eval_set=[(valid[FEATURES], valid["grade"])], eval_group=[sizes(6, 1)],
    )  # fmt: skip
    held = X[:60], TABLE["grade"][:60], query[:60]
    expected = hb.fit(X, TABLE["grade"], groups=query, valid=held, objective="lambdarank", **PARAMS)
    assert model.booster_.model_to_string() == expected._text()


def test_what_a_blend_cannot_do_is_refused(client):
    frame = dd.from_pandas(TABLE, npartitions=2)
    x, y = frame[FEATURES], frame["amount"]
    with pytest.raises(ParameterError, match="effort must be one of"):
        hb.DaskLGBMRegressor(effort="huge").fit(x, y)
    for name, value in {"init_score": y, "callbacks": [print], "eval_set": [(x, y)]}.items():
        with pytest.raises(ParameterError, match=f"With effort.* {name}"):
            hb.DaskLGBMRegressor(effort="fast").fit(x, y, **{name: value})
