"""How much of a change to keep when others changed the same row without seeing it.

Blocks trained side by side each move a frequent word's row all the way to its optimum, so the sum
of their changes overshoots and diverges. Their mean is safe, but starves the rare words that only
one of them saw. If one block closes 1 - e^-x of the distance, k blocks in turn would close
1 - e^-kx, and the weight (1 - e^-kx) / (k (1 - e^-x)) makes their sum do the same. It runs from 1
for rare rows to 1/k for frequent ones. x is the row's expected number of updates times the rate.
"""

import numpy as np

from hornbeam.embedding.sampling import Sampling
from hornbeam.embedding.settings import Settings
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import exp

# The loss's curvature along a row's steepest direction, for one update. Found by trial: English
# text diverges at 0.04 and is stable at 0.2.
_CURVATURE = 0.3


def steps_per_word(settings: Settings) -> int:
    return contexts_per_word(settings) if settings.sg else 1


def contexts_per_word(settings: Settings) -> int:
    return settings.window + 1 if settings.shrink_windows else 2 * settings.window


def stiffness(counts: Array, settings: Settings, sampling: Sampling) -> Array:
    """Each table row's x for one token of the corpus and a rate of 1."""
    tokens = int(counts.sum())
    kept = counts * sampling.keep / tokens
    steps = steps_per_word(settings)
    parts = [kept * contexts_per_word(settings)]
    if settings.negative:
        all_kept = int(np.rint(counts * sampling.keep).astype(np.int64).sum()) / tokens
        parts.append(steps * (kept + settings.negative * all_kept * sampling.noise_share))
    if settings.hs:
        parts.append(steps * np.append(sampling.node_count[len(counts) :], 0.0) / tokens)
    return np.asarray(_CURVATURE * np.concatenate(parts), np.float32)


@kernel
def weigh_changes(
    trained: Array, pulled: Array, ids: Array, stiffness: Array, exposure: float, rivals: float
) -> None:
    """Turn `trained` into weighted differences from `pulled`. `exposure` is tokens times rate."""
    for i in range(len(ids)):
        x = stiffness[ids[i]] * exposure + 1e-9
        weight = np.float32((1 - exp(-rivals * x)) / (rivals * (1 - exp(-x))))
        row, before = trained[i], pulled[i]
        for column in range(len(row)):
            row[column] = (row[column] - before[column]) * weight
