"""Noticing that rows are in time order, where a random holdout flatters a model."""

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator, single
from hornbeam.features.stage import read_column
from hornbeam.runtime.kernel import Array

# Fewer distinct instants than this may be in order by chance, or be batches and not a timeline.
_FEWEST_STEPS = 9


def time_ordered_column(
    source: FeatureSource, comm: Communicator, keys: Array | None = None
) -> int | None:
    """The first column of dates by which all ranks' rows are sorted, either way. Collective.

    With `keys`, the rows count as being in their order, wherever they lie.
    """
    for position, feature in enumerate(source.schema.features):
        if feature.kind in ("date", "timestamp"):
            times = read_column(source, position)
            if _is_sorted(times, comm) if keys is None else _follow_keys(times, keys, comm):
                return position
    return None


def _follow_keys(times: Array, keys: Array, comm: Communicator) -> bool:
    steps = np.diff(times[np.argsort(keys)])
    if any(comm.allgather_json(bool((steps > 0).any() and (steps < 0).any()))):
        return False  # as nearly always, and with no need to see the other ranks' rows
    times, keys = (np.concatenate(comm.allgather(each)) for each in (times, keys))
    return _is_sorted(times[np.argsort(keys)], single())


def _is_sorted(times: Array, comm: Communicator) -> bool:
    known = times[~np.isnan(times)]
    ends = np.concatenate(comm.allgather(known[[0, -1]] if len(known) else known))
    steps, between_ranks = np.diff(known), np.diff(ends)[1::2]
    rises, falls = (
        sum(comm.allgather_json(int(np.count_nonzero(sign * steps > 0))))
        + np.count_nonzero(sign * between_ranks > 0)
        for sign in (1, -1)
    )
    return bool(min(rises, falls) == 0 and max(rises, falls) >= _FEWEST_STEPS)
