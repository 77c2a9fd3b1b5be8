"""`hornbeam train`: from a table file to a model file.

`read_request` reads the arguments and files, `fit` trains, and `summary` describes the result.
With several ranks each does the first two, on its share of the rows, and rank 0 saves the model.
"""

import argparse
import time
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import Callback, log_evaluation
from hornbeam.api.dataset import Dataset
from hornbeam.api.training import train
from hornbeam.cli import fitting, workers
from hornbeam.cli.reading import add_reader_arguments
from hornbeam.cli.training_files import (
    add_table_arguments,
    checked_settings,
    read_file,
    text_columns,
    top_features,
)
from hornbeam.columns.column import Array
from hornbeam.columns.files import FileTable
from hornbeam.columns.files.datasets import refuse_rows
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.params import Config, parse_params, parse_values
from hornbeam.runtime import log
from hornbeam.runtime.display import counted
from hornbeam.tasks.task import Labels
from hornbeam.training.holdout import choose_held_out
from hornbeam.training.labels import check_before_splitting
from hornbeam.training.task_choice import choose_task
from hornbeam.training.time_order import time_ordered_column

_DEFAULT_HOLDOUT = 0.2
_HOLDOUT_ROWS = range(100, 1_000_001)
# The first of each is the objective's own loss, which alone decides early stopping.
_REPORTED_METRICS = {
    "binary": ("binary_logloss", "auc", "binary_error"),
    "multiclass": ("multi_logloss", "multi_error"),
    "regression": ("rmse", "l1", "r2"),
    "quantile": ("quantile", "coverage"),
    "normal": ("nll", "rmse", "coverage"),
    "cox": ("nll", "concordance"),
    "aft": ("nll", "concordance"),
}
# What further training takes from its model, unless it is told otherwise.
_INHERITED = ("objective", "num_class", "tree_output", "cox_ties", "aft_distribution", "aft_scale")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_table_arguments(parser, "num_iterations=500 early_stopping_round=20")
    add("--group", metavar="COLUMN", help="each row's query, for ranking")
    add(
        "--holdout",
        type=float,
        metavar="FRACTION",
        help="share of the rows on which a trial model is measured; 0 for none (default: 0.2 "
        "without --valid, for 100 to a million rows). The saved model learns from every row",
    )
    workers.add_argument(parser)
    add_reader_arguments(parser)


@dataclass(frozen=True)
class Request:
    """What the user asked for, with the files read."""

    params: dict[str, Any]
    table: FileTable
    valid: list[FileTable]
    holdout: float
    model_path: str
    init_model: Booster | None
    comm: Communicator
    num_rows: int  # on all ranks together

    @property
    def talks(self) -> bool:
        return bool(self.params.get("verbosity", 1) >= 0 and self.comm.rank == 0)


@dataclass
class Outcome:
    """`scores` has each measured set's description, and its metrics by name."""

    booster: Booster
    scores: list[tuple[str, dict[str, float]]] = field(default_factory=list)


def run(args: argparse.Namespace) -> None:
    workers.run_on_ranks(run_rank, args)


def run_rank(args: argparse.Namespace, comm: Communicator) -> None:
    started = time.perf_counter()
    request = read_request(args, comm)
    outcome = fit(request)
    if comm.rank > 0:
        return
    fitting.save(outcome.booster, request.model_path, request.params)
    print("\n".join(summary(request, outcome, time.perf_counter() - started)))


def read_request(args: argparse.Namespace, comm: Communicator) -> Request:
    values = checked_settings(args, comm)
    readers = workers.readers(values, comm)
    if not 0 <= (args.holdout or 0) < 1 or (args.holdout and args.valid):
        raise ParameterError("--holdout must be at least 0 and below 1, and 0 with --valid.")
    init = Booster(model_file=values["input_model"]) if values.get("input_model") else None
    known = init.model.task.labels if init else Labels()
    continued = init.model.inputs if init else None
    table = read_file(args, args.file, values, None, known, readers, args.group, continued)
    num_rows = sum(readers.allgather_json(table.source.num_rows))
    if init is None:
        chosen, known = _choose_task(table, values, readers)
    else:
        inherited = parse_values(init.params)
        chosen = {name: inherited[name] for name in _INHERITED if name in inherited}
        chosen |= {"alpha": levels} if (levels := init.model.task.levels) else {}
    params = {k: v for k, v in (chosen | values).items() if k not in fitting.READER_PARAMETERS}
    parse_params(params)
    check_before_splitting(table.label, params, readers)
    text = dict.fromkeys(text_columns(args, table), args.text_vectors)
    schema = fitting.validation_schema(table, text, init.model if init else None)
    table = replace(fitting.labelled(table, known), text_feature=text)
    others = (
        read_file(args, path, values, schema, known, readers, args.group) for path in args.valid
    )
    valid = [fitting.labelled(other, known) for other in others]
    _warn_of_identifiers(table, num_rows, text)
    holdout = args.holdout
    if holdout is None:
        sized = num_rows in _HOLDOUT_ROWS or params.get("early_stopping_round", 0) > 0
        holdout = _DEFAULT_HOLDOUT if sized and not valid and init is None else 0.0
    if holdout:
        _warn_of_time_order(table, readers)
    if params.get("early_stopping_round", 0) > 0 and not (holdout or valid):
        raise ParameterError("Early stopping needs rows to measure on. Give --valid or --holdout.")
    return Request(params, table, valid, holdout, args.model, init, comm, num_rows)


