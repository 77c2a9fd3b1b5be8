"""Turning raw scores into predictions, as the model's `objective=` text says."""

import functools
import math

import numpy as np

from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import exp, softplus

IDENTITY, _SQUARE, _EXP, _SIGMOID, _SOFTMAX, _SOFTPLUS = range(6)

_LINKS = {
    **dict.fromkeys(("", "custom", "lambdarank", "rank_xendcg", "huber"), IDENTITY),
    **dict.fromkeys(("regression", "regression_l1", "fair", "quantile", "mape"), _SQUARE),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), _EXP),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), _SIGMOID),
    "multiclass": _SOFTMAX,
    "cross_entropy_lambda": _SOFTPLUS,
}


@functools.lru_cache(maxsize=64)
def link_of(objective: str) -> tuple[int, float]:
    """The link and its slope. Raises ValueError, with the reason, for a text that names none."""
    name, *options = objective.split() or [""]
    if name not in _LINKS:
        raise ValueError(f"the objective {name[:40]!r} is not known")
    link = _LINKS[name]
    if link == _SQUARE and "sqrt" not in options:
        link = IDENTITY
    slope = 1.0
    if name in ("binary", "multiclassova"):
        settings = dict(option.partition(":")[::2] for option in options)
        slope = float(settings.get("sigmoid", 0))
        if not 0 < slope < math.inf:
            raise ValueError(f"the objective {name} needs a positive slope, as in 'sigmoid:1'")
    return link, slope


def transform(objective_text: str, raw: Array) -> Array:
    """Predictions, in a new array, for raw scores of shape (rows,) or (rows, classes)."""
    scores = np.array(raw.T, np.float64, order="C", ndmin=2)
    link, slope = link_of(objective_text)
    if link != IDENTITY:
        apply_link(scores, 0, len(raw), link, slope)
    return by_row(scores).reshape(raw.shape)


def by_row(scores: Array) -> Array:
    """Scores of shape (classes, rows) in the shape that users get."""
    return scores[0] if len(scores) == 1 else np.ascontiguousarray(scores.T)


@kernel
def apply_link(scores: Array, start: int, stop: int, link: int, slope: float) -> None:
    """Transform `scores[:, start:stop]` in place."""
    if link == _SOFTMAX:
        for row in range(start, stop):
            largest = scores[0, row]
            for target in range(len(scores)):
                largest = max(largest, scores[target, row])
            for target in range(len(scores)):
                scores[target, row] -= largest
    rows = range(np.uint64(start), np.uint64(stop))
    for target in range(len(scores)):
        if link == _SQUARE:
            for row in rows:
                scores[target, row] *= abs(scores[target, row])
        elif link == _SOFTPLUS:
            for row in rows:
                scores[target, row] = softplus(scores[target, row])
        elif link != IDENTITY:
            for row in rows:
                power = exp(scores[target, row] * (-slope if link == _SIGMOID else 1.0))
                scores[target, row] = 1.0 / (1.0 + power) if link == _SIGMOID else power
    if link == _SOFTMAX:
        for row in rows:
            total = 0.0
            for target in range(len(scores)):
                total += scores[target, row]
            for target in range(len(scores)):
                scores[target, row] /= total
