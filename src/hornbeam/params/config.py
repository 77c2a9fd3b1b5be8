"""`Config`: the checked value of every parameter, under its main name."""

from dataclasses import dataclass
from typing import Any

from hornbeam.params.declaration import Role, declared_in
from hornbeam.params.inputs import Binning, Columns, DerivedFeatures
from hornbeam.params.learning import Boosting, Constraints, Sampling, Trees
from hornbeam.params.losses import Metrics, Objectives
from hornbeam.params.running import Accepted, CommandLine, Prediction, Refused, Running
from hornbeam.tasks.catalogue import SPECS, ObjectiveSpec

# In the order of the reference page.
GROUPS = (
    Boosting, Trees, Sampling, Constraints, Objectives, Metrics, Binning, DerivedFeatures,
    Columns, Running, Prediction, CommandLine, Accepted, Refused,
)  # fmt: skip

PARAMETERS = {parameter.name: parameter for group in GROUPS for parameter in declared_in(group)}


@dataclass(frozen=True, kw_only=True, repr=False)
class Config(
    Boosting, Trees, Sampling, Constraints, Objectives, Metrics, Binning, DerivedFeatures,
    Columns, Running, Prediction, CommandLine, Accepted, Refused,
):  # fmt: skip
    """Made by `parse_params`. The constructor itself checks and derives nothing."""

    @property
    def spec(self) -> ObjectiveSpec:
        return SPECS[self.objective]

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantiles, if there are several."""
        return self.alpha if isinstance(self.alpha, tuple) else ()

    @property
    def single_alpha(self) -> float:
        assert not isinstance(self.alpha, tuple)
        return float(self.alpha)

    def with_values(self, **values: Any) -> "Config":
        """A quicker `dataclasses.replace`: that takes longer than a small table's round."""
        assert values.keys() <= vars(self).keys()
        changed = object.__new__(Config)
        vars(changed).update(vars(self), **values)
        return changed

    def model_parameters(self) -> dict[str, str]:
        """The model file's parameter block, which is the same on any hardware."""
        values = vars(self)
        block = {
            name: text if values[name] is default else as_text(values[name])
            for name, default, text in _MODEL_DEFAULTS
        }
        block["metric"] = block["metric"] or "custom"
        changed = (own.name for own in _OWN if values[own.name] != own.default)
        return block | {name: as_text(values[name]) for name in changed}

    def __repr__(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, parameter in PARAMETERS.items()
            if getattr(self, name) != parameter.default
        )
        return f"Config({', '.join(changed)})"


def as_text(value: Any) -> str:
    """A parameter's value as model files and configuration files spell it."""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, tuple):
        return ",".join(
            f"[{as_text(item)}]" if isinstance(item, tuple) else as_text(item) for item in value
        )
    return str(value)


# Spelt once, since a learning-rate schedule asks for the block every round.
_MODEL_DEFAULTS = [
    (name, parameter.default, as_text(parameter.default))
    for name, parameter in PARAMETERS.items()
    if parameter.role is Role.MODEL
]
_OWN = [parameter for parameter in PARAMETERS.values() if parameter.role is Role.OWN]
