"""A time zone as a table of its offsets from UTC, for what cannot call Arrow on each instant."""

import functools
from typing import NamedTuple

import numpy as np

_DAY = 86_400
_YEAR_1800, _YEAR_2038 = -5_364_662_400, 2_145_916_800
# From this instant on, a zone's rules repeat with the calendar, every 400 years.
CYCLE_START, CYCLE_DAYS = _YEAR_2038, 146_097
CYCLE_SECONDS = CYCLE_DAYS * _DAY


class ZoneTable(NamedTuple):
    """`offsets[i]` holds until `changes[i]`, and the last of them to the end of the first cycle."""

    changes: list[int]
    offsets: list[int]


@functools.lru_cache(maxsize=32)
def zone_table(zone: str) -> ZoneTable:
    """Found by sampling the offset, and halving each stretch over which it changes."""
    from hornbeam.columns.casts.time_text import utc_offsets  # loads PyArrow

    # No zone has changed and changed back within a day, and standing rules leave it for weeks.
    past = np.arange(_YEAR_1800, CYCLE_START, _DAY)
    samples = np.append(past, np.arange(CYCLE_START, CYCLE_START + CYCLE_SECONDS + 1, 21 * _DAY))
    offsets = utc_offsets(samples, zone)
    last = np.flatnonzero(np.diff(offsets))
    before, after = samples[last], samples[last + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        unchanged = utc_offsets(middle, zone) == offsets[last]
        before, after = np.where(unchanged, middle, before), np.where(unchanged, after, middle)
    return ZoneTable(after.tolist(), offsets[np.append(0, last + 1)].tolist())
