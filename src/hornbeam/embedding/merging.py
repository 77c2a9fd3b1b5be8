"""How much of a change to keep when others changed the same row without seeing it.

Blocks trained side by side each move a frequent word's row all the way to its optimum, so the sum
of their changes overshoots and diverges. Their mean is safe, but slow for the rare words that only
one of them saw. If one block closes 1 - e^-x of the distance, k blocks in turn would close
1 - e^-kx, and the weight (1 - e^-kx) / (k (1 - e^-x)) makes their sum do the same. It runs from 1
for rare rows to 1/k for frequent ones. x is the row's expected number of updates, times the
learning rate, times the loss's curvature.

The curvature depends on the direction. It is the second moment of the vectors that the row is
multiplied with, times the logistic function's slope. Those vectors share a large common part, so
one direction is far steeper than those that carry meaning, and one weight for all directions slows
learning. Each principal axis therefore gets its own weight.
"""

import numpy as np

from hornbeam.embedding.lanes import add_scaled
from hornbeam.embedding.principal_axes import dot, principal_axes
from hornbeam.embedding.sampling import Sampling
from hornbeam.embedding.settings import Settings
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.portable_math import exp

# Deterministic runs take this curvature for every direction, as their bits are pinned. Found by
# trial: English text diverges at 0.04 and is stable at 0.2.
_FIXED_CURVATURE = 0.3
_SAMPLE_ROWS = 256
# Where kx is below this, the weight is within 1% of 1.
_NO_OVERSHOOT = 0.02


def steps_per_word(settings: Settings) -> int:
    return contexts_per_word(settings) if settings.sg else 1


def contexts_per_word(settings: Settings) -> int:
    return settings.window + 1 if settings.shrink_windows else 2 * settings.window


def updates_per_token(counts: Array, settings: Settings, sampling: Sampling) -> Array:
    """How many steps are expected to change each table row, for one token of the corpus."""
    tokens = int(counts.sum())
    kept = counts * sampling.keep / tokens
    steps = steps_per_word(settings)
    parts = [kept * contexts_per_word(settings)]
    if settings.negative:
        all_kept = int(np.rint(counts * sampling.keep).astype(np.int64).sum()) / tokens
        parts.append(steps * (kept + settings.negative * all_kept * sampling.noise_share))
    if settings.hs:
        parts.append(steps * np.append(sampling.node_count[len(counts) :], 0.0) / tokens)
    return np.concatenate(parts)


class Merger:
    """Turns rows that were trained on a copy into the deltas to add to the table."""

    def __init__(self, counts: Array, settings: Settings, sampling: Sampling) -> None:
        self._settings, self._num_words = settings, len(counts)
        self._updates = updates = updates_per_token(counts, settings, sampling)
        self._fixed = np.asarray(_FIXED_CURVATURE * updates, np.float32)
        # p(1 - p), where p is the share of targets that are positive.
        slope = 0.25 if settings.hs else settings.negative / (1 + settings.negative) ** 2
        contexts = contexts_per_word(settings)
        steps = updates[: len(counts)].sum() / contexts * steps_per_word(settings)
        self._word_factor = slope * updates[len(counts) :].sum() / steps
        self._target_factor = slope * (1 if settings.sg or settings.cbow_mean else contexts**2)

    def to_deltas(
        self, trained: Array, pulled: Array, ids: Array, exposure: float, copies: int
    ) -> None:
        """Overwrite `trained`, one of `copies` that each saw `exposure`: tokens times rate."""
        if self._settings.deterministic:
            _weigh_rows(trained, pulled, ids, self._fixed, exposure, float(copies))
            return
        is_word = ids < self._num_words
        words, targets = np.flatnonzero(is_word), np.flatnonzero(~is_word)
        if copies == 1 or not len(words) or not len(targets):
            trained -= pulled
            return
        updates, size = self._updates[ids], self._settings.vector_size
        of_words = principal_axes(trained[_sample_by_updates(words, updates)], size)
        of_targets = principal_axes(trained[_sample_by_updates(targets, updates)], size)
        trained -= pulled
        for places, factor, partners in (
            (words, self._word_factor, of_targets),
            (targets, self._target_factor, of_words),
        ):
            exposures = updates[places] * (exposure * factor)
            scratch = np.empty(len(partners.axes))
            _weigh_axes(trained, places, exposures, *partners, float(copies), scratch)


def _sample_by_updates(places: Array, updates: Array) -> Array:
    """A systematic sample of `places`, each as often as its share of the updates."""
    cumulative = np.cumsum(updates[places])
    points = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS * cumulative[-1]
    return np.asarray(places[np.searchsorted(cumulative, points)])


@inline
def _weight(x: Scalar, copies: Scalar) -> Scalar:
    x += 1e-9
    return (1 - exp(-copies * x)) / (copies * (1 - exp(-x)))


@kernel
def _weigh_rows(
    trained: Array, pulled: Array, ids: Array, curvatures: Array, exposure: float, copies: float
) -> None:
    for i in range(len(ids)):
        weight = np.float32(_weight(curvatures[ids[i]] * exposure, copies))
        row, before = trained[i], pulled[i]
        for column in range(len(row)):
            row[column] = (row[column] - before[column]) * weight


@kernel
def _weigh_axes(
    deltas: Array,
    places: Array,
    exposures: Array,
    axes: Array,
    moments: Array,
    rest: float,
    copies: float,
    corrections: Array,
) -> None:
    """Scale each delta by the weight of the flat directions, and correct it along steep axes."""
    for i in range(len(places)):
        delta, exposure = deltas[places[i]], exposures[i]
        flat, steep = 1.0, 0
        if exposure * rest * copies > _NO_OVERSHOOT:
            flat = _weight(exposure * rest, copies)
        while steep < len(axes) and exposure * moments[steep] * copies > _NO_OVERSHOOT:
            weight = _weight(exposure * moments[steep], copies)
            corrections[steep] = (weight - flat) * dot(delta, axes[steep])
            steep += 1
        for column in range(len(delta) if flat < 1 else 0):
            delta[column] *= np.float32(flat)
        for axis in range(steep):
            add_scaled(delta, 0, np.float32(corrections[axis]), axes[axis], 0, len(delta))
