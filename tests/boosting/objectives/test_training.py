"""Every objective through the whole trainer."""

import lightgbm
import numpy as np
import pytest

import hornbeam
from tests.boosting.objectives.problems import OBJECTIVES, PERCENTILE, RANKING, make_problem


def dataset(library, problem, **options):
    if library is hornbeam:
        options["row_id"] = problem.row_id
    if problem.params["objective"] in RANKING:
        options.update(group=problem.group, position=problem.position)
    return library.Dataset(problem.features, problem.label, weight=problem.weight, **options)


def trees_of(booster):
    text = booster.model_to_string()
    return text[text.index("Tree=0") : text.index("end of trees")]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_validation_metric_is_close_to_lightgbms(objective, weighted):
    train, valid = (make_problem(objective, 3000, weighted=weighted, seed=seed) for seed in (1, 2))
    # Few distinct values give both libraries the same bins: borders alone can move a metric by 5%.
    for problem in (train, valid):
        problem.features = (problem.features * 4).round().clip(-8, 8)
    params = {**train.params, "num_leaves": 8, "learning_rate": 0.2, "num_threads": 1}
    # LightGBM only estimates row counts, so the leaves are limited by hessian alone.
    params.update(min_data_in_leaf=0, min_sum_hessian_in_leaf=3, eval_at=[10])
    # Percentile objectives take slightly different steps, and are compared once they have settled.
    rounds = 120 if objective in PERCENTILE else 20

    def final_metrics(library):
        history, data = {}, dataset(library, train)
        held_out = dataset(library, valid, reference=data)
        record = library.record_evaluation(history)
        library.train(params, data, rounds, [held_out], callbacks=[record])
        return {name: values[-1] for name, values in history["valid_0"].items()}

    theirs = final_metrics(lightgbm)
    assert len(theirs) == 1
    differs_by_design = objective in PERCENTILE + RANKING
    assert final_metrics(hornbeam) == pytest.approx(theirs, rel=0.03 if differs_by_design else 0.01)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_one_model_on_any_threads_ranks_and_row_order(objective):
    problem = make_problem(objective, 1500, weighted=True, positions=True, num_leaves=8)
    if objective != "rank_xendcg":
        problem.row_id = None

    def trees(part, comm=None, threads=1):
        params = {**part.params, "num_threads": threads}
        return trees_of(hornbeam.train(params, dataset(hornbeam, part), 4, comm=comm))

    expected = trees(problem)
    assert expected.count("num_leaves=8") >= 4
    assert trees(problem.take(problem.shuffled_rows()), threads=5) == expected
    assert problem.on_ranks(trees)[0] == [expected] * 4


def test_position_bias_survives_continued_training():
    problem = make_problem("lambdarank", positions=True)
    half = hornbeam.train(problem.params, dataset(hornbeam, problem), 3)
    saved = hornbeam.Booster(model_str=half.model_to_string())
    continued = hornbeam.train(problem.params, dataset(hornbeam, problem), 3, init_model=saved)
    whole = hornbeam.train(problem.params, dataset(hornbeam, problem), 6)
    assert trees_of(continued) == trees_of(whole)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_l1_predicts_the_weighted_median(scale):
    weight = np.array([0.1, 0.8, 0.1]) * scale
    data = hornbeam.Dataset(np.zeros((3, 1)), [0, 10, 20], weight=weight)
    model = hornbeam.train({"objective": "l1", "verbosity": -1}, data, 3)
    assert model.predict(np.zeros((1, 1))).tolist() == [10]
