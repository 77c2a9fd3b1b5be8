"""Inputs that LightGBM gets wrong or refuses, each with others of its kind."""

import copy
import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb
from hornbeam.errors import DataError, ModelFileError
from tests.api.tables import BINARY, MULTICLASS, QUIET, SAMPLED, classes, frame, numbers, trees

X, Y = frame()
ONE_EXACT_ROUND = {**QUIET, "learning_rate": 1, "min_data_in_leaf": 1, "min_data_in_bin": 1}


@pytest.fixture(scope="module")
def model():
    return hb.train(QUIET, hb.Dataset(X, Y), 10)


def reloaded(model, folder):
    model.save_model(folder / "model.txt")
    return [
        hb.Booster(model_file=folder / "model.txt"),
        hb.Booster(model_str=model.model_to_string()),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ]


def other_forms(table):
    """The same table as other code might hold it."""
    backwards = pd.CategoricalDtype(["Zzz", *sorted(set(table["town"]), reverse=True)])
    return [
        table[table.columns[::-1]],
        table.astype({"town": "category"}),
        table.astype({"town": backwards}),
        table.astype({"town": object}),
        pl.from_pandas(table[table.columns[::-1]]).with_columns(
            pl.col("town").cast(pl.Categorical)
        ),
        pa.Table.from_pandas(table.astype({"town": backwards}), preserve_index=False),
    ]


def test_columns_match_by_name_and_categories_by_value(model, tmp_path):
    expected = model.predict(X)
    assert model.feature_importance()[1] > 0
    for twin in [model, *reloaded(model, tmp_path)]:
        for table in [*other_forms(X), X.assign(extra=1), X.to_numpy()]:
            np.testing.assert_array_equal(twin.predict(table), expected)
        york = (X["town"] == "York").to_numpy()
        np.testing.assert_array_equal(
            twin.predict(X[york].astype({"town": "category"})), expected[york]
        )


def test_a_missing_column_is_named(model):
    with pytest.raises(DataError, match="'town'"):
        model.predict(X.drop(columns="town"))
    with pytest.raises(DataError, match="'b'"):
        hb.train(QUIET, hb.Dataset(X, Y), 1, [hb.Dataset(X.drop(columns="b"), Y)])
    with pytest.raises(DataError, match="'a'"):
        hb.train(QUIET, hb.Dataset(X.drop(columns="a"), Y), 1, init_model=model)


def test_numpy_rows_hold_category_values_not_codes(model):
    coded = X.assign(town=pd.Categorical(X["town"].map(lambda town: sum(map(ord, town)))))
    numeric = hb.train(QUIET, hb.Dataset(coded, Y), 10)
    np.testing.assert_array_equal(numeric.predict(coded.to_numpy(float)), numeric.predict(coded))
    np.testing.assert_array_equal(
        numeric.predict(coded.to_numpy(float)[:1]), numeric.predict(coded[:1])
    )
    with pytest.raises(DataError, match="town"):
        model.predict(X.assign(town=1).to_numpy(float))


def test_training_and_validation_take_any_form(model):
    expected = np.mean((model.predict(X) - Y) ** 2)
    valid = [hb.Dataset(table, Y) for table in other_forms(X)]
    again = hb.train(QUIET, hb.Dataset(other_forms(X)[2], Y), 10, valid)
    assert trees(again) == trees(model)
    assert [score["l2"] for score in again.best_score.values()] == pytest.approx([expected] * 6)


def test_saved_datasets_keep_names_and_categories(model, tmp_path):
    hb.Dataset(X, Y).save_binary(tmp_path / "train.bin")
    valid = hb.Dataset(other_forms(X)[4], Y)
    again = hb.train(QUIET, hb.Dataset(tmp_path / "train.bin"), 10, [valid])
    assert again.model_to_string() == model.model_to_string()
    assert again.best_score["valid_0"]["l2"] == pytest.approx(np.mean((model.predict(X) - Y) ** 2))


def test_continued_training_keeps_old_categories_and_learns_new_ones(model):
    later, label = frame(seed=1, towns=("Ayr", "Aber", "York", "Deal"))
    before = model.model_to_string()
    results = []
    for table in other_forms(later):
        data = hb.Dataset(table, label)
        more = hb.train({**QUIET, "eta": 0.4}, data, 20, [data], init_model=model)
        np.testing.assert_array_equal(more.predict(X, num_iteration=10), model.predict(X))
        loss = np.mean((more.predict(later) - label) ** 2)
        assert more.best_score["training"]["l2"] == pytest.approx(loss)
        assert loss < 0.2
        results.append(more.model_to_string())
    assert len(set(results)) == 1
    assert model.model_to_string() == before


