"""Translation between the pickled state of LightGBM's Boosters and estimators and that of ours."""

from typing import Any

from hornbeam.api.booster import Booster

_State = dict[str, Any]


def booster_as_ours(state: _State) -> _State:
    """A state that is already Hornbeam's is returned as it is."""
    text = state.get("_handle", state.get("handle"))  # without the underscore in LightGBM 3
    if text is None:
        return state
    kept = _public(state)
    for name in ("handle", "pandas_categorical", "network", "train_set_version"):
        kept.pop(name, None)
    ours = {"_model": text, "_train_data_name": state["_train_data_name"]}
    return kept | ours | {"name_valid_sets": []}


def booster_as_lightgbm(booster: Booster) -> _State:
    return _public(vars(booster)) | {
        "_handle": booster.model_to_string(num_iteration=-1),
        "_network": False,
        "_train_data_name": booster._train_data_name,
        "_Booster__num_class": booster.num_model_per_iteration(),
        "_Booster__num_dataset": 0,
        "_Booster__need_reload_eval_info": True,
        "_Booster__set_objective_to_none": False,
        "pandas_categorical": booster.pandas_categorical,
    }


def estimator_as_lightgbm(model: Any) -> _State:
    from hornbeam.sklearn.lightgbm_state import as_lightgbm

    return _public(vars(model)) | as_lightgbm(model, getattr(model, "booster_", None))


def _public(state: _State) -> _State:
    return {name: value for name, value in state.items() if not name.startswith("_")}
