import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import hornbeam as hb
from hornbeam.errors import DataError, DataTypeError, HornbeamWarning, ParameterError
from tests.engines import FEATURES, PARAMS, dying_once, reviews, shop_table, times_started
from tests.tables import trees_text

pytestmark = pytest.mark.engine
pytest.importorskip("distributed", reason="dask[distributed] is not installed")
da = pytest.importorskip("dask.array", reason="dask is not installed")
dd = pytest.importorskip("dask.dataframe", reason="dask[dataframe] is not installed")

TABLE = shop_table()
X, Y = TABLE[FEATURES[:3]].to_numpy(float), TABLE["amount"].to_numpy()
CUTS = [300, 301, 301, 500, 900, 1000]  # with a partition of one row, and one of none


def assert_same_trees(found, expected):
    assert trees_text(found.booster_) == trees_text(expected.booster_)
    assert found.booster_.num_trees() > 1


@pytest.mark.parametrize("name", ["DaskLGBMClassifier", "DaskLGBMRegressor", "DaskLGBMRanker"])
def test_arguments_are_lightgbms(name):
    theirs = getattr(pytest.importorskip("lightgbm"), name)
    for method in filter(theirs.__dict__.get, ["__init__", "fit", "predict", "predict_proba"]):
        ours, expected = (
            [
                (each.name, each.kind, each.default)
                for each in inspect.signature(getattr(kind, method)).parameters.values()
                if each.name != "row_id"
            ]
            for kind in (getattr(hb, name), theirs)
        )
        assert ours == expected


def test_partitions_that_are_not_adjacent(client, spread, tmp_path):
    def note_ranks(env):
        comm = env.model._run.team
        (tmp_path / f"{comm.rank} of {comm.size}").touch()

    x, weight = spread(X, CUTS), TABLE["weight"].to_numpy()
    found = hb.DaskLGBMRegressor(**PARAMS).fit(
        x, spread(Y, CUTS), spread(weight, CUTS), spread(Y / 3, CUTS), callbacks=[note_ranks]
    )
    expected = hb.LGBMRegressor(**PARAMS).fit(X, Y, weight, Y / 3)
    assert len([*tmp_path.iterdir()]) > 1
    assert_same_trees(found, expected)
    for options in [{}, {"pred_leaf": True}, {"pred_contrib": True}, {"num_iteration": 2}]:
        lazy, values = found.predict(x, **options), expected.predict(X, **options)
        assert (lazy.shape, lazy.dtype) == (values.shape, values.dtype)
        assert_array_equal(lazy.compute(), values)
    assert found.score(x, spread(Y, CUTS)) == expected.score(X, Y)


def test_a_frame_with_text_labels_and_local_categories(client, spread):
    table = TABLE.assign(grade=np.array(["low", "mid", "top"])[TABLE["grade"]])
    table = table.sort_values("grade")  # most partitions have one class
    frame = spread(table, CUTS)
    frame["city"] = frame["city"].astype("category")
    params = PARAMS | {"class_weight": "balanced"}
    found = hb.DaskLGBMClassifier(client=client, **params).fit(frame[FEATURES], frame["grade"])
    expected = hb.LGBMClassifier(**params).fit(table[FEATURES], table["grade"])
    assert_same_trees(found, expected)
    assert list(found.classes_) == ["low", "mid", "top"]
    for method in ["predict", "predict_proba", "decision_function"]:
        lazy = getattr(found, method)(frame[FEATURES[::-1]])
        assert_array_equal(lazy.compute(), getattr(expected, method)(table[FEATURES]))
    score = expected.score(table[FEATURES], table["grade"])
    assert found.score(frame[FEATURES], frame["grade"]) == score
    with pytest.raises(DataError, match="city"):
        found.predict(frame[FEATURES[:3]])


