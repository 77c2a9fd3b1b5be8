"""The schema of a training: one for all ranks, and in step with the model that it continues."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.columns.declarations import declare
from hornbeam.columns.matching import check_width, locate_features
from hornbeam.columns.schema import Feature, Schema, merge_schemas
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator


def shared_schema(own: Schema, source: FeatureSource, comm: Communicator) -> Schema:
    """The schema of all ranks' rows. A column of no values, whose type is a guess, has no say."""
    if comm.size == 1:
        return own
    schemas = [Schema.from_json(each) for each in comm.allgather_json(own.to_json())]
    by_feature = enumerate(zip(*(schema.features for schema in schemas), strict=False))
    disputed = [
        at for at, features in by_feature if len({f.kind for f in features} - {"empty"}) > 1
    ]
    if disputed:
        blanks = comm.allgather_json(_without_values(source, disputed))
        nowhere = set(disputed).intersection(*blanks)
        schemas = [_emptied(s, {*b} - nowhere) for s, b in zip(schemas, blanks, strict=True)]
    return _with_zones(merge_schemas(schemas), own, comm)


def _with_zones(shared: Schema, own: Schema, comm: Communicator) -> Schema:
    """Each column gets the time zone of the lowest rank that knows one."""
    zones = [(at, feature.zone) for at, feature in enumerate(own.features) if feature.zone]
    features = list(shared.features)
    for share in reversed(comm.allgather_json(zones)):
        for position, zone in share:
            features[position] = replace(features[position], zone=zone)
    return replace(shared, features=tuple(features))


def _without_values(source: FeatureSource, positions: list[int]) -> list[int]:
    for batch in source.batches():
        places = [(part, index) for part in batch.parts for index in range(part.shape[1])]
        positions = [at for at in positions if _is_blank(*places[at])]
    return positions


def _is_blank(part: Any, index: int) -> bool:
    return (
        not hasattr(part, "toarray")
        and part.dtype != object
        and bool(np.isnan(part[:, index]).all())
    )


def _emptied(schema: Schema, positions: set[int]) -> Schema:
    features = (
        replace(feature, kind="empty", categories=None) if at in positions else feature
        for at, feature in enumerate(schema.features)
    )
    return replace(schema, features=tuple(features))


def continued_schema(model: Schema, data: Schema) -> Schema:
    """The schema under which `model` trains on: its own, with the new categories of `data` last."""
    if model == data or model.loose_categories:
        return model
    if data.named:
        positions = locate_features(model, data.names)
        if not model.named:  # from now on, frames can be matched by name
            model = declare(model, [data.features[at].name for at in positions], None)
    else:
        check_width(model, len(data.features))
        positions = list(range(len(data.features)))
    pairs = zip(model.features, positions, strict=True)
    return replace(model, features=tuple(_continued(old, data.features[at]) for old, at in pairs))


def _continued(old: Feature, new: Feature) -> Feature:
    if old.kind == "empty" or (old.kind == "number" and new.takes_numbers and new.is_categorical):
        return replace(old, kind=new.kind, categories=new.categories)
    if not old.is_categorical or old.categories is None or new.categories is None:
        return old
    # Values of another type are a mistake, not new categories. `as_features` will refuse them.
    is_text = {isinstance(value, str) for value in old.categories} or {True, False}
    unseen = (v for v in new.categories if v not in old.codes and isinstance(v, str) in is_text)
    return replace(old, categories=(*old.categories, *unseen))
