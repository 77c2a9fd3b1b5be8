"""One file on any threads, ranks or device, and an ordinary model in it."""

import pickle

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.columns.views import FirstColumns
from hornbeam.launch import run_threads
from hornbeam.model.scoring.predict import predict
from hornbeam.training.fitting import ensemble, trials
from tests.engines import reviews
from tests.fit.tables import QUICK, fit, numbers, orders, rmse

X, Y = orders()
TABLE = X.assign(amount=Y)
NEW, NEW_Y = orders(200, seed=1)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE, "amount", effort="default")


def test_threads(model):
    assert fit(TABLE, "amount", effort="default", num_threads=2)._text() == model._text()


GRADED = X.assign(y=np.array(["low", "mid", "high"])[np.digitize(Y, [0, 2])])
CASES = {
    "amounts": (X.assign(y=Y, w=np.arange(300) % 3), {"weight": "w"}),
    "classes that a rank lacks": (GRADED.sort_values("y"), {}),
    "time order": (X.assign(y=Y > 1, day=X["day"].astype(str)).sort_values("day"), {}),
    "groups": (X.assign(y=Y > 1), {"groups": "shop"}),
    "queries": (
        X.assign(y=np.digitize(Y, [0, 2]), query=np.arange(300) // 10),
        {"groups": "query", "objective": "lambdarank"},
    ),
    "text": (reviews().rename(columns={"good": "y"}), {}),
    "validation": (GRADED, {"valid": None}),
    "targets": (X.assign(y=Y, z=Y.mask(Y > 3)), {"label": ["y", "z"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_three_ranks_of_which_one_is_empty(case):
    table, keywords = CASES[case]

    def text(comm, rows):
        own = {"label": "y", **keywords, "num_iterations": 2, "comm": comm}
        if "valid" in own:
            own["valid"] = table[::-1][rows]
        return fit(table[rows], **own)._text()

    texts = run_threads(text, shards=[slice(0, 110), slice(0, 0), slice(110, None)])
    assert texts == [text(None, slice(None))] * 3


def test_a_stopped_fit_goes_on_to_the_same_file(model, tmp_path, monkeypatch):
    saving = {"effort": "default", "checkpoint_dir": tmp_path, "checkpoint_period": 3}
    step, steps = trials.Run.step, []

    def counted_step(run):
        steps.append(run)
        if len(steps) == 57:
            raise KeyboardInterrupt
        return step(run)

    monkeypatch.setattr(trials.Run, "step", counted_step)
    with pytest.raises(KeyboardInterrupt):
        fit(TABLE, "amount", **saving)
    assert fit(TABLE, "amount", **saving)._text() == model._text()
    resumed = len(steps) - 57
    fit(TABLE, "amount", effort="default")
    assert resumed < len(steps) - 57 - resumed - 30


def test_the_joined_model_is_the_weighted_mean_of_its_folds(monkeypatch):
    seen = {}
    for name in ("joined_pipeline", "joined_forest"):

        def noting(*arguments, name=name, original=getattr(ensemble, name)):  # noqa: B008
            seen[name] = arguments[0]
            return original(*arguments)

        monkeypatch.setattr(ensemble, name, noting)
    model = fit(TABLE, "amount", effort="default")
    total = np.zeros(len(NEW))
    for forest, weight, fold in seen["joined_forest"]:
        features = seen["joined_pipeline"][fold].read(NEW, 1)
        total += weight * predict(forest, FirstColumns(features, forest.schema), threads=1)
    assert sum(part.weight for part in seen["joined_forest"]) == pytest.approx(1)
    assert len(seen["joined_pipeline"]) > 1
    assert model.predict(NEW) == pytest.approx(total)


def test_it_is_saved_and_pickled_whole(model, tmp_path):
    model.save(tmp_path / "model.txt")
    for twin in (hb.load(tmp_path / "model.txt"), pickle.loads(pickle.dumps(model))):
        assert twin._text() == model._text()
        assert np.array_equal(twin.predict_interval(NEW), model.predict_interval(NEW))
    booster = hb.Booster(model_file=tmp_path / "model.txt")
    assert np.array_equal(booster.predict(NEW), model.predict(NEW))
    assert model.predict(NEW.iloc[3].to_dict()) == model.predict(NEW)[3]


def test_lightgbm_predicts_the_same(model):
    assert "target_statistics" not in model.to_lightgbm().model_to_string()
    assert model.to_lightgbm().predict(model.transform(NEW)) == pytest.approx(model.predict(NEW))


@pytest.mark.filterwarnings("ignore:The model's target statistics")
@pytest.mark.parametrize("rows", [orders, numbers])
def test_train_continues_it(rows):
    (x, y), (more, more_y), (new, new_y) = rows(), rows(600, 2), rows(200, 1)
    first = fit(x, y, num_iterations=3)
    later = hb.train(QUICK, hb.Dataset(more, more_y), init_model=first)
    assert later.num_trees() == len(first.forest.trees) + 10
    assert rmse(later.predict(new), new_y) < 0.8 * rmse(first.predict(new), new_y)
    with pytest.raises(hb.HornbeamError, match="Intervals need"):
        later.model.predict_interval(new)
