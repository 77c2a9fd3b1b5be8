"""The general path of `Booster.predict`: any table or file, and every option."""

from typing import Any

import numpy as np

from hornbeam.api.errors import ArgumentTypeError
from hornbeam.api.sequence import open_sequences
from hornbeam.backends.devices import walker_for
from hornbeam.model.model import Model
from hornbeam.model.scoring.predict import EarlyStop
from hornbeam.params import Config, parse_values
from hornbeam.runtime.pool import thread_count


def predict_table(
    model: Model,
    data: Any,
    start_round: int,
    num_rounds: int,
    outputs: tuple[bool, bool, bool],
    has_header: bool,
    params: dict[str, Any],
) -> Any:
    """`outputs` holds the arguments `raw_score`, `pred_leaf` and `pred_contrib`."""
    values = parse_values(params)
    if has_header:
        values["header"] = True

    def option(name: str) -> Any:
        return values.get(name, getattr(Config, name))

    raw, leaf, contrib = outputs
    kind: Any = "value"
    if leaf or option("predict_leaf_index"):
        kind = "leaf"
    elif contrib or option("predict_contrib"):
        kind = "contrib"
    elif raw or option("predict_raw_score"):
        kind = "raw"
    early_stop = None
    if option("pred_early_stop"):
        early_stop = EarlyStop(option("pred_early_stop_freq"), option("pred_early_stop_margin"))
    if option("predict_disable_shape_check"):
        data = _with_width(data, len(model.inputs.features))
    threads = thread_count(option("num_threads"))
    if hasattr(type(data), "create_valid"):
        raise ArgumentTypeError("predict takes the table itself, not a Dataset made from it.")
    return model._predict(
        model._features(open_sequences(data), values, threads),
        kind=kind,
        start_round=values.get("start_iteration_predict", start_round),
        num_rounds=values.get("num_iteration_predict", num_rounds),
        threads=threads,
        early_stop=early_stop,
        walker=walker_for(data, values.get("device_type"), option("gpu_device_id"), threads),
    )


def _with_width(data: Any, width: int) -> Any:
    if hasattr(data, "tocsr"):
        data = data.tocsr(copy=True)
        data.resize(data.shape[0], width)
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        data = np.pad(data[:, :width], [(0, 0), (0, max(width - data.shape[1], 0))])
    return data


def by_columns(result: Any) -> Any:
    """Sparse SHAP values, one matrix or one for each class, in the layout of CSC input."""
    if isinstance(result, list):
        return [matrix.tocsc() for matrix in result]
    return result.tocsc() if hasattr(result, "tocsc") else result
