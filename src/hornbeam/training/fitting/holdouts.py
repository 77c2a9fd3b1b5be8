"""How a `fit` measures its members: on folds, on the latest rows, or on the user's own."""

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.comm import SUM, Communicator
from hornbeam.errors import DataError
from hornbeam.features.stage import read_column
from hornbeam.params import Config
from hornbeam.runtime.display import counted
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind
from hornbeam.training.fitting.folds import grouped_folds, latest_rows, stratified_folds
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
    cause = "By the given times"
    if times is None and request.groups is None and rows.targets.group_offsets is None:
        position = time_ordered_column(rows.view, comm)
        if position is not None:
            times = read_column(rows.view, position)
            cause = f"The rows are in the order of {rows.view.schema.names[position]!r}"
    if by_time := isinstance(times, np.ndarray):
        numbers = latest_rows(_by_group(times, request.groups, comm), _LATEST_SHARE, comm)
    elif request.groups is not None or rows.targets.group_offsets is not None:
        numbers = grouped_folds(whole.outcomes.keys, plan.parts, config.seed, comm)
    else:
        label, is_survival = rows.targets.label, config.spec.kind is Kind.SURVIVAL
        label = label if label.ndim == 1 else np.nan_to_num(label[:, int(is_survival)])
        are_classes = bool(rows.labels and rows.labels.classes)
        numbers = stratified_folds(
            label, whole.outcomes.keys, are_classes, plan.parts, config.seed, comm
        )
    masks = _usable(numbers, rows.targets.weight, 1 if by_time else plan.folds, plan.parts, comm)
    if not masks:
        what = "time" if by_time else "group" if request.groups is not None else "row of each class"
        raise DataError(f"No rows can be held out to measure on: fit needs more than one {what}.")
    chosen = np.flatnonzero(np.any(masks, axis=0))
    count = int(comm.allreduce(np.int64(len(chosen)), SUM))
    title = f"the latest {counted(count, 'row')}" if by_time else counted(count, "held-out row")
    remark = f"Measuring on {title}" + f", in {len(masks)} folds" * (len(masks) > 1)
    remark += " that keep each group whole." if request.groups is not None else "."
    if by_time:
        remark = f"{cause}, so {title} are held out, and the model is then trained on all."
    places = [np.flatnonzero(mask[chosen]) for mask in masks]
    folds = [whole.holding_out(mask) for mask in masks]
    return Holdouts(folds, rows.take(chosen), places, title, remark, by_time)


def _by_group(times: Array, groups: Array | None, comm: Communicator) -> Array:
    """A group is as late as its last row, so that it stays whole."""
    if groups is None:
        return times
    latest = np.full(max(comm.allgather_json(int(groups.max(initial=-1)))) + 1, np.nan)
    np.fmax.at(latest, groups, times)
    by_row: Array = np.fmax.reduce(comm.allgather(latest))[groups]
    return by_row


def _usable(
    numbers: Array, weight: Array | None, wanted: int, parts: int, comm: Communicator
) -> list[Array]:
    """The masks of the first folds that leave some rows on either side."""
    counted_rows = numbers if weight is None else numbers[weight > 0]
    sizes = comm.allreduce(np.bincount(counted_rows + 1, minlength=parts + 1), SUM)
    usable = [fold for fold in range(parts) if 0 < sizes[fold + 1] < sizes.sum()]
    return [numbers == fold for fold in usable[:wanted]]
