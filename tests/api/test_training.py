import copy
import logging
import pickle
import sys

import lightgbm
import numpy as np
import pytest

import hornbeam as hb
from hornbeam.errors import DataError, HornbeamWarning, ModelFileError
from hornbeam.launch import run_threads
from hornbeam.runtime import log
from tests.api.tables import BINARY, MULTICLASS, QUIET, SAMPLED, classes, frame, numbers, trees

X, Y = numbers()
VALID = numbers(300, seed=1)


def stopped(**options):
    params = {**QUIET, "eta": 0.7, "early_stopping_round": 3}
    return hb.train(params, hb.Dataset(X, Y), 99, [hb.Dataset(*VALID)], **options)


def test_parameters_with_no_effect_have_none():
    internals = {"force_col_wise": True, "deterministic": True, "histogram_pool_size": 1}
    models = [hb.train(QUIET | extra, hb.Dataset(X, Y), 3) for extra in ({}, internals)]
    plain, other = (set(model.model_to_string().splitlines()) for model in models)
    assert [line for line in plain ^ other if "checksum:" not in line] == ["[deterministic: 1]"]


def test_an_unknown_parameter_warns_once():
    with pytest.warns(HornbeamWarning, match="learning_rate") as warned:
        schedule = hb.reset_parameter(lambda_l2=[1, 2, 3])
        hb.train({**QUIET, "lerning_rate": 1}, hb.Dataset(X, Y), 3, callbacks=[schedule])
    assert len(warned) == 1


def test_copies_keep_the_best_iteration_and_every_tree():
    model = stopped(keep_training_booster=True)
    assert model.num_trees() == model.best_iteration + 3
    for twin in (copy.copy(model), pickle.loads(pickle.dumps(model)), model.to_lightgbm()):
        assert (twin.best_iteration, twin.num_trees()) == (model.best_iteration, model.num_trees())
        np.testing.assert_allclose(twin.predict(X), model.predict(X), atol=1e-12)


def test_callbacks_can_be_pickled_and_used_again():
    callbacks = [hb.early_stopping(3, verbose=False), hb.record_evaluation({})]
    callbacks += [hb.log_evaluation(0), hb.reset_parameter(eta=[0.7] * 99)]
    for each in (callbacks, callbacks, pickle.loads(pickle.dumps(callbacks))):
        model = hb.train(QUIET, hb.Dataset(X, Y), 99, [hb.Dataset(*VALID)], callbacks=each)
        assert trees(model) == trees(stopped())
        assert len(each[1].eval_result["valid_0"]["l2"]) == model.best_iteration + 3


def test_early_stopping_on_the_training_set_alone_is_off():
    data = hb.Dataset(X, Y)
    with pytest.warns(HornbeamWarning, match="only set in valid_sets"):
        model = hb.train(QUIET, data, 5, [data], ["valid"], callbacks=[hb.early_stopping(1)])
    assert (model.best_iteration, model.num_trees()) == (0, 5)


def test_a_first_score_of_nan_is_not_the_best_for_ever():
    values = iter([np.nan, 3, 2, 4, 4, 4])
    model = hb.train(
        {**QUIET, "metric": "None", "early_stopping": 2}, hb.Dataset(X, Y), 6, [hb.Dataset(*VALID)],
        feval=lambda predictions, data: ("loss", next(values), False),
    )  # fmt: skip
    assert model.best_iteration == 3


def test_user_functions_cannot_disturb_the_scores():
    def objective(scores, data):
        scores -= data.get_label()
        return scores, np.ones_like(scores)

    def metric(predictions, data):
        predictions[:] = 0
        return "zero", 0.0, False

    data = hb.Dataset(X, Y)
    custom = hb.train({**QUIET, "objective": objective}, data, 4, [data], feval=metric)
    assert trees(custom) == trees(hb.train({**QUIET, "boost_from_average": False}, data, 4))


def test_a_gradient_that_is_not_finite_is_named_by_row():
    def objective(scores, data):
        return np.where(np.arange(600) == 31, np.nan, scores), np.ones(600)

    with pytest.raises(DataError, match=r"gradient.*row 31"):
        hb.train({**QUIET, "objective": objective}, hb.Dataset(X), 1)


def test_training_goes_on_from_an_edited_leaf():
    model = hb.Booster(QUIET, hb.Dataset(X, Y))
    model.update()
    model.set_leaf_output(0, 1, 9.0).update()
    assert model.eval_train()[0][2] == pytest.approx(np.mean((model.predict(X) - Y) ** 2))


def test_a_booster_without_data_says_how_to_train_on():
    with pytest.raises(hb.HornbeamError, match="keep_training_booster"):
        stopped().update()


