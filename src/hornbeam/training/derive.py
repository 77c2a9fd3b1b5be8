"""Adding features that are made with the help of labels to rows that are already binned."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from hornbeam.boosting.training_set import bin_features
from hornbeam.columns.features import MemorySource
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.columns.views import Beside, FirstColumns
from hornbeam.comm import MAX, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.data.targets import Targets, row_keys
from hornbeam.features.crosses import CrossStage
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.stage import ColumnReader, Stage, read_column
from hornbeam.features.statistics import StatisticsStage
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind
from hornbeam.tasks.task import Labels
from hornbeam.training.prepared import Prepared
from hornbeam.training.recipes.statistics import Outcomes, StatisticsRecipe, outcomes_of

# Derived features are many and smooth, and the search for a split takes time for every bin.
_DERIVED_BINS = 63


@dataclass(frozen=True)
class FixedRecipe:
    """The recipe for a stage that holds nothing of the labels, and so serves any rows as it is."""

    stage: StatisticsStage | CrossStage

    def fit(
        self, read: ColumnReader, outcomes: Outcomes, comm: Communicator
    ) -> tuple[Stage, list[Array]]:
        return self.stage, self.stage.columns(read)


Recipe: TypeAlias = StatisticsRecipe | FixedRecipe


def reader_of(source: FeatureSource) -> ColumnReader:
    return functools.cache(functools.partial(read_column, source))


def outcomes_for(
    targets: Targets, labels: Labels | None, config: Config, comm: Communicator
) -> Outcomes:
    num_classes = len(labels.classes or ()) if labels else 0
    if not num_classes and config.spec.kind is Kind.MULTICLASS:
        last = comm.allreduce(np.array(targets.label.max(initial=0)), MAX)
        num_classes = min(int(last) + 1, max(config.num_class, 1000))
    return outcomes_of(targets, num_classes, query_keys(targets, comm), comm)


def query_keys(targets: Targets, comm: Communicator) -> Array:
    """Each row's key, or the least in its query, so that a query is never parted."""
    keys = row_keys(targets, comm)
    if targets.group_offsets is None or not len(keys):
        return keys
    bounds = np.unique(targets.group_offsets)
    return np.repeat(np.minimum.reduceat(keys, bounds[:-1]), np.diff(bounds))


@dataclass(frozen=True)
class Extension:
    """Fitted stages, and the bins of the features that they add."""

    stages: tuple[Stage, ...]
    bins: BinnedData

    def applied(
        self, rows: Prepared, read: ColumnReader, config: Config, comm: Communicator
    ) -> Prepared:
        """Rows that the stages were not fitted on, with the new features."""
        columns = [values for stage in self.stages for values in _columns(stage, read)]
        return _extended(rows, self.stages, columns, config, comm, self.bins)[0]


def _columns(stage: Stage, read: ColumnReader) -> list[Array]:
    assert isinstance(stage, StatisticsStage | CrossStage)
    return stage.columns(read)


def fit_stages(
    recipes: Sequence[Recipe], read: ColumnReader, outcomes: Outcomes, comm: Communicator
) -> tuple[tuple[Stage, ...], list[Array]]:
    """The stages, and the columns to train on."""
    fitted = [recipe.fit(read, outcomes, comm) for recipe in recipes]
    return tuple(stage for stage, _ in fitted), [each for _, view in fitted for each in view]


def extend(
    rows: Prepared,
    recipes: Sequence[Recipe],
    read: ColumnReader,
    outcomes: Outcomes,
    config: Config,
    comm: Communicator,
) -> tuple[Prepared, Extension]:
    """Training rows with the recipes' features after their own, and how other rows get them."""
    stages, columns = fit_stages(recipes, read, outcomes, comm)
    extended, bins = _extended(rows, stages, columns, config, comm, None)
    return extended, Extension(stages, bins)


def _extended(
    rows: Prepared,
    stages: Sequence[Stage],
    columns: list[Array],
    config: Config,
    comm: Communicator,
    reference: BinnedData | None,
) -> tuple[Prepared, BinnedData]:
    pipeline, width = rows.pipeline.then(*stages), rows.data.num_features
    matrix, outputs = np.array(columns).T, pipeline.outputs
    schema = replace(outputs, features=outputs.features[width:])
    source = MemorySource(schema, len(matrix), (Batch(len(matrix), (matrix,)),))
    max_bin = min(config.max_bin, _DERIVED_BINS)
    plain = replace(config, max_bin=max_bin, max_bin_by_feature=(), forcedbins_filename="")
    added = bin_features(source, rows.targets, plain, comm, reference)
    data = rows.data.beside(added).with_schema(outputs)
    view = rows.view and Beside(rows.view, matrix, outputs)
    return replace(rows, pipeline=pipeline, data=data, view=view), added


def with_derived_bins(pipeline: Pipeline, config: Config) -> Config:
    """`config` for binning all of a pipeline's outputs at once, as `extend` would bin them."""
    first, width = len(pipeline.split()[0].outputs.features), len(pipeline.outputs.features)
    own = pipeline.widen(config).max_bin_by_feature or (config.max_bin,) * width
    derived = (min(config.max_bin, _DERIVED_BINS),) * (width - first)
    return replace(config, max_bin_by_feature=(*own[:first], *derived))


def training_view(
    pipeline: Pipeline, view: FeatureSource, outcomes: Outcomes, comm: Communicator
) -> FeatureSource:
    """The features on which to go on training a model, given what its pipeline makes of the rows.

    If they are the very rows that the statistics were taken from, none may see its own label.
    """
    first, stages = pipeline.split()
    earlier = FirstColumns(view, first.outputs)
    recipes = [_recipe_of(stage) for stage in stages]
    refitted, columns = fit_stages(recipes, reader_of(earlier), outcomes, comm)
    if first.then(*refitted).has_stages_of(pipeline):
        return Beside(earlier, np.array(columns).T, pipeline.outputs)
    if any(isinstance(stage, StatisticsStage) for stage in stages):
        log.warning(
            "The model's target statistics were taken from other rows than these, and are kept. "
            "If some of those rows are among these, they see their own labels: train anew instead."
        )
    return view


def _recipe_of(stage: Stage) -> Recipe:
    if isinstance(stage, StatisticsStage):
        return StatisticsRecipe.of(stage)
    assert isinstance(stage, CrossStage)
    return FixedRecipe(stage)
