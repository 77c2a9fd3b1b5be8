"""Deciding what a column of text is, from the evidence of all its cells, and converting it.

A verdict names the one reading that fits every cell, or calls the column a category. Where neither
would be safe, it carries the trouble.
"""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hornbeam.columns.files import spellings
from hornbeam.columns.files.options import FIRST_YEAR, ReadOptions
from hornbeam.columns.files.spellings import KIND_OF_READING, READINGS, READINGS_OF_KIND
from hornbeam.columns.files.survey import MAX_STRAYS, Cell, Evidence, plain_numbers
from hornbeam.columns.files.troubles import Trouble
from hornbeam.columns.schema import Feature

_AMOUNT = (
    r"[-+(]*[$€£¥₹]? ?-?(?:\d[\d,' ]*(?:\.\d+)?|\d[\d.' ]*,\d+)"
    r"(?: ?[%$€£¥₹]| ?\pL{1,3}| \pL+| ?°[CF]?)?[-)]?"
)
_WITH_DECIMAL_POINT = ("$", "US$", "USD", "£", "GBP", "¥", "JPY", "₹", "INR")
_KEPT_AS_TEXT = {"zeros": "of its leading zeros", "stored": "the file stores it as text"}
_SETTLED_BY = {"number": "decimal", "date": "date_order"}


@dataclass(frozen=True)
class Verdict:
    """A feature's kind, the Arrow type that holds it, and the reading that gets there from text.

    For a category, `reading` is the one that came nearest, or why numbers stay text.
    """

    kind: str
    type: Any
    reading: str | None = None
    loses_digits: bool = False
    unit: str | None = None
    first_year: int | None = None
    trouble: Trouble | None = None


TEXT = Verdict("category", pa.string())


