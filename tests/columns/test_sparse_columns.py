import tracemalloc

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.columns import sparse_columns
from hornbeam.columns.features import as_features
from tests.columns.tables import assert_same_features


def frames():
    """One table with sparse columns of every kind among others, and the same with none."""
    draw = np.random.default_rng(0)
    columns = {}
    for index, (dtype, fill) in enumerate(
        [("f8", 0), ("f8", 0), ("i8", 0), ("?", False), ("f4", np.nan), ("f8", np.nan), ("i1", 7)]
        * 2
    ):
        values = np.where(draw.random(300) < 0.3, draw.integers(0, 9, 300), fill).astype(dtype)
        kind = "block" if index % 2 else "integer"
        columns[f"s{index}"] = pd.arrays.SparseArray(values, fill_value=fill, kind=kind)
        if index == 8:
            columns |= {"town": draw.choice(["a", "b"], 300), "x": draw.random(300)}
    return pd.DataFrame(columns), pd.DataFrame({k: np.asarray(v) for k, v in columns.items()})


@pytest.mark.parametrize("cells", [500, 1 << 20])
def test_sparse_columns_are_the_dense_ones(monkeypatch, cells):
    monkeypatch.setattr(sparse_columns, "_DENSE_CELLS", cells)
    sparse, dense = frames()
    for options in ({}, {"categorical_feature": ["s2", "town"]}):
        assert_same_features(as_features(sparse, **options), as_features(dense, **options))
    by_value = as_features(dense.astype({"s2": "category"}))
    assert_same_features(as_features(sparse.iloc[:, ::-1], schema=by_value.schema), by_value)


@pytest.mark.parametrize("names", [slice(None), slice("s0", "s3")])
def test_the_model_and_its_results_are_the_same(names):
    tables = [frame.loc[:, names] for frame in frames()]
    label = tables[1].select_dtypes("number").sum(axis=1)
    params = {"num_threads": 1, "min_data_in_leaf": 5}
    models = [hb.train(params, hb.Dataset(table, label), 3) for table in tables]
    assert models[0].model_to_string() == models[1].model_to_string()
    results = [models[0].predict(table, pred_contrib=True) for table in tables]
    np.testing.assert_array_equal(*results, strict=True)


def test_values_that_are_only_counted_give_the_same_bins():
    draw = np.random.default_rng(0)
    x = np.where(draw.random((900, 3)) < 0.5, np.nan, draw.integers(0, 400, (900, 3)))
    x[:64] = np.nan
    texts = []
    for rows in (x, x[::-1]):
        data = hb.Dataset(rows, np.nan_to_num(rows).sum(axis=1), categorical_feature=[2])
        texts.append(hb.train({"num_threads": 1, "max_bin": 15}, data, 2).model_to_string())
    assert texts[0] == texts[1]


@pytest.mark.parametrize("fill", [0, np.nan])
def test_sparse_stays_sparse(fill):
    column = np.where(np.arange(50_000) % 999, fill, 1.0)
    frame = pd.DataFrame(dict.fromkeys(range(200), pd.arrays.SparseArray(column, fill_value=fill)))
    as_features(frame[:1])  # loads SciPy
    tracemalloc.start()
    for source in (first := as_features(frame), as_features(frame, schema=first.schema)):
        assert sum(batch.num_rows for batch in source.batches()) == 50_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (30e6 if fill else 4e6)  # as float64 it is 80 MB
