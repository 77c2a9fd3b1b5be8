"""Joining the models of all members and folds into one pipeline and one forest.

Each fold keeps the target statistics that its trees were trained on. Statistics of all rows would
put categories of like means in another order, and the trees would take them for each other.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbeam.features.pipeline import Pipeline
from hornbeam.features.stage import Stage
from hornbeam.features.statistics import Lookup, StatisticsStage
from hornbeam.model.forest import Forest
from hornbeam.model.tree import Tree
from hornbeam.runtime.kernel import Array


class Weighted(NamedTuple):
    forest: Forest
    weight: float
    fold: int = 0


def joined_pipeline(by_fold: Sequence[Pipeline]) -> tuple[Pipeline, list[Array]]:
    """One pipeline with the outputs of all, and for each fold where its own outputs are in it."""
    pipeline, count = by_fold[0].split()[0], len(by_fold)
    places = [list(range(len(pipeline.outputs.features))) for _ in by_fold]
    for stages in zip(*(each.split()[1] for each in by_fold), strict=True):
        start, is_shared = len(pipeline.outputs.features), all(s is stages[0] for s in stages)
        pipeline = pipeline.then(stages[0] if is_shared else _side_by_side(stages))
        added = np.arange(start, len(pipeline.outputs.features))
        for fold, own in enumerate(places):
            own += (added if is_shared else added[fold::count]).tolist()
    return pipeline, [np.array(own, np.int32) for own in places]


def _side_by_side(stages: Sequence[Stage]) -> StatisticsStage:
    """Each column becomes one for each fold, so that a row's key is still looked up once."""
    by_fold = [stage.lookups for stage in stages if isinstance(stage, StatisticsStage)]
    lookups = []
    for same in zip(*by_fold, strict=True):
        keys = np.unique(np.concatenate([lookup.keys for lookup in same]))
        rows = [np.append(lookup.rows_of(keys), len(lookup.keys)) for lookup in same]
        values = np.stack([x.values[at] for x, at in zip(same, rows, strict=True)], axis=2)
        names = tuple(f"{name}_in_fold_{n}" for name in same[0].names for n in range(len(same)))
        lookups.append(Lookup(same[0].positions, names, keys, values.reshape(len(keys) + 1, -1)))
    return StatisticsStage(tuple(lookups))


def joined_forest(parts: Sequence[Weighted], pipeline: Pipeline, places: Sequence[Array]) -> Forest:
    """The forest whose raw score is the weighted sum of the parts'.

    Their rounds are interleaved, so that its first rounds are a rough model too.
    """
    rounds = sorted(
        (number / part.forest.num_rounds, index, number)
        for index, part in enumerate(parts)
        for number in range(part.forest.num_rounds)
    )
    trees = []
    for _, index, number in rounds:
        forest, weight, fold = parts[index]
        trees += _moved(forest.trees_of(number, 1), places[fold], weight)
    width = len(pipeline.outputs.features)
    infos, signs = ["none"] * width, parts[0].forest.monotone_constraints
    for forest, _, fold in parts:
        for place, info in zip(places[fold].tolist(), forest.feature_infos, strict=False):
            infos[place] = info if info != "none" else infos[place]
    return replace(
        parts[0].forest.copy(),
        trees=trees,
        schema=pipeline.outputs,
        feature_infos=infos,
        # Only inputs are constrained, and they come first.
        monotone_constraints=[*signs, *[0] * width][:width] if signs else [],
        state={},
    )


def _moved(trees: Sequence[Tree], places: Array, weight: float) -> list[Tree]:
    """A round's trees, scaled, on the joined features. Those that shared their splits still do."""
    features = {id(tree.split_feature): places[tree.split_feature] for tree in trees}
    moved = []
    for tree in trees:
        linear = tree.linear and replace(tree.linear, features=places[tree.linear.features])
        split_feature, gain = features[id(tree.split_feature)], tree.split_gain * weight
        tree = replace(tree, split_feature=split_feature, split_gain=gain, linear=linear)
        moved.append(tree.scaled(weight))
    return moved
