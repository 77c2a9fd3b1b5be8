"""An estimator's constructor arguments, and the training parameters that they stand for."""

import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from hornbeam.params import main_name, with_main_names
from hornbeam.runtime.pool import thread_count

# Arguments that LightGBM's estimators lack. They come among `kwargs`, so that `get_params` is
# LightGBM's for as long as they are not given.
OWN_ARGUMENTS = ("text_feature", "validation_fraction")


class Settings(BaseEstimator):  # type: ignore[misc]
    text_feature: Any = None
    validation_fraction: float | None = None

    def __init__(
        self,
        *,
        boosting_type: str = "gbdt",
        num_leaves: int = 31,
        max_depth: int = -1,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample_for_bin: int = 200000,
        objective: Any = None,
        class_weight: Any = None,
        min_split_gain: float = 0.0,
        min_child_weight: float = 1e-3,
        min_child_samples: int = 20,
        subsample: float = 1.0,
        subsample_freq: int = 0,
        colsample_bytree: float = 1.0,
        reg_alpha: float = 0.0,
        reg_lambda: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        importance_type: str = "split",
        **kwargs: Any,
    ) -> None:
        self.boosting_type = boosting_type
        self.num_leaves = num_leaves
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample_for_bin = subsample_for_bin
        self.objective = objective
        self.class_weight = class_weight
        self.min_split_gain = min_split_gain
        self.min_child_weight = min_child_weight
        self.min_child_samples = min_child_samples
        self.subsample = subsample
        self.subsample_freq = subsample_freq
        self.colsample_bytree = colsample_bytree
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.importance_type = importance_type
        self._other_params: dict[str, None] = {}  # the names that came as `kwargs`, in order
        self._assign(kwargs)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        names = [*sorted(_DEFAULTS), *self._other_params]
        return {**super().get_params(deep), **{name: getattr(self, name) for name in names}}

    def set_params(self, **params: Any) -> Self:
        """Set constructor arguments, or any other training parameter."""
        self._assign(params)
        return self

    def _assign(self, params: dict[str, Any]) -> None:
        declared = {*_DEFAULTS, *self._get_param_names()} if params else ()
        for name, value in params.items():
            setattr(self, name, value)
            if name not in declared:
                self._other_params[name] = None

    def _training_params(self) -> dict[str, Any]:
        given = {name: value for name, value in self.get_params(False).items() if value is not None}
        for name in ("importance_type", "class_weight", *OWN_ARGUMENTS):
            given.pop(name, None)
        others = {main_name(name) for name in given if name not in _DEFAULTS}
        params = {}
        for name, value in given.items():
            if name in _DEFAULTS:
                # An argument left at its default gives way to an alias, such as eta=0.3.
                if main_name(name) in others and value == _DEFAULTS[name]:
                    continue
            elif main_name(name) is None and name not in self._other_params:
                continue  # a subclass's own argument
            params[name] = plain_value(name, value)
        # As in LightGBM, any other spelling beats n_estimators.
        rounds = [name for name in params if main_name(name) == "num_iterations"]
        if spelled := {name: params.pop(name) for name in rounds if name != "n_estimators"}:
            params |= with_main_names(spelled)
        return params


_DEFAULTS = {
    name: argument.default
    for name, argument in inspect.signature(Settings).parameters.items()
    if argument.kind is argument.KEYWORD_ONLY
}


def plain_value(name: str, value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return int(value.randint(2**31 - 1))
    if isinstance(value, np.random.Generator):
        return int(value.integers(2**31 - 1))
    return threads_for(value) if main_name(name) == "num_threads" else value


def threads_for(n_jobs: Any) -> Any:
    """As in joblib, -1 is every core, -2 all but one, and so on."""
    return max(thread_count() + 1 + n_jobs, 1) if isinstance(n_jobs, int) and n_jobs < 0 else n_jobs
