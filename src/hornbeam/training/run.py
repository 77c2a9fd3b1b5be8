"""`Run`: one training, round by round, on any number of ranks."""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from hornbeam.boosting.growth.strategies import holders_of_rows
from hornbeam.boosting.trainer import Trainer
from hornbeam.boosting.training_set import TrainingSet
from hornbeam.comm import Communicator
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.params import Config, parse_params
from hornbeam.params.names import NO_METRIC
from hornbeam.params.parsing import derive_config
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.catalogue import Kind
from hornbeam.tasks.task import Labels
from hornbeam.training.agreement import agree_on_fields, agree_on_parameters, agree_on_rows
from hornbeam.training.labels import (
    check_label_names,
    choose_numbering,
    class_parameters,
    continued_classes,
)
from hornbeam.training.prepared import BINNING, Prepared

_FIXED = (*BINNING, "num_class", "boosting", "metric", "linear_tree", "device_type", "tree_learner")

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _one_at_a_time(method: _Method) -> _Method:
    """Kernels trust the trainer's arrays, so two threads must never be inside one trainer."""

    @functools.wraps(method)
    def locked(self: "Run", *args: Any) -> Any:
        with self.lock:
            return method(self, *args)

    return cast(_Method, locked)


def check_job(params: Mapping[str, Any], team: Communicator, init: Model | None) -> Communicator:
    """Refuse bad parameters, or ranks that disagree, before any rows are read. Collective.

    Returns the ranks among which the rows are shared.
    """
    config = derive_config(params)
    waits_for_classes = "objective" not in params or config.spec.kind is Kind.MULTICLASS
    if "num_class" in params or not waits_for_classes:
        parse_params(params if "objective" in params else {**params, "objective": "custom"})
    agree_on_parameters(config, init.forest if init else None, team)
    return holders_of_rows(config.tree_learner, team)


