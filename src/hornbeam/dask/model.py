"""What the Dask estimators share: each rank fits the local estimator to its own rows."""

import copy
import functools
import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from dask.base import tokenize
from distributed import get_worker
from sklearn.base import clone, is_classifier

from hornbeam.api.dataset import Dataset
from hornbeam.comm import Communicator
from hornbeam.dask.effort import blend, check_arguments
from hornbeam.dask.pieces import Part, bundle, cut, is_collection, join, row_positions, stack
from hornbeam.dask.prediction import predict_lazily
from hornbeam.errors import ParameterError
from hornbeam.launch.dask import find_client, run_dask
from hornbeam.launch.reports import warnings_to_report
from hornbeam.params import parse_values
from hornbeam.runtime import log
from hornbeam.sklearn.inputs import Rows, evaluation_sets
from hornbeam.sklearn.model import LGBMModel
from hornbeam.sklearn.settings import Settings
from hornbeam.training.fitting.arguments import checked_effort, checked_keywords

_FITTED = ("_Booster", "_evals_result", "_objective", "_classes", "_is_multilabel")
_NOT_LOCAL = ("client", "effort")
_BY_ROW = {"weight": "sample_weight", "init_score": "init_score", "group": "group"}


class DaskModel(LGBMModel):
    """With `effort="fast"`, `"default"` or `"best"`, it blends models as `hornbeam.fit` does."""

    _local_type: ClassVar[type[LGBMModel]]
    effort: str | None = None
    _given: frozenset[str] = frozenset()  # the arguments that the user named, even at their default

    def __init__(self, *, client: Any = None, **kwargs: Any) -> None:
        self.client = client
        super().__init__(**kwargs)
        self._given = frozenset(kwargs)

    def set_params(self, **params: Any) -> Self:
        self._given |= set(params)
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}

    def __sklearn_clone__(self) -> Self:
        arguments = {name: v for name, v in self.get_params(False).items() if name != "client"}
        twin = type(self)(client=self.client, **clone(arguments, safe=False))
        twin._given = self._given
        return twin

    def _arguments(self) -> dict[str, Any]:
        """Those of the local estimator."""
        return {name: v for name, v in self.get_params(False).items() if name not in _NOT_LOCAL}

    def _binding_arguments(self) -> dict[str, Any]:
        """With None for each default that the user did not ask for, which a blend is free of."""
        defaults = self._local_type().get_params()
        return {
            name: None if name not in self._given and value == defaults.get(name) else value
            for name, value in self._arguments().items()
        }

    @property
    def client_(self) -> Any:
        self._require_fit()
        return find_client(self.client)

    def to_local(self) -> Any:
        """The same model as an estimator that needs no Dask."""
        local = self._local_type(**self._arguments())
        local.__dict__.update(_fitted_state(self))
        return local

    def _fit(self, X: Any, y: Any, row_id: Any, **arguments: Any) -> Self:
        """`arguments` are those of the local estimator's `fit`."""
        if self.class_weight == "balanced" and not is_classifier(self):
            raise ParameterError("On Dask, only the classifier takes class_weight='balanced'.")
        if self.validation_fraction is not None:
            raise ParameterError("On Dask, give an eval_set in place of validation_fraction.")
        train = Rows(X, y, **{f: arguments.pop(name, None) for f, name in _BY_ROW.items()})
        others = evaluation_sets(
            *(arguments.pop(name) for name in ("eval_set", "eval_X", "eval_y")),
            **{field: arguments.pop(f"eval_{name}", None) for field, name in _BY_ROW.items()},
        )
        repeats = [_repeats(each, train) for each in others]
        sets = [cut({**vars(train), "row_id": row_id})]
        distinct = [each for each, same in zip(others, repeats, strict=True) if not same]
        sets += [cut(vars(each), "eval_") for each in distinct]
        if isinstance(arguments.get("init_model"), DaskModel):
            arguments["init_model"] = arguments["init_model"].to_local()
        settings = self._arguments()
        if self.effort is not None:
            checked_effort(self.effort)
            check_arguments(train, others, arguments)
            settings = self._binding_arguments()
        # Mistakes are best reported here.
        params = self._local_type(**clone(settings, safe=False))._training_params()
        values = parse_values(params) if self.effort is None else checked_keywords(params)
        replicate = values.get("tree_learner") == "feature"
        fit = functools.partial(
            _fit_rank, self._local_type, settings, self.effort, repeats, arguments
        )
        self.__dict__.pop("_Booster", None)
        by_rank = run_dask(fit, bundle(sets), client=self.client, replicate=replicate)
        state, said = by_rank[0]
        self.__dict__.update(state)
        for message in said:
            log.warning(message)
        return self

    def _predict(self, method: str, X: Any, **options: Any) -> Any:
        self._require_fit()
        local = self.to_local()
        if not is_collection(X):
            return getattr(local, method)(X, **options)
        if "num_threads" not in local._prediction_params({}):
            local.n_jobs = 1  # Dask runs as many tasks as it has threads
        return predict_lazily(local, method, X, options)

    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        validate_features: bool = False,
        **kwargs: Any,
    ) -> Any:
        """As the local estimator's. A Dask collection gives a lazy Dask array."""
        return self._predict(
            "predict", X, raw_score=raw_score, start_iteration=start_iteration,
            num_iteration=num_iteration, pred_leaf=pred_leaf, pred_contrib=pred_contrib, **kwargs,
        )  # fmt: skip


