import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.errors import DataError, WriteError
from tests.report.orders import FEATURES, TASKS, fields, orders, trained

pytestmark = pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
TABLE = orders()
HEADINGS = {
    "binary": ["ROC", "Calibration", "confusion"],
    "multiclass": ["ROC", "Calibration", "confusion"],
    "multilabel": ["ROC", "Calibration"],
    "forest": ["ROC", "confusion"],
    "quantiles": ["residuals", "Calibration"],
    "normal": ["residuals", "Calibration"],
    "ranking": ["first results"],
    "cox": ["Survival by"],
    "aft": ["Survival by"],
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def fitted(table, label, columns=FEATURES):
    return hb.fit(table[[*columns, label]], label, effort="fast", num_threads=1, verbosity=-1)


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_a_page_that_stands_alone(task, path):
    report = trained(task).report(path, TABLE, **fields(task))
    page, found = Page(path), trained(task).evaluate(TABLE, **fields(task))
    assert report.warnings == ()
    for heading in (*HEADINGS.get(task, ["residuals"]), "relies on", "vary with", "The data"):
        assert heading in page.text
    assert "svg" in page.tags and not page.tags & {"script", "link", "img", "a", "iframe"}
    assert not any(re.search(r"\b(nan|inf)\b|//", value) for _, value in page.attributes)
    assert not re.search(r"\bnan\b|url\(", page.text)
    value = next(iter(found.values()))
    assert f"{value:.3f}" in page.text or f"{value:.1%}" in page.text


@pytest.mark.parametrize("rows", [1, 2, 11])
@pytest.mark.parametrize("task", TASKS)
def test_few_rows(task, rows, path):
    report = trained(task).report(path, TABLE[TABLE["event"] == 1][:rows], **fields(task))
    assert f"very few rows ({rows})" in " ".join(report.warnings)
    assert not re.search(r"\bnan\b", report.html)


def test_a_fitted_model_needs_no_data_even_after_saving(path, tmp_path):
    model = fitted(TABLE, "late")
    page = model.save(tmp_path / "model.txt").report(path).html
    assert hb.load(tmp_path / "model.txt").report(path).html == page
    assert "ROC" in page and all(choice in page for choice in model.summary.choices[-2:])
    assert "Blended" in page
    assert f"{model.evaluate()['auc']:.3f}" in page


def test_any_other_model_shows_what_its_trees_tell(path):
    trained("binary").report(path)
    assert "holds no results" in Page(path).text and "size" in Page(path).text
    with pytest.raises(DataError, match="needs its rows"):
        trained("binary").report(path, label="late")
    with pytest.raises(WriteError):
        trained("binary").report(path / "nowhere" / "report.html")


def test_names_and_values_stay_text(path):
    attack = '"><script>alert(1)</script><img src=x onerror=y>'
    table = pd.DataFrame(
        {
            attack: TABLE["size"],
            "city": TABLE["city"].replace("Oslo", "<b>&amp;"),
            "</title><i>": TABLE["late"].replace("yes", "<u>"),
        }
    )
    model = fitted(table, "</title><i>", [attack, "city"])
    report = model.report(path, table.replace("007", "<s>"))
    page = Page(path)
    assert not page.tags & {"script", "img", "b", "i", "u", "s"}
    assert "onerror" not in dict(page.attributes)
    assert all(text in page.text for text in (attack, "<b>&amp;", "</title><i>", "<u>", "<s>"))
    assert report._repr_html_().count("<") == 2


@pytest.mark.parametrize("label", ["late", "grade", "amount"])
def test_a_column_that_nearly_is_the_label(label, path):
    table = TABLE.assign(refund=np.exp(TABLE["amount"]))
    model = hb.train({}, hb.Dataset(table[[*FEATURES, "refund"]], table[label]), 2).model
    (warning,) = model.report(path, table, label).warnings
    assert "'refund' nearly is the label" in warning


def test_identifiers_and_noise(path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "ticket": [f"T{n}" for n in random.permutation(600)],
            "customerId": random.choice(10**9, 600, replace=False),
            "salary": random.choice(10**9, 600, replace=False),
        }
    )
    model = hb.train({"objective": "binary"}, hb.Dataset(table, TABLE["event"]), 3).model
    warnings = model.report(path, table, random.integers(0, 2, 600)).warnings
    assert "not clearly better" in warnings[0]
    named = [re.match(r"Column '(\w+)' looks like an identifier", each)[1] for each in warnings[1:]]
    assert sorted(named) == ["customerId", "ticket"]


def test_a_model_is_judged_by_its_own_loss_too(path):
    model = hb.train({"objective": "mape"}, hb.Dataset(TABLE[FEATURES], TABLE["time"]), 3).model
    assert model.evaluate(TABLE, "time")["r2"] < 0
    assert model.report(path, TABLE, "time").warnings == ()


def test_drift_and_unseen_values(path, tmp_path):
    model, new = fitted(TABLE, "late"), orders(seed=5)[[*FEATURES, "late"]]
    assert model.report(path, new).warnings == ()
    new["size"] += 1
    new.loc[:299, "gappy"] = np.nan
    new.loc[:11, "city"] = "Paris"
    new.to_csv(tmp_path / "new.csv", index=False)
    for data in (new, tmp_path / "new.csv"):
        city, gappy, size = sorted(model.report(path, data).warnings)
        assert "'city' has values that the model has never seen in 2% of the rows: 'Paris'" in city
        assert "'gappy' has drifted" in gappy and "missing in" in gappy
        assert "'size' has drifted" in size


def test_new_values_among_many_rare_ones_are_no_drift(path):
    def table(seed):
        codes = np.random.default_rng(seed).integers(0, 1000, 600)
        return orders(seed=seed)[["size", "late"]].assign(shop=[f"S{code}" for code in codes])

    (warning,) = fitted(table(0), "late", ["size", "shop"]).report(path, table(1)).warnings
    assert "never seen" in warning


def test_extreme_values_can_be_drawn(path):
    table = TABLE.assign(size=TABLE["size"].mask(TABLE["size"] > 1.2, np.inf), gappy=np.nan)
    for scale in (1e-12, 1e15, 0):
        rows = table.assign(amount=table["amount"] * scale)
        model = hb.train({}, hb.Dataset(rows[FEATURES], rows["amount"]), 3).model
        assert not re.search(r"\bnan\b", model.report(path, rows, "amount").html)
