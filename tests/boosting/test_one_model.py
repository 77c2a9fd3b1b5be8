"""The same rows, parameters and seed give the same trees, whatever else differs."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from tests.boosting.modes import MODES
from tests.tables import fit, label_for, mixed_table, trees_text

# Enough rows for passes, partitions and histograms to be cut into pieces.
X, SIGNAL = mixed_table(140_000)
WEIGHTS = 10 ** np.random.default_rng(1).uniform(-6, 6, len(X))
BAGGING = {"bagging_fraction": 0.6, "bagging_freq": 1, "feature_fraction": 0.8}


@pytest.mark.parametrize("objective", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("sampling", [{}, BAGGING], ids=["whole", "bagged"])
@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
def test_threads_and_sparseness_change_nothing(objective, sampling, weight):
    y, params = label_for(objective, SIGNAL), {"objective": objective, **sampling}
    runs = [(1, X), (2, X), (5, X), (2, scipy.sparse.csc_array(X))]
    texts = {trees_text(fit(params | {"num_threads": t}, x, y, 2, weight=weight)) for t, x in runs}
    assert len(texts) == 1


def test_row_order_changes_nothing_when_nothing_is_sampled():
    order, y = np.random.default_rng(2).permutation(len(X)), label_for("binary", SIGNAL)
    shuffled = fit({"objective": "binary"}, X[order], y[order], weight=WEIGHTS[order])
    assert trees_text(shuffled) == trees_text(fit({"objective": "binary"}, X, y, weight=WEIGHTS))


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_survives_shuffling_threads_and_sparseness(mode):
    x, y = X[:4000], SIGNAL[:4000] > 1
    params = {"objective": "binary", "bin_construct_sample_cnt": 2000, **MODES[mode]}
    order = np.random.default_rng(3).permutation(len(x))
    shuffled = scipy.sparse.csr_array(x[order])
    other = fit(params | {"num_threads": 3}, shuffled, y[order], 8, row_id=order)
    assert trees_text(other) == trees_text(fit(params | {"num_threads": 1}, x, y, 8))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("objective", ["regression", "multiclass"])
def test_every_mode_continues_exactly_from_a_saved_model(mode, objective, tmp_path):
    x, y = X[:2000], label_for(objective, SIGNAL[:2000])
    params = {"objective": objective, "num_leaves": 12, **MODES[mode]}
    fit(params, x, y, 4).save_model(tmp_path / "half.txt")
    continued = fit(params, x, y, 4, init_model=tmp_path / "half.txt")
    assert trees_text(continued) == trees_text(fit(params, x, y, 8))


def test_rows_of_weight_zero_influence_nothing():
    x, y, weight = X[:5000].copy(), SIGNAL[:5000].copy(), np.arange(5000) % 3
    kept = np.flatnonzero(weight)
    x[weight == 0], y[weight == 0] = 9 * x[weight == 0], 1e9
    x[0, 0] = np.nan
    alone = fit(BAGGING, x[kept], y[kept], weight=weight[kept], row_id=kept)
    with_them = fit(BAGGING, x, y, weight=weight)
    assert np.array_equal(with_them.predict(x), alone.predict(x))


SCRIPT = """
from tests.tables import *
x, signal = mixed_table(20_000)
params = {"objective": "binary", "bagging_fraction": 0.7, "bagging_freq": 1}
print(trees_text(fit(params, x, signal > 1)))
"""


@pytest.mark.parametrize(
    "environment",
    [{"HORNBEAM_CHECKED": "1"}, {"NUMBA_CPU_NAME": "generic"}, {"NUMBA_ENABLE_AVX": "0"}],
    ids=str,
)
def test_checked_kernels_and_a_plain_processor_give_the_same_trees(environment):
    def run(environment):
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, env=os.environ | environment, text=True)

    assert run(environment) == run({"HORNBEAM_CHECKED": "0"})
