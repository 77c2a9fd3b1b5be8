"""Links turn raw scores into the predictions that a metric judges, with portable arithmetic."""

from collections.abc import Callable

import numpy as np

from hornbeam.boosting.objectives.regression import fits_square_root
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import exp, exp_of, softplus


@kernel
def _fill_sigmoid(scores: Array, slope: float, out: Array) -> None:
    for i in range(len(scores)):
        out[i] = 1.0 / (1.0 + exp(-slope * scores[i]))


@kernel
def _fill_softplus(scores: Array, out: Array) -> None:
    for i in range(len(scores)):
        out[i] = softplus(scores[i])


def sigmoid_of(scores: Array, slope: float = 1.0) -> Array:
    _fill_sigmoid(scores, float(slope), out := np.empty(len(scores)))
    return out


def softplus_of(scores: Array) -> Array:
    _fill_softplus(scores, out := np.empty(len(scores)))
    return out


def link_for(config: Config) -> Callable[[Array], Array]:
    """A function from one class's scores to a new array. A custom objective's pass unchanged."""
    match config.objective:
        case "binary" | "multiclassova":
            return lambda scores: sigmoid_of(scores, config.sigmoid)
        case "cross_entropy":
            return sigmoid_of
        case "cross_entropy_lambda":
            return softplus_of
        case "poisson" | "gamma" | "tweedie":
            return exp_of
    if fits_square_root(config):
        return lambda scores: scores * np.abs(scores)
    return np.copy
