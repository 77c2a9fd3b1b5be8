"""What `fit` takes, and what it makes of bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.errors import DataError, HornbeamError, HornbeamWarning, ParameterError
from tests.engines import reviews
from tests.fit.tables import QUICK, fit, numbers, orders, rmse, said

X, Y = orders()
TABLE = X.assign(amount=Y)
NEW, NEW_Y = orders(200, seed=1)
MATRIX, VALUES = numbers()


@pytest.fixture(scope="module")
def expected():
    return fit(TABLE, "amount").predict(NEW)


def test_it_learns(expected):
    assert rmse(expected, NEW_Y) < 0.45 * NEW_Y.std()


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: (X, Y),
        lambda: (X, Y.to_numpy()),
        lambda: (X, Y.tolist()),
        lambda: (X, Y.to_frame()),
        lambda: (TABLE, ["amount"]),
        lambda: (pl.from_pandas(TABLE), "amount"),
        lambda: (pl.from_pandas(TABLE).to_arrow(), "amount"),
        lambda: ({name: TABLE[name].to_numpy() for name in TABLE}, "amount"),
        lambda: (TABLE.astype({"shop": "category"}), "amount"),
    ],
)
def test_every_kind_of_table_gives_one_model(arguments, expected):
    assert np.array_equal(fit(*arguments()).predict(NEW), expected)


@pytest.mark.parametrize("name", ["orders.parquet", "orders.csv"])
def test_a_file_gives_the_model_of_its_frame(tmp_path, name, expected):
    path = tmp_path / name
    (TABLE.to_csv if name.endswith("csv") else TABLE.to_parquet)(path, index=False)
    model = fit(path, "amount")
    assert model.predict(NEW) == pytest.approx(expected)
    assert np.array_equal(model.predict(str(path)), model.predict(TABLE))


def test_dates_as_strings_are_dates(expected):
    model = fit(X.assign(day=X["day"].dt.strftime("%Y-%m-%d")), Y)
    assert "'day' is read as dates" in said(model)
    assert np.array_equal(model.predict(NEW.assign(day=NEW["day"].astype(str))), expected)
    assert np.array_equal(model.predict(NEW), expected)


def test_matrices():
    dense = MATRIX * (MATRIX > -0.5)
    expected = fit(dense, VALUES).predict(dense)
    assert rmse(expected, VALUES) < 0.6 * VALUES.std()
    for table in (scipy.sparse.csr_matrix(dense), scipy.sparse.csc_array(dense), dense.tolist()):
        assert np.array_equal(fit(table, VALUES).predict(table), expected)


def test_free_text_is_found():
    model, new = fit(reviews(), "good"), reviews(100)
    assert "'review' is read as free text" in said(model)
    assert np.mean(model.predict(new) == new["good"]) > 0.95


@pytest.mark.parametrize(
    ("label", "classes"),
    [
        (Y > 1, [False, True]),
        ((Y > 1) * 1.0, [0, 1]),
        (np.where(Y > 1, 7, -2), [-2, 7]),
        (np.digitize(Y, [0, 2]) + 1, [1, 2, 3]),
        (np.where(Y > 1, "yes", "no").tolist(), ["no", "yes"]),
        (pd.Categorical(np.digitize(Y, [0, 2]) * 10), [0, 10, 20]),
        (np.digitize(Y, [0, 2]) * 10, None),
    ],
)
def test_the_label_settles_the_task(label, classes):
    model = fit(X, label)
    assert repr(model.classes) == repr(classes)
    if classes:
        assert np.mean(model.predict(X) == np.asarray(label)) > 0.8
        assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


def test_an_objective_overrides_the_label():
    grade = np.digitize(Y, [0, 2])
    assert fit(X, grade, objective="regression").classes is None
    assert fit(X, grade * 10, objective="multiclass").classes == [0, 10, 20]


def test_it_says_what_it_chose_unless_told_not_to(capsys):
    fit(TABLE, "amount")
    assert capsys.readouterr() == ("", "")
    hb.fit(TABLE, "amount", num_iterations=5, num_threads=1)
    text = "".join(capsys.readouterr())
    assert "Chose objective=regression" in text and "Blended" in text


def test_rows_without_weight_decide_nothing():
    weight = np.arange(len(Y)) % 3 * 1.0
    spoilt = Y.where(weight > 0, 1000)
    model = fit(X.assign(w=weight), spoilt, weight="w")
    assert model.feature_names == list(X)
    assert rmse(model.predict(NEW), NEW_Y) < 0.6 * NEW_Y.std()
    assert np.ptp(model.predict_interval(NEW)) < 30
    assert np.array_equal(model.predict(NEW), fit(X, spoilt, weight=weight).predict(NEW))


@pytest.mark.parametrize("label", [Y * 0 + 1, ["a"] * len(Y), Y < 99])
def test_one_class(label):
    with pytest.raises(DataError, match="nothing to learn"):
        fit(X, label)


@pytest.mark.parametrize("others", [["common"], ["low", "high"]])
def test_a_class_with_one_row(others):
    label = np.array(others, object)[(Y > 1) * (len(others) - 1)]
    label[5] = "rare"
    model = fit(X, label)
    chances = model.predict_proba(NEW)
    assert model.classes == sorted([*others, "rare"])
    assert np.isfinite(chances).all() and 0 < chances[:, -1].mean() < 0.05


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
@pytest.mark.parametrize("rows", [2, 3, 10])
def test_very_few_rows_of_amounts(rows):
    predicted = fit(X[:rows], Y[:rows], effort="default").predict(NEW)
    assert Y[:rows].min() <= predicted.min() and predicted.max() <= Y[:rows].max()


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
def test_very_few_rows_of_classes():
    assert fit(X[:10], ["a", "b"] * 5).predict_proba(NEW).mean(axis=0) == pytest.approx(0.5, 0.3)
    with pytest.raises(DataError, match="more than one row of each class"):
        fit(X[:2], ["a", "b"])


@pytest.mark.parametrize("column", [1.0, np.nan, None, "same", [f"id{n}" for n in range(len(Y))]])
def test_no_usable_column(column):
    table = pd.DataFrame({"amount": Y, "only": column})
    with pytest.warns(HornbeamWarning, match="the model is a constant"):
        model = fit(table, "amount", verbosity=0)
    assert model.predict(table) == pytest.approx(Y.mean(), abs=0.1)


def test_a_column_that_only_one_fold_has():
    table = X.assign(rare=[1.0] + [np.nan] * 299, word=["x"] + [None] * 299)
    model = fit(table, Y, effort="default")
    assert rmse(model.predict(table), Y) < 0.5 * Y.std()


def test_a_label_that_only_one_fold_has():
    first = np.arange(len(Y)) == 0
    targets = pd.DataFrame({"amount": Y, "rare": np.where(first, 4.0, np.nan)})
    assert fit(X, targets).predict(NEW)[:, 1] == pytest.approx(4)
    assert 0 < fit(X, first * 3, objective="poisson").predict(NEW).mean() < 0.1
    with pytest.raises(DataError, match="more than one event"):
        fit(X, pd.DataFrame({"time": Y.abs(), "event": first}), objective="cox")
    survival = pd.DataFrame({"time": Y.abs(), "event": Y.index < 2})
    assert fit(X, survival, objective="cox").predict_survival(NEW, [1]).mean() > 0.9


GAP = np.arange(len(Y)) == 257


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X, Y.mask(GAP)), {}, "row 257"),
        ((X, Y.mask(GAP, np.inf)), {}, "row 257"),
        ((X, (Y > 1).astype(float).mask(GAP)), {}, "row 257"),
        ((X, (Y > 1).astype(str).mask(GAP)), {}, "row 257"),
        ((X, Y.abs().mask(GAP, -1)), {"objective": "poisson"}, "row 257"),
        ((X, Y * np.nan), {}, "row 0"),
        ((X, Y[:-1]), {}, "299"),
        ((X[:0], Y[:0]), {}, "no rows"),
        ((X[:1], Y[:1]), {}, "one row"),
        ((TABLE[["amount"]], "amount"), {}, "no (feature|column)"),
        ((TABLE,), {}, "needs a label"),
        ((TABLE, "amuont"), {}, "mean 'amount'"),
        ((MATRIX, "amount"), {}, "no column names"),
        ((X, Y), {"weight": Y * 0}, "weight"),
        ((X, Y), {"weight": np.where(GAP, -1, 1)}, "row 257"),
        ((X, Y), {"weights": Y}, "mean 'weight'"),
        ((X, Y), {"effort": "huge"}, "fast, default, best"),
        ((X, Y), {"groups": np.zeros(300)}, "more than one group"),
        ((X, Y), {"groups": np.arange(5)}, "5 values"),
        ((X, Y), {"groups": "gappy"}, "has no group"),
        ((X, Y), {"time": "shop"}, "dates or numbers"),
        ((X, Y), {"time": np.zeros(300)}, "more than one time"),
        ((X, Y), {"time": True}, "time"),
        ((X, Y), {"objective": "lambdarank"}, "needs groups"),
        ((X, Y), {"objective": "binary"}, "two classes"),
        ((X, Y), {"num_iterations": 0}, "num_iterations"),
        ((X, Y), {"metric": "None"}, "metric"),
        ((X, Y), {"input_model": "model.txt"}, "use train"),
        ((X, Y), {"ignore_column": "name:size"}, "Drop the column"),
        ((X, Y), {"valid": (NEW[:0], NEW_Y[:0])}, "valid"),
        ((X, Y), {"valid": NEW}, "amount"),
        ((X, Y), {"valid": (NEW, NEW_Y), "time": "day"}, "valid"),
        ((MATRIX, VALUES), {"valid": MATRIX}, "pair"),
        ((X, Y > 1), {"valid": (NEW, NEW_Y * 0 + 5)}, "is 5"),
        ((X, Y), {"valid": (NEW, (NEW_Y > 1).astype(str))}, "In valid: The label holds text"),
        ((X, Y), {"valid": (NEW, NEW_Y, NEW_Y.abs())}, "third part"),
        ((X, Y > 1), {"valid": (NEW, NEW[["size", "gappy"]])}, "In valid: .* 2 columns"),
        ((X, Y.abs()), {"valid": (NEW, NEW_Y), "objective": "poisson"}, "In valid: .* negative"),
        ((X, Y), {"valid": [(NEW, NEW_Y), (X, Y)]}, "one table"),
        ((TABLE, "amount"), {"valid": 0.2}, "must be a table"),
        ((X, np.where(Y > 1, 2**60 + 1, 5)), {}, "too large"),
        ((X, Y > 1), {"class_weight": "balanced"}, "is_unbalance"),
        ((X, Y), {"loss": lambda scores, data: None}, "use train"),
    ],
)
def test_refusals_name_the_cause(arguments, keywords, message):
    with pytest.raises(HornbeamError, match=message):
        fit(*arguments, **keywords)


def test_a_function_is_no_objective():
    with pytest.raises(ParameterError, match="use train"):
        hb.fit(X, Y, objective=lambda scores, data: None, **QUICK)


def test_a_label_is_named_as_pandas_names_columns():
    numbered = pd.DataFrame(np.column_stack([MATRIX, VALUES, -VALUES]))
    assert fit(numbered, 4).feature_names == ["0", "1", "2", "3"]
    assert fit(numbered, numbered.columns[3:]).output_names == ["3", "4"]
    model = fit(numbered, [3, 4])
    assert model.output_names == ["3", "4"]
    for label in ([3, 4], numbered.columns[3:]):
        assert model.evaluate(numbered, label)["r2"] == model.evaluate(numbered)["r2"]


def test_categories_that_are_numbers_can_be_amounts():
    whole = Y.round() * 10
    model = fit(X, whole.astype("category"), objective="regression")
    assert model._text() == fit(X, whole)._text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.evaluate(weight=Y), "weight needs its rows"),
        (lambda model: model.report(TABLE), "path comes first"),
        (lambda model: model.predict_interval(X, [0.5, 0.9]), "level must be"),
    ],
)
def test_mistaken_calls_of_the_model(call, message):
    with pytest.raises(HornbeamError, match=message):
        call(fit(X, Y))


def test_records_are_a_table():
    model = fit(TABLE.to_dict("records"), "amount")
    assert np.array_equal(model.predict(NEW), fit(TABLE, "amount").predict(NEW))


def test_it_tells_of_a_label_left_among_the_columns(capsys):
    fit(TABLE, Y, verbosity=1)
    said = capsys.readouterr().err
    assert "On 300 held-out rows: r2" in said and "'amount' nearly is the label" in said


def test_early_stopping_that_is_turned_off():
    off = fit(X, Y, early_stopping_round=-1, learning_rate=None)
    assert np.array_equal(off.predict(NEW), fit(X, Y, learning_rate=None).predict(NEW))


def test_a_mostly_empty_category_is_pointed_out():
    model = fit(X.assign(shop=X["shop"].where(np.arange(300) < 15)), Y)
    assert "Column 'shop' is missing in 95% of the rows." in model.summary.warnings


@pytest.mark.filterwarnings("error")
def test_times_that_have_lost_their_zone_are_warned_of():
    table = X.assign(day=X["day"].dt.tz_localize("Asia/Tokyo"))
    model = fit(table, Y, verbosity=0)
    for same in (table["day"].dt.tz_convert("UTC"), table["day"].astype(object)):
        assert np.array_equal(model.predict(X.assign(day=same)), model.predict(table))
    for use in (model.predict, model.explain):
        with pytest.warns(HornbeamWarning, match="'day' has no time zone.*Asia/Tokyo"):
            use(X)
