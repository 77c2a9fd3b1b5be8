import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.columns.schema import Feature, Schema
from hornbeam.errors import ParameterError
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.file.text_format import from_text
from hornbeam.model.reports import inspection
from hornbeam.model.reports.dump import dump_model, node_rows
from hornbeam.tasks.task import Labels
from tests.model.forests import forest_of, lightgbm_model, predicted, random_tree, table

NAMES = ["binary", "multiclass", "forest", "linear", "custom", "monotone", "no split"]


def both(name):
    return from_text(lightgbm_model(name).model_to_string()), lightgbm_model(name)


def assert_alike(ours, theirs, key=None):
    """Equal, but for LightGBM's holding gains as float32 and printing 16 digits."""
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        for name in theirs:
            assert_alike(ours[name], theirs[name], name)
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif not isinstance(theirs, float):
        assert ours == theirs, key
    else:
        assert ours == pytest.approx(theirs, rel=1e-6 if key == "split_gain" else 1e-14, abs=0), key


@pytest.mark.parametrize("name", NAMES)
def test_the_dump_is_lightgbms(name):
    forest, theirs = both(name)
    assert_alike(json.loads(json.dumps(dump_model(forest), allow_nan=False)), theirs.dump_model())


def test_a_dump_of_some_rounds():
    forest, theirs = both("multiclass")
    assert_alike(dump_model(forest, 2, 3)["tree_info"], theirs.dump_model(3, 2)["tree_info"])


@pytest.mark.parametrize("name", NAMES)
def test_the_node_table_is_lightgbms(name):
    forest, theirs = both(name)
    ours, expected = pd.DataFrame(node_rows(forest)), theirs.trees_to_dataframe()
    pd.testing.assert_frame_equal(ours, expected, check_dtype=False, check_exact=False, rtol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_importance_and_bounds_are_lightgbms(name):
    forest, theirs = both(name)
    for kind in ("split", "gain"):
        for rounds in (None, 1):
            found = inspection.feature_importance(forest, kind, rounds)
            assert_allclose(found, theirs.feature_importance(kind, rounds), rtol=1e-6, strict=True)
    assert inspection.bounds(forest) == (theirs.lower_bound(), theirs.upper_bound())


@pytest.mark.parametrize("bins", [None, 3, 100, "auto", [-1, 0, 1]])
@pytest.mark.parametrize("feature", [3, "Column_4", 5])
def test_the_split_histogram_is_lightgbms(feature, bins):
    forest, theirs = both("multiclass")
    found = inspection.split_value_histogram(forest, feature, bins)
    for ours, expected in zip(found, theirs.get_split_value_histogram(feature, bins), strict=True):
        assert_allclose(ours, expected, rtol=1e-12)


def test_setting_a_leaf_changes_this_forest_alone():
    forest, _ = both("regression")
    rows, other = table()[0], forest.copy()
    before, old = predicted(forest, rows), inspection.leaf_value(forest, 2, 1)
    inspection.set_leaf_value(forest, 2, 1, old + 5)
    reached = predicted(forest, rows, "leaf")[:, 2] == 1
    assert_allclose(predicted(forest, rows) - before, 5 * reached, atol=1e-12)
    assert_array_equal(predicted(other, rows), before)


def test_shuffling_moves_whole_rounds_within_the_range():
    forest, _ = both("multiclass")
    before = list(forest.trees)
    inspection.shuffle_rounds(forest, 1, 5)
    places = np.reshape([before.index(tree) for tree in forest.trees], (6, 3))
    assert_array_equal(places, places[:, :1] + [0, 1, 2])
    assert sorted(places[1:5, 0]) == [3, 6, 9, 12] != places[1:5, 0].tolist()


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (inspection.feature_importance, ["cover"], "'split' or 'gain'"),
        (inspection.split_value_histogram, [0], "categorical feature 'Column_0'"),
        (inspection.split_value_histogram, ["size"], "no feature 'size'"),
        (inspection.split_value_histogram, [6], "0 to 5"),
        (inspection.leaf_value, [6, 0], "has 6 trees"),
        (inspection.leaf_value, [0, -1], "has 9 leaves"),
        (inspection.set_leaf_value, [0, 0, np.nan], "finite"),
    ],
)
def test_mistakes_are_named(function, arguments, message):
    with pytest.raises(ParameterError, match=message):
        function(both("binary")[0], *arguments)


def describe(forest):
    return hb.Model(forest, Pipeline(forest.schema), Labels()).describe()


def test_the_description_gives_the_models_facts():
    forest, theirs = both("multiclass")
    lines = [" ".join(line.split()) for line in str(describe(forest)).splitlines()]
    assert {"trees 18 (6 rounds of 3)", "features 6 (1 category, 5 number)", "leaves 9"} < set(
        lines
    )
    gain = theirs.feature_importance("gain")
    best = lines[lines.index("feature kind splits gain") + 1]
    assert best.startswith(f"Column_{gain.argmax()} ")
    assert f" {gain.max() / gain.sum():.1%} " in best
    assert lines[-1] == f"({np.sum(gain == 0)} never used)"
    assert "trees      0" in str(describe(forest_of([], 2)))


def test_names_in_a_description_stay_text():
    forest = forest_of([random_tree(np.random.default_rng(0), 30, 2)], 2)
    forest.schema = Schema((Feature("<script>&"), Feature("a\n\x1b[2J")))
    forest.parameters["boosting"] = "<b>"
    page, text = describe(forest)._repr_html_(), str(describe(forest))
    assert "&lt;script&gt;&amp;" in page
    assert "<script>" not in page
    assert "<b>" not in page
    assert "<script>&" in text
    assert "a\\n\\x1b[2J" in text
