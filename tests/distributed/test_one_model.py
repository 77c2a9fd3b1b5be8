"""However the rows are divided, the model file is that of one machine."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.launch import run_threads
from tests.boosting.modes import MODES, OBJECTIVES, label_for
from tests.comm.ranks import REPOSITORY
from tests.distributed import solar_flare
from tests.distributed.ranks import QUIET, assert_one_model, dataset, on_ranks, shares
from tests.tables import CATEGORICAL, mixed_table

ROWS = 900
X, SIGNAL = mixed_table(ROWS)
RANDOM = np.random.default_rng(1)
WEIGHT = RANDOM.choice([0, 0.5, 1, 7], ROWS, p=[0.05, 0.3, 0.5, 0.15])
# The last row is a query of its own, and no share of the rows cuts one.
QUERY = np.append(np.arange(ROWS - 1) // 15, ROWS)
BINARY, GRADES = label_for("binary", SIGNAL), label_for("lambdarank", SIGNAL)
SMALL = {"num_leaves": 12, "min_data_in_leaf": 5, "min_data_per_group": 10}
BAGGED = {"bagging_fraction": 0.6, "bagging_freq": 1}


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective(objective):
    params = SMALL | {"objective": objective, "num_class": 3 if "multi" in objective else 1}
    fields = {"categorical_feature": CATEGORICAL}
    if "rank" in objective:
        fields |= {"query": QUERY, "position": np.arange(ROWS) % 15}
    y = label_for(objective, SIGNAL)
    assert_one_model(params, X, y, [shares(ROWS, size) for size in (1, 2)], 3, **fields)
    scores = np.random.default_rng(0).normal(size=(ROWS, params["num_class"])) / 4
    fields |= {"weight": WEIGHT, "init_score": scores}
    assert_one_model(params, X, y, [shares(ROWS, size) for size in (3, 5)], 3, **fields)


@pytest.mark.parametrize("learner", ["data", "feature", "voting"])
@pytest.mark.parametrize("mode", MODES)
def test_every_mode(mode, learner):
    """Voting is exact here, because it elects more features than there are."""
    layouts = {"data": None, "feature": [[slice(None)] * 3], "voting": [shares(ROWS, 5)]}[learner]
    params = SMALL | MODES[mode] | {"objective": "binary", "tree_learner": learner}
    assert_one_model(params, X, BINARY, layouts, categorical_feature=CATEGORICAL, weight=WEIGHT)


@pytest.mark.parametrize("learner", ["data", "feature", "voting"])
def test_forced_splits_and_one_that_the_rows_forbid(learner, tmp_path):
    forced = {"feature": 2, "threshold": 0, "left": {"feature": 0, "threshold": 9}}
    (tmp_path / "splits.json").write_text(json.dumps(forced))
    params = {"forcedsplits_filename": str(tmp_path / "splits.json"), "tree_learner": learner}
    parts = [slice(None)] * 2 if learner == "feature" else shares(ROWS, 3)
    assert "split_feature=2 " in assert_one_model(SMALL | params, X, SIGNAL, [parts])


def test_a_custom_objective_with_negative_hessians():
    def objective(scores, rows):
        return scores - rows.get_label(), np.where(rows.get_label() > 4, -0.5, 1.0)

    assert_one_model(SMALL | {"objective": objective}, X, SIGNAL)


def test_bagging_by_query():
    params = SMALL | BAGGED | {"objective": "lambdarank", "bagging_by_query": True}
    assert_one_model(params, X, GRADES, query=QUERY)


def test_with_row_ids_the_rows_may_be_anywhere():
    layout = np.split(np.random.default_rng(0).permutation(ROWS), [100, 100, 700])
    params = SMALL | BAGGED | {"bin_construct_sample_cnt": 300}
    assert_one_model(params, X, SIGNAL, [layout], row_id=np.arange(ROWS))


def test_ranks_with_one_class_and_with_a_column_all_missing():
    order = np.argsort(BINARY, kind="stable")
    x, y = X[order], BINARY[order]
    x[: int(0.55 * ROWS), 0] = np.nan
    assert_one_model(SMALL | {"objective": "binary"}, x, y)


def test_a_rank_whose_weights_are_all_zero():
    assert_one_model(SMALL, X, SIGNAL, weight=(np.arange(ROWS) >= 0.3 * ROWS) * 1.0)


def test_dense_and_sparse_ranks_together():
    def train(rows, comm):
        x = scipy.sparse.csr_matrix(X) if comm and comm.rank == 1 else X
        return hb.train(QUIET | SMALL, dataset(x, SIGNAL, rows), 4, comm=comm)

    assert on_ranks(train, shares(ROWS, 3)) == train(slice(None), None).model_to_string()


@pytest.mark.parametrize("absent", [None, np.nan])
def test_categories_that_no_other_rank_has(absent):
    """Where a rank has no town at all, pandas gives the column another type."""
    towns = np.array([f"town {(ROWS - row) // 100}" for row in range(ROWS)], object)
    towns[: int(0.1 * ROWS)] = absent
    y = SIGNAL + 3 * (np.arange(ROWS) // 100 % 2)

    def train(rows, comm):
        frame = pd.DataFrame({"size": X[rows, 0], "town": towns[rows].tolist()})
        return hb.train(QUIET | SMALL, hb.Dataset(frame, y[rows]), 4, comm=comm)

    expected = train(slice(None), None).model_to_string()
    assert "cat_threshold=" in expected
    for size in (2, 3, 5):
        assert on_ranks(train, shares(ROWS, size)) == expected


def test_continued_training():
    first = hb.train(QUIET | SMALL, hb.Dataset(X[::2], SIGNAL[::2]), 2)

    def train(rows, comm):
        return hb.train(QUIET | SMALL, dataset(X, SIGNAL, rows), 2, init_model=first, comm=comm)

    assert on_ranks(train, shares(ROWS, 5)) == train(slice(None), None).model_to_string()


@pytest.mark.parametrize(
    ("objective", "metrics"),
    [
        ("binary", ["auc", "binary_logloss", "average_precision"]),
        ("lambdarank", ["ndcg", "map"]),
        ("multiclass", ["multi_logloss", "auc_mu"]),
    ],
)
def test_metrics_and_early_stopping_are_global(objective, metrics):
    held, signal = mixed_table(ROWS, seed=5)
    labels = (signal > 1) * 1.0 if objective == "binary" else np.digitize(signal, [0, 2]) * 1.0
    params = QUIET | {"objective": objective, "metric": metrics, "learning_rate": 0.8}
    params |= {"early_stopping_round": 2, "num_class": 3 if objective == "multiclass" else 1}

    def train(comm, rows, held_rows):
        history, fields = {}, {"query": QUERY, "weight": WEIGHT}
        data = dataset(X, label_for(objective, SIGNAL), rows, **fields)
        valid = [data, dataset(held, labels, held_rows, **fields)]
        callbacks = [hb.record_evaluation(history)]
        booster = hb.train(params, data, 40, valid, callbacks=callbacks, comm=comm)
        return booster.best_iteration, history, booster.model_to_string()

    expected, parts = train(None, slice(None), slice(None)), shares(ROWS, 5)
    assert 0 < expected[0] < 30
    assert run_threads(lambda c: train(c, parts[c.rank], parts[4 - c.rank]), 5) == [expected] * 5


@pytest.mark.parametrize(
    "table", [solar_flare.ten_small_categories, solar_flare.one_feature_of_two_bins]
)
def test_split_records_longer_than_the_histograms(table):
    solar_flare.check(table)


def test_the_same_with_every_index_checked():
    code = """
from tests.distributed import solar_flare
from hornbeam.runtime.kernel import CHECKED
assert CHECKED
solar_flare.check(solar_flare.ten_small_categories)
solar_flare.check(solar_flare.one_feature_of_two_bins)
"""
    environment = os.environ | {"HORNBEAM_CHECKED": "1"}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=REPOSITORY, check=True)
