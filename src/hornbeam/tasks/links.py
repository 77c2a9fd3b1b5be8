"""Links turn raw scores into predictions, with portable arithmetic."""

import functools
import math
from typing import NamedTuple

import numpy as np

from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import exp, softplus
from hornbeam.tasks.catalogue import SPECS, LinkFunction, ObjectiveSpec

_IDENTITY, _SQUARE = LinkFunction.IDENTITY.value, LinkFunction.SQUARE.value
_SIGMOID, _SOFTMAX = LinkFunction.SIGMOID.value, LinkFunction.SOFTMAX.value
_SOFTPLUS = LinkFunction.SOFTPLUS.value


class Link(NamedTuple):
    function: LinkFunction
    slope: float = 1.0  # of a sigmoid

    @staticmethod
    def of(spec: ObjectiveSpec, sqrt: bool, slope: float) -> "Link":
        """The objective's link under the parameters `reg_sqrt` and `sigmoid`."""
        function = LinkFunction.SQUARE if sqrt and spec.takes_sqrt else spec.link
        return Link(function, float(slope) if spec.takes_slope else 1.0)

    def apply(self, scores: Array, start: int, stop: int) -> None:
        """Transform `scores[:, start:stop]`, which has a row for each output, in place."""
        if self.function is not LinkFunction.IDENTITY:
            _apply_link(scores, start, stop, int(self.function), self.slope)

    def __call__(self, raw: Array) -> Array:
        """Predictions, in a new array, for raw scores of shape (rows,) or (rows, outputs)."""
        scores = np.array(raw.T, np.float64, order="C", ndmin=2)
        self.apply(scores, 0, len(raw))
        return by_row(scores).reshape(raw.shape)


def spec_of(objective: str) -> ObjectiveSpec:
    """The record for a model file's `objective=` text, such as "binary sigmoid:1"."""
    name = (objective.split() or ["custom"])[0]
    if name not in SPECS:
        raise ValueError(f"the objective {name[:40]!r} is not known")
    return SPECS[name]


@functools.lru_cache(maxsize=64)
def link_of(objective: str) -> Link:
    """The link for an `objective=` text. Raises ValueError, with the reason, if it has none."""
    spec = spec_of(objective)
    options = dict(option.partition(":")[::2] for option in objective.split()[1:])
    slope = float(options.get("sigmoid", 0)) if spec.takes_slope else 1.0
    if not 0 < slope < math.inf:
        raise ValueError(f"the objective {spec.name} needs a positive slope, as in 'sigmoid:1'")
    return Link.of(spec, "sqrt" in options, slope)


def by_row(scores: Array) -> Array:
    """Scores of shape (outputs, rows) in the shape that users get."""
    return scores[0] if len(scores) == 1 else np.ascontiguousarray(scores.T)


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
        elif link != _IDENTITY:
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
