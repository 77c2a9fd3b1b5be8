"""Deciding what a column of text is, from all of its cells, and converting it accordingly.

`Evidence` counts, batch by batch, the cells that each reading fits. `decide` then names the one
reading that fits them all, calls the column a category, or says why neither would be safe.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.column import Array
from hornbeam.columns.files import spellings
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.spellings import READINGS, READINGS_OF_KIND
from hornbeam.errors import DataError
from hornbeam.runtime import log

Place = Callable[[int], str]

_NUMBER_START = re.compile(r"[-+]?\.?\d[-+.\deE]*")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}([eE].*)?")
_AMOUNT = (
    r"[-+(]*[$€£¥₹]? ?-?(?:\d[\d,' ]*(?:\.\d+)?|\d[\d.' ]*,\d+)"
    r"(?: ?[%$€£¥₹]| ?\pL{1,3}| \pL+| ?°[CF]?)?[-)]?"
)
_NUMBERS_KEPT_AS_TEXT = {"zeros": "of its leading zeros", "stored": "the file stores it as text"}
_SETTLED_BY = {"number": "decimal", "date": "date_order"}


@dataclass(frozen=True)
class Cell:
    text: str
    place: str

    def __str__(self) -> str:
        return f"{self.text[:40]!r} on {self.place}"


@dataclass(frozen=True)
class Verdict:
    """A feature's kind, the Arrow type that holds it, and the reading that gets there from text."""

    kind: str
    type: Any
    reading: str | None = None
    loses_digits: bool = False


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
    def __init__(self, missing: tuple[str, ...], wanted: str | None, max_levels: float) -> None:
        self._missing, self._wanted = missing, wanted
        self.present = 0
        self.fits: Counter[str] = Counter()
        self.misfits: dict[str, Cell] = {}
        # A cell that two readings both fit, with different results.
        self.conflicts: dict[tuple[str, str], Cell] = {}
        self.digits_only = self.fits_int64 = self.dates_only = True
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
        parsed, some_reading_fits = self._parse(candidates), False
        for reading in READINGS:
            fits = np.asarray(parsed[reading].is_valid()) if reading in parsed else present & False
            self.fits[reading] += int(counts[fits].sum())
            if (present & ~fits).any():
                if reading not in self.misfits:
                    self.misfits[reading] = first(present & ~fits)
            elif present.any():
                some_reading_fits = True
        for pair in ((".", ","), ("dmy", "mdy"), ("dmy", "ymd"), ("mdy", "ymd")):
            if pair not in self.conflicts and set(pair) <= set(parsed):
                differ = np.asarray(pc.not_equal(*map(parsed.get, pair)).fill_null(False))
                if differ.any():
                    self.conflicts[pair] = first(differ)
        self._observe_digits(candidates)
        if any(self.fits[order] for order in READINGS_OF_KIND["date"]):
            self.dates_only &= not pc.any(pc.match_substring(text, ":")).as_py()
            self.zoned = self.zoned or spellings.has_zone(text)
        if some_reading_fits:
            self.distinct_is_complete = False
        else:
            self.distinct.add(text)

    def _parse(self, text: Any) -> dict[str, Any]:
        """The results of the readings that could fit a cell, of those worth trying."""
        kinds = ["boolean"]
        if spellings.matches(text, r".*\d.*|.?inf(?:inity)?").any():
            kinds.append("number")
        if spellings.matches(text, r"\d+:.*").any():
            kinds.append("time")
        # 20240131 is a number unless a date is asked for.
        like_a_date = r"\d+[-/.] ?\d+[-/.] ?\d.*|.*[a-z]{3}.*\d\d.*"
        if self._wanted == "date" or spellings.matches(text, like_a_date).any():
            kinds.append("date")
        return {name: READINGS[name](text) for kind in kinds for name in READINGS_OF_KIND[kind]}

    def _observe_plain_numbers(self, cells: Any, place: Place) -> bool:
        """The common case, at the speed of one cast."""
        plain = None if self._wanted == "date" else _plain_numbers(cells, self._missing)
        if plain is None:
            return False
        cells, numbers = plain
        present = ~np.isnan(numbers.to_numpy(zero_copy_only=False))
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
        if unrefuted := READINGS.keys() - READINGS_OF_KIND["number"] - self.misfits.keys():
            self.misfits |= dict.fromkeys(unrefuted, Cell(cells[row].as_py(), place(row)))
        if self.digits_only:
            self._observe_digits(cells if present.all() else cells.filter(present))
        self.distinct_is_complete = False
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


