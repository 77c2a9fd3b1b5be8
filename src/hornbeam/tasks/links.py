"""Links turn raw scores into predictions, with portable arithmetic."""

import functools
import math
from typing import NamedTuple

import numpy as np

from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import exp, softplus
from hornbeam.tasks.catalogue import SPECS, LinkFunction, ObjectiveSpec

_SQUARE = LinkFunction.SQUARE.value
_SIGMOID, _SOFTMAX = LinkFunction.SIGMOID.value, LinkFunction.SOFTMAX.value
_SOFTPLUS, _EXP_OF_SECOND = LinkFunction.SOFTPLUS.value, LinkFunction.EXP_OF_SECOND.value
_SORTED_ROWS = 128


class Link(NamedTuple):
    function: LinkFunction
    slope: float = 1.0  # of a sigmoid
    sorts: bool = False  # each row's outputs, so that quantiles never cross

    @staticmethod
    def of(spec: ObjectiveSpec, sqrt: bool, slope: float, sorts: bool = False) -> "Link":
        """The objective's link under the parameters `reg_sqrt` and `sigmoid`."""
        function = LinkFunction.SQUARE if sqrt and spec.takes_sqrt else spec.link
        return Link(function, float(slope) if spec.takes_slope else 1.0, sorts)

    def apply(self, scores: Array, start: int, stop: int) -> None:
        """Transform `scores[:, start:stop]`, which has a row for each output, in place."""
        if self.function is not LinkFunction.IDENTITY:
            _apply_link(scores, start, stop, int(self.function), self.slope)
        if self.sorts:
            _sort_outputs(scores, start, stop)

    def __call__(self, raw: Array) -> Array:
        """Predictions, in a new array, for raw scores of shape (rows,) or (rows, outputs)."""
        if raw.ndim == 1:
            values = raw.astype(np.float64)
            self.apply(values[None], 0, len(raw))
            return values
        scores = np.array(raw.T, np.float64, order="C")
        self.apply(scores, 0, len(raw))
        return by_row(scores).reshape(raw.shape)


def spec_of(objective: str) -> ObjectiveSpec:
    """The record for a model file's `objective=` text, such as "binary sigmoid:1"."""
    name = (objective.split() or ["custom"])[0]
    if name not in SPECS:
        raise ValueError(f"the objective {name[:40]!r} is not known")
    return SPECS[name]


def options_of(objective: str) -> dict[str, str]:
    return dict(option.partition(":")[::2] for option in objective.split()[1:])


@functools.lru_cache(maxsize=64)
def link_of(objective: str) -> Link:
    """The link for an `objective=` text. Raises ValueError, with the reason, if it has none."""
    spec = spec_of(objective)
    options = options_of(objective)
    slope = float(options.get("sigmoid", 0)) if spec.takes_slope else 1.0
    if not 0 < slope < math.inf:
        raise ValueError(f"the objective {spec.name} needs a positive slope, as in 'sigmoid:1'")
    return Link.of(spec, "sqrt" in options, slope, "alpha" in options)


def by_row(scores: Array) -> Array:
    """Scores of shape (outputs, rows) in the shape that users get."""
    return scores[0] if len(scores) == 1 else np.ascontiguousarray(scores.T)


@kernel
def _sort_outputs(scores: Array, start: int, stop: int) -> None:
    """Exchange neighbours, for many rows at once, until no row has any out of order."""
    for first in range(start, stop, _SORTED_ROWS):
        rows, exchanges = slice(first, min(first + _SORTED_ROWS, stop)), 1
        while exchanges:
            exchanges = 0
            for output in range(1, len(scores)):
                lower, upper = scores[output - 1, rows], scores[output, rows]
                for i in range(len(lower)):
                    a, b = lower[i], upper[i]
                    lower[i], upper[i] = (b, a) if a > b else (a, b)
                    exchanges += a > b


@kernel
def _apply_link(scores: Array, start: int, stop: int, link: int, slope: float) -> None:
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
        elif link != _EXP_OF_SECOND or target == 1:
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
