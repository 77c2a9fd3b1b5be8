"""However batches are formed and run, the trees are the same."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.backends.cpu.backend import CpuBackend
from hornbeam.boosting.objectives.regression import Percentile
from hornbeam.runtime.hashing import stream, uniforms
from tests.backends.contract import Case
from tests.boosting.modes import MODES, PERCENTILE, label_for, objective_params
from tests.tables import fit, mixed_table, trees_text

X, Y = mixed_table(2000)


@pytest.mark.parametrize("mode", ["plain", "by_node", "interactions", "monotone_advanced"])
def test_a_tree_is_the_same_in_a_kernel_in_python_or_in_both(mode, monkeypatch):
    params = MODES[mode] | {"num_threads": 2}
    whole = trees_text(fit(params, X, Y))
    batches, run = [], CpuBackend.run
    monkeypatch.setattr(CpuBackend, "run", lambda *given: batches.append(run(*given)))
    assert trees_text(fit(params, X, Y)) == whole
    assert not batches
    monkeypatch.setattr("hornbeam.boosting.growth.grower._CELLS_IN_KERNEL", 2 * X.size)
    assert trees_text(fit(params, X, Y)) == whole
    some = len(batches)
    monkeypatch.setattr("hornbeam.boosting.growth.grower.CompiledBackend", type(None))
    assert trees_text(fit(params, X, Y)) == whole
    assert 0 < some < len(batches) - some


@pytest.mark.parametrize("fraction", [0.01, 0.3, 0.5, 0.99])
def test_a_node_sees_the_features_of_its_groups_with_the_lowest_draws(fraction, monkeypatch):
    groups, seen, run = [{0, 1, 2, 3, 5}, {0, 2, 4, 6, 7, 8, 9}], {}, CpuBackend.run

    def note(backend, expansions, stages, costs, features):
        for (_, *nodes), pair in zip(expansions.tolist(), costs, strict=True):
            seen.update(zip(nodes, (set(np.flatnonzero(own == 0)) for own in pair), strict=True))
        run(backend, expansions, stages, costs, features)

    monkeypatch.setattr(CpuBackend, "run", note)
    monkeypatch.setattr("hornbeam.boosting.growth.grower.CompiledBackend", type(None))
    options = {"interaction_constraints": [sorted(group) for group in groups], "num_leaves": 20}
    case = Case(CpuBackend, feature_fraction_bynode=fraction, **options)
    case.grower.grow(0, 1)
    tables = case.grower.tables
    searched = [node for node in seen if node >= 0 and tables.nodes["searched"][node]]
    assert len(searched) > 2
    assert len(set(tables.nodes["key"][searched])) == len(searched)
    for node in searched:
        path, above = set(), node
        while (above := tables.nodes["parent"][above]) >= 0:
            path.add(tables.splits["feature"][above])
        allowed = set().union(*(group for group in groups if path <= group))
        usable = np.array(sorted(allowed & set(np.flatnonzero(case.data.bins_in_use))))
        key = stream(case.config.feature_fraction_seed, "node features") ^ tables.nodes["key"][node]
        kept = max(1, int(len(usable) * fraction + 0.5))
        assert seen[node] == set(usable[np.argsort(uniforms(key, usable))[:kept]])


@pytest.fixture
def only_python(monkeypatch):
    """Call it to have no later training use the backend's steps from a kernel."""
    target = "hornbeam.boosting.growth.grower.CompiledBackend"
    return lambda: monkeypatch.setattr(target, type(None))


COUPLED = {"cegb_penalty_feature_coupled": [5, 20, 5, 300] + [10] * 8}


@pytest.mark.parametrize("restriction", [MODES["forced"], COUPLED, MODES["forced"] | COUPLED])
@pytest.mark.parametrize(
    "mode", ["plain", "bagging", "by_node", "interactions", "split_cost", "monotone_advanced"]
)
def test_standing_costs_are_those_that_python_gives(restriction, mode, monkeypatch, only_python):
    batches, run = [], CpuBackend.run
    monkeypatch.setattr(CpuBackend, "run", lambda *given: batches.append(run(*given)))
    mostly_in_kernel = trees_text(fit(restriction | MODES[mode], X, Y))
    some = len(batches)
    only_python()
    assert trees_text(fit(restriction | MODES[mode], X, Y)) == mostly_in_kernel
    assert 0 < some < len(batches) - some


@pytest.mark.parametrize("objective", [*PERCENTILE, "quantiles", "median_targets"])
@pytest.mark.parametrize("mode", ["plain", "bagging", "goss", "smoothing", "quantized_renewed"])
@pytest.mark.parametrize("weight", [None, np.arange(len(Y)) % 3 / 7], ids=["equal", "weighted"])
def test_quantiles_in_the_kernel_are_those_that_python_gives(
    objective, mode, weight, monkeypatch, only_python
):
    params, label = objective_params(objective) | MODES[mode], label_for(objective, Y)
    with monkeypatch.context() as patch:
        patch.setattr("hornbeam.runtime.team.GRAIN_FACTOR", 0.01)
        patch.setattr(Percentile, "renew_leaves", None)
        in_kernel = trees_text(fit(params | {"num_threads": 3}, X, label, weight=weight))
    only_python()
    assert trees_text(fit(params, X, label, weight=weight)) == in_kernel


@pytest.mark.parametrize("incomplete", [[0], [1], [0, 1]])
def test_quantiles_of_targets_that_lack_different_rows(incomplete, only_python):
    label = np.column_stack([Y, -10 * Y])
    for target in incomplete:
        label[target::3, target] = np.nan
    in_kernel = trees_text(fit({"objective": "l1"}, X, label))
    only_python()
    assert trees_text(fit({"objective": "l1"}, X, label)) == in_kernel


def test_quantiles_follow_a_booster_from_thread_to_thread():
    params = {"objective": "l1", "num_threads": 2, "verbosity": -1}
    booster = hb.Booster(params, hb.Dataset(X, Y))
    for _ in range(4):
        with ThreadPoolExecutor(1) as other:
            other.submit(booster.update).result()
    assert trees_text(booster) == trees_text(hb.train(params, hb.Dataset(X, Y), 4))


@pytest.mark.parametrize("fraction", [0.01, 0.3, 0.5, 0.99])
def test_a_tree_sees_the_features_with_the_lowest_draws(fraction):
    x = np.random.default_rng(0).normal(size=(500, 9))
    x[:, 4] = 1
    params = {"feature_fraction": fraction, "feature_fraction_seed": 7, "verbosity": -1}
    booster, usable = hb.Booster(params, hb.Dataset(x, x.sum(axis=1))), np.delete(np.arange(9), 4)
    for round in range(5):
        booster.update()
        order = uniforms(stream(7, "features", round, 0), usable).argsort()
        active = np.flatnonzero(booster._run.trainer._grower.tables.features["active"])
        assert active.tolist() == sorted(usable[order[: max(1, int(8 * fraction + 0.5))]])