def test_cv_continues_a_model_and_saves(tmp_path):
    def run(rounds, **options):
        return hb.cv(QUIET, hb.Dataset(X, Y), rounds, nfold=2, stratified=False, **options)

    results = run(99, init_model=stopped(), return_cvbooster=True, callbacks=[hb.early_stopping(2)])
    models = results["cvbooster"].save_model(tmp_path / "cv.json")
    assert len(results["valid l2-mean"]) == models.best_iteration - stopped().best_iteration
    assert results["valid l2-mean"][0] < run(1)["valid l2-mean"][0] / 2
    for lgb in (hb, lightgbm):
        loaded = lgb.CVBooster(tmp_path / "cv.json")
        np.testing.assert_allclose(loaded.predict(X), models.predict(X), atol=1e-12)
    with pytest.raises(ModelFileError, match="CVBooster"):
        hb.CVBooster().model_from_string(stopped().model_to_string())


def test_cv_says_which_folds_need_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        hb.cv(BINARY, hb.Dataset(*classes(2)), 2, nfold=2)
    assert hb.cv(QUIET, hb.Dataset(X, Y), 2, nfold=2, stratified=False)["valid l2-mean"]


def test_cv_keeps_queries_whole():
    data = hb.Dataset(*classes(3), group=[10, 30] * 15)
    params = {**QUIET, "objective": "lambdarank", "eval_at": 3}
    results = hb.cv(params, data, 2, nfold=3, return_cvbooster=True)
    assert len(results["valid ndcg@3-mean"]) == 2
    for fold in results["cvbooster"].boosters:
        assert set(fold.train_set.get_group()) == set(fold.valid_sets[0].get_group()) == {10, 30}


def test_a_registered_logger_gets_results_and_warnings(caplog, capsys):
    hb.register_logger(logging.getLogger("mine"))
    try:
        with caplog.at_level(logging.INFO, "mine"):
            params, callbacks = {**QUIET, "colour": 1}, [hb.log_evaluation()]
            hb.train(params, hb.Dataset(X, Y), 1, [hb.Dataset(*VALID)], callbacks=callbacks)
    finally:
        log.redirect(None)
    messages = {record.levelname: record.message for record in caplog.records}
    assert "colour" in messages["WARNING"]
    assert messages["INFO"].startswith("[1]\tvalid_0's l2: ")
    assert capsys.readouterr().out == ""


def test_ranks_build_datasets_together_and_get_the_single_model():
    table, label = frame()
    order = np.argsort(table["town"].to_numpy(), kind="stable")  # so that ranks' towns differ
    table, label = table.iloc[order], label[order]
    shares = [slice(0, 200), slice(200, 200), slice(200, 900)]

    def absolute(predictions, data):
        return "absolute", np.abs(predictions - data.get_label()).mean(), False

    def run(comm=None):
        rows = shares[comm.rank] if comm else slice(None)
        train, valid = (hb.Dataset(table[rows], label[rows]) for _ in range(2))
        return hb.train(QUIET | SAMPLED, train, 5, [valid], feval=absolute, comm=comm)

    alone = run()
    for model in run_threads(run, 3):
        assert model.model_to_string() == alone.model_to_string()
        assert model.best_score["valid_0"] == pytest.approx(alone.best_score["valid_0"])


def test_a_dataset_binned_alone_is_not_used_among_ranks():
    def run(comm):
        rows = slice(comm.rank, None, 2)
        return hb.train(QUIET, hb.Dataset(X[rows], Y[rows]).construct(), 1, comm=comm)

    with pytest.raises(hb.HornbeamError, match="without the other ranks"):
        run_threads(run, 2)


def test_describe_escapes_names():
    model = hb.train(QUIET, hb.Dataset(X, Y, feature_name=["<b>&", "x", "y", "z"]), 2)
    assert "<b>&" in str(model.describe())
    assert "&lt;b&gt;&amp;" in model.describe()._repr_html_()


def test_to_lightgbm_takes_the_same_frame():
    table, label = frame()
    table = table.astype({"town": "category"})
    model = hb.train(QUIET, hb.Dataset(table, label), 5)
    np.testing.assert_allclose(model.to_lightgbm().predict(table), model.predict(table), atol=1e-12)


@pytest.mark.parametrize("params", [BINARY, MULTICLASS])
def test_shap_and_treelite_read_the_model(params, tmp_path):
    import shap
    import treelite

    features, label = classes(params.get("num_class", 2))
    features[::7, 1] = np.nan
    model = hb.train(params, hb.Dataset(features, label), 5).save_model(tmp_path / "model.txt")
    ours = model.predict(features, pred_contrib=True).reshape(600, -1, 5)[:, :, :4]
    values = shap.TreeExplainer(model.to_lightgbm()).shap_values(features)
    np.testing.assert_allclose(values, ours.transpose(0, 2, 1).squeeze(), atol=1e-9)
    compiled = treelite.frontend.load_lightgbm_model(tmp_path / "model.txt")
    predictions = treelite.gtil.predict(compiled, features, nthread=1).squeeze()
    np.testing.assert_allclose(predictions, model.predict(features), atol=1e-12)
