"""Which columns of a training table are text, and fitting their encoders."""

import collections
import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from hornbeam.columns.declarations import categorical_positions
from hornbeam.columns.matching import listed, suggestion
from hornbeam.columns.schema import Feature, Schema
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.features.stage import Stage, part_numbers
from hornbeam.features.text import TextStage
from hornbeam.model.model import Model
from hornbeam.runtime import log

_HINT_VALUES = 50
_HINT_WORDS = 4


def text_choices(text_feature: Any) -> dict[Any, Any]:
    """The argument `text_feature` as a mapping from each column to its options."""
    if text_feature is None:
        return {}
    is_list = isinstance(text_feature, Iterable) and not isinstance(text_feature, str)
    columns = list(text_feature) if is_list else [text_feature]
    for column in columns:
        if isinstance(column, bool) or not isinstance(column, str | numbers.Integral):
            raise ParameterError(f"text_feature lists {column!r}. Use names or positions.")
    return dict(text_feature) if isinstance(text_feature, Mapping) else dict.fromkeys(columns)


def text_positions(text_feature: Any, schema: Schema) -> dict[int, Any]:
    if not (choices := text_choices(text_feature)):
        return {}
    known: dict[Any, int] = {at: at for at in range(len(schema.features))}
    known |= {feature.alias: at for at, feature in enumerate(schema.features) if feature.alias}
    known |= {name: at for at, name in enumerate(schema.names)}
    for column in choices:
        if column not in known:
            raise ParameterError(
                f"text_feature lists {column!r}, but the columns are {listed(schema.names)}."
                f"{suggestion(str(column), schema.names)}"
            )
    return dict(sorted(((known[c], o) for c, o in choices.items()), key=lambda pair: pair[0]))


def with_text(schema: Schema, positions: Iterable[int]) -> Schema:
    features = list(schema.features)
    for at in positions:
        features[at] = replace(features[at], kind="text", categories=None)
    return replace(schema, features=tuple(features))


def text_names(model: Model | None) -> set[str]:
    """The columns that are text to `model`."""
    features = () if model is None else model.inputs.features
    return {feature.name for feature in features if feature.kind == "text"}


def mark_text(
    source: FeatureSource, text_feature: Any, categorical: Any, model: Model | None
) -> Schema:
    """The source's schema with the chosen columns as text, and a hint if others look like it."""
    schema = source.schema
    chosen = set(text_positions(text_feature, schema))
    declared = categorical_positions(categorical, schema) or set()
    for at in chosen & declared:
        raise ParameterError(
            f"{schema.names[at]!r} is in both text_feature and categorical_feature."
        )
    if model is not None:
        known = text_names(model)
        for name in {schema.names[at] for at in chosen} - known:
            raise ParameterError(f"text_feature lists {name!r}, which is not text to init_model.")
        return with_text(schema, (at for at, name in enumerate(schema.names) if name in known))
    for at, feature in enumerate(schema.features):
        if looks_like_text(feature, source.num_rows) and at not in chosen | declared:
            log.warning(
                f"Column {feature.name!r} looks like free text, but is used as "
                f"{len(feature.categories or ()):,} categories. To learn from its words, pass "
                f"text_feature=[{feature.name!r}], or --text on the command line."
            )
    return with_text(schema, chosen)


def fit_text(
    source: FeatureSource, text_feature: Any, comm: Communicator, threads: int
) -> tuple[Stage, ...]:
    """The stage for the columns that `text_feature` lists, if it lists any. Collective."""
    if not (options := text_positions(text_feature, source.schema)):
        return ()
    from hornbeam.embedding.text_fitting import TextOptions, fit_encoder

    known = [option.name for option in dataclasses.fields(TextOptions)]
    checked = {}
    for at, given in options.items():
        named = given if isinstance(given, Mapping) else {"vectors": given}
        if unknown := [str(name) for name in named if name not in known]:
            raise ParameterError(
                f"A text column's options are {listed(known)}; got {listed(unknown)}."
            )
        checked[at] = TextOptions(**named)
    rows: dict[int, collections.Counter[Any]] = {at: collections.Counter() for at in options}
    for batch in source.batches():
        numbers = part_numbers(batch)
        for at, counter in rows.items():
            counter.update(filter(None, batch.parts[numbers[at]][:, 0]))
    encoders = {at: fit_encoder(rows[at], checked[at], comm, threads) for at in options}
    return (TextStage(encoders),)


def looks_like_text(feature: Feature, num_rows: int) -> bool:
    """Whether a category column is mostly different values of several words each."""
    values = feature.categories or ()
    if len(values) < max(_HINT_VALUES, num_rows / 5):
        return False
    sample = values[:: len(values) // _HINT_VALUES]
    return sum(len(str(value).split()) for value in sample) >= _HINT_WORDS * len(sample)
