import numpy as np
import pytest

import hornbeam as hb
from tests.tools.tables import sales

pytestmark = pytest.mark.tools


def labels(amount, task):
    cuts = {"binary": [1], "multiclass": [0.5, 1.5]}.get(task)
    return amount if cuts is None else np.array(["low", "mid", "high"])[np.digitize(amount, cuts)]


def assert_learnt(predicted, truth):
    if truth.dtype.kind == "f":
        assert np.mean((predicted - truth) ** 2) < 0.7 * truth.var()
    else:
        commonest = np.unique(truth, return_counts=True)[1].max() / len(truth)
        assert np.mean(predicted == truth) > commonest + 0.1


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_flaml(tool, rounds, task):
    (X, y), (other, truth) = sales(), sales(seed=1)
    automl = tool("flaml").AutoML()
    automl.fit(
        X, labels(y, task), task=task, estimator_list=["lgbm"], max_iter=4, n_jobs=1, verbose=0,
        starting_points={"lgbm": {"n_estimators": 40, "num_leaves": 8}}, mlflow_logging=False,
        eval_method="holdout", seed=0,
    )  # fmt: skip
    assert any(automl.model.estimator.booster_._forest is forest for forest in rounds)
    assert_learnt(automl.predict(other), labels(truth, task))


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_autogluon(tool, rounds, task):
    (X, y), (other, truth) = sales(), sales(seed=1)
    predictor = tool("autogluon.tabular").TabularPredictor
    predictor("label", problem_type=task, path="models", verbosity=0).fit(
        X.assign(label=labels(y, task)), hyperparameters={"GBM": {"num_boost_round": 60}},
        num_cpus=1, num_gpus=0, fit_weighted_ensemble=False, fit_strategy="sequential",
        raise_on_model_failure=True,
    )  # fmt: skip
    loaded = predictor.load("models")
    assert rounds and type(loaded._trainer.load_model("LightGBM").model) is hb.Booster
    assert_learnt(loaded.predict(other).to_numpy(), labels(truth, task))
