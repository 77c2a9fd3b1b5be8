import itertools
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from hornbeam.boosting.metrics import make_metrics
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.errors import DataError
from hornbeam.launch import run_threads
from hornbeam.params import parse_params
from hornbeam.params.names import METRICS
from tests.boosting.objectives.problems import RANKING, make_problem

CASES = [
    ("regression", "l1,l2,rmse,r2,quantile,huber,fair,mape", {"alpha": 0.7, "fair_c": 2}),
    ("regression", "l2,auc", {"reg_sqrt": True}),
    ("poisson", "poisson,tweedie,l2", {"tweedie_variance_power": 1.3}),
    ("gamma", "gamma,gamma_deviance", {}),
    ("binary", "binary_logloss,binary_error,auc,average_precision,l2", {"sigmoid": 1.5}),
    ("cross_entropy", "cross_entropy,kullback_leibler", {}),
    ("cross_entropy_lambda", "cross_entropy_lambda", {}),
    ("multiclass", "multi_logloss,multi_error,auc_mu", {}),
    ("multiclass", "auc_mu", {"auc_mu_weights": list(range(1, 17))}),
    ("multiclassova", "multi_logloss,multi_error", {"multi_error_top_k": 2}),
    ("lambdarank", "ndcg,map", {"eval_at": [1, 3, 10, 100]}),
]
each_case = pytest.mark.parametrize(("objective", "names", "params"), CASES)


def measure(params, targets, scores, comm=None, threads=1):
    return [
        (name, value, metric.higher_is_better)
        for metric in make_metrics(parse_params(params), targets, comm or single())
        for name, value in zip(metric.names, metric.evaluate(scores, threads), strict=True)
    ]


def evaluate(problem, comm=None, threads=1):
    return measure(problem.params, problem.targets(), problem.scores, comm, threads)


def values_of(metric, label, scores, comm=None, params=None, **columns):
    params = {"objective": "custom", "metric": metric, **(params or {})}
    targets = make_targets(len(label), label=label, **columns)
    return [
        value for _, value, _ in measure(params, targets, np.array(scores, float, ndmin=2), comm)
    ]


def test_every_metric_has_a_case():
    assert {name for _, names, _ in CASES for name in names.split(",")} == set(METRICS.values()) - {
        "none",
        *("nll", "coverage", "concordance"),  # LightGBM has none: see tests/outputs
    }


@pytest.mark.parametrize("weighted", [False, True])
@each_case
def test_values_are_lightgbms(objective, names, params, weighted):
    problem = make_problem(objective, weighted=weighted, metric=names, **params)
    if objective not in RANKING:
        problem.scores = (problem.scores * 8).round() / 8
    elif weighted:
        # LightGBM leaves the weight off a query with nothing relevant.
        problem.label[np.diff(problem.query, prepend=-1) > 0] = 1
    columns = {"weight": problem.weight, "init_score": problem.scores.ravel()}
    data = lightgbm.Dataset(problem.features, problem.label, group=problem.group, **columns)
    theirs = lightgbm.Booster({**problem.params, "num_threads": 1}, data).eval_train()
    # LightGBM calls a lower r2 better.
    expected = [(r[1], pytest.approx(r[2], rel=1e-6), r[3] or r[1] == "r2") for r in theirs]
    assert evaluate(problem) == expected


@pytest.mark.parametrize("weighted", [False, True])
@each_case
def test_ranks_and_row_order_change_no_bit(objective, names, params, weighted):
    problem = make_problem(objective, metric=names, **params)
    problem.scores = problem.scores.round(1)
    if weighted:
        problem.weight = 10.0 ** np.random.default_rng(0).uniform(-6, 6, len(problem.label))
    assert problem.on_ranks(evaluate)[0] == [evaluate(problem)] * 4


