"""Corners of the CPU's kernels that the contract's small tables do not reach."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.backends.cpu.backend import CpuBackend
from hornbeam.backends.cpu.blocks import pack_rows
from hornbeam.backends.cpu.bundles import bundle_features
from hornbeam.backends.cpu.node_rows import NodeRows
from hornbeam.backends.protocol import Setup
from tests.boosting.modes import MODES
from tests.boosting.reference import ReferenceTree
from tests.tables import binned, fit, mixed_table, trees_text


def test_one_hot_columns_share_a_byte_and_nothing_is_lost():
    random = np.random.default_rng(0)
    hot = random.integers(0, 40, 20_000) == np.arange(40)[:, None]
    columns = np.vstack(
        [hot, random.integers(0, 200, (1, 20_000)), random.integers(0, 9, (2, 20_000))]
    )
    columns = columns.astype(np.uint8)
    original = columns.copy()
    bundles = bundle_features(list(range(43)), columns, columns.max(axis=1) + 2, threads=2)
    assert [bundle.features for bundle in bundles] == [list(range(40)), [40], [41, 42]]
    assert np.array_equal(np.vstack([bundle.bins[:, bundle.codes] for bundle in bundles]), original)
    assert np.array_equal(columns, original)


def test_the_largest_hessians_do_not_spill_into_the_counts():
    rows = 3 * 2**17
    x = (np.arange(rows) < 25).astype(float)[:, None]
    weight = np.full(rows, np.nextafter(1, 0))
    data = hb.Dataset(x, x[:, 0], weight=weight)
    root = hb.train({"num_threads": 1}, data, 1).dump_model()["tree_info"][0]["tree_structure"]
    assert root["left_child"]["leaf_count"] == root["left_child"]["leaf_weight"] == rows - 25


def test_several_blocks_of_columns_give_the_reference_tree():
    random = np.random.default_rng(1)
    x = random.integers(0, 5, (200, 150)).astype(float)
    y = x[:, 3] * x[:, 77] + 2 * x[:, 149]
    params = {"num_leaves": 5, "boost_from_average": False, "learning_rate": 1, "num_threads": 3}
    booster = hb.train(params, hb.Dataset(x, y), 1)
    config = hb.params.parse_params(params)
    expected = ReferenceTree(binned(x), -y, np.ones(200), np.arange(200), config)
    for leaf in expected.leaves:
        assert (booster.predict(x[leaf.rows]) == leaf.output).all()


@pytest.mark.parametrize("mode", ["plain", "bagging", "quantized"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_low_memory_gives_the_same_model(mode, form):
    x, signal = mixed_table(150_000)
    params = {"max_bin": 300, "num_leaves": 90, "feature_fraction": 0.8, "num_threads": 3}
    usual, lean = (
        fit(params | MODES[mode] | {"low_memory": low}, form(x), signal) for low in (False, True)
    )
    assert lean.model_to_string() == usual.model_to_string()


def test_low_memory_makes_no_copy_of_the_bins():
    x = np.random.default_rng(0).integers(0, 200, (100_000, 200), np.uint8)
    data, peaks = hb.Dataset(x, x[:, 0]).construct(), []
    for low in (False, True) * 2:  # the first two load the kernels
        tracemalloc.start()
        hb.train({"low_memory": low, "num_leaves": 2, "num_threads": 1}, data, 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[3] >= x.size


def test_wide_columns_whose_cells_together_pass_16_bits():
    random = np.random.default_rng(3)
    x = np.column_stack(
        [random.permutation(70_000) % n for n in (200, 65_535, 300, 65_300, 40_000)]
    )
    params = {"max_bin": 65_535, "min_data_in_bin": 1, "num_leaves": 2, "learning_rate": 1}
    data = hb.Dataset(x, np.zeros(len(x)), params=params).construct()
    for column in x.T:
        y = column > np.quantile(column, 0.99)
        data.set_label(y)
        assert abs(hb.train(params, data, 1).predict(x) - y).max() < 1e-8


def test_sparse_features_with_more_bins_than_16_bits_can_number():
    random = np.random.default_rng(2)
    x = scipy.sparse.random_array((3000, 400), density=0.1, rng=random, format="csr")
    y, params = x @ random.normal(size=400), {"min_data_in_bin": 1, "num_leaves": 6}
    assert binned(x, min_data_in_bin=1).bins.total > 2**16
    sparse, dense = (hb.train(params, hb.Dataset(table, y), 2) for table in (x, x.toarray()))
    assert trees_text(sparse) == trees_text(dense)
    for threads in (1, 3):  # so many bins are searched in pieces
        shared = hb.train(params | {"num_threads": threads}, hb.Dataset(x, y), 2)
        assert trees_text(shared) == trees_text(dense)


@pytest.mark.parametrize("objective", ["regression", "fair"])
@pytest.mark.parametrize("values", ["ones", "floats"])
def test_sparse_features_in_several_blocks_give_the_trees_of_one(objective, values):
    random = np.random.default_rng(4)
    columns, density = (2500, 0.02) if values == "ones" else (80, 0.1)
    x = scipy.sparse.random_array((6000, columns), density=density, rng=random, format="lil")
    x[:, columns // 2] = random.random((6000, 1))  # a dense feature among them
    x = x.tocsr()
    x.data = np.ceil(x.data) if values == "ones" else x.data
    data, y = binned(x), x @ random.normal(size=columns)
    assert np.count_nonzero(pack_rows(data.rows, data.bins, 1, 3).blocks["stride"] == 0) == 3
    params = {"objective": objective, "feature_fraction": 0.9}
    models = (hb.train(params | {"num_threads": n}, hb.Dataset(x, y), 3) for n in (1, 2, 3))
    assert len(set(map(trees_text, models))) == 1


@pytest.mark.parametrize("mode", ["plain", "bagging", "goss", "quantized", "linear"])
@pytest.mark.parametrize("objective", ["binary", "multiclass", "multiclassova"])
def test_deferred_gradients_give_the_trees_of_stored_ones(objective, mode, monkeypatch):
    x, signal = mixed_table(20_000)
    label, classes = (signal > 1, 1) if objective == "binary" else (np.digitize(signal, [0, 1]), 3)
    params = {"objective": objective, "num_class": classes, **MODES[mode]}
    weight = np.arange(len(x)) % 4
    deferred = trees_text(fit(params, x, label, weight=weight))
    monkeypatch.setattr("hornbeam.boosting.objectives.base.Pointwise.pointwise", False)
    assert trees_text(fit(params, x, label, weight=weight)) == deferred


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("bag", [1, 0.5, 0.07, 0.05])
def test_masks_give_the_trees_of_lists(order, bag, monkeypatch):
    x, signal = mixed_table(300_001)
    rows = np.argsort(signal) if order == "sorted" else slice(None)
    params = {"bagging_fraction": bag, "bagging_freq": 1, "max_bin": 300, "num_threads": 3}
    table = scipy.sparse.csr_array(x[rows]), signal[rows]
    masked, allocate = trees_text(fit(params, *table)), NodeRows.allocate
    monkeypatch.setattr(NodeRows, "allocate", lambda *a: allocate(*a)._replace(least_masked=2**31))
    assert trees_text(fit(params, *table)) == masked


def test_the_histogram_pool_does_not_grow_with_the_leaves_of_a_small_table():
    x = np.arange(30_000.0)[:, None] // 2
    data = binned(x, max_bin=15_000, min_data_in_bin=1)
    backend = CpuBackend(Setup(data, 1, None, None, None, 6001, 3000, threads=1, device=-1, rank=0))
    assert 60 << 20 < backend.histogram_pool.nbytes <= 64 << 20
