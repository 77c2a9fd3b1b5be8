"""Pickles cross between LightGBM and the patch."""

import pickle
import sys

import lightgbm as real
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hornbeam as hb

REAL_MODULES = {name: each for name, each in sys.modules.items() if name.startswith("lightgbm")}
SMALL = {"n_estimators": 4, "num_leaves": 5, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}

random = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "unit price": random.normal(size=300),
        "city": pd.Categorical(random.choice(["b", "c", "a"], 300), ["c", "b", "a"]),
    }
)
AMOUNT = X["unit price"].to_numpy() + 2 * (X["city"] == "a").to_numpy()
GRADE = np.digitize(AMOUNT, [0, 1.5])


def squared_error(truth, scores):
    return scores - truth, np.ones(len(truth))


def continued(lgb):
    first = lgb.train(SMALL, lgb.Dataset(X, AMOUNT))
    return lgb.train(
        SMALL, lgb.Dataset(X, AMOUNT), init_model=first, keep_training_booster=True,
        valid_sets=[lgb.Dataset(X, -AMOUNT)], callbacks=[lgb.early_stopping(1, verbose=False)],
    )  # fmt: skip


MODELS = {
    "booster": lambda lgb: lgb.train(SMALL, lgb.Dataset(X, AMOUNT)),
    "continued": continued,
    "folds": lambda lgb: lgb.cv(
        SMALL, lgb.Dataset(X, GRADE), nfold=2, return_cvbooster=True
    )["cvbooster"],
    "regressor": lambda lgb: lgb.LGBMRegressor(**SMALL).fit(X, AMOUNT, eval_X=X, eval_y=AMOUNT),
    "custom": lambda lgb: lgb.LGBMRegressor(objective=squared_error, **SMALL).fit(X, AMOUNT),
    "words": lambda lgb: lgb.LGBMClassifier(class_weight="balanced", **SMALL).fit(
        X, np.array(["z", "x", "y"])[GRADE]
    ),
    "1 and 2": lambda lgb: lgb.LGBMClassifier(**SMALL).fit(X, 1 + (GRADE > 0)),
    "ranker": lambda lgb: lgb.LGBMRanker(**SMALL).fit(X, GRADE, group=[30] * 10),
}  # fmt: skip
ATTRIBUTES = ["best_iteration", "best_score", "classes_", "n_classes_", "n_features_in_"]
ATTRIBUTES += ["evals_result_", "best_iteration_", "objective_", "feature_importances_"]


def answers(model):
    shuffled = X.assign(city=X["city"].cat.reorder_categories(["a", "b", "c"]))
    found = {"predict": np.array(model.predict(shuffled)).tolist()}
    if hasattr(model, "boosters"):
        return found
    if hasattr(model, "classes_"):
        found["proba"] = model.predict_proba(X).round(12).tolist()
    if hasattr(model, "get_params"):
        found["params"] = {name: model.get_params()[name] for name in [*SMALL, "class_weight"]}
    return found | {name: np.array(getattr(model, name, None)).tolist() for name in ATTRIBUTES}


@pytest.fixture(scope="module")
def made_by_lightgbm():
    models = {name: make(real) for name, make in MODELS.items()}
    found = {name: (pickle.dumps(model), answers(model)) for name, model in models.items()}
    return found | {"unfitted": pickle.dumps(real.LGBMClassifier(**SMALL))}


@pytest.mark.parametrize("name", MODELS)
def test_lightgbms_pickles_load_as_hornbeams(made_by_lightgbm, patched, name):
    stored, expected = made_by_lightgbm[name]
    model = pickle.loads(stored)
    assert type(model) is getattr(hb, type(model).__name__)
    assert answers(model) == expected
    stored_again = pickle.dumps(model)
    hb.unpatch_lightgbm()
    assert answers(pickle.loads(stored_again)) == expected


def test_lightgbms_estimators_can_be_fitted_again(made_by_lightgbm, patched):
    unfitted = pickle.loads(made_by_lightgbm["unfitted"])
    assert not hasattr(unfitted, "classes_")
    expected = hb.LGBMClassifier(**SMALL).fit(X, GRADE).predict_proba(X)
    assert np.array_equal(clone(unfitted).fit(X, GRADE).predict_proba(X), expected)
    earlier = pickle.loads(made_by_lightgbm["1 and 2"][0])
    later = unfitted.fit(X, 1 + (GRADE > 0), init_model=earlier)
    assert (later.n_estimators_, later.classes_.tolist()) == (8, [1, 2])


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_made_under_the_patch_is_hornbeams_without_it(patched, name):
    model = MODELS[name](patched)
    stored, expected = pickle.dumps([model, type(model)]), answers(model)
    hb.unpatch_lightgbm()
    loaded, kind = pickle.loads(stored)
    assert type(loaded) is kind is type(model) and "lightgbm" not in sys.modules
    assert answers(loaded) == expected


def test_what_lightgbm_lacks_survives_its_layout(patched):
    table = X.assign(note=np.where(GRADE > 0, "a good one", "a bad one"), day=pd.Timestamp(0))
    labels = np.c_[GRADE > 0, GRADE > 1, AMOUNT < 1].astype(int)
    model = hb.HornbeamClassifier(text_feature=["note"], **SMALL).fit(table, labels)
    for twin in (model.to_lightgbm(), pickle.loads(pickle.dumps(model, protocol=3))):
        assert np.array_equal(twin.predict(table), model.predict(table))
        assert twin.get_params() == model.get_params()
    hb.unpatch_lightgbm()
    sys.modules.update(REAL_MODULES)
    with pytest.raises(hb.HornbeamError, match="one label a row"):
        model.to_lightgbm()


@pytest.mark.parametrize("name", [name for name in MODELS if name != "folds"])
def test_what_is_stored_under_lightgbms_names_is_in_lightgbms_layout(patched, name):
    model = MODELS[name](patched)
    stored, expected = pickle.dumps(model, protocol=3), answers(model)
    assert answers(pickle.loads(stored)) == expected
    hb.unpatch_lightgbm()
    sys.modules.update(REAL_MODULES)
    loaded = pickle.loads(stored)
    assert type(loaded) is getattr(real, type(model).__name__)
    assert answers(loaded) == expected