def test_columns_of_one_file_set_stay_paired(client, tmp_path):
    """Left to itself, Dask reads y alone into fewer partitions than X."""
    dd.from_pandas(TABLE, 12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    found = hb.DaskLGBMClassifier(**PARAMS).fit(frame[FEATURES], frame["late"])
    assert_same_trees(found, hb.LGBMClassifier(**PARAMS).fit(TABLE[FEATURES], TABLE["late"]))


def test_row_ids_survive_a_shuffle(client):
    frame = dd.from_pandas(TABLE.assign(id=np.arange(len(TABLE))), 4).shuffle("count")
    found = hb.DaskLGBMRegressor(**PARAMS).fit(frame[FEATURES], frame["amount"], row_id=frame["id"])
    assert_same_trees(found, hb.LGBMRegressor(**PARAMS).fit(TABLE[FEATURES], Y))


def test_arrays_may_be_chunked_anyhow(client):
    found = hb.DaskLGBMRegressor(**PARAMS).fit(da.from_array(X, (500, 2)), da.from_array(Y, 170))
    assert_same_trees(found, hb.LGBMRegressor(**PARAMS).fit(X, Y))


def test_sparse_blocks(client, spread):
    matrix, grade = scipy.sparse.csr_matrix(np.where(X > 0, X, 0)), TABLE["grade"].to_numpy()
    x = spread(matrix, CUTS)
    found = hb.DaskLGBMClassifier(**PARAMS).fit(x, spread(grade, CUTS))
    expected = hb.LGBMClassifier(**PARAMS).fit(matrix, grade)
    assert_same_trees(found, expected)
    shares = zip(
        found.predict(x, pred_contrib=True),
        expected.predict(matrix, pred_contrib=True),
        strict=True,
    )
    for lazy, values in shares:
        assert_array_equal(lazy.compute().toarray(), values.toarray())


def test_evaluation_and_early_stopping_are_global(client, spread):
    """The held-out set is one partition, so most ranks have none of it."""
    late, params = TABLE["late"].to_numpy(), PARAMS | {"n_estimators": 60, "learning_rate": 0.6}

    def fit(kind, wrap):
        x, y = wrap(X[:1000], CUTS[:4]), wrap(late[:1000], CUTS[:4])
        return kind(**params).fit(
            x, y, eval_X=(x, wrap(X[1000:], [])), eval_y=(y, wrap(late[1000:], [])),
            eval_sample_weight=[None, wrap(TABLE["weight"].to_numpy()[1000:], [])],
            eval_metric="auc", callbacks=[hb.early_stopping(3, verbose=False)],
        )  # fmt: skip

    found, expected = fit(hb.DaskLGBMClassifier, spread), fit(hb.LGBMClassifier, lambda a, _: a)
    assert 0 < found.best_iteration_ == expected.best_iteration_ < 50
    assert found.evals_result_ == expected.evals_result_
    assert list(found.best_score_) == ["training", "valid_1"]


def test_an_evaluation_set_made_by_the_training_sets_tasks(client, spread):
    """Ranks with one partition find the very objects of their training rows in it."""

    def fit(kind, frame):
        held = frame[FEATURES], frame["amount"]
        return kind(**PARAMS).fit(frame[FEATURES], frame["amount"], eval_set=[held])

    found = fit(hb.DaskLGBMRegressor, spread(TABLE, [300, 600, 900]))
    assert found.evals_result_ == fit(hb.LGBMRegressor, TABLE).evals_result_


@pytest.mark.filterwarnings("error::FutureWarning")  # Dask's, if NumPy computes its arrays
def test_the_training_set_measured_with_other_weights(client, spread):
    def fit(kind, wrap):
        x, y, weight = wrap(X), wrap(Y), wrap(TABLE["weight"].to_numpy())
        return kind(**PARAMS).fit(x, y, eval_set=[(x, y)], eval_sample_weight=[weight])

    found = fit(hb.DaskLGBMRegressor, lambda values: spread(values, CUTS))
    assert found.evals_result_ == fit(hb.LGBMRegressor, np.asarray).evals_result_


def test_warnings_reach_the_client(client, spread):
    with pytest.warns(HornbeamWarning, match="Every label is of one class"):
        hb.DaskLGBMClassifier(n_estimators=1).fit(spread(X, CUTS), spread(0 * Y, CUTS))


def test_ranking(client, spread):
    grade, sizes, cuts = TABLE["grade"].to_numpy(), np.full(60, 20), [100, 500, 600, 900]

    def fit(kind, wrap):
        return kind(**PARAMS).fit(
            wrap(X, cuts), wrap(grade, cuts), group=wrap(sizes, [at // 20 for at in cuts]),
            eval_set=[(wrap(X[:200], []), wrap(grade[:200], []))],
            eval_group=[wrap(sizes[:10], [])], eval_at=[3],
        )  # fmt: skip

    found, expected = fit(hb.DaskLGBMRanker, spread), fit(hb.LGBMRanker, lambda a, _: a)
    assert_same_trees(found, expected)
    assert found.evals_result_ == expected.evals_result_
    with pytest.raises(DataError, match=r"In partition \d, .* keep each query in one partition"):
        hb.DaskLGBMRanker().fit(spread(X, [110]), spread(grade, [110]), group=spread(sizes, [5]))


def test_feature_parallel_ranks_get_every_row(client, spread):
    found = hb.DaskLGBMRegressor(tree_learner="feature", **PARAMS)
    found.fit(spread(X, CUTS), spread(Y, CUTS))
    assert_same_trees(found, hb.LGBMRegressor(**PARAMS).fit(X, Y))


def test_text_columns(client, spread):
    table, options = reviews(), {"text_feature": ["review"]}
    frame, columns = spread(table, [50, 120, 200]), ["review", "stars"]
    found = hb.DaskLGBMClassifier(**PARAMS).fit(frame[columns], frame["good"], **options)
    expected = hb.LGBMClassifier(**PARAMS).fit(table[columns], table["good"], **options)
    assert_same_trees(found, expected)
    assert_array_equal(found.predict(frame[columns]).compute(), table["good"])


def test_pickling_cloning_and_going_on(client, spread):
    x, y = spread(X, CUTS), spread(Y, CUTS)
    model = hb.DaskLGBMRegressor(client=client, max_bin=31, **PARAMS)
    with pytest.raises(NotFittedError):
        model.predict(x)
    twin = clone(model.fit(x, y))
    assert twin.get_params() == model.get_params() and twin.client is model.client_ is client
    copy, local = pickle.loads(pickle.dumps(model)), model.to_local()
    assert copy.client is None and type(local) is hb.LGBMRegressor
    assert local.get_params() == hb.LGBMRegressor(max_bin=31, **PARAMS).get_params()
    assert_array_equal(copy.predict(x).compute(), local.predict(X))
    twelve = clone(local).set_params(n_estimators=12).fit(X, Y)
    assert_same_trees(twin.fit(x, y, init_model=model), twelve)


def test_mistakes_are_named(client, spread):
    x, frame, model = spread(X, [600]), spread(TABLE, [600]), hb.DaskLGBMRegressor(**PARAMS)
    with pytest.raises(DataTypeError, match="y must be a Dask array"):
        model.fit(x, Y)
    with pytest.raises(DataError, match="y has 1,199 rows, but X has 1,200"):
        model.fit(x, spread(Y[1:], [600]))
    with pytest.raises(DataError, match="y has 3 partitions, but X has 2"):
        model.fit(frame[FEATURES], spread(Y, [1, 2]))
    with pytest.raises(DataError, match=r"X has 600 rows but y covers [57]00"):
        model.fit(frame[FEATURES], spread(Y, [500]))
    with pytest.raises(ParameterError, match="num_leaves"):
        hb.DaskLGBMRegressor(num_leaves=1).fit(x, spread(Y, [600]))
    with pytest.raises(ParameterError, match=r"must be a synchronous distributed\.Client"):
        hb.DaskLGBMRegressor(client=client.scheduler.address).fit(x, spread(Y, [600]))
    with pytest.raises(DataError, match="label of row 599 is nan"):
        model.fit(x, spread(np.append(Y[1:], np.nan), [600]))


def test_fits_at_once_take_turns(client, spread):
    x, y, sizes = spread(X, CUTS), spread(Y, CUTS), [4, 8, 12, 16]

    def fit(kind, leaves, *data):
        return kind(**PARAMS | {"num_leaves": leaves}).fit(*data)

    with ThreadPoolExecutor(len(sizes)) as pool:
        models = [*pool.map(lambda leaves: fit(hb.DaskLGBMRegressor, leaves, x, y), sizes)]
    for model, leaves in zip(models, sizes, strict=True):
        assert_same_trees(model, fit(hb.LGBMRegressor, leaves, X, Y))


def test_a_lost_worker_resumes_from_the_checkpoint(client, spread, tmp_path):
    params = PARAMS | {"n_estimators": 10}
    model = hb.DaskLGBMRegressor(checkpoint_dir=tmp_path / "saved", checkpoint_period=3, **params)
    with pytest.warns(HornbeamWarning, match="Starting the job again, because the Dask worker"):
        model.fit(spread(X, CUTS), spread(Y, CUTS), callbacks=[dying_once(tmp_path, 7)])
    assert_same_trees(model, hb.LGBMRegressor(**params).fit(X, Y))
    assert times_started(tmp_path, 5) == times_started(tmp_path, 0) < times_started(tmp_path, 6)
    assert times_started(tmp_path, 0) <= 3