def _plain_numbers(cells: Any, missing: tuple[str, ...]) -> tuple[Any, Any] | None:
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


def conventions(columns: list[Evidence], delimiter: str) -> dict[str, str]:
    """By kind, the reading that the options name, or that every telling column of a file shows."""
    chosen = {}
    for kind in _SETTLED_BY:
        shown = {fitting[0] for column in columns if len(fitting := column.fitting(kind)) == 1}
        if len(shown) == 1:
            chosen[kind] = shown.pop()
    # Where semicolons part the cells, 1.234 is as likely to be a thousand.
    if "number" not in chosen and delimiter != ";":
        chosen["plain"] = "."
    return chosen


def decide(
    name: str, evidence: Evidence, wanted: str | None, usual: dict[str, str], options: ReadOptions
) -> Verdict:
    """`wanted` is the type that the user or a model asks for; `usual` is from `conventions`.

    "codes" is for LightGBM's categorical features: numbers if all cells are, else a category.
    """
    if wanted == "codes":
        verdict = decide(name, evidence, None, usual, options)
        return verdict if verdict.kind in ("number", "empty") else Verdict("category", pa.string())
    if wanted == "category":
        return Verdict("category", pa.string())
    if evidence.present == 0:
        words = [word for word in evidence.distinct.values().to_pylist() if word]
        several = wanted is None and len(set(words) - set(options.missing)) > 1
        return Verdict("category", pa.string()) if several else Verdict("empty", pa.null())
    given = {"number": options.decimal, "date": options.date_order}
    kinds = [wanted] if wanted else list(READINGS_OF_KIND)
    if wanted in ("number", "boolean"):
        kinds = ["number", "boolean"] if evidence.fits["boolean"] == 0 else ["boolean", "number"]
    allowed = {
        reading: kind
        for kind in kinds
        for reading in READINGS_OF_KIND[kind]
        if given.get(kind) in (None, reading)
    }
    for kind in kinds:
        if fitting := [reading for reading in evidence.fitting(kind) if reading in allowed]:
            reading = _choose(name, kind, fitting, evidence, usual, options)
            return _verdict(kind, reading, evidence, wanted)
    best = max(allowed, key=lambda reading: evidence.fits[reading])
    if wanted is not None or any(evidence.fitting(kind) for kind in kinds):
        kind = wanted or next(kind for kind in kinds if evidence.fitting(kind))
        best = best if wanted else given[kind] or best
        raise DataError(
            f"Column {name!r} must hold {kind}s, but has {evidence.misfits[best]}. Correct the "
            f"cell, or name the word that stands for no value with {options.spell('missing')}."
        )
    return Verdict("category", pa.string(), best)


def _choose(
    name: str,
    kind: str,
    fitting: list[str],
    evidence: Evidence,
    usual: dict[str, str],
    options: ReadOptions,
) -> str:
    conflict = next((c for pair, c in evidence.conflicts.items() if {*pair} <= {*fitting}), None)
    if conflict is None:
        return fitting[0]
    if usual.get(kind) in fitting:
        return usual[kind]
    if kind == "number" and "plain" in usual and "," not in conflict.text:
        return "."
    raise DataError(
        f"Column {name!r} can be read in two ways: see {conflict}. "
        f"Say which is meant with {options.spell(_SETTLED_BY[kind], *fitting)}."
    )


def _verdict(kind: str, reading: str, evidence: Evidence, wanted: str | None) -> Verdict:
    if kind == "number" and evidence.digits_only:
        if evidence.zero_padded and wanted is None:
            return Verdict("category", pa.string(), "zeros")
        if not evidence.fits_int64:
            return Verdict(kind, pa.float64(), reading, loses_digits=wanted is None)
        return Verdict(kind, pa.int64(), reading)
    if kind == "date" and not evidence.dates_only:
        return Verdict("timestamp", pa.timestamp("us", "UTC" if evidence.zoned else None), reading)
    types = {"number": pa.float64(), "date": pa.date32(), "boolean": pa.bool_()}
    return Verdict(kind, types.get(kind, pa.time64("us")), reading)


