"""An estimator's attributes as LightGBM's estimators keep them, and the way back."""

from typing import Any

from sklearn.preprocessing import LabelEncoder

_State = dict[str, Any]

_NONE_YET = ("_Booster", "_classes", "_class_weight", "_class_map")
_COUNTS = ("_best_iteration", "_n_features", "_n_features_in", "_n_classes")
_FITTED_IN_BOTH = ("_Booster", "_evals_result", "_objective", "_classes")
_LIGHTGBM_ONLY = (
    *("_class_weight", "_class_map", "_best_score", "_fitted_with_feature_names"),
    *(*_COUNTS, "_le", "_fobj", "fitted_"),
)


def as_lightgbm(model: Any, booster: Any, left_out: tuple[str, ...] = ()) -> _State:
    """`booster` is the one that the state is to hold; None if `model` is not fitted."""
    params = {k: v for k, v in model.get_params(False).items() if k not in left_out}
    state = params | dict.fromkeys(_NONE_YET) | dict.fromkeys(_COUNTS, -1)
    state |= {
        "_other_params": {name: params[name] for name in model._other_params if name in params},
        "_objective": model.objective,
        "_evals_result": {},
        "_best_score": {},
        "_fitted_with_feature_names": False,
    }
    if booster is None:
        return state
    state |= {
        "fitted_": True,
        "_Booster": booster,
        "_objective": model.objective_,
        "_evals_result": model.evals_result_,
        "_best_score": model.best_score_,
        "_best_iteration": model.best_iteration_,
        "_n_features": booster.num_feature(),
        "_n_features_in": booster.num_feature(),
        "_fitted_with_feature_names": hasattr(model, "feature_names_in_"),
    }
    if getattr(model, "_is_multilabel", False):
        # With no encoder LightGBM's `predict` fails, where it would pick one label of each row.
        state |= {"_is_multilabel": True, "_classes": model.classes_}
    elif hasattr(model, "classes_"):
        encoder = LabelEncoder()
        encoder.classes_ = classes = model.classes_
        state |= {"_le": encoder, "_classes": classes, "_n_classes": len(classes)}
    return state


def as_ours(state: _State) -> _State:
    """In the layout of Hornbeam's own pickles. A state that already has it is left as it is."""
    if "_n_features" not in state:
        return state
    dropped = {*_LIGHTGBM_ONLY, *(_FITTED_IN_BOTH if state["_Booster"] is None else ())}
    if state["_classes"] is None:
        dropped.add("_classes")
    ours = {name: value for name, value in state.items() if name not in dropped}
    return ours | {"_other_params": dict.fromkeys(state["_other_params"])}
