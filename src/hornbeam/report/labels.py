"""A label as the user has it, turned into the numbers that a trained model's scores stand for."""

from dataclasses import replace

import numpy as np

from hornbeam.columns.table import Table, plain_classes
from hornbeam.comm import single
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.model.model import Model
from hornbeam.runtime import log
from hornbeam.tasks.catalogue import Kind, LabelRule
from hornbeam.tasks.task import Labels
from hornbeam.training.labels import Numbering, check_label_names, listed_classes, targets_of


def label_width(model: Model) -> int:
    """How many columns the model's label has."""
    task = model.task
    if task.spec.kind is Kind.SURVIVAL:
        return 2
    return task.outputs if task.has_several_targets else 1


def targets_for(model: Model, table: Table, num_rows: int) -> Targets:
    task = model.task
    targets, given = targets_of(table, num_rows, single())
    own = given or Labels()
    if targets.num_columns > 1:
        if set(own.names) & set(task.labels.names):
            check_label_names(own, task.labels, "The label", "the model's")
        return targets
    known = task.classes or task.labels.classes
    if known is None:
        if own.classes is not None:
            raise DataError(
                f"The label holds text ({listed_classes(own.classes)}), but the model, whose "
                f"objective is {task.spec.name}, needs numbers."
            )
        return targets
    if known == tuple(range(len(known))):
        if own.classes is None and task.spec.labels is LabelRule.PROBABILITY:
            return targets
        found = own.classes or plain_classes(np.unique(targets.label)[: len(known) + 1].tolist())
        # LightGBM's estimators number the classes in order, and store only the numbers.
        could_be = own.are_words or task.labels.classes is None
        if could_be and len(found) == len(known) and found != known:
            log.warning(
                f"The model does not name its classes. They are taken to be "
                f"{listed_classes(found)}, in that order."
            )
            known = found
    return Numbering(replace(task.labels, classes=known)).apply(targets, own.classes)
