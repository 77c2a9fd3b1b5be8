import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from tests.tools.tables import ESTIMATOR, PARAMS

pytestmark = pytest.mark.tools

DAYS = pd.date_range("2024-01-01", periods=420)


def test_mlforecast_cross_validation(tool, rounds):
    weekly = 10.0 + DAYS.dayofweek.to_numpy()
    shops = [pd.DataFrame({"unique_id": n, "ds": DAYS, "y": weekly + 10 * n}) for n in (0, 1)]
    cv = tool("mlforecast.lgb_cv").LightGBMCV(freq="D", lags=[7], num_threads=1)
    history = cv.fit(
        pd.concat(shops), n_windows=2, h=7, num_iterations=30, eval_every=10, verbose_eval=False,
        params={**PARAMS, "learning_rate": 0.3},
    )  # fmt: skip
    assert len(rounds) == 60 and history[-1][1] < history[0][1]
    forecast = cv.predict(7).query("unique_id == 0")
    assert forecast["Booster0"].to_numpy() == pytest.approx(weekly[-7:], abs=0.05)
    refitted = tool("mlforecast").MLForecast.from_cv(cv).fit(pd.concat(shops))
    assert type(refitted.models_["LGBMRegressor"]) is hb.LGBMRegressor


@pytest.mark.parametrize("kind", ["LGBMRegressor", "HornbeamRegressor"])
def test_skforecast_keeps_categories(tool, rounds, kind):
    event = np.random.default_rng(0).integers(0, 6, len(DAYS))
    exog = pd.DataFrame({"event": pd.Categorical([f"event {each}" for each in event])}, DAYS)
    y = pd.Series(10.0 * (event % 2), DAYS, name="y")
    # A single split is enough only if it may take every other level.
    settings = {"num_leaves": 2, "learning_rate": 1, "n_estimators": 1, "cat_l2": 0}
    model = getattr(hb, kind)(**ESTIMATOR | settings, min_data_per_group=5)
    forecaster = tool("skforecast.recursive").ForecasterRecursive(model, lags=2)
    forecaster.fit(y[:400], exog=exog[:400])
    assert len(rounds) == 1
    assert forecaster.predict(20, exog=exog[400:]).to_numpy() == pytest.approx(y[400:], abs=1e-6)
