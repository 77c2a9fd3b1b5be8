"""How a `fit` measures its members: on folds, on the latest rows, or on the user's own."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.features.stage import read_column
from hornbeam.params import Config
from hornbeam.runtime.display import counted
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind, LabelRule
from hornbeam.training.fitting.folds import NEVER_HELD, grouped_folds, latest_rows, stratified_folds
from hornbeam.training.fitting.plan import Plan
from hornbeam.training.fitting.request import Request
from hornbeam.training.fitting.rows import Fold, Part
from hornbeam.training.prepared import Prepared
from hornbeam.training.time_order import time_ordered_column

_LATEST_SHARE = 0.2


@dataclass(frozen=True)
class Holdouts:
    folds: list[Fold]
    held: Prepared  # the held-out rows of all folds, in the table's order
    places: list[Array]  # of each fold's rows in `held`
    title: str  # what to call those rows
    remark: str
    retrains: bool = False  # whether the model is then trained on all rows
    are_typical: bool = False  # whether `held` is a random share of the training rows


def own_holdout(whole: Fold, valid: Prepared, comm: Communicator) -> Holdouts:
    size = valid.data.num_rows
    title = counted(int(comm.allreduce(np.int64(size), SUM)), "validation row")
    fold = replace(whole, held=Part.of(valid))
    return Holdouts([fold], valid, [np.arange(size)], title, f"Measuring on {title}.")


def choose_holdouts(
    whole: Fold, request: Request, plan: Plan, config: Config, comm: Communicator
) -> Holdouts:
    """Collective."""
    rows, times = whole.train.rows, request.time
    assert rows.view is not None
    cause = "Times are given"
    keys, are_grouped = whole.outcomes.keys, request.groups is not None or _has_queries(rows, comm)
    if times is None and not are_grouped:
        position = time_ordered_column(rows.view, comm, keys)
        if position is not None:
            times = read_column(rows.view, position)
            cause = f"The rows are in the order of {rows.view.schema.names[position]!r}"
    if by_time := isinstance(times, np.ndarray):
        times = _by_group(times, keys, comm) if are_grouped else times
        numbers = latest_rows(times, _LATEST_SHARE, comm)
    elif are_grouped:
        numbers = grouped_folds(keys, plan.parts, config.seed, comm)
    else:
        label, is_survival = rows.targets.label, config.spec.kind is Kind.SURVIVAL
        label = label if label.ndim == 1 else np.nan_to_num(label[:, int(is_survival)])
        are_classes = bool(rows.labels and rows.labels.classes)
        numbers = stratified_folds(label, keys, are_classes, plan.parts, config.seed, comm)
        if rows.targets.label.ndim == 2 and not is_survival:
            numbers = _keeping_rare_rows(numbers, rows.targets, config, plan.parts, comm)
    folds_used = _usable(numbers, rows.targets, config, plan.parts, comm)
    masks = [numbers == fold for fold in folds_used[: 1 if by_time else plan.folds]]
    if not masks and by_time and are_grouped:
        raise DataError(
            "No rows can be held out to measure on: the latest would part a group. Give only time, "
            "to predict later rows of the same groups, or only groups, to predict for new ones."
        )
    if not masks:
        what = "row of each class" if config.spec.has_classes else "row"
        what = "event" if config.spec.kind is Kind.SURVIVAL else what
        what = "time" if by_time else "group" if are_grouped else what
        raise DataError(
            f"No rows can be held out to measure on: fit needs more than one {what} to learn "
            "from. Pass more rows, or valid=."
        )
    if by_time and rows.labels and rows.labels.classes:
        _check_earlier_classes(rows.targets.label[~masks[0]], comm)
    chosen = np.flatnonzero(np.any(masks, axis=0))
    count = int(comm.allreduce(np.int64(len(chosen)), SUM))
    title = f"the latest {counted(count, 'row')}" if by_time else counted(count, "held-out row")
    remark = f"Measuring on {title}" + f", in {len(masks)} folds" * (len(masks) > 1)
    remark += " that keep each group whole." if are_grouped else "."
    if by_time:
        remark = f"{cause}, so {title} are held out, and the model is then trained on all."
    places = [np.flatnonzero(mask[chosen]) for mask in masks]
    folds = [whole.holding_out(mask) for mask in masks]
    return Holdouts(folds, rows.take(chosen), places, title, remark, by_time, not by_time)


def _has_queries(rows: Prepared, comm: Communicator) -> bool:
    return any(comm.allgather_json(rows.targets.group_offsets is not None))


def _by_group(times: Array, groups: Array, comm: Communicator) -> Array:
    """A group is as late as its last row, so that it stays whole."""
    every = np.unique(np.concatenate(comm.allgather(np.unique(groups))))
    latest, places = np.full(len(every), np.nan), every.searchsorted(groups)
    np.fmax.at(latest, places, times)
    by_row: Array = np.fmax.reduce(comm.allgather(latest))[places]
    return by_row


def _check_earlier_classes(label: Array, comm: Communicator) -> None:
    if len(np.unique(np.concatenate(comm.allgather(np.unique(label))))) < 2:
        raise DataError(
            "Before the latest rows, which are held out, every row is of one class. To hold out "
            "rows at random, pass time=False, or --any-order on the command line."
        )


def _keeping_rare_rows(
    numbers: Array, targets: Targets, config: Config, parts: int, comm: Communicator
) -> Array:
    """Rows that one of several targets needs are never held out, if one fold has them all."""
    kinds = _needed_rows(targets.label, config)
    if config.spec.has_classes:
        kinds += [column == value for column in targets.label.T for value in (0, 1)]
    kinds = kinds if targets.weight is None else [kind & (targets.weight > 0) for kind in kinds]
    sizes = np.array([np.bincount(numbers[kind], minlength=parts) for kind in kinds])
    in_one_fold = np.count_nonzero(comm.allreduce(sizes, SUM), axis=1) == 1
    kept = numbers.copy()
    for kind in itertools.compress(kinds, in_one_fold):
        kept[kind] = NEVER_HELD
    return kept


def _usable(
    numbers: Array, targets: Targets, config: Config, parts: int, comm: Communicator
) -> list[int]:
    """The folds that have rows, and leave some of every kind that training cannot do without."""
    counts = np.ones(len(numbers), bool) if targets.weight is None else targets.weight > 0
    kinds = [counts, *(counts & needed for needed in _needed_rows(targets.label, config))]
    sizes = np.array([np.bincount(numbers[kind] + 1, minlength=parts + 1) for kind in kinds])
    sizes = comm.allreduce(sizes, SUM)
    totals, by_fold = sizes.sum(axis=1, keepdims=True), sizes[:, 1:]
    takes_all = ((by_fold == totals) & (totals > 0)).any(axis=0)
    measured = by_fold[-1 if config.spec.kind is Kind.SURVIVAL else 0]  # censored rows cannot be
    return [fold for fold in range(parts) if measured[fold] and not takes_all[fold]]


def _needed_rows(label: Array, config: Config) -> list[Array]:
    """Events, labels of each of several targets, and counts above zero."""
    if config.spec.kind is Kind.SURVIVAL:
        return [label[:, 1] > 0] if label.ndim == 2 else []
    columns = list(label.T) if label.ndim == 2 else [label]
    if config.spec.labels is LabelRule.NON_NEGATIVE:
        return [column > 0 for column in columns]
    return [~np.isnan(column) for column in columns]