@pytest.mark.parametrize(("objective", "names", "params"), [CASES[4], CASES[7], CASES[10]])
def test_threads_change_no_bit(objective, names, params):
    problem = make_problem(objective, 140_001, weighted=True, metric=names, **params)
    assert evaluate(problem, threads=3) == evaluate(problem)


@each_case
def test_rows_of_weight_zero_influence_nothing(objective, names, params):
    problem = make_problem(objective, metric=names, **params)
    kept = (problem.features[:, 4] > -0.5) & (problem.query != 3)
    weighted = replace(problem, weight=kept * 1.0, scores=np.where(kept, problem.scores, 1e4))
    assert evaluate(weighted) == evaluate(problem.take(np.flatnonzero(kept)))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_auc_and_average_precision_at_any_scale_of_weights(scale):
    rng = np.random.default_rng(0)
    label, scores, weight = rng.random(500) < 0.3, rng.normal(size=500).round(1), rng.random(500)
    functions = sklearn_metrics.roc_auc_score, sklearn_metrics.average_precision_score
    expected = [function(label, scores, sample_weight=weight) for function in functions]
    found = values_of("auc,average_precision", label, scores, weight=weight * scale)
    assert found == pytest.approx(expected, rel=1e-13)


def test_auc_when_each_rank_has_one_class_or_nothing():
    labels, scores = [[1, 1], [], [0, 0, 0]], [[0.0, 2], [], [-0.0, 1, 3]]

    def run(comm):
        weight = [np.ones(2), None, np.ones(3)][comm.rank]
        return values_of("auc", labels[comm.rank], scores[comm.rank], comm, weight=weight)

    assert run_threads(run, 3) == [[2.5 / 6]] * 3


def test_degenerate_inputs():
    assert values_of("auc,average_precision", [1, 1], [0, 1]) == [1, 1]
    assert values_of("auc", [0, 1, 1], [5, 5, 5]) == [0.5]
    assert np.isnan(values_of("auc,l2,binary_logloss", [0, 1, 1], [0, np.nan, 1])).all()
    assert values_of("r2", [2, 2], [2, 2]) + values_of("r2", [2, 2], [2, 3]) == [1, 0]
    assert values_of("auc_mu", [0, 2], [[1, 0], [0, 0], [0, 1]], params={"num_class": 3}) == [1]
    as_poisson = values_of("tweedie,poisson", [0, 3], [1, 2], params={"tweedie_variance_power": 1})
    assert as_poisson[0] == as_poisson[1]


@pytest.mark.parametrize("seed", range(6))
def test_tied_scores_give_the_mean_over_their_orders(seed):
    rng = np.random.default_rng(seed)
    label, scores = rng.integers(0, 3, 5), rng.integers(0, 1 + seed % 3, 5)
    untied = [scores + np.array(order) / 10 for order in itertools.permutations(range(5))]
    expected = np.mean([values_of("ndcg,map", label, s, group=[5]) for s in untied], axis=0)
    assert values_of("ndcg,map", label, scores, group=[5]) == pytest.approx(expected, rel=1e-13)


def test_a_query_with_nothing_relevant_scores_one_at_its_weight():
    columns = {"group": [2, 2], "weight": [0.1, 0.1, 0.3, 0.3], "params": {"eval_at": [1]}}
    found = values_of("ndcg,map", [0, 0, 0, 1], [0, 1, 1, 0], **columns)
    assert found == pytest.approx([0.25, 0.25])


@pytest.mark.parametrize(
    ("metric", "label", "params"),
    [
        ("gamma_deviance", 0, {}),
        ("kullback_leibler", 2, {}),
        ("ndcg", 31, {}),
        ("multi_error", 3, {"num_class": 3}),
        ("auc_mu", 0.5, {"num_class": 3}),
        ("auc", 2, {"objective": "binary"}),
    ],
)
def test_a_label_that_does_not_fit_is_named(metric, label, params):
    with pytest.raises(DataError, match=f"label of row 1 is {label},"):
        values_of(metric, [1, label], [0, 0], params=params, group=[2])
