"""Makes `shap.TreeExplainer` right for Hornbeam's models on raw frames.

For plain SHAP values shap asks the model. For interactions, or with background data, it walks the
trees itself: it then takes a frame's cells for numbers, and holds a set of categories in a float,
which is wrong for code 0 and beyond 24 codes. Those calls are answered from `shapley` instead.
Other libraries' models are left alone.
"""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

import hornbeam
from hornbeam.errors import DataError, ParameterError
from hornbeam.model import tree as bits
from hornbeam.model.model import Model
from hornbeam.patch import shapley
from hornbeam.patch.attributes import set_until_undone
from hornbeam.runtime.kernel import Array


def adapt(shap: ModuleType, changes: ExitStack) -> None:
    explainer = shap.TreeExplainer
    wrappers: dict[str, Callable[..., Any]] = {
        "__init__": functools.partial(_start, shap),
        "shap_values": _values,
        "shap_interaction_values": _interaction_values,
    }
    for name, wrapper in wrappers.items():
        set_until_undone(changes, explainer, name, _wrapped(getattr(explainer, name), wrapper))
    supports = explainer.supports_model_with_masker
    also_ours = staticmethod(lambda model, masker: supports(_recognisable(model), masker))
    set_until_undone(changes, explainer, "supports_model_with_masker", also_ours)


def _wrapped(method: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `wrapper(method, arguments)`, with every argument under its name."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapper(method, signature.bind(*args, **kwargs).arguments)

    return call


def _recognisable(model: Any) -> Any:
    """shap knows LightGBM's classes, but not `hornbeam.Model` or `HornbeamClassifier`."""
    if isinstance(model, Model):
        return hornbeam.Booster._of(model)
    known = hornbeam.LGBMClassifier | hornbeam.LGBMRegressor | hornbeam.LGBMRanker
    is_unknown = isinstance(model, hornbeam.LGBMModel) and not isinstance(model, known)
    return model.booster_ if is_unknown else model


def _start(shap: ModuleType, method: Callable[..., None], arguments: dict[str, Any]) -> None:
    given = arguments["model"] = _recognisable(arguments["model"])
    booster = given.booster_ if isinstance(given, hornbeam.LGBMModel) else given
    # GPUTreeExplainer shares this constructor, but not the methods that rely on what it leaves.
    is_gpu = isinstance(arguments["self"], shap.GPUTreeExplainer)
    if is_gpu or not isinstance(booster, hornbeam.Booster):
        return method(**arguments)
    explainer, model, background = arguments["self"], booster.model, None
    explainer._hornbeam = model, None
    if arguments.get("data") is not None:
        table = _background_table(shap, arguments["data"])
        if _shap_can_walk(model, given):
            _check_order(model, table)
            return method(**arguments)
        _check_background_options(arguments)
        background = _transform(model, table)
        arguments |= {"data": None, "feature_perturbation": "tree_path_dependent"}
    method(**arguments)
    explainer._hornbeam = model, background
    explainer.expected_value = _by_output(shapley.expected_values(model, background))
    if background is not None:
        explainer.feature_perturbation = "interventional"
    return None


def _background_table(shap: ModuleType, data: Any) -> Any:
    """The rows that shap samples, as a frame again if they came from one."""
    masker = data if isinstance(data, shap.maskers.Masker) else shap.maskers.Independent(data)
    if not hasattr(masker, "feature_names"):
        return masker.data
    return pd.DataFrame(masker.data, columns=masker.feature_names).infer_objects()


def _shap_can_walk(model: Model, given: Any) -> bool:
    """It tells outputs apart only for an estimator of over two classes, and else adds them up."""
    classes = getattr(given, "n_classes_", 0)
    if model.forest.trees_per_round != (classes if classes > 2 else 1):
        return False
    special = bits.CATEGORICAL | bits.MISSING_ZERO
    is_plain = model.inputs.takes_numbers and not model.pipeline.stages
    return is_plain and not any((t.decision_type & special).any() for t in model.forest.trees)


def _check_background_options(arguments: dict[str, Any]) -> None:
    for name, allowed in [
        ("model_output", ("raw",)),
        ("feature_perturbation", ("auto", "interventional")),
    ]:
        if arguments.get(name, allowed[0]) not in allowed:
            raise ParameterError(
                "shap cannot itself follow categories, dates, derived features, zero_as_missing or "
                "a Booster's several outputs. For this model, with background data, "
                f"{name} must be {allowed[-1]!r}, not {arguments[name]!r}."
            )


def _values(method: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    explainer, X = arguments["self"], arguments["X"]
    model, background = _explained(arguments)
    if model is None:
        return method(**arguments)
    if background is None:
        return method(**arguments | {"tree_limit": model.forest.num_rounds})
    if arguments.get("approximate"):
        raise ParameterError("approximate=True is not available for this model. Leave it out.")
    explainer.expected_value = _by_output(shapley.expected_values(model, background))
    return _shaped(shapley.interventional(model, _transform(model, X), background), X)


def _interaction_values(method: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    explainer, X = arguments["self"], arguments["X"]
    model, background = _explained(arguments)
    if model is None:
        return method(**arguments)
    if background is not None:
        raise ParameterError("Interaction values need an explainer with no background data.")
    explainer.expected_value = _by_output(shapley.expected_values(model))
    return _shaped(shapley.interactions(model, _transform(model, X)), X)


def _explained(arguments: dict[str, Any]) -> tuple[Model | None, Array | None]:
    """The model, cut to the rounds asked for, and its background; None if shap is to do it all."""
    explainer = arguments["self"]
    model, background = getattr(explainer, "_hornbeam", (None, None))
    if model is not None:
        _check_order(model, arguments["X"])
    if model is None or explainer.data is not None:
        return None, None
    return model._up_to(arguments.get("tree_limit") or 0), background


def _check_order(model: Model, table: Any) -> None:
    """Hornbeam matches columns by name, but shap labels the results by position."""
    given, names = list(getattr(table, "columns", ())), model.feature_names
    if given != names and set(names) <= set(given):
        raise DataError(
            "shap needs exactly the model's columns, in the model's order, or it would mislabel "
            f"the values. Pass frame[{names!r}]."
        )


def _transform(model: Model, table: Any) -> Array:
    is_one_row = isinstance(table, np.ndarray) and table.ndim == 1
    rows = model.transform(table[None] if is_one_row else table)
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)


def _shaped(values: Array, table: Any) -> Any:
    """As shap has them: with no axis for a single output, nor for a row that was given alone."""
    return _by_output(values[0] if getattr(table, "ndim", 2) == 1 else values)


def _by_output(values: Array) -> Any:
    return values.take(0, axis=-1) if values.shape[-1] == 1 else values
