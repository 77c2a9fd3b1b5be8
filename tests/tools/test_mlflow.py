import numpy as np
import pytest

import hornbeam as hb
from tests.tools.tables import ESTIMATOR, PARAMS, numbers, sales

pytestmark = pytest.mark.tools

# Finding a model's requirements takes a process, and several seconds. One test does it.
QUICK = {"name": "model", "pip_requirements": []}


@pytest.fixture
def mlflow(tool, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = tool("mlflow")
    mlflow.set_tracking_uri((tmp_path / "runs").as_uri())
    mlflow.set_experiment("tests")
    yield mlflow
    mlflow.end_run()


@pytest.fixture
def autolog(mlflow, monkeypatch):
    monkeypatch.setattr(mlflow.models, "infer_pip_requirements", lambda *_, fallback: fallback)
    mlflow.lightgbm.autolog()
    yield
    mlflow.lightgbm.autolog(disable=True)


def test_a_booster_is_logged_and_loaded(mlflow, lgb):
    X, y = sales()
    model = lgb.train(PARAMS, lgb.Dataset(X, y), 5)
    uri = mlflow.lightgbm.log_model(model, **QUICK).model_uri
    assert type(mlflow.lightgbm.load_model(uri)) is hb.Booster
    assert np.array_equal(mlflow.pyfunc.load_model(uri).predict(X), model.predict(X))


@pytest.mark.parametrize("form", ["skops", "cloudpickle"])
@pytest.mark.parametrize("kind", ["LGBMClassifier", "LGBMRegressor"])
def test_an_estimator_is_logged_and_loaded(mlflow, lgb, kind, form):
    X, y = sales()
    y = np.array(["low", "mid", "high"])[np.digitize(y, [0.5, 1.5])] if "Class" in kind else y
    model = getattr(lgb, kind)(**ESTIMATOR).fit(X, y, eval_X=X, eval_y=y)
    uri = mlflow.lightgbm.log_model(model, serialization_format=form, **QUICK).model_uri
    loaded = mlflow.lightgbm.load_model(uri)
    assert type(loaded) is getattr(hb, kind)
    assert (loaded.get_params(), loaded.evals_result_) == (model.get_params(), model.evals_result_)
    assert np.array_equal(mlflow.pyfunc.load_model(uri).predict(X), model.predict(X))


def test_requirements_are_found_by_a_patched_child_process(mlflow, lgb, tmp_path):
    X, y = numbers()
    mlflow.lightgbm.save_model(lgb.train(PARAMS, lgb.Dataset(X, y), 2), "saved")
    requirements = (tmp_path / "saved" / "requirements.txt").read_text()
    assert "lightgbm==4.7.0" in requirements and "numba==" in requirements


def logged(mlflow):
    run = mlflow.get_run(mlflow.last_active_run().info.run_id)
    (model,) = run.outputs.model_outputs
    return run, mlflow.pyfunc.load_model(f"models:/{model.model_id}")


@pytest.mark.parametrize("own_name", [False, True])
def test_autolog_of_train(mlflow, autolog, lgb, rounds, own_name):
    (X, y), (other, _) = numbers(), numbers(seed=1)
    model = (hb if own_name else lgb).train(
        PARAMS, lgb.Dataset(X, y), 50, valid_sets=[lgb.Dataset(other, y)],
        callbacks=[lgb.early_stopping(3)],
    )  # fmt: skip
    run, served = logged(mlflow)
    history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "valid_0-l2")
    assert len({each.step for each in history}) == len(rounds) + 1 == model.best_iteration + 4
    assert run.data.metrics["valid_0-l2"] == model.best_score["valid_0"]["l2"]
    assert run.data.params["num_leaves"] == "7" and len(run.inputs.dataset_inputs) == 2
    assert served.metadata.signature.inputs.input_names() == list(X)
    assert np.array_equal(served.predict(X), model.predict(X))


def test_autolog_of_an_estimator(mlflow, autolog, lgb, rounds):
    X, y = numbers()
    model = lgb.LGBMClassifier(**ESTIMATOR).fit(X, y > 1, eval_X=X, eval_y=y > 1)
    run, served = logged(mlflow)
    assert len(rounds) == 5 and run.data.params["objective"] == "binary"
    loss = model.evals_result_["valid_0"]["binary_logloss"][-1]
    assert run.data.metrics["valid_0-binary_logloss"] == loss
    assert np.array_equal(served.predict(X), model.predict(X))
