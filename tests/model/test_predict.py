import copy
import functools
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.columns.features import MemorySource, as_features
from hornbeam.columns.schema import Feature, Schema
from hornbeam.columns.source import Batch
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.file.text_format import from_text
from hornbeam.model.scoring.predict import (
    SCORERS,
    EarlyStop,
    add_raw_scores,
    predict,
    predict_array,
)
from hornbeam.model.tree import Tree
from hornbeam.tasks.links import link_of
from tests.model import reference
from tests.model.forests import (
    MODELS,
    forest_of,
    lightgbm_model,
    predicted,
    random_rows,
    random_tree,
    renumbered,
    table,
)


def small_forest(seed=0, trees=12, width=5, classes=1, **others):
    random = np.random.default_rng(seed)
    trees = [random_tree(random, 20, width) for _ in range(trees)]
    return forest_of(trees, width, classes, **others), random


def assert_matches_reference(forest, rows):
    assert_array_equal(predicted(forest, rows, "leaf"), reference.leaves(forest.trees, rows))
    expected = reference.raw_scores(forest.trees, forest.trees_per_round, rows)
    assert_array_equal(predicted(forest, rows), expected.T.squeeze())


@pytest.mark.parametrize("seed", range(8))
def test_random_trees_give_the_reference_bits(method, seed):
    random = np.random.default_rng(seed)
    width, classes = int(random.integers(1, 7)), 1 + seed % 3
    sizes = [1, 2, 3, 9, 31, 64, 255, 256, 257, 700, 1, 17]
    trees = [random_tree(random, n, width, random.choice([0, 0.3, 1])) for n in sizes]
    random.shuffle(trees)
    assert_matches_reference(forest_of(trees, width, classes), random_rows(random, 300, width))


def test_chains_and_trees_numbered_in_any_order(method):
    random = np.random.default_rng(1)
    trees = [random_tree(random, 400, 3, chain=True), random_tree(random, 40, 3)]
    trees += [renumbered(random, tree) for tree in trees]
    assert_matches_reference(forest_of(trees, 3), random_rows(random, 300, 3))


def test_more_trees_than_one_group_of_walks(method):
    forest, random = small_forest(trees=3 * 101, classes=3)
    assert_matches_reference(forest, random_rows(random, 40, 5))


