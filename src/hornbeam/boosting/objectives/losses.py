"""The gradient and hessian of each pointwise loss, for one row.

Every formula takes the raw score, the label, the weight (1 where there are none) and the
objective's constants. A row of weight zero gets zeros whatever its formula gives. The order of the
operations decides a model's bits: a device that computes gradients must follow it exactly.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

from hornbeam.backends.protocol import Constants, GradientLoop
from hornbeam.runtime.intrinsics import for_each_interleaved
from hornbeam.runtime.kernel import Array, inline
from hornbeam.runtime.portable_math import exp, expm1, softplus
from hornbeam.runtime.team import Part, TeamKernel, span_of, team_kernel

Pair: TypeAlias = tuple[float, float]
Formula: TypeAlias = Callable[[float, float, float, Constants], Pair]


@functools.cache
def gradient_loop(formula: Formula) -> GradientLoop:
    # All these closures have one name, so none may be left for a linker to look up: hence `inline`.
    @inline
    def fill_row(
        i: int,
        scores: Array,
        label: Array,
        weight: Array | None,
        constants: Constants,
        grad: Array,
        hess: Array,
    ) -> None:
        w = 1.0 if weight is None else weight[i]
        g, h = formula(scores[i], label[i], w, constants)
        grad[i] = g if w > 0.0 else 0.0
        hess[i] = h if w > 0.0 else 0.0

    @inline
    def fill(
        scores: Array,
        label: Array,
        weight: Array | None,
        constants: Constants,
        grad: Array,
        hess: Array,
    ) -> None:
        for_each_interleaved(len(scores), fill_row, (scores, label, weight, constants, grad, hess))

    return fill


@functools.cache
def gradient_kernel(formula: Formula) -> TeamKernel:
    """`gradient_loop` for a team, which shares out the rows."""
    fill = gradient_loop(formula)

    @team_kernel
    def fill_gradients(
        part: Part,
        scores: Array,
        label: Array,
        weight: Array | None,
        constants: Constants,
        grad: Array,
        hess: Array,
    ) -> None:
        rows = slice(*span_of(part, len(scores)))
        if weight is None:
            fill(scores[rows], label[rows], None, constants, grad[rows], hess[rows])
        else:
            fill(scores[rows], label[rows], weight[rows], constants, grad[rows], hess[rows])

    return fill_gradients


@inline
def _sign(x: float) -> float:
    return (1.0 if x > 0.0 else 0.0) - (1.0 if x < 0.0 else 0.0)


@inline
def squared(score: float, label: float, weight: float, constants: Constants) -> Pair:
    return (score - label) * weight, weight


@inline
def absolute(score: float, label: float, weight: float, constants: Constants) -> Pair:
    return _sign(score - label) * weight, weight


@inline
def huber(score: float, label: float, weight: float, constants: Constants) -> Pair:
    (alpha,) = constants
    error = score - label
    return (_sign(error) * alpha if abs(error) > alpha else error) * weight, weight


@inline
def fair(score: float, label: float, weight: float, constants: Constants) -> Pair:
    c, reweighted = constants
    error = score - label
    damping = c / (abs(error) + c)
    return error * damping * weight, (damping if reweighted else damping * damping) * weight


@inline
def quantile(score: float, label: float, weight: float, constants: Constants) -> Pair:
    (alpha,) = constants
    return (1.0 - alpha if score >= label else -alpha) * weight, weight


@inline
def mape(score: float, label: float, weight: float, constants: Constants) -> Pair:
    size = abs(label) if abs(label) > 1.0 else 1.0
    return _sign(score - label) * (weight / size), weight


@inline
def poisson(score: float, label: float, weight: float, constants: Constants) -> Pair:
    (caution,) = constants  # exp(poisson_max_delta_step)
    mean = exp(score)
    return (mean - label) * weight, mean * caution * weight


@inline
def gamma(score: float, label: float, weight: float, constants: Constants) -> Pair:
    ratio = label * exp(-score)
    return (1.0 - ratio) * weight, ratio * weight


@inline
def tweedie(score: float, label: float, weight: float, constants: Constants) -> Pair:
    (power,) = constants
    pull = label * exp((1.0 - power) * score)
    push = exp((2.0 - power) * score)
    return (push - pull) * weight, ((2.0 - power) * push - (1.0 - power) * pull) * weight


@inline
def logistic(score: float, label: float, weight: float, constants: Constants) -> Pair:
    sigmoid, positive_label, negative_weight, positive_weight = constants
    positive = label == positive_label
    slope = sigmoid if positive else -sigmoid
    miss = 1.0 / (1.0 + exp(slope * score))  # the probability given to the wrong class
    pull = miss * ((positive_weight if positive else negative_weight) * weight)
    return -slope * pull, sigmoid * sigmoid * (1.0 - miss) * pull


@inline
def softmax(probability: float, label: float, weight: float, constants: Constants) -> Pair:
    """Takes the class's probability in place of its score."""
    factor, own_label = constants
    miss = probability - 1.0 if label == own_label else probability
    return miss * weight, factor * probability * (1.0 - probability) * weight


@inline
def cross_entropy(score: float, label: float, weight: float, constants: Constants) -> Pair:
    p = 1.0 / (1.0 + exp(-score))
    return (p - label) * weight, p * (1.0 - p) * weight


@inline
def cross_entropy_lambda(score: float, label: float, weight: float, constants: Constants) -> Pair:
    """The weight is an exposure: the probability is 1 - exp(-weight softplus(score))."""
    if weight == 1.0:  # the same loss, with one exponential in place of five and two logarithms
        return cross_entropy(score, label, weight, constants)
    score = -300.0 if score < -300.0 else score
    hazard = weight * softplus(score)
    p = -expm1(-hazard)
    slope = weight / (1.0 + exp(-score))
    curvature = slope / (1.0 + exp(score))
    excess = 1.0 - label / p
    h = excess * curvature + label * exp(-hazard) * (slope / p) * (slope / p)
    return excess * slope, h if h > 0.0 else 0.0
