"""Gradients on the device have the host's bits, also where the formulas are strained."""

import numpy as np
import pytest

from hornbeam.backends.cuda import losses
from hornbeam.backends.cuda.backend import CudaBackend
from hornbeam.backends.protocol import Setup
from hornbeam.boosting.objectives import _OBJECTIVES, make_objective
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.params import parse_params
from tests.tables import binned

ROWS = 1500
GROUP = [1, 2, 31, 32, 33, 401] + [50] * 20
RANKING = ("lambdarank", "rank_xendcg")
SURVIVAL = ("cox", "aft")
ON_HOST = ("normal", *SURVIVAL)


def check(card, name, weighted, **params):
    random = np.random.default_rng(0)
    classes = 4 if name.startswith("multiclass") else 1
    label = random.integers(0, 2 if name == "binary" else 4, ROWS).astype(float)
    if name not in (*RANKING, "binary") and classes == 1:
        label = random.uniform(0.01, 1 if name.startswith("cross") else 5, ROWS)
    weight = random.uniform(0, 3, ROWS) * (random.random(ROWS) < 0.9) if weighted else None
    group = GROUP if name in RANKING else None
    given = np.column_stack([label, label < 4]) if name in SURVIVAL else label
    targets = make_targets(ROWS, label=given, weight=weight, group=group)
    config = parse_params({"objective": name, "num_class": classes, **params})
    objective = make_objective(config, targets, single())
    outputs = objective.trees_per_round
    data = binned(np.arange(ROWS)[:, None] % 2)
    backend = CudaBackend(card.open(), Setup(data, outputs, None, None, None, 7, 5, 1, -1, 0))
    noise = random.normal(size=(outputs, ROWS))
    spread = noise * 10.0 ** random.integers(-20, 4, ROWS)
    for round, scores in enumerate([noise * 3, noise.round() * -1, spread, noise * 0 + label]):
        expected = np.empty((2, outputs, ROWS))
        objective.gradients(scores, *expected, round, 1)
        backend.write_scores(0, scores)
        backend.compute_gradients(objective, round)
        np.testing.assert_array_equal(backend.read_gradients(), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", _OBJECTIVES)
def test_every_objective(card, name, weighted):
    check(card, name, weighted, sigmoid=1.3, alpha=0.7, fair_c=0.8, scale_pos_weight=2)
    launches = card.launched.count(f"{losses.FORMULAS.get(name, name)}_gradients")
    assert launches == (0 if name in ON_HOST else 4)


@pytest.mark.parametrize("level", [1, 1000])
def test_lambdarank_without_normalising(card, level):
    check(card, "lambdarank", False, lambdarank_norm=False, lambdarank_truncation_level=level)


def test_very_long_queries_are_left_to_the_host(card, monkeypatch):
    monkeypatch.setattr(losses, "LONGEST_QUERY", 100)
    check(card, "lambdarank", True)
    assert not card.launched
