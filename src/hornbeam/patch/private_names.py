"""Names beyond LightGBM's public ones that its tools import, or that its pickles mention."""

import ctypes
import json
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import format_results
from hornbeam.api.evaluation import EvalResult

_IMPORTANCE_TYPES = ("split", "gain")


def of(submodule: str) -> dict[str, Any]:
    if submodule == "basic":
        return {
            "EvalResult": EvalResult,
            "_InnerPredictor": _Discarded,
            # onnxmltools
            "_LIB": _CApi(),
            "_safe_call": _safe_call,
            "_FEATURE_IMPORTANCE_TYPE_MAPPER": {n: at for at, n in enumerate(_IMPORTANCE_TYPES)},
            "_json_default_with_numpy": _as_json,
        }
    if submodule == "callback":
        return {"_format_eval_result": _format_eval_result}  # AutoGluon
    if submodule == "sklearn":
        from sklearn.base import BaseEstimator

        return {"_LGBMModelBase": BaseEstimator}  # MLflow
    return {}


class _Discarded:
    """Takes the part of a LightGBM pickle that served only to go on training."""


class _CApi:
    """The one function of LightGBM's C library that onnxmltools calls. A handle is a Booster."""

    def LGBM_BoosterDumpModel(
        self,
        booster: Booster,
        start_iteration: ctypes.c_int,
        num_iteration: ctypes.c_int,
        importance_type: ctypes.c_int,
        capacity: ctypes.c_int64,
        length_pointer: Any,
        buffer: ctypes.c_char_p,
    ) -> int:
        """Report the length of the model's JSON, and write it to `buffer` if it fits."""
        importance = _IMPORTANCE_TYPES[importance_type.value]
        dump = booster.dump_model(num_iteration.value, start_iteration.value, importance)
        text = json.dumps(dump).encode() + b"\0"
        ctypes.cast(length_pointer, ctypes.POINTER(ctypes.c_int64))[0] = len(text)
        if len(text) <= capacity.value:
            ctypes.memmove(buffer, text, len(text))
        return 0

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Hornbeam stands in for LightGBM, and has no C function {name}.")


def _safe_call(status: int) -> None:
    """There is no status to check, as `_CApi` raises its errors."""


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _format_eval_result(value: Any, show_stdv: bool = True) -> str:
    return format_results([EvalResult(*value)], show_stdv)
