"""LightGBM's own callbacks, in a program that has imported both libraries."""

import sys
from typing import Any

from hornbeam.api.callbacks import Callback, EarlyStopException, record_evaluation, reset_parameter
from hornbeam.api.stopping import early_stopping


def as_ours(callback: Any) -> Callback:
    """Hornbeam's equal of one of LightGBM's callbacks; any other callback as it is.

    LightGBM's test for its own Booster, and so would stop early by the training set. Nor do they
    catch up with a checkpoint.
    """
    kind = type(callback)
    match kind.__name__ if kind.__module__ == "lightgbm.callback" else None:
        case "_EarlyStoppingCallback":
            options = callback.first_metric_only, callback.verbose, callback.min_delta
            return early_stopping(callback.stopping_rounds, *options)
        case "_ResetParameterCallback":
            return reset_parameter(**callback.kwargs)
        case "_RecordEvaluationCallback":
            return record_evaluation(callback.eval_result)
    return callback  # type: ignore[no-any-return]


def stop_signals() -> tuple[type[EarlyStopException], ...]:
    """The exceptions by which a callback ends training."""
    theirs = getattr(sys.modules.get("lightgbm.callback"), "EarlyStopException", EarlyStopException)
    return EarlyStopException, theirs
