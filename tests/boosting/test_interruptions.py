"""A round is whole or absent wherever Ctrl-C falls, and training that ends early says so."""

import sys
from pathlib import Path

import numpy as np
import pytest

import hornbeam as hb
import hornbeam.backends
import hornbeam.boosting
from hornbeam.errors import HornbeamWarning
from tests.boosting.modes import MODES, label_for, objective_params
from tests.tables import CATEGORICAL, mixed_table, trees_text

X, SIGNAL = mixed_table(300)
BOOSTING = str(Path(hornbeam.boosting.__file__).parent)
BACKENDS = str(Path(hornbeam.backends.__file__).parent)


def start(objective, mode, rounds):
    params = {"num_leaves": 4, "num_threads": 1, "verbosity": -1} | objective_params(objective)
    fields = {"group": [30] * 10, "position": np.arange(300) % 30} if "rank" in objective else {}
    label = label_for(objective, SIGNAL)
    data = hb.Dataset(X, label, categorical_feature=CATEGORICAL, free_raw_data=False, **fields)
    booster = hb.Booster(params | MODES[mode], data)
    for _ in range(rounds):
        booster.update()
    return booster


def update_until(booster, stop=None, within=BOOSTING):
    """One round, interrupted on reaching the line `stop`. Returns the lines that it reached."""
    lines = {}

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(within):
            return None
        if event == "line":
            line = frame.f_code.co_filename, frame.f_lineno
            lines[line] = None
            if line == stop:
                raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        booster.update()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(before)
    return list(lines)


@pytest.mark.parametrize(
    ("objective", "mode"),
    [
        *(("regression", mode) for mode in ("goss", "forest", "linear", "feature_costs")),
        *[("multiclass", "dart_uniform"), ("quantile", "bagging"), ("lambdarank", "plain")],
    ],
)
def test_an_interrupted_round_is_whole_or_absent(objective, mode):
    whole = start(objective, mode, 3)
    absent = whole.model_to_string()
    lines = update_until(whole)
    outcomes = {absent, whole.model_to_string()}
    whole.update()
    # All the lines that change the forest, and a share of the others.
    files = "trainer.py", "modes.py", "alike_rounds.py"
    changing = [line for line in lines if line[0].endswith(files)]
    assert len(changing) > 20
    for line in {*changing, *lines[::9]}:
        booster = start(objective, mode, 3)
        update_until(booster, line)
        assert booster.model_to_string() in outcomes, line
        while booster.current_iteration() < 5:
            booster.update()
        assert trees_text(booster) == trees_text(whole), line


@pytest.mark.parametrize(
    ("objective", "mode"),
    [("regression", "goss"), ("regression", "linear"), ("quantile", "bagging")],
)
def test_an_interrupted_round_of_a_large_table_is_whole_or_absent(objective, mode, monkeypatch):
    monkeypatch.setattr("hornbeam.boosting.alike_rounds._MOST_ROWS", 0)
    test_an_interrupted_round_is_whole_or_absent(objective, mode)


def test_the_kernel_may_be_interrupted_while_it_takes_on_linear_leaves():
    whole = start("regression", "linear", 1)
    lines = [line for line in update_until(whole) if line[0].endswith(("grower.py", "compiled.py"))]
    assert len(lines) > 20
    for line in lines:
        booster = start("regression", "linear", 1)
        update_until(booster, line)
        booster.rollback_one_iter().update()
        while booster.current_iteration() < 2:
            booster.update()
        assert trees_text(booster) == trees_text(whole), line


def test_the_first_round_may_be_interrupted_while_the_backend_gets_ready():
    whole = start("regression", "plain", 0)
    lines = update_until(whole, within=BACKENDS)
    assert len(lines) > 20
    for line in lines:
        booster = start("regression", "plain", 0)
        update_until(booster, line, BACKENDS)
        if not booster.current_iteration():
            booster.update()
        assert trees_text(booster) == trees_text(whole), line


def test_training_that_ends_early_says_so_once():
    x = (np.arange(100.0) % 2)[:, None]
    with pytest.warns(HornbeamWarning, match="ends early, after round 1:") as caught:
        booster = hb.train({"learning_rate": 1}, hb.Dataset(x, x[:, 0]), 20)
    assert len(caught) == booster.num_trees() == 1
