"""Each task's usual metrics, with intervals, beside those of the best constant prediction."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.boosting.metrics import losses, make_metrics
from hornbeam.boosting.metrics.pointwise import LOSSES
from hornbeam.boosting.metrics.ranking import Ndcg
from hornbeam.boosting.objectives import make_objective
from hornbeam.comm import single
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.model.summary import Estimate
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import log_of
from hornbeam.tasks.distributions import LOG_SQRT_TWO_PI
from hornbeam.training.assessment.bootstrap import Bootstrap, draws, interval
from hornbeam.training.assessment.outcome import Form, Outcome, total
from hornbeam.training.assessment.thresholds import Thresholds

_LEAST_PROBABILITY = 1e-15
_NORMAL_90 = 1.6448536269514722  # standard deviations that hold 90%
_CUTOFFS = (10, 5, 3, 1)
_OF_EACH_TARGET = ("auc", "logloss", "f1", "quantile", "coverage", "r2", "rmse", "mae")
_SURVIVAL_ROWS, _SURVIVAL_RESAMPLES = 500, 40


class Measured(NamedTuple):
    sample: Array  # see `Bootstrap`
    constant: float


Measures = dict[str, Measured]


def estimates(outcome: Outcome) -> tuple[Estimate, ...]:
    """The main metric first. For several targets: means over them, then each target's own."""
    with np.errstate(all="ignore"):
        found = [_MEASURES[outcome.form](part) for part in outcome.parts]
    if not outcome.parts[0].target:
        return tuple(_estimate(*each) for each in found[0].items())
    means = [_estimate(name, _mean([own[name] for own in found])) for name in found[0]]
    return *means, *(
        _estimate(name, measured, part.target)
        for part, own in zip(outcome.parts, found, strict=True)
        for name, measured in own.items()
        if name in _OF_EACH_TARGET
    )


def _estimate(name: str, measured: Measured, target: str = "") -> Estimate:
    sample, constant = measured
    return Estimate(name, float(sample[0]), *interval(sample), float(constant), target)


def _mean(measures: list[Measured]) -> Measured:
    """Over the targets for which the metric is defined."""
    defined = [each for each in measures if np.isfinite(each.sample[0])] or measures
    samples, constants = (np.cumsum(each, axis=0)[-1] for each in zip(*defined, strict=True))
    return Measured(samples / len(defined), constants / len(defined))


def _minus_log(probability: Array | float) -> Array:
    return -log_of(np.maximum(probability, _LEAST_PROBABILITY))


def _ratio(above: Array, below: Array) -> Array:
    """0 where it is undefined, as is the custom for F1 and MCC."""
    return np.where(below > 0, above / below, 0.0)


def says_yes(outcome: Outcome) -> Array:
    """The decision of a binary model. A custom objective's score is taken for log odds."""
    decision: Array = outcome.predicted[0] > (0.5 if outcome.has_probabilities else 0.0)
    return decision


def _binary(outcome: Outcome) -> Measures:
    label, chance, boot = outcome.label, outcome.predicted[0], Bootstrap(outcome.weight)
    rate, cuts = outcome.mean(label), Thresholds(outcome.raw[0], label, outcome.weight)
    found = {
        "auc": Measured(cuts.auc(boot), 0.5),
        "average_precision": Measured(cuts.average_precision(boot), rate),
    }
    if outcome.has_probabilities:
        loss = label * _minus_log(chance) + (1 - label) * _minus_log(1 - chance)
        entropy = rate * _minus_log(rate) + (1 - rate) * _minus_log(1 - rate)
        found["logloss"] = Measured(boot.mean(loss), float(entropy))
        spread = outcome.mean(np.square(label - rate))
        found["brier"] = Measured(boot.mean(np.square(label - chance)), spread)
    yes = says_yes(outcome)
    hits, alarms, misses, passes = (
        boot.sum(actual * said) for said in (yes, ~yes) for actual in (label, 1 - label)
    )
    margins = (hits + alarms) * (misses + passes) * ((hits + misses) * (alarms + passes))
    always = float(rate > 0.5)
    return found | {
        "accuracy": Measured((hits + passes) / boot.total, max(rate, 1 - rate)),
        "precision": Measured(_ratio(hits, hits + alarms), always * rate),
        "recall": Measured(_ratio(hits, hits + misses), always),
        "f1": Measured(
            _ratio(2 * hits, 2 * hits + alarms + misses), always * 2 * rate / (1 + rate)
        ),
        "mcc": Measured(_ratio(hits * passes - alarms * misses, np.sqrt(margins)), 0.0),
    }


