"""Labels on their way to training: checked, and with classes numbered alike in every set."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.boosting.objectives.labels import check_targets
from hornbeam.columns.schema import sort_categories
from hornbeam.columns.table import Table, as_classes, holds_words, label_column, label_matrix
from hornbeam.columns.vectors import as_vector
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets, make_targets, raise_together, with_agreed_columns
from hornbeam.errors import DataError
from hornbeam.params import Config
from hornbeam.params.parsing import derive_config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind
from hornbeam.tasks.task import Classes, Labels, Task

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def targets_of(table: Table, num_rows: int, comm: Communicator) -> tuple[Targets, Labels | None]:
    """The checked fields, and what is known of the label. Words become classes. Collective."""
    fields, classes, names = table.fields, table.classes, table.label_names
    arrays = {}
    if table.label is not None and (matrix := label_matrix(table.label)) is not None:
        del fields["label"]
        arrays["label"], names = matrix[0], matrix[1] or names
    elif classes is None and not _holds_numbers(table.label):
        column = label_column(table.label)
        if column is not None and holds_words(column):
            fields["label"], classes = as_classes(column)
    arrays |= {name: _as_field(name, values) for name, values in fields.items()}
    if "label" not in arrays:
        arrays["label"] = np.zeros(num_rows)
    targets = with_agreed_columns(make_targets(num_rows, **arrays), comm)
    if targets.num_columns > 1:
        names = _shared_names(names, comm)
    labels = Labels(classes, names if len(names) == targets.num_columns else ())
    if comm.size > 1 and (shared := shared_classes(classes, comm)) != classes:
        labels = replace(labels, classes=shared)
        targets = Numbering(labels).apply(targets, classes)
    return targets, None if table.label is None else labels


def _shared_names(own: tuple[str, ...], comm: Communicator) -> tuple[str, ...]:
    given = [Labels(names=tuple(names)) for names in comm.allgather_json(own) if names]
    for other in given:
        check_label_names(other, given[0], "One rank's label", "another's")
    return given[0].names if given else ()


def check_before_splitting(label: Any, params: dict[str, Any], comm: Communicator) -> None:
    """Check a label of several columns while a faulty row still has the number that users know."""
    if np.ndim(label) == 2:
        check_targets(derive_config(params), Targets(label), comm)


def check_label_names(labels: Labels, expected: Labels, what: str, other: str) -> None:
    """Several columns go by position, so names that both labels have must agree."""
    if min(len(labels.names), len(expected.names)) > 1 and labels.names != expected.names:
        pairs = itertools.zip_longest(labels.names, expected.names)
        at, (ours, theirs) = next((at, pair) for at, pair in enumerate(pairs) if len(set(pair)) > 1)
        raise DataError(
            f"{what} has {'nothing' if ours is None else repr(ours)} as column {at}, but {other} "
            f"has {'nothing' if theirs is None else repr(theirs)}. "
            "Give both the same columns, in the same order."
        )


def _holds_numbers(label: Any) -> bool:
    return label is None or getattr(getattr(label, "dtype", None), "kind", "O") in "biufc"


def _as_field(name: str, values: Any) -> Array:
    if name == "init_score" and np.ndim(values) == 2:
        return np.array(values)
    # A copy, so that training is not affected by what the user does to the array afterwards.
    return as_vector(values, name).copy()


def shared_classes(own: Classes | None, comm: Communicator) -> Classes | None:
    """The classes of all ranks together. Where all have the same, their order is kept."""
    shares = [tuple(share) for share in comm.allgather_json(own) if share]
    if len(set(shares)) <= 1:
        return shares[0] if shares else own
    return sort_categories(value for share in shares for value in share)


def class_parameters(labels: Labels | None, values: dict[str, Any]) -> dict[str, Any]:
    """What `values` leave unsaid and the classes settle: the objective, and `num_class`."""
    if labels is None or labels.classes is None:
        return {}
    count = len(labels.classes)
    if "objective" not in values and count > 2 and all(map(_spells_number, labels.classes)):
        raise DataError(
            f"The label holds numbers as text, such as {labels.classes[0]!r}. Convert it to "
            "numbers, or set objective=multiclass if they are classes."
        )
    objective = values.get("objective", "multiclass" if count > 2 else "binary")
    several = Task(objective).spec.kind is Kind.MULTICLASS
    return {"objective": objective} | ({"num_class": max(count, 2)} if several else {})


def _spells_number(value: object) -> bool:
    return isinstance(value, str) and _NUMBER.fullmatch(value) is not None


@dataclass(frozen=True)
class Numbering:
    """How one training turns the labels of any of its sets into what its objective takes."""

    labels: Labels
    by_value: bool = True  # whether a label that is a number names its class, or is its position

    def apply(self, targets: Targets, own: Classes | None) -> Targets:
        """`own` are the classes in which the set's labels are positions, if any."""
        known = self.labels.classes
        if own == known or (own is None and (self.labels.are_words or not self.by_value)):
            return targets
        if known is None:
            assert own is not None
            if words := [value for value in own if isinstance(value, str)]:
                raise DataError(
                    f"The label holds text, such as {words[0]!r}, but the training label holds "
                    "numbers. Give all sets the same kind of label."
                )
            return replace(targets, label=np.array(own, np.float64)[targets.label.astype(np.int64)])
        if targets.num_columns > 1:
            raise DataError(
                f"The label has {targets.num_columns} columns, but the training label has one."
            )
        numbers = self.labels.encode(targets.label, own)
        if (numbers < 0).any():
            row = int(numbers.argmin())
            value = own[int(targets.label[row])] if own else float(targets.label[row])
            raise DataError(
                f"The label of row {row} is {repr(value).removesuffix('.0')}, which is not one of "
                f"the model's classes ({listed_classes(known)})."
            )
        return replace(targets, label=numbers)


