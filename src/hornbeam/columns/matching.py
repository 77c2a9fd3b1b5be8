"""Turning a column into a feature, and fitting later columns to it: by name, then by value."""

import datetime
import difflib
import re
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from hornbeam.columns.column import Array, Column
from hornbeam.columns.schema import (
    NUMERIC_KINDS,
    TEMPORAL_KINDS,
    Category,
    Feature,
    Schema,
    sort_categories,
)
from hornbeam.columns.unseen import UnseenValues
from hornbeam.errors import DataError, DataTypeError

_NOUNS = {"timestamp": "dates", "time": "times of day"}
# What `spell_seconds` gives. Categories that were pandas' periods or durations look otherwise.
_SPELLINGS = {
    "timestamp": re.compile(r"-?\d+-\d\d-\d\d(T.+)?"),
    "duration": re.compile(r"(-?\d+ days?, )?[\d:.]+"),
}


def infer_feature(name: str, column: Column, declared: bool | None) -> Feature:
    """`declared` says whether `categorical_feature` lists the column; None if there is no list."""
    if column.levels is None:
        if declared and column.kind in TEMPORAL_KINDS:
            return Feature(name, "category", sort_categories(with_levels(column).used_levels()))
        return Feature(name, "category" if declared else column.kind, zone=column.zone)
    if column.kind == "ordinal" and not declared:
        return Feature(name, "ordinal", tuple(dict.fromkeys(column.levels)))
    if column.kind == "category" and declared is False:
        # As in LightGBM, a category column left off an explicit list is split like a number.
        return Feature(name, "ordinal", sort_categories(column.levels))
    return Feature(name, "category", sort_categories(column.used_levels()))


def with_text_parsed(features: Sequence[Feature], columns: Sequence[Column]) -> list[Column]:
    """The columns, with text read as numbers or dates where their features are those."""
    result = list(columns)
    if chosen := [at for at, column in enumerate(columns) if _needs_parsing(features[at], column)]:
        from hornbeam.columns.text_values import parse_columns  # loads PyArrow

        parsed = parse_columns([features[at] for at in chosen], [columns[at] for at in chosen])
        for at, column in zip(chosen, parsed, strict=True):
            result[at] = column
    return result


def is_parsed_from_text(feature: Feature) -> bool:
    return feature.type_to_read != "category" and feature.kind not in ("empty", "duration")


def _needs_parsing(feature: Feature, column: Column) -> bool:
    if column.levels is None or not is_parsed_from_text(feature):
        return False
    return bool(column.text_rows().any())


def feature_values(feature: Feature, column: Column, unseen: UnseenValues | None = None) -> Array:
    """The numbers that trees compare for `column`. A category never seen before is missing.

    Such values are added to `unseen`, or without it are warned of at once.
    """
    if _needs_parsing(feature, column):
        (column,) = with_text_parsed([feature], [column])
    if feature.kind == "text":
        return _strings(feature, column)
    if feature.categories is not None:
        return _codes(feature, with_levels(column), unseen)
    if column.levels is None and _comparable(feature.kind, column.kind):
        return column.values
    if feature.kind == "empty" or not column.present().any():
        return np.full(len(column.values), np.nan)
    if column.levels is not None and feature.takes_numbers and not column.text_rows().any():
        numbers = [np.nan if isinstance(level, str) else level for level in column.levels]
        return np.array([*numbers, np.nan], dtype=np.float64).take(column.values)
    expected = "numbers" if feature.takes_numbers else _noun(feature.kind)
    raise _mismatch(feature, column, expected)


def _strings(feature: Feature, column: Column) -> Array:
    if column.levels is not None:
        return np.array([*map(str, column.levels), None], dtype=object).take(column.values)
    if column.present().any():
        found = _noun(column.kind)
        raise DataTypeError(f"The text column {feature.name!r} holds {found}. Pass it as strings.")
    return np.full(len(column.values), None, dtype=object)


def _comparable(left: str, right: str) -> bool:
    kinds = {left, right}
    return (
        len(kinds) == 1
        or kinds <= {*NUMERIC_KINDS, "category"}
        or kinds <= {"date", "timestamp"}
        or right == "empty"
    )


def with_levels(column: Column) -> Column:
    """The column as codes into its distinct values, if it is not that already."""
    if column.levels is not None:
        return column
    present = column.present()
    distinct, inverse = np.unique(column.values[present], return_inverse=True)
    codes = np.full(len(present), -1, dtype=np.int32)
    codes[present] = inverse
    levels: list[Category] = distinct.tolist()
    if column.kind in TEMPORAL_KINDS:
        levels = [spell_seconds(column.kind, seconds) for seconds in distinct.tolist()]
    return Column(column.kind, codes, levels)


def spell_seconds(kind: str, seconds: float) -> str:
    try:
        length = datetime.timedelta(seconds=seconds)
        if kind == "duration":
            return str(length)
        instant = datetime.datetime(1970, 1, 1) + length
    except OverflowError:
        return str(np.datetime64(int(seconds), "s"))
    return (instant.time() if kind == "time" else instant).isoformat().removesuffix("T00:00:00")


