"""The parts of the three strategies, and what they put on the wire."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.backends.cpu.backend import CpuBackend
from hornbeam.backends.records import FEATURE, NODE
from hornbeam.boosting.growth.strategies import by_rows, wire
from hornbeam.boosting.growth.strategies.base import divide_features
from hornbeam.comm import Communicator
from hornbeam.launch import run_threads
from tests.distributed.ranks import QUIET, assert_one_model, dataset, on_ranks, shares
from tests.tables import CATEGORICAL, mixed_table

X, Y = mixed_table(1500)
DEEP = {"num_leaves": 50, "min_data_in_leaf": 3, "min_data_per_group": 10}


def wide_table(rows=2000, columns=60):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    x[:, 30] = random.integers(0, 12, rows)
    return x, 2 * x[:, 7] + np.sin(2 * x[:, 55]) + 2 * (x[:, 30] % 3 == 0)


@pytest.mark.parametrize("seed", range(20))
def test_features_are_divided_in_order_and_about_evenly(seed):
    random = np.random.default_rng(seed)
    work, ranks = random.choice([0, 0, 2, 256], random.integers(1, 40)), random.integers(1, 9)
    bounds = divide_features(work, ranks)
    assert (bounds[0], bounds[-1], len(bounds)) == (0, len(work), ranks + 1)
    assert (np.diff(bounds) >= 0).all()
    assert np.diff(np.append(0, np.cumsum(work))[bounds]).max() <= work.sum() / ranks + work.max()


@pytest.mark.parametrize(
    ("count", "limit", "words"),
    [
        (1, 2**29, 1),
        (2, 2**29, 2),
        (2**17 - 1, 2**29, 2),
        (2**17, 2**29, 3),
        (2**33, 2**29, 3),
        (2**18 - 1, 5, 1),
        (2**20, 5, 2),
    ],
)
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_packed_histograms_add_up_at_the_extremes(count, limit, words, signs):
    features = np.zeros(2, FEATURE)
    features["offset"], features["num_bins"] = [0, 4], [4, 3]
    per_row = np.array([signs[0] * limit, signs[1] * limit, 1])[None, :, None]
    here, there = count // 3, count - count // 3
    local = [per_row * np.array([0, n // 2, n, n, 0, n, n]) for n in (here, there)]
    nodes = np.zeros(1, NODE)
    nodes["grad"], nodes["hess"], nodes["count"] = per_row.ravel() * count
    layout = np.zeros(1, np.int32), nodes, features, np.ones((1, 2), bool)
    wires, lengths = np.zeros((2, 21), np.int64), np.zeros(2, np.int64)
    for histograms, words_out in zip(local, wires, strict=True):
        wire.pack(histograms, *layout, np.array([0, 1, 2]), limit, words_out, lengths)
    assert lengths.tolist() == [3 * words, 2 * words]
    total = np.full_like(local[0], -1)
    for rank, block in enumerate(np.split(wires.sum(axis=0), np.cumsum(lengths))[:2]):
        wire.unpack(total, *layout, rank, rank + 1, limit, block)
    assert np.array_equal(total, local[0] + local[1])


def test_overlapped_parts_give_the_same_model(monkeypatch):
    started, start = [], Communicator.ireduce_scatter
    monkeypatch.setattr(by_rows, "PART_BINS", 500)
    monkeypatch.setattr(
        Communicator, "ireduce_scatter", lambda *a, **k: started.append(1) or start(*a, **k)
    )
    params = DEEP | {"feature_fraction_bynode": 0.7}
    assert_one_model(params, X, Y, rounds=2, categorical_feature=CATEGORICAL)
    assert started


@pytest.mark.parametrize("learner", ["data", "voting"])
def test_a_backend_whose_histograms_are_elsewhere(learner, monkeypatch):
    monkeypatch.setattr(CpuBackend, "histogram_pool", None, raising=False)
    monkeypatch.setattr(by_rows, "PART_BINS", 2000)
    params = DEEP | {"tree_learner": learner, "feature_fraction": 0.7}
    assert_one_model(params, X, Y, [shares(len(Y), 3)], 2, categorical_feature=CATEGORICAL)


@pytest.mark.parametrize("learner", ["data", "feature", "voting"])
def test_a_tie_between_ranks_goes_to_the_lowest_feature(learner):
    parts = [slice(None)] * 3 if learner == "feature" else shares(len(Y), 3)
    text = assert_one_model({"tree_learner": learner}, X[:, [0] * 6], Y, [parts], 1)
    assert f"split_feature={' '.join('0' * 30)}\n" in text


def bytes_for_a_tree(params, x, y, parts):
    def train(comm, rows):
        data = dataset(x, y, rows, categorical_feature=[30])
        booster = hb.Booster(QUIET | params, data, comm=comm)
        before = comm.traffic.bytes_sent
        booster.update()
        return comm.traffic.bytes_sent - before

    return run_threads(train, shards=parts)[0]


def test_what_travels_for_a_tree():
    x, y = wide_table()
    halves, stump = shares(len(y), 2), {"num_leaves": 2, "boost_from_average": False}
    plain = bytes_for_a_tree(stump, x, y, halves)
    # One histogram, of which the other rank's half is sent at 16 bytes a bin.
    assert plain == pytest.approx(16 * 255 * 59 / 2, rel=0.05)
    for params, share in [
        ({"use_quantized_grad": True}, 0.55),
        ({"feature_fraction": 0.25}, 0.32),
        ({"tree_learner": "voting", "top_k": 2}, 0.12),
    ]:
        assert bytes_for_a_tree(stump | params, x, y, halves) < share * plain
    assert bytes_for_a_tree(stump | {"tree_learner": "feature"}, x, y, [slice(None)] * 2) < 1000


def test_a_narrow_vote_finds_the_telling_features():
    x, y = wide_table()

    def train(rows, comm):
        params = QUIET | {"tree_learner": "voting", "top_k": 1, "num_leaves": 15}
        return hb.train(params, dataset(x, y, rows, categorical_feature=[30]), 30, comm=comm)

    exact, voted = train(slice(None), None), hb.Booster(model_str=on_ranks(train, shares(2000, 5)))
    assert voted.model_to_string() != exact.model_to_string()
    assert set(np.argsort(voted.feature_importance("gain"))[-3:]) == {7, 30, 55}
    assert np.std(voted.predict(x) - y) < 1.1 * np.std(exact.predict(x) - y)
    # Sums are exact for the features that were elected, so the counts are the true ones.
    leaves = voted.predict(x, pred_leaf=True)[:, -1]
    assert np.array_equal(np.bincount(leaves), voted._forest.trees[-1].leaf_count)
