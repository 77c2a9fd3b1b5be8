"""Gradients and metrics of `cox` and `aft`, against the definitions."""

import numpy as np
import pytest

from hornbeam.boosting.metrics import make_metrics
from hornbeam.boosting.objectives import make_objective
from hornbeam.comm import single
from hornbeam.data.targets import make_targets
from hornbeam.launch import run_threads
from hornbeam.params import parse_params
from hornbeam.tasks.distributions import DISTRIBUTIONS, replace_with_survival
from tests.outputs import references

ROWS = 90
RANDOM = np.random.default_rng(0)
SCORES, WEIGHT = RANDOM.normal(size=ROWS).round(1), RANDOM.choice([0, 0.3, 1, 4], ROWS)
TIMES = np.column_stack([RANDOM.integers(1, 25, ROWS) / 5, RANDOM.random(ROWS) < 0.6])
# Seen, right-censored, left-censored, within an interval, and unknown.
BOUNDS = TIMES[:, :1] * np.tile([[1, 1], [1, np.inf], [0, 1], [0.7, 1], [0, np.inf]], (18, 1))


def evaluate(params, label, weight, scores, comm=None):
    """The gradient, the hessian, the negative log likelihood and the concordance."""
    config, comm = parse_params(params | {"metric": "nll,concordance"}), comm or single()
    targets = make_targets(len(label), label=label, weight=weight)
    scores, (grad, hess) = np.array([scores]), np.empty((2, 1, len(label)))
    make_objective(config, targets, comm).gradients(scores, grad, hess, 0, 1)
    values = [metric.evaluate(scores, 1)[0] for metric in make_metrics(config, targets, comm)]
    return grad[0], hess[0], *values


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("weight", [np.ones(ROWS), WEIGHT], ids=["plain", "weighted"])
def test_cox(ties, weight):
    params = {"objective": "cox", "cox_ties": ties}
    grad, hess, loss, concordance = evaluate(params, TIMES, weight, SCORES + 1000)

    def loss_after(shift):
        moved = SCORES + shift * np.eye(ROWS)
        return np.array([references.cox_loss(own, TIMES, weight, ties) for own in moved])

    assert np.allclose([grad, hess], references.derivatives(loss_after), atol=1e-5)
    assert loss == pytest.approx(loss_after(0)[0] / (weight @ TIMES[:, 1]), rel=1e-11)
    upper = np.where(TIMES[:, 1], TIMES[:, 0], np.inf)
    assert concordance == pytest.approx(references.concordance(SCORES, TIMES[:, 0], upper, weight))


def test_cox_keeps_late_risk_sets_of_tiny_risk():
    scores, weight = SCORES - 40 * TIMES[:, 0], np.ones(ROWS)
    expected = references.cox_loss(scores, TIMES, weight, "efron") / TIMES[:, 1].sum()
    assert evaluate({"objective": "cox"}, TIMES, weight, scores)[2] == pytest.approx(expected)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("label", [BOUNDS, TIMES], ids=["bounds", "events"])
def test_aft(distribution, label):
    ends = np.where(TIMES[:, 1], TIMES[:, 0], np.inf)
    bounds = BOUNDS.T if label is BOUNDS else (TIMES[:, 0], ends)
    params = {"objective": "aft", "aft_distribution": distribution, "aft_scale": 1.3}
    grad, hess, loss, concordance = evaluate(params, label, WEIGHT, SCORES)

    def losses_after(shift):
        return WEIGHT * references.aft_losses(SCORES + shift, *bounds, distribution, 1.3)

    assert np.allclose([grad, hess], references.derivatives(losses_after), atol=1e-5)
    assert loss == pytest.approx(losses_after(0).sum() / WEIGHT.sum(), rel=1e-12)
    assert concordance == pytest.approx(references.concordance(-SCORES, *bounds, WEIGHT))


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("score", [-1e6, -500, -40, 40, 500, 1e6])
def test_aft_pulls_the_right_way_however_far_off(distribution, score):
    label = np.array([[1, 1], [1, 1 + 1e-12], [1, 2], [1, np.inf], [0, 1], [0, np.inf]])
    params = {"objective": "aft", "aft_distribution": distribution}
    grad, hess, loss, _ = evaluate(params, label, None, np.full(6, float(score)))
    wrong = [True, True, True, score < 0, score > 0, False]
    assert (grad[wrong] * np.sign(score) > 0.99).all() and np.isfinite(grad).all()
    assert np.abs(grad[~np.array(wrong)]).max() < 1e-12
    assert (hess >= 0).all() and np.isfinite(hess).all() and loss > 10


@pytest.mark.parametrize("score", [-500, -40, -6, 0, 6, 40, 500])
def test_the_vector_loops_of_aft_agree_with_the_general_ones(score):
    events, bounds = (
        np.array([[2, 1], [2, 0], [0, 0]]),
        np.array([[2, 2], [2, np.inf], [0, np.inf]]),
    )
    scores = np.full(3, float(score))
    fast, plain = (evaluate({"objective": "aft"}, own, None, scores) for own in (events, bounds))
    assert np.allclose(np.hstack(fast), np.hstack(plain), rtol=1e-5, atol=0)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_survival_functions_are_accurate_in_the_tails(distribution):
    z = np.append(np.linspace(-30, 30 if distribution != "extreme" else 6, 999), [-np.inf, np.inf])
    expected = references.NOISE[distribution].sf(z)
    replace_with_survival(z, DISTRIBUTIONS.index(distribution))
    assert np.allclose(z, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize(("objective", "label"), [("cox", TIMES), ("aft", TIMES), ("aft", BOUNDS)])
def test_no_bit_depends_on_how_the_rows_are_shared(objective, label):
    params, weight = {"objective": objective}, WEIGHT * 10 ** (3 * SCORES)
    grad, hess, *values = evaluate(params, label, weight, SCORES)
    shares = np.split(np.random.default_rng(1).permutation(ROWS), [1, 1, 30])
    found = run_threads(
        lambda comm, rows: evaluate(params, label[rows], weight[rows], SCORES[rows], comm),
        shards=shares,
    )
    for rows, (own_grad, own_hess, *own_values) in zip(shares, found, strict=True):
        assert np.array_equal([own_grad, own_hess], [grad[rows], hess[rows]])
        assert own_values == values
