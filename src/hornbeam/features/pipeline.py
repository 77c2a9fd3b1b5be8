"""`Pipeline`: from the user's columns to the features that the trees see, and back.

The inputs keep their positions, and derived features follow them. Whatever is reported by feature
is summed back to the inputs; a feature made of two is shared equally between them.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.columns.declarations import declare
from hornbeam.columns.features import as_features
from hornbeam.columns.schema import Feature, Schema
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.errors import ParameterError
from hornbeam.features.calendar import CalendarStage
from hornbeam.features.stage import Stage
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array

# The parameters with a value for each feature, and how a derived feature gets its own.
_BY_FEATURE: dict[str, Callable[[list[Any]], Any]] = {
    "monotone_constraints": max,
    "feature_contri": min,
    "max_bin_by_feature": max,
    "cegb_penalty_feature_coupled": sum,
    "cegb_penalty_feature_lazy": sum,
}


@dataclass(frozen=True, eq=False)
class Pipeline:
    inputs: Schema
    stages: tuple[Stage, ...] = ()

    @functools.cached_property
    def _layout(self) -> tuple[Schema, list[tuple[int, ...]]]:
        features = [
            replace(feature, kind="number", categories=None) if feature.kind == "text" else feature
            for feature in self.inputs.features
        ]
        origins: list[tuple[int, ...]] = [(at,) for at in range(len(features))]
        taken = set(self.inputs.names)
        for stage in self.stages:
            for name, sources in stage.derived(tuple(features)):
                if not all(type(at) is int and at >= 0 for at in sources):
                    raise ValueError(f"{name} is made of the features {sources}")
                while name in taken:
                    name += "_"
                taken.add(name)
                features.append(Feature(name))
                origins.append(tuple(sorted({at for each in sources for at in origins[each]})))
        return replace(self.inputs, features=tuple(features)), origins

    @property
    def outputs(self) -> Schema:
        """The features that the trees see."""
        return self._layout[0] if self.stages else self.inputs

    @property
    def origins(self) -> list[tuple[int, ...]]:
        """For each output, the positions of the inputs that it comes from."""
        return self._layout[1]

    @property
    def uses_labels(self) -> bool:
        return any(stage.uses_labels for stage in self.stages)

    def then(self, *stages: Stage) -> "Pipeline":
        return Pipeline(self.inputs, (*self.stages, *stages))

    def split(self) -> tuple["Pipeline", tuple[Stage, ...]]:
        """The pipeline up to the first stage that uses labels, and the stages from there on."""
        free = tuple(itertools.takewhile(lambda stage: not stage.uses_labels, self.stages))
        return Pipeline(self.inputs, free), self.stages[len(free) :]

    def renamed(self, feature_name: Any) -> "Pipeline":
        """With the user's names for the inputs."""
        return replace(self, inputs=declare(self.inputs, feature_name, None))

    def has_stages_of(self, other: "Pipeline") -> bool:
        ours, theirs = self.stages, other.stages
        return len(ours) == len(theirs) and all(
            a is b or a.to_json() == b.to_json() for a, b in zip(ours, theirs, strict=True)
        )

    def read(self, table: Any, threads: int = 1) -> FeatureSource:
        """The outputs for a table of inputs, whose columns are matched by name."""
        source = self.read_inputs(table, threads)
        return StagedSource(self.outputs, source, self.stages) if self.stages else source

    def read_inputs(self, table: Any, threads: int) -> FeatureSource:
        source = as_features(table, schema=self.inputs, threads=threads)
        for stage in self.stages:
            if isinstance(stage, CalendarStage):
                stage.warn_of_lost_zones(table, self.inputs.features)
        return source

    def by_input(self, values: Array) -> Array:
        """Sum the last axis from outputs to inputs. Anything after the outputs stays last."""
        if not self.stages:
            return values
        summed = np.delete(values, slice(len(self.inputs.features), len(self.origins)), axis=-1)
        for position, (outputs, sharers) in self._shares.items():
            total = (values[..., outputs] / sharers).sum(axis=-1)
            summed[..., position] = total if values.dtype.kind == "f" else np.rint(total)
        return summed

    @functools.cached_property
    def _shares(self) -> dict[int, tuple[Array, Array]]:
        """For each input that others derive from: its outputs, and how many inputs each has."""
        width, by_input = len(self.inputs.features), dict[int, list[int]]()
        for output, origins in enumerate(self.origins[width:], width):
            for position in origins:
                by_input.setdefault(position, [position]).append(output)
        return {
            position: (np.array(outputs), np.array([len(self.origins[at]) for at in outputs]))
            for position, outputs in by_input.items()
        }

    def widen(self, config: Config) -> Config:
        """`config` with its lists by input turned into lists by output."""
        if not self.stages:
            return config
        width, origins = len(self.inputs.features), self.origins
        changes: dict[str, Any] = {}
        for name, combine in _BY_FEATURE.items():
            values = getattr(config, name)
            if len(values) not in (0, width, len(origins)):
                raise ParameterError(f"{name} has {len(values)} values for {width} columns.")
            if len(values) == width:
                changes[name] = tuple(combine([values[at] for at in own]) for own in origins)
        texts = (at for at, feature in enumerate(self.inputs.features) if feature.kind == "text")
        for position in (*texts, *self._shares) if config.monotone_constraints else ():
            if config.monotone_constraints[position]:
                feature = self.inputs.features[position]
                raise ParameterError(
                    f"monotone_constraints must be 0 for {feature.kind} column {position} "
                    f"({feature.name!r}), since other features are derived from it."
                )
        groups = (
            tuple(sorted({*group, *(at for at, own in enumerate(origins) if {*own} <= {*group})}))
            for group in config.interaction_constraints
        )
        return replace(config, interaction_constraints=tuple(groups), **changes)


class StagedSource:
    """The batches of `inputs`, after each stage in turn."""

    def __init__(self, schema: Schema, inputs: FeatureSource, stages: Sequence[Stage]) -> None:
        self.schema, self.num_rows = schema, inputs.num_rows
        self._inputs, self._stages = inputs, stages
        self._whole: Batch | None = None

    def batches(self) -> Iterator[Batch]:
        if self._whole is not None:
            return iter([self._whole])
        return map(self._apply, self._inputs.batches())

    def _apply(self, batch: Batch) -> Batch:
        for stage in self._stages:
            batch = stage.apply(batch)
        # Binning reads its source twice, and a table in memory need not be encoded again.
        if batch.num_rows == self.num_rows:
            self._whole = batch
        return batch