def test_a_row_at_the_end_of_a_long_chain(method):
    tree = random_tree(np.random.default_rng(0), 600, 1, categorical=0, chain=True)
    tree.threshold[:], tree.decision_type[:] = np.arange(599), 0
    rows = np.arange(600.0)[:, None]
    assert_array_equal(predicted(forest_of([tree], 1), rows, "leaf"), rows)


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_lightgbm(method, name):
    theirs = lightgbm_model(name)
    forest = from_text(theirs.model_to_string())
    rows = np.vstack(
        [table()[0][:300], random_rows(np.random.default_rng(0), 100, 6).clip(-99, 99)]
    )
    for start, count in [(0, None), (2, 3), (4, 50)][: 1 if name == "no split" else 3]:
        for kind, option in [("value", {}), ("raw", {"raw_score": 1}), ("leaf", {"pred_leaf": 1})]:
            expected = theirs.predict(rows, start, count, num_threads=1, **option)
            found = predicted(forest, rows, kind, start_round=start, num_rounds=count)
            assert found.shape == expected.shape
            assert_allclose(found, expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("name", ["binary", "multiclass", "linear multiclass", "regression"])
def test_early_stop_agrees_with_lightgbm(method, name):
    theirs, rows = lightgbm_model(name), table()[0]
    forest = from_text(theirs.model_to_string())
    expected = theirs.predict(
        rows, pred_early_stop=True, pred_early_stop_freq=2, pred_early_stop_margin=0.5
    )
    found = predicted(forest, rows, "value", early_stop=EarlyStop(2, 0.5))
    assert_allclose(found, expected, rtol=1e-13)
    assert np.allclose(found, theirs.predict(rows)) == (name == "regression")


@pytest.mark.parametrize("kind", ["value", "raw", "leaf", "contrib"])
def test_a_row_does_not_depend_on_threads_batches_or_storage(kind):
    forest, random = small_forest(trees=90, width=6, classes=3, objective="multiclass num_class:3")
    rows = random_rows(random, 700 if kind == "contrib" else 21_000, 6)
    whole = predicted(forest, rows, kind, threads=1)
    for threads in (2, 5):
        assert_array_equal(predicted(forest, rows, kind, threads=threads), whole)
    for count in (1, 7, 257):
        assert_array_equal(predicted(forest.copy(), rows[-count:], kind), whole[-count:])

    def parts(block):
        return block[:, :1], scipy.sparse.csr_array(block[:, 1:4]), np.asfortranarray(block[:, 4:])

    batches = tuple(Batch(len(block), parts(block)) for block in np.split(rows, [3, 3, 500]))
    source = MemorySource(forest.schema, len(rows), batches)
    assert_array_equal(predict(forest, source, kind=kind, threads=2), whole)


def test_a_large_batch_is_swept_and_a_single_row_is_not():
    forest, random = small_forest(trees=100)
    predicted(forest, random_rows(random, 1, 5))
    (scorer,) = SCORERS[forest].values()
    assert scorer._plan is None
    predicted(forest, random_rows(random, 30_000, 5))
    assert scorer._plan is not None
    assert scorer._sweep_saving(1) < 0 < scorer._sweep_saving(256)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u8", "?"])
def test_any_dtype_and_strides(dtype):
    forest, random = small_forest()
    rows = random.integers(0, 50, (40, 10)).astype(dtype)[::-1, ::2]
    rows.flags.writeable = False
    assert_array_equal(predicted(forest, rows), predicted(forest, rows.astype(float)))


@pytest.mark.parametrize("name", ["regression", "binary", "multiclass", "forest", "sqrt"])
def test_the_short_path_gives_the_same_bits(name):
    forest = from_text(lightgbm_model(name).model_to_string())
    for rows in (table()[0][:1], table()[0][:9].astype("f4", order="F")):
        for raw in (False, True):
            expected = predicted(
                forest, rows, "raw" if raw else "value", start_round=1, num_rounds=4
            )
            assert_array_equal(predict_array(forest, rows, raw, 1, 4), expected, strict=True)


def test_the_short_path_declines_what_it_cannot_do():
    forest, _ = small_forest(width=2)
    for array in (np.ones(2), np.ones((1, 3)), np.ones((0, 2)), np.ones((1, 2), object)):
        assert predict_array(forest, array, False) is None
    forest.schema = Schema((Feature("a"), Feature("b", "category", (10, 20))))
    assert predict_array(forest, np.ones((1, 2)), False) is None


def test_a_wide_sparse_table_is_never_dense(method):
    random, width = np.random.default_rng(0), 200_000
    forest = forest_of([random_tree(random, 30, width) for _ in range(5)], width)
    used = np.concatenate([tree.split_feature for tree in forest.trees])
    places = random.integers(0, 5000, 100_000), random.choice([*used, 0, width - 1], 100_000)
    rows = scipy.sparse.csr_array((random.normal(size=100_000), places), (5000, width))
    predicted(forest, rows[:2])
    tracemalloc.start()
    found = predicted(forest, rows, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    last = rows[-5:].toarray()
    assert_array_equal(found[-5:], reference.raw_scores(forest.trees, 1, last)[0])
    assert_array_equal(predict_array(forest, last, True), found[-5:])


def test_scores_are_added_a_tree_at_a_time(method):
    forest, random = small_forest(classes=2)
    rows, scores = random_rows(random, 300, 5), 1e3 * random.normal(size=(2, 300))
    expected = reference.raw_scores(forest.trees, 2, rows, start=scores)
    add_raw_scores(forest.trees, 2, as_features(rows), scores, 2)
    assert_array_equal(scores, expected)


def test_changes_to_the_trees_are_noticed():
    forest, random = small_forest()
    rows = random_rows(random, 20, 5)
    for change in (
        lambda trees: None,
        lambda trees: trees.append(Tree.constant(3.0)),
        lambda trees: trees.__setitem__(4, trees[4].scaled(0.5).shifted(1.0)),
        lambda trees: trees.pop(),
        lambda trees: trees.reverse(),
    ):
        change(forest.trees)
        assert_matches_reference(forest, rows)


def test_copies_carry_no_compiled_form():
    forest, random = small_forest()
    rows = random_rows(random, 20, 5)
    expected = predicted(forest, rows)
    for other in (forest.copy(), copy.deepcopy(forest), pickle.loads(pickle.dumps(forest))):
        assert other not in SCORERS
        assert_array_equal(predicted(other, rows), expected)
        other.trees.clear()
    assert len(forest.trees) == 12


def test_many_threads_predict_from_one_forest():
    forest, random = small_forest(trees=60)
    rows = random_rows(random, 9000, 5)
    counts = [50 + job % 6 for job in range(36)]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda n: predicted(forest, rows, num_rounds=n, threads=2), counts))
    for count, result in zip(counts, found, strict=True):
        assert_array_equal(result, predicted(forest.copy(), rows, num_rounds=count))


