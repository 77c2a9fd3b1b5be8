"""`Task`: what a model predicts, in the terms of the label that it was trained on."""

import functools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hornbeam.errors import DataError, ModelFileError
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind, LabelRule, LinkFunction, ObjectiveSpec
from hornbeam.tasks.links import Link, link_of, options_of, spec_of
from hornbeam.tasks.survival import aft_noise

Classes: TypeAlias = tuple[str | int | float | bool, ...]


@dataclass(frozen=True)
class Labels:
    """What is known of a label besides its rows.

    Training sees a class as its position in `classes`. Without them, it sees the label itself.
    """

    classes: Classes | None = None
    names: tuple[str, ...] = ()  # of the label's columns, where they had any

    @property
    def are_words(self) -> bool:
        return any(isinstance(value, str) for value in self.classes or ())

    def encode(self, label: Array, own: Classes | None = None) -> Array:
        """Class numbers for `label`, which holds values, or positions in `own`. -1 is unknown."""
        assert self.classes is not None
        distinct, rows = np.unique(label, return_inverse=True)
        values = (own[int(value)] if own else value for value in distinct.tolist())
        numbers = {value: number for number, value in enumerate(self.classes)}
        return np.array([numbers.get(value, -1) for value in values], np.float64)[rows]

    def to_json(self) -> dict[str, Any]:
        classes = None if self.classes is None else list(self.classes)
        return {"classes": classes} | ({"names": list(self.names)} if self.names else {})

    @staticmethod
    def from_json(document: Any) -> "Labels":
        match document, document.get("names", []) if isinstance(document, dict) else None:
            case None, _:
                return Labels()
            case {"classes": list() | None as classes}, list(names) if all(
                isinstance(value, str | int | float) for value in classes or ()
            ) and all(isinstance(name, str) for name in names):
                return Labels(None if classes is None else tuple(classes), tuple(names))
        raise ModelFileError("The stored record of the label column is damaged.")


@dataclass(frozen=True)
class Task:
    objective: str = ""  # with its options, as in "binary sigmoid:1"; empty for a custom one
    outputs: int = 1  # raw scores for each row
    labels: Labels = Labels()

    @property
    def spec(self) -> ObjectiveSpec:
        return spec_of(self.objective)

    @property
    def link(self) -> Link:
        return link_of(self.objective)

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantiles, if the model gives several."""
        listed = options_of(self.objective).get("alpha")
        return tuple(map(float, listed.split(","))) if listed else ()

    @property
    def has_several_targets(self) -> bool:
        """Whether each output is for a column of the label."""
        return self.outputs > 1 and self.spec.takes_several_targets and not self.levels

    @functools.cached_property
    def is_multilabel(self) -> bool:
        """Whether each output is the probability of a yes or no of its own."""
        return self.outputs > 1 and self.spec.kind is Kind.BINARY

    @property
    def lightgbm_objective(self) -> str | None:
        """The `objective=` text under which LightGBM predicts the same; None if there is none.

        It knows no new objective, and but for classes it applies a link to the first output alone.
        """
        if self.is_multilabel:
            slope = repr(self.link.slope).removesuffix(".0")
            return f"multiclassova num_class:{self.outputs} sigmoid:{slope}"
        is_new = self.spec.kind in (Kind.DISTRIBUTION, Kind.SURVIVAL) or bool(self.levels)
        has_link = self.link.function is not LinkFunction.IDENTITY
        is_several = self.outputs > 1 and self.spec.kind is not Kind.MULTICLASS
        return None if is_new or (is_several and has_link) else self.objective

    def check(self) -> None:
        """Raise ValueError, with the reason, if the objective's text does not fit the outputs."""
        spec = self.spec
        if spec.labels is LabelRule.TIME_AND_EVENT_OR_BOUNDS:
            aft_noise(self.objective)
        fixed = 1 if spec.kind is Kind.SURVIVAL else len(self.levels or spec.parameters)
        if fixed and fixed != self.outputs:
            raise ValueError(f"it has {fixed} outputs, but num_class is {self.outputs}")

    @functools.cached_property
    def classes(self) -> Classes | None:
        """In the order of their probabilities; None unless the model chooses one of them."""
        if not self.spec.has_classes or self.is_multilabel:
            return None
        return self.labels.classes or tuple(range(max(2, self.outputs)))

    @property
    def output_names(self) -> list[str]:
        """What tells the raw scores apart; empty if there is only one."""
        if self.outputs == 1:
            return []
        own = self.levels or self.spec.parameters
        by_column = self.labels.names if len(self.labels.names) == self.outputs else ()
        named = own or self.labels.classes or by_column
        return [str(each) for each in (named if len(named) > 1 else range(self.outputs))]

    @functools.cached_property
    def _class_array(self) -> Array:
        classes = self.classes or ()
        return np.array(classes, dtype=object if self.labels.are_words else None)

    def probabilities(self, predictions: Array) -> Array:
        """A column for each class, or for each of several binary targets, from the link's."""
        if self.is_multilabel:
            return predictions
        if self.classes is None:
            raise DataError(
                f"The model has the objective {self.spec.name}, which gives no probabilities of "
                "classes. Use predict."
            )
        if self.spec.kind is Kind.MULTICLASS:
            return predictions
        both = np.empty((len(predictions), 2))
        both[:, 0], both[:, 1] = 1 - predictions, predictions
        return both

    def decode(self, predictions: Array) -> Array:
        """The link's output in the label's terms: for classes, the likeliest."""
        if self.is_multilabel:
            return (predictions > 0.5).astype(np.int64)
        if self.classes is None:
            return predictions
        likeliest = self.probabilities(predictions)[:, : len(self.classes)].argmax(axis=1)
        decoded: Array = self._class_array[likeliest]
        return decoded
