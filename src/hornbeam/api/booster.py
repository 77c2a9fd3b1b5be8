"""`Booster`: LightGBM's mutable model, as a shell round a `Model` and, in training, a `Run`.

Training is imported on first use, so that a program that only predicts starts sooner.
"""

import contextlib
import copy
import json
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hornbeam.api.errors import ArgumentTypeError, StateError, require_type
from hornbeam.api.evaluation import (
    EvalResult,
    by_row,
    custom_gradients,
    custom_scores,
    mean_over_ranks,
)
from hornbeam.api.prediction import by_columns, predict_table
from hornbeam.api.sequence import open_sequences
from hornbeam.columns.inputs import is_path, open_labelled
from hornbeam.columns.table import Table
from hornbeam.comm import Communicator, single
from hornbeam.errors import ParameterError
from hornbeam.model.file.pandas_categories import pandas_categorical
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model, from_text, load
from hornbeam.model.reports import inspection
from hornbeam.model.reports.description import Description
from hornbeam.model.reports.dump import dump_model, node_rows
from hornbeam.params import PARAMETERS, main_name, parse_values, with_main_names
from hornbeam.params.values import convert
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.task import Classes

if TYPE_CHECKING:
    import onnx

    from hornbeam.api.dataset import Dataset
    from hornbeam.training.prepared import Prepared
    from hornbeam.training.run import Run

_THREADS_ONLY = frozenset({"num_threads"})


