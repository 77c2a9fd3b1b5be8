import contextlib
import dataclasses
import re
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam
import hornbeam as hb
from hornbeam.columns.schema import Feature, Schema
from hornbeam.errors import HornbeamWarning, ModelFileError
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.file.text_format import from_text, to_text
from hornbeam.model.file.text_reader import read_model
from hornbeam.model.reports.dump import dump_model
from hornbeam.model.tree import Tree
from hornbeam.tasks.task import Labels
from tests.model.forests import (
    MODELS,
    forest_of,
    lightgbm_model,
    predicted,
    random_rows,
    random_tree,
    table,
)

KEPT = Path(__file__).parent / "files" / "format_1.txt"
TEXT = KEPT.read_text(encoding="utf-8")
AWKWARD = ["size, cm", "size,_cm", "size__cm", "a[0]", "größe t:1", "", "x\ny=z", 'q"\\', "\ud800"]


def load(path):
    return hb.load(path).forest


def save(forest, path, labels=None):
    hb.Model(forest, Pipeline(forest.schema), labels or Labels()).save(path)


def test_the_kept_file_of_format_1():
    forest, sections = read_model(TEXT)
    assert forest.schema.features == (
        Feature("size, cm"),
        Feature("größe t:1", "category", ("a=b", "large", "small")),
    )
    assert sections == {"classes": ["no", "yes"]}
    assert forest.parameters == {"num_leaves": "3", "categorical_feature": "name:größe t:1"}
    frame = pd.DataFrame(
        {"größe t:1": ["large", "small", "new", "a=b"], "size, cm": [1, np.nan, 3, 4]}
    )
    raw = np.array([-1 + 0.5 + 0.25, 0.5 + 0.125, 2 + 1, 0.5 + 1])
    assert_array_equal(predicted(forest, frame), raw)
    assert_allclose(predicted(forest, frame, "value"), 1 / (1 + np.exp(-raw)), rtol=1e-15)
    assert re.sub(r"checksum:.+\n\n", "", to_text(forest, sections=sections)) == TEXT


@pytest.mark.filterwarnings("error")
def test_the_kept_file_of_format_2():
    model = hornbeam.load(KEPT.with_name("format_2.txt"))
    when = pd.to_datetime(["2024-01-01 10:30", "2024-07-01 10:30"], utc=True)
    frame = pd.DataFrame({"when": when, "city": ["York", None], "size": [4, 4]})
    assert model.transform(frame)[:, 3:].tolist() == [[11, 4, 1], [12, 2, 2]]
    assert model.predict(frame).tolist() == [[0, 1], [2, 3]]
    assert (model.task.levels, model.task.labels.names) == ((0.1, 0.9), ("price",))


@pytest.mark.parametrize("name", MODELS)
def test_lightgbm_reads_what_we_write(name, tmp_path):
    theirs, rows = lightgbm_model(name), table()[0]
    save(from_text(theirs.model_to_string()), tmp_path / "model.txt")
    again = lightgbm.Booster(model_file=tmp_path / "model.txt")
    assert_array_equal(again.predict(rows, num_threads=1), theirs.predict(rows, num_threads=1))
    assert again.params == theirs.params
    assert again.model_to_string() == theirs.model_to_string()
    assert to_text(load(tmp_path / "model.txt")) == (tmp_path / "model.txt").read_text()


@pytest.mark.parametrize("seed", range(4))
def test_every_number_survives(seed):
    random = np.random.default_rng(seed)
    forest = forest_of([random_tree(random, size, 4) for size in (1, 2, 30, 100)], 4, classes=2)
    loaded = from_text(to_text(forest))
    for before, after in zip(forest.trees, loaded.trees, strict=True):
        for field in dataclasses.fields(Tree):
            a, b = (np.asarray(getattr(tree, field.name)) for tree in (before, after))
            assert (a.dtype, a.tobytes()) == (b.dtype, b.tobytes()), field.name
    rows = random_rows(random, 200, 4)
    theirs = lightgbm.Booster(model_str=to_text(forest))
    assert_array_equal(
        theirs.predict(rows.clip(-1e9, 1e9)), predicted(loaded, rows.clip(-1e9, 1e9))
    )


@pytest.mark.parametrize("num_trees", [0, 3])
def test_names_categories_and_parameters_stay_as_typed(num_trees, tmp_path):
    random, width = np.random.default_rng(0), len(AWKWARD)
    forest = forest_of([random_tree(random, 9, width) for _ in range(num_trees)], width)
    values = (False, 2, 2.5, np.inf, "", "a=b=c", "end of trees\nTree=0", "\u2028")
    forest.schema = Schema(
        (Feature(AWKWARD[0], "category", values), *map(Feature, AWKWARD[1:])),
    )
    forest.parameters = {"data": 'C:\\a "b"\n.csv', "num_leaves": "9"}
    labels = Labels(("é", "=="), ("a\nb=c",))
    save(forest, tmp_path / "model.txt", labels)
    assert hb.load(tmp_path / "model.txt").task.labels == labels
    loaded = load(tmp_path / "model.txt")
    assert (loaded.schema, loaded.parameters) == (forest.schema, forest.parameters)
    assert to_text(loaded) == to_text(forest)
    theirs = lightgbm.Booster(model_file=tmp_path / "model.txt")
    assert theirs.pandas_categorical == [list(values)]
    assert len(set(theirs.dump_model()["feature_names"])) == width


