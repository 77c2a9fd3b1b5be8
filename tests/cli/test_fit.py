"""`hornbeam fit`."""

from pathlib import Path

import numpy as np
import pytest

import hornbeam as hb
from tests.fit.tables import fit, orders

QUICK = "--effort fast num_iterations=10 learning_rate=0.3 num_threads=1"
X, Y = orders()
TABLE = X.assign(amount=Y.round(2))


@pytest.fixture
def run(hornbeam):
    TABLE.to_csv("orders.csv", index=False)
    return lambda options, file="orders.csv", **more: hornbeam(
        f"fit {file} {QUICK} {options}", **more
    )


def test_it_is_fit_and_says_what_it_did(run, hornbeam):
    result = run("--label amount")
    assert "Chose objective=regression" in result.err and "Blended" in result.err
    assert "On 300 held-out rows: " in result.out and "Saved model.txt" in result.out
    expected = fit("orders.csv", "amount")
    assert Path("model.txt").read_text() == expected._text()
    found = [float(row["prediction"]) for row in hornbeam("predict orders.csv").rows]
    assert found == pytest.approx(expected.predict(TABLE))


def test_workers_write_the_same_file(run):
    TABLE.assign(amount=Y > 1).sort_values("day").to_csv("sorted.csv", index=False)
    run("--label amount", "sorted.csv")
    run("--label amount --worker-num 2 --model two.txt", "sorted.csv")
    assert Path("two.txt").read_bytes() == Path("model.txt").read_bytes()


def test_time_order(run):
    TABLE.sort_values("day").to_csv("sorted.csv", index=False)
    assert "in the order of 'day'" in run("--label amount", "sorted.csv").err
    assert "latest" not in run("--label amount --any-order", "sorted.csv").err
    assert "On the latest" in run("--label amount --time day").out


def test_groups_weights_and_ignored_columns(run):
    TABLE.assign(w=np.arange(300) % 3).to_csv("more.csv", index=False)
    assert "whole" in run("--label amount --group shop --weight w --ignore gappy", "more.csv").err
    assert hb.load("model.txt").feature_names == ["size", "day"]


@pytest.mark.parametrize("options", ["", "--group shop", "--ignore gappy"])
def test_a_validation_file(run, options):
    table = X.assign(grade=np.array(["low", "mid", "high"])[np.digitize(Y, [0, 2])])
    table.to_csv("train.csv", index=False)
    valid = table[table["grade"] != "high"][:50].iloc[:, ::-1]
    valid.to_csv("valid.csv", index=False)
    run(f"--label grade --valid valid.csv {options}", "train.csv")
    model = hb.load("model.txt")
    assert model.summary.title == "50 validation rows"
    assert model.evaluate()["accuracy"] == pytest.approx(model.evaluate(valid)["accuracy"])


def test_ranking(run):
    table = X.assign(grade=np.digitize(Y, [0, 2]), query=np.arange(300) // 10)
    table.to_csv("queries.csv", index=False)
    run("--label grade --group query objective=lambdarank", "queries.csv")
    expected = fit("queries.csv", "grade", groups="query", objective="lambdarank")
    assert Path("model.txt").read_text() == expected._text()


def test_a_file_without_a_header(run, hornbeam):
    TABLE[["size", "amount", "gappy"]].to_csv("bare.csv", index=False, header=False)
    run("--label 1", "bare.csv")
    found = [float(row["prediction"]) for row in hornbeam("predict bare.csv").rows]
    assert np.corrcoef(found, Y)[0, 1] > 0.8


def test_groups_and_times_are_numbered_as_other_columns_are(run, hornbeam):
    TABLE[["size", "amount", "shop", "day"]].to_csv("bare.csv", index=False, header=False)
    assert "On the latest" in run("--label 1 --time 3", "bare.csv").out
    assert "whole" in run("--label 1 --group 2", "bare.csv").err
    found = [float(row["prediction"]) for row in hornbeam("predict bare.csv").rows]
    assert np.corrcoef(found, Y)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--label 'amount'"),
        ("--label amuont", "mean 'amount'"),
        ("--label gappy", f"ine {X['gappy'].isna().argmax() + 2}"),
        ("--label amount --group town", "town"),
        ("--label amount --time day --any-order", "only one"),
        ("--label amount --time day --valid orders.csv", "only one"),
        ("--label amount --time amount", "--time and --label both"),
        ("--label amount --group shop --ignore shop", "--group and --ignore both"),
        ("--label amount num_leafs=3", "mean 'num_leaves'"),
        ("--label amount effort=best", "--effort in place"),
        ("--label amount input_model=old.txt", "use train"),
        ("--label amount --model orders.csv", "orders.csv"),
    ],
)
def test_refusals(run, options, message):
    assert message in run(options, status=1).err
    assert not Path("model.txt").exists()
