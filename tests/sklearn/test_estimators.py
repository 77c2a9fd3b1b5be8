import pickle
import warnings

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb
from hornbeam.errors import DataError, HornbeamWarning
from hornbeam.launch import run_threads
from tests.api.tables import classes, coarse, frame, trees
from tests.api.test_same_programs import assert_alike

X, Y = coarse()
X_TEST, Y_TEST = coarse(300, seed=1)
SMALL = {"n_estimators": 5, "num_leaves": 4, "min_child_samples": 1, "n_jobs": 1, "verbose": -1}
WORDS = np.array(["low", "mid", "high"])


def grades(y, count=3):
    return np.digitize(y, [0] if count == 2 else [-0.6, 0.6])


@parametrize_with_checks(
    [
        hb.HornbeamClassifier(n_estimators=30, n_jobs=1),
        hb.HornbeamRegressor(n_estimators=30, n_jobs=1),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def facts(model):
    names = "best_score_ best_iteration_ evals_result_ n_estimators_ n_iter_ n_features_in_"
    names += " n_features_ feature_importances_ feature_name_"
    return [getattr(model, name) for name in names.split()], hasattr(model, "feature_names_in_")


def regression(lgb):
    model = lgb.LGBMRegressor(**SMALL | {"n_estimators": 80}, learning_rate=0.8, metric="l1")
    model.fit(
        X, Y, eval_set=[(X, Y), (X_TEST, Y_TEST)], eval_sample_weight=[None, 1.0 + (Y_TEST > 0)],
        eval_metric=["huber", lambda y, p, w: ("weighted", float(w is not None), True)],
        callbacks=[lgb.early_stopping(3, first_metric_only=True)],
    )  # fmt: skip
    return facts(model), model.objective_, model.predict(X_TEST), model.score(X_TEST, Y_TEST)


def classification(lgb):
    outcomes = []
    for count, weights in [(2, None), (3, "balanced"), (3, {"low": 3})]:
        y, y_test = WORDS[grades(Y, count)], WORDS[grades(Y_TEST, count)]
        model = lgb.LGBMClassifier(**SMALL, class_weight=weights, importance_type="gain")
        model.fit(X, y, eval_set=(X_TEST, y_test), eval_names=["held"], eval_metric="error")
        outcomes += [facts(model), model.objective_, model.classes_.tolist(), model.n_classes_]
        outcomes += [model.predict(X_TEST).tolist(), model.predict_proba(X_TEST)]
        outcomes += [model.decision_function(X_TEST), model.predict(X_TEST, pred_contrib=True)]
        outcomes += [model.predict_proba(X_TEST, raw_score=True, num_iteration=2)]
    return outcomes


def custom_objective(lgb):
    model = lgb.LGBMRegressor(**SMALL, objective=lambda y, p: (p - y, np.ones(len(y))))
    model.fit(pd.DataFrame(X, columns=list("abcd")), Y, init_score=Y / 2)
    again = clone(model).fit(X, Y, eval_X=(X_TEST,), eval_y=(Y_TEST,))
    return facts(model), facts(again), list(model.feature_names_in_), again.predict(X_TEST)


def continued(lgb):
    first = lgb.LGBMModel(**SMALL, objective="huber").fit(X, Y)
    second = clone(first).set_params(lambda_l1=2).fit(X_TEST, Y_TEST, init_model=first)
    return facts(second), second.predict(X), dict(sorted(second.get_params().items()))


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
@pytest.mark.parametrize("run", [regression, classification, custom_objective, continued])
def test_same_answers_as_lightgbm(run):
    assert_alike(run(hb), run(lightgbm))


def test_the_ranker_trains_like_train():
    label, group = grades(Y), [20] * 30
    model = hb.HornbeamRanker(**SMALL)
    model.fit(X, label, group=group, eval_set=[(X, label)], eval_group=[[*group]], eval_at=[2, 7])
    assert list(model.best_score_["training"]) == ["ndcg@2", "ndcg@7"]
    booster = hb.train({**SMALL, "objective": "lambdarank"}, hb.Dataset(X, label, group=group))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), booster.predict(X))


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
@pytest.mark.parametrize(
    "mistake",
    [
        lambda lgb: lgb.LGBMRegressor().predict(X),
        lambda lgb: lgb.LGBMClassifier().classes_,
        lambda lgb: lgb.LGBMRegressor(**SMALL).fit(X, Y).predict(X[:, :2]),
        lambda lgb: lgb.LGBMRegressor(**SMALL).fit(X, Y, eval_X=X),
        lambda lgb: lgb.LGBMRegressor(**SMALL).fit(X, Y, eval_X=X, eval_y=Y, eval_set=[(X, Y)]),
        lambda lgb: lgb.LGBMRegressor(**SMALL, objective=lambda y: y).fit(X, Y),
        lambda lgb: lgb.LGBMClassifier(**SMALL).fit(X, Y),
        lambda lgb: lgb.LGBMClassifier(**SMALL).fit(X, grades(Y, 2), eval_set=[(X, grades(Y))]),
        lambda lgb: lgb.LGBMModel(**SMALL).fit(X, Y),
        lambda lgb: lgb.LGBMRanker(**SMALL).fit(X, grades(Y)),
        lambda lgb: lgb.LGBMRanker(**SMALL).fit(X, grades(Y), group=[600], eval_set=[(X, Y)]),
    ],
)
def test_same_class_of_error_as_lightgbm(mistake):
    with pytest.raises((ValueError, TypeError)) as theirs:
        mistake(lightgbm)
    with pytest.raises(NotFittedError if issubclass(theirs.type, NotFittedError) else theirs.type):
        mistake(hb)