def _multiclass(outcome: Outcome) -> Measures:
    label, count = outcome.label.astype(np.int64), len(outcome.predicted)
    chosen, boot, ones = outcome.raw.argmax(axis=0), Bootstrap(outcome.weight), np.ones(len(label))
    actual, said = boot.sums_by(label, ones, count), boot.sums_by(chosen, ones, count)
    right, everyone = boot.sums_by(label, chosen == label, count), boot.total
    shares = actual[:, 0] / everyone[0]
    largest = shares.max()

    def over_classes(values: Array) -> Array:
        summed: Array = np.cumsum(values, axis=0)[-1]
        return summed

    found = {"accuracy": Measured(over_classes(right) / everyone, largest)}
    if outcome.has_probabilities:
        loss = _minus_log(outcome.predicted[label, np.arange(len(label))])
        found["logloss"] = Measured(boot.mean(loss), total(shares * _minus_log(shares)))
    f1 = over_classes(_ratio(2 * right, actual + said)) / over_classes(actual + said > 0)
    agreement = over_classes(right) * everyone - over_classes(actual * said)
    spreads = [over_classes(each * (over_classes(each) - each)) for each in (actual, said)]
    return found | {
        "f1": Measured(f1, 2 * largest / (1 + largest) / np.count_nonzero(shares)),
        "mcc": Measured(_ratio(agreement, np.sqrt(spreads[0] * spreads[1])), 0.0),
    }


def _errors(outcome: Outcome, boot: Bootstrap) -> Measures:
    label, error = outcome.label, outcome.label - outcome.central
    centred = label - outcome.mean(label) if np.ptp(label) else np.zeros(len(label))
    squared = boot.mean(np.square(error))
    variance = boot.mean(np.square(centred)) - np.square(boot.mean(centred))
    median = outcome.quantiles(label, [0.5])
    return {
        "r2": Measured(np.where(variance > 0, 1 - squared / variance, np.nan), 0.0),
        "rmse": Measured(np.sqrt(squared), math.sqrt(max(variance[0], 0))),
        "mae": Measured(boot.mean(np.abs(error)), outcome.mean(np.abs(label - median))),
    }


def _regression(outcome: Outcome) -> Measures:
    boot, config = Bootstrap(outcome.weight), outcome.config
    found = _errors(outcome, boot)
    if (name := config.spec.metric) in LOSSES and name not in ("l1", "l2"):
        loss, parameter = LOSSES[name]
        setting = float(getattr(config, parameter)) if parameter else 0.0

        def terms(predictions: Array | float) -> Array:
            values = np.zeros(len(outcome.label)) + predictions
            losses.loss_kernel(loss)(values, outcome.label, setting)
            return values

        constants = outcome.mean(outcome.label), *outcome.quantiles(outcome.label, [0.25, 0.5])
        best = min(outcome.mean(terms(constant)) for constant in constants)
        found[name] = Measured(boot.mean(terms(outcome.central)), best)
    return found


def _quantiles(outcome: Outcome) -> Measures:
    label, boot = outcome.label, Bootstrap(outcome.weight)
    levels = outcome.levels
    constants = outcome.quantiles(label, levels)

    def pinball(quantiles: Array) -> Array:
        terms = np.zeros(len(label))
        for level, quantile in zip(levels, quantiles, strict=True):
            terms += np.maximum(level * (label - quantile), (level - 1) * (label - quantile))
        return terms / len(levels)

    def covered(quantiles: Array) -> Array:
        inside: Array = (label <= quantiles[-1]) & ((label >= quantiles[0]) | (len(levels) == 1))
        return inside

    return {
        name: Measured(boot.mean(terms(outcome.predicted)), outcome.mean(terms(constants)))
        for name, terms in {"quantile": pinball, "coverage": covered}.items()
    } | _errors(outcome, boot)


