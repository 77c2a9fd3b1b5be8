"""A table file as a dataset: features that stream, and a label, weights and groups in memory."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam.columns.column import Array, as_column
from hornbeam.columns.declarations import categorical_positions, declare
from hornbeam.columns.features import as_features
from hornbeam.columns.files import side_files
from hornbeam.columns.files.libsvm import LibSvmFile
from hornbeam.columns.files.sources import ColumnSource, SparseSource, infer_features
from hornbeam.columns.files.spellings import SURELY_MISSING
from hornbeam.columns.files.table import TableFile, folded
from hornbeam.columns.matching import check_width, feature_values, infer_feature, locate_features
from hornbeam.columns.schema import TEMPORAL_KINDS, Feature, Schema
from hornbeam.columns.source import FeatureSource
from hornbeam.columns.table import Table
from hornbeam.columns.vectors import as_vector
from hornbeam.errors import DataError, DataTypeError, ParameterError
from hornbeam.runtime import log


@dataclass(frozen=True)
class FileTable(Table):
    """A table whose fields are checked arrays, and which can say where in its file a row is."""

    source: FeatureSource
    file: TableFile
    _: KW_ONLY
    label_name: str = "label"  # as messages call it, even if the file has no names
    label_kind: str = "number"


@dataclass(frozen=True)
class Roles:
    """The positions of the columns that are not features.

    With `keep_places` all but the label stay in the schema, as empty features, so that features
    are numbered as LightGBM numbers them. `label_type` is "category" for text whatever it looks
    like, or "unread" for a label that is only in the way. `more_labels` are the label's other
    columns, if it has several.
    """

    label: int | None = None
    weight: int | None = None
    group: int | None = None
    ignored: frozenset[int] = frozenset()
    keep_places: bool = False
    label_type: str | None = None
    more_labels: tuple[int, ...] = ()

    @property
    def vectors(self) -> list[int]:
        label = None if self.label_type == "unread" else self.label
        positions = dict.fromkeys((label, *self.more_labels, self.weight, self.group))
        return [position for position in positions if position is not None]


def read_table(
    file: TableFile, roles: Roles, schema: Schema | None = None, categorical: Any = None
) -> FileTable:
    """The table to train or validate on, with its side files."""
    table = read_columns(file, roles, schema, categorical)
    if table.source.num_rows == 0:
        raise DataError(f"{file.pattern} has no rows.")
    paths = [part.path for part in file.files]
    beside: dict[str, Any] = side_files.read(paths, table.source.num_rows, file.options.encoding)
    return replace(table, **beside)


def read_columns(
    file: TableFile, roles: Roles, schema: Schema | None = None, categorical: Any = None
) -> FileTable:
    if isinstance(file.files[0], LibSvmFile):
        return _read_sparse(file, roles, schema, categorical)
    wanted, known = file.declared_types(), dict[int, Feature]()
    if schema is None:
        slots = _slots(file, roles)
        unread = {roles.weight, roles.group, *roles.more_labels, *roles.ignored}
        places = [None if position in unread else position for position in slots]
        codes = _categorical(file, slots, categorical) - unread
        known = _known_to_model(file, slots, unread)
        wanted = {position: feature.type_to_read for position, feature in known.items()} | wanted
        for position in codes:
            if file.is_text or file.holds_text(position):
                wanted.setdefault(position, "codes" if file.is_text else "category")
    else:
        places = _places_of(schema, file, roles)
        pairs = zip(places, schema.features, strict=True)
        if not schema.loose_categories:
            known = {p: f for p, f in pairs if p is not None and _is_parsed(file, p, f)}
            wanted |= {position: feature.type_to_read for position, feature in known.items()}
    if roles.weight is not None:
        wanted[roles.weight] = "number"
    if roles.group is not None:
        wanted.setdefault(roles.group, "category")
    if roles.label is not None and roles.label_type == "category":
        wanted[roles.label] = "category"
    used = [place for place in places if place is not None]
    max_levels = math.inf if schema is None else 0
    found = file.survey([*used, *roles.vectors], wanted, roles.vectors, max_levels, known)
    if schema is None:
        inferred = infer_features(file, used, found, wanted)
        features = [
            replace(
                inferred.get(slot, Feature("", "empty")),
                name=file.names[slot] if file.named else f"Column_{index}",
            )
            for index, slot in enumerate(slots)
        ]
        listed = [index for index, slot in enumerate(slots) if slot in codes]
        schema = declare(Schema(tuple(features), file.named), None, listed)
    vectors = {
        position: pa.chunked_array(
            [file.convert(cells, found.verdicts.get(position)) for cells in kept] or [pa.nulls(0)]
        )
        for position, kept in found.kept.items()
    }
    source = ColumnSource(schema, file, places, replace(found, kept={}, levels={}))
    return _with_vectors(FileTable(source, file), roles, vectors, roles.label in wanted)


def _known_to_model(
    file: TableFile, slots: list[int], unread: set[int | None]
) -> dict[int, Feature]:
    """The features that a model which trains on has for columns of text, so that they stay so."""
    model = file.options.model
    if model is None or model.loose_categories or model.lightgbm_input:
        return {}
    if matches_by_position(file, model):
        pairs = (
            dict(zip(slots, model.features, strict=False))
            if len(slots) == len(model.features)
            else {}
        )
    else:
        by_name = {feature.alias or feature.name: feature for feature in model.features}
        pairs = {p: by_name[file.names[p]] for p in slots if file.names[p] in by_name}
    return {
        position: feature
        for position, feature in pairs.items()
        if position not in unread
        and feature.kind != "empty"
        and _is_parsed(file, position, feature)
    }


def _is_parsed(file: TableFile, position: int, feature: Feature) -> bool:
    """Whether the column is text that is to be read as the feature's type."""
    wanted = feature.type_to_read
    return file.is_text or (wanted != "category" and file.holds_text(position, wanted))


