import pickle

import numpy as np
import pytest

import hornbeam as hb
from tests.tools.tables import ESTIMATOR, PARAMS, numbers, sales

pytestmark = pytest.mark.tools

CATEGORIES = {"min_data_per_group": 5, "cat_smooth": 1}


@pytest.fixture
def shap(tool):
    return tool("shap")


def with_text():
    X, y = sales()
    return X.assign(note=np.where(y > 1.5, "very good sale", "a poor sale")), y


def with_numbered_shops():
    X, y = sales()
    shops = X["shop"].cat.rename_categories(lambda name: 100 + 7 * int(name.split()[1]))
    return X.assign(shop=shops).drop(columns="day"), y


def estimator(kind, X, y, **fitting):
    model = kind(**ESTIMATOR, **CATEGORIES).fit(X, y, **fitting)
    return model, model.booster_


def booster(X, y, **options):
    model = hb.train(PARAMS | CATEGORIES, hb.Dataset(X, y, **options), 5)
    return model, model


def fitted(X, y):
    model = hb.fit(X, y, num_iterations=3, num_threads=1, verbosity=-1)
    return model, model.to_lightgbm()


# A name: the table, and what makes a model and its Booster from it.
CASES = {
    "booster": (sales, booster),
    "numbers": (numbers, booster),
    "numbered categories": (with_numbered_shops, booster),
    "text": (with_text, lambda X, y: booster(X, y, text_feature=["note"])),
    "model": (sales, lambda X, y: (booster(X, y)[0].model, booster(X, y)[0])),
    "fit": (sales, fitted),
    "classes on numbers": (
        numbers,
        lambda X, y: booster(X, np.array(["a", "b", "c"])[np.digitize(y, [0, 1])]),
    ),
    "estimator on numbers": (
        numbers,
        lambda X, y: estimator(hb.LGBMClassifier, X, np.digitize(y, [0, 1])),
    ),
    "two outputs": (sales, lambda X, y: estimator(hb.LGBMRegressor, X, np.c_[y, X["size"]])),
    "regressor": (sales, lambda X, y: estimator(hb.LGBMRegressor, X, y)),
    "binary": (sales, lambda X, y: estimator(hb.HornbeamClassifier, X, y > 1)),
    "three classes": (sales, lambda X, y: estimator(hb.LGBMClassifier, X, np.digitize(y, [0, 1]))),
}


@pytest.fixture(params=CASES)
def case(request, lgb):
    table, make = CASES[request.param]
    X, y = table()
    model, its_booster = make(X, y)
    assert type(its_booster) is hb.Booster
    return model, its_booster, X[::20], X[1::30]


def assert_adds_up(explanation, its_booster, X):
    columns = (1, 2) if explanation.values.ndim - explanation.base_values.ndim == 2 else 1
    total = explanation.values.sum(axis=columns) + explanation.base_values
    assert total == pytest.approx(its_booster.predict(X, raw_score=True), abs=1e-6)
    assert explanation.feature_names == list(X)


def test_values_are_the_models_own(shap, case):
    model, its_booster, X, _ = case
    own = its_booster.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1)
    for explainer in (shap.TreeExplainer(model), shap.Explainer(model)):
        assert explainer.expected_value == pytest.approx(own[0, :, -1].squeeze())
        explanation = explainer(X)
        assert np.array_equal(explanation.values, own[..., :-1].transpose(0, 2, 1).squeeze())
        assert_adds_up(explanation, its_booster, X)


def test_interactions(shap, case):
    model, its_booster, X, _ = case
    explainer = shap.TreeExplainer(model)
    explanation = explainer(X, interactions=True)
    assert explanation.values.sum(axis=2) == pytest.approx(explainer(X).values)
    assert_adds_up(explanation, its_booster, X)
    assert explainer.shap_interaction_values(X.iloc[3]) == pytest.approx(explanation.values[3])


def test_a_background(shap, case):
    model, its_booster, X, background = case
    mean = its_booster.predict(background, raw_score=True).mean(axis=0)
    for kind in (shap.TreeExplainer, shap.Explainer):
        explanation = pickle.loads(pickle.dumps(kind(model, background)))(X)
        assert explanation.base_values[0] == pytest.approx(mean)
        assert_adds_up(explanation, its_booster, X)


def test_interactions_on_numbers_are_those_that_shap_works_out(shap):
    X, y = numbers()
    explainer = shap.TreeExplainer(booster(X, y)[0])
    theirs = shap.TreeExplainer.shap_interaction_values.__wrapped__(explainer, X[:30])
    assert abs(np.triu(theirs, 1)).max() > 1e-3
    assert explainer.shap_interaction_values(X[:30]) == pytest.approx(theirs, abs=1e-9)


def test_what_would_be_wrong_is_refused(shap):
    X, y = sales()
    model, _ = booster(X, y)
    with pytest.raises(hb.HornbeamError, match="in the model's order"):
        shap.TreeExplainer(model)(X[X.columns[::-1]])
    with pytest.raises(hb.HornbeamError, match="model_output must be 'raw'"):
        shap.TreeExplainer(model, X, model_output="log_loss")
    with pytest.raises(hb.HornbeamError, match="no background"):
        shap.TreeExplainer(model, X).shap_interaction_values(X)
    plain = numbers()[0]
    with pytest.raises(hb.HornbeamError, match="in the model's order"):
        shap.TreeExplainer(booster(plain, y)[0], plain)(plain[plain.columns[::-1]])


def test_other_models_are_left_to_shap(shap, tool):
    X, y = numbers()
    tree = tool("sklearn.tree").DecisionTreeRegressor(max_depth=3).fit(X, y)
    explanation = shap.Explainer(tree)(X)
    assert explanation.values.sum(axis=1) + explanation.base_values == pytest.approx(
        tree.predict(X)
    )
