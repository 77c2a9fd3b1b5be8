"""One program, run with each library, gives the same answers and the same class of error."""

import copy
import pickle
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold

import hornbeam
from tests.api.tables import BINARY, MULTICLASS, QUIET, classes, coarse

X, Y = coarse()
X_TEST, Y_TEST = coarse(300, seed=1)
LABEL, LABEL_TEST = (Y > 0) * 1, (Y_TEST > 0) * 1
GRADE = classes(3)[1]
# LightGBM estimates a leaf's rows from hessians, so the limit is kept from deciding anything.
BINARY, MULTICLASS = ({**each, "min_data_in_leaf": 1} for each in (BINARY, MULTICLASS))
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs)
        for left, right in zip(ours, theirs, strict=True):
            assert_alike(left, right)
    elif isinstance(theirs, float | np.ndarray):
        assert np.shape(ours) == np.shape(theirs)
        assert np.asarray(ours).dtype.kind == np.asarray(theirs).dtype.kind
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    else:
        assert ours == theirs


def fit(lgb, params=QUIET, label=Y, rounds=5, **options):
    return lgb.train(params, lgb.Dataset(X, label), rounds, **options)


def dataset(lgb, **options):
    return lgb.Dataset(X, Y, params={"verbose": -1}, **options)


def training(lgb):
    return fit(lgb, keep_training_booster=True)


@program
def predictions_of_every_shape(lgb):
    options = [{}, {"raw_score": True}, {"pred_leaf": True}, {"pred_contrib": True}]
    options += [{"num_iteration": 2}, {"start_iteration": 3}, {"num_threads": 2}]
    models = fit(lgb), fit(lgb, BINARY, LABEL), fit(lgb, MULTICLASS, GRADE)
    tables = X_TEST, X_TEST[:1], X_TEST[:3].tolist(), pd.DataFrame(X_TEST)
    return [m.predict(table, **each) for m in models for each in options for table in tables]


@program
def sparse_contributions(lgb):
    outcomes = []
    for table in (sparse.csr_matrix(X_TEST), sparse.csc_matrix(X_TEST)):
        by_class = fit(lgb, MULTICLASS, GRADE).predict(table, pred_contrib=True)
        matrices = [fit(lgb).predict(table, pred_contrib=True), *by_class]
        outcomes += [(matrix.format, matrix.toarray()) for matrix in matrices]
    return outcomes


