"""However batches are formed and run, the trees are the same."""

import numpy as np
import pytest

from hornbeam.backends.cpu.backend import CpuBackend
from hornbeam.runtime.hashing import stream, uniforms
from tests.backends.contract import Case
from tests.boosting.modes import MODES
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
