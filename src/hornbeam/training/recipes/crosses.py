"""Which columns to combine: those that a short trial training finds most useful."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from hornbeam.boosting.trainer import Trainer
from hornbeam.boosting.training_set import TrainingSet
from hornbeam.columns.schema import Feature
from hornbeam.comm import Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.data.targets import Targets
from hornbeam.features.crosses import Cross
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.reports.inspection import feature_importance
from hornbeam.params import Config, parse_params
from hornbeam.runtime.kernel import Array
from hornbeam.training.recipes.statistics import Outcomes

_TRIAL_ROUNDS = 20
_TRIAL = {"learning_rate": 0.2, "num_leaves": 16, "feature_fraction_bynode": 0.7, "verbosity": -1}
_INSTANTS = ("date", "timestamp")
# By how many of the two are instants: of those, only the time between them means anything.
_OPERATIONS = ("-+/", "", "-")


def trial_gains(data: BinnedData, outcomes: Outcomes, config: Config, comm: Communicator) -> Array:
    """Each feature's gain in a few rounds of least squares, which suits a label of any kind."""
    label = outcomes.values if len(outcomes.names) > 1 else np.nan_to_num(outcomes.values[:, 0])
    targets = Targets(np.ascontiguousarray(label), outcomes.weight)
    params = _TRIAL | {"num_threads": config.num_threads, "tree_output": "shared"}
    trainer = Trainer(parse_params(params), TrainingSet(data, targets), comm)
    for _ in range(_TRIAL_ROUNDS):
        trainer.update()
    return feature_importance(trainer.forest, "gain")


def best_columns(
    pipeline: Pipeline, gains: Array, data: BinnedData, count: int, left_alone: Collection[int]
) -> tuple[list[int], list[int]]:
    """The positions of the best few categories, and of the `count` best numbers, best first.

    `gains` are by output of `pipeline`, whose inputs in `left_alone` take no part.
    """
    features, by_input = pipeline.inputs.features, pipeline.by_input(gains)
    ranked = np.argsort(-by_input, kind="stable")[: np.count_nonzero(by_input > 0)].tolist()
    ranked = [at for at in ranked if at not in left_alone and features[at].kind != "text"]
    categories = [at for at in ranked if features[at].is_categorical]
    numbers = [at for at in ranked if not features[at].is_categorical and data.num_bins(at) > 2]
    return categories[: max(2, count * 2 // 3)], numbers[:count]


def crosses_of(numbers: Sequence[int], features: Sequence[Feature]) -> tuple[Cross, ...]:
    return tuple(
        Cross(left, operation, right)
        for left, right in itertools.combinations(numbers, 2)
        for operation in _OPERATIONS[sum(features[at].kind in _INSTANTS for at in (left, right))]
    )
