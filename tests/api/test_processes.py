"""Training and predicting after a fork, from several threads, and under Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hornbeam as hb
from tests.api.tables import QUIET, SAMPLED, numbers, trees

X, Y = numbers(80_000)  # enough rows for the thread pool to take part
PARAMS = {**QUIET, **SAMPLED, "num_threads": 2}


def work(data=None, seed=4):
    model = hb.train({**PARAMS, "bagging_seed": seed}, data or hb.Dataset(X, Y), 3)
    return trees(model), model.predict(X, num_threads=2).tobytes()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_trains_and_predicts():
    expected = work()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(work).get(120) == expected
    assert work() == expected


def test_threads_share_a_dataset_and_a_model():
    expected = [work(seed=seed) for seed in range(4)]
    shared, model = hb.Dataset(X, Y), hb.train(PARAMS, hb.Dataset(X, Y), 6)
    calls = [(rows, 1 + rows % 6) for rows in [1, 2, 3, 500, 1001, 40_000] * 10]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: work(shared, seed), range(4))) == expected
        results = list(pool.map(lambda call: model.predict(X[: call[0]], 0, call[1]), calls))
    for (rows, rounds), result in zip(calls, results, strict=True):
        np.testing.assert_array_equal(result, model.predict(X, 0, rounds)[:rows])


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_training_and_leaves_the_library_usable():
    program = """
import signal, numpy as np, hornbeam as hb
X = np.random.default_rng(0).random((100_000, 8))
data, params, rounds = hb.Dataset(X, X.sum(axis=1)), {"num_threads": 2}, []
before = hb.train(params, data, 2).model_to_string()
def report(env):
    rounds.append(env.iteration)
    if env.iteration == 2:
        print("training", flush=True)
signal.signal(signal.SIGINT, lambda *_: (rounds.clear(), signal.default_int_handler(*_)))
try:
    hb.train(params, data, 10**6, callbacks=[report])
except KeyboardInterrupt:
    print(rounds, hb.train(params, data, 2).model_to_string() == before)
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "training\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0] == "[] True\n"  # no round ended after it
        finally:
            child.kill()


def test_threads_that_update_one_booster_take_turns():
    model = hb.Booster(PARAMS, hb.Dataset(X, Y))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: (model.update(), model.eval_train()), range(6)))
    assert trees(model) == trees(hb.train(PARAMS, hb.Dataset(X, Y), 6))
