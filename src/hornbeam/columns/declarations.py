"""What `feature_name` and `categorical_feature` say about a table's columns."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.columns.matching import (
    listed,
    suggestion,
)
from hornbeam.columns.schema import Schema, first_repeated
from hornbeam.errors import ParameterError


def declare(schema: Schema, feature_name: Any, categorical_feature: Any) -> Schema:
    """`schema` with the user's names, and with the listed columns of numbers as category codes."""
    if not is_automatic(feature_name):
        schema = _renamed(schema, feature_name)
    chosen = categorical_positions(categorical_feature, schema)
    if not chosen:
        return schema
    features = list(schema.features)
    for position in chosen:
        features[position] = replace(features[position], kind="category")
    return replace(schema, features=tuple(features))


def categorical_positions(choice: Any, schema: Schema) -> set[int] | None:
    """The features that `categorical_feature` lists, or None if it leaves the choice open."""
    if is_automatic(choice):
        return None
    known = {f.alias: position for position, f in enumerate(schema.features) if f.alias}
    known |= {name: position for position, name in enumerate(schema.names)}
    if isinstance(choice, str) and choice not in known:
        items = [item for item in choice.removeprefix("name:").split(",") if item]
        by_name = choice.startswith("name:")
        choice = [int(item) if item.isdecimal() and not by_name else item for item in items]
    positions = set()
    for item in [choice] if isinstance(choice, str | numbers.Number) else choice:
        if isinstance(item, str):
            item = item if item in known else item.removeprefix("name:")
            if item not in known:
                raise ParameterError(
                    f"categorical_feature names {item!r}, which is not one of the features "
                    f"{listed(schema.names)}.{suggestion(item, schema.names)}"
                )
            positions.add(known[item])
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            if not 0 <= item < len(schema.features):
                raise ParameterError(
                    f"categorical_feature lists {item}, but the features are numbered 0 to "
                    f"{len(schema.features) - 1}."
                )
            positions.add(int(item))
        else:
            raise ParameterError(f"categorical_feature lists {item!r}. Use names or positions.")
    return positions


def is_automatic(choice: Any) -> bool:
    return choice is None or (isinstance(choice, str) and choice == "auto")


def _renamed(schema: Schema, feature_name: Any) -> Schema:
    if isinstance(feature_name, str) or not hasattr(feature_name, "__iter__"):
        raise ParameterError(f"feature_name must be a list of names, but is {feature_name!r}.")
    names = [str(name) for name in feature_name]
    if len(names) != len(schema.features):
        raise ParameterError(
            f"feature_name has {len(names)} names, but the data has {len(schema.features)} columns."
        )
    if names == schema.names:
        return schema
    if (twice := first_repeated(names)) is not None:
        raise ParameterError(f"feature_name has {twice!r} twice. Give each feature its own name.")
    features = []
    for feature, name in zip(schema.features, names, strict=True):
        alias = (feature.alias or feature.name) if schema.named else name
        features.append(replace(feature, name=name, alias=None if alias == name else alias))
    return replace(schema, features=tuple(features), named=True)
