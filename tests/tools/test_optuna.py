import numpy as np
import pytest

import hornbeam as hb
from tests.tools.tables import ESTIMATOR, PARAMS, sales

pytestmark = pytest.mark.tools

TUNED = {"objective": "regression", "metric": "l2", "num_threads": 1, "verbosity": -1}
QUIET = {"show_progress_bar": False, "optuna_seed": 0, "num_boost_round": 4}


@pytest.fixture
def integration(tool):
    tool("optuna").logging.disable_default_handler()
    return tool("optuna_integration.lightgbm")


def test_the_tuner(integration, lgb, rounds):
    (X, y), (other, truth) = sales(), sales(seed=1)
    train = lgb.Dataset(X, y)
    valid = [lgb.Dataset(other, truth, reference=train)]
    tuner = integration.LightGBMTuner(dict(TUNED), train, valid_sets=valid, model_dir="m", **QUIET)
    tuner.run()
    best = tuner.get_best_booster()
    assert len(rounds) == 4 * len(tuner.study.trials) > 200
    assert np.mean((best.predict(other) - truth) ** 2) == pytest.approx(tuner.best_score)
    again = hb.train(tuner.best_params, hb.Dataset(X, y), 4)
    assert np.array_equal(again.predict(other), best.predict(other))


def test_the_tuner_with_folds(integration, lgb, rounds):
    X, y = sales()
    folds = {"nfold": 2, "stratified": False}
    tuner = integration.LightGBMTunerCV(
        dict(TUNED), lgb.Dataset(X, y), return_cvbooster=True, **folds, **QUIET
    )
    tuner.run()
    assert len(rounds) == 8 * len(tuner.study.trials) > 400
    assert type(tuner.get_best_booster()) is hb.CVBooster
    again = hb.cv(tuner.best_params, hb.Dataset(X, y), 4, **folds)
    assert again["valid l2-mean"][-1] == tuner.best_score


@pytest.mark.parametrize("route", ["train", "cv", "fit"])
def test_pruning(integration, tool, lgb, rounds, route):
    optuna, (X, y), (other, truth) = tool("optuna"), sales(), sales(seed=1)

    def objective(trial):
        pruning = [integration.LightGBMPruningCallback(trial, "l2")]
        rate = {"learning_rate": [0.3, 0.001][trial.number]}
        if route == "train":
            valid = [lgb.Dataset(other, truth)]
            lgb.train(PARAMS | rate, lgb.Dataset(X, y), 5, valid_sets=valid, callbacks=pruning)
        elif route == "cv":
            lgb.cv(PARAMS | rate, lgb.Dataset(X, y), 5, stratified=False, callbacks=pruning)
        else:
            model = lgb.LGBMRegressor(**ESTIMATOR, **rate)
            model.fit(X, y, eval_X=other, eval_y=truth, callbacks=pruning)
        return 0

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, n_warmup_steps=1))
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]
    assert len(rounds) == (5 + 2) * (5 if route == "cv" else 1)
