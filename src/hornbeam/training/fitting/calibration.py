"""Setting a forecast's spread by its held-out rows. Every function is collective."""

from dataclasses import replace

import numpy as np

from hornbeam.boosting.metrics.survival import AftLoss
from hornbeam.boosting.objectives.durations import read_durations
from hornbeam.boosting.statistics.quantiles import leaf_quantiles
from hornbeam.boosting.statistics.sums import exact_mean
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets
from hornbeam.model.forest import Forest
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import exp_of, log_of

# From 0.02 to 7.8, each about a tenth above the last.
_AFT_SCALES = tuple(float(f"{2 * 11**step / (100 * 10**step):.2g}") for step in range(63))
_FEWEST_EVENTS = 20
# In standard deviations. One wild label is not to widen every row's forecast.
_FURTHEST = 8.0


def shift_quantiles(
    forest: Forest, scores: Array, targets: Targets, config: Config, comm: Communicator
) -> Array:
    """Move each quantile so that its share of the held-out labels lies below it."""
    levels = config.levels or (config.single_alpha,) * len(scores)
    scores = np.sort(scores, axis=0) if config.levels else scores.copy()
    for output, level in enumerate(levels):
        label = targets.label if targets.label.ndim == 1 else targets.label[:, output]
        label = np.sign(label) * np.sqrt(np.abs(label)) if config.reg_sqrt else label
        known = ~np.isnan(label)
        errors, one_leaf = (label - scores[output])[known], np.zeros(known.sum(), np.int32)
        weight = None if targets.weight is None else targets.weight[known]
        (shift,) = np.nan_to_num(leaf_quantiles(errors, weight, one_leaf, 1, level, comm)).tolist()
        forest.trees[output] = forest.trees[output].shifted(shift)
        scores[output] += shift
    return scores


def scale_deviation(forest: Forest, scores: Array, targets: Targets, comm: Communicator) -> Array:
    """Scale a normal model's deviations to those of the held-out errors."""
    standard = (targets.label - scores[0]) / exp_of(scores[1])
    variance = exact_mean(np.minimum(standard * standard, _FURTHEST**2), targets.weight, comm)
    shift = float(log_of(variance)) / 2 if variance > 0 else 0.0
    forest.trees[1] = forest.trees[1].shifted(shift)
    return np.array([scores[0], scores[1] + shift])


def likeliest_aft_scale(
    scores: Array, targets: Targets, config: Config, comm: Communicator
) -> float:
    """The scale that suits these times best, or the present one if too few of them ended."""
    ended = read_durations(targets.label, True, comm).upper < np.inf
    ended &= True if targets.weight is None else targets.weight > 0
    if comm.allreduce(np.int64(ended.sum()), SUM) < _FEWEST_EVENTS:
        return config.aft_scale

    def loss(scale: float) -> float:
        metric = AftLoss("nll", replace(config, aft_scale=scale), targets, comm)
        return metric.evaluate(scores, 1)[0]

    return min(_AFT_SCALES, key=loss)
