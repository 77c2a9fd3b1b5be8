"""The result of one metric on one dataset, and the user's own metrics and objectives."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hornbeam.api.errors import ArgumentTypeError
from hornbeam.comm import Communicator
from hornbeam.errors import DataError

Score: TypeAlias = tuple[str, float, bool]  # a metric's name, its value, whether higher is better


class EvalResult(NamedTuple):
    """Unpacks to four items, or in cross-validation to five."""

    dataset_name: str
    metric_name: str
    metric_value: float
    maximize: bool
    metric_std_dev: float | None = None

    def is_cv_result(self) -> bool:
        return self.metric_std_dev is not None

    def __len__(self) -> int:
        return 5 if self.is_cv_result() else 4

    def __iter__(self) -> Iterator[Any]:
        return iter(self[: len(self)])


def functions_in(given: Any, what: str) -> list[Any]:
    """An argument that is one function, several or None, as a list."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    functions = [item for item in items if item is not None]
    if not all(map(callable, functions)):
        raise ArgumentTypeError(f"{what} must be a function or a list of them, but is {given!r}.")
    return functions


def custom_scores(feval: Any, predictions: Any, dataset: Any) -> list[Score]:
    """Call one metric function or a list of them. Each returns a score or a list of scores."""
    scores = []
    for function in functions_in(feval, "feval"):
        result = function(predictions.copy(), dataset)
        for score in result if isinstance(result, list) else [result]:
            if not isinstance(score, tuple | list) or len(score) != 3:
                raise ArgumentTypeError(
                    "A metric function must return (name, value, is_higher_better) or a list of "
                    f"such, but returned {score!r}."
                )
            if not hasattr(score[1], "__float__"):
                raise ArgumentTypeError(f"Metric {score[0]!r} is {score[1]!r}, not a number.")
            scores.append((score[0], score[1], bool(score[2])))
    return scores


def mean_over_ranks(scores: list[Score], num_rows: int, comm: Communicator) -> list[Score]:
    """A function sees one rank's rows, yet all ranks must take the same decisions."""
    values = [float(value).hex() for _, value, _ in scores]
    labels = [(name, maximize) for name, _, maximize in scores]
    shares = [each for each in comm.allgather_json([num_rows, labels, values]) if each[0]]
    table = [[float.fromhex(value) for value in share[2]] for share in shares]
    means = np.average(table, axis=0, weights=[share[0] for share in shares])
    pairs = zip(shares[0][1], means.tolist(), strict=True)
    return [(name, mean, maximize) for (name, maximize), mean in pairs]


def custom_gradients(objective: Callable[..., Any], scores: Any, dataset: Any) -> tuple[Any, Any]:
    """Call the user's objective. `scores` and both results have a row for each class."""
    result = objective(by_row(scores).copy(), dataset)
    if not isinstance(result, tuple | list | np.ndarray) or len(result) != 2:
        raise ArgumentTypeError("An objective function must return (gradient, hessian).")
    gradient, hessian = result
    return _by_class(gradient, scores.shape, "gradient"), _by_class(
        hessian, scores.shape, "hessian"
    )


def by_row(scores: Any) -> Any:
    return scores[0] if len(scores) == 1 else scores.T


def _by_class(values: Any, shape: tuple[int, int], what: str) -> Any:
    array = np.asarray(values, dtype=np.float64)
    classes, rows = shape
    if array.shape not in ((classes * rows,), (rows, classes)):
        expected = (rows,) if classes == 1 else (rows, classes)
        raise DataError(
            f"The objective function's {what} has shape {array.shape}, but must have {expected}."
        )
    array = np.array(array.T.reshape(shape), order="C")
    if not (finite := np.isfinite(array).all(axis=0)).all():
        raise DataError(
            f"The objective function's {what} is not a finite number in row {finite.argmin()}."
        )
    return array
