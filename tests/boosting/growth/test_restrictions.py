import json

import numpy as np
import pytest

from hornbeam.boosting.growth.settings import monotone_factors
from hornbeam.errors import ParameterError
from tests.boosting.modes import MODES
from tests.tables import fit, mixed_table

X, Y = mixed_table(4000)


def roots(params, rounds=4):
    trees = fit(params, X, Y, rounds).dump_model()["tree_info"]
    return [tree["tree_structure"] for tree in trees]


def paths(node):
    if "split_feature" not in node:
        return [set()]
    below = paths(node["left_child"]) + paths(node["right_child"])
    return [path | {node["split_feature"]} for path in below]


def test_every_path_stays_inside_one_interaction_group():
    groups = [set(group) for group in MODES["interactions"]["interaction_constraints"]]
    found = [path for root in roots(MODES["interactions"], 10) for path in paths(root)]
    assert all(any(path <= group for group in groups) for path in found)
    assert max(map(len, found)) == 3


def test_every_tree_begins_with_the_forced_splits_even_if_their_features_were_not_drawn():
    for root in roots(MODES["forced"] | {"feature_fraction": 0.3}):
        left, right = root["left_child"], root["right_child"]
        assert (root["split_feature"], root["threshold"]) == (2, 0.5)
        assert (left["split_feature"], round(left["threshold"], 1)) == (0, 0.5)
        assert (right["split_feature"], right["threshold"]) == (4, "1")


def test_a_forced_split_that_leaves_too_few_rows_is_left_free(tmp_path):
    path = tmp_path / "splits.json"
    path.write_text(
        json.dumps({"feature": 0, "threshold": 99, "left": {"feature": 1, "threshold": 0}})
    )
    assert roots({"forcedsplits_filename": str(path)}) == roots({})


def test_forced_edges_become_thresholds():
    thresholds = fit(MODES["forced_bins"] | {"max_bin": 3}, X, Y).trees_to_dataframe()
    assert set(thresholds.query("split_feature == 'Column_0'").threshold) == {-0.25, 0.125}


@pytest.mark.parametrize("name", ["cegb_penalty_feature_coupled", "cegb_penalty_feature_lazy"])
def test_a_costly_feature_is_left_out(name):
    assert fit({name: [1e-9] * 12}, X, Y).feature_importance()[0] > 0
    assert fit({name: [1e9] + [0] * 11}, X, Y).feature_importance()[0] == 0


def test_a_coupled_cost_is_paid_once():
    free, paying = (
        fit({"cegb_penalty_feature_coupled": [0, cost] + [0] * 10}, X, Y).trees_to_dataframe()
        for cost in (0, 0.5)
    )
    assert free.split_feature.equals(paying.split_feature)
    paid = (free.split_gain - paying.split_gain).dropna()
    assert paid[paid != 0].tolist() == [pytest.approx(0.5)]


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [(0.5, [0.5, 0.75, 0.875]), (1, [0, 0.5, 0.75]), (2.5, [0, 0, 1 - 0.5**0.5])],
)
def test_the_monotone_penalty_fades_with_depth(penalty, expected):
    np.testing.assert_allclose(monotone_factors(penalty)[:3], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": [1, 0]}, "2 values, but the data has 12"),
        ({"monotone_constraints": [1] * 12}, "'Column_3', which is categorical"),
        ({"interaction_constraints": [[0, 12]]}, r"\[0, 12\]"),
        ({"forcedsplits_filename": "absent.json"}, "absent.json"),
        ({"forcedbins_filename": "absent.json"}, "absent.json"),
        ({"max_bin_by_feature": [5]}, "1 values for 12"),
        ({"linear_tree": True, "monotone_constraints": [1] + [0] * 11}, "Linear leaves"),
    ],
)
def test_options_that_do_not_fit_the_data_are_refused(params, message):
    with pytest.raises(ParameterError, match=message):
        fit(params, X, Y)
