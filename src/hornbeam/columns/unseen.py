"""Values of a category that the model has not seen, and when they deserve a warning."""

import difflib
from collections.abc import Iterable

import numpy as np

from hornbeam.columns.column import Array, Column
from hornbeam.columns.schema import Category, Feature, outline_of
from hornbeam.runtime import log

_MANY_ROWS, _MANY_SHARE = 5, 0.2
# The search for a near value is bounded, since it may run in every call of a web service.
_COMPARED_VALUES = 1000
_TYPO_VALUES, _TYPO_CATEGORIES = 10, 500


class UnseenValues:
    """A tally of one feature's unseen values, over all batches of a table."""

    def __init__(self, feature: Feature) -> None:
        self._feature = feature
        self._rows = self._unseen_rows = 0
        self._values: dict[Category, None] = {}

    def add(self, column: Column, codes: Array) -> None:
        """`codes` has the model's code for each of the column's levels, or -1."""
        assert column.levels is not None
        self._rows += len(column.values)
        if (unknown := codes < 0).any():
            counts = np.bincount(column.values[column.values >= 0], minlength=len(codes)) * unknown
            self._unseen_rows += int(counts.sum())
            room = max(0, _COMPARED_VALUES - len(self._values))
            commonest = np.argsort(-counts, kind="stable")[: min(room, np.count_nonzero(counts))]
            self._values |= dict.fromkeys(column.levels[level] for level in commonest.tolist())

    def warn(self) -> None:
        if not self._values:
            return
        name = self._feature.name
        if pair := near_miss(self._feature, self._values):
            value, known = pair
            advice = "Spell it so if they are one value."
            if value.isdecimal() and known.lstrip("0") == value.lstrip("0"):
                advice = "A spreadsheet may have dropped the leading zeros."
            log.warning(
                f"Column {name!r} holds {value[:40]!r}, which is read as missing, though the model "
                f"knows {known[:40]!r}. {advice}"
            )
        if self._unseen_rows >= max(_MANY_ROWS, _MANY_SHARE * self._rows):
            examples = ", ".join(repr(value)[:40] for value in list(self._values)[:3])
            log.warning(
                f"Column {name!r} has values that were not seen in training, such as {examples}, "
                f"in {self._unseen_rows:,} of {self._rows:,} rows. They are read as missing."
            )


def near_miss(feature: Feature, values: Iterable[Category]) -> tuple[str, str] | None:
    """An unseen value, and the known one that it nearly is."""
    unseen = {outline_of(value): value for value in values if isinstance(value, str)}
    known = feature.outlines if unseen else {}
    for outline, value in unseen.items():
        if outline and outline in known:
            return value, known[outline]
    # Codes that differ in a digit, and short ones, are not slips of the hand.
    words = [outline for outline in unseen if outline.isalpha() and 4 < len(outline) < 40]
    for word in words[:_TYPO_VALUES] if len(known) <= _TYPO_CATEGORIES else ():
        if close := difflib.get_close_matches(word, known, n=1, cutoff=0.8):
            return unseen[word], known[close[0]]
    return None
