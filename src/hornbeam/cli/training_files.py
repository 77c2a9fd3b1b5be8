"""What `fit` and `train` share: the arguments that describe a training file, and reading it."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.cli import settings, workers
from hornbeam.cli.reading import FILE_HELP, read_options
from hornbeam.columns.files import FileTable, TableFile, open_file
from hornbeam.columns.files.datasets import Roles
from hornbeam.columns.files.formats import expand
from hornbeam.columns.schema import Schema
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.model.model import Model
from hornbeam.runtime.display import aligned, printable
from hornbeam.tasks.task import Labels
from hornbeam.training.shares import read_share

_TOP_FEATURES = 10
_REPLACED = {
    "task": "no task",
    "data": "FILE",
    "valid": "--valid",
    "output_model": "--model",
    "label_column": "--label",
    "weight_column": "--weight",
    "group_column": "--group",
    "ignore_column": "--ignore",
}


def add_table_arguments(parser: argparse.ArgumentParser, example: str) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    settings.add_settings_argument(parser, example)
    add(
        "--label",
        action="append",
        default=[],
        metavar="COLUMN",
        help="the column to predict; a number if there is no header. Repeat it for several "
        "targets, or for a time and an event",
    )
    add("--valid", action="append", default=[], metavar="FILE", help="rows to measure the model on")
    add("--model", default="model.txt", metavar="FILE", help="where to save (default: model.txt)")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="a column to leave out")
    add("--text", action="append", default=[], metavar="COLUMN", help="a column of free text")
    add("--text-vectors", metavar="FILE", help="word vectors for --text (default: train them)")
    add("--weight", metavar="COLUMN", help="each row's weight")


def checked_settings(args: argparse.Namespace, comm: Communicator) -> dict[str, Any]:
    """The parameters, once it is known that the model can be saved."""
    values = workers.with_threads(settings.parse_settings(args.settings), comm)
    settings.refuse_replaced(values, _REPLACED)
    if comm.rank == 0:
        inputs = [path for each in (args.file, *args.valid) for path in expand(each)]
        settings.check_output(args.model, inputs)
    return values


def read_file(
    args: argparse.Namespace,
    pattern: str,
    values: dict[str, Any],
    schema: Schema | None,
    known: Labels,
    comm: Communicator,
    query: str | None = None,
    continued: Schema | None = None,
) -> FileTable:
    """This rank's share of the table. `query` names the column of the queries.

    `continued` has the inputs of the model that is to train on.
    """
    options = replace(
        read_options(args), threads=values.get("num_threads"), model=schema or continued
    )
    options = replace(options, types={**options.types, **dict.fromkeys(args.text, "category")})
    if options.header is None:
        by_name = not all(name.isdecimal() for name in args.label)
        options = replace(options, header=values.get("header", by_name or None))
    file = open_file(pattern, options)
    if not args.label and file.named:
        raise ParameterError(f"Name the column to predict, as in --label {file.names[-1]!r}.")
    label, *more_labels = places = [file.position(name) for name in args.label or ["0"]]
    if len(set(places)) < len(places):
        raise ParameterError("--label names the same column twice.")
    roles = Roles(
        label,
        weight=None if args.weight is None else file.position(args.weight),
        group=None if query is None else file.position(query),
        ignored=frozenset(map(file.position, args.ignore if schema is None else ())),
        label_type="category" if known.are_words else None,
        more_labels=tuple(more_labels),
    )
    table = read_share(file, roles, schema, values.get("categorical_feature") or None, comm)
    return replace(table, label_index=label)


def text_columns(args: argparse.Namespace, table: FileTable) -> list[str]:
    """The names, as features, of the columns that --text lists."""
    if args.text_vectors and not args.text:
        raise ParameterError("--text-vectors needs --text, to say which column they are for.")
    places = map(table.file.position, args.text)
    return [feature_name(table.file, at, table.label_index or 0) for at in places]


def feature_name(file: TableFile, position: int, label: int) -> str:
    """With no header, features are numbered without the label."""
    return file.names[position] if file.named else f"Column_{position - (position > label)}"


def top_features(model: Model) -> Iterator[str]:
    gains, names = model.feature_importance("gain"), model.feature_names
    top = [index for index in np.argsort(-gains, kind="stable")[:_TOP_FEATURES] if gains[index] > 0]
    if not top:
        return
    yield "Top features, by share of gain:"
    shares = ((printable(names[index]), gains[index] / gains.sum()) for index in top)
    table = [["", name, f"{share:.1%}", "#" * round(40 * share)] for name, share in shares]
    yield from aligned(table, right={2})