class Run:
    """Set 0 is the training set, and the others are for validation. Every method is collective.

    `params` are checked values under their main names. `team` is all ranks, and `comm` those among
    which the rows are shared, which with `tree_learner=feature` is this one alone.
    """

    def __init__(
        self,
        params: Mapping[str, Any],
        train: Prepared,
        team: Communicator,
        init: Model | None = None,
    ) -> None:
        own = train.labels or Labels()
        if own.classes is not None and init is not None:
            own = replace(own, classes=continued_classes(own.classes, init.task))
        self.params = class_parameters(own, dict(params)) | dict(params)
        config = parse_params(self.params)
        self.team, self.comm = team, holders_of_rows(config.tree_learner, team)
        self.lock = threading.RLock()
        earlier = init.task if init and own.classes is None else None
        self.numbering = choose_numbering(own, train.targets.label, config, earlier, self.comm)
        self._check_class_count(config.objective, config.num_class)
        # The model file is to state how the rows really were binned.
        self.config = train.pipeline.widen(config.with_values(**train.binning))
        forest = None
        if init is not None:
            forest = replace(init.forest.copy(), schema=train.data.schema)
            rounds = forest.num_rounds + config.num_iterations
            self.config = self.config.with_values(num_iterations=rounds)
        self.restart([train], forest)

    def _check_class_count(self, objective: str, num_class: int) -> None:
        classes = self.numbering.labels.classes or ()
        if len(classes) > 1 and len(classes) != max(num_class, 2):
            raise ParameterError(
                f"The label has {len(classes)} classes, but objective {objective} with "
                f"num_class={num_class} tells {max(num_class, 2)} apart. Leave both unset."
            )

    @property
    def forest(self) -> Forest:
        return self.trainer.forest

    @property
    def model(self) -> Model:
        """The model so far. Its forest is the one that goes on growing."""
        return Model(self.forest, self._pipeline, self.numbering.labels)

    @property
    def needs_views(self) -> bool:
        """Whether a set must bring its features as they were before binning."""
        return self.config.linear_tree or bool(self.forest.trees)

    @_one_at_a_time
    def restart(self, sets: Sequence[Prepared], forest: Forest | None) -> None:
        """Go on from `forest` with these sets, in place of any earlier ones."""
        train, *others = sets
        trainer = Trainer(self.config, self._rows(train, True), self.team, forest)
        self._compare_copies(trainer, 0)
        for other in others:
            self._compare_copies(trainer, trainer.add_validation(self._rows(other, False)))
        if train.label_index is not None:
            trainer.forest.label_index = train.label_index
        self.trainer, self._pipeline = trainer, train.pipeline

    @_one_at_a_time
    def add_validation(self, rows: Prepared) -> int:
        index = self.trainer.add_validation(self._rows(rows, False))
        self._compare_copies(self.trainer, index)
        return index

    def _rows(self, rows: Prepared, is_training: bool) -> TrainingSet:
        what = "training set" if is_training else "validation set"
        targets = rows.targets
        if rows.labels is not None:
            check_label_names(
                rows.labels, self.numbering.labels, "The validation label", "the training label"
            )
            targets = self.numbering.apply(targets, rows.labels.classes)
        elif targets.num_rows and (
            self.config.metric or (is_training and self.config.objective != "custom")
        ):
            raise DataError(f"The {what} has no label. Pass one as Dataset(data, label=...).")
        agree_on_fields(targets, what, self.comm)
        return TrainingSet(rows.data, targets, rows.view)

    def _compare_copies(self, trainer: Trainer, index: int) -> None:
        if self.comm is not self.team:
            what = "validation set" if index else "training set"
            agree_on_rows(trainer.fingerprint(index), what, self.team)

    @_one_at_a_time
    def reconfigure(self, changes: Mapping[str, Any]) -> None:
        """Change parameters for the rounds to come."""
        params = {**self.params, "metric": self.config.metric or (NO_METRIC,), **changes}
        if changes.keys() == {"learning_rate"}:  # as in every round of a schedule
            config = self.config.with_values(**changes)
        else:
            config = self._changed_config(params, changes)
        agree_on_parameters(config, None, self.team)
        self.trainer.reconfigure(config)
        self.params, self.config = params, config

    def _changed_config(self, params: Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
        kept = {name: getattr(self.config, name) for name in (*BINNING, "num_iterations")}
        config = self._pipeline.widen(parse_params({**params, **kept, **changes}))
        for name in _FIXED:
            if getattr(config, name) != getattr(self.config, name):
                raise ParameterError(f"Cannot change {name} during training.")
        return config

    @_one_at_a_time
    def step(self, objective: Callable[[Array], tuple[Array, Array]] | None = None) -> bool:
        """Train one round, and say whether no split was left to make.

        `objective` gives the gradients and hessians for the raw scores, each (outputs, rows).
        """
        if objective is None:
            if self.config.objective == "custom":
                raise ParameterError(
                    "There is no objective to train on. Name one, or give a function as "
                    "params['objective'] or as update(fobj=...)."
                )
            return self.trainer.update()
        if self.config.objective != "custom":
            self.reconfigure({"objective": "custom"})
        return self.trainer.update(objective(self.trainer.raw_scores(0)))

    @_one_at_a_time
    def steps(self, count: int) -> None:
        """`step` so many times, at least once. That is quicker where rounds are short."""
        self.step()
        self.trainer.update_many(count - 1)

    @_one_at_a_time
    def fit_baseline(self, rounds: int) -> None:
        """Give a Cox model the baseline hazard that goes with its first `rounds`, or with all."""
        self.trainer.fit_baseline(rounds)

    @_one_at_a_time
    def rollback(self) -> None:
        self.trainer.rollback()

    @_one_at_a_time
    def evaluate(self, index: int) -> list[tuple[str, float, bool]]:
        """Each metric's name, its value on a set, and whether higher is better."""
        return self.trainer.evaluate(index)

    @_one_at_a_time
    def raw_scores(self, index: int) -> Array:
        """A set's present scores, as (outputs, rows). The next round may overwrite them."""
        return self.trainer.raw_scores(index)