def test_continuing_a_lightgbm_model_keeps_its_category_order():
    table = other_forms(X)[2]
    theirs = lightgbm.train(QUIET, lightgbm.Dataset(table, Y), 5)
    data = hb.Dataset(X.astype({"town": "category"}), Y)
    more = hb.train(QUIET, data, 5, [data], init_model=theirs)
    np.testing.assert_allclose(more.predict(X, num_iteration=5), theirs.predict(table), atol=1e-12)
    assert more.best_score["training"]["l2"] == pytest.approx(np.mean((more.predict(X) - Y) ** 2))


def test_a_model_from_numpy_takes_the_names_of_the_frame_it_continues_on():
    table = X[["a", "b"]]
    first = hb.train(QUIET, hb.Dataset(table.to_numpy(), Y), 2)
    more = hb.train(QUIET, hb.Dataset(table, Y), 2, init_model=first)
    np.testing.assert_array_equal(more.predict(X[["b", "a"]]), more.predict(table.to_numpy()))
    assert first.feature_name() == ["Column_0", "Column_1"]


def test_a_dataset_binned_for_other_categories_is_refused(model):
    later, label = frame(seed=1, towns=("Aber", "York"))
    with pytest.raises(hb.HornbeamError, match="free_raw_data=False"):
        hb.train(QUIET, hb.Dataset(later, label).construct(), 1, init_model=model)
    kept = hb.Dataset(later, label, free_raw_data=False).construct()
    fresh = hb.train(QUIET, hb.Dataset(later, label), 2, init_model=model)
    assert trees(hb.train(QUIET, kept, 2, init_model=model)) == trees(fresh)


def test_users_text_stays_as_typed(tmp_path):
    names = ["size, cm", "a[0]", "größe t:1", ' "x"\n={y}\\ ']
    towns = np.array(["New York", "a,b", "", " ", "nan", "東京", "Tree=0\r\n"])
    features, y = numbers()
    table = pd.DataFrame(features, columns=names).assign(**{"a b": towns[np.arange(600) % 7]})
    y = y + np.arange(600) % 7
    data = hb.Dataset(table, y).save_binary(tmp_path / "data.bin")
    model = hb.train({**QUIET, "min_data_per_group": 5}, data, 5)
    assert hb.Dataset(tmp_path / "data.bin").construct().get_feature_name() == list(table)
    for twin in reloaded(model, tmp_path):
        assert twin.feature_name() == twin.dump_model()["feature_names"] == list(table)
        assert set(twin.trees_to_dataframe()["split_feature"].dropna()) <= set(table)
        assert set(twin.pandas_categorical[0]) == set(towns)
        np.testing.assert_array_equal(
            twin.predict(table[table.columns[::-1]]), model.predict(table)
        )
    assert hb.train(QUIET, hb.Dataset(features, y, feature_name=names), 1).feature_name() == names


@pytest.mark.parametrize(
    ("params", "bad"),
    [
        (QUIET, np.nan), (QUIET, np.inf), (QUIET, None), (BINARY, 2), (BINARY, -1), (BINARY, 0.5),
        (MULTICLASS, 3), (MULTICLASS, 1.5), ({"objective": "poisson"}, -1),
        ({"objective": "cross_entropy"}, 1.5), ({"objective": "lambdarank"}, 0.5),
    ],
)  # fmt: skip
def test_labels_are_checked_never_coerced(params, bad):
    features, good = classes()
    label = [*good[:417], bad, *good[418:]]
    with pytest.raises(DataError, match="row 417"):
        hb.train(params, hb.Dataset(features, label, group=[600]), 1)
    train, valid = (hb.Dataset(features, each, group=[600]) for each in (good, label))
    with pytest.raises(DataError, match="row 417"):
        hb.train(params, train, 1, [valid])


@pytest.mark.parametrize("spread", [0, 3])
def test_no_leaf_has_too_few_rows(spread):
    features, label = classes(rows=2000)
    weight = 10 ** np.random.default_rng(0).uniform(-spread, spread, 2000)
    params = {**BINARY, "min_data_in_leaf": 50, "num_leaves": 31}
    model = hb.train(params, hb.Dataset(features, label, weight=weight), 40)
    leaves = model.predict(features, pred_leaf=True)
    assert 50 <= min(np.bincount(column).min() for column in leaves.T) < 55


@pytest.mark.parametrize("objective", ["regression", "regression_l1"])
def test_rows_of_weight_zero_influence_nothing(objective):
    extra, wild = frame(300, seed=2, towns=("Aber", "York"))
    extra["a"] = np.where(np.arange(300) % 2, np.nan, extra["a"] * 100)
    weight = np.r_[np.ones(900), np.zeros(300)]
    params = {**QUIET, "objective": objective}
    padded = hb.train(
        params, hb.Dataset(pd.concat([X, extra]), np.r_[Y, wild * 1e6], weight=weight), 8
    )
    plain = hb.train(params, hb.Dataset(X, Y, weight=np.ones(900)), 8)
    for table in (X, extra):
        np.testing.assert_array_equal(padded.predict(table), plain.predict(table))