def matches_by_position(file: TableFile, schema: Schema) -> bool:
    return not file.named or not (schema.named or set(schema.names) <= set(file.names))


def _slots(file: TableFile, roles: Roles, width: int | None = None) -> list[int]:
    """The columns that have a place among the features, of which `width` are expected."""
    gone = {roles.label}
    if not roles.keep_places and file.named:
        gone |= {roles.weight, roles.group, *roles.more_labels, *roles.ignored}
    if not roles.keep_places and (nameless := file.nameless - gone):
        gone |= nameless
        if holding := [position for position in sorted(nameless) if not file.is_blank(position)]:
            log.warning(
                f"Leaving out column {holding[0]} of {file.pattern}, which has no name and may be "
                "a row index. Name it to use it."
            )
    slots = [position for position in range(len(file.names)) if position not in gone]
    if slots and len(slots) != width and not file.named and file.is_blank(slots[-1]):
        slots.pop()
    if not slots:
        raise DataError(
            f"{file.pattern} has no column left to be a feature. It was read as {file.layout}; "
            f"if that is wrong, pass {file.options.spell('delimiter')}."
        )
    return slots


def _places_of(schema: Schema, file: TableFile, roles: Roles) -> list[int | None]:
    needed = [feature for feature in schema.features if feature.kind != "empty"]
    if not matches_by_position(file, schema):
        found = iter(locate_features(Schema(tuple(needed)), file.names, folded))
        return [None if feature.kind == "empty" else next(found) for feature in schema.features]
    slots = _slots(file, roles, len(schema.features))
    check_width(schema, len(slots))
    return [None if f.kind == "empty" else p for p, f in zip(slots, schema.features, strict=True)]


def _categorical(file: TableFile, slots: list[int], choice: Any) -> set[int]:
    """The columns that `categorical_feature` lists, by name or by number among the features."""
    if file.named and isinstance(choice, list | tuple):
        choice = [file.names[file.position(c)] if isinstance(c, str) else c for c in choice]
    outline = Schema(tuple(Feature(file.names[slot]) for slot in slots))
    chosen = categorical_positions(choice, outline if file.named else Schema.numbered(len(slots)))
    return {slots[index] for index in chosen or ()}


def _with_vectors(
    table: FileTable, roles: Roles, vectors: dict[int, Any], typed: bool
) -> FileTable:
    file = table.file
    if roles.label is not None and roles.more_labels:
        table = _with_labels(table, (roles.label, *roles.more_labels), vectors)
    elif roles.label in vectors and roles.label is not None:
        table = _with_label(table, file.names[roles.label], vectors[roles.label], typed)
    if roles.weight is not None:
        what = f"The weight column {file.names[roles.weight]!r}"
        weight = as_vector(vectors[roles.weight], what)
        wrong = ~(np.isfinite(weight) & (weight >= 0))
        refuse_rows(file, wrong, f"{what} is missing, negative or infinite")
        table = replace(table, weight=weight)
    if roles.group is not None:
        what = f"The group column {file.names[roles.group]!r}"
        column = as_column(vectors[roles.group], what)
        refuse_rows(file, ~column.present(), f"{what} has no value")
        queries = feature_values(infer_feature(what, column, None), column)
        table = replace(table, group=_group_sizes(file, queries))
    return table


