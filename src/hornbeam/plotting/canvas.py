"""What all plots share: finding the model, making the axes and labelling them."""

import importlib
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.errors import ArgumentTypeError

# Matplotlib would otherwise read a name with dollar signs in it as a formula.
LITERAL = {"parse_math": False, "usetex": False}
_ZERO = 2e-35  # a split at zero has a threshold of about 1e-35


def optional(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This plot needs {module}: pip install {module.partition('.')[0]}"
        ) from error


def booster_of(model: Any) -> Booster:
    booster = model.booster_ if hasattr(type(model), "booster_") else model
    if not isinstance(booster, Booster):
        raise ArgumentTypeError(
            f"booster must be a Booster or an estimator, but is of type {type(model).__name__!r}."
        )
    return booster


def pair(value: Any, what: str) -> Any:
    if value is not None and not (isinstance(value, tuple | list) and len(value) == 2):
        raise ArgumentTypeError(f"{what} must be a tuple of 2 numbers, but is {value!r}.")
    return value


def axes(ax: Any, figsize: Any, dpi: int | None) -> Any:
    if ax is not None:
        return ax
    pyplot = optional("matplotlib.pyplot")
    return pyplot.subplots(figsize=pair(figsize, "figsize"), dpi=dpi, layout="tight")[1]


def finish(
    ax: Any,
    limits: tuple[Any, Any],
    texts: tuple[str | None, str | None, str | None],
    fill: dict[str, str],
    grid: bool,
) -> Any:
    """Set the x and y `limits` and the title and axis `texts`, in which `fill` replaces markers."""
    for setter, value, what in zip(
        (ax.set_xlim, ax.set_ylim), limits, ("xlim", "ylim"), strict=True
    ):
        if pair(value, what) is not None:
            setter(value)
    for setter, text in zip((ax.set_title, ax.set_xlabel, ax.set_ylabel), texts, strict=True):
        if text is not None:
            filled = text
            for marker, value in fill.items():
                filled = filled.replace(marker, value)
            setter(filled, **({} if filled == text else LITERAL))
    ax.grid(grid)
    ax.set_axisbelow(True)
    return ax


def number(value: float, precision: int | None) -> str:
    """`precision` decimals; or as many significant digits, where those would all be zero."""
    if precision is None:
        return repr(float(value))
    text = f"{value:.{precision}f}"
    vanishes = precision and not float(text) and abs(value) > _ZERO
    return f"{value:.{precision}g}" if vanishes else text