def test_nothing_passes_through_float32():
    side = np.arange(100) % 2
    ends = np.array([[0.0], [1.0]])
    model = hb.train(ONE_EXACT_ROUND, hb.Dataset(side[:, None], 1e9 + 10 * side), 1)
    np.testing.assert_allclose(model.predict(ends) - 1e9, [0, 10], atol=1e-6)
    big = pd.DataFrame({"id": 2**40 + side})
    model = hb.train(ONE_EXACT_ROUND, hb.Dataset(big, pd.Series(10 * side)), 1)
    np.testing.assert_allclose(model.predict(big[:2]), [0, 10], atol=1e-6)
    offset = hb.Dataset(side[:, None], 1e9 + 10 * side, init_score=np.full(100, 1e9 + 1))
    np.testing.assert_allclose(
        hb.train(ONE_EXACT_ROUND, offset, 1).predict(ends), [-1, 9], atol=1e-6
    )
    assert offset.get_label()[1] == 1e9 + 10


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("objective", ["l1", "quantile"])
def test_weighted_quantiles_are_right_at_any_scale(objective, scale):
    params = {**ONE_EXACT_ROUND, "objective": objective, "alpha": 0.5, "min_sum_hessian": 0}
    weight = scale * np.array([0.1, 0.8, 0.1])
    constant = hb.Dataset(np.zeros((3, 1)), [0, 10, 20], weight=weight)
    assert hb.train(params, constant, 1).predict([[0]]) == pytest.approx([10])
    sides = hb.Dataset(
        np.repeat([[0], [1]], 3, 0), [0, 10, 20, 50, 60, 70], weight=np.tile(weight, 2)
    )
    assert hb.train(params, sides, 1).predict([[0], [1]]) == pytest.approx([10, 60])


@pytest.mark.parametrize("params", [QUIET, BINARY, MULTICLASS, {**QUIET, "objective": "l1"}])
def test_ten_and_ten_rounds_are_twenty(params, tmp_path):
    features, label = classes(params.get("num_class", 2))
    params = {**params, **SAMPLED}
    whole = hb.train(params, hb.Dataset(features, label), 20).model_to_string()
    reused = hb.Dataset(features, label)
    first = hb.train(params, reused, 10).save_model(tmp_path / "first.txt")
    before = first.model_to_string(), dict(params), features.copy(), label.copy()
    for data, init in [(hb.Dataset(features, label), tmp_path / "first.txt"), (reused, first)]:
        assert hb.train(params, data, 10, init_model=init).model_to_string() == whole
        assert data.get_init_score() is None
    np.testing.assert_equal((first.model_to_string(), params, features, label), before)


def test_refit_leaves_the_model_alone_and_matches_columns(model):
    before = model.model_to_string()
    refitted = [model.refit(table, 2 * Y, decay_rate=0.5) for table in other_forms(X)]
    assert len({trees(each) for each in refitted} | {trees(model)}) == 2
    assert model.model_to_string() == before


def test_a_model_file_with_crlf_loads(model, tmp_path):
    path = tmp_path / "model.txt"
    path.write_bytes(model.model_to_string().replace("\n", "\r\n").encode())
    assert hb.Booster(model_file=path).model_to_string() == model.model_to_string()


def test_damaged_model_files_are_errors_with_a_line_number(model):
    text = model.model_to_string()
    children = text[text.index("left_child=") :].split()[0]
    features = text[text.index("split_feature=") :].split()[0]
    for damaged in [
        text[: text.index("Tree=3") + 60],
        text.replace(children, "left_child=0", 1),
        text.replace(features, "split_feature=99", 1),
    ]:
        with pytest.raises(ModelFileError, match=r"[Ll]ine \d+"):
            hb.Booster(model_str=damaged)


def test_a_files_label_column_survives_every_route(tmp_path):
    X, y = numbers(200)
    path, binary, params = str(tmp_path / "rows.tsv"), tmp_path / "rows.bin", {"label_column": 4}
    np.savetxt(path, np.column_stack([X, y]), delimiter="\t")
    ours = hb.train(QUIET | params, hb.Dataset(path), 2)
    theirs = lightgbm.train(QUIET | params, lightgbm.Dataset(path), 2)
    part = hb.Dataset(path, params=params).save_binary(binary).subset(range(100))
    for model in (
        ours,
        ours.to_lightgbm(),
        hb.Booster(model_str=theirs.model_to_string()),
        hb.train(QUIET, hb.Dataset(binary), 2),
        hb.train(QUIET, part, 2),
        hb.train(QUIET, hb.Dataset(X, y), 1, init_model=ours),
    ):
        np.testing.assert_allclose(model.predict(path), model.predict(X), rtol=1e-12)
    assert trees(ours.refit(path, y)) == trees(ours.refit(path, None)) == trees(ours.refit(X, y))