@program
def prediction_parameters(lgb):
    model = fit(lgb, BINARY, LABEL, 20)
    early = {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": 1.0}
    return [
        model.predict(X_TEST, **early),
        model.predict(X_TEST[:, :1], predict_disable_shape_check=True),
        model.predict(sparse.csr_matrix(np.c_[X_TEST, X_TEST]), predict_disable_shape_check=True),
    ]


@program
def early_stopping_and_history(lgb):
    outcomes = []
    for keep in (False, True):
        train, history = lgb.Dataset(X, Y), {}
        model = lgb.train(
            {**QUIET, "eta": 0.6, "metric": ["l1", "rmse"]}, train, 100,
            valid_sets=[train, train.create_valid(X_TEST, Y_TEST)], valid_names=["learn"],
            callbacks=[lgb.early_stopping(3), lgb.record_evaluation(history)],
            keep_training_booster=keep,
        )  # fmt: skip
        assert 1 < model.best_iteration < 50
        outcomes += [history, model.best_iteration, model.best_score, model.num_trees()]
        outcomes += [model.predict(X_TEST), model.feature_importance()]
    return outcomes


@program
def early_stopping_options(lgb):
    def rising(predictions, data):
        return "spread", float(np.std(predictions)), False

    params = {**QUIET, "metric": ["l2", "l1"]}
    cases = [
        ({"early_stopping": 2}, [], rising),
        ({"early_stopping": 2, "first_metric_only": True}, [], rising),
        ({"n_iter_no_change": 2, "early_stopping_min_delta": 0.05}, [], None),
        ({"early_stopping_round": 0}, [], rising),
        ({}, [lgb.early_stopping(2, min_delta=[0.0, 0.04])], None),
    ]
    return [
        fit(lgb, params | extra, rounds=15, valid_sets=[lgb.Dataset(X_TEST, Y_TEST)], feval=feval,
            callbacks=callbacks).best_iteration
        for extra, callbacks, feval in cases
    ]  # fmt: skip


@program
def what_callbacks_see(lgb):
    seen = []

    def after(env):
        seen.append([env.iteration, env.begin_iteration, env.end_iteration, env.model.num_trees()])
        seen.append([list(result) for result in env.evaluation_result_list])
        if env.iteration == 8:
            raise lgb.EarlyStopException(6, [lgb.EvalResult("mine", "m", 1.0, True)])

    def before(env):
        seen.append([env.params["num_iterations"], env.evaluation_result_list])

    before.before_iteration = True
    valid = [lgb.Dataset(X_TEST, Y_TEST)]
    model = fit(lgb, init_model=fit(lgb), valid_sets=valid, callbacks=[after, before])
    return seen, model.best_iteration, model.best_score, model.current_iteration()


@program
def schedules(lgb):
    reset = lgb.reset_parameter(learning_rate=lambda at: 0.5**at, num_leaves=[2, 3, 4, 5, 6])
    model = fit(lgb, callbacks=[reset])
    return model.predict(X_TEST), model.params["num_leaves"]


@program
def custom_objectives_and_metrics(lgb):
    def squared(scores, data):
        return scores - data.get_label(), np.ones(len(scores))

    def softmax(scores, data):
        p = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        return p - np.eye(3)[data.get_label().astype(int)], p * (1 - p)

    def shape(predictions, data):
        return [("dims", float(predictions.ndim), True), ("top", float(predictions.max()), True)]

    outcomes = []
    cases = [({**QUIET, "objective": squared}, Y), ({**MULTICLASS, "objective": softmax}, GRADE)]
    for params, label in [*cases, (MULTICLASS, GRADE), (BINARY, LABEL)]:
        model = fit(lgb, params, label, valid_sets=[lgb.Dataset(X, label)], feval=[shape])
        outcomes += [model.predict(X_TEST), model.best_score, model.params["objective"]]
    return outcomes


@program
def round_by_round(lgb):
    train = lgb.Dataset(X, Y)
    model = lgb.Booster(QUIET, train).set_train_data_name("t")
    outcomes = [model.best_iteration, model.update(), model.update()]
    outcomes += model.add_valid(train.create_valid(X_TEST, Y_TEST), "v").eval_valid()
    outcomes += [model.update(), model.rollback_one_iter().current_iteration()]
    outcomes += model.eval_train() + model.eval_valid()
    outcomes += model.eval(train.create_valid(X_TEST[:50], Y_TEST[:50]), "w")
    model.reset_parameter({"learning_rate": 0.5}).update()
    model.update(fobj=lambda scores, data: (scores - 2 * Y, np.ones(len(Y))))
    return outcomes, model.name_valid_sets, model.predict(X_TEST)


@program
def a_custom_objective_after_a_named_one(lgb):
    def logistic(scores, data):
        chance = 1 / (1 + np.exp(-scores))
        return chance - data.get_label(), chance * (1 - chance)

    params = {**BINARY, "objective": logistic}
    continued = fit(lgb, params, LABEL, init_model=fit(lgb, BINARY, LABEL))
    stepped = fit(lgb, BINARY, LABEL, keep_training_booster=True)
    stepped.update(fobj=logistic)
    least = stepped.eval_train(lambda predictions, _: ("least", predictions.min(), True))[-1]
    return continued.predict(X_TEST), stepped.predict(X_TEST), least


@program
def the_frame_of_trees_ends_at_the_best_round(lgb):
    model = fit(lgb)
    model.best_iteration = 2
    return model.trees_to_dataframe()["tree_index"].unique().tolist(), model.num_trees()


@program
def a_handful_of_rows(lgb):
    params = {**QUIET, "min_data_in_leaf": 1, "learning_rate": 1}
    columns = [np.array(each, float)[:, None] for each in ([0, 1], [-1, 1], [0, 1, 2, 3], [-5, 0])]
    return [lgb.train(params, lgb.Dataset(x, x[:, 0]), 1).predict(x) for x in columns]


@program
def outputs_that_cannot_be_split_start_from_the_average_anyway(lgb):
    from_zero = {"boost_from_average": False}
    constant = fit(lgb, {**QUIET, **from_zero, "min_data_in_leaf": len(Y)}, Y + 5)
    absent_class = fit(lgb, {**MULTICLASS, **from_zero}, LABEL, rounds=1)
    return constant.predict(X_TEST), absent_class.predict(X_TEST)


@program
def changing_the_data_between_rounds(lgb):
    train = lgb.Dataset(X, Y, free_raw_data=False)
    model = lgb.Booster(QUIET, train)
    model.update()
    train.set_label(-Y)
    model.update()
    model.update(train.create_valid(X_TEST, Y_TEST))
    return model.predict(X_TEST), model.eval_train()


@program
def inspection(lgb):
    model = fit(lgb, MULTICLASS, GRADE)
    table, dump = model.trees_to_dataframe(), model.dump_model(num_iteration=2)
    histogram = model.get_split_value_histogram(0, bins=3, xgboost_style=True)
    return [
        [model.num_trees(), model.num_model_per_iteration(), model.num_feature()],
        [model.feature_name(), model.lower_bound(), model.upper_bound(), model.pandas_categorical],
        [model.feature_importance(), model.feature_importance("gain", 2)],
        [model.get_leaf_output(1, 2), model.set_leaf_output(1, 2, 5.0).predict(X_TEST)],
        [list(table), table["node_index"].tolist(), len(dump["tree_info"]), list(histogram)],
        [histogram["Count"].sum(), model.get_split_value_histogram("Column_1", 1)[0]],
        model.shuffle_models().predict(X_TEST),
        model.dump_model(object_hook=lambda node: {**node, "seen": 1})["tree_info"][0]["seen"],
    ]


@program
def copies(lgb):
    model = training(lgb)
    loaded = lgb.Booster(model_str=model.model_to_string(3, 1))
    twins = [copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), loaded]
    model.update()
    twins.append(fit(lgb, rounds=1).model_from_string(model.model_to_string()))
    stored = [loaded.params[name] for name in ("objective", "metric", "num_leaves", "use_missing")]
    return [twin.predict(X_TEST) for twin in twins], stored, loaded.best_iteration


