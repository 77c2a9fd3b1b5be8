"""Text columns: from a table's inputs to the features that the trees see, and back.

The user's columns keep their positions, where a text column holds its texts' lengths. The text's
other features follow after the last input, and whatever is reported by feature is summed back.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.columns.features import MemorySource, as_features, declare
from hornbeam.columns.schema import Feature, Schema
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.errors import ModelFileError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array

if TYPE_CHECKING:
    from hornbeam.embedding.text_encoder import TextEncoder

VERSION = 1
EXTRAS_KEY = "text"

_PER_FEATURE = (
    "monotone_constraints",
    "feature_contri",
    "max_bin_by_feature",
    "cegb_penalty_feature_coupled",
    "cegb_penalty_feature_lazy",
)
_CONTRIBUTIONS_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class TextColumns:
    """Encoders by their columns' positions among `width` inputs. With none, nothing changes."""

    width: int = 0
    encoders: Mapping[int, "TextEncoder"] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.encoders)

    @staticmethod
    def of(forest: Forest) -> "TextColumns":
        if (document := forest.extras.get(EXTRAS_KEY)) is None:
            return NO_TEXT
        text: TextColumns
        decoded_from, text = forest.compiled.get(EXTRAS_KEY, (None, NO_TEXT))
        if decoded_from is not document:
            text = TextColumns.from_json(document, forest.num_features)
            forest.compiled[EXTRAS_KEY] = document, text
        return text

    def store(self, forest: Forest) -> None:
        if self:
            forest.extras[EXTRAS_KEY] = self.to_json()

    def to_json(self) -> dict[str, Any] | None:
        columns = [{"position": at, **encoder.to_json()} for at, encoder in self.encoders.items()]
        return {"version": VERSION, "inputs": self.width, "columns": columns} if self else None

    @staticmethod
    def from_json(document: Any, num_features: int) -> "TextColumns":
        if document is None:
            return NO_TEXT
        from hornbeam.embedding.text_encoder import TextEncoder

        try:
            if document["version"] != VERSION:
                raise ModelFileError(
                    f"The text columns have format {document['version']!r}, and this Hornbeam "
                    f"reads format {VERSION}. Upgrade Hornbeam."
                )
            width = range(num_features + 1).index(document["inputs"])
            columns = {range(width)[each["position"]]: each for each in document["columns"]}
            text = TextColumns(width, {at: TextEncoder.from_json(c) for at, c in columns.items()})
        except ModelFileError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise ModelFileError(f"The stored text columns are damaged: {error!r}.") from None
        if len(text.owners()) != num_features:
            raise ModelFileError("The stored text columns do not fit the model's features.")
        return text

    def owners(self) -> Array:
        """For each feature, the position of the input that it comes from."""
        more = [len(encoder.feature_names) - 1 for encoder in self.encoders.values()]
        return np.concatenate([np.arange(self.width), np.repeat([*self.encoders], more)])

    def inputs(self, schema: Schema) -> Schema:
        """The columns of the user's table, given the trees' features."""
        if not self:
            return schema
        features = list(schema.features[: self.width])
        for position in self.encoders:
            features[position] = replace(features[position], kind="text")
        return replace(schema, features=tuple(features))

    def features(self, inputs: Schema) -> Schema:
        """The trees' features, given the columns of the user's table."""
        if not self:
            return inputs
        features, taken = list(inputs.features), set(inputs.names)
        for position, encoder in self.encoders.items():
            features[position] = replace(features[position], kind="number", categories=None)
            for suffix in encoder.feature_names[1:]:
                name = f"{features[position].name}.{suffix}"
                while name in taken:
                    name += "_"
                taken.add(name)
                features.append(Feature(name))
        return replace(inputs, features=tuple(features))

    def renamed(self, schema: Schema, feature_name: Any) -> Schema:
        """`schema` with the user's names for the inputs."""
        return self.features(declare(self.inputs(schema), feature_name, None))

    def read(self, table: Any, schema: Schema, threads: int = 1) -> FeatureSource:
        """`table` as the features of `schema`. A source that has them already stays as it is."""
        own = getattr(table, "schema", None) if hasattr(table, "batches") else None
        if not self or (isinstance(own, Schema) and own.names == schema.names):
            return as_features(table, schema=schema, threads=threads)
        source = as_features(table, schema=self.inputs(schema), threads=threads)
        return _EncodedSource(schema, source, self)

    def widen(self, config: Config) -> Config:
        """`config` with its lists by input turned into lists by feature."""
        if not self:
            return config
        owners = self.owners().tolist()
        changes: dict[str, Any] = {}
        for name in _PER_FEATURE:
            values = getattr(config, name)
            if len(values) not in (0, self.width, len(owners)):
                raise ParameterError(f"{name} has {len(values)} values for {self.width} columns.")
            changes[name] = (
                tuple(values[at] for at in owners) if len(values) == self.width else values
            )
        for position in self.encoders if config.monotone_constraints else ():
            if config.monotone_constraints[position]:
                raise ParameterError(f"monotone_constraints must be 0 for text column {position}.")
        groups = (
            tuple(sorted({*group, *(index for index, at in enumerate(owners) if at in group)}))
            for group in config.interaction_constraints
        )
        return replace(config, interaction_constraints=tuple(groups), **changes)

    def by_input(self, values: Array) -> Array:
        """Sum the last axis from features to inputs. Anything after the features stays last."""
        if not self:
            return values
        owners = self.owners()
        summed = np.delete(values, slice(self.width, len(owners)), axis=-1)
        for position in self.encoders:
            summed[..., position] = values[..., np.flatnonzero(owners == position)].sum(axis=-1)
        return summed

    def contributions(
        self, source: FeatureSource, outputs: int, explain: Callable[[FeatureSource], Any]
    ) -> Array:
        """SHAP values by input. Those by feature are many, so `explain` gets few rows at a time."""
        columns = len(source.schema.features) + 1
        step = max(1, _CONTRIBUTIONS_AT_ONCE // (outputs * columns))
        pieces = [np.empty((0, outputs, self.width + 1))]
        for batch in source.batches():
            for start in range(0, batch.num_rows, step):
                parts = tuple(_dense(part[start : start + step]) for part in batch.parts)
                size = len(parts[0])
                values = explain(MemorySource(source.schema, size, (Batch(size, parts),)))
                pieces.append(self.by_input(values.reshape(size, outputs, columns)))
        return np.concatenate(pieces).reshape(-1, outputs * (self.width + 1))


NO_TEXT = TextColumns()


def _dense(part: Any) -> Any:
    return part.toarray() if hasattr(part, "toarray") else part


def part_numbers(batch: Batch) -> dict[int, int]:
    """Which part begins at each position. A text column is always a part of its own."""
    starts = itertools.accumulate((part.shape[1] for part in batch.parts), initial=0)
    return {start: number for number, start in enumerate(starts)}


class _EncodedSource:
    def __init__(self, schema: Schema, inputs: FeatureSource, text: TextColumns) -> None:
        self.schema, self.num_rows = schema, inputs.num_rows
        self._inputs, self._text = inputs, text
        self._whole: Batch | None = None

    def batches(self) -> Iterator[Batch]:
        if self._whole is not None:
            return iter([self._whole])
        return map(self._encode, self._inputs.batches())

    def _encode(self, batch: Batch) -> Batch:
        parts, numbers = list(batch.parts), part_numbers(batch)
        for position, encoder in self._text.encoders.items():
            distinct: dict[str | None, int] = {}
            texts = parts[numbers[position]][:, 0]
            rows = np.array([distinct.setdefault(text, len(distinct)) for text in texts], np.int64)
            dense, tokens = encoder.encode(list(distinct))
            if len(distinct) < len(rows):
                dense, tokens = dense[rows], tokens[rows]
            parts[numbers[position]] = dense[:, :1]
            parts += [part for part in (dense[:, 1:], tokens) if part.shape[1]]
        encoded = Batch(batch.num_rows, tuple(parts))
        # Binning reads its source twice, and a table in memory need not be encoded again.
        if batch.num_rows == self.num_rows:
            self._whole = encoded
        return encoded
