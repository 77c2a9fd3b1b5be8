"""What the estimators have beyond LightGBM's: text, a held-out fraction and `to_lightgbm`."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import hornbeam as hb

SMALL = {"num_leaves": 7, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
LONG = {**SMALL, "n_estimators": 300, "learning_rate": 0.5}

random = np.random.default_rng(0)
X = pd.DataFrame(
    {"size": random.normal(size=400), "city": pd.Categorical(random.choice(["b", "a"], 400))}
)
Y = X["size"].to_numpy() + (X["city"] == "a").to_numpy() + random.normal(size=400)
GRADE = np.digitize(Y, [0, 1.5])
NOTES = X.assign(note=np.where(GRADE > 0, "a very good sale", "a poor sale"))


def sets_of(model, *arguments, **options):
    """The training and validation sets that `fit` uses."""
    seen = []

    def note(env):
        seen[:] = env.model.train_set, *env.model.valid_sets

    model.fit(*arguments, callbacks=[note], **options)
    return seen


def test_text_feature_survives_clone_and_pickling():
    model = hb.LGBMClassifier(n_estimators=3, text_feature=["note"], **SMALL)
    expected = hb.LGBMClassifier(n_estimators=3, **SMALL).fit(NOTES, GRADE, text_feature=["note"])
    twin = pickle.loads(pickle.dumps(clone(model))).fit(NOTES, GRADE)
    assert twin.booster_.model_to_string() == expected.booster_.model_to_string()
    assert model.fit(NOTES, GRADE, text_feature=[]).booster_.transform(NOTES).shape[1] == 3


def test_validation_fraction_stops_early_in_a_grid_search():
    grid = {"validation_fraction": [None, 0.2]}
    search = GridSearchCV(hb.LGBMRegressor(**LONG), grid, cv=2, error_score="raise").fit(X, Y)
    best = search.best_estimator_
    assert best.validation_fraction == 0.2
    assert len(best.evals_result_["valid_0"]["l2"]) == best.best_iteration_ + 10 < 50


def test_the_held_out_rows_are_not_trained_on_and_keep_their_weights():
    ids = np.arange(1.0, 401)
    model = hb.LGBMClassifier(validation_fraction=0.25, **LONG)
    train, held = sets_of(model, X, GRADE, sample_weight=ids)
    assert sorted([*train.get_weight(), *held.get_weight()]) == ids.tolist()
    assert np.abs(np.bincount(held.get_label().astype(int)) - np.bincount(GRADE) / 4).max() < 1
    rows = held.get_weight().astype(int) - 1
    losses = -np.log(model.predict_proba(X)[rows, GRADE[rows]])
    expected = np.average(losses, weights=ids[rows])
    assert model.best_score_["valid_0"]["multi_logloss"] == pytest.approx(expected)
    for seed, is_same in [(None, True), (5, False)]:
        _, again = sets_of(model.set_params(random_state=seed), X, GRADE, sample_weight=ids)
        assert np.array_equal(again.get_weight(), held.get_weight()) == is_same


def test_a_ranker_holds_out_whole_queries():
    model = hb.LGBMRanker(validation_fraction=0.2, **LONG)
    train, held = sets_of(model, X, GRADE, group=[20] * 20)
    assert (train.get_group().tolist(), held.get_group().tolist()) == ([20] * 16, [20] * 4)


def test_the_users_own_patience_and_eval_set_come_first():
    def rounds_after_best(model, **options):
        model.fit(X, Y, **options)
        return len([*model.evals_result_.values()][-1]["l2"]) - model.best_iteration_

    model = hb.LGBMRegressor(validation_fraction=0.2, **LONG)
    assert rounds_after_best(model, callbacks=[lightgbm.early_stopping(15)]) == 15
    assert rounds_after_best(model, eval_X=X, eval_y=Y) == 10
    assert list(model.evals_result_) == ["training", "valid_1"]
    assert rounds_after_best(model.set_params(n_iter_no_change=3)) == 3
    sets = sets_of(model, X, Y, eval_X=X[:50], eval_y=Y[:50])
    assert [each.num_data() for each in sets] == [400, 50]


@pytest.mark.parametrize("fraction", [0, 1, 20, "0.1", np.nan, 0.001])
def test_a_fraction_that_cannot_be_used(fraction):
    with pytest.raises(hb.HornbeamError, match="validation_fraction"):
        hb.LGBMRegressor(validation_fraction=fraction).fit(X, Y)


@pytest.mark.parametrize(
    ("kind", "y", "options"),
    [
        ("Classifier", np.array(["z", "x", "y"])[GRADE], {}),
        ("Classifier", 1 + (GRADE > 0), {}),
        ("Regressor", Y, {}),
        ("Ranker", GRADE, {"group": [20] * 20}),
    ],
)
def test_to_lightgbm(kind, y, options):
    ours = getattr(hb, f"Hornbeam{kind}")(validation_fraction=0.2, **LONG).fit(X, y, **options)
    theirs = pickle.loads(pickle.dumps(ours.to_lightgbm()))
    assert type(theirs) is getattr(lightgbm, f"LGBM{kind}")
    assert theirs.predict(X).tolist() == ours.predict(X).tolist()
    assert theirs.get_params() == getattr(lightgbm, f"LGBM{kind}")(**LONG).get_params()
    assert theirs.best_iteration_ == ours.best_iteration_ > 0
    assert theirs.feature_importances_.tolist() == ours.feature_importances_.tolist()
    assert theirs.set_params(n_estimators=2).fit(X, y, **options).n_estimators_ == 2


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_to_lightgbm_with_text_takes_the_transformed_table():
    ours = hb.LGBMClassifier(n_estimators=3, text_feature=["note"], **SMALL).fit(NOTES, GRADE)
    found = ours.to_lightgbm().predict_proba(ours.booster_.transform(NOTES))
    assert found == pytest.approx(ours.predict_proba(NOTES), rel=1e-12)


def test_estimators_always_check_the_number_of_columns():
    model = hb.LGBMRegressor(n_estimators=1, **SMALL).fit(np.c_[Y, Y], Y)
    with pytest.raises(ValueError, match="X has 3 features, but LGBMRegressor is expecting 2"):
        model.predict(np.c_[Y, Y, Y], predict_disable_shape_check=True)


@pytest.mark.engine
def test_dask_estimators_refuse_validation_fraction():
    pytest.importorskip("distributed", reason="dask[distributed] is not installed")
    with pytest.raises(hb.HornbeamError, match="eval_set in place of validation_fraction"):
        hb.DaskLGBMRegressor(validation_fraction=0.2).fit(X, Y)