@program
def refit(lgb):
    model = fit(lgb, {**BINARY, "boost_from_average": False}, LABEL)
    again = model.refit(X_TEST, LABEL_TEST, decay_rate=0.3, weight=1 + LABEL_TEST)
    return again.predict(X_TEST), model.predict(X_TEST)


@program
def fields(lgb):
    scores = np.arange(1800.0).reshape(600, 3)
    data = dataset(lgb, weight=1 + LABEL / 2, group=[200, 400], init_score=scores).construct()
    part = data.subset([500, 1, 3]).construct()
    getters = "get_label", "get_weight", "get_group", "get_init_score", "num_data", "num_feature"
    outcomes = [getattr(each, name)() for each in (data, part) for name in getters]
    outcomes += [data.get_field("group"), data.get_position(), data.feature_num_bin(0), data.data]
    outcomes += [data.set_field("weight", None).get_field("weight"), len(part.get_ref_chain())]
    outcomes += [data.set_feature_name(list("wxyz")).get_feature_name()]
    return outcomes, lgb.Dataset(X, params={"max_bin": 9, "eta": 1}).get_params()


@program
def raw_data_and_added_features(lgb):
    left, right = (dataset(lgb, free_raw_data=False).construct() for _ in range(2))
    rows = left.subset([4, 2]).construct().get_data()
    left.add_features_from(right)
    return rows, left.get_feature_name(), left.get_data(), lgb.train(QUIET, left, 2).num_feature()


