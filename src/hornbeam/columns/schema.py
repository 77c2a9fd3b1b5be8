"""What a model remembers of its table: each feature's name, kind and category values."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from hornbeam.errors import DataError, ModelFileError

Category: TypeAlias = str | int | float | bool

NUMERIC_KINDS = ("number", "boolean")
# All four are counted in seconds: since 1970 in UTC, since midnight, or as a length.
TEMPORAL_KINDS = ("date", "timestamp", "time", "duration")
# "ordinal" is a category with an order, split like a number. "empty" had no value and no type.
# "text" stays strings, in a part of its own, until a text encoder turns it into features.
KINDS = (*NUMERIC_KINDS, *TEMPORAL_KINDS, "category", "ordinal", "empty", "text")

# Every column, even an empty one of a sparse matrix, has a name in the model file.
MAX_FEATURES = 1 << 25
# No-break spaces become plain ones. Zero-width spaces and byte order marks go.
_INVISIBLE = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\u2060\ufeff")

_OPTIONAL_FIELDS = {"alias": str, "unit": str, "first_year": int}


@dataclass(frozen=True)
class Feature:
    """One column. `categories[code]` is the value that a code stands for.

    A category without `categories` is a column of numbers that are their own codes. `alias` is
    what the table called the column, where the user gave the feature another name.

    `unit` is the sign that the numbers had in a file, and `first_year` begins the century that the
    user chose for two-digit years. Both matter only when text is read for this feature.
    """

    name: str
    kind: str = "number"
    categories: tuple[Category, ...] | None = None
    alias: str | None = None
    unit: str | None = field(default=None, compare=False)
    first_year: int | None = None
    # The timestamps' zone in training. It is not stored here, but by a stage that depends on it.
    zone: str | None = field(default=None, compare=False)

    @property
    def is_categorical(self) -> bool:
        return self.kind == "category"

    @property
    def takes_numbers(self) -> bool:
        """Whether a number in a table is already the value that the trees compare."""
        return self.categories is None and self.kind not in (*TEMPORAL_KINDS, "text")

    @functools.cached_property
    def type_to_read(self) -> str:
        """The type that a column of text needs, to be matched with this feature."""
        if self.categories is not None:
            is_text = not self.categories or any(isinstance(v, str) for v in self.categories)
            return "category" if is_text else "number"
        types = {"date": "date", "timestamp": "date", "time": "time", "text": "category"}
        return types.get(self.kind, "number")

    @functools.cached_property
    def codes(self) -> dict[Category, int]:
        return {value: code for code, value in enumerate(self.categories or ())}

    def code_of(self, value: Category) -> int:
        """-1 if unknown. Text that is not there exactly may match with other spacing."""
        code = self.codes.get(value)
        if code is None and isinstance(value, str):
            code = self._tidied_codes.get(tidied(value))
        return -1 if code is None else code

    @functools.cached_property
    def _tidied_codes(self) -> dict[str, int]:
        # A file's cells are trimmed and a frame's are not, and a model may meet both.
        return {tidied(v): code for v, code in self.codes.items() if isinstance(v, str)}

    @functools.cached_property
    def outlines(self) -> dict[str, str]:
        """The text categories, by `outline_of`."""
        return {outline_of(value): value for value in self.codes if isinstance(value, str)}

    def merging_lookalikes(self) -> "Feature":
        """With one category for the values that look the same. `code_of` still finds them all."""
        values = {tidied(v) if isinstance(v, str) else v for v in self.categories or ()}
        return replace(self, categories=sort_categories(values))

    def lookalikes(self) -> tuple[str, str] | None:
        """Two categories that look the same, if there are any."""
        seen: dict[str, str] = {}
        for value in self.categories or ():
            if isinstance(value, str) and (other := seen.setdefault(tidied(value), value)) != value:
                return other, value
        return None


def tidied(text: str) -> str:
    """Without what a reader cannot see: outer spaces, the kind of a space, and Unicode form."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def outline_of(text: str) -> str:
    """Without letter case, accents, punctuation, spaces, leading zeros and a last ".0"."""
    plain = unicodedata.normalize("NFKD", text.casefold()).removesuffix(".0")
    return re.sub(r"^0+(?=\d)|[\W_]+", "", plain)


@dataclass(frozen=True)
class Schema:
    """The features in order. `named` is False where the names are invented.

    `loose_categories` serves LightGBM's files, which list category values without saying whose
    they are: the lists belong to a frame's category columns, in the features' order.
    `lightgbm_input` says what LightGBM trained the model on, if it did: a "frame" or an "array".
    """

    features: tuple[Feature, ...]
    named: bool = True
    loose_categories: tuple[tuple[Category, ...], ...] = ()
    lightgbm_input: str | None = field(default=None, compare=False)

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def numbered(count: int) -> "Schema":
        if count > MAX_FEATURES:
            raise DataError(
                f"The data has {count:,} columns and the limit is {MAX_FEATURES:,}. Drop the "
                "columns that are empty, or hash them into fewer."
            )
        return Schema(tuple(map(_numbered_feature, range(count))), named=False)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @functools.cached_property
    def takes_numbers(self) -> bool:
        return all(feature.takes_numbers for feature in self.features)

    def to_json(self) -> dict[str, Any]:
        document = {"named": self.named, "features": [_feature_to_json(f) for f in self.features]}
        if self.loose_categories:
            document["loose_categories"] = [_categories_to_json(c) for c in self.loose_categories]
        if self.lightgbm_input:
            document["lightgbm_input"] = self.lightgbm_input
        return document

    @staticmethod
    def from_json(document: Any) -> "Schema":
        fields = _expect(document, dict, "the schema")
        features = _expect(fields.get("features"), list, "the schema's features")
        loose = _expect(fields.get("loose_categories", []), list, "the schema's category lists")
        schema = Schema(
            tuple(map(_feature_from_json, features)),
            _expect(fields.get("named"), bool, "the schema's 'named'"),
            tuple(_categories_from_json(values, "a column") for values in loose),
            fields.get("lightgbm_input"),
        )
        if schema.lightgbm_input not in (None, "frame", "array"):
            raise ModelFileError("The stored schema's 'lightgbm_input' is damaged.")
        if (twice := first_repeated(schema.names)) is not None:
            raise ModelFileError(f"The stored schema has two features named {twice!r}.")
        return schema


