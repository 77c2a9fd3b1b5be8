"""Whatever `Dataset` and `predict` accept as data, opened as a `FeatureSource`."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.api.errors import MissingFileError
from hornbeam.api.sequence import SequenceSource, sequences_in
from hornbeam.columns.features import declare
from hornbeam.columns.matching import check_width, locate_features
from hornbeam.columns.schema import Feature, Schema, merge_schemas
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.comm import Communicator
from hornbeam.runtime.kernel import Array

_FILE_FIELDS = ("label", "weight", "group", "init_score", "position")


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


@contextlib.contextmanager
def reading(path: Any) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise MissingFileError(f"The data file {error.filename or path} does not exist.") from None


def open_data(
    data: Any,
    values: Mapping[str, Any],
    schema: Schema | None,
    label_given: bool,
    text: Iterable[Any] = (),
    usual_label: int = 0,
) -> tuple[Any, dict[str, Any], int | None]:
    """`data` as `as_features` takes it; and a file's labels and such, and its label's column."""
    if is_path(data):
        from hornbeam.columns.files import open_table, options_of  # loads PyArrow

        options = options_of(data)
        as_text = {name: "category" for name in text if isinstance(name, str)}
        options = dataclasses.replace(options, types={**options.types, **as_text})
        with reading(data):
            table = open_table(
                data, values, schema=schema, options=options,
                label_given=label_given, usual_label=usual_label,
            )  # fmt: skip
        fields = {name: getattr(table, name) for name in _FILE_FIELDS}
        return table.source, fields, table.label_index
    if parts := sequences_in(data):
        return SequenceSource.of(parts), {}, None
    return data, {}, None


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
    return merge_schemas(schemas)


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


@dataclass(frozen=True)
class ChosenRows:
    """The rows of `whole` at `indices`, which are in ascending order."""

    whole: FeatureSource
    indices: Array

    @property
    def schema(self) -> Schema:
        return self.whole.schema

    @property
    def num_rows(self) -> int:
        return len(self.indices)

    def batches(self) -> Iterator[Batch]:
        start = 0
        for batch in self.whole.batches():
            first, last = np.searchsorted(self.indices, [start, start + batch.num_rows])
            rows = self.indices[first:last] - start
            start += batch.num_rows
            if len(rows):
                yield Batch(len(rows), tuple(part[rows] for part in batch.parts))


def take_raw(data: Any, indices: Array) -> Any:
    """Rows of the user's table, in the table's own type."""
    if parts := sequences_in(data):
        chosen = ChosenRows(SequenceSource.of(parts), indices)
        return np.concatenate([batch.parts[0] for batch in chosen.batches()])
    if is_path(data):
        return data
    if hasattr(data, "iloc"):
        return data.iloc[indices]
    if hasattr(data, "column_names"):
        return data.take(indices)
    if hasattr(data, "tocsr"):
        return data.tocsr()[indices]
    if isinstance(data, list):
        return np.vstack(data)[indices]
    return data[indices]


def join_raw(left: Any, right: Any, names: list[str]) -> Any:
    """Two of the user's tables side by side, in the type of the first; None if there is no way."""
    tables = (left, right)
    if not all(
        isinstance(t, np.ndarray) or hasattr(t, "tocsr") or hasattr(t, "iloc") for t in tables
    ):
        return None
    if hasattr(left, "tocsr"):
        from scipy import sparse

        return sparse.hstack([left, sparse.csr_array(right)], format=left.format)
    right = right.toarray() if hasattr(right, "tocsr") else right
    if isinstance(left, np.ndarray):
        return np.hstack([left, right])
    import pandas as pd

    beside = pd.concat([left, pd.DataFrame(right).set_axis(left.index)], axis=1)
    return beside.set_axis(names, axis=1)
