"""Noticing that rows are in time order, where a random holdout flatters a model."""

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator
from hornbeam.features.stage import read_column
from hornbeam.runtime.kernel import Array

# Fewer distinct instants than this may be in order by chance, or be batches and not a timeline.
_FEWEST_STEPS = 9


def time_ordered_column(source: FeatureSource, comm: Communicator) -> int | None:
    """The first column of dates by which all ranks' rows are sorted, either way. Collective."""
    for position, feature in enumerate(source.schema.features):
        if feature.kind in ("date", "timestamp") and _is_sorted(
            read_column(source, position), comm
        ):
            return position
    return None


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
