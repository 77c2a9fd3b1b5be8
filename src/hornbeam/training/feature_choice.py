"""Choosing the columns that get target statistics, and those that are crossed."""

import itertools
from collections.abc import Collection, Iterable

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.comm import SUM, Communicator
from hornbeam.features.crosses import CrossStage
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.stage import ColumnReader, read_column
from hornbeam.features.statistics import KEY_BITS, StatisticsStage, keys_of
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.training.derive import FixedRecipe, Recipe
from hornbeam.training.prepared import Prepared
from hornbeam.training.recipes.crosses import best_columns, crosses_of, trial_gains
from hornbeam.training.recipes.statistics import Group, Outcomes, StatisticsRecipe

# Statistics serve categories from this many values. With more than the second, they serve alone:
# a split among many categories overfits.
_FEWEST_LEVELS, _MOST_LEVELS_SPLIT = 5, 8
# Two categories are not combined if their combinations average fewer rows than this.
_ROWS_A_PAIR = 2
_ROWS_A_CODE = 5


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
        recipes.append(
            FixedRecipe(StatisticsRecipe(tuple(by_category)).fit(read, outcomes, comm)[0])
        )
    crosses = crosses_of(numbers, features)
    return [*recipes, FixedRecipe(CrossStage(crosses))] if crosses else recipes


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


def replaced_categories(
    pipeline: Pipeline, view: FeatureSource, comm: Communicator
) -> Collection[int]:
    """The categories that trees do not split, because the pipeline has statistics for them."""
    lookups = (x for s in pipeline.stages if isinstance(s, StatisticsStage) for x in s.lookups)
    alone = {x.positions[0] for x in lookups if len(x.positions) == 1 and x.subtracted_from is None}
    return alone & choose_statistics(category_sizes(view, comm))[1] if alone else ()
