import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.cli import main
from hornbeam.errors import ParameterError
from hornbeam.features.pipeline import Pipeline
from hornbeam.tasks.task import Labels
from tests.model.forests import (
    MODELS,
    forest_of,
    lightgbm_model,
    random_rows,
    random_tree,
    renumbered,
    table,
)

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

PARAMS = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "num_leaves": 12}


def run(exported, data):
    """The outputs by name, for a frame or a matrix, prepared as the manual says."""
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    feeds = {}
    for position, wanted in enumerate(session.get_inputs()):
        if isinstance(data, np.ndarray):
            feeds[wanted.name] = data if wanted.name == "features" else data[:, [position]]
            continue
        column = data[wanted.name]
        if wanted.type == "tensor(string)":
            values = np.array([str(value) for value in column], object)
        elif column.dtype.kind == "M":
            values = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds().to_numpy()
        else:
            values = column.to_numpy(np.float64, na_value=np.nan)
        feeds[wanted.name] = values[:, None]
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def assert_exported_rightly(model, data):
    for transformed in (False, True):
        exported = model.to_onnx(transformed=transformed)
        outputs = list(run(exported, model.transform(data) if transformed else data).values())
        if len(outputs) == 1:
            assert_close(outputs[0], model.predict(data))
        else:
            assert_array_equal(outputs[0], model.predict(data), strict=True)
            assert_close(outputs[1], model.predict_proba(data))


@pytest.mark.parametrize("name", MODELS)
def test_every_objective_and_kind_of_tree(name):
    booster = hb.Booster(model_str=lightgbm_model(name).model_to_string())
    odd = random_rows(np.random.default_rng(0), 100, 6).clip(-99, 99)
    rows = np.vstack([table()[0][:300], odd])
    assert_close(run(booster.to_onnx(), rows)["prediction"], booster.predict(rows))


@pytest.mark.parametrize("seed", range(6))
def test_random_trees(seed):
    random = np.random.default_rng(seed)
    sizes = [1, 2, 3, 9, 31, 64, 300, 1, 500, 17, 1, 5] if seed else []
    trees = [random_tree(random, size, 4, random.choice([0, 0.3, 1])) for size in sizes]
    trees = [renumbered(random, tree) if tree.num_leaves == 31 else tree for tree in trees]
    forest = forest_of(trees, 4, classes=1 + seed % 3)
    model, rows = hb.Model(forest, Pipeline(forest.schema), Labels()), random_rows(random, 300, 4)
    for count in (300, 1, 0):
        assert_close(run(model.to_onnx(), rows[:count])["prediction"], model.predict(rows[:count]))


