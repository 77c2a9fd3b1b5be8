"""The closed forms against the definition of Shapley values, summed over every coalition."""

import itertools
import math

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.patch import shapley

WIDTH = 4
COALITIONS = [s for size in range(WIDTH + 1) for s in itertools.combinations(range(WIDTH), size)]
SETTINGS = [
    {},
    {"zero_as_missing": True, "num_leaves": 20},
    {"objective": "multiclass", "num_class": 3},
    {"min_gain_to_split": 1e9},
]


def trained(settings, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(400, WIDTH)).round(1)
    X[:, 2] = random.integers(0, 40, 400)
    X[random.random(400) < 0.2, 1] = np.nan
    score = X[:, 0] * (X[:, 2] % 3 == 0) + np.isnan(X[:, 1]) + X[:, 0] * X[:, 3]
    params = {"num_leaves": 9, "min_data_in_leaf": 3, "min_data_per_group": 5, "cat_smooth": 1}
    data = hb.Dataset(X, np.digitize(score, [0, 1]), categorical_feature=[2])
    booster = hb.train({**params, "verbosity": -1, "num_threads": 1, **settings}, data, 3)
    # Missing where training saw nothing missing, zeros, and an unknown category.
    return booster, np.vstack([X[:4], [np.nan, 0, 99, 0], [0, np.nan, np.nan, np.nan]]), X[4:11]


def values_of(worth, ignored=None):
    """Each player's Shapley value in the game `worth`, which `ignored` does not play."""
    players = WIDTH - (ignored is not None)
    return np.array(
        [
            sum(
                (worth({*others, player}) - worth({*others})) / math.comb(players - 1, len(others))
                for others in COALITIONS
                if player not in others and ignored not in (*others, player)
            )
            / players
            + 0 * worth(set())
            for player in range(WIDTH)
        ]
    )


def conditional_mean(node, row, known):
    """Follows `row` at the splits on known features, and the training rows at the others."""
    if "leaf_value" in node:
        return node["leaf_value"]
    sides = node["left_child"], node["right_child"]
    means = [conditional_mean(side, row, known) for side in sides]
    if node["split_feature"] not in known:
        counts = [side.get("internal_count", side.get("leaf_count")) for side in sides]
        return np.average(means, weights=counts)
    value = row[node["split_feature"]]
    if node["decision_type"] == "==":
        return means[value not in map(int, node["threshold"].split("||"))]
    missing = {"None": False, "NaN": np.isnan(value), "Zero": np.nan_to_num(value) == 0}
    if missing[node["missing_type"]]:
        return means[not node["default_left"]]
    return means[int(np.nan_to_num(value) > node["threshold"])]


@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_interactions(seed):
    booster, rows, _ = trained(SETTINGS[seed], seed)
    trees, outputs = booster.dump_model()["tree_info"], booster.num_model_per_iteration()
    found = shapley.interactions(booster.model, rows)
    for row, values in zip(rows, found, strict=True):
        worths = {
            frozenset(known): np.reshape(
                [conditional_mean(t["tree_structure"], row, known) for t in trees], (-1, outputs)
            ).sum(axis=0)
            for known in COALITIONS
        }
        for player in range(WIDTH):
            present = values_of(lambda s, w=worths, p=player: w[frozenset(s | {p})], player)
            absent = values_of(lambda s, w=worths: w[frozenset(s)], player)
            others = np.arange(WIDTH) != player
            assert values[player, others] == pytest.approx((present - absent)[others] / 2)
    contributions = booster.predict(rows, pred_contrib=True).reshape(len(rows), outputs, -1)
    assert found.sum(axis=2) == pytest.approx(contributions[..., :-1].transpose(0, 2, 1))
    assert shapley.expected_values(booster.model) == pytest.approx(contributions[0, :, -1])


@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_interventional_values(seed):
    booster, rows, background = trained(SETTINGS[seed], seed)
    found = shapley.interventional(booster.model, rows, background)
    for row, values in zip(rows, found, strict=True):

        def worth(known, row=row):
            mixed = np.where([at in known for at in range(WIDTH)], row, background)
            return booster.predict(mixed, raw_score=True).reshape(len(mixed), -1).mean(axis=0)

        assert values == pytest.approx(values_of(worth))
        assert shapley.expected_values(booster.model, background) == pytest.approx(worth(set()))