@program
def sequences(lgb):
    class Rows(lgb.Sequence):
        batch_size = 77

        def __init__(self, rows):
            self.rows = rows

        def __getitem__(self, index):
            return self.rows[index]

        def __len__(self):
            return len(self.rows)

    tables = Rows(X), [Rows(X[:100]), Rows(X[100:])], [X[:100], X[100:]]
    return [lgb.train(QUIET, lgb.Dataset(table, Y), 3).predict(X_TEST) for table in tables]


@program
def cross_validation(lgb):
    halves = [(np.arange(300), np.arange(300, 600)), (np.arange(300, 600), np.arange(300))]

    def doubled(train, test, params):
        return train.construct().set_label(2 * train.get_label()), test, {**params, "eta": 0.5}

    cases = [
        {"stratified": False, "nfold": 7, "seed": 3, "eval_train_metric": True},
        {"stratified": False, "shuffle": False, "nfold": 2, "metrics": ["l1", "huber"]},
        {"folds": KFold(3), "feval": lambda p, data: ("mean", float(p.mean()), True)},
        {"folds": halves, "fpreproc": doubled},
    ]
    params = {**QUIET, "num_leaves": 3}
    outcomes = [lgb.cv(params, lgb.Dataset(X, Y), 3, **case) for case in cases]
    grouped = lgb.Dataset(X, Y, group=[50] * 12)
    outcomes.append(lgb.cv(params, grouped, 2, folds=GroupKFold(3)))
    return outcomes, lgb.cv({**BINARY, "num_leaves": 3}, lgb.Dataset(X, LABEL), 2, nfold=3, seed=5)


@program
def cross_validated_models(lgb):
    results = lgb.cv(
        {**QUIET, "num_leaves": 3, "eta": 0.9}, lgb.Dataset(X, Y), 50, nfold=2, stratified=False,
        callbacks=[lgb.early_stopping(2, min_delta=0.02)], return_cvbooster=True,
    )  # fmt: skip
    models = results.pop("cvbooster")
    twins = pickle.loads(pickle.dumps(models)), lgb.CVBooster()
    twins[1].model_from_string(models.model_to_string())
    return results, [(each.best_iteration, each.predict(X_TEST)) for each in (models, *twins)]


@program
def looser_forms_of_arguments(lgb):
    table = pd.DataFrame(X, columns=list("abcd"))
    named = lgb.Dataset(table, Y)
    model = lgb.train({**QUIET, "is_unbalance": True, "scale_pos_weight": 2}, named, 3)
    stacked = fit(lgb, {**QUIET, "objective": lambda p, data: np.array([p - Y, np.ones(len(p))])})
    folds = [(set(range(400)), np.arange(400.0, 600))]
    scores = lgb.cv(QUIET, dataset(lgb), 2, folds=folds)["valid l2-mean"]
    return named.feature_name, model.predict(table.iloc[3]), stacked.predict(X), scores


@pytest.mark.parametrize("run", PROGRAMS, ids=lambda run: run.__name__)
def test_same_answers(run):
    assert_alike(run(hornbeam), run(lightgbm))


def test_same_log_lines(capsys):
    lines = []
    for lgb in (hornbeam, lightgbm):
        log = [lgb.log_evaluation(2)]
        fit(lgb, valid_sets=[lgb.Dataset(X_TEST, Y_TEST)], callbacks=log)
        lgb.cv(QUIET, lgb.Dataset(X, Y), 2, stratified=False, callbacks=log)
        lines.append(re.sub(r"\d\.\d+", "N", capsys.readouterr().out))
    assert lines[0] == lines[1] != ""