def mixed_frame(count=900):
    """With names that ONNX, or the graph itself, might trip on."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "größe, cm": random.normal(size=count),
            "label": random.choice(["York", "Zürich", "", "a b", None], count),
            "probabilities": pd.Categorical(random.choice([10, 20, 35], count)),
            "hornbeam_0": pd.cut(random.random(count), 4),
            "prediction": random.random(count) < 0.3,
            "when": pd.to_datetime(random.integers(1.6e9, 1.7e9, count), unit="s", utc=True),
        }
    )
    signal = sum(pd.factorize(frame[name])[0] % 2 for name in frame.columns[1:5])
    signal += frame.iloc[:, 0] + (frame.when.dt.year - 2022)
    for name in frame.columns.drop("prediction"):
        frame.loc[random.random(count) < 0.1, name] = None
    return frame, signal.to_numpy()


@pytest.mark.parametrize("classes", [None, [False, True], [3, 7], ["no", "yes", "è"]])
def test_a_frames_columns_and_a_classifiers_classes(classes):
    frame, signal = mixed_frame()
    if classes is None:
        model = hb.train(PARAMS, hb.Dataset(frame, signal), 15).model
    else:
        label = np.array(classes)[pd.qcut(signal, len(classes)).codes]
        model = hb.LGBMClassifier(n_estimators=15, **PARAMS).fit(frame, label).booster_.model
    assert model.classes == classes
    assert (model.feature_importance("split") > 0).all()
    inputs = model.to_onnx().graph.input
    assert [each.name for each in inputs] == list(frame.columns)
    strings = [each.type.tensor_type.elem_type == onnx.TensorProto.STRING for each in inputs]
    assert strings == [False, True, True, True, False, False]
    frame.loc[:3, "label"] = "Paris"
    assert_exported_rightly(model, frame)


def test_a_booster_stops_at_its_best_round():
    rows, signal = table()
    booster = hb.train(PARAMS, hb.Dataset(rows, signal), 6)
    booster.best_iteration = 3
    assert_close(run(booster.to_onnx(), rows)["prediction"], booster.predict(rows, num_iteration=3))


def test_text_is_refused_and_the_way_out_works():
    frame, signal = mixed_frame(200)
    frame["note"] = np.where(signal > 0, "a fine day out", "rain and more rain")
    model = hb.train(PARAMS, hb.Dataset(frame, signal, text_feature=["note"]), 3).model
    with pytest.raises(ParameterError, match=r"text features, of 'note'.*transform\(data\)"):
        model.to_onnx()
    found = run(model.to_onnx(transformed=True), model.transform(frame))
    assert_close(found["prediction"], model.predict(frame))


def test_the_command(tmp_path, capsys):
    frame, signal = mixed_frame(200)
    path = tmp_path / "price.txt"
    model = hb.train(PARAMS, hb.Dataset(frame, signal), 3).model.save(path)
    assert main(["export", str(path)]) == 0
    assert onnx.load(tmp_path / "price.onnx") == model.to_onnx()
    assert main(["export", "--model", str(path), "--output", str(path)]) == 1
    assert "is an input too" in capsys.readouterr().err


def test_derived_features_are_in_the_graph():
    frame, signal = mixed_frame()
    frame["when"] = frame.when.dt.tz_convert("America/New_York")
    frame["other"] = np.cos(np.arange(len(frame)))
    label = signal * frame.other + frame.when.dt.hour.fillna(0) % 5
    stages = {"calendar_features": True, "target_statistics": True, "feature_crosses": 3}
    model = hb.train(PARAMS | stages, hb.Dataset(frame, label), 15).model
    assert {stage.kind for stage in model.pipeline.stages} == {"calendar", "statistics", "crosses"}
    assert_exported_rightly(model, frame)
    records = frame[:50].to_dict("records")
    assert_array_equal([model.predict(each)[0] for each in records], model.predict(frame[:50]))


SEVERAL_OUTPUTS = {
    "targets": ({"objective": "poisson"}, lambda y: np.exp(np.column_stack([y, -y]) / 3)),
    "labels": ({"objective": "binary"}, lambda y: np.column_stack([y > 0, y > 1, y < -1])),
    "quantiles": ({"objective": "quantile", "alpha": [0.45, 0.5, 0.55]}, lambda y: y),
    "normal": ({"objective": "normal"}, lambda y: y),
    "cox": ({"objective": "cox"}, lambda y: np.column_stack([np.exp(y), y < 1])),
    "aft": ({"objective": "aft"}, lambda y: np.column_stack([np.exp(y), y < 1])),
    "shared": (
        {"objective": "multiclass", "num_class": 4, "tree_output": "shared"},
        lambda y: np.digitize(y, [-1, 0, 1]),
    ),
}


@pytest.mark.parametrize("name", SEVERAL_OUTPUTS)
def test_several_outputs_and_survival(name):
    (params, label_of), (rows, signal) = SEVERAL_OUTPUTS[name], table()
    booster = hb.train(PARAMS | params, hb.Dataset(rows, label_of(signal)), 8)
    assert_close(run(booster.to_onnx(), rows)["prediction"], booster.predict(rows))
    assert_exported_rightly(booster.model, rows)


@pytest.mark.parametrize("classes", [0, 3])
def test_a_model_from_fit(classes):
    frame, signal = mixed_frame(400)
    frame["other"] = np.cos(np.arange(len(frame)))
    label = np.array(list("abc"))[pd.qcut(signal, 3).codes] if classes else signal * frame.other
    model = hb.fit(frame, label, num_iterations=20, num_threads=1, verbosity=-1)
    assert model.pipeline.stages
    assert_exported_rightly(model, frame)
    records = frame[:50].to_dict("records")
    assert_array_equal([model.predict(each)[0] for each in records], model.predict(frame[:50]))
