"""What each row of a `Dataset` has besides its features: label, weight and so on."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.columns.table import FIELDS, Table
from hornbeam.comm import single
from hornbeam.data.targets import Targets
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.task import Classes, Labels
from hornbeam.training.labels import Numbering, targets_of


class RowFields:
    """The fields as the user gave them or, once the rows are known, as checked arrays."""

    def __init__(self, given: Table) -> None:
        self.targets: Targets | None = None
        self.labels = Labels(given.classes, given.label_names)
        self.version = 0  # counts changes, so that a Booster can notice them
        self._own_classes: Classes | None = None  # the label's, if it is numbered as another's
        self._names = set(given.fields)
        # After checking, a field's public copy is made when it is first asked for: that is seldom.
        self._values: dict[str, Any] = given.fields

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __bool__(self) -> bool:
        return bool(self._names)

    def get(self, name: str) -> Any:
        if name in self and name not in self._values:
            assert self.targets is not None
            self._values[name] = public_field(self.targets, name)
        return self._values.get(name)

    def set(self, name: str, values: Any) -> None:
        labels = Labels(names=self.labels.names) if name == "label" else self.labels
        if name == "label":
            self._own_classes = None
        if self.targets is None:
            self._values[name] = values
        else:
            table = Table(None, **{name: values})
            checked, found = targets_of(table, self.targets.num_rows, single())
            attribute = "group_offsets" if name == "group" else name
            self.targets = replace(self.targets, **{attribute: getattr(checked, attribute)})
            if found is not None:
                kept = labels.names if len(labels.names) == checked.num_columns else ()
                labels = Labels(found.classes, found.names or kept)
            self._values.pop(name, None)
            self.version += 1
        self.labels = labels
        self._names = self._names - {name} if values is None else self._names | {name}

    def over(self, table: Table) -> Table:
        """`table` with these fields in place of its own."""
        if self.targets is None:
            fields = {name: self._values[name] for name in self._names}
        else:
            fields = dict.fromkeys(FIELDS) | self.arrays()
        if "label" in self:
            fields |= {"classes": self.labels.classes, "label_names": self.labels.names}
        return replace(table, **fields)

    def arrays(self) -> dict[str, Any]:
        """Copies of the checked fields."""
        assert self.targets is not None
        return {name: public_field(self.targets, name) for name in FIELDS if name in self}

    def adopt(self, table: Table, targets: Targets, labels: Labels | None) -> None:
        """Take what training made of `table`'s fields."""
        self.version += self.targets is None or (labels or Labels()) != self.labels
        self.targets, self.labels = targets, labels or Labels()
        self._names, self._values = set(table.fields), {}

    def renumber(self, numbering: Numbering) -> None:
        """Have classes numbered as a training does, which is how the user's functions need them."""
        own, classes = self.labels.classes, numbering.labels.classes
        if self.targets is not None and own is not None and classes not in (None, own):
            self.targets = numbering.apply(self.targets, own)
            self.labels = replace(self.labels, classes=classes)
            self._values.pop("label", None)
            self._own_classes = self._own_classes or own
            self.version += 1

    def restore_classes(self) -> None:
        """Undo `renumber`, so that a new model gets no classes from an earlier one."""
        if self._own_classes is not None:
            self.renumber(Numbering(Labels(self._own_classes)))
            self._own_classes = None


def public_field(targets: Targets, name: str) -> Array | None:
    """A copy of a field in the shape that users see, which they may change at no risk."""
    if name == "group":
        offsets = targets.group_offsets
        return None if offsets is None else np.diff(offsets).astype(np.int32)
    values: Array | None = getattr(targets, name)
    if values is not None and name == "init_score":
        return (values[0] if len(values) == 1 else values.T).copy()
    return None if values is None else values.copy()
