"""Errors that are both Hornbeam's and of the built-in class that LightGBM's users catch."""

from typing import Any

from hornbeam.errors import HornbeamError, ParameterError


class ArgumentTypeError(ParameterError, TypeError):
    """An argument is of the wrong type."""


class StateError(HornbeamError, ValueError):
    """An object is not, or is no longer, in a state that allows the call."""


class LGBMDeprecationWarning(FutureWarning):
    """Exists so that programs can filter it. Hornbeam never gives it."""


def require_type(value: Any, expected: type, what: str) -> None:
    if not isinstance(value, expected):
        raise ArgumentTypeError(
            f"{what} must be a {expected.__name__}, but is of type {type(value).__name__!r}."
        )
