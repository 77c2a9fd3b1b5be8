import csv
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from hornbeam.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def hornbeam(tmp_path, monkeypatch, capsys):
    """Run a command, given as words, in an empty folder. It must end with `status`."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more, status=0):
        result = Result(main([*command.split(), *map(str, more)]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def frame(tmp_path):
    """A table whose `size` and `city` decide `amount`, also saved as train.csv with `late`."""
    rng = np.random.default_rng(0)
    size, city = rng.random(400).round(3), rng.choice(["007", "Oslo", "São Paulo"], 400)
    features = pd.DataFrame({"size, cm": size, "city": city, "noise": rng.integers(0, 50, 400)})
    amount = size + (city == "007")
    features.assign(late=np.where(amount > 0.7, "yes", "no")).to_csv(
        tmp_path / "train.csv", index=False
    )
    return features.assign(amount=amount)
