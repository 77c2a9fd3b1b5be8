"""Whatever a release stored still opens, and gives the answers that the release gave."""

import json
import pickle
import shutil

import pytest

import hornbeam as hb
from hornbeam.runtime import log
from tests.compatibility import cases, later_cases
from tests.compatibility.cases import RELEASE

STORED = json.loads((RELEASE / "answers.json").read_text())
LATER = json.loads((later_cases.FOLDER / "answers.json").read_text())


def assert_same(found, expected, where="answers"):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for at, item in enumerate(expected):
            assert_same(found[at], item, f"{where}[{at}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-12, abs=1e-14), where
    else:
        assert (found, type(found)) == (expected, type(expected)), where


def assert_answers(name, found):
    assert_same(cases.plain(found), STORED["answers"][name])


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.engine] if "dask" in n else []) for n in cases.PICKLES],
)
def test_pickles(name):
    if "dask" in name:
        pytest.importorskip("distributed", reason="dask[distributed] is not installed")
    loaded = pickle.loads((RELEASE / f"{name}.pickle").read_bytes())
    assert [each for each in STORED["attributes"][name] if not hasattr(loaded, each)] == []
    assert_answers(name, cases.PICKLES[name][1](loaded))


@pytest.mark.parametrize("name", cases.FILES)
def test_saved_files(name):
    assert_answers(name, cases.FILES[name][1](RELEASE / name))


@pytest.mark.parametrize("name", cases.COMMAND_MODELS)
def test_models_of_the_command_line(name, tmp_path):
    assert_answers(name, cases.predict_by_command(RELEASE / name))
    hb.Booster(model_file=RELEASE / name).save_model(tmp_path / name)
    assert_answers(name, cases.predict_by_command(tmp_path / name))


def test_a_checkpoint_of_the_command_line_resumes(tmp_path, monkeypatch):
    shutil.copy(RELEASE / "hornbeam.checkpoint", tmp_path)
    arguments = *cases.COMMAND_MODELS["words.txt"], f"checkpoint_dir={tmp_path}"
    notices = []
    monkeypatch.setattr(log, "notice", notices.append)
    cases.train_by_command(tmp_path / "model.txt", *arguments, "verbosity=1", rounds=5)
    assert any(each.startswith("Resuming after round 3") for each in notices)
    assert_answers("hornbeam.checkpoint", cases.predict_by_command(tmp_path / "model.txt"))


@pytest.mark.parametrize("name", later_cases.CASES)
def test_later_sections_and_pickles(name):
    assert_same(later_cases.answers_of(name), LATER[name])
