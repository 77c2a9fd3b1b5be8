"""What is known about one parameter: its type, default, aliases, range, role and meaning.

`param` attaches these facts to a dataclass field, so the field is the parameter's only declaration.
Parsing, the model file's parameter block and the reference page are all derived from it.
"""

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class Role(enum.Enum):
    MODEL = "shapes the model or its evaluation, and is written to the model file"
    OWN = "as MODEL, but LightGBM would warn of it, so it is written only if it is not the default"
    RUN = "says where or how a job runs, and is left out of the model file"
    NO_EFFECT = "tunes LightGBM's internals; accepted and checked, but changes nothing"
    UNSUPPORTED = "not implemented; any value but the default is an error"


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    low_open: bool
    high_open: bool

    @staticmethod
    def parse(text: str) -> "Interval":
        """From the usual notation, such as `(0, 1]`."""
        low, high = text[1:-1].split(",")
        return Interval(float(low), float(high), text[0] == "(", text[-1] == ")")

    def __contains__(self, value: float) -> bool:
        above = value > self.low if self.low_open else value >= self.low
        return above and (value < self.high if self.high_open else value <= self.high)

    def __str__(self) -> str:
        lower = f"{'>' if self.low_open else '>='} {self.low:.12g}"
        if self.high == float("inf"):
            return lower
        return f"{lower} and {'<' if self.high_open else '<='} {self.high:.12g}"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Any
    default: Any
    doc: str
    aliases: tuple[str, ...]
    interval: Interval | None
    choices: Mapping[str, str]  # every accepted spelling of a value, to its canonical one
    role: Role


def param(
    default: _Value,
    doc: str,
    aliases: str = "",
    *,
    within: str = "",
    choices: Mapping[str, str] | None = None,
    role: Role = Role.MODEL,
) -> _Value:
    """Declare a parameter. `aliases` are separated by spaces; `within` bounds every number."""
    facts = {
        "doc": doc,
        "aliases": tuple(aliases.split()),
        "interval": Interval.parse(within) if within else None,
        "choices": choices or {},
        "role": role,
    }
    return dataclasses.field(default=default, metadata=facts)


def spellings(*groups: str) -> dict[str, str]:
    """Each group is a canonical value followed by its synonyms."""
    return {word: group.split()[0] for group in groups for word in group.split()}


def declared_in(group: Any) -> list[Parameter]:
    return [
        Parameter(field.name, field.type, field.default, **field.metadata)
        for field in dataclasses.fields(group)
    ]
