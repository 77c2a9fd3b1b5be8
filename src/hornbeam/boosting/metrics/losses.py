"""The loss of one row under each pointwise metric, given its prediction, label and a constant."""

import functools
from collections.abc import Callable
from typing import TypeAlias

from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.portable_math import exp, expm1, log, log1p

Loss: TypeAlias = Callable[[Scalar, Scalar, Scalar], Scalar]

# Floors under the argument of a logarithm. They are LightGBM's, so that the metrics agree.
LEAST_PROBABILITY = 1.0000000036274937e-15
_LEAST_MEAN = 1.000000013351432e-10
_LEAST_SOFT_PROBABILITY = 1e-12


@functools.cache
def loss_kernel(loss: Loss) -> Callable[[Array, Array, float], None]:
    @kernel
    def replace_with_losses(predictions: Array, label: Array, constant: float) -> None:
        for i in range(len(predictions)):
            predictions[i] = loss(predictions[i], label[i], constant)

    return replace_with_losses


@inline
def squared(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    return (prediction - label) * (prediction - label)


@inline
def absolute(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    return abs(prediction - label)


@inline
def quantile(prediction: Scalar, label: Scalar, alpha: Scalar) -> Scalar:
    return (alpha - 1.0 if label < prediction else alpha) * (label - prediction)


@inline
def huber(prediction: Scalar, label: Scalar, alpha: Scalar) -> Scalar:
    error = abs(prediction - label)
    return 0.5 * error * error if error <= alpha else alpha * (error - 0.5 * alpha)


@inline
def fair(prediction: Scalar, label: Scalar, c: Scalar) -> Scalar:
    error = abs(prediction - label)
    return c * error - c * c * log1p(error / c)


@inline
def mape(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    return abs(prediction - label) / (abs(label) if abs(label) > 1.0 else 1.0)


@inline
def poisson(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    mean = _LEAST_MEAN if prediction < _LEAST_MEAN else prediction
    return mean - label * log(mean)


@inline
def gamma(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    return label / prediction + log(prediction)


@inline
def gamma_deviance(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    ratio = label / (prediction + 1e-9)
    return 2.0 * (ratio - log(ratio) - 1.0)


@inline
def tweedie(prediction: Scalar, label: Scalar, power: Scalar) -> Scalar:
    mean = _LEAST_MEAN if prediction < _LEAST_MEAN else prediction
    if power == 1.0:  # the general form divides by zero here, where the loss is Poisson's
        return mean - label * log(mean)
    return exp((1.0 - power) * log(mean)) * (mean / (2.0 - power) - label / (1.0 - power))


@inline
def binary_logloss(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    p = prediction if label > 0.0 else 1.0 - prediction
    return -log(LEAST_PROBABILITY if p < LEAST_PROBABILITY else p)


@inline
def binary_error(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    return 0.0 if (prediction > 0.5) == (label > 0.0) else 1.0


@inline
def cross_entropy(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    least, rest = _LEAST_SOFT_PROBABILITY, 1.0 - prediction
    positive = label * log(least if prediction < least else prediction)
    return -(positive + (1.0 - label) * log(least if rest < least else rest))


@inline
def hazard_cross_entropy(hazard: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    return cross_entropy(-expm1(-hazard), label, unused)


@inline
def kullback_leibler(prediction: Scalar, label: Scalar, unused: Scalar) -> Scalar:
    return cross_entropy(prediction, label, unused) - cross_entropy(label, label, unused)
