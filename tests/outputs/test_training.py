"""What each kind of many outputs gives through `train`, `cv` and the model file."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.errors import DataError, ModelFileError, ParameterError
from tests.boosting.modes import OUTPUTS, SHAREABLE, SHARED, label_for
from tests.distributed.ranks import assert_one_model
from tests.outputs import references
from tests.outputs.jobs import LEVELS, SIGNAL, SMALL, WEIGHT, X, job, trained
from tests.tables import CATEGORICAL, fit, mixed_table, trees_text

JOBS = [(name, {}) for name in OUTPUTS] + [(name, SHARED) for name in SHAREABLE]
every_job = pytest.mark.parametrize(
    ("name", "trees"), JOBS, ids=[name + "-shared" * bool(trees) for name, trees in JOBS]
)
either_tree = pytest.mark.parametrize("trees", [{}, SHARED], ids=["separate", "shared"])
TARGETS, TIMES = label_for("targets", SIGNAL), label_for("cox", SIGNAL)
NAMES = ["first", "second one", "third"]


@every_job
def test_one_model_on_any_ranks(name, trees):
    params, label = job(name, **trees)
    assert_one_model(params, X, label, rounds=2, categorical_feature=CATEGORICAL)
    params |= {"bagging_fraction": 0.7, "bagging_freq": 1}
    assert_one_model(params, X, label, [[slice(0, 0), slice(None)]], 2, weight=WEIGHT)


@pytest.mark.parametrize("name", ["targets", "quantiles", "normal", "cox", "aft_bounds"])
def test_one_model_on_any_threads_and_in_any_order(name):
    x, signal = mixed_table(70_000)  # enough for every pass to be cut into pieces
    params, label = job(name, **SHARED)[0], label_for(name, signal)
    order = np.random.default_rng(0).permutation(len(x))
    other = fit(params | {"num_threads": 3}, x[order], label[order], 2)
    assert other.model_to_string() == fit(params, x, label, 2).model_to_string()


@every_job
@pytest.mark.parametrize("boosting", ["gbdt", "dart"])
def test_a_saved_model_predicts_explains_and_continues(name, trees, boosting):
    params, label = job(name, **trees, boosting=boosting, drop_rate=0.5)
    half = fit(params, X, label, 3)
    loaded = hb.Booster(model_str=half.model_to_string())
    assert np.array_equal(loaded.predict(X), half.predict(X))
    assert np.array_equal(loaded.model.predict(X[:1]), half.model.predict(X)[:1])
    shares = loaded.predict(X[:50], pred_contrib=True).reshape(50, -1, X.shape[1] + 1)
    assert np.allclose(shares.sum(axis=2).squeeze(), half.predict(X[:50], raw_score=True))
    continued = fit(params, X, label, 3, init_model=loaded)
    assert continued.model_to_string() == fit(params, X, label, 6).model_to_string()


@every_job
def test_the_loss_falls_in_cross_validation(name, trees):
    params, label = job(name, **trees, learning_rate=0.2)
    stratified = {} if label.ndim == 2 else {"stratified": False}
    means, _ = hb.cv(
        params, hb.Dataset(X, label, weight=WEIGHT), 10, nfold=2, **stratified
    ).values()
    assert means[-1] < means[4] < means[0]


@pytest.mark.parametrize("name", ["targets", "quantiles", "normal", "cox", "aft"])
def test_a_checkpoint_resumes_to_the_same_model(name, tmp_path):
    params, label = job(name, **SHARED, checkpoint_dir=str(tmp_path), checkpoint_period=2)
    rounds = []

    def interrupt(env):
        rounds.append(env.iteration)
        if rounds == [0, 1, 2]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hb.train(params, hb.Dataset(X, label), 5, callbacks=[interrupt])
    resumed = hb.train(params, hb.Dataset(X, label), 5, callbacks=[interrupt])
    whole = hb.train(params | {"checkpoint_dir": ""}, hb.Dataset(X, label), 5)
    assert resumed.model_to_string() == whole.model_to_string() and rounds.count(0) == 1


@pytest.mark.parametrize("name", ["targets", "median_targets", "labels"])
def test_a_missing_label_leaves_its_row_out_of_that_output_alone(name):
    params, label = job(name, min_data_in_leaf=40, min_data_in_bin=1)
    x = np.nan_to_num(X[:, :3]).clip(-1.5, 1.5).round()  # so that any rows give the same bins
    together = hb.train(params, hb.Dataset(x, label, weight=WEIGHT), 5).predict(x)
    for column, own in zip(together.T, label.T, strict=True):
        kept = ~np.isnan(own)
        alone = hb.train(params, hb.Dataset(x[kept], own[kept], weight=WEIGHT[kept]), 5)
        assert np.array_equal(column, alone.predict(x))


def test_a_shared_leaf_holds_the_mean_of_the_labels_that_it_has():
    model = trained("targets", 1, **SHARED, learning_rate=1)
    leaves = model.predict(X, pred_leaf=True)[:, 0]
    means = pd.DataFrame(TARGETS).groupby(leaves).transform("mean")
    assert np.allclose(model.predict(X), means, rtol=1e-6, atol=1e-6)


def test_a_target_in_small_units_still_shapes_shared_trees():
    label = np.column_stack([1e9 * X[:, 0], 1e-6 * X[:, 2]])
    errors = fit(SMALL | SHARED, X, label, 60).predict(X) - label
    assert (errors.std(axis=0) < 0.1 * label.std(axis=0)).all()


@pytest.mark.parametrize("metric", ["l2", "rmse", "l1", "r2", "auc", "binary_logloss"])
def test_a_metric_of_several_targets_is_the_mean_of_theirs(metric):
    params, label = job("labels", metric=metric)

    def measure(label, weight):
        data = hb.Dataset(X, label, weight=weight, reference=whole)
        return hb.train(params, data, 3, [data]).best_score["training"][metric]

    whole = hb.Dataset(X, label).construct()
    each = [measure(np.nan_to_num(own), WEIGHT * ~np.isnan(own)) for own in label.T]
    assert measure(label, WEIGHT) == pytest.approx(np.mean(each), rel=1e-12)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, dict])
def test_outputs_go_by_the_names_of_the_labels(form, tmp_path):
    label = form(dict(zip(NAMES, TARGETS.T, strict=True)))
    hb.Dataset(X, label).save_binary(tmp_path / "rows.bin")
    for data in (hb.Dataset(tmp_path / "rows.bin"), hb.Dataset(X, label).subset(range(len(X)))):
        hb.train(SMALL, pickle.loads(pickle.dumps(data)), 2).save_model(tmp_path / "model.txt")
        model = hb.load(tmp_path / "model.txt")
        assert model.output_names == NAMES
        assert np.array_equal(
            model.predict(X), hb.train(SMALL, hb.Dataset(X, TARGETS), 2).predict(X)
        )


def test_binary_targets_come_as_lists_masked_arrays_or_sparse_matrices():
    params, label = job("labels")
    full = np.nan_to_num(label)
    for given, same in [
        (full.tolist(), full),
        (scipy.sparse.csr_array(full), full),
        (np.ma.masked_invalid(label), label),
        (np.where(np.isnan(label), None, label).tolist(), label),
    ]:
        assert trees_text(fit(params, X, given, 1)) == trees_text(fit(params, X, same, 1))
    model = fit(params, X, full).model
    assert np.array_equal(model.predict(X), model.predict_proba(X) > 0.5) and model.classes is None


@either_tree
def test_a_custom_objective_and_metric_get_the_label_matrix(trees):
    def squared(scores, data):
        known = ~np.isnan(data.get_label())
        return np.where(known, scores - data.get_label(), 0), known * 1.0

    def mean_error(predictions, data):
        return "own", np.nanmean((predictions - data.get_label()) ** 2, axis=0).mean(), False

    data = hb.Dataset(X, TARGETS / [1, 1000, 1])
    params = SMALL | trees | {"objective": squared, "metric": "l2"}
    scores = hb.train(params, data, 30, [data], feval=mean_error).best_score["training"]
    assert scores["own"] == pytest.approx(scores["l2"])
    built_in = hb.train(params | {"objective": "l2", "boost_from_average": False}, data, 30, [data])
    assert scores["l2"] == pytest.approx(
        built_in.best_score["training"]["l2"], rel=0.2 * bool(trees)
    )


@either_tree
@pytest.mark.parametrize("mode", [{}, {"linear_tree": True}, {"reg_sqrt": True}], ids=str)
def test_quantiles_never_cross(trees, mode):
    model = trained("quantiles", 30, **trees, **mode, learning_rate=0.5)
    wild = np.vstack([X, np.random.default_rng(0).standard_cauchy((3000, X.shape[1]))])
    raw = model.predict(wild, raw_score=True)
    assert (np.diff(raw) < 0).any() and (np.diff(model.predict(wild)) >= 0).all()
    crossed = wild[(np.diff(raw) < 0).any(axis=1)][:1]
    assert (np.diff(model.predict(crossed)) >= 0).all()
    assert model.model.output_names == ["0.1", "0.5", "0.55", "0.9"]


def test_a_shared_leaf_holds_each_quantile_of_its_labels():
    model = trained("quantiles", 1, **SHARED, learning_rate=1)
    leaves, predicted = model.predict(X, pred_leaf=True)[:, 0], model.predict(X)
    for leaf in range(8):
        expected = np.quantile(SIGNAL[leaves == leaf], LEVELS, method="averaged_inverted_cdf")
        assert np.allclose(predicted[leaves == leaf], expected)


def test_pinball_and_coverage_and_that_coverage_stops_nothing():
    params, label = job("quantiles", metric="coverage,quantile", early_stopping_round=2)
    valid = hb.Dataset(X[600:], label[600:], weight=WEIGHT[600:])
    model = hb.train(params, hb.Dataset(X[:600], label[:600]), 20, [valid])
    errors, levels = label[600:, None] - model.predict(X[600:]), np.array(LEVELS)
    pinball = np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)
    inside = (errors[:, 0] >= 0) & (errors[:, -1] <= 0)
    expected = np.average([inside, pinball], axis=1, weights=WEIGHT[600:])
    assert list(model.best_score["valid_0"].values()) == pytest.approx(expected)
    assert model.best_iteration == 20


@either_tree
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_normal_finds_the_mean_and_the_deviation_in_any_unit(trees, unit):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (8000, 2)).astype(float)
    truth = np.column_stack([5 * x[:, 0], 0.2 + 2 * x[:, 1]])
    label = unit * random.normal(*truth.T)
    params, data = (
        SMALL | trees | {"objective": "normal", "learning_rate": 0.3},
        hb.Dataset(x, label),
    )
    model = hb.train(params | {"metric": "nll,coverage"}, data, 50, [data])
    mean, deviation = model.predict(x).T
    assert np.allclose(np.column_stack([mean, deviation]) / unit, truth, rtol=0.05, atol=0.15)
    loss, coverage = model.best_score["training"].values()
    assert loss == pytest.approx(-references.stats.norm.logpdf(label, mean, deviation).mean())
    assert coverage == pytest.approx(0.9, abs=0.01) and model.model.output_names == ["mean", "std"]


def test_normal_stays_finite_where_labels_are_fitted_exactly():
    label = np.where(X[:, 2] > 0, 3.0, SIGNAL)
    mean, deviation = (
        fit(SMALL | {"objective": "normal", "learning_rate": 1}, X, label, 80).predict(X).T
    )
    assert np.abs(mean - label).mean() < 0.3 and (deviation > 0).all() and deviation.max() < 20


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("ending", ["all", "stopped", "kept", "forest", "by hand", "refit"])
def test_cox_survival_is_breslows_estimate_for_the_rounds_in_use(ties, ending):
    params = SMALL | {"objective": "cox", "cox_ties": ties, "learning_rate": 0.5}
    data, options = hb.Dataset(X, TIMES, weight=WEIGHT), {}
    if ending in ("stopped", "kept"):
        params["early_stopping_round"] = 3
        options = {
            "valid_sets": hb.Dataset(X, TIMES[::-1]),
            "keep_training_booster": ending == "kept",
        }
    elif ending == "forest":
        params |= {"boosting": "rf", "feature_fraction": 0.5}
    model = hb.train(
        params, data, 8, **options, **{"keep_training_booster": True} if ending == "by hand" else {}
    )
    if ending == "by hand":
        model.update()
    elif ending == "refit":
        model = model.refit(X, TIMES, weight=WEIGHT)
    risk, times = model.predict(X), np.array([0, 1.25, 3, 3.1, 1e9])
    terms = list(references.cox_denominators(np.log(risk), TIMES, WEIGHT, ties))
    hazard = [sum(share / total for now, share, total in terms if now <= time) for time in times]
    assert np.allclose(model.predict_survival(X, times), np.exp(-np.outer(risk, hazard)))
    for copy in (hb.Booster(model_str=model.model_to_string()), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_survival(X, times), model.predict_survival(X, times))


def test_a_cox_model_cut_short_says_how_to_get_its_baseline():
    cut = hb.Booster(model_str=trained("cox").model_to_string(num_iteration=3))
    with pytest.raises(ParameterError, match="no baseline hazard for its 3 rounds"):
        cut.predict_survival(X, [1])
    mended = cut.refit(X, TIMES, decay_rate=1)
    assert np.array_equal(mended.predict_survival(X, 2), trained("cox", 3).predict_survival(X, 2))


def test_a_baseline_of_many_times_is_thinned_with_little_error():
    time = np.random.default_rng(0).exponential(size=20_000)
    label = np.column_stack([time, np.ones(len(time))])
    model = hb.train(SMALL | {"objective": "cox"}, hb.Dataset(np.zeros((len(time), 1)), label), 1)
    survival = model.predict_survival([[0.0]], times := np.linspace(0, 5, 99))[0]
    assert np.abs(survival - (time > times[:, None]).mean(axis=1)).max() < 1 / 4000 + 1e-4
    assert len(model.model_to_string()) < 200_000


@pytest.mark.parametrize("distribution", references.NOISE)
def test_aft_sees_through_censoring(distribution):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (6000, 1)).astype(float)
    noise = references.NOISE[distribution](scale=0.5)
    time = np.exp(6 + x[:, 0] + noise.rvs(len(x), random_state=random))
    ends = np.array([0, 200, 400, 800, np.inf])
    visit = np.searchsorted(ends, time)
    params = SMALL | {"objective": "aft", "aft_distribution": distribution, "aft_scale": 0.5}
    for label in (
        np.column_stack([time.clip(max=900), time < 900]),
        np.column_stack([ends[visit - 1], ends[visit]]),
    ):
        model = hb.train(params | {"learning_rate": 0.5}, hb.Dataset(x, label), 20)
        location = np.log(model.predict([[0], [1]]))
        assert location == pytest.approx([6, 7], abs=0.06)
        expected = noise.sf(np.log([300, 900]) - location[:, None])
        assert np.allclose(model.predict_survival([[0], [1]], [300, 900]), expected)


@every_job
def test_lightgbm_predicts_the_same_or_is_refused(name, trees):
    model = trained(name, **trees)
    if name in ("multiclass", "targets", "median_targets", "labels"):
        assert np.allclose(model.to_lightgbm().predict(X), model.predict(X), rtol=1e-12)
        theirs = lightgbm.Booster(model_str=model.model_to_string())
        assert np.allclose(theirs.predict(X, raw_score=True), model.predict(X, raw_score=True))
    else:
        with pytest.raises(ParameterError, match="LightGBM cannot predict"):
            model.to_lightgbm()
    older_releases_read_it = name in ("multiclass", "targets", "median_targets")
    assert ("hornbeam_format=1\n" in model.model_to_string()) == older_releases_read_it


@pytest.mark.parametrize("name", ["targets", "labels", "quantiles", "normal", "cox"])
def test_onnx_predicts_the_same(name):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = trained(name, 20, **SHARED, learning_rate=0.5).model
    session = onnxruntime.InferenceSession(model.to_onnx(transformed=True).SerializeToString())
    assert np.allclose(session.run(None, {"features": X})[0], model.predict(X))


@pytest.mark.parametrize("params", [{"objective": "poisson"}, {"reg_sqrt": True}], ids=str)
def test_lightgbm_is_refused_several_targets_with_a_link(params):
    with pytest.raises(ParameterError, match="with 3 outputs"):
        fit(SMALL | params, X, np.abs(TARGETS)).to_lightgbm()


@pytest.mark.parametrize(
    ("name", "intact", "damaged"),
    [
        ("quantiles", "alpha:0.1,", "alpha:"),
        ("quantiles", "alpha:0.1,", "alpha:x,"),
        ("aft", "aft_scale:1", "aft_scale:0"),
        ("targets", "objective=regression", "objective=normal"),
        ("cox", '"times": [', '"times": [1e9, '),
    ],
)
def test_a_damaged_file_is_refused(name, intact, damaged):
    with pytest.raises(ModelFileError):
        hb.Booster(model_str=trained(name, 1).model_to_string().replace(intact, damaged))


def changed(label, row, column, value):
    label = label.copy()
    label[row, column] = value
    return label


BOUNDS = label_for("aft_bounds", SIGNAL)
COX, AFT = {"objective": "cox"}, {"objective": "aft"}


@pytest.mark.parametrize(
    ("params", "label", "message"),
    [
        ({"objective": "quantile", "alpha": [0.5, 0.1]}, SIGNAL, "alpha must rise, but 0.1 comes"),
        ({"objective": "quantile", "alpha": "0.5,0.5"}, SIGNAL, "alpha must rise"),
        ({"objective": "quantile", "alpha": [0.5, 1]}, SIGNAL, "alpha must be > 0 and < 1"),
        ({"objective": "quantile", "alpha": [0, 0.5]}, SIGNAL, "alpha must be > 0"),
        ({"objective": "quantile", "alpha": []}, SIGNAL, "alpha must be a finite number"),
        ({"objective": "huber", "alpha": LEVELS}, SIGNAL, "alpha is a list"),
        ({"objective": "quantile", "alpha": LEVELS}, TARGETS, "needs a label of one column"),
        ({"objective": "multiclass", "num_class": 3}, TARGETS, "needs a label of one column"),
        ({"objective": "normal"}, 0 * SIGNAL, "needs labels that vary"),
        ({"metric": "concordance"}, SIGNAL, "Metric concordance does not fit"),
        (COX | {"metric": "l2"}, TIMES, "Use nll, concordance"),
        (COX, SIGNAL, r"two columns, \(time, event\)"),
        (COX, changed(TIMES, 7, 0, -1), "time of row 7 is -1"),
        (COX, changed(TIMES, 7, 0, np.nan), "time of row 7 is nan"),
        (COX, changed(TIMES, 7, 1, 2), "event of row 7 is 2"),
        (COX, TIMES * [1, 0], "no events"),
        (AFT, TIMES * [1, 0], "no events"),
        (AFT, changed(TIMES, 7, 1, 2), "event of row 7 is 2"),
        (AFT, changed(TIMES, 7, 0, 0), "time of row 7 is 0"),
        (AFT, changed(BOUNDS, 7, 0, 1e6), "lower bound of row 7 is 1000000, but its upper"),
        (AFT, changed(BOUNDS, 7, 0, -2), "lower bound of row 7 is -2"),
        (AFT, changed(BOUNDS, 7, 1, np.nan), "upper bound of row 7 is nan"),
        ({}, changed(TARGETS, 7, 1, np.inf), "column 1 of the label: The label of row 7 is inf"),
        ({}, changed(TARGETS, slice(None), 2, np.nan), "Column 2 of the label is missing in every"),
        ({}, TARGETS[1:], "but the data has 900 rows"),
        ({}, {"a": SIGNAL, "b": ["x"] * 900}, "Column 'b' of the label holds text"),
        ({"objective": "binary"}, TIMES, "column 0 of the label: The label of row 0 is"),
    ],
)
def test_bad_input_is_named(params, label, message):
    with pytest.raises(hb.errors.HornbeamError, match=message):
        fit(SMALL | params, X, label)


@pytest.mark.parametrize(
    ("params", "label", "other", "message"),
    [
        ({}, TARGETS, TARGETS[:, :2], "has 2 column"),
        ({}, SIGNAL, TARGETS, "has 3 column"),
        (
            {},
            pd.DataFrame(TARGETS, columns=NAMES),
            pd.DataFrame(TARGETS, columns=NAMES[::-1]),
            "'third' as column 0",
        ),
        (AFT, BOUNDS, TIMES, r"reads as \(time, event\)"),
    ],
)
def test_a_validation_label_with_other_columns_is_refused(params, label, other, message):
    with pytest.raises(DataError, match=message):
        hb.train(SMALL | params, hb.Dataset(X, label), 1, [hb.Dataset(X, other)])


def test_further_training_needs_the_same_outputs():
    label = pd.DataFrame(TARGETS[:, :2], columns=["a", "b"])
    model = fit(SMALL, X, label, 1)
    assert fit(SMALL, X, label.to_numpy(), 1, init_model=model).model.output_names == ["a", "b"]
    with pytest.raises(DataError, match="'b' as column 0, but init_model's has 'a'"):
        fit(SMALL, X, label[["b", "a"]], 1, init_model=model)
    with pytest.raises(ParameterError, match="whose outputs are not those of normal"):
        fit(SMALL | {"objective": "normal"}, X, SIGNAL, 1, init_model=model)


def test_a_binary_target_of_one_class_is_named():
    with pytest.warns(hb.errors.HornbeamWarning, match="Every label in column 1 is of one class"):
        fit({"objective": "binary"}, X, np.column_stack([SIGNAL > 0, SIGNAL > 99]), 1)


def test_predict_survival_checks_its_model_and_times():
    with pytest.raises(ParameterError, match="needs the objective cox or aft"):
        trained("normal").predict_survival(X, [1])
    with pytest.raises(DataError, match="Item 1 of times is -1"):
        trained("aft").predict_survival(X, [1, -1])
