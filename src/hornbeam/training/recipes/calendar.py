"""Which parts of a table's dates are worth a feature."""

from collections.abc import Collection

import numpy as np

from hornbeam.columns.schema import Schema
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import MAX, Communicator
from hornbeam.features.calendar import PERIODS, CalendarColumn, CalendarStage, calendar_parts
from hornbeam.features.stage import Stage, read_column
from hornbeam.runtime.kernel import Array

# A part that has not come round again tells no more than the date does, and misleads a forecast.
_CYCLES_NEEDED = 1.25


def fit_calendar(
    source: FeatureSource, schema: Schema, left_alone: Collection[int], comm: Communicator
) -> tuple[Stage, ...]:
    """The stage for the columns of dates and timestamps, if any has a part that repeats.

    `schema` is that of all ranks, with the time zones.
    """
    dates = []
    for position, feature in enumerate(schema.features):
        if feature.kind not in ("date", "timestamp") or position in left_alone:
            continue
        seconds = read_column(source, position)
        span = _spread(seconds, comm)
        repeating = [name for name, period in PERIODS.items() if span >= _CYCLES_NEEDED * period]
        values = calendar_parts(seconds, feature.zone, repeating)
        pairs = zip(repeating, values, strict=True)
        if parts := tuple(name for name, part in pairs if _spread(part, comm) > 0):
            dates.append(CalendarColumn(position, feature.zone, parts))
    return (CalendarStage(tuple(dates)),) if dates else ()


def _spread(values: Array, comm: Communicator) -> float:
    known = values[np.isfinite(values)]
    ends = np.array([known.max(initial=-np.inf), (-known).max(initial=-np.inf)])
    return float(comm.allreduce(ends, MAX).sum())
