"""`Outcome`: a model's predictions for some rows, beside their labels."""

import enum
import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.boosting.objectives.labels import check_targets
from hornbeam.comm import single
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.model.model import Model
from hornbeam.params import Config, parse_values
from hornbeam.params.parsing import derive_config
from hornbeam.runtime.display import counted, printable
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind, LinkFunction
from hornbeam.tasks.links import Link
from hornbeam.training.refitting import objective_values

# What a loss depends on, besides the options in the model's `objective=` line.
_LOSS_PARAMETERS = ("alpha", "fair_c", "tweedie_variance_power", "label_gain")


class Form(enum.Enum):
    """How predictions are to be judged."""

    BINARY = enum.auto()
    MULTICLASS = enum.auto()
    REGRESSION = enum.auto()
    QUANTILES = enum.auto()
    NORMAL = enum.auto()
    RANKING = enum.auto()
    SURVIVAL = enum.auto()


_FORMS = {
    Kind.BINARY: Form.BINARY,
    Kind.MULTICLASS: Form.MULTICLASS,
    Kind.REGRESSION: Form.REGRESSION,
    Kind.DISTRIBUTION: Form.NORMAL,
    Kind.RANKING: Form.RANKING,
    Kind.SURVIVAL: Form.SURVIVAL,
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """`raw` and `predicted` have a row for each output. `names` are the classes or the outputs."""

    form: Form
    config: Config
    targets: Targets
    raw: Array
    predicted: Array
    names: tuple[str, ...]
    target: str = ""  # which of several this is

    @staticmethod
    def of(model: Model, targets: Targets, raw_scores: Array) -> "Outcome":
        """Raises DataError if the labels do not suit the model."""
        task, forest = model.task, model.forest
        stored = {k: v for k in _LOSS_PARAMETERS if (v := forest.parameters.get(k))}
        own = objective_values(forest) if forest.objective else {"objective": "custom"}
        config = derive_config(parse_values(stored) | own)
        check_targets(config, targets, single())
        form, link = _FORMS.get(task.spec.kind), task.link
        if form is None:
            form, link = _form_of_scores(task.spec.name, task.outputs, targets)
        elif task.spec.name == "quantile":
            form = Form.QUANTILES
        by_column = form in (Form.BINARY, Form.REGRESSION) or task.has_several_targets
        if by_column and targets.num_columns != task.outputs:
            raise DataError(
                f"The model predicts {counted(task.outputs, 'target')}, but the label has "
                f"{counted(targets.num_columns, 'column')}. Give a column for each."
            )
        predicted = np.array(raw_scores, np.float64, order="C")
        link.apply(predicted, 0, targets.num_rows)
        names = [*map(printable, task.classes or task.labels.classes or task.output_names)]
        if form is Form.BINARY and task.outputs == 1:
            names = [*(names or ["0", "1"]), "(other)"][:2]
        elif form is Form.MULTICLASS:
            names = [*names, "(other)"][: task.outputs]
        return Outcome(form, config, targets, np.asarray(raw_scores), predicted, tuple(names))

    @property
    def label(self) -> Array:
        return self.targets.label

    @functools.cached_property
    def weight(self) -> Array:
        given = self.targets.weight
        return np.ones(self.targets.num_rows) if given is None else given

    @property
    def has_probabilities(self) -> bool:
        """Of a custom objective's scores, only the order is known to mean something."""
        return self.config.objective != "custom"

    @property
    def levels(self) -> tuple[float, ...]:
        """Of a quantile model."""
        return self.config.levels or (self.config.single_alpha,)

    @property
    def central(self) -> Array:
        """The one prediction that stands for a row: of quantiles, the nearest to the median."""
        levels = np.array(self.config.levels or (0.5,))
        central: Array = self.predicted[np.abs(levels - 0.5).argmin()]
        return central

    @functools.cached_property
    def parts(self) -> list["Outcome"]:
        """An outcome for each of several targets that has any labels; else this one alone."""
        if self.targets.num_columns == 1 or self.form is Form.SURVIVAL:
            return [self]
        parts = (
            replace(
                self,
                targets=self.targets.column(at),
                raw=self.raw[at : at + 1],
                predicted=self.predicted[at : at + 1],
                names=(f"not {name}", name),
                target=name,
            )
            for at, name in enumerate(self.names)
        )
        return [part for part in parts if part.weight.any()]

    def take(self, rows: Array) -> "Outcome":
        raw, predicted = self.raw[:, rows], self.predicted[:, rows]
        return replace(self, targets=self.targets.take(rows), raw=raw, predicted=predicted)

    def mean(self, values: Array) -> float:
        return total(values * self.weight) / total(self.weight)

    def means_by(self, bins: Array, values: Array, count: int) -> Array:
        """The weighted mean in each bin; NaN in an empty one."""
        sums = np.bincount(bins, values * self.weight, count)
        means: Array = sums / np.bincount(bins, self.weight, count)
        return means

    def quantiles(self, values: Array, levels: Iterable[float]) -> Array:
        order = np.argsort(values, kind="stable")
        running = np.cumsum(self.weight[order])
        found: Array = values[order[np.searchsorted(running, np.array(levels) * running[-1])]]
        return found

    def commonest_classes(self, count: int) -> list[int]:
        """In the order of the classes."""
        weights = np.bincount(self.label.astype(np.int64), self.weight)
        ranked = np.argsort(-weights, kind="stable")[: min(count, np.count_nonzero(weights))]
        return sorted(ranked.tolist())


def _form_of_scores(objective: str, outputs: int, targets: Targets) -> tuple[Form, Link]:
    """Where the objective does not say what the scores are, the label does."""
    label = targets.label
    if objective == "cross_entropy_lambda":
        return Form.BINARY, Link(LinkFunction.SIGMOID)
    if outputs > 1 and label.ndim == 1:
        if not np.isin(label, np.arange(outputs)).all():
            raise DataError(
                f"The model has a custom objective with {outputs} outputs, so the label must hold "
                f"the class numbers 0 to {outputs - 1}, or a column for each output."
            )
        return Form.MULTICLASS, Link(LinkFunction.SOFTMAX)
    if targets.group_offsets is not None and outputs == 1:
        return Form.RANKING, Link(LinkFunction.IDENTITY)
    is_binary = (np.isin(label, (0, 1)) | np.isnan(label)).all()
    return Form.BINARY if is_binary else Form.REGRESSION, Link(LinkFunction.IDENTITY)


def total(values: Array) -> float:
    """A sum from first to last. `numpy.sum` does not promise its order."""
    return float(np.cumsum(values)[-1]) if len(values) else 0.0


def rounded(values: Iterable[float], digits: int = 4) -> tuple[float, ...]:
    """Plain floats with few digits, to keep the model file small."""
    return tuple(float(f"{value:.{digits}g}") + 0.0 for value in values)
