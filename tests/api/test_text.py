import pickle
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb
from hornbeam import launch
from hornbeam.errors import DataError, HornbeamWarning, ModelFileError, ParameterError
from hornbeam.model import model as model_module
from hornbeam.model.file.text_format import to_text
from hornbeam.model.file.text_reader import read_model
from tests.embedding.corpora import topical_sentences

PARAMS = {"objective": "binary", "num_leaves": 7, "learning_rate": 0.3, "verbosity": -1}
TEXT = {"review": {"vector_size": 8, "max_tokens": 30}}


def table(rows, seed):
    """The label is whether the review is on one of two topics, or else `price` is high."""
    random = np.random.default_rng(seed)
    reviews = [" ".join(words) for words in topical_sentences(rows, seed)]
    frame = pd.DataFrame({"price": random.integers(100, size=rows), "review": reviews})
    frame["shop"] = random.choice(["north", "south"], rows)
    frame.loc[::17, "review"] = None
    label = frame["review"].fillna("").str.contains("t0|t1") | (frame["price"] > 90)
    return frame, label.to_numpy(float)


X, Y = table(900, 0)
NEW_X, NEW_Y = table(200, 1)


def fit(data=X, label=Y, rounds=10, params=None, text=TEXT, comm=None, **options):
    rows = hb.Dataset(data, label, text_feature=text, **options)
    return hb.train(PARAMS | (params or {}), rows, rounds, comm=comm)


@pytest.fixture(scope="module")
def model():
    return fit()


