import itertools
import shutil
from xml.etree import ElementTree

import lightgbm
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import hornbeam as hb
from tests.api.tables import QUIET, frame

NAMES = [r"$\nope{$ a", "<b>&amp;\\N", "_b"]
X, Y = frame()
X.columns = NAMES
HISTORY = {"_train": {"$^$": [3, 2, 1]}, "$_$": {"$^$": [4, 3, 3]}}

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    return hb.train({**QUIET, "num_leaves": 14}, hb.Dataset(X, Y), 5)


def drawn(ax):
    ax.figure.canvas.draw()  # fails if a name is taken for a formula
    return ax


def texts(items):
    return [item.get_text() for item in items]


def test_importance_bars_are_sorted_and_named(model):
    ax = drawn(hb.plot_importance(model, importance_type="gain", max_num_features=2, color="red"))
    gains = model.feature_importance("gain")
    top = np.argsort(gains)[1:]
    assert [bar.get_width() for bar in ax.patches] == gains[top].tolist()
    assert texts(ax.get_yticklabels()) == [NAMES[at] for at in top]
    assert texts(ax.texts) == [f"{gain:.3f}" for gain in gains[top]]
    assert sorted(texts(drawn(hb.plot_importance(model)).get_yticklabels())) == sorted(NAMES)


def test_metric_curves():
    ax = drawn(hb.plot_metric(HISTORY, xlim=(0, 9)))
    assert [list(line.get_ydata()) for line in ax.lines] == [[3, 2, 1], [4, 3, 3]]
    assert texts(ax.get_legend().get_texts()) == list(HISTORY)
    assert (ax.get_ylabel(), ax.get_xlim()) == ("$^$", (0, 9))


def test_split_values(model):
    ax = drawn(hb.plot_split_value_histogram(model, NAMES[0], bins=4))
    counts, _ = model.get_split_value_histogram(0, 4)
    assert [bar.get_height() for bar in ax.patches] == counts.tolist()
    assert ax.get_title().endswith(f"name {NAMES[0]}")


def test_estimators_can_be_plotted():
    model = hb.HornbeamRegressor(n_estimators=3, importance_type="gain").fit(
        X, Y, eval_X=X, eval_y=Y
    )
    assert max(bar.get_width() for bar in hb.plot_importance(model).patches) == max(
        model.feature_importances_
    )
    assert len(hb.plot_metric(model).lines[0].get_ydata()) == 3


@pytest.mark.parametrize("orientation", ["horizontal", "vertical"])
def test_a_trees_boxes_fit_and_do_not_overlap(model, orientation):
    info = ["split_gain", "leaf_count", "data_percentage"]
    ax = drawn(hb.plot_tree(model, show_info=info, orientation=orientation, dpi=50))
    nodes = [text for text in ax.texts if "of data" in text.get_text()]
    boxes = [node.get_bbox_patch().get_window_extent() for node in nodes]
    assert len(boxes) == 27
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert f"{NAMES[1]} is one of" in nodes[0].get_text()
    assert "100.00% of data" in nodes[0].get_text()
    assert set(nodes[0].get_text().splitlines()[1].split(", ")) < set(X[NAMES[1]])


def test_the_graph_marks_an_examples_path_and_escapes_names(model):
    graph = hb.create_tree_digraph(model, 2, example_case=X[:1], name="mine")
    leaf = model.predict(X[:1], pred_leaf=True)[0, 2]
    blue = [line.split()[0] for line in graph.body if "blue" in line and "->" not in line]
    assert (blue[0], blue[-1], graph.name) == ("split0", f"leaf{leaf}", "mine")
    assert sum("blue" in line and "->" in line for line in graph.body) == len(blue) - 1
    assert r'label="<b>&amp;amp;\\N is one of\n' in graph.source


def test_a_tree_of_one_leaf():
    stump = hb.train(QUIET, hb.Dataset(X, np.full(len(X), 2.0)), 1)
    assert texts(drawn(hb.plot_tree(stump)).texts) == ["leaf 0: 2.000"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda lgb, model: lgb.plot_importance(3),
        lambda lgb, model: lgb.plot_importance(model, figsize=3),
        lambda lgb, model: lgb.plot_importance(model, xlim=3),
        lambda lgb, model: lgb.plot_metric(model),
        lambda lgb, model: lgb.plot_metric({}),
        lambda lgb, model: lgb.plot_metric(HISTORY, metric="auc"),
        lambda lgb, model: lgb.plot_metric(HISTORY, dataset_names=[]),
        lambda lgb, model: lgb.plot_tree(model, tree_index=5),
        lambda lgb, model: lgb.create_tree_digraph(model, example_case=np.zeros((2, 3))),
    ],
)
def test_same_class_of_error_as_lightgbm(model, mistake):
    with pytest.raises((TypeError, ValueError, LookupError)) as theirs:
        mistake(lightgbm, model.to_lightgbm())
    with pytest.raises(theirs.type):
        mistake(hb, model)


def test_small_numbers_booleans_and_linear_leaves_are_shown_as_they_are():
    table = X[NAMES[:1]].set_axis(["x"], axis=1) * 1e-6
    table["flag"] = np.arange(len(X)) % 2 == 0
    label = table["flag"] * 1e-4 + table["x"].abs()
    model = hb.train({**QUIET, "num_leaves": 4, "linear_tree": True}, hb.Dataset(table, label), 2)
    captions = texts(hb.plot_tree(model, tree_index=1).texts)
    assert captions[0] == "flag is false"
    assert any(text.startswith("leaf") and "e-0" in text and "* x" in text for text in captions)


def test_split_values_of_dates_are_dates():
    days = np.datetime64("2020-01-01") + np.arange(300)
    model = hb.train(QUIET, hb.Dataset(pd.DataFrame({"day": days}), np.arange(300)), 2)
    ax = drawn(hb.plot_split_value_histogram(model, "day"))
    assert {date.year for date in matplotlib.dates.num2date(ax.get_xlim())} == {2020}
    assert "May" in texts(ax.get_xticklabels())


@pytest.mark.skipif(not shutil.which("dot"), reason="needs graphviz's dot")
def test_graphviz_draws_names_as_typed(model):
    picture = ElementTree.fromstring(hb.create_tree_digraph(model).pipe(format="svg"))
    assert f"{NAMES[1]} is one of" in picture.itertext()
    assert len(hb.plot_tree(model, name="mine").images) == 1
