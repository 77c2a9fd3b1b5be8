"""These tests run other libraries under the patch, which must be set before they are imported.

`make test-tools` runs them in an environment of their own, which has no LightGBM.
"""

import importlib
import sys

import pytest

import hornbeam as hb
from hornbeam.boosting.trainer import Trainer


@pytest.fixture(scope="package")
def lgb():
    lightgbm = sys.modules.get("lightgbm")
    if lightgbm is None or lightgbm.Booster is not hb.Booster:
        pytest.skip("needs the patch from the start: run make test-tools")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("DO_NOT_TRACK", "true")
        patch.setenv("MPLBACKEND", "agg")
        yield lightgbm


@pytest.fixture
def tool(lgb, tmp_path, monkeypatch):
    """Imports a library. What it writes goes to the test's own folder."""
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


@pytest.fixture
def rounds(monkeypatch):
    """Gets the growing forest for each round that Hornbeam trains."""
    trained, train_round, train_alike = [], Trainer._train_round, Trainer._train_alike_rounds

    def count_one(trainer, *arguments):
        trained.append(trainer.forest)
        return train_round(trainer, *arguments)

    def count_many(trainer, most):
        done = train_alike(trainer, most)
        trained.extend([trainer.forest] * done)
        return done

    monkeypatch.setattr(Trainer, "_train_round", count_one)
    monkeypatch.setattr(Trainer, "_train_alike_rounds", count_many)
    return trained
