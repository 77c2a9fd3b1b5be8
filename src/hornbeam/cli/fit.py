"""`hornbeam fit`: from a table file to a model file, with nothing to tune."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hornbeam.cli import fitting, workers
from hornbeam.cli.reading import add_reader_arguments
from hornbeam.cli.training_files import (
    add_table_arguments,
    checked_settings,
    feature_name,
    read_file,
    text_columns,
    top_features,
)
from hornbeam.columns.files import FileTable
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.model.model import Model
from hornbeam.runtime.display import counted
from hornbeam.tasks.catalogue import SPECS, Kind
from hornbeam.tasks.task import Labels
from hornbeam.training.fitting.arguments import refuse_unknown
from hornbeam.training.fitting.ensemble import fit_request
from hornbeam.training.fitting.fit import results_of
from hornbeam.training.fitting.plan import EFFORTS
from hornbeam.training.fitting.request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_table_arguments(parser, "objective=poisson monotone_constraints=1,0,0")
    add("--effort", choices=EFFORTS, default="default", help="how much to try")
    add("--group", metavar="COLUMN", help="rows to keep in one fold; for ranking, the queries")
    add("--time", metavar="COLUMN", help="hold out the rows that are latest by this column")
    add("--any-order", action="store_true", help="hold out rows at random, even if sorted by date")
    workers.add_argument(parser)
    add_reader_arguments(parser)


def run(args: argparse.Namespace) -> None:
    workers.run_on_ranks(run_rank, args)


def run_rank(args: argparse.Namespace, comm: Communicator) -> None:
    started = time.perf_counter()
    keys = [word.partition("=")[0].strip() for word in args.settings if "=" in word]
    if flag := next((key for key in keys if key in ("effort", "time")), None):
        raise ParameterError(f"This command takes --{flag} in place of {flag}=.")
    refuse_unknown(keys)
    values = checked_settings(args, comm)
    request = _read_request(args, values, workers.readers(values, comm))
    params = {name: v for name, v in values.items() if name not in fitting.READER_PARAMETERS}
    model = fit_request(request, args.effort, params, comm)
    if comm.rank == 0:
        model.save(args.model)
        print("\n".join(_summary(model, args.model, time.perf_counter() - started)))


def _read_request(args: argparse.Namespace, values: dict[str, Any], comm: Communicator) -> Request:
    if len(args.valid) > 1:
        raise ParameterError("fit measures on one table. Give --valid once, perhaps as a glob.")
    if args.time and args.any_order:
        raise ParameterError("--time and --any-order contradict each other. Give only one.")
    is_ranking = SPECS[values.get("objective", "regression")].kind is Kind.RANKING
    query, groups = (args.group, None) if is_ranking else (None, args.group)

    def read(pattern: str, known: Labels) -> FileTable:
        table = read_file(args, pattern, values, None, known, comm, query)
        return replace(table, label_index=None) if table.file.named else table

    table = read(args.file, Labels())
    valid = read(args.valid[0], Labels(table.classes)) if args.valid else None
    text = dict.fromkeys(text_columns(args, table), args.text_vectors) or None
    groups = groups and _feature_name(args, table, "--group", groups)
    by_time = (
        False if args.any_order else args.time and _feature_name(args, table, "--time", args.time)
    )
    is_boolean = table.label_kind == "boolean"
    return Request(replace(table, text_feature=text), valid, groups, by_time, is_boolean)


def _feature_name(args: argparse.Namespace, table: FileTable, flag: str, column: str) -> str:
    """The feature that a column's name or number stands for."""
    position, labels = table.file.position, args.label or ["0"]
    roles = {
        "--label": labels,
        "--weight": [args.weight] * bool(args.weight),
        "--ignore": args.ignore,
    }
    for other, names in roles.items():
        if position(column) in map(position, names):
            raise ParameterError(f"{flag} and {other} both name {column!r}. Leave one out.")
    return feature_name(table.file, position(column), position(labels[0]))


def _summary(model: Model, path: str, seconds: float) -> Iterator[str]:
    yield f"Fitted {counted(len(model.forest.trees), 'tree')} in {seconds:.1f} s. Saved {path}."
    yield from results_of(model)
    yield from top_features(model)