class Booster:
    """Give `train_set` to train round by round, or `model_file` or `model_str` to load a model.

    Where `num_iteration` is None, rounds up to `best_iteration` are used; 0 or less is all.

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
            self._hold(load(model_file))
        elif model_str is not None:
            require_type(model_str, str, "model_str")
            self._hold(from_text(model_str))
        else:
            raise ArgumentTypeError("A Booster needs a train_set, a model_file or a model_str.")

    @classmethod
    def _of(cls, model: Model, params: dict[str, Any] | None = None) -> Self:
        return cls.__new__(cls)._hold(model, params)

    def _hold(self, model: Model, params: dict[str, Any] | None = None) -> Self:
        self._model = model
        self._run: Run | None = None
        self._datasets: list[Dataset] = []  # the run's sets
        self._versions: list[int] = []  # of the sets' fields, as the run has them
        self._best: Model | None = None
        self._train_data_name = "training"
        self.params = _stored_params(model.forest) if params is None else params
        self.best_iteration = -1
        self.best_score: dict[str, dict[str, float]] = {}
        self.name_valid_sets: list[str] = []
        return self

    def _start(
        self,
        params: dict[str, Any],
        train_set: "Dataset",
        comm: Communicator | None,
        init: Model | None,
    ) -> Self:
        from hornbeam.training.run import Run, check_job

        train_set, team = _as_dataset(train_set, "train_set"), comm or single()
        values = {**parse_values(train_set._own_params()), **parse_values(params)}
        train_set._fields.restore_classes()
        train_set._prepare(values, check_job(values, team, init), init)
        needs_view = values.get("linear_tree", False) or bool(init and init.forest.trees)
        run = Run(values, train_set._rows(needs_view), team, init)
        given = set(map(main_name, params))
        inherited = {k: v for k, v in train_set._own_params().items() if main_name(k) not in given}
        self._hold(run.model, {**params, **inherited})
        self._run = run
        return self._follow(train_set)

    def _follow(self, dataset: "Dataset") -> Self:
        """Note a set that the run has just taken."""
        run = self._training("train")
        dataset._fields.renumber(run.numbering)
        dataset._free(run.config.linear_tree)
        self._datasets.append(dataset)
        self._versions.append(dataset.version)
        return self

    def _training(self, action: str) -> "Run":
        if self._run is None and self._datasets:  # the rows of `refit`
            self._start(self.params, self._datasets[0], None, self._model)
        if self._run is None:
            raise StateError(
                f"Cannot {action}: this Booster holds no data. Train with "
                "keep_training_booster=True, or pass it to train() as init_model."
            )
        return self._run

    def _in_step(self, action: str) -> "Run":
        """The run, which starts afresh if a set's fields, or the trees, were changed by hand."""
        run = self._training(action)
        with run.lock:
            if self._versions != [dataset.version for dataset in self._datasets]:
                self._restart(run, self._datasets)
        return run

    def _restart(self, run: "Run", datasets: list["Dataset"]) -> None:
        sets: list[Prepared] = [dataset._rows(run.needs_views) for dataset in datasets]
        run.restart(sets, run.forest if run.forest.trees else None)
        self._datasets, self._versions = [], []
        for dataset in datasets:
            self._follow(dataset)

    def _name_classes(self, classes: Classes) -> None:
        """Give a model that does not know them the values for which its class numbers stand."""
        model = self.free_dataset()._model
        self._model = model._with(labels=replace(model.task.labels, classes=classes))

    def _trees_edited(self) -> None:
        self._versions = [-1] * len(self._datasets)

    @property
    def _current(self) -> Model:
        """The model with all its rounds."""
        return self._model if self._run is None else self._run.model

    def _completed(self, rounds: int) -> Model:
        """`_current`, with the baseline hazard of its first `rounds` if it can still be worked out.

        That is collective, so with several ranks only `train` does it.
        """
        run = self._run
        if run is not None and run.config.objective == "cox" and run.comm.size == 1:
            self._in_step("predict").fit_baseline(rounds)
        return self._current

    @property
    def _forest(self) -> Forest:
        return self._model.forest if self._run is None else self._run.forest

    @property
    def model(self) -> Model:
        """The trees up to `best_iteration`, as a `hornbeam.Model` that no later change affects."""
        current, best = self._current, self._best
        trees = current.forest.trees_of(0, self.best_iteration)
        # Kept, so that a service which asks for it on every call does not compile it each time.
        if best is None or best.forest.trees != trees or best.task != current.task:
            best = self._best = self._completed(self.best_iteration)._up_to(self.best_iteration)
        return best

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self._of(self._completed(self.best_iteration)._up_to(0), {})
        vars(twin).update(copy.deepcopy(self._attributes(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # The model travels as its file's text, which later versions will go on reading.
        return {**self._attributes(), "_model": self._completed(self.best_iteration)._text()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(from_text(state["_model"]), {})
        vars(self).update({k: v for k, v in state.items() if k not in ("_model", "_learner")})

    def _attributes(self) -> dict[str, Any]:
        left_out = ("_model", "_best", "_run", "_datasets", "_versions", "name_valid_sets")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def model_from_string(self, model_str: str) -> Self:
        """Replace the model, and let go of any data."""
        model = from_text(model_str)
        self.free_dataset()._model = model
        return self

    def free_dataset(self) -> Self:
        """Let go of the data. The Booster can still predict, but not train."""
        self._completed(self.best_iteration)
        return self._release()

    def _release(self) -> Self:
        self._model, self._run, self._best = self._current, None, None
        self._datasets, self._versions, self.name_valid_sets = [], [], []
        return self

    @property
    def train_set(self) -> "Dataset":
        dataset = self._held_sets()[0]
        if self._run is None:  # the rows of `refit`, which did not bin them
            dataset._prepare(init=self._model)
            dataset._free(True)  # `update` has yet to score them
        return dataset

    @property
    def valid_sets(self) -> list["Dataset"]:
        return self._held_sets()[1:]

    def _held_sets(self) -> list["Dataset"]:
        if not self._datasets:
            raise AttributeError("This Booster holds no data.")
        return self._datasets

    def set_train_data_name(self, name: str) -> Self:
        self._train_data_name = name
        return self

    def add_valid(self, data: "Dataset", name: str) -> Self:
        run = self._training("add a validation set")
        with run.lock:
            _as_dataset(data, "data")._prepare_like(self._datasets[0], run.params, run.comm)
            run.add_validation(data._rows(run.needs_views))
            self._follow(data)
        self.name_valid_sets.append(name)
        return self

    def reset_parameter(self, params: dict[str, Any]) -> Self:
        """Change parameters for the rounds to come."""
        if self._run is not None:
            self._run.reconfigure(parse_values(params))
        changed = set(map(main_name, params)) - {None}
        for key in [key for key in self.params if main_name(key) in changed]:
            del self.params[key]
        self.params.update(params)
        return self

    def update(self, train_set: "Dataset | None" = None, fobj: Any = None) -> bool:
        """Train one round, and say whether no split was left to make.

        `fobj(raw_scores, train_set)` returns the gradient and hessian of a custom objective.
        """
        run = self._training("train")
        with run.lock:
            if train_set is not None and train_set is not self._datasets[0]:
                _as_dataset(train_set, "train_set")
                train_set._prepare_like(self._datasets[0], run.params, run.comm)
                self._restart(run, [train_set, *self._datasets[1:]])
            self._in_step("train")
            if fobj is None:
                return run.step()
            return run.step(lambda scores: custom_gradients(fobj, scores, self._datasets[0]))

    def rollback_one_iter(self) -> Self:
        if self._run is not None:
            self._in_step("roll back").rollback()
        else:
            del self._forest.trees[-self._forest.trees_per_round :]
        return self

    def eval(self, data: "Dataset", name: str, feval: Any = None) -> list[EvalResult]:
        """The metrics on `data`, which becomes a validation set if it is not yet known."""
        self._training("evaluate")
        if data not in self._datasets:
            self.add_valid(data, name)
        return self._evaluate(self._datasets.index(data), name, feval)

    def eval_train(self, feval: Any = None) -> list[EvalResult]:
        """`feval(predictions, dataset)` returns `(name, value, is_higher_better)`, or a list."""
        return self._evaluate(0, self._train_data_name, feval)

    def eval_valid(self, feval: Any = None) -> list[EvalResult]:
        named = enumerate(self.name_valid_sets, 1)
        return [result for index, name in named for result in self._evaluate(index, name, feval)]

    def _evaluate(self, index: int, name: str, feval: Any) -> list[EvalResult]:
        run = self._in_step("evaluate")
        with run.lock:
            scores, dataset, custom = run.evaluate(index), self._datasets[index], []
            if feval and dataset.num_data():
                predictions = run.model.task.link(by_row(run.raw_scores(index)))
                custom = custom_scores(feval, predictions, dataset)
            if feval and run.comm.size > 1:
                custom = mean_over_ranks(custom, dataset.num_data(), run.comm)
        return [EvalResult(name, *score) for score in scores + custom]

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

        A leaf keeps `decay_rate` of its old value. The model's own columns apply, so `reference`
        and `categorical_feature` make no difference. The rows are the result's `train_set`.
        """
        from hornbeam.api.dataset import Dataset
        from hornbeam.training.refitting import refit_model

        model = self._current
        options = parse_values({**(dataset_params or {}), **kwargs, "refit_decay_rate": decay_rate})
        table = data if isinstance(data, Table) else Table(open_sequences(data))
        if is_path(data):
            table = open_labelled(
                data, options, model.inputs, label is not None,
                usual_label=model.forest.label_index, words=model.task.labels.are_words,
            )  # fmt: skip
        fields = {"label": label, "weight": weight, "group": group, "init_score": init_score}
        given = {name: values for name, values in fields.items() if values is not None}
        table = replace(table, feature_name=feature_name, **given)
        refitted = refit_model(model, table, parse_values(self.params), options)
        booster = Booster._of(refitted, dict(self.params))
        settings = with_main_names(self.params) | with_main_names(dataset_params)
        booster._datasets = [Dataset(table, params=settings, free_raw_data=free_raw_data)]
        return booster

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        data_has_header: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """One value a row, or one for each class or output; leaves or SHAP values on request.

        A frame's columns are always matched by name, whatever `validate_features` says.
        `kwargs` are parameters, such as `num_threads`.
        """
        model = self._current
        if num_iteration is None:
            num_iteration = self.best_iteration if start_iteration <= 0 else -1
        if not (pred_leaf or pred_contrib) and (not kwargs or _THREADS_ONLY.issuperset(kwargs)):
            result = model._scores_of_few_rows(data, raw_score, start_iteration, num_iteration)
            if result is not None:
                return result
        outputs = raw_score, pred_leaf, pred_contrib
        result = predict_table(
            model, data, start_iteration, num_iteration, outputs, data_has_header, kwargs
        )
        return (
            by_columns(result) if hasattr(type(data), "tocsc") and data.format == "csc" else result
        )

    def predict_survival(self, data: Any, times: Any, *, num_threads: int = 0) -> Array:
        """For each row and each of `times`, the probability that the event has not come by then."""
        return self.model.predict_survival(open_sequences(data), times, num_threads=num_threads)

    def transform(self, data: Any) -> Any:
        """The float64 matrix that the trees see, which is what `to_lightgbm()` predicts from."""
        return self._current.transform(open_sequences(data))

    def _rounds(self, num_iteration: int | None) -> int:
        return self.best_iteration if num_iteration is None else num_iteration

    def save_model(
        self,
        filename: Any,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        """Write LightGBM's text format, atomically."""
        rounds = self._rounds(num_iteration)
        self._completed(rounds)._write(filename, start_iteration, rounds, importance_type)
        return self

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        rounds = self._rounds(num_iteration)
        return self._completed(rounds)._text(start_iteration, rounds, importance_type)

    def dump_model(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
        object_hook: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """The model as nested dicts. `object_hook` is applied to each, as in `json.loads`."""
        rounds = self._rounds(num_iteration)
        dump = dump_model(self._forest, start_iteration, rounds, importance_type)
        return json.loads(json.dumps(dump), object_hook=object_hook) if object_hook else dump

    def trees_to_dataframe(self) -> Any:
        """A pandas frame with a row for each node."""
        import pandas as pd

        if not self._forest.trees:
            raise StateError("The Booster has no trees yet.")
        return pd.DataFrame(node_rows(self.model.forest))

    def describe(self) -> Description:
        """A readable summary of the model. A notebook shows it as HTML."""
        return self._current.describe()

    def to_lightgbm(self) -> Any:
        """The same model as a `lightgbm.Booster`, for tools that insist on one, such as shap."""
        booster = self._current.to_lightgbm()
        booster.best_iteration = self.best_iteration
        return booster

    def to_onnx(self, *, transformed: bool = False) -> "onnx.ModelProto":
        """An ONNX graph with an input for each column, whose output is `predict`'s.

        With `transformed`, its one input is `transform(data)`.
        """
        return self.model._to_onnx(transformed, with_classes=False)

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        return pandas_categorical(self._forest.schema)

    def current_iteration(self) -> int:
        return self._forest.num_rounds

    def num_model_per_iteration(self) -> int:
        return self._forest.trees_per_round

    def num_trees(self) -> int:
        return len(self._forest.trees)

    def num_feature(self) -> int:
        return len(self._current.inputs.features)

    def feature_name(self) -> list[str]:
        return self._current.inputs.names

    def lower_bound(self) -> float:
        """The sum of each tree's lowest leaf."""
        return inspection.bounds(self._forest)[0]

    def upper_bound(self) -> float:
        """The sum of each tree's highest leaf."""
        return inspection.bounds(self._forest)[1]

    def feature_importance(
        self, importance_type: str = "split", iteration: int | None = None
    ) -> Array:
        """For each feature, the number of its splits ("split") or their total gain ("gain")."""
        return self._current.feature_importance(importance_type, self._rounds(iteration))

    def get_split_value_histogram(
        self, feature: int | str, bins: Any = None, xgboost_style: bool = False
    ) -> Any:
        """The counts and edges of a feature's thresholds, or a frame of the bins that have any."""
        counts, edges = inspection.split_value_histogram(self._forest, feature, bins, xgboost_style)
        if not xgboost_style:
            return counts, edges
        table = np.column_stack([edges[1:], counts])[counts > 0]
        try:
            import pandas as pd
        except ImportError:
            return table
        return pd.DataFrame(table, columns=["SplitValue", "Count"])

    def get_leaf_output(self, tree_id: int, leaf_id: int) -> float:
        return inspection.leaf_value(self._forest, tree_id, leaf_id)

    def set_leaf_output(self, tree_id: int, leaf_id: int, value: float) -> Self:
        inspection.set_leaf_value(self._forest, tree_id, leaf_id, value)
        self._trees_edited()
        return self

    def shuffle_models(self, start_iteration: int = 0, end_iteration: int = -1) -> Self:
        """Put a range of rounds in another order."""
        inspection.shuffle_rounds(self._forest, start_iteration, end_iteration)
        self._trees_edited()
        return self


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