def check_mostly_values(
    name: str, evidence: Evidence, verdict: Verdict, options: ReadOptions
) -> None:
    """The part of `check_category` that needs no list of the column's values."""
    if verdict.reading in READINGS and evidence.fits[verdict.reading] >= 0.9 * evidence.present:
        raise _stray_word(name, evidence, verdict.reading, options)


def _stray_word(name: str, evidence: Evidence, reading: str, options: ReadOptions) -> DataError:
    stray, kind = evidence.misfits[reading], _kind_of(reading)
    as_category = options.spell("types", {name: "category"})
    as_missing = options.spell("missing", [stray.text[:40]])
    fix = f"Correct the cell, read it as no value with {as_missing}, or pass {as_category}"
    # Calling these missing would lose values, or leave a row of names among the data.
    if stray.text == name:
        fix = "That line repeats the header: remove it"
    elif any(READINGS[r](pa.array([stray.text]))[0].is_valid for r in READINGS_OF_KIND[kind]):
        differs = "decimal mark" if kind == "number" else "order of day and month"
        fix = f"Its {differs} differs from the others': write all alike, or pass {as_category}"
    return DataError(f"Column {name!r} holds {kind}s, except for {stray}. {fix}.")


def _kind_of(reading: str) -> str:
    return next(kind for kind, readings in READINGS_OF_KIND.items() if reading in readings)


def check_category(
    name: str, evidence: Evidence, verdict: Verdict, levels: Any, options: ReadOptions
) -> None:
    """Refuse a category that looks like numbers or dates with a few cells gone wrong."""
    reading, as_category = verdict.reading, options.spell("types", {name: "category"})
    if reading in _NUMBERS_KEPT_AS_TEXT and len(levels) > 32:
        message = (
            f"Column {name!r} holds numbers, but is read as {len(levels)} categories because "
            f"{_NUMBERS_KEPT_AS_TEXT[reading]}. Pass {options.spell('types', {name: 'number'})}, "
            f"or {as_category} to confirm."
        )
        # Identifiers have no fractions, and a word such as n/a is why numbers get stored as text.
        has_gaps = reading == "stored" and spellings.means_missing(levels, ()).any()
        if has_gaps or not evidence.digits_only:
            raise DataError(message)
        log.warning(message)
    if reading not in READINGS:
        return
    kind = _kind_of(reading)
    levels = levels.filter(~spellings.means_missing(levels, ()))
    share, stray = evidence.fits[reading] / evidence.present, evidence.misfits[reading]
    fitting = len(levels) - READINGS[reading](levels).null_count if share else 0
    words = len(levels) - fitting
    if share >= 0.9 or (share > 0.5 and words <= 2) or (fitting > 10 and words <= 5):
        raise _stray_word(name, evidence, reading, options)
    amounts = levels.filter(spellings.matches(levels, _AMOUNT))
    units = pc.unique(pc.replace_substring_regex(amounts, r"[-+()\d.,' ]", ""))
    if len(levels) > 10 and len(amounts) >= 0.9 * len(levels) and len(units) <= 2:
        raise DataError(
            f"Column {name!r} holds numbers with a unit or a sign that is not understood, such as "
            f"{stray}. Write them as plain numbers, or pass {as_category}."
        )
    if share > 0.5:
        log.warning(
            f"Column {name!r} is read as {len(levels)} categories, though {share:.0%} of its cells "
            f"are {kind}s; one that is not is {stray}. Pass {as_category} to confirm."
        )


def convert(cells: Any, verdict: Verdict, missing: tuple[str, ...]) -> Any:
    if verdict.kind == "empty":
        return pa.nulls(len(cells))
    if verdict.kind == "category":
        text = spellings.trimmed(cells)
        return pc.if_else(pc.is_in(text, pa.array(["", *missing])), None, text)
    whole = verdict.type == pa.int64()
    if (verdict.reading == "." or whole) and (plain := _plain_numbers(cells, missing)):
        text, numbers = plain
        if not whole:
            return numbers
        if not pc.any(pc.is_nan(numbers)).as_py():
            return text.cast(verdict.type)
    assert verdict.reading is not None
    encoded = cells.dictionary_encode()
    text = spellings.trimmed(encoded.dictionary)
    text = pc.if_else(spellings.means_missing(text, missing), None, text)
    values = text if whole else READINGS[verdict.reading](text)
    return values.cast(verdict.type).take(encoded.indices)
