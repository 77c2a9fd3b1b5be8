"""Numbers and dates that a table in memory holds as strings, read by the rules for files."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hornbeam.columns.column import Column, as_column
from hornbeam.columns.files import spellings
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.survey import MAX_STRAYS, Evidence
from hornbeam.columns.files.verdicts import Judge, convert
from hornbeam.columns.schema import Feature
from hornbeam.errors import DataTypeError
from hornbeam.runtime import log

_CONVERTERS = {
    "number": "pandas.to_numeric",
    "date": "pandas.to_datetime",
    "time": "pandas.to_datetime(...).dt.time",
}
_NOUNS = {"number": "numbers", "date": "dates", "time": "times of day"}
_TYPE_OF_FORM = {"amount": "number", "month": "date"}
# Enough of a column's distinct values to see what they look like.
_SAMPLED_LEVELS = 200
# So few whole numbers may well be meant as codes, and trees can part them all anyway.
_FEW_CODES = 10


def parse_columns(features: Sequence[Feature], columns: Sequence[Column]) -> list[Column]:
    """Columns of text as the features' numbers or dates. One may show the convention of another."""
    texts = [pa.array(_used_text(column), pa.large_string()) for column in columns]
    evidence = [_survey(*each) for each in zip(features, columns, texts, strict=True)]
    judge = Judge(evidence, ReadOptions())
    parsed, refusals = [], []
    for feature, column, text, found in zip(features, columns, texts, evidence, strict=True):
        verdict = judge.decide(feature.name, found, feature.type_to_read)
        verdict = judge.with_unit_checked(feature, found, verdict)
        if trouble := verdict.trouble:
            message = f"{trouble.problem}. {_how_to_convert(feature.type_to_read)}."
            if trouble.refuses:
                refusals.append(message)
                continue
            log.warning(message)
        rows = pa.array(column.values, mask=column.values < 0)
        parsed.append(as_column(convert(text, verdict, ()).take(rows), feature.name))
    if refusals:
        raise DataTypeError("\n".join(refusals))
    return parsed


def seconds_of(date: str, first_year: int | None) -> float | None:
    """A date's seconds since 1970, or None if by itself it is in any doubt."""
    text, found = pa.array([date], pa.large_string()), Evidence((), "date", 0, first_year)
    found.observe(text, str)
    verdict = Judge([found], ReadOptions()).decide("", found, "date")
    return None if verdict.trouble else float(as_column(convert(text, verdict, ()), "").values[0])


def _used_text(column: Column) -> list[str | None]:
    assert column.levels is not None
    used = set(column.used_levels())
    return [str(level) if level in used else None for level in column.levels]


def _survey(feature: Feature, column: Column, text: pa.Array) -> Evidence:
    found = Evidence((), feature.type_to_read, 0, feature.first_year, feature.unit is not None)
    found.observe(text, lambda level: f"row {np.argmax(column.values == level)}")
    return found


def _how_to_convert(wanted: str) -> str:
    return f"Convert the column to {_NOUNS[wanted]}, as with {_CONVERTERS[wanted]}"


def warn_of_values_as_text(feature: Feature, is_plain_text: bool) -> None:
    """Warn of categories that look like numbers or dates.

    A category type says that categories are meant, unless a stray word may have led to it.
    """
    levels = feature.categories or ()
    if len(levels) < (2 if is_plain_text else 50) or not isinstance(levels[0], str):
        return
    # Words sort before or after the numbers, so both ends are in the sample.
    ends = (*levels[:MAX_STRAYS], *levels[-MAX_STRAYS:])
    sample = dict.fromkeys(itertools.chain(levels[:: 1 + len(levels) // _SAMPLED_LEVELS], ends))
    if 2 * sum(any(map(str.isdigit, str(level)[:40])) for level in sample) <= len(sample):
        return
    text = spellings.trimmed(pa.array(map(str, sample), pa.large_string()))
    absent = spellings.means_missing(text, ())
    types = np.array([_TYPE_OF_FORM.get(form, form) for form in spellings.forms(text)])
    wanted = max(_NOUNS, key=lambda name: int((types == name).sum()))
    values, words = text.filter(types == wanted), text.filter((types != wanted) & ~absent)
    if len(words) > (MAX_STRAYS if len(values) > _FEW_CODES else 0) or spellings.are_seasons(
        values
    ):
        return
    others = text.filter(types != wanted).to_pylist()
    if (not others and not is_plain_text) or (wanted == "number" and _are_codes(values)):
        return
    but = f" but {', '.join(repr(word[:40]) for word in others)}" if others else ""
    log.warning(
        f"Column {feature.name!r} is text and becomes {len(levels)} categories, yet all{but} are "
        f"{_NOUNS[wanted]}, such as {values[0].as_py()!r}. {_how_to_convert(wanted)}, or list it "
        "in categorical_feature if categories are meant."
    )


def as_dates(feature: Feature) -> Feature | None:
    """The feature as dates, if all its categories are dates that can be read in only one way."""
    levels = list(map(str, feature.categories or ()))
    sample = pa.array(levels[:: 1 + len(levels) // _SAMPLED_LEVELS], pa.large_string())
    sample = spellings.trimmed(sample)
    sample = sample.filter(~spellings.means_missing(sample, ()))
    if len(sample) < 2 or not np.isin(spellings.forms(sample), ("date", "month")).all():
        return None
    kind = "timestamp" if any(":" in level for level in levels) else "date"
    dates = Feature(feature.name, kind, alias=feature.alias)
    column = Column("text", np.arange(len(levels)), levels)
    found = _survey(dates, column, pa.array(levels, pa.large_string()))
    trouble = Judge([found], ReadOptions()).decide(feature.name, found, "date").trouble
    return None if trouble and trouble.refuses else dates


def _are_codes(numbers: pa.Array) -> bool:
    if not spellings.matches(numbers, r"\d+").all():
        return False
    return len(numbers) <= _FEW_CODES or bool(spellings.matches(numbers, r"0\d+").any())