@pytest.mark.parametrize(("kind", "width"), [("value", 3), ("leaf", 12), ("contrib", 18)])
def test_no_rows_and_no_trees(method, kind, width):
    forest, _ = small_forest(classes=3, objective="multiclass num_class:3", average_output=True)
    assert predicted(forest, np.empty((0, 5)), kind).shape == (0, width)
    found = predicted(forest, np.ones((2, 5)), kind, start_round=99)
    expected = {
        "value": np.full((2, 3), 1 / 3),
        "leaf": np.empty((2, 0)),
        "contrib": np.zeros((2, 18)),
    }
    assert_array_equal(found, expected[kind])


def test_mistakes_are_named():
    forest, _ = small_forest()
    with pytest.raises(DataError, match=r"4 features.*trained on 5"):
        predict(forest, as_features(np.ones((1, 4))))
    with pytest.raises(DataError, match="shape"):
        add_raw_scores(forest.trees, 1, as_features(np.ones((3, 5))), np.zeros((1, 2)), 1)
    with pytest.raises(DataError, match="feature 4"):
        add_raw_scores(forest.trees, 1, as_features(np.ones((3, 4))), np.zeros((1, 3)), 1)
    with pytest.raises(ParameterError, match="'leaves'"):
        predicted(forest, np.ones((1, 5)), "leaves")
    with pytest.raises(ParameterError, match="pred_early_stop_freq"):
        EarlyStop(0)


def test_extreme_scores_do_not_overflow():
    raw = np.array([-1e4, 0.0, 1e4])
    assert link_of("binary sigmoid:1")(raw).tolist() == [0, 0.5, 1]
    assert link_of("cross_entropy_lambda")(raw).tolist() == [0, np.log(2), 1e4]
    assert link_of("multiclass num_class:3")(raw[None]).tolist() == [[0, 0, 1]]
    assert link_of("regression sqrt")(raw).tolist() == [-1e8, 0, 1e8]
    assert raw.tolist() == [-1e4, 0, 1e4]


@pytest.mark.parametrize("outputs", [3, 20])
def test_shared_trees_are_walked_once(method, outputs):
    random, trees = np.random.default_rng(outputs), []
    for size in (1, 9, 9, 300, 2, *[5] * 16):
        first = random_tree(random, size, 4)
        trees += [replace(first, leaf_value=random.normal(size=size)) for _ in range(outputs)]
    # Trees that differ from their neighbours in one respect only.
    changes = {"threshold": np.floor, "cat_threshold": np.invert, "split_feature": np.flip}
    for place, (name, change) in enumerate(changes.items(), 1):
        tree = trees[place * outputs + 1]
        trees[place * outputs + 1] = replace(tree, **{name: change(getattr(tree, name))})
    trees[4 * outputs + 1] = random_tree(random, 2, 4)
    trees += [replace(trees[3 * outputs], leaf_value=random.normal(size=300))] * (3 * outputs)
    forest, rows = forest_of(trees, 4, outputs), random_rows(random, 900 // outputs, 4)
    assert_matches_reference(forest, rows)
    (scorer,) = SCORERS[forest].values()
    assert 24 < len(scorer._shared[0].packed.trees) <= 24 + 8


@pytest.mark.parametrize("params", [{}, {"linear_tree": True}, {"objective": "binary"}])
def test_a_record_gives_the_bits_of_a_frame(params, monkeypatch):
    rows, signal = table()
    frame = pd.DataFrame({"word": [f"w{code}" for code in rows[:, 0]], "x": rows[:, 1]})
    frame["day"] = pd.to_datetime((1e4 * rows[:, 3]).round(), unit="D")
    booster = hb.train({"verbose": -1, **params}, hb.Dataset(frame, signal > 0), 5)
    frame.loc[0, "word"] = "new"
    calls = [booster.predict, functools.partial(booster.predict, num_iteration=2, raw_score=True)]
    calls += [booster.model.predict, booster.model.predict_proba][: 1 + ("objective" in params)]
    with pytest.raises(DataError, match="lacks the column 'x'"):
        booster.predict({"word": "w1.0", "day": None})
    expected = [call(frame[:30]) for call in calls]
    monkeypatch.delattr(hb.Model, "_features")
    for call, results in zip(calls, expected, strict=True):
        found = [call(record) for record in frame[:30].to_dict("records")]
        assert_array_equal(np.concatenate(found), results, strict=True)
