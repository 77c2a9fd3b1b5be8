"""What the label column asks for: an objective, and for classes, their numbering."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.cli.display import counted, printable
from hornbeam.columns.column import Array
from hornbeam.columns.files import FileTable
from hornbeam.columns.files.datasets import refuse_rows
from hornbeam.columns.schema import Category, first_repeated, sort_categories
from hornbeam.comm import MAX, Communicator
from hornbeam.errors import DataError, ModelFileError
from hornbeam.model.forest import Forest
from hornbeam.params.names import MULTICLASS_OBJECTIVES
from hornbeam.runtime import log

# Whole numbers are taken for classes only if they count up from 0 or 1, and are this few.
_MAX_NUMBERED_CLASSES = 30
_MAX_CLASSES = 1000
_ROWS_A_CLASS = 3


@dataclass(frozen=True)
class Labelling:
    """What a model file keeps of its label column. Without `classes`, it held amounts."""

    column: int
    classes: tuple[Category, ...] | None = None

    @property
    def is_text(self) -> bool:
        return any(isinstance(value, str) for value in self.classes or ())

    def store(self, forest: Forest) -> None:
        forest.label_index = self.column
        forest.extras.pop("label", None)
        if self.classes is not None:
            forest.extras["label"] = {"column": self.column, "classes": list(self.classes)}

    @staticmethod
    def of(forest: Forest) -> "Labelling | None":
        match forest.extras.get("label"):
            case None:
                return None
            case {"column": int(column), "classes": None} if column >= 0:
                return Labelling(column)
            case {"column": int(column), "classes": list(classes)} if (
                column >= 0
                and len(classes) == max(2, forest.num_class)
                and all(isinstance(value, str | int | float) for value in classes)
            ):
                return Labelling(column, tuple(classes))
        raise ModelFileError("The model's record of its label column is damaged.")

    def encode(self, table: FileTable) -> Array:
        """The table's labels as training takes them."""
        assert table.label is not None
        what = f"The label column {table.label_name!r}"
        if self.classes is None:
            if table.classes is not None:
                raise DataError(
                    f"{what} of {table.file.pattern} holds text, such as {table.classes[0]!r}, "
                    "but the objective needs numbers."
                )
            return table.label
        distinct, rows = np.unique(table.label, return_inverse=True)
        values = [table.classes[int(v)] if table.classes else v for v in distinct.tolist()]
        numbers = {value: number for number, value in enumerate(self.classes)}
        codes = np.array([numbers.get(value, -1) for value in values], dtype=np.float64)[rows]
        unknown = values[rows[np.argmin(codes)]] if values else None
        refuse_rows(table.file, codes < 0, f"{what} has {unknown!r}, which is not a known class,")
        return codes


def choose_objective(
    table: FileTable, values: Mapping[str, Any], comm: Communicator
) -> tuple[dict[str, Any], tuple[Category, ...] | None]:
    """The objective and `num_class`, where `values` lacks them, and the classes to number."""
    assert table.label is not None
    given, num_rows = values.get("objective"), sum(comm.allgather_json(len(table.label)))
    seen = [value for share in comm.allgather_json(table.classes or ()) for value in share]
    classes = sort_categories(seen) if seen and comm.size > 1 else table.classes
    if classes is None and given is None and table.group is None:
        if values.get("num_class", 1) > 1:
            return {"objective": "multiclass"}, None
        classes = _numbered_classes(table, num_rows, comm)
    if classes is None:
        if given == "binary":
            fault = f"The label column {table.label_name!r} is not 0 or 1"
            fix = "Leave out objective=binary to have one chosen"
            refuse_rows(table.file, ~np.isin(table.label, (0, 1)), fault, fix)
        if given in MULTICLASS_OBJECTIVES and "num_class" not in values:
            last = int(comm.allreduce(table.label.max(initial=0), MAX))
            return {"num_class": max(2, min(last + 1, _MAX_CLASSES))}, None
        return {"objective": given or ("regression" if table.group is None else "lambdarank")}, None
    _check_classes(table, num_rows, classes, given)
    objective = given or ("binary" if len(classes) == 2 else "multiclass")
    counts = {"num_class": len(classes)} if objective != "binary" else {}
    if counts and values.get("num_class", len(classes)) != len(classes):
        raise DataError(f"num_class is {values['num_class']}, but {_has(table, classes)}.")
    return {"objective": objective, **counts}, classes


def _numbered_classes(
    table: FileTable, num_rows: int, comm: Communicator
) -> tuple[Category, ...] | None:
    assert table.label is not None
    lowest = np.unique(table.label)[: _MAX_NUMBERED_CLASSES + 1]
    distinct = np.unique(np.concatenate(comm.allgather(lowest)))
    count, whole = len(distinct), (distinct == np.rint(distinct)).all()
    counting = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == count - 1
    few = count <= min(_MAX_NUMBERED_CLASSES, num_rows // _ROWS_A_CLASS)
    spell = bool if "boolean" in comm.allgather_json(table.label_kind) else int
    return tuple(map(spell, distinct)) if whole and (count <= 2 or (counting and few)) else None


def _has(table: FileTable, classes: tuple[Category, ...]) -> str:
    shown = ", ".join(printable(value, 20) for value in classes[:6]) + ", ..." * (len(classes) > 6)
    count = counted(len(classes), "value")
    return f"the label column {table.label_name!r} has {count} ({shown})"


def _check_classes(
    table: FileTable, num_rows: int, classes: tuple[Category, ...], given: str | None
) -> None:
    has = _has(table, classes)
    if len(classes) < 2:
        raise DataError(f"There is nothing to learn: {has}.")
    if given is None and len(classes) > max(10, min(_MAX_CLASSES, num_rows // 2)):
        raise DataError(f"To use them all as classes, pass objective=multiclass: {has}.")
    if given not in (None, *MULTICLASS_OBJECTIVES) and (given, len(classes)) != ("binary", 2):
        needs = "two classes" if given == "binary" else "numbers"
        raise DataError(f"Objective {given} needs {needs}, but {has}.")
    if twice := first_repeated([str(value).casefold() for value in classes]):
        log.warning(f"The label has {twice!r} in several letter cases. Each is a class of its own.")


def explain_choice(table: FileTable, objective: str, classes: tuple[Category, ...] | None) -> str:
    if classes is None:
        reason = f"the label column {table.label_name!r} holds numbers"
        reason = "the rows are in groups" if objective == "lambdarank" else reason
    else:
        reason = _has(table, classes)
    positive = (
        f", with {printable(classes[1])} as positive" if classes and len(classes) == 2 else ""
    )
    is_guess = classes is not None and classes != (0, 1) and not isinstance(classes[0], str)
    other = " Pass objective=regression if they are amounts." if is_guess else ""
    return f"Chose objective={objective}{positive}, because {reason}.{other}"