def test_the_model_learns_from_words_and_its_file_takes_raw_text(model, tmp_path):
    expected = model.predict(NEW_X)
    assert np.mean((expected > 0.5) == NEW_Y) > 0.97
    model.save_model(tmp_path / "model.txt")
    for copy in (hb.Booster(model_file=tmp_path / "model.txt"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(NEW_X), expected)
        assert (copy.feature_name(), copy.num_feature()) == (list(X), 3)


def test_every_form_of_table_predicts_alike(model, tmp_path):
    NEW_X.to_csv(tmp_path / "new.csv", index=False)
    NEW_X.to_parquet(tmp_path / "new.parquet")
    expected = model.predict(NEW_X)
    for data in (
        NEW_X[["review", "shop", "price"]].assign(extra=1),
        NEW_X.astype({"review": "category"}),
        NEW_X.to_numpy(),
        pl.from_pandas(NEW_X),
        pa.table(NEW_X),
        tmp_path / "new.csv",
        tmp_path / "new.parquet",
    ):
        assert np.array_equal(model.predict(data), expected)
    assert model.predict(NEW_X[5:6]) == expected[5]
    assert model.predict(NEW_X[:0]).shape == (0,)


def test_unknown_words_and_missing_text(model):
    def predict(*reviews):
        return model.predict(pd.DataFrame({"price": 1, "review": reviews, "shop": "north"}))

    assert predict(None) == predict("") == predict(np.nan) < 0.1
    assert predict("oak 木 T0W1 t0w2 t0w3 t0w4") > 0.5
    assert np.isfinite(predict("never seen before")).all()
    with pytest.raises(DataError, match=r"'review' holds numbers"):
        predict(1.5)


@pytest.mark.parametrize("classes", [1, 3])
def test_importance_and_shap_add_up_to_the_column(monkeypatch, classes):
    monkeypatch.setattr(model_module, "_CONTRIBUTIONS_AT_ONCE", 3000)
    params = {"objective": "multiclass", "num_class": 3} if classes > 1 else {}
    model = fit(label=Y + (X["price"] < 9) * (classes > 1), params=params)
    matrix = model.transform(NEW_X)
    oracle = lightgbm.Booster(model_str=model.model_to_string())

    def summed(values):
        review = values[..., 1] + values[..., 3 : matrix.shape[1]].sum(axis=-1)
        return np.stack([values[..., 0], review, values[..., 2]], axis=-1)

    for kind in ("split", "gain"):
        expected = summed(oracle.feature_importance(kind))
        assert model.feature_importance(kind) == pytest.approx(expected, rel=1e-4)
    shap = model.predict(NEW_X, pred_contrib=True).reshape(len(NEW_X), classes, 4)
    by_feature = oracle.predict(matrix, pred_contrib=True).reshape(len(NEW_X), classes, -1)
    assert np.allclose(shap[..., :3], summed(by_feature))
    assert np.allclose(shap.sum(axis=-1).squeeze(), model.predict(NEW_X, raw_score=True))


def test_one_model_on_any_threads_ranks_order_and_input(model, tmp_path):
    expected = model.model_to_string()
    assert fit(params={"num_threads": 1}).model_to_string() == expected
    assert fit(pl.from_pandas(X)).model_to_string() == expected
    X.to_csv(tmp_path / "train.csv", index=False)
    assert fit(tmp_path / "train.csv").model_to_string() == expected

    def train_part(c, rows):
        return fit(X.iloc[rows], Y[rows], comm=c, row_id=rows).model_to_string()

    shards = np.split(np.random.default_rng(0).permutation(len(X)), [500, 500])
    assert launch.run_threads(train_part, 3, shards=shards) == [expected] * 3


@pytest.mark.filterwarnings("error")
def test_what_a_reader_cannot_see_changes_nothing_and_draws_no_warning(tmp_path):
    plain = X.assign(review=X["review"].str.replace("t0", "t\u00e9"))
    plain.loc[2, "review"] = plain["review"][1]
    untidy = plain.assign(review=plain["review"].str.replace("\u00e9", "e\u0301\u200b"))
    untidy.loc[2, "review"] += " "
    untidy.to_parquet(tmp_path / "strings.parquet")
    untidy.astype({"review": "category"}).to_parquet(tmp_path / "codes.parquet")
    loud = {"verbosity": 0}
    expected = fit(plain, rounds=3)
    for data in (untidy, tmp_path / "strings.parquet", tmp_path / "codes.parquet"):
        found = fit(data, rounds=3, params=loud)
        assert np.array_equal(found.predict(data), expected.predict(plain))
    hb.train(PARAMS | loud, hb.Dataset(untidy, Y), 1, init_model=expected)


def test_training_continues_with_the_models_own_encoder(model, tmp_path):
    first = hb.Booster(model_str=fit(rounds=4).model_to_string())
    continued = hb.train(PARAMS, hb.Dataset(X, Y), 6, init_model=first)
    assert continued.model_to_string() == model.model_to_string()
    on_new_rows = hb.train(PARAMS, hb.Dataset(NEW_X, NEW_Y, text_feature=TEXT), 2, init_model=model)
    assert np.array_equal(on_new_rows.predict(X, num_iteration=10), model.predict(X))
    assert np.mean((model.refit(NEW_X, NEW_Y).predict(X) > 0.5) == Y) > 0.97
    built = hb.Dataset(NEW_X, NEW_Y, text_feature=TEXT).construct()
    with pytest.raises(hb.HornbeamError, match="not encoded as init_model's"):
        hb.train(PARAMS, built, 1, init_model=model)


def test_validation_subsets_and_saved_datasets_keep_the_encoder(model, tmp_path):
    rows = hb.Dataset(X, Y, text_feature=TEXT, free_raw_data=False).save_binary(tmp_path / "rows")
    assert (rows.get_feature_name(), rows.num_feature()) == (list(X), 3)
    loaded = hb.train(PARAMS, hb.Dataset(tmp_path / "rows"), 10, [hb.Dataset(NEW_X, NEW_Y)])
    assert loaded.model_to_string() == model.model_to_string()
    chance = model.predict(NEW_X)
    loss = -np.log(np.where(NEW_Y, chance, 1 - chance)).mean()
    assert loaded.best_score["valid_0"]["binary_logloss"] == pytest.approx(loss)
    folds = hb.cv(PARAMS, rows.set_feature_name(list("abc")), 10, nfold=2, return_cvbooster=True)
    for chance in folds["cvbooster"].predict(NEW_X.set_axis(list("abc"), axis=1)):
        assert np.mean((chance > 0.5) == NEW_Y) > 0.9


def test_lists_by_feature_are_by_column():
    model = fit(params={"monotone_constraints": [-1, 0, 0], "max_bin_by_feature": [9, 9, 9]})
    assert (model.predict(NEW_X.assign(price=99)) <= model.predict(NEW_X.assign(price=0))).all()
    assert fit(params={"interaction_constraints": [[0]]}).feature_importance()[1] == 0
    only_text = fit(params={"interaction_constraints": [[1]]})
    assert only_text.feature_importance()[0] == 0
    assert only_text.trees_to_dataframe()["split_feature"].str.contains("vector").any()


@pytest.mark.parametrize("kind", [hb.LGBMClassifier, hb.LGBMRegressor, hb.LGBMRanker])
def test_estimators_with_two_text_columns(kind):
    data = X.assign(title=X["review"].str[:4]).to_numpy()
    group = {"group": [9] * 100} if kind is hb.LGBMRanker else {}
    estimator = kind(n_estimators=9, learning_rate=0.3).fit(data, Y, text_feature=[3, 1], **group)
    assert estimator.n_features_in_ == len(estimator.feature_importances_) == 4
    assert np.corrcoef(estimator.predict(data), Y)[0, 1] > 0.9


def test_undeclared_free_text_gets_a_hint():
    with pytest.warns(HornbeamWarning, match=r"free text.*text_feature=\['review'\]"):
        hb.Dataset(X, Y).construct()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        hb.Dataset(X, Y, categorical_feature=["review"]).construct()
        hb.Dataset(X.assign(review=[f"Jo Doe{i}" for i in range(len(X))]), Y).construct()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"text": ["reviw"]}, ParameterError, "Did you mean 'review'"),
        ({"text": [False, True, False]}, ParameterError, "names or positions"),
        ({"text": {"review": hb.KeyedVectors(["t0w0"], [[np.nan]])}}, DataError, "given.*NaN"),
        ({"text": ["price", "review"]}, DataError, "'price' holds numbers"),
        ({"text": {"review": {"size": 3}}}, ParameterError, "vector_size.*got 'size'"),
        ({"categorical_feature": ["review"]}, ParameterError, "in both"),
        ({"params": {"monotone_constraints": [0, 1, 0]}}, ParameterError, "must be 0"),
        ({"params": {"feature_contri": [1, 1]}}, ParameterError, "2 values for 3 columns"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fit(**options)


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"inputs": 2}, {"inputs": "3"}, {"columns": [{"position": 7}]}]
)
def test_damaged_text_columns_are_refused(model, change):
    forest, sections = read_model(model.model_to_string())
    with pytest.raises(ModelFileError, match="text columns"):
        hb.Booster(model_str=to_text(forest, sections={"text": sections["text"] | change}))


def test_version_1_files_load():
    model = hb.Booster(model_file=Path(__file__).parent / "text-model-v1.txt")
    reviews = ["good café", "evil café", "other", None]
    assert model.predict({"review": reviews}).round(6).tolist() == [1, 0, 0, 0]
