"""What the cells of a column of text show: how many each reading fits, and which it does not.

`Evidence` is gathered batch by batch, from all cells. `verdicts` draws the conclusions.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.column import Array
from hornbeam.columns.files import spellings
from hornbeam.columns.files.options import FIRST_YEAR
from hornbeam.columns.files.spellings import READINGS, READINGS_OF_KIND

Place = Callable[[int], str]

# More distinct words than this in a column of numbers are not words for a missing value.
MAX_STRAYS = 5

_NUMBER_START = re.compile(r"[-+]?\.?\d[-+.\deE]*")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}([eE].*)?")
_TRUE_OF_ALL = ("digits_only", "fits_int64", "dates_only", "seasons_only", "distinct_is_complete")
_TRUE_OF_ANY = ("zero_padded", "zoned")


@dataclass(frozen=True)
class Cell:
    text: str
    place: str

    def __str__(self) -> str:
        return f"{self.text[:40]!r} on {self.place}"


class Distinct:
    """The distinct values of many arrays, merged often enough to stay near their final size."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._arrays: list[Any] = []

    def add(self, values: Any) -> None:
        if self._arrays and len(self._arrays[0]) > self._limit:
            return
        self._arrays.append(values.cast(pa.large_string()))
        if sum(map(len, self._arrays)) > 2 * len(self._arrays[0]):
            self._arrays = [self.values()]

    def values(self) -> Any:
        return pc.unique(pa.chunked_array(self._arrays, pa.large_string())).drop_null()