def frame_with_categories():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a b": random.normal(size=600),
            "colour": pd.Categorical(random.choice(list("rgbk"), 600), list("rkbg")),
            "code": random.integers(0, 3, 600),
            "grade": pd.Categorical(random.choice([30, 10, 20], 600), [30, 10, 20], ordered=True),
            "same": pd.Categorical(["x"] * 600),
        }
    )
    return frame, frame["a b"] + frame.colour.isin(["r", "b"]) + (
        frame.grade == 10
    ) + frame.code % 2


@pytest.mark.parametrize(
    ("columns", "categorical", "tied"),
    [
        (["a b", "colour", "same"], "auto", True),
        (["a b", "colour", "grade"], "auto", False),
        (["code", "grade"], ["code"], False),
        (["colour", "code"], ["colour", "code"], False),
    ],
)
def test_frames_predict_alike_from_either_file(columns, categorical, tied):
    frame, label = frame_with_categories()
    frame = frame[columns].copy()
    data = lightgbm.Dataset(frame, label, categorical_feature=categorical)
    theirs = lightgbm.train({"verbose": -1, "min_data_per_group": 5, "num_threads": 1}, data, 5)
    forest = from_text(theirs.model_to_string())
    assert bool(forest.schema.loose_categories) != tied
    expected = theirs.predict(frame)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories[::-1])
    assert_array_equal(predicted(forest, frame[columns[::-1]]), expected)
    assert_array_equal(predicted(from_text(to_text(forest)), frame), expected)
    assert_array_equal(lightgbm.Booster(model_str=to_text(forest)).predict(frame), expected)


@pytest.mark.parametrize("name", ["binary", "multiclass", "forest"])
def test_treelite_reads_what_we_write(name, tmp_path):
    treelite = pytest.importorskip("treelite")
    forest, rows = from_text(lightgbm_model(name).model_to_string()), table()[0]
    save(forest, tmp_path / "model.txt")
    model = treelite.frontend.load_lightgbm_model(tmp_path / "model.txt")
    found = treelite.gtil.predict(model, rows, nthread=1).squeeze()
    assert_allclose(found, predicted(forest, rows, "value"), rtol=1e-6)


def test_a_file_without_the_keys_that_later_versions_added():
    theirs = lightgbm_model("binary")
    text = re.sub(r"(leaf_weight|internal_weight|is_linear)=.*\n", "", theirs.model_to_string())
    forest = from_text(text.replace("version=v4", "version=v2"))
    assert_array_equal(predicted(forest, table()[0]), theirs.predict(table()[0], raw_score=True))


def test_a_range_of_rounds_is_saved():
    theirs = lightgbm_model("multiclass")
    text = to_text(from_text(theirs.model_to_string()), 2, 3)
    assert_array_equal(
        predicted(from_text(text), table()[0]), theirs.predict(table()[0], 2, 3, True)
    )


