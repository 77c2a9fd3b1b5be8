"""Checks of the targets against an objective or a metric.

Each is collective: a fault on one rank is raised on all of them, so that none is left waiting.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from hornbeam.boosting.objectives.durations import read_durations
from hornbeam.comm import LOR, Communicator
from hornbeam.data.targets import Targets, first_fault, raise_together
from hornbeam.errors import DataError
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind, LabelRule

_Made = TypeVar("_Made")


def require_labels(label: Array, valid: Array, requirement: str, comm: Communicator) -> None:
    fault = first_fault(label, valid, "label")
    raise_together(fault and f"{fault}, but {requirement}", comm)


def require_classes(label: Array, num_class: int, user: str, comm: Communicator) -> None:
    requirement = (
        f"{user} with num_class={num_class} needs whole numbers from 0 to {num_class - 1}. "
        "Number the classes from 0, or change num_class."
    )
    require_labels(label, _is_index(label, num_class), requirement, comm)


def require_grades(label: Array, count: int, user: str, comm: Communicator) -> None:
    requirement = (
        f"{user} needs whole numbers from 0 to {count - 1}, one for each entry of label_gain. "
        "Recode the labels, or give a longer label_gain."
    )
    require_labels(label, _is_index(label, count), requirement, comm)


def require_probabilities(label: Array, user: str, comm: Communicator) -> None:
    requirement = f"{user} needs labels from 0 to 1. Rescale them, or choose another."
    require_labels(label, (label >= 0) & (label <= 1), requirement, comm)


def has_several_targets(config: Config, targets: Targets) -> bool:
    """Whether each column of the label is an output. `num_class` may give a custom one others."""
    custom = config.objective == "custom" and config.num_class == 1
    return targets.num_columns > 1 and (config.spec.takes_several_targets or custom)


def output_count(config: Config, targets: Targets) -> int:
    """The raw scores of a row, and so the trees of a round."""
    if has_several_targets(config, targets):
        return targets.num_columns
    return len(config.levels or config.spec.parameters) or config.num_class


def each_column(
    targets: Targets, comm: Communicator, make: Callable[[Targets], _Made]
) -> dict[int, _Made]:
    """`make` for each of several targets that has a label in some row with a weight."""
    present = ~np.isnan(
        targets.label if targets.weight is None else targets.label[targets.weight > 0]
    )
    made = {}
    for index in np.flatnonzero(comm.allreduce(present.any(axis=0), LOR)).tolist():
        try:
            made[index] = make(targets.column(index))
        except DataError as error:
            raise DataError(f"In column {index} of the label: {error}") from None
    return made


def check_targets(config: Config, targets: Targets, comm: Communicator) -> None:
    """What the objective asks of any rows, for training or for validation."""
    _check_columns(config, targets.num_columns)
    counts = targets.num_rows > 0 if targets.weight is None else bool(targets.weight.any())
    if not any(comm.allgather_json(counts)):
        raise DataError("The dataset has no row with a weight above zero. Give it at least one.")
    if not (config.spec.takes_several_targets and targets.num_columns > 1):
        _check_values(config, targets.label, comm)
    elif not each_column(targets, comm, lambda own: _check_target(config, own.label, comm)):
        raise DataError("Every label is missing, in the rows that have a weight.")
    raise_together(_init_score_fault(targets, output_count(config, targets)), comm)


def _check_columns(config: Config, columns: int) -> None:
    spec, user = config.spec, f"Objective {config.objective}"
    if spec.kind is Kind.SURVIVAL:
        if columns != 2:
            bounds = " or (lower, upper)" if spec.labels is not LabelRule.TIME_AND_EVENT else ""
            raise DataError(
                f"{user} needs a label of two columns, (time, event){bounds}, but it has {columns}."
            )
    elif columns > 1 and (
        config.levels or not (spec.takes_several_targets or spec.name == "custom")
    ):
        several = " with several levels" if config.levels else ""
        raise DataError(
            f"{user}{several} needs a label of one column, but it has {columns}. Several "
            "targets take a regression objective or binary."
        )


def _check_target(config: Config, label: Array, comm: Communicator) -> None:
    require_labels(label, np.isfinite(label), "it must be finite, or NaN if it is missing.", comm)
    _check_values(config, label, comm)


def _check_values(config: Config, label: Array, comm: Communicator) -> None:
    user = f"objective {config.objective}"
    match config.spec.labels:
        case LabelRule.ZERO_OR_ONE:
            requirement = (
                f"{user} needs labels 0 and 1. Recode them, or use objective multiclass for "
                "more classes and cross_entropy for probabilities."
            )
            require_labels(label, (label == 0) | (label == 1), requirement, comm)
        case LabelRule.CLASS_NUMBER:
            require_classes(label, config.num_class, user, comm)
        case LabelRule.PROBABILITY:
            require_probabilities(label, user, comm)
        case LabelRule.NON_NEGATIVE:
            requirement = f"{user} cannot fit negative labels. Use objective regression for them."
            require_labels(label, label >= 0, requirement, comm)
        case LabelRule.GAIN_INDEX:
            require_grades(label, len(config.label_gain), user, comm)
        case LabelRule.GRADE:
            requirement = f"{user} needs whole numbers from 0 to 255. Recode the labels as grades."
            require_labels(label, _is_index(label, 256), requirement, comm)
        case LabelRule.TIME_AND_EVENT | LabelRule.TIME_AND_EVENT_OR_BOUNDS as rule:
            read_durations(label, rule is not LabelRule.TIME_AND_EVENT, comm)


def _is_index(label: Array, count: int) -> Array:
    valid: Array = (label >= 0) & (label < count) & (label == np.rint(label))
    return valid


def _init_score_fault(targets: Targets, outputs: int) -> str | None:
    if targets.init_score is None or len(targets.init_score) == outputs:
        return None
    return (
        f"init_score has {len(targets.init_score)} values for each row, but the model has "
        f"{outputs}. Give it one column for each class or output."
    )


def check_same_columns(
    config: Config, training: Targets, valid: Targets, comm: Communicator
) -> None:
    """A validation set's label must have the form of the training set's."""
    if valid.num_columns != training.num_columns:
        raise DataError(
            f"The validation label has {valid.num_columns} column(s), but the training label has "
            f"{training.num_columns}. Give both the same columns."
        )
    if config.spec.labels is LabelRule.TIME_AND_EVENT_OR_BOUNDS:
        ours, theirs = (
            "(lower, upper)"
            if read_durations(own.label, True, comm).given_as_bounds
            else "(time, event)"
            for own in (training, valid)
        )
        if ours != theirs:
            raise DataError(
                f"The validation label reads as {theirs}, but the training label as {ours}. "
                "Give both the same columns."
            )
