"""LightGBM's own callbacks do in Hornbeam what Hornbeam's do."""

import lightgbm
import numpy as np
import pytest

import hornbeam as hb

PARAMS = {"num_leaves": 7, "min_data_in_leaf": 5, "num_threads": 1, "verbosity": -1}
X = np.random.default_rng(0).normal(size=(400, 3))
Y = X[:, 0] + np.random.default_rng(1).normal(size=400)


def by_train(callbacks, rounds):
    train = hb.Dataset(X[:200], Y[:200])
    sets = [train, hb.Dataset(X[200:], Y[200:])]
    return hb.train(PARAMS, train, rounds, valid_sets=sets, callbacks=callbacks).best_iteration


def by_cv(callbacks, rounds):
    options = {"nfold": 2, "stratified": False, "eval_train_metric": True}
    found = hb.cv(PARAMS, hb.Dataset(X, Y), rounds, callbacks=callbacks, **options)
    return len(found["valid l2-mean"])


def by_fit(callbacks, rounds):
    model = hb.LGBMRegressor(n_estimators=rounds, **PARAMS)
    model.fit(X[:200], Y[:200], eval_X=X[200:], eval_y=Y[200:], callbacks=callbacks)
    return model.best_iteration_


@pytest.mark.parametrize("patience", [3, 100])
@pytest.mark.parametrize("route", [by_train, by_cv, by_fit])
def test_the_stock_callbacks(route, patience, capsys):
    def run(library):
        history = {}
        callbacks = [
            library.early_stopping(patience, verbose=False, min_delta=1e-4),
            library.reset_parameter(learning_rate=lambda round_: 0.5 * 0.99**round_),
            library.record_evaluation(history),
            library.log_evaluation(2),
        ]
        return route(callbacks, 20), history, capsys.readouterr().out

    best, history, printed = run(lightgbm)
    assert (best, history, printed) == run(hb)
    assert 0 < best < 15 and history and printed.startswith("[2]")


@pytest.mark.parametrize("route", [by_train, by_cv, by_fit])
def test_lightgbms_exception_ends_training_and_keeps_the_model(route):
    def stop(env):
        if env.iteration == 4:
            raise lightgbm.callback.EarlyStopException(2, env.evaluation_result_list)

    assert route([stop], 20) == 3