MISTAKES = [
    lambda lgb: lgb.Booster(),
    lambda lgb: lgb.Booster(train_set=X),
    lambda lgb: lgb.Booster(model_file="no-such-model.txt"),
    lambda lgb: lgb.Booster(model_str="nonsense"),
    lambda lgb: lgb.Booster(QUIET, dataset(lgb)).trees_to_dataframe(),
    lambda lgb: lgb.train(QUIET, X),
    lambda lgb: fit(lgb, rounds=0),
    lambda lgb: fit(lgb, valid_sets=[(X, Y)]),
    lambda lgb: fit(lgb, label=Y[:5]),
    lambda lgb: fit(lgb, {**QUIET, "num_leaves": 1}),
    lambda lgb: fit(lgb, {**QUIET, "objective": "none"}),
    lambda lgb: fit(lgb, {**QUIET, "objective": lambda p, data: (p[1:], p)}),
    lambda lgb: fit(lgb, callbacks=[lgb.early_stopping(2)]),
    lambda lgb: fit(lgb, callbacks=[lgb.reset_parameter(eta=[0.1])]),
    lambda lgb: fit(lgb).predict(dataset(lgb)),
    lambda lgb: fit(lgb).predict(X[0]),
    lambda lgb: fit(lgb).predict(X[:, :2]),
    lambda lgb: fit(lgb).predict("no-such-data.csv"),
    lambda lgb: fit(lgb).get_leaf_output(9, 0),
    lambda lgb: fit(lgb).eval_train(),
    lambda lgb: training(lgb).update(X),
    lambda lgb: training(lgb).add_valid(X, "x"),
    lambda lgb: training(lgb).reset_parameter({"max_bin": 9}),
    lambda lgb: training(lgb).reset_parameter({"boosting": "dart"}),
    lambda lgb: training(lgb).reset_parameter({"metric": "l1"}),
    lambda lgb: fit(lgb, valid_sets=[dataset(lgb)], feval="auc"),
    lambda lgb: lgb.early_stopping(1.5),
    lambda lgb: lgb.record_evaluation([]),
    lambda lgb: lgb.register_logger(3),
    lambda lgb: dataset(lgb).num_data(),
    lambda lgb: dataset(lgb).get_feature_name(),
    lambda lgb: dataset(lgb).get_field("label"),
    lambda lgb: dataset(lgb).add_features_from(dataset(lgb)),
    lambda lgb: dataset(lgb).subset([600]).construct(),
    lambda lgb: dataset(lgb).construct().get_data(),
    lambda lgb: dataset(lgb).construct().get_field("colour"),
    lambda lgb: dataset(lgb).construct().feature_num_bin(4),
    lambda lgb: dataset(lgb).construct().set_feature_name(["a"]),
    lambda lgb: dataset(lgb).construct().set_categorical_feature([1]),
    lambda lgb: dataset(lgb).construct().set_reference(dataset(lgb)),
    lambda lgb: lgb.train({**QUIET, "max_bin": 9}, dataset(lgb).construct()),
    lambda lgb: lgb.Dataset(object(), Y).construct(),
    lambda lgb: lgb.cv(QUIET, X),
    lambda lgb: lgb.cv(QUIET, dataset(lgb), folds=3),
    lambda lgb: lgb.cv(QUIET, dataset(lgb)),
    lambda lgb: lgb.cv(BINARY, lgb.Dataset(X, LABEL), nfold=1),
    lambda lgb: lgb.cv(QUIET, lgb.Dataset(X, np.arange(len(X)))),
    lambda lgb: lgb.cv({**QUIET, "objective": "lambdarank"}, lgb.Dataset(X, GRADE, group=[600])),
    lambda lgb: fit(lgb).save_model("no-such-folder/model.txt"),
    lambda lgb: dataset(lgb).save_binary("no-such-folder/rows.bin"),
    lambda lgb: fit(
        lgb,
        valid_sets=[dataset(lgb)],
        feval=lambda *_: ("x", None, True),
        callbacks=[lgb.early_stopping(2)],
    ),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda each: each.__code__.co_firstlineno)
def test_same_class_of_error(mistake):
    with pytest.raises(Exception) as theirs:
        mistake(lightgbm)
    with pytest.raises(hornbeam.basic.LightGBMError) as ours:
        mistake(hornbeam)
    assert theirs.type is lightgbm.basic.LightGBMError or isinstance(ours.value, theirs.type)
