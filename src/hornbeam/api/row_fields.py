"""The half of `Dataset` that holds what each row has besides features: label, weight and so on."""

import abc
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hornbeam.api.errors import StateError
from hornbeam.columns.features import as_vector
from hornbeam.data.targets import Targets, make_targets
from hornbeam.errors import ParameterError
from hornbeam.runtime.kernel import Array

FIELDS = ("label", "weight", "group", "position", "init_score", "row_id")


class RowFields(abc.ABC):
    """Until construction the attributes hold what the user gave; after it, checked arrays."""

    label: Any
    weight: Any
    group: Any
    position: Any
    init_score: Any
    row_id: Any
    version: int  # counts changes to the fields, so that a Booster can notice them
    _targets: Targets | None

    @abc.abstractmethod
    def _load_fields(self) -> None:
        """Construct now, if the fields come from a file or from another Dataset."""

    def set_label(self, label: Any) -> Self:
        return self._set("label", label)

    def set_weight(self, weight: Any) -> Self:
        return self._set("weight", weight)

    def set_group(self, group: Any) -> Self:
        """`group` holds the number of rows of each query in turn."""
        return self._set("group", group)

    def set_position(self, position: Any) -> Self:
        return self._set("position", position)

    def set_init_score(self, init_score: Any) -> Self:
        return self._set("init_score", init_score)

    def get_label(self) -> Any:
        return self._get("label")

    def get_weight(self) -> Any:
        return self._get("weight")

    def get_group(self) -> Any:
        return self._get("group")

    def get_position(self) -> Any:
        return self._get("position")

    def get_init_score(self) -> Any:
        return self._get("init_score")

    def set_field(self, field_name: str, data: Any) -> Self:
        """Set a field of a constructed Dataset, or with None remove it."""
        return self._set(self._checked_name(field_name, "set"), data)

    def get_field(self, field_name: str) -> Array | None:
        """A field of a constructed Dataset. Here `group` is the queries' boundaries, from 0."""
        name = self._checked_name(field_name, "get")
        values = getattr(self, name)
        if values is None:
            return None
        return np.array([0, *np.cumsum(values)], np.int32) if name == "group" else values.copy()

    def _checked_name(self, field_name: str, verb: str) -> str:
        if self._targets is None:
            raise StateError(f"Cannot {verb} {field_name} yet. Call construct() first.")
        name = "group" if field_name == "query" else field_name
        if name not in FIELDS:
            raise ParameterError(f"There is no field {name!r}. Use one of {', '.join(FIELDS)}.")
        return name

    def _has(self, name: str) -> bool:
        """Whether a field is set, without making its public copy."""
        return vars(self).get(name, True) is not None

    def _get(self, name: str) -> Any:
        if getattr(self, name) is None and self._targets is None:
            self._load_fields()
        return getattr(self, name)

    def _set(self, name: str, values: Any) -> Self:
        if self._targets is None:
            setattr(self, name, values)
        else:
            self._update(self._targets, {name: values})
        return self

    def _given_fields(self) -> dict[str, Any]:
        return {name: values for name in FIELDS if (values := getattr(self, name)) is not None}

    def _update(self, base: Targets, changes: dict[str, Any]) -> None:
        """Make `base`, with `changes`, the checked fields."""
        arrays = {name: as_field(name, values) for name, values in changes.items()}
        label = arrays.pop("label", None)
        checked = make_targets(
            base.num_rows, label=np.zeros(base.num_rows) if label is None else label, **arrays
        )
        attributes = ["group_offsets" if name == "group" else name for name in changes]
        self._targets = replace(base, **{name: getattr(checked, name) for name in attributes})
        self.version += 1
        for name, values in changes.items():
            setattr(self, name, None)
            if values is not None:
                delattr(self, name)

    if not TYPE_CHECKING:  # or mypy would accept any attribute

        def __getattr__(self, name: str) -> Any:
            """A checked field's public copy is made when it is first asked for, which is seldom."""
            targets = vars(self).get("_targets")
            if name not in FIELDS or targets is None:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return vars(self).setdefault(name, public_field(targets, name))


def public_field(targets: Targets, name: str) -> Array | None:
    """A copy of a field in the shape that users see, which they may change at no risk."""
    if name == "group":
        offsets = targets.group_offsets
        return None if offsets is None else np.diff(offsets).astype(np.int32)
    values: Array | None = getattr(targets, name)
    if values is not None and name == "init_score":
        return (values[0] if len(values) == 1 else values.T).copy()
    return None if values is None else values.copy()


def as_field(name: str, values: Any) -> Array | None:
    if values is None:
        return None
    if name == "init_score" and np.ndim(values) == 2:
        return np.array(values)
    # A copy, so that training is not affected by what the user does to the array afterwards.
    return as_vector(values, name).copy()
