"""Telling a header of numbers, such as years, from a first row of data.

A row of data is like the rows below it. Names stand out from all of them: they count up evenly,
or are whole above fractions, or lie far from their columns' values, or rise where rows do not.
"""

import itertools
import math
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.column import Array
from hornbeam.columns.files import spellings

_YEARS = 1700, 2200
# With fewer rows or cells than these, a row of data stands out by chance too often.
_ROWS_FOR_STEPS, _CELLS_FOR_STEPS, _ROWS_FOR_OUTLIERS = 10, 4, 3
_FAR = 10  # times the spread of a column
_CHANCE = 1e-4  # that a row of data rises and stands out as much


def judge_numbers(first: list[str], below: list[list[str]]) -> Literal["names", "unsure", "data"]:
    """`first` has the cells of a row that stand above numbers, and `below` those columns' rows."""
    if not first or not below:
        return "data"
    numbers = _numbers([first, *below])
    top, body = numbers[0], numbers[1:]
    if np.isnan(top).any() or len(set(top.tolist())) < len(top):
        return "data"
    whole_above_fractions = _is_whole(top) & (_is_whole(body).mean(axis=0) < 0.5)
    low, high = np.fmin.reduce(body), np.fmax.reduce(body)
    with np.errstate(invalid="ignore", over="ignore"):
        far = (high > low) & (np.maximum(low - top, top - high) > _FAR * (high - low))
    if all(len(cell) == 4 for cell in first) and _is_year(top).all():
        if not _is_year(body).any():
            return "names" if len(top) > 1 else "unsure"
        if len(top) > 1 and _is_year(body).mean() < 0.8:
            return "unsure"
    enough = len(body) >= _ROWS_FOR_STEPS or len(top) >= _CELLS_FOR_STEPS or _is_year(top).all()
    if enough and _steps_evenly(top) and not any(map(_steps_evenly, body)):
        return "unsure"
    if _rises_unlike_rows(top, body, (top < low) | (top > high)):
        return "unsure"
    # Whole numbers written as 1.0 are a program's data.
    odd = far | (whole_above_fractions & [cell.lstrip("-").isdecimal() for cell in first])
    return "unsure" if len(top) > 1 and len(body) >= _ROWS_FOR_OUTLIERS and odd.all() else "data"


def _rises_unlike_rows(top: Array, body: Array, outside: Array) -> bool:
    """As doses or percentiles do. `outside` marks the cells beyond their columns' ranges."""
    if len(top) < 3 or not (top[1:] > top[:-1]).all():
        return False
    rising = float((body[:, 1:] >= body[:, :-1]).all(axis=1).mean())
    by_order = max(rising, 1 / math.factorial(min(len(top), 20)))
    by_range = (2 / (len(body) + 1)) ** int(outside.sum())
    return len(body) >= _ROWS_FOR_OUTLIERS and rising < 0.5 and by_order * by_range < _CHANCE


def _numbers(rows: list[list[str]]) -> Array:
    text = spellings.split_units(pa.array(itertools.chain(*rows), pa.string()))[0]
    numbers = pc.coalesce(spellings.READINGS["."](text), spellings.READINGS[","](text))
    return np.asarray(numbers.fill_null(np.nan)).reshape(len(rows), -1)


def _is_whole(numbers: Array) -> Array:
    """True for NaN too, which is no fraction."""
    return ~(numbers > np.floor(numbers))


def _is_year(numbers: Array) -> Array:
    return np.asarray(_is_whole(numbers) & (numbers >= _YEARS[0]) & (numbers <= _YEARS[1]))


def _steps_evenly(row: Array) -> bool:
    if len(row) < 3 or not np.isfinite(row).all():
        return False
    steps = np.diff(row)
    return bool(steps[0] and np.allclose(steps, steps[0], atol=0))
