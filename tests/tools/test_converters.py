import numpy as np
import pytest

from tests.tools.tables import ESTIMATOR, PARAMS, numbers

pytestmark = pytest.mark.tools


@pytest.fixture
def table():
    frame, amount = numbers()
    return frame.to_numpy(np.float32), amount, np.digitize(amount, [0.5, 1.5])


@pytest.fixture
def through_onnx(tool):
    def run(model, X):
        inputs = [("X", tool("onnxmltools.convert.common.data_types").FloatTensorType([None, 4]))]
        graph = tool("onnxmltools").convert_lightgbm(model, initial_types=inputs, zipmap=False)
        runtime = tool("onnxruntime")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = runtime.InferenceSession(
            graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        return session.run(None, {"X": X})

    return run


# The larger model's description outgrows the converter's first buffer.
@pytest.mark.parametrize("trees", [5, 500])
def test_onnxmltools_on_a_booster(lgb, through_onnx, table, rounds, trees):
    X, amount, _ = table
    model = lgb.train(PARAMS, lgb.Dataset(X, amount, categorical_feature=[2]), trees)
    assert len(rounds) == trees
    assert through_onnx(model, X)[0][:, 0] == pytest.approx(model.predict(X), abs=1e-4)


@pytest.mark.parametrize("classes", [["a", "b", "b"], [3, 1, 2]])
def test_onnxmltools_on_a_classifier(lgb, through_onnx, table, classes):
    X, _, grade = table
    model = lgb.LGBMClassifier(**ESTIMATOR).fit(X, np.array(classes)[grade])
    predicted, probabilities = through_onnx(model, X)
    assert predicted.tolist() == model.predict(X).tolist()
    assert probabilities == pytest.approx(model.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("params", [{}, {"objective": "multiclass", "num_class": 3}])
def test_treelite(lgb, tool, table, rounds, params):
    X, _, grade = table
    model = lgb.train(PARAMS | params, lgb.Dataset(X, grade, categorical_feature=[2]), 5)
    treelite = tool("treelite")
    found = treelite.gtil.predict(
        treelite.frontend.from_lightgbm(model), X.astype(float), nthread=1
    )
    assert len(rounds) == 5
    assert found.squeeze() == pytest.approx(model.predict(X), abs=1e-6)
