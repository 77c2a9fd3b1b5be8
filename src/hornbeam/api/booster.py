"""`Booster`: a model and, while it trains, its data.

The learner is imported on first use, so that a program that only predicts starts sooner.
"""

import contextlib
import copy
from typing import TYPE_CHECKING, Any, Self

from hornbeam.api.errors import ArgumentTypeError, StateError, require_type
from hornbeam.api.evaluation import EvalResult
from hornbeam.api.trained_model import TrainedModel
from hornbeam.comm import Communicator, single
from hornbeam.errors import ParameterError
from hornbeam.model.file import text_format
from hornbeam.model.forest import Forest
from hornbeam.params import PARAMETERS, main_name
from hornbeam.params.values import convert

if TYPE_CHECKING:
    from hornbeam.api.dataset import Dataset
    from hornbeam.api.learner import Learner


class Booster(TrainedModel):
    """Give `train_set` to train round by round, or `model_file` or `model_str` to load a model.

    With `comm`, every rank makes a Booster of its own rows, and training calls are collective.
    """

    def __init__(
        self,
        params: dict[str, Any] | None = None,
        train_set: "Dataset | None" = None,
        model_file: Any = None,
        model_str: str | None = None,
        *,
        comm: Communicator | None = None,
    ) -> None:
        if train_set is not None:
            self._start(params or {}, train_set, comm, None)
        elif model_file is not None:
            self._hold(text_format.load(model_file))
        elif model_str is not None:
            require_type(model_str, str, "model_str")
            self._hold(text_format.from_text(model_str))
        else:
            raise ArgumentTypeError("A Booster needs a train_set, a model_file or a model_str.")

    def _hold(self, forest: Forest, params: dict[str, Any] | None = None) -> Self:
        self._model = forest
        self._learner: Learner | None = None
        self._train_data_name = "training"
        self.params = _stored_params(forest) if params is None else params
        self.best_iteration = -1
        self.best_score: dict[str, dict[str, float]] = {}
        self.name_valid_sets: list[str] = []
        return self

    def _start(
        self,
        params: dict[str, Any],
        train_set: "Dataset",
        comm: Communicator | None,
        init: Forest | None,
    ) -> Self:
        from hornbeam.api.learner import Learner

        learner = Learner(params, _as_dataset(train_set, "train_set"), comm or single(), init)
        given = set(map(main_name, params))
        inherited = {k: v for k, v in train_set.get_params().items() if main_name(k) not in given}
        self._hold(learner.forest, {**params, **inherited})
        self._learner = learner
        return self

    @property
    def _forest(self) -> Forest:
        return self._model if self._learner is None else self._learner.forest

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(copy.deepcopy(self._attributes(), memo), _model=self._forest.copy())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # The model travels as its file's text, which later versions will go on reading.
        return {**self._attributes(), "_model": self.model_to_string(num_iteration=-1)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _model=text_format.from_text(state["_model"]))

    def _attributes(self) -> dict[str, Any]:
        return {**vars(self), "_model": None, "_learner": None, "name_valid_sets": []}

    def model_from_string(self, model_str: str) -> Self:
        """Replace the model, and let go of any data."""
        forest = text_format.from_text(model_str)
        self.free_dataset()._model = forest
        return self

    def free_dataset(self) -> Self:
        """Let go of the data. The Booster can still predict, but not train."""
        self._model, self._learner, self.name_valid_sets = self._forest, None, []
        return self

    def _training(self, action: str) -> "Learner":
        if self._learner is None:
            raise StateError(
                f"Cannot {action}: this Booster holds no data. Train with "
                "keep_training_booster=True, or pass it to train() as init_model."
            )
        return self._learner

    def _trees_edited(self) -> None:
        if self._learner is not None:
            self._learner.mark_stale()

    @property
    def train_set(self) -> "Dataset":
        return self._datasets()[0]

    @property
    def valid_sets(self) -> list["Dataset"]:
        return self._datasets()[1:]

    def _datasets(self) -> list["Dataset"]:
        if self._learner is None:
            raise AttributeError("This Booster holds no data.")
        return self._learner.datasets

    def set_train_data_name(self, name: str) -> Self:
        self._train_data_name = name
        return self

    def add_valid(self, data: "Dataset", name: str) -> Self:
        self._training("add a validation set").add_validation(_as_dataset(data, "data"))
        self.name_valid_sets.append(name)
        return self

    def reset_parameter(self, params: dict[str, Any]) -> Self:
        """Change parameters for the rounds to come."""
        if self._learner is not None:
            self._learner.reconfigure(params)
        changed = set(map(main_name, params)) - {None}
        for key in [key for key in self.params if main_name(key) in changed]:
            del self.params[key]
        self.params.update(params)
        return self

    def update(self, train_set: "Dataset | None" = None, fobj: Any = None) -> bool:
        """Train one round, and say whether no split was left to make.

        `fobj(raw_scores, train_set)` returns the gradient and hessian of a custom objective.
        """
        learner = self._training("train")
        if train_set is not None and train_set is not learner.datasets[0]:
            learner.change_training_set(_as_dataset(train_set, "train_set"))
        return learner.update(fobj)

    def rollback_one_iter(self) -> Self:
        if self._learner is not None:
            self._learner.rollback()
        else:
            del self._model.trees[-self._model.trees_per_round :]
        return self

    def eval(self, data: "Dataset", name: str, feval: Any = None) -> list[EvalResult]:
        """The metrics on `data`, which becomes a validation set if it is not yet known."""
        datasets = self._training("evaluate").datasets
        if data not in datasets:
            self.add_valid(data, name)
        return self._evaluate(datasets.index(data), name, feval)

    def eval_train(self, feval: Any = None) -> list[EvalResult]:
        """`feval(predictions, dataset)` returns `(name, value, is_higher_better)`, or a list."""
        return self._evaluate(0, self._train_data_name, feval)

    def eval_valid(self, feval: Any = None) -> list[EvalResult]:
        named = enumerate(self.name_valid_sets, 1)
        return [result for which, name in named for result in self._evaluate(which, name, feval)]

    def _evaluate(self, which: int, name: str, feval: Any) -> list[EvalResult]:
        scores = self._training("evaluate").evaluate(which, feval)
        return [EvalResult(name, *score) for score in scores]

    def refit(
        self,
        data: Any,
        label: Any,
        decay_rate: float = 0.9,
        reference: "Dataset | None" = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        dataset_params: dict[str, Any] | None = None,
        free_raw_data: bool = True,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> "Booster":
        """A new Booster with the same splits, and leaf values moved towards those `data` asks for.

        A leaf keeps `decay_rate` of its old value. Nothing is binned and the model's own columns
        apply, so `reference`, `categorical_feature` and `free_raw_data` make no difference.
        """
        from hornbeam.api.refitting import refit_forest

        fields = {"label": label, "weight": weight, "group": group, "init_score": init_score}
        options = {**(dataset_params or {}), **kwargs, "refit_decay_rate": decay_rate}
        forest = refit_forest(self._forest, self.params, options, data, fields, feature_name)
        return Booster.__new__(Booster)._hold(forest, dict(self.params))


def _as_dataset(value: Any, what: str) -> "Dataset":
    from hornbeam.api.dataset import Dataset

    require_type(value, Dataset, what)
    return value  # type: ignore[no-any-return]


def _stored_params(forest: Forest) -> dict[str, Any]:
    """The model file's parameters as Python values, bar those that Hornbeam would refuse."""
    params = {}
    for name, text in forest.parameters.items():
        if text and name in PARAMETERS:
            with contextlib.suppress(ParameterError):
                params[name] = _as_lists(convert(PARAMETERS[name], text))
    return params


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value
