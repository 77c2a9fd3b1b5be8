import zlib

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from hornbeam.errors import ParameterError
from hornbeam.model.file.text_format import from_text
from hornbeam.model.scoring.quadrature import gauss_legendre
from tests.model import reference
from tests.model.forests import (
    MODELS,
    forest_of,
    lightgbm_model,
    predicted,
    random_rows,
    random_tree,
    renumbered,
    table,
)


@pytest.mark.parametrize("seed", range(6))
def test_equals_shapleys_definition(seed):
    random = np.random.default_rng(seed)
    width = 1 + seed % 5
    trees = [random_tree(random, size, width, chain=seed > 3) for size in (1, 2, 7, 25)]
    trees[-1] = renumbered(random, trees[-1])
    rows = random_rows(random, 6, width)
    expected = [reference.shapley_values(trees, row) for row in rows]
    assert_allclose(predicted(forest_of(trees, width), rows, "contrib"), expected, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in MODELS if "linear" not in name])
def test_agrees_with_lightgbm(name):
    theirs, rows = lightgbm_model(name), table()[0][:140]
    forest = from_text(theirs.model_to_string())
    for start, count in [(0, None), (1, 2)][: 1 if name == "no split" else 2]:
        found = predicted(forest, rows, "contrib", start_round=start, num_rounds=count)
        expected = theirs.predict(rows, start, count, pred_contrib=True, num_threads=1)
        assert found.shape == expected.shape
        assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("width", [3, 300])
def test_sums_to_the_raw_score_however_deep_the_tree(width):
    random = np.random.default_rng(0)
    tree = random_tree(random, 400, width, categorical=0, chain=True)
    tree.threshold[:] = -3
    forest, rows = forest_of([tree], width), random.normal(size=(40, width))
    assert predicted(forest, rows, "leaf").max() > 300
    assert_allclose(predicted(forest, rows, "contrib").sum(1), predicted(forest, rows), atol=1e-11)


def test_a_path_through_sixty_features_loses_no_digits():
    random = np.random.default_rng(0)
    tree = random_tree(random, 61, 60, categorical=0, chain=True)
    tree.split_feature[:], tree.threshold[:], tree.leaf_count[:] = np.arange(60), -1.5, 2
    tree.internal_count[:] = 2 * np.arange(61, 1, -1)
    row = random.normal(size=60)
    found = predicted(forest_of([tree], 60), row[None], "contrib")[0, :-1]
    scale = np.abs(tree.leaf_value).max()
    assert_allclose(found, reference.exact_path_values(tree, row), rtol=0, atol=1e-13 * scale)


@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_sparse_rows_give_sparse_values_as_in_lightgbm(name):
    theirs, dense = lightgbm_model(name), table()[0]
    forest, rows = from_text(theirs.model_to_string()), scipy.sparse.csr_matrix(dense)
    found, expected = predicted(forest, rows, "contrib"), theirs.predict(rows, pred_contrib=True)
    assert type(found) is type(expected)
    found, expected = (
        scipy.sparse.hstack(m if name != "binary" else [m]) for m in (found, expected)
    )
    assert_allclose(found.toarray(), expected.toarray(), rtol=0, atol=1e-12)
    assert_array_equal(found.toarray(), predicted(forest, dense, "contrib"))


def test_unused_features_of_a_wide_table_get_nothing():
    random, width = np.random.default_rng(0), 500
    tree = random_tree(random, 6, 3)
    rows = random_rows(random, 4, width)
    expected = np.zeros((4, width + 1))
    expected[:, [7, 107, 207, -1]] = [reference.shapley_values([tree], r[7:208:100]) for r in rows]
    tree.split_feature[:] = 100 * tree.split_feature + 7
    forest = forest_of([tree], width)
    assert_allclose(predicted(forest, rows, "contrib"), expected, atol=1e-12)
    sparse = predicted(forest, scipy.sparse.csr_array(rows), "contrib")
    assert_allclose(sparse.toarray(), expected, atol=1e-12)


def test_linear_trees_are_refused():
    forest = from_text(lightgbm_model("linear").model_to_string())
    with pytest.raises(ParameterError, match="linear trees"):
        predicted(forest, table()[0], "contrib")


@pytest.mark.parametrize("order", [1, 2, 3, 8, 31, 200])
def test_quadrature_is_exact_for_polynomials(order):
    points, weights = gauss_legendre(order)
    degrees = np.arange(2 * order)
    assert_allclose(points ** degrees[:, None] @ weights, 1 / (degrees + 1), rtol=1e-13)


def test_quadrature_has_the_same_bits_on_every_machine():
    rules = b"".join(np.array(gauss_legendre(order)).tobytes() for order in range(1, 41))
    assert zlib.crc32(rules) == 0xE1CC3813
