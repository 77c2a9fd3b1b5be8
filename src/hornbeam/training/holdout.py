"""Choosing rows to keep out of training and measure on."""

import numpy as np

from hornbeam.runtime.kernel import Array


def choose_held_out(
    label: Array, group: Array | None, fraction: float, seed: int, *, are_classes: bool
) -> Array:
    """A mask of whole queries, or of rows spread evenly over the labels.

    `group` has the queries' sizes. A class's only row is never chosen.
    """
    if label.ndim == 2:  # the last column is a survival label's event
        label, are_classes = label[:, -1], False
    size = len(label if group is None else group)
    chosen = np.zeros(size, dtype=bool)
    order = np.random.default_rng(abs(seed)).permutation(size)
    if group is None:
        order = order[np.argsort(label[order], kind="stable")]
    chosen[order] = np.diff(np.floor(np.arange(size + 1) * fraction)) > 0
    if are_classes and group is None:
        codes = label.astype(np.int64)
        chosen &= (np.bincount(codes) > 1)[codes]
    return chosen if group is None else np.repeat(chosen, group)