def _spell_out_arguments() -> None:
    """Let `help` and scikit-learn see the constructor's arguments, which are declared once."""
    local, own = (inspect.signature(each.__init__) for each in (Settings, DaskModel))
    *named, rest = local.parameters.values()
    spelled = local.replace(parameters=[*named, own.parameters["client"], rest])
    DaskModel.__init__.__signature__ = spelled  # type: ignore[attr-defined]


_spell_out_arguments()


def _fitted_state(model: LGBMModel) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name in _FITTED}


def _repeats(rows: Rows, train: Rows) -> bool:
    """As `Rows.repeats`, which would compute the collections here in order to compare them."""
    if rows.X is not train.X or rows.y is not train.y:
        return False
    pairs = zip(vars(rows).values(), vars(train).values(), strict=True)
    return all(a is None or a is b or tokenize(a) == tokenize(b) for a, b in pairs)


def _fit_rank(
    kind: type[LGBMModel],
    settings: dict[str, Any],
    effort: str | None,
    repeats: list[bool],
    arguments: dict[str, Any],
    comm: Communicator,
    shard: Mapping[int, Part],
) -> tuple[dict[str, Any], list[str]]:
    ids = [part[0][0].get("row_id") for part in shard.values()]
    row_id = row_positions(shard, comm) if ids[0] is None else stack(ids)
    train, *distinct = join(shard)
    # Dask hands equal tasks one result. A rank must not take that for the training set by itself.
    distinct = [replace(each, y=copy.copy(each.y)) for each in distinct]
    # Without fields of its own, a set that is the training set is known for it.
    itself = Rows(train.X, train.y, group=train.group)
    others = [itself if is_repeat else distinct.pop(0) for is_repeat in repeats]

    class KeyedRows(kind):  # type: ignore[valid-type,misc]
        """Random draws follow a row's place in the collection, and not its place on a rank."""

        def _dataset(self, rows: Rows, *more: Any, **options: Any) -> Dataset:
            dataset: Dataset = super()._dataset(rows, *more, **options)
            dataset.row_id = row_id if rows.y is train.y else None
            return dataset

    model = KeyedRows(**settings)
    model._comm = comm
    if "num_threads" not in model._prediction_params({}):
        model.n_jobs = -1
    if model.n_jobs is not None and model.n_jobs < 0:
        model.n_jobs = max(get_worker().state.nthreads + 1 + model.n_jobs, 1)
    with warnings_to_report(comm.rank) as said:
        if effort is None:
            model.fit(train.X, train.y, **arguments | _row_arguments(train, others))
        else:
            blend(model, effort, [train, *others], row_id, arguments, comm)
    return _fitted_state(model) if comm.rank == 0 else {}, said


def _row_arguments(train: Rows, others: list[Rows]) -> dict[str, Any]:
    arguments: dict[str, Any] = {"eval_set": [(each.X, each.y) for each in others]}
    for field, name in _BY_ROW.items():
        if getattr(train, field) is not None:
            arguments[name] = getattr(train, field)
        if any(getattr(each, field) is not None for each in others):
            arguments[f"eval_{name}"] = [getattr(each, field) for each in others]
    return arguments
