import itertools

import numpy as np
import pytest

from hornbeam.boosting.objectives import make_objective
from hornbeam.boosting.objectives.queries import Queries
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.errors import DataError
from hornbeam.params import parse_params
from hornbeam.runtime.hashing import stream, uniforms
from tests.boosting.objectives.problems import make_problem
from tests.boosting.objectives.test_objectives import gradients, objective_of


def one_query(label, scores, **params):
    targets = make_targets(len(label), label=label, group=[len(label)])
    return gradients(make_objective(parse_params(params), targets, single()), scores[None])[:, 0]


def reference_lambdas(label, scores, order, top):
    """One query in a given order, pair by pair, without normalisation."""
    gain, discount = 2.0**label - 1, 1 / np.log2(np.arange(len(label)) + 2)
    best = (np.sort(gain)[::-1] * discount)[:top].sum()
    out = np.zeros((2, len(label)))
    for a, b in itertools.combinations(range(len(label)), 2):
        low, high = sorted([order[a], order[b]], key=lambda row: label[row])
        if a < top and best:
            change = (gain[high] - gain[low]) * (discount[a] - discount[b]) / best
            p = np.exp(-np.logaddexp(0, scores[high] - scores[low]))
            out[0, [low, high]] += [p * change, -p * change]
            out[1, [low, high]] += p * (1 - p) * change
    return out


@pytest.mark.parametrize("seed", range(12))
def test_tied_scores_give_the_mean_over_their_orders(seed):
    rng = np.random.default_rng(seed)
    label, scores, top = rng.integers(0, 3, 5), rng.integers(0, 1 + seed % 3, 5) / 2, 1 + seed % 5
    orders = [o for o in itertools.permutations(range(5)) if (np.diff(scores[list(o)]) <= 0).all()]
    expected = np.mean([reference_lambdas(label, scores, order, top) for order in orders], axis=0)
    params = {"lambdarank_norm": False, "lambdarank_truncation_level": top}
    found = one_query(label, scores, objective="lambdarank", **params)
    np.testing.assert_allclose(found, expected, atol=1e-14)


def test_scores_far_below_the_best_keep_their_gradients():
    label, scores = np.array([0, 1, 2, 0, 3]), np.array([2000, 0.5, 0, -900, -901])
    found = one_query(label, scores, objective="lambdarank", lambdarank_norm=False)
    np.testing.assert_allclose(found, reference_lambdas(label, scores, range(5), 30), atol=1e-14)


def test_xendcg_is_three_terms_of_the_newton_step():
    rng = np.random.default_rng(0)
    label, scores = rng.integers(0, 4, 9), rng.normal(size=9)
    gain = 2.0**label - uniforms(stream(5, "rank_xendcg", 0), np.arange(9))
    p = np.exp(scores) / np.exp(scores).sum()
    coupling = np.outer(p, 1 / (1 - p)) * (1 - np.eye(9))
    expected = (np.eye(9) + coupling + coupling @ coupling) @ (p - gain / gain.sum())
    found = one_query(label, scores, objective="rank_xendcg", objective_seed=5)
    np.testing.assert_allclose(found, [expected, p * (1 - p)], atol=1e-14)


def test_queries_of_any_length_are_sorted_stably():
    sizes = [0, 1, 2, 255, 256, 257, 0, 700, 2000]
    scores = np.random.default_rng(0).normal(size=sum(sizes)).round(1)
    queries = Queries(make_targets(len(scores), label=scores, group=sizes), "test", single())
    queries.order_by(scores)
    expected = np.lexsort([-scores, np.repeat(np.arange(len(sizes)), sizes)])
    np.testing.assert_array_equal(queries.rows, expected)


def test_ranking_needs_queries():
    config = parse_params({"objective": "lambdarank"})
    with pytest.raises(DataError, match="objective lambdarank needs queries"):
        make_objective(config, make_targets(2, label=[0, 1]), single())


def test_position_bias_is_learnt_rolled_back_and_restored():
    problem = make_problem("lambdarank", positions=True)
    problem.label[problem.position == 0] = 4
    objective = objective_of(problem)
    rounds = [gradients(objective, problem.scores, round=i) for i in range(4)]
    positions, biases = np.reshape(objective.state(3), (2, -1))
    assert positions[biases > 0].tolist() == [0]

    resumed = objective_of(problem)
    resumed.restore(3, objective.state(3))
    np.testing.assert_array_equal(gradients(resumed, problem.scores, round=3), rounds[3])
    np.testing.assert_array_equal(gradients(objective, problem.scores, round=1), rounds[1])
    assert (rounds[1] != rounds[3]).any()
