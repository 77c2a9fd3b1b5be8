"""The names that programs import from `lightgbm.callback`."""

from hornbeam.api.callbacks import (
    CallbackEnv,
    EarlyStopException,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from hornbeam.api.evaluation import EvalResult
from hornbeam.api.stopping import early_stopping

__all__ = [
    "CallbackEnv",
    "EarlyStopException",
    "EvalResult",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]
