"""The one gradient that a shared tree is grown on: the outputs' gradients, with random signs."""

import math
from functools import partial

import numpy as np

from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.shared.sums import row_grain
from hornbeam.boosting.statistics.sums import exact_sum
from hornbeam.comm import Communicator
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_ranges, thread_count
from hornbeam.tasks.catalogue import LinkFunction

_TILE = 1024


def balancing_factors(
    config: Config, objective: Objective | None, shape: tuple[int, ...], comm: Communicator
) -> Array:
    """(2, outputs): what brings each output's gradients, and its hessians, to the mean size.

    Targets in different units then have the same say in the splits. Sizes are taken at the
    starting scores. The losses of classes are in one unit already.
    """
    if objective is None or config.spec.has_classes:
        return np.ones((2, shape[0]))
    scores, grad, hess = np.empty((3, *shape))
    scores[:] = objective.start_scores()[:, None]
    objective.gradients(scores, grad, hess, 0, thread_count(config.num_threads))
    grad_sizes = [math.sqrt(exact_sum(own * own, comm)) for own in grad]
    hess_sizes = [float(exact_sum(own, comm)) for own in hess]
    sizes = np.array([grad_sizes, hess_sizes])
    means = np.array([[math.fsum(grad_sizes)], [math.fsum(hess_sizes)]]) / shape[0]
    factors: Array = np.divide(means, sizes, np.ones(sizes.shape), where=sizes > 0)
    return factors


def choose_direction(config: Config, outputs: int, round: int) -> Array:
    """A unit vector of random signs. A split's gain along it is, on average, the outputs' mean."""
    draws = uniforms(stream(config.objective_seed, "direction", round), np.arange(outputs))
    # Adding the same to every score changes no softmax, so half of its classes go each way.
    halves = config.spec.link is LinkFunction.SOFTMAX
    positive = draws <= (np.sort(draws)[(outputs - 1) // 2] if halves else max(0.5, draws.min()))
    # Quantiles move together, so opposite signs would cancel most of what they have to tell. And a
    # negative sign would turn a monotone constraint round. For both, those outputs are left out.
    signs = np.where(
        positive, 1.0, 0.0 if config.levels or any(config.monotone_constraints) else -1.0
    )
    return signs / math.sqrt(np.count_nonzero(signs))


@kernel
def _combine(values: Array, weights: Array, out: Array, start: int, stop: int) -> None:
    for first in range(start, stop, _TILE):
        rows = slice(first, min(first + _TILE, stop))
        total = out[rows]
        for output in range(len(values)):
            own, weight = values[output, rows], weights[output]
            for i in range(len(own)):
                total[i] += weight * own[i]


def combine(values: Array, weights: Array, threads: int) -> Array:
    """`weights @ values` as one row, summed in the same order on any processor."""
    outputs, rows = values.shape
    out = np.zeros((1, rows))
    run_ranges(partial(_combine, values, weights, out[0]), rows, threads, row_grain(outputs))
    return out