class Judge:
    """Decides each column of a table, by the options and by what all of its `columns` show."""

    def __init__(self, columns: list[Evidence], options: ReadOptions, delimiter: str = "") -> None:
        self._columns, self._options = columns, options
        self._given = {"number": options.decimal, "date": options.date_order}
        # Where semicolons part the cells, 1.234 is as likely to be a thousand.
        self._semicolons = delimiter == ";"
        self._shown = {
            kind: {fitting[0] for column in columns if len(fitting := column.fitting(kind)) == 1}
            for kind in _SETTLED_BY
        }
        self._harmless: dict[str, set[str]] = {}

    def decide(self, name: str, evidence: Evidence, wanted: str | None) -> Verdict:
        """`wanted` is the type that the user or a model asks for.

        "codes" is for LightGBM's categorical features: numbers if all cells are, else a category.
        """
        if wanted == "codes":
            verdict = self.decide(name, evidence, None)
            is_ambiguous = verdict.trouble and evidence.fitting("number")
            return verdict if verdict.kind in ("number", "empty") or is_ambiguous else TEXT
        if wanted == "category":
            return TEXT
        if evidence.present == 0:
            words = [word for word in evidence.distinct.values().to_pylist() if word]
            several = wanted is None and len(set(words) - set(self._options.missing)) > 1
            return TEXT if several else Verdict("empty", pa.null())
        if wanted is None and evidence.seasons_only:
            return TEXT
        kinds = _kinds_to_try(evidence, wanted)
        allowed = [reading for kind in kinds for reading in self._allowed(kind)]
        for kind in kinds:
            if fitting := [reading for reading in evidence.fitting(kind) if reading in allowed]:
                return self._values(name, evidence, fitting, wanted)
        best = max(allowed, key=lambda reading: evidence.fits[reading])
        if wanted is not None or any(evidence.fitting(kind) for kind in kinds):
            kind = wanted or next(kind for kind in kinds if evidence.fitting(kind))
            best = best if wanted else self._given[kind] or best
            trouble = Trouble(
                f"Column {name!r} must hold {kind}s, but has {evidence.misfits[best]}",
                "Correct the cell, or name the word that stands for no value with "
                + self._options.spell("missing"),
                self._without_strays(evidence, best) or _as_category(name, wanted),
            )
            return replace(TEXT, trouble=trouble)
        return self._category(name, evidence, best)

    def stored_text(self, name: str, evidence: Evidence) -> Verdict:
        """A string column of a typed format: a category, but checked for being something else."""
        if evidence.present == 0 or evidence.seasons_only:
            return TEXT
        if any(map(evidence.fitting, ("number", "date", "month"))):
            return replace(TEXT, reading="stored")
        return self._category(name, evidence, ".")

    def _category(self, name: str, evidence: Evidence, nearest: str) -> Verdict:
        # Refused here, a column of countless numbers need not have its values collected.
        if evidence.fits[nearest] >= 0.9 * evidence.present:
            return replace(TEXT, trouble=self._stray_word(name, evidence, nearest))
        return replace(TEXT, reading=nearest)

    def _allowed(self, kind: str) -> list[str]:
        return [r for r in READINGS_OF_KIND[kind] if self._given.get(kind) in (None, r)]

    def _values(
        self, name: str, evidence: Evidence, fitting: list[str], wanted: str | None
    ) -> Verdict:
        """The verdict on a column of which each of the `fitting` readings fits every cell."""
        kind, reading = KIND_OF_READING[fitting[0]], self._choose(evidence, fitting)
        if kind == "number" and len(evidence.units) > 1:
            one, other, *_ = evidence.units.values()
            as_category = f", or pass {self._spell_type(name, 'category')}" * (wanted is None)
            trouble = Trouble(
                f"Column {name!r} holds numbers that differ in their unit: {one} and {other}",
                f"Write all alike{as_category}",
                _as_category(name, wanted),
            )
            return replace(TEXT, trouble=trouble)
        if reading is None:
            trouble = Trouble(
                f"Column {name!r} can be read in two ways: see {_conflict(evidence, fitting)}",
                f"Say which is meant with {self._options.spell(_SETTLED_BY[kind], *fitting)}",
                self._convention(evidence, fitting) or _as_category(name, wanted),
            )
            return replace(TEXT, trouble=trouble)
        if kind == "number":
            return _numbers(evidence, reading, wanted)
        if kind in ("boolean", "time"):
            return Verdict(kind, pa.bool_() if kind == "boolean" else pa.time64("us"), reading)
        doubt = self._doubt_of_years(name, evidence, reading, wanted)
        dates = Verdict("date", pa.date32(), reading, first_year=evidence.first_year, trouble=doubt)
        instants = pa.timestamp("us", "UTC" if evidence.zoned else None)
        return dates if evidence.dates_only else replace(dates, kind="timestamp", type=instants)

    def _choose(self, evidence: Evidence, fitting: list[str]) -> str | None:
        """The reading that is meant, or None if nothing shows it."""
        kind, conflict = KIND_OF_READING[fitting[0]], _conflict(evidence, fitting)
        if conflict is None:
            return fitting[0]
        if len(shown := self._shown[kind]) == 1 and shown <= {*fitting}:
            return next(iter(shown))
        if kind != "number":
            return None
        unit = next(iter(evidence.units), "")
        is_money, has_point = spellings.is_currency(unit), unit in _WITH_DECIMAL_POINT
        if "," in conflict.text:
            # Money is seldom given to three decimal places.
            is_plain = has_point or (is_money and not self._semicolons)
        else:
            is_plain = not self._semicolons and (has_point or not is_money)
        return "." if is_plain else None

    def _convention(self, evidence: Evidence, fitting: list[str]) -> dict[str, Any] | None:
        """The option, if one is needed, that picks one of `fitting` and suits the other columns."""
        kind = KIND_OF_READING[fitting[0]]
        if self._choose(evidence, fitting):
            return {}
        if kind not in self._harmless:
            self._harmless[kind] = set(READINGS_OF_KIND[kind])
            for column in self._columns:
                if 2 * max(column.fits[r] for r in READINGS_OF_KIND[kind]) > column.present:
                    self._harmless[kind] &= {*_likeliest(column, READINGS_OF_KIND[kind])}
        return next(({_SETTLED_BY[kind]: r} for r in fitting if r in self._harmless[kind]), None)

    def _without_strays(self, evidence: Evidence, reading: str) -> dict[str, Any] | None:
        """The options that read a column's stray words as missing, unless that loses values."""
        words, kind = evidence.strays.get(reading, []), KIND_OF_READING[reading]
        mixed = kind == "number" and len(evidence.units) > 1
        if mixed or not 0 < len(words) <= MAX_STRAYS or spellings.is_value(pa.array(words)).any():
            return None
        convention = self._convention(evidence, _likeliest(evidence, self._allowed(kind)))
        return None if convention is None else {"missing": words, **convention}

    def _stray_word(self, name: str, evidence: Evidence, reading: str) -> Trouble:
        stray, kind = evidence.misfits[reading], KIND_OF_READING[reading]
        as_category = self._spell_type(name, "category")
        as_missing = self._options.spell("missing", [stray.text[:40]])
        fix = f"Correct the cell, read it as no value with {as_missing}, or pass {as_category}"
        settings = self._without_strays(evidence, reading) or _as_category(name)
        # Calling these missing would lose values, or leave a row of names among the data.
        if stray.text == name:
            fix, settings = "That line repeats the header: remove it", {}
        elif any(
            evidence.read(r, pa.array([stray.text]))[0].is_valid for r in READINGS_OF_KIND[kind]
        ):
            differs = "decimal mark" if kind == "number" else "order of day and month"
            fix = f"Its {differs} differs from the others': write all alike, or pass {as_category}"
        return Trouble(f"Column {name!r} holds {kind}s, except for {stray}", fix, settings)

    def _doubt_of_years(
        self, name: str, evidence: Evidence, reading: str, wanted: str | None
    ) -> Trouble | None:
        years = evidence.short_years.get(reading)
        if not years or evidence.first_year:
            return None
        # The century should begin in the widest gap between the years, if there is a gap.
        gap, after = max(((b - a, b) for a, b in itertools.pairwise(years)), default=(0, 0))
        if gap >= years[0] + 100 - years[-1]:
            example = self._options.spell("first_year", after - 100 - gap // 10)
            return Trouble(
                f"Column {name!r} has two-digit years, of which {years[-1] % 100:02} is read as "
                f"{years[-1]} but {years[0] % 100:02} as {years[0]}",
                f"Name the earliest year that they can mean, as in {example}",
                refuses=False,
            )
        if evidence.month_or_day and not wanted and all(0 < year % 100 < 32 for year in years):
            return Trouble(
                f"Column {name!r} is read as months and years, as in {evidence.month_or_day}",
                f"Pass {self._spell_type(name, 'date')} to confirm, or "
                f"{self._spell_type(name, 'category')} if the numbers are days",
                refuses=False,
            )
        return None

    def with_unit_checked(self, feature: Feature, evidence: Evidence, verdict: Verdict) -> Verdict:
        """`verdict`, with a trouble if the numbers are not in the unit that the model knows."""
        unit = verdict.unit
        if unit in (None, feature.unit) or (feature.unit is None and unit != "%"):
            return verdict
        had = f"were in {feature.unit}" if feature.unit else "had no sign; 40% is read as 40"
        trouble = Trouble(
            f"Column {feature.name!r} holds {evidence.units[unit or '']}, but in training its "
            f"numbers {had}",
            f"Convert them, or pass {self._spell_type(feature.name, 'number')} to confirm",
            {"types": {feature.name: "number"}},
            refuses=feature.unit is not None,
        )
        return replace(verdict, trouble=trouble)

    def check_category(
        self, name: str, evidence: Evidence, verdict: Verdict, levels: Any
    ) -> Trouble | None:
        """The trouble with a category that looks like numbers or dates with cells gone wrong."""
        reading, as_category = verdict.reading, self._spell_type(name, "category")
        if reading in _KEPT_AS_TEXT:
            return self._values_kept_as_text(name, evidence, reading, levels)
        if reading not in READINGS:
            return None
        levels = levels.filter(~spellings.means_missing(levels, ()))
        share, stray = evidence.fits[reading] / evidence.present, evidence.misfits[reading]
        fitting = len(levels) - evidence.read(reading, levels).null_count if share else 0
        words = len(levels) - fitting
        if (share > 0.5 and words <= 2) or (fitting > 10 and words <= MAX_STRAYS):
            return self._stray_word(name, evidence, reading)
        amounts = levels.filter(spellings.matches(levels, _AMOUNT))
        units = pc.unique(pc.replace_substring_regex(amounts, r"[-+()\d.,' ]", ""))
        if len(levels) > 10 and len(amounts) >= 0.9 * len(levels) and len(units) <= 2:
            return self._unknown_unit(name, stray, levels)
        if share <= 0.5:
            return None
        return Trouble(
            f"Column {name!r} is read as {len(levels)} categories, though {share:.0%} of its cells "
            f"are {KIND_OF_READING[reading]}s; one that is not is {stray}",
            f"Pass {as_category} to confirm",
            refuses=False,
        )

    def _values_kept_as_text(
        self, name: str, evidence: Evidence, why: str, levels: Any
    ) -> Trouble | None:
        kind = "number" if evidence.fitting("number") else "date"
        if len(levels) <= (32 if kind == "number" and not any(evidence.units) else 1):
            return None
        # Identifiers have no fractions, and a word such as n/a is why numbers get stored as text.
        has_gaps = why == "stored" and bool(spellings.means_missing(levels, ()).any())
        return Trouble(
            f"Column {name!r} holds {kind}s, but is read as {len(levels)} categories because "
            + _KEPT_AS_TEXT[why],
            f"Pass {self._spell_type(name, kind)}, or {self._spell_type(name, 'category')} to "
            "confirm",
            self._as_numbers(name, evidence) or _as_category(name),
            refuses=kind == "number"
            and len(levels) > 32
            and (has_gaps or not evidence.digits_only),
        )

    def _unknown_unit(self, name: str, example: Cell, levels: Any) -> Trouble:
        trial = Evidence((), "number", math.inf, any_unit=True)
        trial.observe(levels, str)
        settings = self._as_numbers(name, trial)
        fix = "Write them as plain numbers"
        if settings:
            fix = f"Drop the unit with {self._spell_type(name, 'number')}"
        return Trouble(
            f"Column {name!r} holds numbers with a unit or a sign that is not understood, such as "
            f"{example}",
            f"{fix}, or pass {self._spell_type(name, 'category')}",
            settings or _as_category(name),
        )

    def _as_numbers(self, name: str, evidence: Evidence) -> dict[str, Any] | None:
        """The options that read a column as numbers, if there are any."""
        fitting = [r for r in evidence.fitting("number") if r in self._allowed("number")]
        if not fitting or len(evidence.units) > 1:
            return None
        convention = self._convention(evidence, fitting)
        return None if convention is None else {"types": {name: "number"}, **convention}

    def _spell_type(self, name: str, kind: str) -> str:
        return self._options.spell("types", {name: kind})


def _kinds_to_try(evidence: Evidence, wanted: str | None) -> list[str]:
    if wanted in ("number", "boolean"):
        return ["number", "boolean"] if evidence.fits["boolean"] == 0 else ["boolean", "number"]
    if wanted == "date":
        return ["month", "date"] if evidence.fitting("month") else ["date", "month"]
    return [wanted] if wanted else list(READINGS_OF_KIND)


def _conflict(evidence: Evidence, fitting: list[str]) -> Cell | None:
    return next((cell for pair, cell in evidence.conflicts.items() if {*pair} <= {*fitting}), None)


def _likeliest(evidence: Evidence, readings: Any) -> list[str]:
    most = max(evidence.fits[reading] for reading in readings)
    return [reading for reading in readings if evidence.fits[reading] == most]


def _as_category(name: str, wanted: str | None = None) -> dict[str, Any]:
    return {} if wanted else {"types": {name: "category"}}


def _numbers(evidence: Evidence, reading: str, wanted: str | None) -> Verdict:
    if not evidence.digits_only:
        return Verdict("number", pa.float64(), reading, unit=next(iter(evidence.units), "") or None)
    if evidence.zero_padded and wanted is None:
        return replace(TEXT, reading="zeros")
    if not evidence.fits_int64:
        return Verdict("number", pa.float64(), reading, loses_digits=wanted is None)
    return Verdict("number", pa.int64(), reading)


def convert(cells: Any, verdict: Verdict, missing: tuple[str, ...]) -> Any:
    if verdict.kind == "empty":
        return pa.nulls(len(cells))
    if verdict.kind == "category":
        text = spellings.trimmed(cells)
        return pc.if_else(pc.is_in(text, pa.array(["", *missing])), None, text)
    whole = verdict.type == pa.int64()
    if (verdict.reading == "." or whole) and (plain := plain_numbers(cells, missing)):
        text, numbers = plain
        if not whole:
            return numbers
        if not pc.any(pc.is_nan(numbers)).as_py():
            return text.cast(verdict.type)
    assert verdict.reading is not None
    encoded = cells.dictionary_encode()
    text = spellings.trimmed(encoded.dictionary)
    text = pc.if_else(spellings.means_missing(text, missing), None, text)
    if verdict.unit:
        text = spellings.split_units(text, any_unit=True)[0]
    read = spellings.readings(verdict.first_year or FIRST_YEAR)[verdict.reading]
    return (text if whole else read(text)).cast(verdict.type).take(encoded.indices)
