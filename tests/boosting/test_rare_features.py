"""Sparse features that are too rare to split are left out, and no tree changes for it."""

import lightgbm
import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.boosting import trainer
from tests.distributed.ranks import QUIET, dataset, on_ranks, shares

RANDOM = np.random.default_rng(0)
ROWS, WIDTH = 600, 120
# Every other feature is rare, some by just one row.
COUNTS = np.where(np.arange(WIDTH) % 2, RANDOM.integers(10, 200, WIDTH), np.arange(WIDTH) // 2 % 10)
STORED = np.column_stack([RANDOM.permutation(ROWS) < count for count in COUNTS])
DENSE = np.where(STORED, RANDOM.choice([-1, 1, 2, np.nan], STORED.shape, p=[0.1, 0.5, 0.3, 0.1]), 0)
DENSE[:, 8] = np.abs(DENSE[:, 8])
SPARSE = scipy.sparse.csr_array(DENSE)
Y = np.nan_to_num(DENSE) @ (RANDOM.normal(size=WIDTH) * 30 / (COUNTS + 3))
PARAMS = QUIET | {"min_data_in_leaf": 10, "num_leaves": 12, "min_data_in_bin": 1}
OPTIONS = {
    "plain": {},
    "sampled": {"feature_fraction": 0.6, "feature_fraction_bynode": 0.5, "extra_trees": True},
    "interactions": {"interaction_constraints": [[0, 1, 2, 3], list(range(31, 60))]},
    "by_feature": {"monotone_constraints": [0, 1, 0, -1] * 2 + [0] * 112},
    "factors": {"feature_contri": np.linspace(0.1, 1, WIDTH).tolist()},
    "linear": {"linear_tree": True},
    "dart": {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0, "zero_as_missing": True},
}


@pytest.fixture
def widths(monkeypatch):
    """How many features each backend was given."""
    seen, make_backend = [], trainer.make_backend

    def recording(config, setup):
        seen.append(setup.data.num_features)
        return make_backend(config, setup)

    monkeypatch.setattr(trainer, "make_backend", recording)
    return seen


@pytest.mark.parametrize("name", OPTIONS)
def test_the_model_is_that_of_the_dense_table(name, widths):
    def train(x):
        data, history = hb.Dataset(x, Y, categorical_feature=[8]), {}
        valid, record = data.create_valid(x[::3], Y[::3]), hb.record_evaluation(history)
        booster = hb.train(PARAMS | OPTIONS[name], data, 6, [valid], callbacks=[record])
        return booster.model_to_string(), history

    assert train(SPARSE) == train(DENSE)
    assert widths[0] < 0.7 * WIDTH < widths[1]


@pytest.mark.parametrize("learner", ["data", "feature"])
def test_ranks_count_rows_together(learner, widths):
    def train(rows, comm):
        params = PARAMS | {"tree_learner": learner}
        return hb.train(params, dataset(SPARSE, Y, rows), 4, comm=comm)

    parts = shares(ROWS, 5) if learner == "data" else [slice(None)] * 2
    assert on_ranks(train, parts) == train(slice(None), None).model_to_string()
    assert set(widths) == {WIDTH // 2}


def test_the_limit_may_change_during_training():
    def train(x):
        booster = hb.Booster(PARAMS, hb.Dataset(x, Y))
        for limit in (10, 2, 30):
            booster.reset_parameter({"min_data_in_leaf": limit}).update()
        return booster

    assert train(SPARSE).model_to_string() == train(DENSE).model_to_string()
    assert train(SPARSE).feature_importance()[::2].any()


def test_a_table_of_only_rare_features_gives_a_constant():
    booster = hb.train(PARAMS, hb.Dataset(SPARSE[:, ::2], Y), 3)
    np.testing.assert_allclose(booster.predict(DENSE[:, ::2]), Y.mean())


def test_the_file_of_a_very_wide_model_is_as_small_as_lightgbms():
    rare = scipy.sparse.random_array((ROWS, 20_000), density=0.005, rng=np.random.default_rng(0))
    x = scipy.sparse.hstack([SPARSE, rare], format="csr")
    booster = hb.train(PARAMS, hb.Dataset(x, Y), 3)
    text = booster.model_to_string()
    theirs, again = lightgbm.train(PARAMS, lightgbm.Dataset(x, Y), 3), hb.Booster(model_str=text)
    assert len(text) < 1.05 * len(theirs.model_to_string())
    assert "\nhornbeam_format=2\n" in text
    assert again.model_to_string() == text
    assert np.array_equal(again.predict(x), booster.predict(x))
    with pytest.raises(hb.errors.ModelFileError):
        hb.Booster(model_str=text.replace('"numbered": 20120', '"numbered": 20121'))
