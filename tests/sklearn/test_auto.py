"""`AutoClassifier` and `AutoRegressor`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb
from hornbeam.errors import ParameterError
from tests.fit.tables import QUICK, orders

X, Y = orders()
FAST = {"effort": "fast", **QUICK}
# As for scikit-learn's own forests, which also draw rows.
_DRAWN = "A weighted row is in one fold, and its copies would be in several."
NOT_AS_COPIES = {
    f"check_sample_weight_equivalence_on_{kind}_data": _DRAWN for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
@parametrize_with_checks(
    [hb.AutoClassifier(**FAST), hb.AutoRegressor(**FAST)],
    expected_failed_checks=lambda estimator: NOT_AS_COPIES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_regressor_is_fit():
    rows = {"groups": np.arange(300) // 3}
    model = hb.AutoRegressor(**FAST, max_depth=3, random_state=4).fit(X, Y, 1 + Y.abs(), **rows)
    expected = hb.fit(X, Y, weight=1 + Y.abs(), max_depth=3, seed=4, **rows, **FAST)
    assert model.model_._text() == expected._text()
    assert np.array_equal(model.predict_interval(X, 0.8), expected.predict_interval(X, 0.8))
    assert list(model.feature_names_in_) == list(X)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_.argmax() == 0


def test_the_estimator_and_not_the_label_settles_the_task():
    grade = np.digitize(Y, [0, 2])
    assert hb.AutoRegressor(**FAST).fit(X, grade).model_.classes is None
    assert set(hb.AutoClassifier(**FAST).fit(X, grade * 10).predict(X)) == {0, 10, 20}
    with pytest.raises(ParameterError, match="does not suit AutoRegressor"):
        hb.AutoRegressor(objective="binary").fit(X, Y > 1)


def test_probabilities_are_in_the_order_of_the_classes():
    label = pd.cut(Y, [-99, 0, 2, 99, 100], labels=["low", "mid", "high", "unused"])
    model = hb.AutoClassifier(**FAST).fit(X, label)
    assert list(model.classes_) == model.model_.classes == ["high", "low", "mid"]
    assert model.score(X, label) > 0.8
    assert model.model_.evaluate(X.assign(amount=label))["accuracy"] == model.score(X, label)


def test_any_parameter_can_be_searched():
    search = GridSearchCV(hb.AutoRegressor(**FAST), {"lambda_l2": [1e4, 1]}, cv=2).fit(X, Y)
    assert clone(search.best_estimator_).get_params()["lambda_l2"] == 1
    with pytest.raises(ParameterError, match="mean 'num_leaves'"):
        hb.AutoRegressor(num_leafs=3).fit(X, Y)
