"""Translation between the pickled state of LightGBM's Boosters and estimators and that of ours.

"Ours" is the layout of Hornbeam 0.1.0, which every later release reads.
"""

from typing import Any

from hornbeam.api.booster import Booster

_State = dict[str, Any]


def booster_as_ours(state: _State) -> _State:
    """A state that is already Hornbeam's is returned as it is."""
    text = state.get("_handle", state.get("handle"))  # without the underscore in LightGBM 3
    if text is None:
        return state
    kept = {name: value for name, value in state.items() if not name.startswith("_")}
    for name in ("handle", "pandas_categorical", "network", "train_set_version"):
        kept.pop(name, None)
    ours = {"_model": text, "_learner": None, "_train_data_name": state["_train_data_name"]}
    return kept | ours | {"name_valid_sets": []}


def booster_as_lightgbm(booster: Booster) -> _State:
    return {name: value for name, value in vars(booster).items() if not name.startswith("_")} | {
        "_handle": booster.model_to_string(num_iteration=-1),
        "_network": False,
        "_train_data_name": booster._train_data_name,
        "_Booster__num_class": booster.num_model_per_iteration(),
        "_Booster__num_dataset": 0,
        "_Booster__need_reload_eval_info": True,
        "_Booster__set_objective_to_none": False,
        "pandas_categorical": booster.pandas_categorical,
    }


def estimator_as_ours(state: _State) -> _State:
    """A state that is already Hornbeam's is returned as it is."""
    if "_n_features" not in state:
        return state
    ours = {name: value for name, value in state.items() if name not in _LIGHTGBM_ONLY}
    ours["_other_params"] = dict.fromkeys(state["_other_params"])
    if state["_Booster"] is None:
        unfitted = ("_Booster", "_evals_result", "_objective", "_classes")
        return {name: value for name, value in ours.items() if name not in unfitted}
    if ours["_classes"] is None:
        del ours["_classes"]
    return ours


def estimator_as_lightgbm(model: Any) -> _State:
    """The attributes that LightGBM's estimator of the same name would have."""
    others = {name: getattr(model, name) for name in model._other_params}
    state = {name: value for name, value in vars(model).items() if not name.startswith("_")}
    state |= _UNFITTED | {"_other_params": others, "_objective": model.objective}
    if not model.__sklearn_is_fitted__():
        return state
    state |= {
        "fitted_": True,
        "_Booster": model.booster_,
        "_objective": model.objective_,
        "_evals_result": model.evals_result_,
        "_best_score": model.best_score_,
        "_best_iteration": model.best_iteration_,
        "_n_features": model.n_features_in_,
        "_n_features_in": model.n_features_in_,
        "_fitted_with_feature_names": hasattr(model, "feature_names_in_"),
    }
    if hasattr(model, "classes_"):
        from sklearn.preprocessing import LabelEncoder

        encoder = LabelEncoder()
        encoder.classes_ = classes = model.classes_
        state |= {"_le": encoder, "_classes": classes, "_n_classes": len(classes)}
    return state


_UNFITTED: _State = {
    **dict.fromkeys(["_Booster", "_classes", "_class_weight", "_class_map"]),
    **dict.fromkeys(["_best_iteration", "_n_features", "_n_features_in", "_n_classes"], -1),
    "_evals_result": {},
    "_best_score": {},
    "_fitted_with_feature_names": False,
}
_LIGHTGBM_ONLY = {*_UNFITTED, "_le", "_eval_at", "_fobj", "fitted_"} - {
    "_Booster",
    "_classes",
    "_evals_result",
}
