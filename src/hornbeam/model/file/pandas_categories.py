"""LightGBM's `pandas_categorical`: the values of a frame's category columns, in their order.

The lists do not say which features they belong to. LightGBM finds out from the frame that it is
given, and so does Hornbeam where the file leaves any doubt.
"""

from dataclasses import replace
from typing import Any

from hornbeam.columns.schema import Schema
from hornbeam.model.file.feature_infos import parse_feature_info


def pandas_categorical(schema: Schema) -> list[list[Any]] | None:
    """None stands for a model that was not trained on a frame."""
    if schema.loose_categories:
        return [list(values) for values in schema.loose_categories]
    lists = [list(f.categories) for f in schema.features if f.categories is not None]
    from_frame = schema.named and not any(feature.is_categorical for feature in schema.features)
    if schema.lightgbm_input:
        from_frame = schema.lightgbm_input == "frame"
    return lists if lists or from_frame else None


def tie_categories(schema: Schema, feature_infos: list[str]) -> Schema:
    """`schema` with its loose lists given to the categorical features, if they must be theirs."""
    lists = schema.loose_categories
    owners = [index for index, feature in enumerate(schema.features) if feature.is_categorical]
    if not lists or len(lists) != len(owners):
        return schema
    infos = [parse_feature_info(text) for text in feature_infos]
    # A category column can also be split as a number; its range is then that of the codes.
    ranges = {(0, len(values) - 1) for values in lists}
    if any(info and not info.values and (info.low, info.high) in ranges for info in infos):
        return schema
    features = list(schema.features)
    for index, values in zip(owners, lists, strict=True):
        info = infos[index]
        if info and info.high >= len(values):
            return schema
        features[index] = replace(features[index], categories=values)
    return replace(schema, features=tuple(features), loose_categories=())
