"""What a label asks for, where the user has not said: an objective and, perhaps, classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.columns.schema import first_repeated
from hornbeam.columns.table import Table
from hornbeam.comm import MAX, Communicator
from hornbeam.errors import DataError
from hornbeam.runtime import log
from hornbeam.runtime.display import counted, printable
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import SPECS, Kind
from hornbeam.tasks.task import Classes, Labels
from hornbeam.training.labels import shared_classes

# Whole numbers are taken for classes only if they count up from 0 or 1, and are this few.
_MAX_NUMBERED_CLASSES = 30
_MAX_CLASSES = 1000
_ROWS_A_CLASS = 3


@dataclass(frozen=True)
class TaskChoice:
    params: dict[str, Any]  # the objective and `num_class`, where the user's lack them
    labels: Labels

    def explanation(self) -> str:
        objective, classes = self.params["objective"], self.labels.classes
        if len(names := self.labels.names) > 1:
            holds = "only 0 and 1" if objective == "binary" else "numbers"
            is_pair = len(names) == 2 and objective != "binary"
            other = " Pass objective=cox if they are a time and an event." if is_pair else ""
            return (
                f"Chose objective={objective} for each of the label's {len(names)} columns, "
                f"because they hold {holds}.{other}"
            )
        if classes is None:
            is_ranking = SPECS[objective].kind is Kind.RANKING
            reason = (
                "the rows are in groups" if is_ranking else f"{_the(self.labels)} holds numbers"
            )
            return f"Chose objective={objective}, because {reason}."
        positive = f", with {printable(classes[1])} as positive" if len(classes) == 2 else ""
        is_guess = classes != (0, 1) and not self.labels.are_words
        other = " Pass objective=regression if they are amounts." if is_guess else ""
        return f"Chose objective={objective}{positive}, because {_has(self.labels)}.{other}"


def choose_task(
    table: Table, values: Mapping[str, Any], comm: Communicator, is_boolean: bool = False
) -> TaskChoice:
    """`table.label` holds numbers, or positions in `table.classes`. Collective."""
    given, names = values.get("objective"), table.label_names
    if any(comm.allgather_json(np.ndim(table.label) == 2)):
        return _several_columns(table.label, given, names, comm)
    num_rows = sum(comm.allgather_json(len(table.label)))
    classes = shared_classes(table.classes, comm)
    if classes is None and given is None and table.group is None:
        if values.get("num_class", 1) > 1:
            return TaskChoice({"objective": "multiclass"}, Labels(None, names))
        classes = _numbered_classes(table.label, num_rows, is_boolean, comm)
    labels = Labels(classes, names)
    if classes is None:
        params = {"objective": given or ("regression" if table.group is None else "lambdarank")}
        if given and SPECS[given].kind is Kind.MULTICLASS and "num_class" not in values:
            last = int(comm.allreduce(table.label.max(initial=0), MAX))
            params["num_class"] = max(2, min(last + 1, _MAX_CLASSES))
        return TaskChoice(params, labels)
    _check_classes(labels, num_rows, given)
    objective = given or ("binary" if len(classes) == 2 else "multiclass")
    counts = {"num_class": len(classes)} if SPECS[objective].kind is Kind.MULTICLASS else {}
    if counts and values.get("num_class", len(classes)) != len(classes):
        raise DataError(f"num_class is {values['num_class']}, but {_has(labels)}.")
    return TaskChoice({"objective": objective, **counts}, labels)


def _several_columns(
    label: Array, given: str | None, names: tuple[str, ...], comm: Communicator
) -> TaskChoice:
    """They are several targets, unless the user names a survival objective."""
    is_binary = all(comm.allgather_json(bool((np.isin(label, (0, 1)) | np.isnan(label)).all())))
    objective = given or ("binary" if is_binary else "regression")
    return TaskChoice({"objective": objective}, Labels(None, names))


def _numbered_classes(
    label: Array, num_rows: int, is_boolean: bool, comm: Communicator
) -> Classes | None:
    lowest = np.unique(label)[: _MAX_NUMBERED_CLASSES + 1]
    distinct = np.unique(np.concatenate(comm.allgather(lowest)))
    count, whole = len(distinct), (distinct == np.rint(distinct)).all()
    counting = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == count - 1
    few = count <= min(_MAX_NUMBERED_CLASSES, num_rows // _ROWS_A_CLASS)
    spell = bool if any(comm.allgather_json(is_boolean)) else int
    return tuple(map(spell, distinct)) if whole and (count <= 2 or (counting and few)) else None


def _the(labels: Labels) -> str:
    return f"the label column {labels.names[0]!r}" if labels.names else "the label"


def _has(labels: Labels) -> str:
    classes = labels.classes or ()
    shown = ", ".join(printable(value, 20) for value in classes[:6]) + ", ..." * (len(classes) > 6)
    return f"{_the(labels)} has {counted(len(classes), 'value')} ({shown})"


def _check_classes(labels: Labels, num_rows: int, given: str | None) -> None:
    has, classes = _has(labels), labels.classes or ()
    if len(classes) < 2:
        raise DataError(f"There is nothing to learn: {has}.")
    if given is None and len(classes) > max(10, min(_MAX_CLASSES, num_rows // 2)):
        raise DataError(f"To use them all as classes, pass objective=multiclass: {has}.")
    kind = Kind.MULTICLASS if given is None else SPECS[given].kind
    if kind is not Kind.MULTICLASS and (kind, len(classes)) != (Kind.BINARY, 2):
        needs = "two classes" if kind is Kind.BINARY else "numbers"
        raise DataError(f"Objective {given} needs {needs}, but {has}.")
    if twice := first_repeated([str(value).casefold() for value in classes]):
        log.warning(f"The label has {twice!r} in several letter cases. Each is a class of its own.")