def _choose_task(
    table: FileTable, values: dict[str, Any], comm: Communicator
) -> tuple[dict[str, Any], Labels]:
    is_single = table.label.ndim == 1
    names = (table.label_name,) if is_single else tuple(map(str, range(table.label.shape[1])))
    named = replace(table, label_names=names)
    choice = choose_task(named, values, comm, table.label_kind == "boolean")
    if "objective" not in values and values.get("verbosity", 1) >= 0:
        log.notice(choice.explanation())
    if values.get("objective") == "binary" and choice.labels.classes is None and is_single:
        fault = f"The label column {table.label_name!r} is not 0 or 1"
        fix = "Leave out objective=binary to have one chosen"
        refuse_rows(table.file, ~np.isin(table.label, (0, 1)), fault, fix)
    return choice.params, choice.labels


def _warn_of_identifiers(table: FileTable, num_rows: int, text: Container[str]) -> None:
    for feature in table.source.schema.features:
        values = () if feature.name in text else feature.categories or ()
        is_prose = any(" " in str(value) for value in values[:: len(values) // 5 + 1])
        if len(values) > max(50, 0.9 * num_rows) and not is_prose:
            log.warning(
                f"Column {feature.name!r} has another value in nearly every row, so nothing can be "
                "learned from it as a category. Leave it out with --ignore."
            )


def _warn_of_time_order(table: FileTable, comm: Communicator) -> None:
    if (position := time_ordered_column(table.source, comm)) is not None:
        log.warning(
            f"The rows are in the order of {table.source.schema.names[position]!r}, but are held "
            "out at random, so the scores below overstate how well later rows will be predicted. "
            "Give later rows as --valid, or use `hornbeam fit`, which holds out the latest."
        )


def fit(request: Request) -> Outcome:
    rows = fitting.dataset_of(request.table)
    params, scores = request.params, []
    held, num_held = _held_out(request, request.table.label)
    if 0 < num_held < request.num_rows:
        parts = rows.subset(np.flatnonzero(~held)), rows.subset(np.flatnonzero(held))
        trial_params = {k: v for k, v in params.items() if not k.startswith("checkpoint_")}
        trial = _train(request, "trial", trial_params, parts[0], {"held out": parts[1]}, [])
        scores = [(f"{num_held:,} held-out rows", trial.best_score.get("held out", {}))]
        if params.get("early_stopping_round", 0) > 0:
            first = request.init_model.current_iteration() if request.init_model else 0
            rounds = trial.current_iteration() - first
            params = params | {"num_iterations": rounds, "early_stopping_round": 0}
    valid = {t.file.pattern: fitting.dataset_of(t, rows) for t in request.valid}
    if params.get("is_provide_training_metric"):
        valid["the training rows"] = rows
    snapshots = fitting.snapshots(request.model_path, params) if request.comm.rank == 0 else []
    booster = _train(request, "training", params, rows, valid, snapshots)
    return Outcome(booster, [*scores, *booster.best_score.items()])


def _held_out(request: Request, label: Array) -> tuple[Array, int]:
    """Which of this rank's rows, and how many of all. The choice needs every rank's labels."""
    if not request.holdout:
        return np.zeros(len(label), dtype=bool), 0
    comm, group = workers.readers(request.params, request.comm), request.table.group
    labels = comm.allgather(label)
    if group is not None:
        group = np.concatenate(comm.allgather(group.astype(np.int64)))
    held = choose_held_out(
        np.concatenate(labels), group, request.holdout, request.params.get("seed", 0),
        are_classes=request.table.classes is not None,
    )  # fmt: skip
    return held[sum(map(len, labels[: comm.rank])) :][: len(label)], int(held.sum())


def _train(
    request: Request,
    title: str,
    params: dict[str, Any],
    rows: Dataset,
    valid: dict[str, Dataset],
    callbacks: list[Callback],
) -> Booster:
    if valid and not params.get("metric") and params["objective"] in _REPORTED_METRICS:
        params = params | {"metric": _REPORTED_METRICS[params["objective"]]}
        params["first_metric_only"] = True
    if "metric_freq" in params:
        callbacks = [*callbacks, log_evaluation(params["metric_freq"])]
    rounds = params.get("num_iterations", Config.num_iterations)
    with fitting.progress_bar(title, rounds, request.talks) as advance:
        return train(
            {"verbosity": 0} | params,
            rows,
            rounds,
            valid_sets=list(valid.values()),
            valid_names=list(valid),
            init_model=request.init_model,
            callbacks=[advance, *callbacks],
            comm=request.comm,
        )


def summary(request: Request, outcome: Outcome, seconds: float) -> Iterator[str]:
    booster = outcome.booster
    used = sum(feature.kind != "empty" for feature in request.table.source.schema.features)
    yield (
        f"Trained {counted(booster.current_iteration(), 'round')} on "
        f"{counted(request.num_rows, 'row')} and {counted(used, 'feature')} in "
        f"{seconds:.1f} s. Saved {request.model_path}."
    )
    for name, metrics in outcome.scores:
        if metrics:
            yield f"On {name}: " + ", ".join(f"{k} {value:.5g}" for k, value in metrics.items())
    yield from top_features(booster.model)