@pytest.mark.parametrize("importance_type", ["split", "gain"])
def test_the_importances_are_lightgbms(importance_type):
    theirs = lightgbm_model("regression")
    ours = to_text(from_text(theirs.model_to_string()), importance_type=importance_type)
    section = re.compile(r"feature_importances:\n.+?\n\n", re.DOTALL)
    expected = theirs.model_to_string(importance_type=importance_type)
    assert section.search(ours)[0] == section.search(expected)[0]


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", " \t\n\n"),
        lambda text: text.rstrip(),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_file_as_editors_save_it(retype, tmp_path):
    for text in (TEXT, to_text(from_text(TEXT)), lightgbm_model("forest").model_to_string()):
        (tmp_path / "model.txt").write_bytes(retype(text).encode())
        assert to_text(load(tmp_path / "model.txt")) == to_text(from_text(text))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("tree\n", "three\n", "starts with 'tree'"),
        ("version=v4", "version=v9", "version"),
        ("num_class=1", "num_class=0", "outside 1 to"),
        ("num_tree_per_iteration=1", "num_tree_per_iteration=2", "differs from num_class"),
        ("objective=binary sigmoid:1", "objective=binary sigmoid:-1", "positive slope"),
        ("objective=binary sigmoid:1", "objective=hinge", "'hinge' is not known"),
        ("objective=binary sigmoid:1", "objective=multiclass num_class:3", "num_class:1"),
        ("feature_names=size__cm ", "feature_names=", "1 values where 2"),
        ("feature_infos=[0:5]", "feature_infos=[0]", "unreadable"),
        ("tree_sizes=", "tree_sizes=5 ", "the 2 trees"),
        ("num_leaves=3", "num_leaves=99999999999999999999999", "unreadable"),
        ("split_feature=1 0", "split_feature=2 0", "holds 2, which is outside 0 to 1"),
        ("split_feature=1 0", "split_feature=1 -1", "outside 0 to 1"),
        ("split_gain=8 4", "split_gain=8 4,5", "'4,5'"),
        ("split_gain=8 4", "num_cat=1", "twice"),
        ("threshold=0 3.5", "threshold=1 3.5", "category set 1"),
        ("threshold=0 3.5", "threshold=0 nan", "NaN"),
        ("decision_type=9 8", "decision_type=9 12", "outside 0 to 11"),
        ("left_child=-1 -2", "left_child=-1 0", "cycle"),
        ("left_child=-1 -2", "left_child=-1 -4", "outside -3 to 1"),
        ("right_child=1 -3", "right_child=1 -2", "leaf 1 a second time"),
        ("leaf_value=-1 2 0.5", "leaf_value=-1 2", "2 values where 3"),
        ("leaf_value=-1 2 0.5", "leaf_value=-1 2 1e999", "not finite"),
        ("leaf_count=4 3 3", "leaf_count=4 -3 3", "outside 0"),
        ("cat_boundaries=0 1", "cat_boundaries=1 1", "start at 0"),
        ("cat_threshold=2", "cat_threshold=4294967296", "outside"),
        ("leaf_features=0", "leaf_features=7", "outside 0 to 1"),
        ("[num_leaves: 3]", "num_leaves 3", "name: value"),
        ('hornbeam:{"extras"', 'hornbeam:{"other"', "schema and extras"),
        ('"kind": "number"', '"kind": "colour"', "unknown kind"),
        ("pandas_categorical:[[", "pandas_categorical:[", "not JSON"),
    ],
)
def test_damage_is_reported_with_its_line(old, new, problem):
    line = TEXT[: TEXT.index(old)].count("\n") + 1
    with pytest.raises(ModelFileError, match=rf"^Line {line} .*{re.escape(problem)}"):
        from_text(TEXT.replace(old, new, 1))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("=0 3.5", "=0 3.6"),
        ("sigmoid:1", "sigmoid:2"),
        ("leaves: 3", "leaves: 4"),
        ("large", "larch"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.filterwarnings("error")
def test_a_changed_digit_gives_a_warning(old, new, line_end):
    edited = to_text(from_text(TEXT)).replace(old, new, 1).replace("\n", line_end)
    with pytest.warns(HornbeamWarning, match="changed since it was saved"):
        assert new in to_text(from_text(edited))
    assert new in to_text(from_text(re.sub("checksum:.*", "", edited)))


def test_a_cycle_that_the_root_does_not_reach():
    text = TEXT.replace("left_child=-1 -2", "left_child=-1 1").replace("=1 -3", "=-2 -3")
    with pytest.raises(ModelFileError, match="cycle apart from the root"):
        from_text(text)


def test_a_file_cut_anywhere_is_refused():
    for length in range(len(TEXT.rstrip())):
        with pytest.raises(ModelFileError, match=r"Line \d+"):
            from_text(TEXT[:length])


def test_a_changed_file_is_refused_or_safe_to_use():
    random = np.random.default_rng(0)
    pieces = re.split(r"(-?\d+|\n)", TEXT)
    spares = ["", "0", "1", "-1", "2", "-3", "33", "2147483647", "1e400", "nan", "x", "\n", " 1"]
    accepted = 0
    for _ in range(1200):
        changed = list(pieces)
        changed[random.integers(len(pieces))] = random.choice(spares)
        with contextlib.suppress(ModelFileError):
            forest = from_text("".join(changed))
            forest.schema = Schema.numbered(2)
            leaves = predicted(forest, random_rows(random, 9, 2), "leaf")
            assert ((leaves >= 0) & (leaves < [tree.num_leaves for tree in forest.trees])).all()
            assert len(dump_model(from_text(to_text(forest)))["tree_info"]) == 2
            accepted += 1
    assert 50 < accepted < 600


def test_files_that_are_not_models(tmp_path):
    with pytest.raises(ModelFileError, match=r"absent\.txt: No such file"):
        load(tmp_path / "absent.txt")
    (tmp_path / "model.pkl").write_bytes(b"\x80\x04\x95")
    with pytest.raises(ModelFileError, match=r"model\.pkl: Line 1 .* not UTF-8"):
        load(tmp_path / "model.pkl")
    with pytest.raises(ModelFileError, match=r"format 3.*Upgrade"):
        from_text(TEXT.replace("hornbeam_format=1", "hornbeam_format=3"))


def test_a_failed_save_keeps_the_old_file(tmp_path):
    forest = load(KEPT)
    save(forest, tmp_path / "model.txt")
    saved = to_text(forest)
    saved = (tmp_path / "model.txt").read_text(encoding="utf-8")
    forest.state["not JSON"] = object()
    with pytest.raises(TypeError):
        save(forest, tmp_path / "model.txt")
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == [saved]