def _numbered_feature(index: int) -> Feature:
    # The other fields are left to the class's defaults. For a million, __init__ takes seconds.
    feature = object.__new__(Feature)
    object.__setattr__(feature, "name", f"Column_{index}")
    return feature


def sort_categories(values: Iterable[Category]) -> tuple[Category, ...]:
    """The distinct values: numbers in order, then text by code point."""
    distinct = dict.fromkeys(values)  # which keeps an order that is often right already
    text = [value for value in distinct if isinstance(value, str)]
    return (*sorted(distinct.keys() - text), *sorted(text))


def first_repeated(names: list[str]) -> str | None:
    if len(set(names)) == len(names):
        return None
    return next(name for name, count in Counter(names).items() if count > 1)


def merge_schemas(schemas: list[Schema]) -> Schema:
    """One schema for all ranks' shards, listed by rank, with the union of their categories."""
    first = schemas[0]
    if all(schema == first for schema in schemas[1:]):
        return first
    for rank, schema in enumerate(schemas):
        if schema.names != first.names:
            raise DataError(
                f"Rank 0 and rank {rank} have different columns: "
                f"{_difference(first.names, schema.names)}. "
                "Give every rank the same columns in the same order."
            )
    by_feature = zip(*(schema.features for schema in schemas), strict=True)
    return replace(first, features=tuple(map(_merge_feature, by_feature)))


def _difference(ours: list[str], theirs: list[str]) -> str:
    for index, (left, right) in enumerate(zip(ours, theirs, strict=False)):
        if left != right:
            return f"column {index} is {left!r} on one and {right!r} on the other"
    return f"{len(ours)} against {len(theirs)}"


def _merge_feature(by_rank: tuple[Feature, ...]) -> Feature:
    typed = [(rank, feature) for rank, feature in enumerate(by_rank) if feature.kind != "empty"]
    if not typed:
        return by_rank[0]
    first_rank, merged = typed[0]
    for rank, feature in typed[1:]:
        kinds = {merged.kind, feature.kind}
        if kinds in ({"number", "boolean"}, {"timestamp", "date"}):
            merged = replace(merged, kind="number" if "number" in kinds else "timestamp")
        elif _holding(merged) != _holding(feature):
            raise DataError(
                f"Column {merged.name!r} holds {_holding(merged)} on rank {first_rank} but "
                f"{_holding(feature)} on rank {rank}. Give it one type on every rank."
            )
        elif merged.kind == "ordinal" and merged.categories != feature.categories:
            raise DataError(
                f"The ordered column {merged.name!r} has different categories on rank "
                f"{first_rank} and rank {rank}. Give it the same list on every rank."
            )
    if merged.is_categorical and merged.categories is not None:
        union = sort_categories(value for _, f in typed for value in f.categories or ())
        return replace(merged, categories=union)
    return merged


def _holding(feature: Feature) -> str:
    coded = feature.is_categorical and feature.categories is None
    return "category codes" if coded else f"{feature.kind} values"


def _feature_to_json(feature: Feature) -> dict[str, Any]:
    document: dict[str, Any] = {"name": feature.name, "kind": feature.kind}
    if feature.categories is not None:
        document["categories"] = _categories_to_json(feature.categories)
    return document | {k: v for k in _OPTIONAL_FIELDS if (v := getattr(feature, k)) is not None}


def _categories_to_json(values: tuple[Category, ...]) -> list[Any]:
    # JSON has no spelling for infinity.
    return [{"float": str(v)} if v in (math.inf, -math.inf) else v for v in values]


def _feature_from_json(document: Any) -> Feature:
    fields = _expect(document, dict, "a feature")
    name = _expect(fields.get("name"), str, "a feature's name")
    kind, categories = fields.get("kind"), fields.get("categories")
    if kind not in KINDS:
        raise ModelFileError(f"The stored feature {name!r} is of the unknown kind {kind!r}.")
    if kind != "category" and (kind == "ordinal") != (categories is not None):
        raise ModelFileError(f"The categories stored for {name!r} do not fit its kind, {kind!r}.")
    return Feature(
        name,
        kind,
        None if categories is None else _categories_from_json(categories, repr(name)),
        **{
            key: _expect(fields[key], expected, f"the {key} of {name!r}")
            for key, expected in _OPTIONAL_FIELDS.items()
            if fields.get(key) is not None
        },
    )


def _categories_from_json(document: Any, owner: str) -> tuple[Category, ...]:
    values = tuple(
        float(value["float"]) if value in ({"float": "inf"}, {"float": "-inf"}) else value
        for value in _expect(document, list, f"the categories of {owner}")
    )
    plain = all(isinstance(value, str | int | float) and value == value for value in values)
    if not plain or len(set(values)) != len(values):
        raise ModelFileError(f"The categories stored for {owner} are not distinct plain values.")
    return values


def _expect(value: Any, expected: type, what: str) -> Any:
    if not isinstance(value, expected):
        raise ModelFileError(
            f"The stored form of {what} is damaged: expected {expected.__name__}, "
            f"found {type(value).__name__}."
        )
    return value
