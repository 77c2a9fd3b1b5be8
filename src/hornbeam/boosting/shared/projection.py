"""The one gradient that a shared tree is grown on: a weighted sum of the outputs' gradients."""

import math
from functools import partial

import numpy as np

from hornbeam.boosting.shared.sums import row_grain
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges
from hornbeam.tasks.catalogue import LinkFunction

_TILE = 1024


def choose_direction(config: Config, outputs: int, round: int) -> Array:
    """A unit vector of random signs. A split's gain along it is, on average, the outputs' mean."""
    draws = uniforms(stream(config.objective_seed, "direction", round), np.arange(outputs))
    # Adding the same to every score changes no softmax, so half of its classes go each way.
    halves = config.spec.link is LinkFunction.SOFTMAX
    positive = draws <= (np.sort(draws)[(outputs - 1) // 2] if halves else max(0.5, draws.min()))
    # A negative weight would turn a monotone constraint round.
    signs = np.where(positive, 1.0, 0.0 if any(config.monotone_constraints) else -1.0)
    return signs / math.sqrt(np.count_nonzero(signs))


@kernel
def _project(grad: Array, hess: Array, direction: Array, out: Array, start: int, stop: int) -> None:
    for first in range(start, stop, _TILE):
        rows = slice(first, min(first + _TILE, stop))
        grad_sum, hess_sum = out[0, rows], out[1, rows]
        for output in range(len(grad)):
            own_grad, own_hess, weight = grad[output, rows], hess[output, rows], direction[output]
            for i in range(len(own_grad)):
                grad_sum[i] += weight * own_grad[i]
                hess_sum[i] += weight * weight * own_hess[i]


def project(grad: Array, hess: Array, direction: Array, threads: int) -> tuple[Array, Array]:
    """The loss's slope and curvature along `direction`, each of shape (1, rows)."""
    outputs, rows = grad.shape
    out = np.zeros((2, rows))
    run_ranges(partial(_project, grad, hess, direction, out), rows, threads, row_grain(outputs))
    return out[:1], out[1:]
