"""Fitting the model of a regression's errors, from which its intervals come."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.boosting.statistics.sums import exact_mean
from hornbeam.boosting.training_set import bin_features
from hornbeam.columns.features import as_features
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets, row_keys
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.intervals import ErrorModel, scale_features
from hornbeam.params import parse_params
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import exp_of
from hornbeam.tasks.task import Labels
from hornbeam.training.fitting.folds import stratified_folds
from hornbeam.training.fitting.joining import Weighted, joined_forest
from hornbeam.training.fitting.trials import Split, Trial, best_rounds
from hornbeam.training.prepared import Prepared

_FEWEST_ROWS = 4
_ERRORS_KEPT = 501
# No row's error is taken for less than this share of the mean, so that no interval is a point.
_LEAST_ERROR = 0.02
_PARAMS = {
    "objective": "gamma",
    "num_iterations": 50,
    "learning_rate": 0.15,
    "num_leaves": 6,
    "min_data_in_leaf": 40,
    "feature_fraction_bynode": 0.6,
    "early_stopping_round": 10,
    "verbosity": -1,
}


def fit_error_model(
    held: Prepared, predicted: Array, num_trees: int, threads: int, comm: Communicator
) -> ErrorModel | None:
    """`predicted` are out-of-fold predictions for `held`, whose features use no label. Collective.

    Each half of the rows gives the scale of the other's errors, which so stay honest.
    """
    counted = np.arange(len(predicted))
    if held.targets.weight is not None:
        counted = np.flatnonzero(held.targets.weight)
    if comm.allreduce(np.int64(len(counted)), SUM) < _FEWEST_ROWS:
        return None
    held, predicted, params = (
        held.take(counted),
        predicted[counted],
        {**_PARAMS, "num_threads": threads},
    )
    errors, keys = held.targets.label - predicted, row_keys(held.targets, comm)
    least = _LEAST_ERROR * exact_mean(np.abs(errors), None, comm) or 1e-100
    rows = _with_predictions(
        held, predicted, Targets(np.abs(errors) + least, row_id=keys), params, comm
    )
    halves = stratified_folds(np.zeros(len(keys)), keys, False, 2, 0, comm)
    sides = [np.flatnonzero(halves == half) for half in (0, 1)]
    parts = [rows.take(side) for side in sides]
    trials = [Trial(params, Split(parts[1 - half], parts[half]), "", comm) for half in (0, 1)]
    rounds, _ = best_rounds(trials)
    forests = [trial.forest(rounds) for trial in trials]
    for side, trial, forest in zip(sides, trials, forests, strict=True):
        errors[side] /= exp_of(trial.held_scores(forest.trees)[0])
    every = np.sort(np.concatenate(comm.allgather(errors)))
    kept = np.linspace(0, len(every) - 1, min(len(every), _ERRORS_KEPT)).round().astype(np.int64)
    places = [np.arange(rows.data.num_features, dtype=np.int32)]
    scale = joined_forest([Weighted(forest, 0.5) for forest in forests], rows.pipeline, places)
    scale = replace(scale, parameters={}, feature_infos=[])
    return ErrorModel(scale, every[kept], len(every), num_trees)


def _with_predictions(
    held: Prepared,
    predicted: Array,
    targets: Targets,
    params: Mapping[str, Any],
    comm: Communicator,
) -> Prepared:
    assert held.view is not None
    view = scale_features(held.view, predicted, held.data.num_features)
    config = parse_params({**held.binning, **params, "max_bin_by_feature": ()})
    added = bin_features(as_features(predicted[:, np.newaxis]), targets, config, comm)
    data = held.data.beside(added).with_schema(view.schema)
    return Prepared(Pipeline(view.schema), data, targets, Labels(), {}, view)
