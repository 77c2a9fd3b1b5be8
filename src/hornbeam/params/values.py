"""Turning what the user gave for one parameter, as text or as a Python object, into its value."""

import json
import math
import numbers
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hornbeam.errors import ParameterError
from hornbeam.params.declaration import Parameter, Role
from hornbeam.params.hints import suggestion
from hornbeam.params.names import NO_METRIC
from hornbeam.runtime import log

_TRUTH = {"true": True, "+": True, "1": True, "false": False, "-": False, "0": False}
_LARGEST_INT = 2**31 - 1
_LARGEST_SEED = 2**63 - 1


def convert(parameter: Parameter, given: Any) -> Any:
    read, expected = _READERS[parameter.type]
    try:
        value = read(parameter, given)
    except ParameterError:
        raise
    except (TypeError, ValueError, KeyError, OverflowError, RecursionError):
        raise _refusal(parameter, expected, given) from None
    if parameter.role is Role.UNSUPPORTED and value != parameter.default:
        raise ParameterError(f"Parameter {parameter.name} is not implemented. {parameter.doc}")
    return value


def _refusal(parameter: Parameter, expected: str, given: Any, hint: str = "") -> ParameterError:
    return ParameterError(
        f"Parameter {parameter.name} must be {expected}, but is {reprlib.repr(given)}.{hint}"
    )


def _check_interval(parameter: Parameter, value: float) -> None:
    if parameter.interval and value not in parameter.interval:
        raise _refusal(parameter, str(parameter.interval), value)


def _integer(parameter: Parameter, given: Any) -> int:
    if isinstance(given, bool) and parameter.name != "verbosity":
        raise TypeError
    if isinstance(given, str):
        given = int(given) if given.strip().lstrip("+-").isdecimal() else float(given)
    value = int(given)
    if value != given:
        raise ValueError
    _check_interval(parameter, value)
    largest = _LARGEST_SEED if parameter.name.endswith("seed") else _LARGEST_INT
    if abs(value) > largest:
        raise _refusal(parameter, f"between -{largest} and {largest}", value)
    return value


def _real(parameter: Parameter, given: Any) -> float:
    value = float(given)
    if not math.isfinite(value):
        raise ValueError
    _check_interval(parameter, value)
    return value


def _truth(parameter: Parameter, given: Any) -> bool:
    return _TRUTH[str(given).strip().lower()]


def _text(parameter: Parameter, given: Any) -> str:
    if parameter.name == "objective" and callable(given):
        return "custom"
    if not isinstance(given, str | os.PathLike | numbers.Integral):
        raise TypeError
    if not parameter.choices:
        return os.fspath(given) if isinstance(given, os.PathLike) else str(given)
    word = str(given).strip().lower()
    if word not in parameter.choices:
        names = ", ".join(dict.fromkeys(parameter.choices.values()))
        raise _refusal(parameter, f"one of {names}", given, suggestion(word, parameter.choices))
    return parameter.choices[word]


def _items(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [item.strip() for item in given.strip("[]() ").split(",") if item.strip()]
    if isinstance(given, Mapping):
        raise TypeError
    if isinstance(given, set | frozenset):
        return sorted(given)
    return list(given) if isinstance(given, Iterable) else [given]


def _integers(parameter: Parameter, given: Any) -> tuple[int, ...]:
    return tuple(_integer(parameter, item) for item in _items(given))


def _reals(parameter: Parameter, given: Any) -> tuple[float, ...]:
    return tuple(_real(parameter, item) for item in _items(given))


def _real_or_reals(parameter: Parameter, given: Any) -> float | tuple[float, ...]:
    first, *others = _reals(parameter, [given] if getattr(given, "ndim", 1) == 0 else given)
    return (first, *others) if others else first


def _texts(parameter: Parameter, given: Any) -> tuple[str, ...]:
    if parameter.name == "metric":
        return _metrics(parameter, given)
    return tuple(_text(parameter, item) for item in _items(given))


def _metrics(parameter: Parameter, given: Any) -> tuple[str, ...]:
    # An unknown name is no error: programs often put their own metric's name here.
    names = []
    for item in _items(given):
        if not isinstance(item, str | None):
            raise _refusal(parameter, "a list of names", item, " Pass functions as feval.")
        for word in _items(str(item).lower()):
            if word not in parameter.choices:
                log.warning(
                    f"Unknown metric {word!r} is left out.{suggestion(word, parameter.choices)}"
                )
            names.append(parameter.choices.get(word, NO_METRIC))
    return tuple(dict.fromkeys(names))


def _groups(parameter: Parameter, given: Any) -> tuple[tuple[int, ...], ...]:
    if isinstance(given, str):
        nested = given.replace(" ", "").startswith("[[")
        given = json.loads(given if nested else f"[{given}]")
    groups = _items(given)
    if not all(isinstance(group, Iterable) for group in groups):
        raise TypeError
    return tuple(_integers(parameter, group) for group in groups)


def _columns(parameter: Parameter, given: Any) -> tuple[int | str, ...]:
    if not isinstance(given, str):
        items = _items(given)
        return tuple(item if isinstance(item, str) else _integer(parameter, item) for item in items)
    if given.startswith("name:"):
        return tuple(name for name in given.removeprefix("name:").split(",") if name)
    return tuple(int(item) if item.isdecimal() else item for item in _items(given))


_READERS: dict[Any, tuple[Callable[[Parameter, Any], Any], str]] = {
    int: (_integer, "a whole number"),
    float: (_real, "a finite number"),
    bool: (_truth, "true or false"),
    str: (_text, "text"),
    tuple[int, ...]: (_integers, "a list of whole numbers"),
    tuple[float, ...]: (_reals, "a list of finite numbers"),
    float | tuple[float, ...]: (_real_or_reals, "a finite number, or a list of them"),
    tuple[str, ...]: (_texts, "a list of names"),
    tuple[tuple[int, ...], ...]: (_groups, "a list of lists of feature indices"),
    tuple[int | str, ...]: (_columns, "a list of column indices or names"),
}
