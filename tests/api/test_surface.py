"""The interface is LightGBM's, name for name and argument for argument."""

import importlib
import inspect
import subprocess
import sys

import lightgbm
import pytest

import hornbeam

NAMES = [name for name in lightgbm.__all__ if not name.startswith("Dask")]
LEFT_OUT = {"set_network", "free_network"}


def assert_same_arguments(ours, theirs):
    """Ours may only add keyword-only arguments that have defaults."""
    mine, expected = (inspect.signature(each).parameters for each in (ours, theirs))
    for name in set(mine) - set(expected):
        assert mine[name].kind is inspect.Parameter.KEYWORD_ONLY, (ours, name)
        assert mine[name].default is not inspect.Parameter.empty, (ours, name)
    assert [(p.name, p.kind, p.default) for p in mine.values() if p.name in expected] == [
        (p.name, p.kind, p.default) for p in expected.values()
    ], ours


@pytest.mark.parametrize("name", NAMES)
def test_every_public_name_has_lightgbms_arguments(name):
    ours, theirs = getattr(hornbeam, name), getattr(lightgbm, name)
    assert name in hornbeam.__all__
    assert_same_arguments(ours, theirs)
    members = set(dir(theirs)) - LEFT_OUT if inspect.isclass(theirs) else ()
    for member in (member for member in members if not member.startswith("_")):
        assert hasattr(ours, member), member
        if inspect.isfunction(inspect.getattr_static(theirs, member)):
            assert_same_arguments(getattr(ours, member), getattr(theirs, member))


@pytest.mark.parametrize("module", ["basic", "callback", "engine", "sklearn", "plotting"])
def test_submodules_have_lightgbms_names(module):
    ours = importlib.import_module(f"hornbeam.{module}")
    assert getattr(hornbeam, module) is ours
    for name in getattr(lightgbm, module).__all__:
        assert name in ours.__all__
        here, theirs = getattr(ours, name), getattr(getattr(lightgbm, module), name)
        if name in lightgbm.__all__:
            assert here is getattr(hornbeam, name)
        elif issubclass(theirs, BaseException):
            assert issubclass(here, theirs.__base__)
        else:
            assert_same_arguments(here, theirs)


def test_callback_env_and_results_have_lightgbms_shape():
    assert_same_arguments(hornbeam.callback.CallbackEnv, lightgbm.callback.CallbackEnv)
    for fields in [("a", "l2", 1.0, False), ("a", "l2", 1.0, False, 0.5)]:
        ours, theirs = hornbeam.EvalResult(*fields), lightgbm.EvalResult(*fields)
        assert (list(ours), len(ours), ours[2]) == (list(theirs), len(theirs), theirs[2])
        assert ours.is_cv_result() == theirs.is_cv_result()


def test_numpy_work_loads_no_heavy_library():
    program = """
import sys, hornbeam
assert not {"numba", "numpy"} & set(sys.modules)
import numpy as np
X = np.arange(200.0).reshape(100, 2)
model = hornbeam.train({}, hornbeam.Dataset(X, X[:, 0]), 2)
hornbeam.Booster(model_str=model.model_to_string()).predict(X)
heavy = {"sklearn", "pandas", "pyarrow", "duckdb", "matplotlib", "lightgbm"}
print(sorted(heavy & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "[]\n", run.stderr