def test_pipeline_grid_search_and_calibration():
    features, label = classes()
    pipeline = make_pipeline(StandardScaler(), hb.LGBMClassifier(**SMALL))
    grid = {"lgbmclassifier__min_data_in_leaf": [500, 5]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(features, label)
    assert search.best_params_ == {"lgbmclassifier__min_data_in_leaf": 5}
    assert (
        search.best_score_ == cross_val_score(search.best_estimator_, features, label, cv=2).mean()
    )
    calibrated = CalibratedClassifierCV(hb.HornbeamClassifier(**SMALL), cv=2).fit(features, label)
    assert calibrated.score(features, label) > 0.75


def test_an_alias_overrides_an_argument_left_at_its_default():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        aliased = hb.HornbeamRegressor(eta=0.5, num_iterations=3, min_data_in_leaf=70).fit(X, Y)
    named = hb.HornbeamRegressor(learning_rate=0.5, n_estimators=3, min_child_samples=70).fit(X, Y)
    assert trees(aliased.booster_) == trees(named.booster_)
    with pytest.warns(HornbeamWarning, match="num_leaves"):
        hb.HornbeamRegressor(**SMALL).set_params(num_leave=3).fit(X, Y)


def test_any_other_spelling_of_the_rounds_beats_n_estimators():
    with pytest.warns(HornbeamWarning, match="n_estimators=5"):
        model = hb.LGBMRegressor(**SMALL, num_boost_round=2).fit(X, Y)
    assert model.fitted_ and model.n_estimators_ == 2


def test_a_batch_of_one_class_cannot_continue_a_model_that_names_no_classes():
    first = hb.LGBMClassifier(**SMALL).fit(X, grades(Y, 2))
    with pytest.raises(DataError, match="only the class 1"):
        clone(first).fit(X, np.ones(len(X), int), init_model=first.booster_.to_lightgbm())


def test_a_subclass_may_add_arguments():
    class Scaled(hb.LGBMRegressor):
        def __init__(self, *, scale=2, **kwargs):
            self.scale = scale
            super().__init__(**kwargs)

    twin = clone(Scaled(scale=3, **SMALL))
    assert (twin.scale, twin.num_leaves, twin.get_params()["verbose"]) == (3, 4, -1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert twin.fit(X, Y).n_estimators_ == 5


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng, int])
def test_random_state_of_any_kind(generator):
    def fit(seed):
        model = hb.HornbeamRegressor(**SMALL, subsample=0.5, subsample_freq=1)
        return trees(model.set_params(random_state=generator(seed)).fit(X, Y).booster_)

    assert fit(1) == fit(1) != fit(2)


def test_frames_with_text_columns_and_text_labels():
    table, y = frame()
    label = pd.Series(np.where(y > 3, "big", "small"), dtype="category")
    model = hb.HornbeamClassifier(**SMALL, learning_rate=0.5).fit(table, label)
    assert model.score(table[table.columns[::-1]], label) > 0.8
    other = clone(model).fit(pl.from_pandas(table), pl.Series(label.astype(str).tolist()))
    np.testing.assert_array_equal(other.predict(table.to_numpy()), model.predict(table))


@pytest.mark.parametrize("label", [[0.0, 1.0, np.nan], ["a", "b", None], ["a", "b", pd.NA]])
def test_a_missing_class_label_is_named_by_row(label):
    with pytest.raises(DataError, match="row 2"):
        hb.HornbeamClassifier().fit(X[:3], pd.Series(label))


def test_continuing_on_a_batch_that_lacks_a_class_keeps_the_classes():
    label = WORDS[grades(Y)]
    first = hb.HornbeamClassifier(**SMALL).fit(X, label)
    rows = label != "high"
    for model in (clone(first), pickle.loads(pickle.dumps(first))):
        model.fit(X[rows], label[rows], init_model=model if hasattr(model, "booster_") else first)
        assert model.classes_.tolist() == ["high", "low", "mid"]
        assert model.score(X[rows], label[rows]) >= first.score(X[rows], label[rows])


def test_multiclass_objective_on_two_classes():
    model = hb.HornbeamClassifier(**SMALL, objective="multiclass").fit(X, Y > 0)
    assert model.predict_proba(X).shape == (600, 2)
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) > 0)


def test_ranks_agree_on_classes_and_their_weights():
    order = np.argsort(Y)
    features, label = X[order], WORDS[grades(Y[order])]

    def fit(comm=None):
        model = hb.HornbeamClassifier(**SMALL, class_weight="balanced")
        model._comm = comm
        rows = [slice(0, 50), slice(50, 50), slice(50, None)][comm.rank] if comm else slice(None)
        return trees(model.fit(features[rows], label[rows]).booster_), model.classes_.tolist()

    assert run_threads(fit, 3) == [fit()] * 3
