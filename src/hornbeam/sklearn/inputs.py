"""The arguments of `fit`, checked as scikit-learn expects and sorted into sets of rows."""

import datetime
import inspect
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from hornbeam.api.dataset import Dataset
from hornbeam.api.errors import ArgumentTypeError
from hornbeam.api.sequence import Sequence
from hornbeam.columns.column import library_of, unwrapped
from hornbeam.columns.frames import open_frame
from hornbeam.columns.inputs import is_path
from hornbeam.columns.schema import Schema
from hornbeam.columns.table import label_matrix
from hornbeam.errors import DataError, ParameterError
from hornbeam.runtime.kernel import Array

_READ_DIRECTLY = ("pandas", "polars", "pyarrow", "cupy")
_NOT_NUMBERS = (str, bytes, datetime.date, datetime.time, datetime.timedelta)


@dataclass
class Rows:
    """The training set, or one set to evaluate."""

    X: Any
    y: Any
    weight: Any = None
    class_weight: Any = None
    init_score: Any = None
    group: Any = None

    def repeats(self, train: "Rows") -> bool:
        """Whether this is the training set: its very table and label, and no other fields."""
        if self.X is not train.X or self.y is not train.y:
            return False
        pairs = zip(vars(self).values(), vars(train).values(), strict=True)
        return all(a is None or a is b or np.array_equal(a, b) for a, b in pairs)


def evaluation_sets(eval_set: Any, eval_X: Any, eval_y: Any, **by_set: Any) -> list[Rows]:
    """`by_set` has the other fields of `Rows`, each a list or a dict with an item for each set."""
    if eval_set is not None and (eval_X is not None or eval_y is not None):
        raise ParameterError("Give either eval_set, or eval_X and eval_y, but not both.")
    if (eval_X is None) != (eval_y is None):
        raise ParameterError("eval_X and eval_y go together. Give both.")
    if isinstance(eval_X, tuple):
        if not isinstance(eval_y, tuple) or len(eval_X) != len(eval_y):
            raise ParameterError("eval_X and eval_y must be tuples of the same length.")
        eval_set = list(zip(eval_X, eval_y, strict=True))
    elif eval_X is not None:
        eval_set = (eval_X, eval_y)
    pairs = [eval_set] if isinstance(eval_set, tuple) else list(eval_set or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ArgumentTypeError("eval_set must be a list of (X, y) pairs.")
    return [
        Rows(X, y, **{name: _item(items, position, name) for name, items in by_set.items()})
        for position, (X, y) in enumerate(pairs)
    ]


def _item(items: Any, position: int, name: str) -> Any:
    if items is None or isinstance(items, dict):
        return items.get(position) if items else None
    if not isinstance(items, list | tuple):
        argument = "eval_sample_weight" if name == "weight" else f"eval_{name}"
        raise ArgumentTypeError(f"{argument} must be a list or dict, with an item for each set.")
    return items[position] if position < len(items) else None


def checked_table(X: Any, fewest_rows: int = 1) -> Any:
    """Whatever `Dataset` takes. Plain numbers are checked by scikit-learn, for its messages."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size:
        return X
    if _is_more_than_numbers(X := unwrapped(X)):
        return X
    if library_of(X) == "" and hasattr(X, "columns") and (frame := open_frame(X)) is not None:
        return frame
    try:
        return check_array(
            X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=fewest_rows
        )
    except (TypeError, ValueError):
        cells = np.asarray(X, object)
        if cells.ndim == 2 and any(map(_is_no_number, cells.flat)):
            return cells
        raise


def checked_input(X: Any, inputs: Schema, estimator: Any) -> Any:
    """Rows to predict. A matrix's width is checked whatever `predict_disable_shape_check` says."""
    if inputs.takes_numbers:
        X = checked_table(X)
    is_matrix = (isinstance(X, np.ndarray) and not X.dtype.names) or hasattr(X, "tocsr")
    if is_matrix and X.shape[-1] != len(inputs.features):
        raise DataError(
            f"X has {X.shape[-1]} features, but {type(estimator).__name__} is expecting "
            f"{len(inputs.features)} features as input."
        )
    return X


def _is_more_than_numbers(X: Any) -> bool:
    """Whether a plain matrix would lose something of X: names, types, gaps or its place."""
    if isinstance(X, np.ndarray):
        return bool(X.dtype.names) or np.ma.isMaskedArray(X)
    if isinstance(X, list | tuple):
        first = X[0] if X else None
        return isinstance(first, Mapping | Sequence) or getattr(first, "ndim", 0) == 2
    if library := library_of(X):
        return library in _READ_DIRECTLY
    is_foreign_array = hasattr(X, "__cuda_array_interface__") or hasattr(X, "__dlpack__")
    return is_foreign_array or is_path(X) or isinstance(X, Mapping | Sequence)


def _is_no_number(cell: Any) -> bool:
    return isinstance(cell, _NOT_NUMBERS) or library_of(cell) == "pandas"


def weights_by_class(class_weight: Mapping[Any, Any], classes: list[Any]) -> Array:
    """1 for a class that is not listed. scikit-learn's own would look for the class "1" as 1."""
    by_text = {str(key): key for key in class_weight if isinstance(key, numbers.Integral)}
    keys = [each if each in class_weight else by_text.get(each, each) for each in classes]
    unweighted = [key for key in keys if key not in class_weight]
    if unweighted and (unknown := [key for key in class_weight if key not in keys]):
        raise ParameterError(
            f"class_weight names {unknown[0]!r}, which is not a class of y, and leaves out "
            f"{unweighted[0]!r}, which is."
        )
    return np.array([class_weight.get(key, 1) for key in keys], np.float64)


def checked_label(y: Any, estimator: Any) -> tuple[Array, tuple[str, ...]]:
    """One column, or a matrix and any names of its columns."""
    if y is None:
        raise DataError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if (matrix := label_matrix(y := unwrapped(y))) is not None:
        return matrix
    return column_or_1d(y.get() if library_of(y) == "cupy" else y, warn=True), ()


def dataset_function(function: Callable[..., Any], what: str) -> Callable[[Any, Dataset], Any]:
    """Adapt `function(y_true, y_pred[, weight[, group]])` to the form that `train` calls."""
    arguments = inspect.signature(function).parameters.values()
    count = sum(
        each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in arguments
    )
    if count not in (2, 3, 4):
        raise ArgumentTypeError(
            f"{what} must take (y_true, y_pred) and perhaps weight and group, but takes {count} "
            "arguments."
        )
    return lambda predictions, data: function(
        *(data.get_label(), predictions, data.get_weight(), data.get_group())[:count]
    )
