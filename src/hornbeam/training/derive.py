"""Adding features that are made with the help of labels to rows that are already binned."""

import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from hornbeam.boosting.training_set import bin_features
from hornbeam.columns.features import MemorySource
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.columns.views import Beside, FirstColumns
from hornbeam.comm import MAX, SUM, Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.data.targets import Targets, row_keys
from hornbeam.features.crosses import CrossStage
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.stage import ColumnReader, Stage, read_column
from hornbeam.features.statistics import KEY_BITS, StatisticsStage, keys_of
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind
from hornbeam.tasks.task import Labels
from hornbeam.training.prepared import Prepared
from hornbeam.training.recipes.crosses import best_columns, crosses_of, trial_gains
from hornbeam.training.recipes.statistics import Group, Outcomes, StatisticsRecipe, outcomes_of

# Statistics serve categories from this many values. With more than the second, they serve alone:
# a split among many categories overfits.
_FEWEST_LEVELS, _MOST_LEVELS_SPLIT = 5, 8
# Two categories are not combined if their combinations average fewer rows than this.
_ROWS_A_PAIR = 2
_ROWS_A_CODE = 5
# Derived features are many and smooth, and the search for a split takes time for every bin.
_DERIVED_BINS = 63


@dataclass(frozen=True)
class Ready:
    """The recipe for a stage that holds nothing of the labels, and so serves any rows as it is."""

    stage: StatisticsStage | CrossStage

    def fit(
        self, read: ColumnReader, outcomes: Outcomes, comm: Communicator
    ) -> tuple[Stage, list[Array]]:
        return self.stage, self.stage.columns(read)


Recipe: TypeAlias = StatisticsRecipe | Ready


def reader_of(source: FeatureSource) -> ColumnReader:
    return functools.cache(functools.partial(read_column, source))


def constrained_inputs(config: Config) -> set[int]:
    """The inputs from which nothing may be derived, lest it break their monotone constraint."""
    return {position for position, sign in enumerate(config.monotone_constraints) if sign}


def category_sizes(view: FeatureSource, comm: Communicator) -> dict[int, int]:
    """How many values each categorical feature has, on all ranks together."""
    sizes = {}
    for position, feature in enumerate(view.schema.features):
        if feature.is_categorical and feature.categories is not None:
            sizes[position] = len(feature.categories)
        elif feature.is_categorical:
            sizes[position] = _count_keys([read_column(view, position)], comm)
    return sizes


def choose_statistics(sizes: dict[int, int]) -> tuple[list[Recipe], set[int]]:
    """The recipe for categories of these sizes, and those of them that trees are not to split."""
    groups = tuple(Group((at,)) for at, size in sizes.items() if size >= _FEWEST_LEVELS)
    replaced = {position for position, size in sizes.items() if size > _MOST_LEVELS_SPLIT}
    return [StatisticsRecipe(groups)] if groups else [], replaced


def choose_combinations(
    rows: Prepared,
    read: ColumnReader,
    outcomes: Outcomes,
    count: int,
    config: Config,
    comm: Communicator,
) -> list[Recipe]:
    """The recipes that combine the most useful `count` columns of `rows`."""
    gains = trial_gains(rows.data, outcomes, config, comm)
    categories, numbers = best_columns(
        rows.pipeline, gains, rows.data, count, constrained_inputs(config)
    )
    total, features = (
        int(comm.allreduce(np.int64(rows.data.num_rows), SUM)),
        rows.pipeline.inputs.features,
    )
    pairs = itertools.combinations(sorted(categories), 2)
    groups: list[tuple[int, ...]]
    groups = [pair for pair in pairs if _count_keys(map(read, pair), comm) <= total / _ROWS_A_PAIR]
    groups += [
        (at,)
        for at in numbers
        if features[at].kind == "number" and _may_be_codes(read(at), total, comm)
    ]
    recipes: list[Recipe] = [StatisticsRecipe(tuple(map(Group, groups)))] if groups else []
    if by_category := [Group((at,), n) for at in categories[:2] for n in numbers[: count // 2]]:
        recipes.append(Ready(StatisticsRecipe(tuple(by_category)).fit(read, outcomes, comm)[0]))
    crosses = crosses_of(numbers, features)
    return [*recipes, Ready(CrossStage(crosses))] if crosses else recipes


def _may_be_codes(values: Array, total_rows: int, comm: Communicator) -> bool:
    """Whether numbers are whole and often repeated, as those of shops or of postal areas are."""
    known = values[~np.isnan(values)]
    are_whole = bool(
        ((known >= 0) & (known < 2 ** (KEY_BITS - 1)) & (known == np.floor(known))).all()
    )
    if not all(comm.allgather_json(are_whole)):
        return False
    return _MOST_LEVELS_SPLIT < _count_keys([values], comm) <= total_rows / _ROWS_A_CODE


def _count_keys(columns: Iterable[Array], comm: Communicator) -> int:
    own = np.unique(keys_of(list(columns)))
    return len(np.unique(np.concatenate(comm.allgather(own))))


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
    return Ready(stage)


def replaced_categories(
    pipeline: Pipeline, view: FeatureSource, comm: Communicator
) -> Collection[int]:
    """The categories that trees do not split, because the pipeline has statistics for them."""
    lookups = (x for s in pipeline.stages if isinstance(s, StatisticsStage) for x in s.lookups)
    alone = {x.positions[0] for x in lookups if len(x.positions) == 1 and x.subtracted_from is None}
    return alone & choose_statistics(category_sizes(view, comm))[1] if alone else ()
