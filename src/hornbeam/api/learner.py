"""A Booster's tie to its data: the trainer, the datasets and the parameters in force."""

import functools
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from hornbeam.api.agreement import agree_on_fields, agree_on_parameters, agree_on_rows
from hornbeam.api.construction import BINNING
from hornbeam.api.dataset import Dataset
from hornbeam.api.evaluation import Score, by_row, custom_gradients, custom_scores
from hornbeam.boosting.growth.strategies import holders_of_rows
from hornbeam.boosting.trainer import Trainer
from hornbeam.boosting.training_set import TrainingSet
from hornbeam.comm import Communicator
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.params import parse_params, parse_values
from hornbeam.params.names import NO_METRIC
from hornbeam.tasks.links import link_of

_FIXED = (*BINNING, "num_class", "boosting", "metric", "linear_tree", "device_type", "tree_learner")

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _one_at_a_time(method: _Method) -> _Method:
    """Kernels trust the trainer's arrays, so two threads must never be inside one trainer."""

    @functools.wraps(method)
    def locked(self: "Learner", *args: Any) -> Any:
        with self.lock:
            return method(self, *args)

    return cast(_Method, locked)


class Learner:
    """`datasets[0]` is the training set and the others are for validation."""

    def __init__(
        self, params: Mapping[str, Any], train: Dataset, comm: Communicator, init: Forest | None
    ) -> None:
        self.values = {**parse_values(train.get_params()), **parse_values(params)}
        self.config = parse_params(self.values)
        agree_on_parameters(self.config, init, comm)
        self.team = comm
        self.comm = comm = holders_of_rows(self.config.tree_learner, comm)
        self.lock = threading.RLock()
        self.datasets = [train]
        schema = train._build(self.values, comm, init).schema
        # The model file is to state how the rows really were binned.
        self.config = train._text.widen(replace(self.config, **train._binning))
        if init is not None:
            self.config = replace(
                self.config, num_iterations=init.num_rounds + self.config.num_iterations
            )
            init = init.copy()
            init.schema = schema
        self.start(init)

    @property
    def forest(self) -> Forest:
        return self.trainer.forest

    def start(self, init: Forest | None) -> None:
        """Make the trainer anew, from the datasets as they are now."""
        train, *others = self.datasets
        trainer = Trainer(self.config, self._rows(train, init), self.team, init)
        self._compare_copies(trainer, 0)
        for dataset in others:
            self._compare_copies(trainer, trainer.add_validation(self._rows(dataset, init)))
        train._text.store(trainer.forest)
        if train._label_index is not None:
            trainer.forest.label_index = train._label_index
        self.trainer = trainer
        self.versions = [dataset.version for dataset in self.datasets]
        train._free(self.config.linear_tree)

    def _rows(self, dataset: Dataset, forest: Forest | None) -> TrainingSet:
        is_train = dataset is self.datasets[0]
        needs_label = self.config.metric or (is_train and self.config.objective != "custom")
        if needs_label and not dataset._has("label") and dataset.num_data():
            raise DataError(
                f"The {'training' if is_train else 'validation'} set has no label. "
                "Pass one as Dataset(data, label=...)."
            )
        rows = dataset._training_set(self.config.linear_tree or bool(forest and forest.trees))
        agree_on_fields(rows.targets, "training set" if is_train else "validation set", self.comm)
        return rows

    def _compare_copies(self, trainer: Trainer, which: int) -> None:
        if self.comm is not self.team:
            what = "validation set" if which else "training set"
            agree_on_rows(trainer.fingerprint(which), what, self.team)

    @_one_at_a_time
    def add_validation(self, dataset: Dataset) -> None:
        dataset._build_like(self.datasets[0], self.values, self.comm)
        which = self.trainer.add_validation(self._rows(dataset, self.forest))
        self._compare_copies(self.trainer, which)
        self.datasets.append(dataset)
        self.versions.append(dataset.version)
        dataset._free(self.config.linear_tree)

    @_one_at_a_time
    def change_training_set(self, dataset: Dataset) -> None:
        previous = self.datasets[0]
        dataset._build_like(previous, self.values, self.comm)
        self.datasets[0] = dataset
        try:
            self.start(self.forest)
        except BaseException:
            self.datasets[0] = previous
            raise

    def mark_stale(self) -> None:
        """The running scores no longer match the trees."""
        self.versions = [-1] * len(self.datasets)

    @_one_at_a_time
    def rollback(self) -> None:
        self._follow_datasets()
        self.trainer.rollback()

    def _follow_datasets(self) -> None:
        if self.versions != [dataset.version for dataset in self.datasets]:
            self.start(self.forest if self.forest.trees else None)

    @_one_at_a_time
    def reconfigure(self, params: Mapping[str, Any]) -> None:
        changes = parse_values(params)
        kept = {name: getattr(self.config, name) for name in (*BINNING, "num_iterations")}
        values = {**self.values, "metric": self.config.metric or (NO_METRIC,), **changes}
        config = self.datasets[0]._text.widen(parse_params({**values, **kept, **changes}))
        for name in _FIXED:
            if getattr(config, name) != getattr(self.config, name):
                raise ParameterError(f"Cannot change {name} during training.")
        agree_on_parameters(config, None, self.team)
        self.trainer.reconfigure(config)
        self.values, self.config = values, config

    @_one_at_a_time
    def update(self, objective: Callable[..., Any] | None) -> bool:
        self._follow_datasets()
        if objective is None:
            if self.config.objective == "custom":
                raise ParameterError(
                    "There is no objective to train on. Name one, or give a function as "
                    "params['objective'] or as update(fobj=...)."
                )
            return self.trainer.update()
        if self.config.objective != "custom":
            self.reconfigure({"objective": "custom"})
        scores = self.trainer.raw_scores(0)
        return self.trainer.update(custom_gradients(objective, scores, self.datasets[0]))

    @_one_at_a_time
    def evaluate(self, which: int, feval: Any) -> list[Score]:
        self._follow_datasets()
        scores = self.trainer.evaluate(which)
        if not feval:
            return scores
        dataset, custom = self.datasets[which], []
        if dataset.num_data():
            raw = by_row(self.trainer.raw_scores(which))
            custom = custom_scores(feval, link_of(self.forest.objective)(raw), dataset)
        if self.comm.size > 1:
            custom = self._mean_over_ranks(custom, dataset.num_data())
        return scores + custom

    def _mean_over_ranks(self, scores: list[Score], num_rows: int) -> list[Score]:
        """A function sees one rank's rows, yet all ranks must take the same decisions."""
        values = [float(value).hex() for _, value, _ in scores]
        labels = [(name, maximize) for name, _, maximize in scores]
        shares = [each for each in self.comm.allgather_json([num_rows, labels, values]) if each[0]]
        table = [[float.fromhex(value) for value in share[2]] for share in shares]
        means = np.average(table, axis=0, weights=[share[0] for share in shares])
        pairs = zip(shares[0][1], means.tolist(), strict=True)
        return [(name, mean, maximize) for (name, maximize), mean in pairs]