class Evidence:
    """`wanted` is the type asked for, if any. With `any_unit`, 12 kg is a number as $12 is."""

    def __init__(
        self,
        missing: tuple[str, ...],
        wanted: str | None,
        max_levels: float,
        first_year: int | None = None,
        any_unit: bool = False,
    ) -> None:
        self._missing, self._wanted, self._any_unit = missing, wanted, any_unit
        self.first_year, self._readings = first_year, spellings.readings(first_year or FIRST_YEAR)
        self.present = 0
        self.fits: Counter[str] = Counter()
        # By reading, the first cell that it does not fit, and the first few such values.
        self.misfits: dict[str, Cell] = {}
        self.strays: dict[str, list[str]] = {}
        # The first number with each unit. "" is for none, but a bare zero goes with any.
        self.units: dict[str, Cell] = {}
        # By reading, the years that were written with two digits.
        self.short_years: dict[str, list[int]] = {}
        # The first cell such as Jan-23, whose number could be a day.
        self.month_or_day: Cell | None = None
        # A cell that two readings both fit, with different results.
        self.conflicts: dict[tuple[str, str], Cell] = {}
        self.digits_only = self.fits_int64 = self.dates_only = self.seasons_only = True
        self.zero_padded = self.zoned = False
        # Batches that some reading fits whole are not collected: their values may be countless.
        self.distinct, self.distinct_is_complete = Distinct(max_levels), True

    def observe(self, cells: Any, place: Place) -> None:
        if self._wanted == "category":
            self.distinct.add(pc.unique(cells))
            return
        if cells.null_count == len(cells) or self._observe_plain_numbers(cells, place):
            return
        encoded = cells.dictionary_encode()
        text = spellings.trimmed(encoded.dictionary)
        codes = np.asarray(encoded.indices.fill_null(len(text)))
        counts = np.bincount(codes, minlength=len(text))[: len(text)]
        present = ~spellings.means_missing(text, self._missing)
        self.present += int(counts[present].sum())

        def first(levels: Array) -> Cell:
            level = int(np.argmax(levels))
            return Cell(text[level].as_py(), place(int(np.argmax(codes == level))))

        candidates = pc.if_else(present, text, None)
        bare, units = self._split_units(candidates)
        parsed, some_reading_fits = self._parse(candidates, bare), False
        for reading in READINGS:
            fits = np.asarray(parsed[reading].is_valid()) if reading in parsed else present & False
            self.fits[reading] += int(counts[fits].sum())
            if (present & ~fits).any():
                if reading not in self.misfits:
                    self.misfits[reading] = first(present & ~fits)
                strays = np.flatnonzero(present & ~fits)[: MAX_STRAYS + 1]
                self._add_strays(reading, text.take(strays).to_pylist())
            elif present.any():
                some_reading_fits = True
        for pair in ((".", ","), ("dmy", "mdy"), ("dmy", "ymd"), ("mdy", "ymd")):
            if pair not in self.conflicts and set(pair) <= set(parsed):
                differ = np.asarray(pc.not_equal(*map(parsed.get, pair)).fill_null(False))
                if differ.any():
                    self.conflicts[pair] = first(differ)
        self._observe_digits(candidates)
        if "." in parsed:
            self._observe_units(units, pc.coalesce(parsed["."], parsed[","]), first)
        self._observe_dates(candidates, parsed, first)
        if some_reading_fits:
            self.distinct_is_complete = False
        else:
            self.distinct.add(text)

    def read(self, reading: str, text: Any) -> Any:
        """What a reading makes of trimmed strings of this column."""
        is_number = reading in READINGS_OF_KIND["number"]
        return self._readings[reading](self._split_units(text)[0] if is_number else text)

    def _split_units(self, text: Any) -> tuple[Any, Any]:
        if self._wanted == "codes":
            return text, pa.nulls(len(text), text.type)
        return spellings.split_units(text, self._any_unit)

    def _add_strays(self, reading: str, words: Iterable[str]) -> None:
        known = self.strays.get(reading, [])
        self.strays[reading] = list(dict.fromkeys([*known, *words]))[: MAX_STRAYS + 1]

    def _observe_units(self, units: Any, numbers: Any, first: Callable[[Array], Cell]) -> None:
        telling = pc.or_(units.is_valid(), pc.not_equal(numbers, 0))
        units = pc.if_else(telling, units.fill_null(""), None)
        for unit in pc.unique(units).drop_null().to_pylist()[:MAX_STRAYS]:
            if unit not in self.units:
                self.units[unit] = first(np.asarray(pc.equal(units, unit).fill_null(False)))

    def _observe_dates(
        self, text: Any, parsed: dict[str, Any], first: Callable[[Array], Cell]
    ) -> None:
        self.seasons_only = self.seasons_only and spellings.are_seasons(text)
        dated = {name: found for name, found in parsed.items() if pa.types.is_timestamp(found.type)}
        if all(found.null_count == len(text) for found in dated.values()):
            return
        self.dates_only &= not pc.any(pc.match_substring(text, ":")).as_py()
        self.zoned = self.zoned or spellings.has_zone(text)
        is_short = ~spellings.matches(text, r"[^:]*\d{4}.*")
        for reading, found in dated.items():
            years = pc.unique(pc.year(found.filter(is_short))).drop_null().to_pylist()
            self.short_years[reading] = sorted({*years, *self.short_years.get(reading, ())})
        if self.month_or_day is None and (doubtful := spellings.matches(text, r"\pL+-\d\d")).any():
            self.month_or_day = first(doubtful)

    def _parse(self, text: Any, bare: Any) -> dict[str, Any]:
        """The results of the readings that could fit a cell, of those worth trying."""
        kinds = ["boolean"]
        if spellings.matches(bare, r".*\d.*|.?inf(?:inity)?").any():
            kinds.append("number")
        if spellings.matches(text, r"\d+:.*").any():
            kinds.append("time")
        # 20240131 is a number unless a date is asked for.
        like_a_date = r"\d+[-/.] ?\d+[-/.] ?\d.*|.*[a-z]{3}.*\d\d.*"
        if self._wanted == "date" or spellings.matches(text, like_a_date).any():
            kinds.append("date")
        like_a_month = r"\d+[-/]\d+|[a-z].*\d\d|\d{4}.?[a-z].*"
        if self._wanted == "date" or spellings.matches(text, like_a_month).any():
            kinds.append("month")
        return {
            name: self._readings[name](bare if kind == "number" else text)
            for kind in kinds
            for name in READINGS_OF_KIND[kind]
        }

    def _observe_plain_numbers(self, cells: Any, place: Place) -> bool:
        """The common case, at the speed of one cast."""
        plain = None if self._wanted == "date" else plain_numbers(cells, self._missing)
        if plain is None:
            return False
        cells, numbers = plain
        numbers = numbers.to_numpy(zero_copy_only=False)
        present = ~np.isnan(numbers)
        if not present.any():
            return False
        if "," not in self.misfits:
            # Points rule out a decimal comma, unless all are like 1.234; that is for the long way.
            dotted = np.flatnonzero(np.asarray(pc.match_substring(cells, ".").fill_null(False)))
            samples = ((cells[at].as_py(), at) for at in dotted[:50].tolist())
            telling = next((s for s in samples if not _THOUSANDS.fullmatch(s[0])), None)
            if telling is not None:
                self.misfits[","] = Cell(telling[0], place(telling[1]))
            elif len(dotted):
                return False
        count, row = int(present.sum()), int(np.argmax(present))
        self.present += count
        self.fits["."] += count
        if "," not in self.misfits:
            self.fits[","] += count
        example = Cell(cells[row].as_py(), place(row))
        for reading in READINGS.keys() - READINGS_OF_KIND["number"]:
            self.misfits.setdefault(reading, example)
            self._add_strays(reading, [example.text])
        if "," in self.misfits:
            self._add_strays(",", [self.misfits[","].text])
        if "" not in self.units and len(nonzero := np.flatnonzero(present & (numbers != 0))):
            self.units[""] = Cell(cells[nonzero[0]].as_py(), place(int(nonzero[0])))
        if self.digits_only:
            self._observe_digits(cells if present.all() else cells.filter(present))
        self.distinct_is_complete = self.seasons_only = False
        return True

    def _observe_digits(self, text: Any) -> None:
        if not self.digits_only or text.null_count == len(text):
            return
        self.digits_only = pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))).as_py()
        if self.digits_only:
            lengths = pc.binary_length(text)
            padded = pc.and_(pc.starts_with(text, "0"), pc.greater(lengths, 1))
            self.zero_padded |= pc.any(padded).as_py()
            if pc.max(lengths).as_py() > 18:
                try:
                    text.cast(pa.int64())
                except pa.ArrowInvalid:
                    self.fits_int64 = False

    def fitting(self, kind: str) -> list[str]:
        return [reading for reading in READINGS_OF_KIND[kind] if reading not in self.misfits]

    def to_json(self) -> dict[str, Any]:
        """All but the distinct values, for `take_all`."""
        plain = ("present", "fits", "strays", "short_years", *_TRUE_OF_ALL, *_TRUE_OF_ANY)
        return {name: getattr(self, name) for name in plain} | {
            "misfits": {reading: astuple(cell) for reading, cell in self.misfits.items()},
            "units": {unit: astuple(cell) for unit, cell in self.units.items()},
            "conflicts": [[pair, astuple(cell)] for pair, cell in self.conflicts.items()],
            "month_or_day": self.month_or_day and astuple(self.month_or_day),
        }

    def take_all(self, shares: list[dict[str, Any]]) -> None:
        """Become the evidence of a whole column, given that of its shares in order."""
        self.present = sum(share["present"] for share in shares)
        for names, combine in ((_TRUE_OF_ALL, all), (_TRUE_OF_ANY, any)):
            for name in names:
                setattr(self, name, combine(share[name] for share in shares))
        doubtful = (Cell(*share["month_or_day"]) for share in shares if share["month_or_day"])
        self.month_or_day = next(doubtful, None)
        self.fits, self.misfits, self.conflicts = Counter(), {}, {}
        self.strays, self.units = {}, {}
        for share in shares:
            self.fits.update(share["fits"])
            for name in ("misfits", "units"):
                for key, cell in share[name].items():
                    getattr(self, name).setdefault(key, Cell(*cell))
            for (first, second), cell in share["conflicts"]:
                self.conflicts.setdefault((first, second), Cell(*cell))
            for reading, words in share["strays"].items():
                self._add_strays(reading, words)
            for reading, years in share["short_years"].items():
                self.short_years[reading] = sorted({*years, *self.short_years.get(reading, ())})


def plain_numbers(cells: Any, missing: tuple[str, ...]) -> tuple[Any, Any] | None:
    """The trimmed cells and their float64, if all that have a value are as a program writes it."""
    # A cast that fails is slow, so the first few cells are tried first.
    top = [text for text in cells[:16].to_pylist() if text]
    words = [text.strip() for text in top if not _NUMBER_START.fullmatch(text.strip())]
    if not all(word.lower() in spellings.MISSING_WORDS or word in missing for word in words):
        return None
    if not (missing or words or any(text != text.strip() for text in top)):
        with contextlib.suppress(pa.ArrowInvalid):
            return cells, cells.cast(pa.float64())
    text = spellings.trimmed(cells)
    text = pc.if_else(spellings.means_missing(text, missing), None, text)
    with contextlib.suppress(pa.ArrowInvalid):
        return text, text.cast(pa.float64())
    return None