def _with_label(table: FileTable, name: str, cells: Any, typed: bool) -> FileTable:
    what = f"The label column {name!r}"
    column, classes = as_column(cells, what), None
    refuse_rows(table.file, ~column.present(), f"{what} has no value")
    if column.kind in TEMPORAL_KINDS:
        as_class = table.file.options.spell("types", {name: "category"})
        raise DataTypeError(
            f"{what} holds {column.kind} values. Convert them to numbers, or pass {as_class} if "
            "they are classes."
        )
    if column.levels is None or not column.text_rows().any():
        label = as_vector(cells, what).astype(np.float64, copy=False)
        refuse_rows(table.file, np.isinf(label), f"{what} is infinite")
    else:
        feature = infer_feature(name, column, declared=True).merging_lookalikes()
        label, classes = feature_values(feature, column).astype(np.float64), feature.categories
        for code, value in enumerate(() if typed else classes or ()):
            if str(value).lower() in SURELY_MISSING:
                as_class = table.file.options.spell("types", {name: "category"})
                fix = f"Remove the row, or pass {as_class} if that is a class"
                refuse_rows(table.file, label == code, f"{what} has {value!r}", fix)
    table = replace(table, label_name=name, label_names=(name,) * table.file.named)
    return replace(table, label=label, classes=classes, label_kind=column.kind)


def _with_labels(table: FileTable, places: tuple[int, ...], vectors: dict[int, Any]) -> FileTable:
    """Several columns of numbers, in which a cell may be missing."""
    names, columns = tuple(table.file.names[place] for place in places), []
    for name, place in zip(names, places, strict=True):
        what = f"The label column {name!r}"
        if (column := as_column(vectors[place], what)).levels is not None:
            fix = "A label of several columns takes numbers, or true and false"
            refuse_rows(table.file, column.text_rows(), f"{what} holds text", fix)
        columns.append(as_vector(vectors[place], what))
    label = np.stack(columns, axis=1, dtype=np.float64)
    if (empty := np.isnan(label).all(axis=1)).any():
        log.warning(
            f"No label column has a value on {table.file.place(int(empty.argmax()))}. Such rows "
            f"({int(empty.sum()):,}) help to choose the bins, but nothing is learned from them."
        )
    return replace(table, label=label, label_names=names if table.file.named else ())


def refuse_rows(
    file: TableFile, wrong: Array, fault: str, fix: str = "Correct or remove the row"
) -> None:
    if wrong.any():
        others = int(wrong.sum()) - 1
        more = f" and in {others} more row{'s' * (others > 1)}" if others else ""
        raise DataError(f"{fault} on {file.place(int(np.argmax(wrong)))}{more}. {fix}.")


def _group_sizes(file: TableFile, queries: Array) -> Array:
    starts = np.flatnonzero(np.append(len(queries) > 0, queries[1:] != queries[:-1]))
    returns = np.zeros(len(queries), dtype=bool)
    returns[np.delete(starts, np.unique(queries[starts], return_index=True)[1])] = True
    refuse_rows(file, returns, "An earlier query comes back", "Sort the rows by query")
    return np.diff(starts, append=len(queries))


def _read_sparse(
    file: TableFile, roles: Roles, schema: Schema | None, categorical: Any
) -> FileTable:
    parts = [part for part in file.files if isinstance(part, LibSvmFile)]
    if len(parts) < len(file.files):
        raise DataError(f"Only some of the files of {file.pattern} are LibSVM.")
    others = roles.ignored or roles.more_labels
    if roles.label or others or (roles.weight, roles.group) != (None, None):
        raise ParameterError(
            f"{file.pattern} is LibSVM, whose lines hold a label and then features. Put weights "
            "in a .weight file and groups in a .query file, and name no columns."
        )
    label = np.concatenate([part.label for part in parts])
    width = max(1, *(part.width for part in parts))
    if schema is None:
        schema = declare(Schema.numbered(width), None, categorical)
    elif width > len(schema.features):
        _check_extra_indices(file, width, schema, any(part.has_first_column for part in parts))
    plain = SparseSource(Schema.numbered(len(schema.features)), len(label), parts)
    table = FileTable(as_features(plain, schema=schema), file)
    if roles.label not in roles.vectors:
        return table
    refuse_rows(file, ~np.isfinite(label), "The label is missing or infinite")
    queries = np.concatenate([part.query for part in parts])
    if (queries >= 0).any():
        refuse_rows(file, queries < 0, "The qid is missing")
        table = replace(table, group=_group_sizes(file, queries))
    return replace(table, label=label)


def _check_extra_indices(file: TableFile, width: int, schema: Schema, has_zero: bool) -> None:
    """Features that training never saw are usual in sparse data, but a shift of all is not."""
    first, count, spell = file.options.first_index, len(schema.features), file.options.spell
    problem = (
        f"{file.pattern} has indices up to {width - 1 + (first or 0)}, but the model's features "
        f"end at {count - 1 + (first or 0)}"
    )
    if first is None and not has_zero and (schema.named or width == count + 1):
        raise DataError(
            f"{problem}, and it has no index 0. Pass {spell('first_index', 1)} if it counts from "
            f"1, or {spell('first_index', 0)} to ignore the indices beyond the model's."
        )
    log.warning(f"{problem}. The others are ignored.")
