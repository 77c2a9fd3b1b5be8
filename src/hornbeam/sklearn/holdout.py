"""`validation_fraction`: early stopping on rows that `fit` sets aside by itself."""

import numbers
from typing import Any

import numpy as np

from hornbeam.api.dataset import Dataset
from hornbeam.errors import DataError, ParameterError
from hornbeam.params import main_name, parse_values
from hornbeam.training.holdout import choose_held_out

_PATIENCE = 10  # rounds, as in scikit-learn's own boosting


def with_stopping(params: dict[str, Any], callbacks: list[Any]) -> dict[str, Any]:
    """`params` with early stopping, unless they or a callback already say when to stop."""
    in_params = "early_stopping_round" in map(main_name, params)
    if in_params or any(hasattr(each, "stopping_rounds") for each in callbacks):
        return params
    return {**params, "early_stopping_round": _PATIENCE}


def split(
    rows: Dataset, fraction: Any, params: dict[str, Any], are_classes: bool
) -> tuple[Dataset, Dataset]:
    """The rows to train on, and those to measure on."""
    if not (isinstance(fraction, numbers.Real) and 0 < float(fraction) < 1):
        raise ParameterError(
            f"validation_fraction must be None, or > 0 and < 1, but is {fraction!r}."
        )
    seed = parse_values({k: v for k, v in params.items() if main_name(k) == "seed"}).get("seed", 0)
    label = np.asarray(rows.label)
    group = None if rows.group is None else np.asarray(rows.group, np.int64)
    if group is not None and (group.sum() != len(label) or (group < 0).any()):
        raise DataError(f"group must hold query sizes that add up to the {len(label):,} rows.")
    held = choose_held_out(label, group, float(fraction), seed, are_classes=are_classes)
    if not held.any():
        what = f"{len(label)} rows" if group is None else f"{len(group)} queries"
        raise DataError(f"validation_fraction={fraction} sets aside none of the {what}. Raise it.")
    return rows.subset(np.flatnonzero(~held)), rows.subset(np.flatnonzero(held))
