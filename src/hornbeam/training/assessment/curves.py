"""The curves and the confusion matrix that show how a model is right and wrong."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from hornbeam.boosting.objectives.durations import read_durations
from hornbeam.comm import single
from hornbeam.data.targets import Targets
from hornbeam.model.summary import Confusion, Curve, Series
from hornbeam.runtime.kernel import Array
from hornbeam.training.assessment.metrics import ndcg_by_query, says_yes
from hornbeam.training.assessment.outcome import Form, Outcome, rounded, total
from hornbeam.training.assessment.thresholds import Thresholds

MOST_SERIES = 4
_POINTS, _BINS, _ROWS_A_BIN = 50, 10, 20
_HISTOGRAM_BARS = 31
_CLASSES_SHOWN = 12
_NORMAL_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def curves(outcome: Outcome) -> tuple[Curve, ...]:
    """Of several amounts, which may be in any units, the first stands for all."""
    return tuple(curve for curve in _CURVES[outcome.form](outcome) if curve.series)


def confusions(outcome: Outcome) -> tuple[Confusion, ...]:
    """The rarest of many classes are taken together."""
    names = list(outcome.names)
    if outcome.form is Form.MULTICLASS:
        actual, said = outcome.label.astype(np.int64), outcome.raw.argmax(axis=0)
    elif outcome.form is Form.BINARY and outcome.label.ndim == 1:
        actual, said = (outcome.label > 0.5).astype(np.int64), says_yes(outcome).astype(np.int64)
    else:
        return ()
    if len(names) > _CLASSES_SHOWN:
        kept = outcome.commonest_classes(_CLASSES_SHOWN - 1)
        place = np.full(len(names), len(kept))
        place[kept] = np.arange(len(kept))
        actual, said = place[actual], place[said]
        names = [*(names[at] for at in kept), f"({len(names) - len(kept)} others)"]
    count = len(names)
    counts = np.bincount(actual * count + said, outcome.weight, count * count).reshape(count, count)
    return (Confusion(tuple(names), tuple(rounded(row, 10) for row in counts)),)


def _series(name: str, x: Iterable[float], y: Iterable[float], digits: int = 4) -> Series:
    return Series(name, rounded(x, digits), rounded(y, digits))


def _thinned(name: str, x: Array, y: Array) -> Series:
    """A curve that rises from (0, 0) to (1, 1), at points evenly spread along it."""
    x, y = np.append(0, x), np.append(0, y)
    kept = np.unique(np.searchsorted(x + y, np.arange(_POINTS + 1) * 2 / _POINTS))
    return _series(name, x[kept], y[kept], 3)


def _equal_bins(outcome: Outcome, values: Array, most: int) -> tuple[Array, Array]:
    """Each row's bin, of about equal weight, and which bins have any."""
    count = min(max(len(values) // _ROWS_A_BIN, 2), most)
    bins = np.searchsorted(outcome.quantiles(values, np.arange(1, count) / count), values)
    return bins, np.flatnonzero(np.bincount(bins, outcome.weight))


def _calibration(name: str, outcome: Outcome, predicted: Array, actual: Array) -> Series:
    # Half of the bins' room goes by expected cases, or a rare class would have all in the last.
    room = outcome.weight * (1 + predicted / (outcome.mean(predicted) or 1))
    bins, used = _equal_bins(replace(outcome, targets=Targets(actual, room)), predicted, _BINS)
    x, y = (outcome.means_by(bins, each, 0)[used] for each in (predicted, actual))
    return _series(name, x, y)


def _one_against_rest(cases: list[tuple[str, Outcome, Array, Array]]) -> list[Curve]:
    """A case is a class's name, its rows, their probabilities of it, and whether they have it."""
    roc, gains, calibration = [], [], []
    for name, outcome, chance, actual in cases:
        cuts = Thresholds(chance, actual, outcome.weight)
        hits, alarms = cuts.true_positives, cuts.false_positives
        if hits[-1] > 0 and alarms[-1] > 0:
            roc.append(_thinned(name, alarms / alarms[-1], hits / hits[-1]))
            gains.append(_thinned(name, (hits + alarms) / (hits + alarms)[-1], hits / hits[-1]))
        if outcome.has_probabilities:
            calibration.append(_calibration(name, outcome, chance, actual))
    found = {"roc": roc, "calibration": calibration, "gains": gains if len(cases) == 1 else []}
    return [Curve(kind, tuple(series)) for kind, series in found.items()]


def _binary(outcome: Outcome) -> list[Curve]:
    parts = outcome.parts[:MOST_SERIES]
    return _one_against_rest([(own.names[1], own, own.predicted[0], own.label) for own in parts])


def _multiclass(outcome: Outcome) -> list[Curve]:
    return _one_against_rest(
        [
            (outcome.names[at], outcome, outcome.predicted[at], (outcome.label == at) * 1.0)
            for at in outcome.commonest_classes(MOST_SERIES)
        ]
    )


def _regression(whole: Outcome) -> list[Curve]:
    outcome = whole.parts[0]
    label, predicted, name = outcome.label, outcome.central, outcome.target
    bins, used = _equal_bins(outcome, predicted, 2 * _BINS)
    x, y = (outcome.means_by(bins, each, 0)[used] for each in (predicted, label))
    # The labels' 10% and 90% quantiles in each bin, from one sort.
    order = np.lexsort((label, bins))
    running, weights = np.cumsum(outcome.weight[order]), np.bincount(bins, outcome.weight)
    low, high = (
        label[order[np.searchsorted(running[:-1], (np.cumsum(weights) - above * weights)[used])]]
        for above in (0.9, 0.1)
    )
    fit = (_series(key, x, values, 7) for key, values in ((name, y), ("10%", low), ("90%", high)))
    error = label - predicted
    reach = float(np.abs(outcome.quantiles(error, [0.01, 0.99])).max()) or 1.0
    half = _HISTOGRAM_BARS // 2
    bars = np.clip(np.rint(np.nan_to_num(error / reach * half)), -half, half).astype(np.int64)
    shares = np.bincount(bars + half, outcome.weight, _HISTOGRAM_BARS) / running[-1]
    histogram = _series(name, np.arange(-half, half + 1) * reach / half, shares)
    return [Curve("fit", tuple(fit)), Curve("residuals", (histogram,))]


def _with_coverage(
    outcome: Outcome, levels: Iterable[float], bounds: Iterable[Array]
) -> list[Curve]:
    below = [outcome.mean(outcome.label <= bound) for bound in bounds]
    return [*_regression(outcome), Curve("coverage", (_series("", levels, below),))]


def _quantiles(outcome: Outcome) -> list[Curve]:
    first = outcome.parts[0]
    return _with_coverage(first, first.levels, first.predicted)


def _normal(outcome: Outcome) -> list[Curve]:
    mean, deviation = outcome.predicted
    steps = (round(NormalDist().inv_cdf(level), 6) for level in _NORMAL_LEVELS)
    return _with_coverage(outcome, _NORMAL_LEVELS, (mean + step * deviation for step in steps))


def _ranking(outcome: Outcome) -> list[Curve]:
    cutoffs, offsets = tuple(range(1, _BINS + 1)), outcome.targets.group_offsets
    own, tied, weight = ndcg_by_query(outcome, cutoffs)
    ndcg = (
        _series(name, cutoffs, [total(each * weight) / total(weight) for each in values.T])
        for name, values in (("model", own), ("random order", tied))
    )
    assert offsets is not None
    query = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    place = np.empty(len(query), np.int64)
    place[np.lexsort((-outcome.raw[0], query))] = np.arange(len(query)) - offsets[query]
    means = outcome.means_by(place, outcome.label, 0)[:_BINS]
    by_place = _series("", cutoffs[: len(means)], means)
    return [Curve("ndcg", tuple(ndcg)), Curve("places", (by_place,))]


def _survival(outcome: Outcome) -> list[Curve]:
    """Kaplan and Meier's estimate for each third. An event within bounds is put midway."""
    is_time = outcome.config.objective == "aft"
    lower, upper, _ = read_durations(outcome.label, is_time, single())
    ended = upper < np.inf
    time = np.where(ended, lower + (upper - lower) / 2, lower)
    risk = -outcome.raw[0] if is_time else outcome.raw[0]
    third = np.searchsorted(outcome.quantiles(risk, [1 / 3, 2 / 3]), risk)
    times, step = np.unique(time, return_inverse=True)
    grid = np.arange(_POINTS + 1) / _POINTS * outcome.quantiles(time, [0.95])[0]
    series = []
    for at, name in enumerate(("lowest risk", "middle", "highest risk")):
        if (weight := outcome.weight * (third == at)).any():
            at_risk = np.cumsum(np.bincount(step, weight)[::-1])[::-1]
            hazard = np.nan_to_num(np.bincount(step, weight * ended) / at_risk)
            surviving = np.append(1.0, np.cumprod(1 - hazard))
            seen = grid[grid <= times[at_risk > 0][-1]]
            series.append(_series(name, seen, surviving[np.searchsorted(times, seen, "right")]))
    return [Curve("survival", tuple(series))]


_CURVES: dict[Form, Callable[[Outcome], list[Curve]]] = {
    Form.BINARY: _binary,
    Form.MULTICLASS: _multiclass,
    Form.REGRESSION: _regression,
    Form.QUANTILES: _quantiles,
    Form.NORMAL: _normal,
    Form.RANKING: _ranking,
    Form.SURVIVAL: _survival,
}
