"""Checks of the targets against an objective or a metric.

Each is collective: a fault on one rank is raised on all of them, so that none is left waiting.
"""

import numpy as np

from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets, first_fault
from hornbeam.errors import DataError
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import LabelRule


def raise_together(fault: str | None, comm: Communicator) -> None:
    """Raise the lowest rank's fault, if any rank has one."""
    for rank, message in enumerate(comm.allgather_json(fault)):
        if message:
            raise DataError(f"On rank {rank}: {message}" if comm.size > 1 else message)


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


def check_targets(config: Config, targets: Targets, comm: Communicator) -> None:
    """What the objective asks of any rows, for training or for validation."""
    label, user = targets.label, f"objective {config.objective}"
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
    raise_together(_init_score_fault(targets, config.num_class), comm)
    counts = targets.num_rows > 0 if targets.weight is None else bool(targets.weight.any())
    if not any(comm.allgather_json(counts)):
        raise DataError("The dataset has no row with a weight above zero. Give it at least one.")


def _is_index(label: Array, count: int) -> Array:
    valid: Array = (label >= 0) & (label < count) & (label == np.rint(label))
    return valid


def _init_score_fault(targets: Targets, num_class: int) -> str | None:
    if targets.init_score is None or len(targets.init_score) == num_class:
        return None
    return (
        f"init_score has {len(targets.init_score)} values for each row, but the model has "
        f"{num_class} (num_class). Give it one column for each class."
    )