def _normal(outcome: Outcome) -> Measures:
    boot, (mean, deviation) = Bootstrap(outcome.weight), outcome.predicted
    found = _errors(outcome, boot)
    spread, standard = found["rmse"].constant, (outcome.label - mean) / deviation
    loss = 0.5 * standard * standard + log_of(deviation) + LOG_SQRT_TWO_PI
    near = np.abs(outcome.label - outcome.mean(outcome.label)) <= _NORMAL_90 * spread
    return found | {
        "nll": Measured(boot.mean(loss), 0.5 + float(log_of(spread)) + LOG_SQRT_TWO_PI),
        "coverage": Measured(boot.mean(np.abs(standard) <= _NORMAL_90), outcome.mean(near)),
    }


def ndcg_by_query(outcome: Outcome, cutoffs: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The model's and a random order's, with a column for each cutoff; and the queries' weights."""
    if outcome.targets.group_offsets is None:
        raise DataError(
            "A ranking model is judged query by query. Name the column that says which query a "
            "row is in, with group= in Python or --group on the command line."
        )
    metric = Ndcg("ndcg", replace(outcome.config, eval_at=cutoffs), outcome.targets, single())
    own, tied = (metric.by_query(scores, 1) for scores in (outcome.raw, np.zeros_like(outcome.raw)))
    return own, tied, np.ones(len(own)) if metric.query_weight is None else metric.query_weight


def _ranking(outcome: Outcome) -> Measures:
    own, tied, weight = ndcg_by_query(outcome, _CUTOFFS[::-1])
    boot = Bootstrap(weight)
    return {
        f"ndcg@{cutoff}": Measured(boot.mean(own[:, -at]), boot.mean(tied[:, -at])[0])
        for at, cutoff in enumerate(_CUTOFFS, 1)
    }


def _survival(outcome: Outcome) -> Measures:
    """These are no sums over rows, so they resample few rows and scale the spread to all."""
    targets, config = outcome.targets, replace(outcome.config, metric=("concordance", "nll"))

    def measure(rows: Targets, *scores: Array) -> Array:
        metrics = make_metrics(config, rows, single())
        return np.array([[metric.evaluate(own, 1)[0] for metric in metrics] for own in scores])

    objective = make_objective(config, targets, single())
    constant = np.zeros_like(outcome.raw) + (objective.start_scores()[0] if objective else 0.0)
    values, constants = measure(targets, outcome.raw, constant)
    size = min(targets.num_rows, _SURVIVAL_ROWS)
    resampled = []
    for rows in draws("survival", _SURVIVAL_RESAMPLES * size, targets.num_rows).reshape(-1, size):
        try:
            resampled.append(measure(targets.take(rows), outcome.raw.take(rows, axis=1))[0])
        except DataError:  # it has no event
            continue
    found = {}
    for name, value, own, others in zip(
        config.metric, values, constants, np.reshape(resampled, (-1, 2)).T, strict=True
    ):
        count = np.float64(len(others))
        variance = total(np.square(others - total(others) / count)) / (count - 1)
        reach = 1.96 * np.sqrt(variance * size / targets.num_rows)
        sample = value + np.array([0, -reach, reach])
        found[name] = Measured(np.clip(sample, 0, 1) if name == "concordance" else sample, own)
    return found


_MEASURES: dict[Form, Callable[[Outcome], Measures]] = {
    Form.BINARY: _binary,
    Form.MULTICLASS: _multiclass,
    Form.REGRESSION: _regression,
    Form.QUANTILES: _quantiles,
    Form.NORMAL: _normal,
    Form.RANKING: _ranking,
    Form.SURVIVAL: _survival,
}
