"""The task of a `fit`: its objective, and its labels as that objective takes them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.columns.column import Column
from hornbeam.columns.table import as_classes
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets, row_keys
from hornbeam.errors import DataError
from hornbeam.tasks.catalogue import SPECS, LabelRule
from hornbeam.tasks.task import Labels
from hornbeam.training.fitting.request import Request
from hornbeam.training.labels import Numbering, targets_of
from hornbeam.training.task_choice import choose_task


class SettledTask(NamedTuple):
    targets: Targets
    labels: Labels
    params: dict[str, Any]
    remark: str


def settle_task(request: Request, values: Mapping[str, Any], comm: Communicator) -> SettledTask:
    """Collective."""
    table, spec = request.table, SPECS.get(values.get("objective", ""))
    if not comm.allreduce(np.int64(table.source.num_rows), SUM):
        raise DataError("The data has no rows.")
    targets, labels = targets_of(table, table.source.num_rows, comm)
    assert labels is not None
    label, classes = targets.label, labels.classes
    needs_classes = spec and spec.labels in (LabelRule.ZERO_OR_ONE, LabelRule.CLASS_NUMBER)
    if needs_classes and classes is None and label.ndim == 1:
        label, classes = as_classes(Column("boolean" if request.is_boolean else "number", label))
    elif spec and not spec.has_classes and classes and not labels.are_words:
        label, classes = Numbering(Labels()).apply(targets, classes).label, None
    known = replace(table, label=label, classes=classes, label_names=labels.names)
    choice = choose_task(known, values, comm, request.is_boolean)
    if (
        labels.classes is None
        and np.abs(np.array(choice.labels.classes or 0, float)).max() >= 2**53
    ):
        raise DataError("The label's classes are too large to be exact as numbers. Make them text.")
    # Each row keeps its key in every fold, so the order of the rows decides nothing more.
    targets = replace(targets, label=label, row_id=row_keys(targets, comm))
    if choice.labels.classes is not None:
        targets = Numbering(choice.labels).apply(targets, classes)
    remark = "" if spec else choice.explanation()
    return SettledTask(targets, choice.labels, choice.params, remark)