def choose_numbering(
    own: Labels, label: Array, config: Config, init: Task | None, comm: Communicator
) -> Numbering:
    """The numbering for a training set with these labels, which may continue a model."""
    spec = config.spec
    if label.ndim == 2:
        earlier = init.labels if init and len(init.labels.names) == label.shape[1] else Labels()
        check_label_names(own, earlier, "The label", "init_model's")
        return Numbering(Labels(names=own.names or earlier.names))
    takes_classes = spec.has_classes or spec.name == "custom"
    if own.are_words and not takes_classes:
        raise DataError(
            f"The label holds text ({listed_classes(own.classes or ())}), but objective "
            f"{spec.name} needs numbers. Use objective binary or multiclass."
        )
    if init is None and own.classes is None and spec.has_classes:
        numbers = tuple(range(max(2, config.num_class)))
        return Numbering(replace(own, classes=numbers), by_value=False)
    if init is None or not takes_classes:
        return Numbering(own if takes_classes else replace(own, classes=None))
    if own.classes is not None:
        classes = continued_classes(own.classes, init)
        return Numbering(Labels(classes, own.names or init.labels.names))
    labels = Labels(init.labels.classes, own.names or init.labels.names)
    if (
        labels.classes is None
        or labels.are_words
        or _are_numbered(labels.classes)
        or not spec.has_classes
    ):
        return Numbering(labels, by_value=False)
    lowest = np.unique(label)[: len(labels.classes) + 1]
    found = tuple(np.unique(np.concatenate(comm.allgather(lowest))).tolist())
    by_value = not _are_positions(found, labels.classes)
    if by_value:
        stranger = next((value for value in found if value not in labels.classes), None)
        raise_together(None if stranger is None else _unknown(stranger, labels.classes), comm)
    return Numbering(labels, by_value)


def continued_classes(own: Classes, init: Task) -> Classes:
    """The classes of a model that goes on from `init` with rows of the classes `own`."""
    known, count = init.labels.classes, max(2, init.outputs)
    if known is not None and set(own) <= set(known):
        return own if own == known else known
    # A user who numbered the classes for the first training may now pass them as they are.
    if known is not None and not (_are_numbered(known) and set(own).isdisjoint(known)):
        if not _are_positions(own, known):
            raise DataError(_unknown(next(v for v in own if v not in known), known))
    elif len(own) != count:
        has = f"only the class {own[0]!r}" if len(own) == 1 else f"{listed_classes(own)}"
        raise DataError(
            f"The label has {has}, and init_model does not say which of its {count} classes that "
            "is. Pass rows of every class, or the fitted classifier itself as init_model."
        )
    elif not _are_numbered(own):
        log.warning(
            f"init_model does not name its classes. They are taken to be {listed_classes(own)}, "
            "in that order."
        )
    return own


def _are_numbered(classes: Classes) -> bool:
    return classes == tuple(range(len(classes)))


def _are_positions(found: Classes, known: Classes) -> bool:
    """Whether these labels can only be the classes' numbers, as LightGBM's `train` takes them."""
    if found != tuple(range(len(known))) or set(found) == set(known):
        return False
    log.warning(
        f"The labels 0 to {len(known) - 1} are taken for the positions of init_model's classes, "
        f"{listed_classes(known)}."
    )
    return True


def _unknown(value: Any, known: Classes) -> str:
    return (
        f"The label has {repr(value).removesuffix('.0')}, which is not one of init_model's "
        f"classes ({listed_classes(known)}). Train a new model, or leave out those rows."
    )


def listed_classes(classes: Classes, limit: int = 6) -> str:
    shown = (repr(value[:40] if isinstance(value, str) else value) for value in classes[:limit])
    return ", ".join(shown) + ", ..." * (len(classes) > limit)
