"""Every limit of docs/architecture.md is refused by name, before a number can wrap."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.boosting import trainer
from hornbeam.boosting.growth import assemble
from hornbeam.data import binned, find_bins
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.scoring.scorer import Scorer
from hornbeam.model.tree import Tree

X = np.random.default_rng(0).integers(0, 50, (4000, 2)).astype(float)
Y = X[:, 0] % 7 + X[:, 1]
QUIET = {"verbosity": -1}


def repeated(value, *shape):
    """An array of any size that takes no memory."""
    return np.broadcast_to(value, shape)


def test_rows_in_one_process():
    rows = hb.Dataset(repeated(np.int8(1), 2**31, 2), repeated(np.int8(1), 2**31))
    with pytest.raises(DataError, match="2,147,483,647 rows and this one has 2,147,483,648"):
        rows.construct()


def test_rows_over_all_ranks(monkeypatch):
    monkeypatch.setattr(trainer, "MAX_TOTAL_ROWS", 3999)
    with pytest.raises(DataError, match="4,000 rows; the limit is 3,999"):
        hb.train(QUIET, hb.Dataset(X, Y), 1)


@pytest.mark.parametrize("width", [2**25 + 1, 2**32 + 1])
def test_columns(width):
    matrix = scipy.sparse.csr_array(([1.0], [width - 1], [0, 1, 1]), (2, width))
    with pytest.raises(DataError, match=f"{width:,} columns and the limit is 33,554,432"):
        hb.Dataset(matrix, [0, 1]).construct()


def test_bins_of_all_features(monkeypatch):
    left, right = (hb.Dataset(X[:, [j]], Y, feature_name=[f"x{j}"]).construct() for j in (0, 1))
    for module in (find_bins, binned):
        monkeypatch.setattr(module, "MAX_TOTAL_BINS", 60)
    with pytest.raises(DataError, match="bins and the limit is 60"):
        hb.Dataset(X, Y).construct()
    with pytest.raises(DataError, match="bins and the limit is 60"):
        left.add_features_from(right)


@pytest.mark.parametrize(
    "setting", [{"max_bin": 2**16}, {"num_leaves": 2**17 + 1}, {"num_grad_quant_bins": 2**28 + 1}]
)
def test_parameters(setting):
    with pytest.raises(ParameterError, match=next(iter(setting))):
        hb.train(QUIET | setting, hb.Dataset(X, Y), 1)


def test_the_most_quantized_levels_do_not_wrap():
    # With one bin holding 2^17 rows, the hessians' packed sum is as large as it gets.
    x = (np.arange(2**18) >= 2**17).astype(float)
    params = {"use_quantized_grad": True, "num_grad_quant_bins": 2**28, "learning_rate": 1}
    model = hb.train(QUIET | params | {"num_threads": 1}, hb.Dataset(x[:, None], x), 1)
    np.testing.assert_allclose(model.predict([[0], [1]]), [0, 1], atol=1e-6)


def test_category_codes():
    with pytest.raises(DataError, match="up to 16,777,215"):
        hb.Dataset(X + 2**24, Y, categorical_feature=[0]).construct()


def test_category_sets_of_a_tree(monkeypatch):
    monkeypatch.setattr(assemble, "MAX_CATEGORY_WORDS", 1)
    with pytest.raises(DataError, match=r"category sets could take .* the limit is 4\."):
        hb.train(QUIET, hb.Dataset(X, Y, categorical_feature=[0, 1]), 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"leaf_value": repeated(0.0, 2**17)}, "2,147,483,648 leaves"),
        ({"cat_threshold": repeated(np.uint32(0), 2**18)}, "17,179,869,184 bytes of category"),
    ],
)
def test_size_of_a_model(arrays, message):
    with pytest.raises(DataError, match=message):
        Scorer([replace(Tree.constant(0.0, 1), **arrays)] * 2**14, 1)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "l1"},
        {"objective": "l1", "boost_from_average": False},
        {"objective": "quantile"},
        {"objective": "quantile", "alpha": [0.1, 0.9], "tree_output": "shared"},
    ],
)
def test_quantiles_of_huge_labels_are_refused_and_a_few_such_outliers_are_not(params):
    x = np.random.default_rng(0).normal(size=(300, 3))
    params, largest = {**params, "verbosity": -1}, np.finfo(float).max
    with pytest.raises(DataError, match="would predict a number beyond"):
        hb.train(params, hb.Dataset(x, np.sign(x[:, 0] + 0.3) * largest), 6)
    y = x[:, 0].copy()
    y[0] = -largest
    assert np.abs(hb.train(params, hb.Dataset(x, y), 6).predict(x)).max() < 5