def _codes(feature: Feature, column: Column, tally: UnseenValues | None) -> Array:
    assert column.levels is not None
    known = feature.codes
    table = np.array([*map(known.get, column.levels, repeat(-1)), -1], dtype=np.int32)
    unseen = np.flatnonzero(table[:-1] < 0)
    if known and unseen.size:
        # A slice of a table keeps all its levels, most of which no row may have.
        unseen = unseen[column.level_is_used()[unseen]]
    if known and unseen.size:
        table[unseen] = [feature.code_of(column.levels[index]) for index in unseen.tolist()]
        _check_unseen(feature, column)
        if tally is None:
            at_once = UnseenValues(feature)
            at_once.add(column, table[:-1])
            at_once.warn()
    if known and tally is not None:
        tally.add(column, table[:-1])
    if feature.kind == "ordinal":
        return np.where(table < 0, np.nan, table).take(column.values)
    return table.take(column.values)


def _check_unseen(feature: Feature, column: Column) -> None:
    """Refuse values that match nothing because of their type, not because they are new."""
    used, known = column.used_levels(), feature.codes
    text_expected = {isinstance(value, str) for value in known}
    spelling = _SPELLINGS.get(column.kind) if used else None
    spelled_otherwise = spelling and not any(spelling.fullmatch(str(value)) for value in known)
    if spelled_otherwise or not {isinstance(value, str) for value in used} <= text_expected:
        example = next(iter(known))
        raise _mismatch(feature, column, f"category values such as {_short(example)}")
    fractions = [value for value in known if isinstance(value, float) and abs(value) < 1e38]
    narrowed = {float(np.float32(value)): value for value in fractions}
    for value in used if fractions else ():
        if value not in known and isinstance(value, float) and value in narrowed:
            raise DataTypeError(
                f"Column {feature.name!r} holds {value!r}, which is the category "
                f"{narrowed[value]!r} rounded to float32. Pass the column as float64."
            )


def _mismatch(feature: Feature, column: Column, expected: str) -> DataTypeError:
    present = column.present()
    found = _noun(column.kind)
    if column.levels is not None and column.kind not in (*NUMERIC_KINDS, *TEMPORAL_KINDS):
        wanted_text = any(isinstance(value, str) for value in feature.categories or ())
        present &= column.text_rows() != wanted_text
        found = "numbers" if wanted_text else "text"
    row = int(np.argmax(present))
    value = column.values[row].item()
    if column.levels is not None:
        value = column.levels[value]
    elif column.kind in TEMPORAL_KINDS:
        value = spell_seconds(column.kind, value)
    return DataTypeError(
        f"Column {feature.name!r} holds {found} ({_short(value)} in row {row}), but in training "
        f"it held {expected}. Pass it with the type and values it had then."
    )


def _noun(kind: str) -> str:
    return _NOUNS.get(kind, f"{kind}s")


def _short(value: Category) -> str:
    return repr(value[:40] if isinstance(value, str) else value)


def place_loose_categories(schema: Schema, columns: list[Column]) -> Sequence[Feature]:
    if not schema.loose_categories:
        return schema.features
    owners = [position for position, column in enumerate(columns) if column.levels is not None]
    if len(owners) != len(schema.loose_categories):
        raise DataError(
            f"The model was trained on {len(schema.loose_categories)} category columns, but the "
            f"table has {len(owners)}. Give the same columns the category type."
        )
    features = list(schema.features)
    for position, categories in zip(owners, schema.loose_categories, strict=True):
        features[position] = Feature(features[position].name, "ordinal", categories)
    return features


def underscored(name: str) -> str:
    """A name as LightGBM stores it."""
    return re.sub(r"\s", "_", name)


def locate_features(
    schema: Schema, names: Sequence[str], fold: Callable[[str], str] = underscored
) -> list[int]:
    """The position in `names` of each feature. Other columns are ignored.

    A name that is not there exactly may match one that differs only in what `fold` removes.
    """
    wanted = schema.names
    if wanted == list(names):
        return list(range(len(names)))
    by_position = not schema.named or (
        list(names) == [str(index) for index in range(len(names))] and not {*names} & {*wanted}
    )
    if by_position and not set(wanted) <= set(names):
        check_width(schema, len(names))
        return list(range(len(names)))
    aliases = [feature.alias or feature.name for feature in schema.features]
    if set(aliases) <= set(names):
        wanted = aliases
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    claimed = set(wanted)
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        if name not in claimed:
            loose.setdefault(fold(name), []).append(position)
    matches = [exact.get(name) or loose.pop(fold(name), []) for name in wanted]
    for name, found in zip(wanted, matches, strict=True):
        if len(found) > 1:
            raise DataError(f"The table has {len(found)} columns named {name!r}. Keep one.")
    missing = [name for name, found in zip(wanted, matches, strict=True) if not found]
    if missing:
        spare = [name for name in names if name not in claimed]
        raise DataError(
            f"The table lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, which the "
            f"training data had.{suggestion(missing[0], spare)}"
        )
    return [found[0] for found in matches]


def check_width(schema: Schema, width: int) -> None:
    if width != len(schema.features):
        raise DataError(
            f"The number of features in the data ({width}) is not the same as it was in the "
            f"training data ({len(schema.features)})."
        )


def listed(names: Sequence[str], limit: int = 8) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def suggestion(name: str, candidates: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, candidates[:10_000], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
