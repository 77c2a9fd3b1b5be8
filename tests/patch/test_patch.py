"""Patching, undoing it, and the runner."""

import copy
import importlib
import importlib.util
import os
import sys

import lightgbm as real
import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam import sklearn

X = np.arange(200.0).reshape(100, 2)


def test_every_name_of_lightgbm_is_hornbeams(patched):
    for name in real.__all__:
        if not name.startswith("Dask"):
            assert vars(patched)[name] is getattr(hb, name) and name in patched.__all__
    for part in ("basic", "callback", "engine", "plotting", "sklearn"):
        module = importlib.import_module(f"lightgbm.{part}")
        assert getattr(patched, part) is module
        for name in getattr(real, part).__all__:
            assert getattr(module, name) is getattr(getattr(hb, part), name)
    assert importlib.util.find_spec("lightgbm").origin == "Hornbeam"
    assert importlib.reload(patched).Booster is hb.Booster
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("lightgbm.libpath")
    with pytest.raises(AttributeError, match="Hornbeam stands in"):
        patched.Word2Vec  # noqa: B018


def test_undoing_leaves_no_trace(patched):
    kinds = [hb.Booster, hb.Dataset, sklearn.LGBMModel, sklearn.LGBMRanker]

    def snapshot():
        held = [{k: v for k, v in vars(kind).items() if k != "__slotnames__"} for kind in kinds]
        return held, list(sys.meta_path), dict(os.environ), hb.train

    hb.unpatch_lightgbm()
    before = snapshot()
    for _ in range(2):
        hb.patch_lightgbm(child_processes=True)
    assert [kind.__module__ for kind in kinds[1:3]] == ["lightgbm.basic", "lightgbm.sklearn"]
    sys.modules["lightgbm"].train = print
    assert hb.train is print
    for _ in range(2):
        hb.unpatch_lightgbm()
    assert snapshot() == before
    assert hb.Booster.__module__ == "hornbeam.api.booster"
    assert not [name for name in sys.modules if name.startswith("lightgbm")]
    assert "Hornbeam" not in importlib.util.find_spec("lightgbm").origin


def test_estimators_call_the_train_that_a_tool_put_in_place(patched):
    original, calls = patched.sklearn.train, []

    def train(*arguments, **options):
        calls.append(arguments[0]["num_leaves"])
        return original(*arguments, **options)

    patched.sklearn.train = train
    model = patched.LGBMRegressor(n_estimators=2, num_leaves=3).fit(X, X[:, 0])
    assert calls == [3]
    assert np.array_equal(copy.deepcopy(model).predict(X), model.predict(X))


def test_shap_is_adapted_though_it_was_imported_first(patched):
    hb.unpatch_lightgbm()
    explainer = importlib.import_module("shap").TreeExplainer
    before = dict(vars(explainer))
    hb.patch_lightgbm()
    table = pd.DataFrame({"size": X[:, 0], "city": ["Oslo", "Lima"] * 50})
    model = hb.train({"verbosity": -1}, hb.Dataset(table, X[:, 0] * (table["city"] == "Oslo")), 2)
    found = explainer(model).shap_interaction_values(table).sum(axis=2)
    assert found == pytest.approx(model.predict(table, pred_contrib=True)[:, :-1])
    hb.unpatch_lightgbm()
    assert dict(vars(explainer)) == before


def test_too_late_names_the_importer_and_changes_nothing():
    hooks = list(sys.meta_path)
    with pytest.raises(hb.HornbeamError, match=r"too late.*by .*tests.*as_lightgbm"):
        hb.patch_lightgbm()
    assert sys.modules["lightgbm"] is real and sys.meta_path == hooks


def test_it_needs_neither_lightgbm_nor_scikit_learn(python):
    run = python(
        "program.py",
        program="""
        import sys, hornbeam
        assert "lightgbm" not in sys.modules and "hornbeam.patch" not in sys.modules
        sys.modules.update(lightgbm=None, sklearn=None)  # as if they were not installed
        hornbeam.patch_lightgbm()
        from lightgbm import *
        print(Booster is hornbeam.Booster)
        from lightgbm import LGBMRegressor
        """,
    )
    assert run.stdout == "True\n" and "need scikit-learn" in run.stderr, run.stderr


def test_the_runner_patches_a_script_and_its_descendants(python, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MINE = True")
    paths = [str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    run = python(
        *("-m", "hornbeam.as_lightgbm", "program.py", "-m", "--help"),
        program="""
        import multiprocessing, subprocess, sys
        import beside

        if __name__ == "__main__":
            print(sys.argv[1:], beside.origin(), flush=True)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(beside.grandchild), end="")
            sys.exit(7)
        """,
        beside="""
        import importlib.util, subprocess, sys

        def origin():
            return importlib.util.find_spec("lightgbm").origin

        def grandchild():
            program = '''if True:
                import sys, sitecustomize
                print(sitecustomize.MINE, "numpy" in sys.modules)
                sys.modules["sklearn"] = None  # which is slow to import
                from lightgbm.engine import train
                print(train.__module__.split(".")[0])
            '''
            return f"{origin()} " + subprocess.check_output([sys.executable, "-c", program], text=1)
        """,
    )
    expected = "['-m', '--help'] Hornbeam\nHornbeam True False\nhornbeam\n"
    assert (run.stdout, run.returncode) == (expected, 7), run.stderr


def test_the_runner_runs_a_module(python):
    source = "import sys, lightgbm; print(__name__, sys.argv[1:], lightgbm.__spec__.origin)"
    run = python("-m", "hornbeam.as_lightgbm", "-m", "job", "-x", job=source)
    assert run.stdout == "__main__ ['-x'] Hornbeam\n", run.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "name a script"), (["no.py"], "no file no.py"), (["-m", "no.such"], "no module no.such")],
)
def test_the_runner_says_what_is_missing(python, words, message):
    run = python("-m", "hornbeam.as_lightgbm", *words)
    assert run.returncode == 2 and message in run.stderr
